//! A team's people, and their tokens for the admin API.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};
use serde::Deserialize;

use crate::model::{Invalid, Name, Secret};

const SHORTEST_TOKEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    #[serde(alias = "Owner", alias = "OWNER")]
    Owner,
    #[serde(alias = "Admin", alias = "ADMIN")]
    Admin,
    #[serde(alias = "Member", alias = "MEMBER")]
    Member,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Member {
    pub(crate) team: Name,
    pub(crate) name: Name,
    pub(crate) role: Role,
}

/// Members by the hash of their token, so that the time of a look-up says nothing about any token.
/// One person may use one token in several teams.
#[derive(Default, PartialEq)]
pub(crate) struct Members(HashMap<Vec<u8>, Vec<Member>>);

impl Members {
    pub(super) fn add(&mut self, member: Member, token: &Secret) -> Result<(), Invalid> {
        if matches!(&*member.name, "config" | "operator") {
            return Err(Invalid::new("`config` and `operator` stand for others in the audit log; pick another name"));
        }
        if token.expose().len() < SHORTEST_TOKEN {
            let why = format!("a token has at least {SHORTEST_TOKEN} characters; `openssl rand -hex 32` makes one");
            return Err(Invalid::at(&["token"], why));
        }
        let holders = self.0.entry(hash(token.expose())).or_default();
        if let Some(other) = holders.iter().find(|other| other.name != member.name) {
            return Err(Invalid::at(&["token"], format!("{} of team {} has the same token", other.name, other.team)));
        }
        holders.push(member);
        Ok(())
    }

    pub(crate) fn with_token(&self, token: &str) -> &[Member] {
        self.0.get(&hash(token)).map_or(&[], Vec::as_slice)
    }
}

fn hash(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}
