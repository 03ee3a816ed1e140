//! Joining a person's edits with a version that someone else saved meanwhile.
//!
//! A form is taken as units: each row of a list, by its name, and each other field. The form carries a hash of each unit
//! as it began, so it is known which the person touched. Every other unit follows the newest version.

use std::collections::{BTreeMap, HashMap};

use crate::{
    admin::ui::fields::{Fields, is_under},
    config::hash_token,
    settings::Section,
};

/// Each list, and the cell that names a row of it.
const LISTS: [(&str, &str); 4] =
    [("repositories", "name"), ("variables", "name"), ("secret_files", "path"), ("access", "key")];
pub(super) const BEGAN: &str = "began";

#[derive(Default)]
struct Unit {
    /// The list that it is a row of.
    list: Option<&'static str>,
    /// A row's prefix, or else the field's name.
    place: String,
    /// A row's fields by the rest of their names, or else the field's values.
    fields: Vec<(String, String)>,
}

impl Unit {
    /// A browser leaves out what is not ticked, and writes line breaks in its own way.
    fn hash(&self) -> Option<String> {
        let filled = self.fields.iter().filter(|(_, value)| !value.is_empty());
        let mut fields: Vec<_> =
            filled.map(|(name, value)| (name, value.replace("\r\n", "\n").replace('\r', "\n"))).collect();
        fields.sort();
        (!fields.is_empty()).then(|| short_hash(&format!("{fields:?}")))
    }
}

fn short_hash(text: &str) -> String {
    hash_token(text)[..16].to_owned()
}

fn units(fields: &Fields) -> BTreeMap<String, Unit> {
    let mut units = BTreeMap::<_, Unit>::new();
    for (list, named_by) in LISTS {
        for (place, row) in fields.split_rows(list) {
            let key = short_hash(&format!("{list} {}", row.get(named_by)));
            units.insert(key, Unit { list: Some(list), place, fields: row.0 });
        }
    }
    let is_own_unit = |name: &str| {
        Section::ALL.iter().any(|section| is_under(name, section.word()))
            && !LISTS.iter().any(|(list, _)| is_under(name, list))
    };
    for (name, value) in fields.0.iter().filter(|(name, _)| is_own_unit(name)) {
        let unit = units.entry(short_hash(name)).or_default();
        unit.place.clone_from(name);
        unit.fields.push((name.clone(), value.clone()));
    }
    units
}

/// The value of [`BEGAN`] for a form that starts with these fields.
pub(super) fn began_with(fields: &Fields) -> String {
    units(fields).iter().filter_map(|(key, unit)| Some(format!("{key}:{} ", unit.hash()?))).collect()
}

/// Takes from `newest` each unit that the person has left alone.
pub(super) fn merge(fields: &mut Fields, newest: &Fields) {
    let began = fields.get(BEGAN).to_owned();
    let began: HashMap<_, _> = began.split(' ').filter_map(|pair| pair.split_once(':')).collect();
    let (own, theirs) = (units(fields), units(newest));
    let keys =
        theirs.keys().chain(own.keys().filter(|key| !theirs.contains_key(*key) && began.contains_key(key.as_str())));
    // No version has more units than this, and each one that is replaced costs a pass over the form.
    let mut outdated = Vec::new();
    for key in keys.take(1000) {
        let [own_hash, their_hash] = [&own, &theirs].map(|units| units.get(key).and_then(Unit::hash));
        if own_hash.as_deref() != began.get(key.as_str()).copied() || own_hash == their_hash {
            continue;
        }
        outdated.push((own.get(key), theirs.get(key)));
    }
    // New rows are numbered before any is removed, so that none gets the number of another.
    for unit in outdated.iter().filter_map(|(_, theirs)| *theirs) {
        let Some(row) = unit.list.map(|list| fields.next_row(list)) else { continue };
        fields.0.extend(unit.fields.iter().map(|(rest, value)| (format!("{row}.{rest}"), value.clone())));
    }
    for (own, theirs) in outdated {
        if let Some(own) = own {
            fields.remove(&own.place);
        }
        fields.0.extend(theirs.filter(|unit| unit.list.is_none()).into_iter().flat_map(|unit| unit.fields.clone()));
    }
    fields.set(BEGAN, began_with(newest));
}
