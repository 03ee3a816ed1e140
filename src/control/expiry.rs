//! Deleting the spaces, and removing the members, whose time is up.

use std::{sync::Arc, time::Duration};

use super::{Control, Rejection};
use crate::{
    directory::Directory,
    model::{Moment, Name},
};

const INTERVAL: Duration = Duration::from_millis(500);
const STORE_TIMEOUT: Duration = Duration::from_secs(60);

impl Control {
    pub(crate) async fn keep_expiring(self: Arc<Self>) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            // Whatever fails is still due next time, and the store's failures are reported elsewhere.
            let _ = tokio::time::timeout(STORE_TIMEOUT, self.expire()).await;
        }
    }

    async fn expire(&self) -> Result<(), Rejection> {
        let (spaces, members) = (self.read().await?.store.expired_spaces().await?, expired_members(&self.directory()));
        if spaces.is_empty() && members.is_empty() {
            return Ok(());
        }
        let deleting = async {
            let mut change = self.change("gateway").await?;
            for row in change.draft.store.expired_spaces().await? {
                change.draft.delete_space(row).await?;
            }
            for (team, member) in expired_members(&change.draft.directory) {
                change.draft.remove_member(&team, &member).await?;
            }
            change.commit().await
        };
        // A store that takes no writes must not keep a space's credentials alive.
        deleting.await.inspect_err(|_| spaces.iter().for_each(|row| self.live.publish_space(&row.name, None)))
    }
}

/// Each with their team.
fn expired_members(directory: &Directory) -> Vec<(Name, Name)> {
    let members = directory.teams.values().flat_map(|team| team.members.values());
    let expired = members.filter(|member| member.expires_at.is_some_and(Moment::has_passed));
    expired.map(|member| (member.team.clone(), member.name.clone())).collect()
}
