//! Every team, and every member's token.

use std::{collections::BTreeMap, sync::Arc};

use super::Team;
use crate::{config::Members, model::Name};

#[derive(Default)]
pub(crate) struct Directory {
    pub(crate) teams: BTreeMap<Name, Arc<Team>>,
    pub(crate) members: Members,
}

impl Directory {
    pub(crate) fn of(teams: BTreeMap<Name, Arc<Team>>) -> Self {
        let mut members = Members::default();
        for member in teams.values().flat_map(|team| team.members.values()) {
            members.add(member.clone());
        }
        Self { teams, members }
    }
}
