//! Keys as text for people to read.

use crate::{
    admin::key_views::{Connected, Connection},
    cli::output::{listed, table, when},
};

/// Each key with its label.
pub(super) fn keys<'a>(keys: impl IntoIterator<Item = (String, &'a Connection)>) -> String {
    let row = |(label, key): (String, &Connection)| {
        let state = match (key.connected, key.rejected_since) {
            (false, _) => "not connected".to_owned(),
            (true, None) => "connected".to_owned(),
            (true, since) => format!("rejected since {}", when(since)),
        };
        let by = key.updated_by.clone().or(key.source.clone()).unwrap_or_default();
        [label, state, key.last_four.clone().unwrap_or_default(), by, when(key.updated_at), when(key.last_used_at)]
    };
    table(Some(["NAME", "STATE", "ENDS IN", "SET BY", "SET AT (UTC)", "LAST USED"]), keys.into_iter().map(row))
}

pub(super) fn connected(Connected { connection, environments, spaces, space_count }: &Connected) -> String {
    const MOST_NAMED: usize = 20;
    let unnamed = space_count.saturating_sub(MOST_NAMED);
    let more = if unnamed > 0 { format!(" and {unnamed} more") } else { String::new() };
    format!(
        "connected {}\n  environments that get it: {}\n  spaces that get it: {}{more}",
        connection.name,
        listed(environments),
        listed(spaces.iter().take(MOST_NAMED))
    )
}
