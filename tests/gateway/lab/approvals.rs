//! A space whose refunds wait for a person, and that person.

use serde_json::{Value, json};

use super::*;

pub(crate) const APPROVALS: &str = "/teams/acme/approvals";
pub(crate) const REFUND: &str = "POST https://api.stripe.com/v1/refunds";

impl Ruled {
    pub(crate) async fn asking(timeout: &str) -> Self {
        let mut lab = Lab::prepare().await;
        lab.set("limits/ask_timeout", json!(timeout));
        let ruled = Self::of(lab).await;
        ruled.set(json!({"stripe": {"default": "read", "ask": ["POST /v1/refunds"]}})).await;
        ruled
    }

    pub(crate) async fn call(&self, line: &str, body: &str) -> Reply {
        self.one.call(self.request(line, &json!(body))).await
    }

    /// The bodies that have reached a host.
    pub(crate) fn sent_to(&self, host: &str) -> Vec<String> {
        self.lab.upstream.seen().iter().filter(|seen| seen.host == host).map(|seen| seen.text()).collect()
    }
}

impl Lab {
    /// Waits until this many are pending, and returns them, newest first.
    pub(crate) async fn pending(&self, count: usize) -> Vec<Value> {
        let mut approvals = Vec::new();
        eventually(&format!("{count} approvals are pending"), async || {
            approvals.clone_from(self.read(APPROVALS).await["approvals"].as_array().unwrap());
            approvals.len() == count
        })
        .await;
        approvals
    }

    /// Decides the one pending approval with `allow`, `deny`, or a duration to allow it for.
    pub(crate) async fn decide(&self, choice: &str) -> Value {
        let is_plain = ["allow", "deny"].contains(&choice);
        let body = if is_plain { json!({"decision": choice}) } else { json!({"decision": "allow", "for": choice}) };
        self.ask("POST", &path_of(&self.pending(1).await[0]), body).await
    }
}

pub(crate) fn path_of(approval: &Value) -> String {
    format!("{APPROVALS}/{}", approval["id"].as_str().unwrap())
}

pub(crate) fn refund_of(space: &Space, body: &str) -> http::Request<Body> {
    let request = post("https://api.stripe.com/v1/refunds", body.to_owned()).bearer(&space["STRIPE_API_KEY"]);
    request.with("content-type", "application/x-www-form-urlencoded")
}
