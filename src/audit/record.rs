//! The audit line for a request or a tunnel.

use std::{io::Write, net::IpAddr, time::SystemTime};

use serde::Serialize;

use crate::{model::Host, policy::Permit, usage::Charge};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Decision {
    Injected,
    Passed,
    Tunnelled,
    Refused,
    /// By the gateway itself.
    Answered,
}

impl Decision {
    /// What the gateway does with a request that has this permit.
    pub(crate) fn under(permit: &Permit) -> Self {
        if permit.is_tunnel() {
            Self::Tunnelled
        } else if permit.key().is_some() {
            Self::Injected
        } else if permit.renews().is_some() || permit.is_internal() {
            Self::Answered
        } else {
            Self::Passed
        }
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Injected => "injected",
            Self::Passed => "passed",
            Self::Tunnelled => "tunnelled",
            Self::Refused => "refused",
            Self::Answered => "answered",
        }
    }
}

pub(crate) struct Line<'a> {
    pub(crate) time: SystemTime,
    pub(crate) request_id: &'a str,
    pub(crate) peer: IpAddr,
    pub(crate) space: Option<&'a str>,
    /// The space that a caller with wrong credentials said it was. Most lines leave it out.
    pub(crate) claimed_space: Option<&'a str>,
    pub(crate) claimed_team: Option<&'a str>,
    pub(crate) team: Option<&'a str>,
    pub(crate) environment: Option<&'a str>,
    /// The name that history keeps the environment under. Left out if it is the same.
    pub(crate) filed_as: Option<&'a str>,
    pub(crate) version: Option<u32>,
    pub(crate) method: &'a str,
    pub(crate) host: Option<&'a Host>,
    pub(crate) port: Option<u16>,
    pub(crate) path: Option<&'a str>,
    pub(crate) service: Option<&'a str>,
    pub(crate) decision: &'static str,
    pub(crate) reason: Option<&'a str>,
    pub(crate) status: Option<u16>,
    pub(crate) bytes_up: u64,
    pub(crate) bytes_down: u64,
    pub(crate) duration_ms: u64,
    pub(crate) complete: bool,
    /// These two are left out unless an access entry applied.
    pub(crate) operation: Option<&'a str>,
    pub(crate) rule: Option<&'a str>,
    /// Left out unless the request waited for an approval, or relied on one.
    pub(crate) approval: Option<&'a str>,
    /// For a metered call. It gives the line its fields about usage.
    pub(crate) charge: Option<&'a Charge>,
}

impl Line<'_> {
    /// Writes the record as JSON. Keys are written directly, because serde's escaping of them costs
    /// 4% of a request's instructions.
    pub(super) fn write(&self, text: &mut Vec<u8>) -> serde_json::Result<()> {
        write!(text, "{{\"time\":\"{}\"", humantime::format_rfc3339_millis(self.time))
            .map_err(serde_json::Error::io)?;
        macro_rules! write_fields {
            ($($name:ident)*) => {$(
                text.extend_from_slice(concat!(",\"", stringify!($name), "\":").as_bytes());
                serde_json::to_writer(&mut *text, &$name)?;
            )*};
        }
        // Naming every field makes the compiler notice one that is not written.
        let Self {
            time: _,
            request_id,
            peer,
            space,
            claimed_space,
            claimed_team,
            filed_as,
            team,
            environment,
            version,
            method,
            host,
            port,
            path,
            service,
            decision,
            reason,
            status,
            bytes_up,
            bytes_down,
            duration_ms,
            complete,
            operation,
            rule,
            approval,
            charge,
        } = *self;
        write_fields!(request_id peer space team environment version method host port path service decision reason status
            bytes_up bytes_down duration_ms complete);
        for (key, value) in [
            ("claimed_space", claimed_space),
            ("claimed_team", claimed_team),
            ("filed_as", filed_as),
            ("operation", operation),
            ("rule", rule),
            ("approval", approval),
        ] {
            if let Some(value) = value {
                write!(text, ",\"{key}\":").map_err(serde_json::Error::io)?;
                serde_json::to_writer(&mut *text, value)?;
            }
        }
        if let Some(Charge { model, tokens, cost: cost_usd, is_estimate: usage_estimated, .. }) = charge {
            let [input_tokens, cache_read_tokens, cache_write_tokens, output_tokens] =
                [tokens.input(), tokens.cache_read(), tokens.cache_write(), tokens.output()];
            write_fields!(model input_tokens cache_read_tokens cache_write_tokens output_tokens cost_usd usage_estimated);
        }
        text.push(b'}');
        Ok(())
    }
}
