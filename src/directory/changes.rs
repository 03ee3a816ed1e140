//! How a team's keys and people have changed, for the audit log.

use super::Team;
use crate::audit::Event;

impl Team {
    /// An event for each key and member that differs from `old`. The caller adds the team's name.
    pub(crate) fn changes_since(&self, old: &Self, actor: &str) -> Vec<Event> {
        let mut events = Vec::new();
        let mut record = |kind, detail: String| events.push(Event::new(kind, actor).with_detail(detail));
        for (id, what) in old.keyring.changes(&self.keyring) {
            let kind = match what {
                "connected" => "key.connected",
                "disconnected" => "key.disconnected",
                _ => "key.rotated",
            };
            record(kind, id.to_string());
        }
        for key in self.keys.all().filter(|key| old.keys.all().any(|was| was.id == key.id && was != *key)) {
            record("key.changed", key.id.to_string());
        }
        for name in old.members.keys().filter(|name| !self.members.contains_key(*name)) {
            record("member.removed", name.to_string());
        }
        for (name, member) in &self.members {
            let role = member.role.word();
            match old.members.get(name) {
                None => record("member.added", format!("{name}, as {role}")),
                Some(was) if was.token_hash != member.token_hash => {
                    record("member.changed", format!("{name}, as {role}, with a new token"))
                }
                Some(was) if was != member => record("member.changed", format!("{name}, as {role}")),
                Some(_) => {}
            }
        }
        events
    }
}
