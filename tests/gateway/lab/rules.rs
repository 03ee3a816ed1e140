//! A space under access rules, on a team that also has a service of its own.

use serde_json::{Value, json};

use super::*;

pub(crate) const TRACKER: &str = "https://tracker.example.test";

/// The space `one` follows every save of the environment `web`, which lists acme/app.
pub(crate) struct Ruled {
    pub(crate) lab: Lab,
    pub(crate) one: Space,
}

impl Ruled {
    pub(crate) async fn start() -> Self {
        Self::of(Lab::prepare().await).await
    }

    pub(crate) async fn of(mut lab: Lab) -> Self {
        lab.set(
            "services/tracker",
            json!({"hosts": ["tracker.example.test"], "graphql": ["/graphql"], "mcp": ["/mcp"], "git": true}),
        );
        lab.connect("teams/acme/integrations/tracker/key", "tracker");
        lab.connect_aws();
        lab.connect("teams/acme/integrations/gmail/key", "gmail");
        lab.serve(&[]).await;
        lab.ask("POST", ENVIRONMENTS, json!({"name": "web"})).await;
        lab.save(json!({"auto_upgrade": true, "repositories": ["acme/app"]})).await;
        Self { one: lab.new_space("one", "web").await, lab }
    }

    pub(crate) async fn set(&self, access: Value) -> Value {
        self.lab.save(json!({"access": access})).await
    }

    /// A request such as `POST https://…` with the placeholder of the service at that URL. A string goes as it is.
    pub(crate) fn request(&self, line: &str, body: &Value) -> http::Request<Body> {
        let (method, url) = line.split_once(' ').unwrap();
        let text = match body {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let label = if text.starts_with(['{', '[']) { "application/json" } else { "application/x-www-form-urlencoded" };
        let request = request(method, url, full(text)).with("content-type", label);
        let variables = [
            ("stripe.com", "STRIPE_API_KEY"),
            ("github", "GH_TOKEN"),
            ("slack.com", "SLACK_BOT_TOKEN"),
            ("notion.com", "NOTION_TOKEN"),
            ("linear.app", "LINEAR_API_KEY"),
            ("cloudflare.com", "CLOUDFLARE_API_TOKEN"),
            ("hetzner", "HCLOUD_TOKEN"),
            ("gmail.", "GMAIL_ACCESS_TOKEN"),
            ("generativelanguage", "GEMINI_API_KEY"),
            ("anthropic.com", "ANTHROPIC_API_KEY"),
            ("openai.com", "OPENAI_API_KEY"),
            ("openrouter.ai", "OPENROUTER_API_KEY"),
            ("tracker.", "TRACKER_API_KEY"),
        ];
        let host = request.uri().host().unwrap().to_owned();
        match variables.iter().find(|(part, _)| host.contains(part)) {
            Some((_, variable)) => request.bearer(&self.one[*variable]),
            None if host == "discord.com" => {
                request.with("authorization", &format!("Bot {}", self.one["DISCORD_BOT_TOKEN"]))
            }
            None if host.ends_with("amazonaws.com") => {
                let service = if host.contains("s3.") { "s3" } else { host.split(['.', '-']).next().unwrap() };
                aws::signed(&self.one, service, request)
            }
            None => request,
        }
    }

    /// Whether the request reached the upstream. If not, the space must have been told.
    pub(crate) async fn is_sent(&self, request: http::Request<Body>) -> bool {
        self.lab.upstream.forget();
        let reply = self.one.call(request).await;
        let is_sent = !self.lab.upstream.seen().is_empty();
        assert_ne!(is_sent, reply.headers.contains_key("proxy-status"), "{reply:?}");
        is_sent
    }

    /// Checks requests under an `access` setting: those of `sent` arrive, and those of `refused` do not.
    pub(crate) async fn check(&self, access: Value, sent: &[(&str, Value)], refused: &[(&str, Value)]) {
        self.set(access).await;
        for (cases, expected) in [(sent, true), (refused, false)] {
            for (line, body) in cases {
                assert_eq!(self.is_sent(self.request(line, body)).await, expected, "{line} {body}");
            }
        }
    }
}
