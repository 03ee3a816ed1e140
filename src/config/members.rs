//! A team's people, and their tokens for the admin API.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};
use serde::Deserialize;

use crate::model::{Invalid, Moment, Name, Secret};

const SHORTEST_TOKEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, Deserialize, utoipa::ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    #[serde(alias = "Owner", alias = "OWNER")]
    Owner,
    #[serde(alias = "Admin", alias = "ADMIN")]
    Admin,
    #[serde(alias = "Member", alias = "MEMBER")]
    Member,
}

impl Role {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Owner => "owner",
            Self::Admin => "admin",
            Self::Member => "member",
        }
    }
}

/// Refuses the names of the audit log's actors that are no people.
pub(crate) fn check_member_name(name: &str) -> Result<(), String> {
    if ["config", "operator", "gateway", "space", "signal", "watch"].contains(&name) {
        return Err(format!("`{name}` stands for something else in the audit log; pick another name"));
    }
    Ok(())
}

#[derive(Clone, PartialEq)]
pub(crate) struct Member {
    pub(crate) team: Name,
    pub(crate) name: Name,
    pub(crate) role: Role,
    pub(crate) token_hash: String,
    pub(crate) expires_at: Option<Moment>,
}

/// Members by the hash of their token, so that the time of a look-up says nothing about any token.
/// One person may use one token in several teams.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Members(HashMap<String, Vec<Member>>);

impl Members {
    /// Checks and adds a member of the config file.
    pub(super) fn declare(&mut self, team: &Name, name: &Name, role: Role, token: &Secret) -> Result<Member, Invalid> {
        check_member_name(name).map_err(Invalid::new)?;
        if token.expose().len() < SHORTEST_TOKEN {
            let why = format!("a token has at least {SHORTEST_TOKEN} characters; `openssl rand -hex 32` makes one");
            return Err(Invalid::at(&["token"], why));
        }
        let token_hash = hash_token(token.expose());
        if let Some(other) = self.with_hash(&token_hash).iter().find(|other| other.name != *name) {
            return Err(Invalid::at(&["token"], format!("{} of team {} has the same token", other.name, other.team)));
        }
        let member = Member { team: team.clone(), name: name.clone(), role, token_hash, expires_at: None };
        self.add(member.clone());
        Ok(member)
    }

    pub(crate) fn add(&mut self, member: Member) {
        self.0.entry(member.token_hash.clone()).or_default().push(member);
    }

    pub(crate) fn with_hash(&self, token_hash: &str) -> Vec<Member> {
        let holders = self.0.get(token_hash).into_iter().flatten();
        holders.filter(|member| !member.expires_at.is_some_and(Moment::has_passed)).cloned().collect()
    }
}

pub(crate) fn hash_token(token: &str) -> String {
    hex::encode(digest(&SHA256, token.as_bytes()))
}
