//! The pages of one environment.

pub(in crate::admin::ui) mod actions;
mod changes;
pub(in crate::admin::ui) mod editor;
mod entered;
mod frame;
pub(in crate::admin::ui) mod hosts;
mod merge;
mod read_only;
mod sections;
mod settings_form;
pub(in crate::admin::ui) mod spaces;
mod summary;
pub(in crate::admin::ui) mod versions;

pub(super) use frame::marks;
pub(super) use sections::budget_controls;
pub(super) use {entered::read_budget, settings_form::add_budget};
