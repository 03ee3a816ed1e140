//! What can be done to a team's members.

use crate::{
    config::{self, Role, hash_token},
    control::{
        Draft, Rejection,
        rejection::{Result, declared_in_file},
    },
    credentials::random_hex,
    directory::{StoredMember, TeamRecord},
    model::{Invalid, Moment, Name, Secret, did_you_mean},
    store::SpaceRow,
};

const MOST_MEMBERS: usize = 1000;
impl Draft {
    /// Returns the member's token, of which only a hash is kept.
    pub(crate) async fn add_member(
        &mut self,
        team: &Name,
        name: &Name,
        role: Role,
        expires_at: Option<Moment>,
    ) -> Result<Secret> {
        let mut record = self.team_record(team)?;
        config::check_member_name(name).map_err(|why| Invalid::at(&["name"], why))?;
        if self.team(team)?.members.contains_key(name) {
            return Err(Rejection::conflict(&["name"], format!("{name} is a member already")));
        }
        if record.members.len() >= MOST_MEMBERS {
            return Err(Invalid::new(format!("a team has at most {MOST_MEMBERS} members")).into());
        }
        // The spaces of an earlier member of this name are not the new one's.
        for row in self.store.spaces_of_member(team, name).await? {
            self.put_space(SpaceRow { member: None, ..row }).await?;
        }
        let token = Secret::new(format!("mgt_{}", random_hex::<24>()));
        record.members.insert(name.clone(), StoredMember { role, token_hash: hash_token(token.expose()), expires_at });
        self.put_team(team, record).await.map(|()| token)
    }

    pub(crate) async fn edit_member(
        &mut self,
        team: &Name,
        name: &Name,
        edit: impl FnOnce(&mut StoredMember),
    ) -> Result<()> {
        let mut record = self.record_with_member(team, name)?;
        record.members.entry(name.clone()).and_modify(edit);
        self.put_team(team, record).await
    }

    /// Pauses the member's spaces too, and returns their names.
    pub(crate) async fn remove_member(&mut self, team: &Name, name: &Name) -> Result<Vec<Name>> {
        let mut record = self.record_with_member(team, name)?;
        record.members.remove(name);
        self.put_team(team, record).await?;
        let mut rows = self.store.spaces_of_member(team, name).await?;
        // The config file may have a member of the same name.
        rows.retain(|row| self.former_member(row).is_some());
        for row in &mut rows {
            self.pause(row).await?;
        }
        Ok(rows.into_iter().map(|row| row.name).collect())
    }

    fn record_with_member(&self, team: &Name, name: &Name) -> Result<TeamRecord> {
        let (record, members) = (self.team_record(team)?, &self.team(team)?.members);
        match members.get(name) {
            _ if record.members.contains_key(name) => Ok(record),
            Some(_) => Err(declared_in_file(format!("the member {name}"))),
            None => Err(Rejection::not_found(format!(
                "{team} has no member `{name}`{}",
                did_you_mean(name, members.keys().map(|name| &**name))
            ))),
        }
    }
}
