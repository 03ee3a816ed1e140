//! What AI calls cost, and the budgets that they count against.
//!
//! A [`Meter`] is admitted by the [`Ledger`], reads one call's reply as it passes, and charges the ledger when the call
//! ends. All of that is in memory; `control` moves the ledger's changes to and from the store.

mod counts;
mod event_stream;
mod exchange;
mod ledger;
mod meter;
mod period;
mod prices;
mod reply;
mod scan;
mod tally;

pub(crate) use exchange::{Ending, ExchangeUsage};
pub(crate) use ledger::{Account, Batch, Budgeted, Ledger, NotAdmitted, Payer, UsageKey};
pub(crate) use meter::{Charge, Meter};
pub(crate) use period::{Period, today};
pub(crate) use prices::{Prices, Rates};
#[cfg(any(test, fuzzing))]
pub(crate) use reply::ReplyReader;
pub(crate) use tally::Tally;
