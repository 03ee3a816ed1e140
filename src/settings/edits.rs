//! What a save sends: the sections that it replaces.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Form, Given};
use crate::model::{Invalid, from_json};

/// A section that is present is replaced whole, an absent one is kept, and null resets it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Edits(pub(crate) Map<String, Value>);

impl Form {
    pub(crate) fn with_edits(&self, Edits(edits): Edits) -> Result<Self, Invalid> {
        if edits.contains_key("default") {
            return Err(Invalid::at(&["default"], "this is not part of a version; set it with PATCH"));
        }
        let (mut merged, defaults) = (json!(self), json!(Self::default()));
        for (key, value) in edits {
            merged[&key] = if value.is_null() { defaults[&key].clone() } else { value };
        }
        let mut form: Self = from_json(merged)?;
        if let Some((path, ..)) = form.secrets().iter().find(|(.., given)| matches!(given, Given::Source(_))) {
            return Err(Invalid::at(path, "only the config file can name a secret source"));
        }
        Ok(form)
    }

    /// The sections that differ from an older form's.
    pub(crate) fn edits_since(&self, old: &Self) -> Edits {
        let (Value::Object(mut sections), old) = (json!(self), json!(old)) else { return Edits::default() };
        sections.retain(|key, value| old[key] != *value);
        Edits(sections)
    }
}
