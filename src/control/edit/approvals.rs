//! Deciding and ending approvals. Each is a change to its space, which wakes the held requests on every gateway.

use crate::{
    audit::Event,
    control::{Draft, Rejection, rejection::Result},
    model::{Lifetime, Moment, Name},
    policy::StandingApproval,
    snapshot::Identity,
    store::{ApprovalDetails, ApprovalRow, ApprovalState},
};

/// How long an approval waits for a decision, and then how long the decision waits for a retry.
pub(in crate::control) const OPEN_FOR: Lifetime = Lifetime::hours(1);

#[derive(Clone, Copy)]
pub(crate) enum ApprovalChoice {
    AllowOnce,
    AllowFor(Lifetime),
    Deny,
}

impl ApprovalRow {
    pub(in crate::control) fn event(&self, kind: &'static str, actor: &str) -> Event {
        let details = &self.details;
        let until = self.until.map(|until| format!(", until {until}")).unwrap_or_default();
        let detail = format!("{} at {}, under `{}`{until}", details.operation, details.host, details.rule);
        let mut event = Event::new(kind, actor).in_team(&self.team).with_detail(detail);
        event.of_space(&self.space).approval = Some(self.id.clone());
        event
    }
}

impl Draft {
    pub(crate) async fn approval(&mut self, team: &Name, id: &str) -> Result<ApprovalRow> {
        let id = id.trim().to_ascii_lowercase().replace('\0', " ");
        let row = self.store.approval(team, &id).await?;
        row.ok_or_else(|| Rejection::not_found(format!("{team} has no such approval")))
    }

    pub(crate) async fn decide_approval(&mut self, row: &mut ApprovalRow, verdict: ApprovalChoice) -> Result<()> {
        if row.state != ApprovalState::Pending || !row.is_open() {
            return Err(Rejection::conflict(&[], what_became_of(row)));
        }
        let (kind, state, until) = match verdict {
            ApprovalChoice::AllowOnce => ("approval.allowed", ApprovalState::Allowed, None),
            ApprovalChoice::AllowFor(lifetime) => ("approval.allowed", ApprovalState::Allowed, Some(lifetime.ahead())),
            ApprovalChoice::Deny => ("approval.denied", ApprovalState::Denied, None),
        };
        row.state = state;
        row.until = until;
        row.closes_at = until.or(Some(OPEN_FOR.ahead()));
        row.decided_by = Some(self.actor.clone());
        self.update_approval(kind, row).await?;
        // A question that this answers must not stay open, or allowing it later would send its request a second time.
        for mut other in self.store.unclosed_approvals_of(&row.space).await? {
            let is_covered = until.is_some()
                && other.details.environment_id == row.details.environment_id
                && other.details.topics.iter().all(|topic| row.details.topics.contains(topic));
            if is_covered && other.state == ApprovalState::Pending && other.is_open() {
                other.state = ApprovalState::Allowed;
                other.decided_by = row.decided_by.clone();
                self.close_approval(kind, &mut other).await?;
            }
        }
        self.recompile_holder(row).await
    }

    /// Ends a standing approval, or a one-time approval that has not been used.
    pub(crate) async fn withdraw_approval(&mut self, mut row: ApprovalRow) -> Result<()> {
        let is_in_force = row.state == ApprovalState::Allowed && row.is_open();
        let why = what_became_of(&row);
        row.state = ApprovalState::Withdrawn;
        if !is_in_force || !self.close_approval("approval.withdrawn", &mut row).await? {
            return Err(Rejection::conflict(&[], format!("{why}, so there is nothing to withdraw")));
        }
        self.recompile_holder(&row).await
    }

    pub(in crate::control) async fn expire_approvals(&mut self) -> Result<()> {
        for mut row in self.store.overdue_approvals().await? {
            if self.close_approval("approval.expired", &mut row).await? && row.until.is_some() {
                self.recompile_holder(&row).await?;
            }
        }
        Ok(())
    }

    /// For a space that is deleted, moves to another environment or gets new credentials.
    pub(in crate::control) async fn close_approvals_of(&mut self, space: &Name) -> Result<()> {
        for mut row in self.store.unclosed_approvals_of(space).await? {
            self.close_approval("approval.expired", &mut row).await?;
        }
        Ok(())
    }

    /// False if a request has used it up meanwhile.
    async fn close_approval(&mut self, kind: &'static str, row: &mut ApprovalRow) -> Result<bool> {
        row.closes_at = None;
        row.until = row.until.map(|until| until.min(Moment::now()));
        match row.state {
            ApprovalState::Denied => return Ok(self.store.update_open_approval(row).await?),
            ApprovalState::Pending => {
                row.state = ApprovalState::Expired;
                self.store.delete_whole_request(&row.id).await?;
            }
            ApprovalState::Allowed | ApprovalState::Withdrawn | ApprovalState::Expired => {}
        }
        self.update_approval(kind, row).await
    }

    async fn update_approval(&mut self, kind: &'static str, row: &ApprovalRow) -> Result<bool> {
        let was_open = self.store.update_open_approval(row).await?;
        self.events.extend(was_open.then(|| row.event(kind, &self.actor)));
        self.standing.1 = None;
        Ok(was_open)
    }

    async fn recompile_holder(&mut self, row: &ApprovalRow) -> Result<()> {
        self.changed.extend(self.store.space(&row.space).await?);
        Ok(())
    }

    /// Those that the space has under these credentials.
    pub(in crate::control) async fn standing_of(&mut self, space: &Identity) -> Result<Vec<StandingApproval>> {
        const MOST_ASKED_SINGLY: usize = 16;
        let (asked, holders) = &mut self.standing;
        *asked += 1;
        if holders.is_none() && *asked > MOST_ASKED_SINGLY {
            *holders = Some(self.store.spaces_with_unclosed_approvals().await?);
        }
        if holders.as_ref().is_some_and(|holders| !holders.contains(&*space.name)) {
            return Ok(Vec::new());
        }
        let standing = |ApprovalRow { id, fingerprint, until, details, .. }| {
            let ApprovalDetails { topics, environment_id, .. } = details;
            Some(StandingApproval { id: id.into(), topics, fingerprint, until: until?, environment_id })
        };
        let rows = self.store.standing_approvals(&space.name, &space.credentials.fingerprint()).await?;
        Ok(rows.into_iter().filter_map(standing).collect())
    }
}

fn what_became_of(row: &ApprovalRow) -> String {
    let who = row.decided_by.as_deref().unwrap_or_default();
    match row.state {
        ApprovalState::Pending if row.is_open() => "this approval is still pending".to_owned(),
        ApprovalState::Allowed if row.closes_at.is_none() => {
            format!("{who} has allowed this, and it has been used or has ended")
        }
        ApprovalState::Allowed => format!("{who} has already allowed this"),
        ApprovalState::Denied => format!("{who} has already denied this"),
        ApprovalState::Withdrawn => "this approval has been withdrawn".to_owned(),
        ApprovalState::Pending | ApprovalState::Expired => "this approval has expired".to_owned(),
    }
}
