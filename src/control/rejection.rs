//! Why a change or a read was not done.

use std::fmt::Display;

use crate::{
    model::{Invalid, Name, Within},
    store::{Owner, Unreadable},
};

pub(crate) type Result<T, E = Rejection> = std::result::Result<T, E>;

pub(crate) enum Rejection {
    Invalid(Invalid),
    NotFound(Invalid),
    Conflict(Invalid),
    Store(anyhow::Error),
}

impl Rejection {
    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::NotFound(Invalid::new(message))
    }

    pub(super) fn conflict(field: &[&str], message: impl Display) -> Self {
        Self::Conflict(Invalid::at(field, message))
    }

    pub(super) fn into_error(self) -> anyhow::Error {
        match self {
            Self::Invalid(why) | Self::NotFound(why) | Self::Conflict(why) => anyhow::anyhow!("{why}"),
            Self::Store(error) => error,
        }
    }

    /// Attributes the rejection to a field. An unknown name in a field is bad input rather than a wrong URL.
    pub(crate) fn in_field(self, path: &[&str]) -> Self {
        match self {
            Self::Invalid(invalid) | Self::NotFound(invalid) => Self::Invalid(invalid.within(path)),
            Self::Conflict(invalid) => Self::Conflict(invalid.within(path)),
            Self::Store(_) => self,
        }
    }
}

impl From<Invalid> for Rejection {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}

impl From<Unreadable> for Rejection {
    fn from(unreadable: Unreadable) -> Self {
        Self::conflict(&[], unreadable)
    }
}

impl From<anyhow::Error> for Rejection {
    fn from(error: anyhow::Error) -> Self {
        Self::Store(error)
    }
}

/// The API edits nothing that the file declares.
pub(super) fn check_not_declared(owner: Owner, kind: &str, name: &Name) -> Result<()> {
    match owner {
        Owner::Config => Err(declared_in_file(format!("the {kind} {name}"))),
        _ => Ok(()),
    }
}

pub(super) fn declared_in_file(what: impl Display) -> Rejection {
    Rejection::conflict(&[], format!("the config file declares {what}; edit it there and reload"))
}

pub(super) fn name_is_taken(owner: Owner, kind: &str, name: &Name) -> Rejection {
    let why = match owner {
        Owner::Undeclared => format!("the config file once declared the {kind} {name}; delete it to free the name"),
        _ => format!("the {kind} {name} already exists"),
    };
    Rejection::conflict(&["name"], why)
}
