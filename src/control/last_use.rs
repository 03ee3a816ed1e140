//! Saving when spaces and keys were last used, and announcing the keys that their vendors reject.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use tokio::time::{Instant, timeout};

use super::Control;
use crate::{
    audit::Event,
    model::{Moment, Name},
    policy::KeyId,
    store::{KeyUse, Transaction},
};

const INTERVAL: Duration = Duration::from_millis(500);
/// A space's or a key's use is saved at once the first time, and then about this often.
const ROUND: Duration = Duration::from_secs(60);
const STORE_TIMEOUT: Duration = Duration::from_secs(30);
/// A space can provoke rejections, so a key's state is saved only this many times in a round.
const MOST_SAVES_PER_ROUND: u8 = 4;

/// What this process has saved.
#[derive(Default)]
struct Saved {
    spaces_this_round: HashSet<Name>,
    keys: HashMap<(Name, KeyId), SavedKey>,
}

#[derive(Clone, Copy)]
struct SavedKey {
    last_used: Moment,
    /// Whether it had been accepted, and whether it was being rejected.
    state: (bool, bool),
    saves_this_round: u8,
}

impl Control {
    pub(crate) async fn keep_last_use(self: Arc<Self>) {
        let (mut saved, mut round_began) = (Saved::default(), Instant::now());
        loop {
            tokio::time::sleep(INTERVAL).await;
            if round_began.elapsed() > ROUND {
                round_began = Instant::now();
                saved.spaces_this_round.clear();
                saved.keys.values_mut().for_each(|key| key.saves_this_round = 0);
            }
            // Whatever fails is still due next time, and the store's failures are reported elsewhere.
            let _ = timeout(STORE_TIMEOUT, self.save_last_use(&mut saved)).await;
        }
    }

    async fn save_last_use(&self, saved: &mut Saved) -> Result<()> {
        let spaces: Vec<_> =
            self.spaces_used.lock().iter().filter(|name| !saved.spaces_this_round.contains(*name)).cloned().collect();
        let keys = self.keys_due(saved);
        if spaces.is_empty() && keys.is_empty() {
            return Ok(());
        }
        let (mut store, mut events, snapshot) = (self.store.write_rows().await?, Vec::new(), self.live.snapshot());
        let existing: Vec<_> = spaces.iter().filter(|name| snapshot.spaces.named(name).is_some()).cloned().collect();
        store.note_spaces_used(&existing, Moment::now()).await?;
        for ((team, id), _) in &keys {
            events.extend(self.save_key_use(&mut store, team, id).await?);
        }
        self.outbox.commit(store, &events).await?;
        saved.keys.extend(keys);
        let mut waiting = self.spaces_used.lock();
        for name in spaces {
            waiting.remove(&name);
            saved.spaces_this_round.insert(name);
        }
        Ok(())
    }

    fn keys_due(&self, saved: &Saved) -> Vec<((Name, KeyId), SavedKey)> {
        let mut due = Vec::new();
        for (name, team) in &self.directory().teams {
            for (id, health) in team.keyring.healths() {
                let Some(last_used) = health.last_used() else { continue };
                let (key, state) =
                    ((name.clone(), id.clone()), (health.last_accepted().is_some(), health.rejected_since().is_some()));
                let old = saved.keys.get(&key);
                let is_news = |old: &SavedKey| match old.saves_this_round {
                    0 => old.last_used != last_used || old.state != state,
                    saves => {
                        saves < MOST_SAVES_PER_ROUND
                            && (old.state != state || health.first_used() > Some(old.last_used))
                    }
                };
                if old.is_none_or(is_news) {
                    let saves_this_round = old.map_or(0, |old| old.saves_this_round) + 1;
                    due.push((key, SavedKey { last_used, state, saves_this_round }));
                }
            }
        }
        due
    }

    /// Returns an event if the key is newly rejected.
    async fn save_key_use(&self, store: &mut Transaction, team: &Name, id: &KeyId) -> Result<Option<Event>> {
        let Some(keyring) = self.directory().teams.get(team).map(|team| team.keyring.clone()) else { return Ok(None) };
        let (Some(health), Some(fingerprint)) = (keyring.health(id), keyring.fingerprint(id, store.master())) else {
            return Ok(None);
        };
        let Some(last_used_at) = health.last_used() else { return Ok(None) };
        let old = store.key_use(team).await?.remove(&*id.text()).filter(|old| old.fingerprint == fingerprint);
        let ongoing = old.and_then(|old| old.rejected_since).filter(|since| health.last_accepted() < Some(*since));
        let rejected_since = ongoing.or(health.rejected_since());
        store.put_key_use(team, &id.text(), &KeyUse { fingerprint, last_used_at, rejected_since }).await?;
        Ok((ongoing.is_none() && rejected_since.is_some())
            .then(|| Event::new("key.rejected", "gateway").in_team(team).with_detail(id)))
    }

    /// How many keys this gateway sees rejected.
    pub(crate) fn rejected_keys(&self) -> usize {
        let directory = self.directory();
        let healths = directory.teams.values().flat_map(|team| team.keyring.healths());
        healths.filter(|(_, health)| health.rejected_since().is_some()).count()
    }
}
