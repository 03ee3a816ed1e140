//! The dashboard. Every change goes through the API's own router, so the dashboard can do nothing that the API would refuse.

mod assets;
mod charts;
mod controls;
mod cookies;
mod dialog;
mod entrance;
mod fields;
mod layout;
mod pages;
mod router;
mod visit;
mod widgets;

pub(super) use router::{assets, pages};
pub(super) use visit::Dashboard;
