//! `moatgate approval watch`: one keypress for each decision.

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::{Result, ensure};
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios};

use super::describe;
use crate::{
    admin::{
        requests::{ApprovalDecision, Choice},
        views::{Approval, Approvals},
    },
    cli::{client::Client, output::print},
    model::Lifetime,
    store::ApprovalState,
};

/// A second tap, or a key for a question that has just gone away, must not answer the next one.
const PAUSE_BETWEEN_QUESTIONS: Duration = Duration::from_secs(1);
const WAITING: &str = "Waiting for requests. Press q to quit.";

#[derive(PartialEq)]
enum Keypress {
    Once,
    ForAWhile,
    Deny,
    Skip,
    Quit,
}

/// The terminal, giving each key as it is pressed until this is dropped.
struct Keyboard(Termios);

impl Keyboard {
    fn open() -> Result<Self> {
        ensure!(io::stdin().is_terminal(), "watch needs a terminal; a script can use `moatgate approval list --json`");
        let usual = termios::tcgetattr(io::stdin())?;
        let mut raw = usual.clone();
        // Ctrl-C comes as a key too, so that the terminal is always put back.
        raw.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        (raw.special_codes[SpecialCodeIndex::VMIN], raw.special_codes[SpecialCodeIndex::VTIME]) = (0, 5);
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(usual))
    }

    fn forget_earlier_keys(&self) -> Result<()> {
        Ok(termios::tcflush(io::stdin(), QueueSelector::IFlush)?)
    }

    /// Waits up to half a second. Several bytes at once are pasted text or an arrow, and decide nothing.
    fn key(&self) -> Result<Option<Keypress>> {
        let mut bytes = [0; 8192];
        let length = rustix::io::read(io::stdin(), &mut bytes)?;
        Ok(match bytes[..length].to_ascii_lowercase()[..] {
            [b'y' | b'a'] => Some(Keypress::Once),
            [b'f'] => Some(Keypress::ForAWhile),
            [b'n' | b'd'] => Some(Keypress::Deny),
            [b's'] => Some(Keypress::Skip),
            [b'q' | 3 | 4] => Some(Keypress::Quit),
            _ => None,
        })
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

/// `all` is the path of the team's approvals.
pub(super) async fn watch(client: &Client, all: &str, lifetime: Lifetime) -> Result<()> {
    let mut pending = list(client, all).await?;
    let (keyboard, mut skipped, mut said) = (Keyboard::open()?, HashSet::new(), String::new());
    let mut news = WAITING.to_owned();
    loop {
        pending.retain(|approval| !skipped.contains(&approval.id));
        if let Some(oldest) = pending.pop() {
            ensure!(oldest.request.is_some(), "only the team's owners and admins can decide approvals");
            match ask(client, &keyboard, all, &oldest, pending.len(), lifetime).await? {
                Some(Keypress::Quit) => return Ok(()),
                Some(Keypress::Skip) => drop(skipped.insert(oldest.id)),
                _ => said.clear(),
            }
            tokio::time::sleep(PAUSE_BETWEEN_QUESTIONS).await;
        } else {
            if news != said {
                print(&news)?;
                said.clone_from(&news);
            }
            if keyboard.key()? == Some(Keypress::Quit) {
                return Ok(());
            }
        }
        // A gateway that restarts must not end the watch.
        (pending, news) = match list(client, all).await {
            Ok(pending) => (pending, WAITING.to_owned()),
            Err(error) => (Vec::new(), format!("{error:#}. Trying again; press q to quit.")),
        };
    }
}

async fn list(client: &Client, all: &str) -> Result<Vec<Approval>> {
    Ok(client.list::<Approvals>(all).await?.approvals)
}

async fn ask(
    client: &Client,
    keyboard: &Keyboard,
    all: &str,
    listed: &Approval,
    more: usize,
    lifetime: Lifetime,
) -> Result<Option<Keypress>> {
    let path = &format!("{all}/{}", listed.id);
    // A list has only the start of a long request. If the gateway is restarting, the next list brings this one again.
    let Ok(approval) = client.get(path).await else { return Ok(None) };
    print(format!("\n==== A request needs approval ({more} more waiting) ====\n{}", describe::whole(&approval)))?;
    keyboard.forget_earlier_keys()?;
    print(format!("[y] allow once  [f] allow for {}  [n] deny  [s] skip  [q] quit", lifetime.in_words()))?;
    let (key, outcome) = loop {
        let Some(key) = keyboard.key()? else {
            let pending = list(client, all).await.unwrap_or_default();
            if pending.iter().any(|approval| approval.id == listed.id) {
                continue;
            }
            match client.get::<Approval>(path).await {
                Ok(now) if now.state != ApprovalState::Pending => {
                    print(format!("Meanwhile, {}", describe::outcome(&now)))?;
                    return Ok(Some(Keypress::Skip));
                }
                _ => continue,
            }
        };
        let (decision, lifetime) = match key {
            Keypress::Once => (Choice::Allow, None),
            Keypress::ForAWhile => (Choice::Allow, Some(lifetime)),
            Keypress::Deny => (Choice::Deny, None),
            Keypress::Skip | Keypress::Quit => return Ok(Some(key)),
        };
        break (key, client.send(path, ApprovalDecision { decision, lifetime }).await);
    };
    print(outcome.map_or_else(|error| format!("Not decided: {error:#}"), |decided| describe::outcome(&decided)))?;
    Ok(Some(key))
}
