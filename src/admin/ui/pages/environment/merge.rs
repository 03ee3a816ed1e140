//! Joining a person's edits with a version that someone else saved meanwhile.
//!
//! A form is taken as units: each row of a list, by its name, and each setting that stands alone. A unit that only one of
//! the two has changed takes that change. If both have changed only its items, such as hosts or rules, it takes both.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    admin::ui::fields::{Fields, is_under},
    settings::{Difference, Section},
};

/// Each list, and the cell that names a row of it.
const LISTS: [(&str, &str); 4] =
    [("repositories", "name"), ("variables", "name"), ("secret_files", "path"), ("access", "key")];
/// The fields that hold items, each with the field that turns them on. The first three hold them all in one text, and the
/// others are groups of boxes.
const SETS: [(&str, &str); 7] = [
    ("network.allow", "network.restricted"),
    ("usable_by.names", "usable_by.chosen"),
    ("network.passthrough", ""),
    ("integrations.only", "integrations.all"),
    ("space_key.scopes", "space_key.enabled"),
    ("legacy_keys", ""),
    ("legacy_custom_apis", ""),
];
/// No version has more units than this, and each one that is replaced costs a pass over the form.
const MOST_UNITS: usize = 1000;
/// No list that can be saved is longer than this, and each item is compared with each of the colleague's.
const MOST_ITEMS: usize = 5000;

#[derive(Clone, Default, PartialEq)]
struct Unit {
    /// Its filled fields. A row's go by the rest of their names.
    cells: BTreeMap<String, String>,
    /// A rule is its effect and its words.
    items: Vec<String>,
}

/// A row's list and name, or else the start of a unit's fields' names and nothing.
type UnitName = (String, String);

/// Takes into `mine` what `theirs` has changed since `base`. Returns a field of each unit where the two clash, which stays mine.
pub(super) fn merge(mine: &mut Fields, base: &Fields, theirs: &Fields, their_changes: &[Difference]) -> Vec<String> {
    let [(own_units, own_rows), (base_units, _), (their_units, _)] = [&*mine, base, theirs].map(units);
    let names: BTreeSet<_> = base_units.keys().chain(their_units.keys()).take(2 * MOST_UNITS).collect();
    let (mut clashes, mut gone) = (Vec::new(), Vec::new());
    for name in names {
        let [own, base, their] =
            [&own_units, &base_units, &their_units].map(|all| all.get(name).cloned().unwrap_or_default());
        // A secret that has been replaced can look the same in a form.
        let is_listed = |change: &Difference| change.section.word() == name.0 && change.name.as_ref() == Some(&name.1);
        let is_replaced = their == base && their_changes.iter().any(is_listed);
        let merged = if is_replaced && own != base {
            None
        } else if their == base || their == own {
            continue;
        } else if own == base {
            Some(their)
        } else {
            both(&own, &base, &their, name.0 == "access")
        };
        let Some(merged) = merged else {
            clashes.push(field_to_mark(name, own_rows.get(name), &own));
            continue;
        };
        match (LISTS.iter().any(|(list, _)| *list == name.0), own_rows.get(name)) {
            (false, _) => write_setting(mine, &name.0, merged),
            (true, Some(row)) if merged.cells.is_empty() => gone.push(row),
            (true, row) => write_row(mine, &row.cloned().unwrap_or_else(|| mine.next_row(&name.0)), merged),
        }
    }
    // Rows go last, so that no new one gets the number of an old one, and with it what the script kept of that.
    for row in gone {
        mine.remove(row);
    }
    // Only the repositories have an order that matters.
    let order = |fields: &Fields| {
        Vec::from_iter(fields.split_rows("repositories").into_iter().map(|(_, row)| row.get("name").to_owned()))
    };
    let is_untouched = own_units.iter().filter(is_repository).eq(base_units.iter().filter(is_repository));
    if is_untouched && order(mine) != order(theirs) {
        mine.remove("repositories");
        mine.0.extend(theirs.0.iter().filter(|(name, _)| is_under(name, "repositories")).cloned());
    }
    clashes
}

/// A unit with both people's changes, or `None` if they clash.
fn both(own: &Unit, base: &Unit, their: &Unit, has_rules: bool) -> Option<Unit> {
    if own.items.len() > MOST_ITEMS {
        return None;
    }
    // Rules mean the same under another default. Hosts mean nothing once their list is turned off.
    let are_apart = has_rules && !own.cells.is_empty() && !their.cells.is_empty();
    let cells = if own.cells == their.cells || are_apart && their.cells == base.cells {
        &own.cells
    } else if are_apart && own.cells == base.cells {
        &their.cells
    } else {
        return None;
    };
    let own_new: Vec<_> =
        own.items.iter().filter(|item| !base.items.contains(item) && !their.items.contains(item)).collect();
    let their_new = their.items.iter().filter(|item| !base.items.contains(item) && !own.items.contains(item));
    let words = |rule: &str| rule.split_once(' ').map(|(_effect, words)| words.to_owned());
    if has_rules && their_new.clone().any(|rule| own_new.iter().any(|own| words(own) == words(rule))) {
        return None;
    }
    let kept = own.items.iter().filter(|item| their.items.contains(item) || !base.items.contains(item));
    Some(Unit { items: kept.chain(their_new).cloned().collect(), cells: cells.clone() })
}

fn is_repository(((list, _), _): &(&UnitName, &Unit)) -> bool {
    list == "repositories"
}

/// The units, and the prefix of each row.
fn units(fields: &Fields) -> (BTreeMap<UnitName, Unit>, BTreeMap<UnitName, String>) {
    let (mut units, mut rows) = (BTreeMap::<_, Unit>::new(), BTreeMap::new());
    // A browser leaves out what is not ticked, and writes line breaks in its own way.
    let filled = |(name, value): &(String, String)| {
        (!value.is_empty()).then(|| (name.clone(), value.replace("\r\n", "\n").replace('\r', "\n")))
    };
    for (list, named_by) in LISTS {
        for (prefix, row) in fields.split_rows(list) {
            let cells = row.0.iter().filter(|(name, _)| !is_under(name, "rules")).filter_map(filled).collect();
            let rules = row.split_rows("rules").into_iter().filter(|(_, rule)| rule.has("rule"));
            let items = rules.map(|(_, rule)| format!("{} {}", rule.get("effect"), rule.get("rule"))).collect();
            let name = (list.to_owned(), row.get(named_by).to_owned());
            rows.insert(name.clone(), prefix);
            units.insert(name, Unit { cells, items });
        }
    }
    let is_setting = |name: &str| {
        Section::ALL.iter().any(|section| is_under(name, section.word()))
            && !LISTS.iter().any(|(list, _)| is_under(name, list))
    };
    for (name, value) in fields.0.iter().filter(|(name, _)| is_setting(name)).filter_map(filled) {
        let unit = units.entry((unit_of(&name).to_owned(), String::new())).or_default();
        if SETS.iter().any(|(set, _)| *set == name) {
            unit.items.extend(value.replace(',', " ").split_whitespace().map(str::to_owned));
        } else {
            unit.cells.insert(name, value);
        }
    }
    // Boxes are in the page's order, and not in that of the settings.
    for (set, _) in &SETS[3..] {
        units.entry(((*set).to_owned(), String::new())).or_default().items.sort();
    }
    (units, rows)
}

/// A budget's amount means nothing apart from its period, nor does a list apart from what turns it on.
fn unit_of(field: &str) -> &str {
    if is_under(field, "budget") {
        return "budget";
    }
    SETS.iter().find(|(_, switch)| *switch == field).map_or(field, |(set, _)| set)
}

fn field_to_mark((start, _): &UnitName, row: Option<&String>, own: &Unit) -> String {
    let switch = SETS.iter().find(|(set, switch)| set == start && !switch.is_empty());
    match (LISTS.iter().find(|(list, _)| list == start), row, switch) {
        (Some((_, named_by)), Some(row), _) => format!("{row}.{named_by}"),
        (.., Some((_, switch))) => (*switch).to_owned(),
        _ if start == "budget" && !own.cells.contains_key("budget.usd") => "budget.tokens".to_owned(),
        _ if start == "budget" => "budget.usd".to_owned(),
        _ => start.clone(),
    }
}

fn write_setting(fields: &mut Fields, start: &str, Unit { cells, items }: Unit) {
    fields.0.retain(|(name, _)| unit_of(name) != start);
    fields.0.extend(cells);
    match start {
        "usable_by.names" => fields.add(start, items.join(", ")),
        "network.allow" | "network.passthrough" => fields.add(start, items.join("\n")),
        _ => fields.add_each(start, items),
    }
}

fn write_row(fields: &mut Fields, prefix: &str, Unit { cells, items }: Unit) {
    fields.remove(prefix);
    fields.0.extend(cells.into_iter().map(|(rest, value)| (format!("{prefix}.{rest}"), value)));
    for (index, (effect, rule)) in items.iter().filter_map(|item| item.split_once(' ')).enumerate() {
        fields.add(format!("{prefix}.rules.{index}.effect"), effect);
        fields.add(format!("{prefix}.rules.{index}.rule"), rule);
    }
}
