//! The vendors' usage objects. Their names do not clash, so one table reads them all.

use serde_json::Value;

use crate::model::Dollars;

/// A reply that claims more is broken, and must not overflow a sum.
const MOST_TOKENS: u64 = 1_000_000_000;
const MOST_EXTRAS: usize = 32;

/// One model's share of a call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tokens {
    /// The cached ones included.
    pub(crate) input: u64,
    pub(crate) cache_read: u64,
    pub(crate) cache_write: u64,
    /// The part of `cache_write` that is kept for an hour, which costs more.
    pub(super) cache_write_for_hour: u64,
    /// Reasoning included.
    pub(crate) output: u64,
    pub(super) web_searches: u64,
}

impl Tokens {
    pub(super) fn add(&mut self, other: Self) {
        self.input += other.input;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
        self.cache_write_for_hour += other.cache_write_for_hour;
        self.output += other.output;
        self.web_searches += other.web_searches;
    }
}

/// What a reply has reported so far. Counts are totals, so a later one replaces an earlier.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Counts {
    input: Option<u64>,
    output: Option<u64>,
    /// Cached tokens that the vendor counts inside its input.
    read_inside: Option<u64>,
    written_inside: Option<u64>,
    /// Tokens that the vendor counts beside its input or output.
    read_beside: Option<u64>,
    written_beside: Option<u64>,
    tool_input: Option<u64>,
    thoughts: Option<u64>,
    /// Some servers in OpenAI's format count reasoning only here.
    total: Option<u64>,
    written_for_hour: Option<u64>,
    web_searches: Option<u64>,
    /// The work that the totals leave out, each with its model if that is another.
    pub(super) extras: Vec<(Option<String>, Tokens)>,
    pub(super) cost: Option<Dollars>,
}

impl Counts {
    pub(super) fn update(&mut self, usage: &Value) {
        let read = |count: &mut Option<u64>, paths: &[&str]| {
            let at = |path: &&str| path.split('.').fold(usage, |value, key| &value[key]).as_u64();
            *count = paths.iter().find_map(at).map(|count| count.min(MOST_TOKENS)).or(*count);
        };
        read(
            &mut self.input,
            &[
                "input_tokens",
                "prompt_tokens",
                "promptTokenCount",
                "inputTokens",
                "inputTokenCount",
                "total_input_tokens",
            ],
        );
        read(
            &mut self.output,
            &[
                "output_tokens",
                "completion_tokens",
                "candidatesTokenCount",
                "outputTokens",
                "outputTokenCount",
                "total_output_tokens",
            ],
        );
        read(
            &mut self.read_inside,
            &[
                "input_tokens_details.cached_tokens",
                "prompt_tokens_details.cached_tokens",
                "cachedContentTokenCount",
                "total_cached_tokens",
            ],
        );
        read(
            &mut self.written_inside,
            &["input_tokens_details.cache_write_tokens", "prompt_tokens_details.cache_write_tokens"],
        );
        // Some proxies add Anthropic's names to OpenAI's, where the input already has these.
        if usage.get("prompt_tokens").is_none() {
            read(
                &mut self.read_beside,
                &["cache_read_input_tokens", "cacheReadInputTokens", "cacheReadInputTokenCount"],
            );
            read(
                &mut self.written_beside,
                &["cache_creation_input_tokens", "cacheWriteInputTokens", "cacheWriteInputTokenCount"],
            );
        }
        if usage.get("prompt_tokens").is_some() {
            read(&mut self.total, &["total_tokens"]);
        }
        read(&mut self.tool_input, &["toolUsePromptTokenCount", "total_tool_use_tokens"]);
        read(&mut self.thoughts, &["thoughtsTokenCount", "total_thought_tokens"]);
        read(&mut self.written_for_hour, &["cache_creation.ephemeral_1h_input_tokens"]);
        read(&mut self.web_searches, &["server_tool_use.web_search_requests"]);
        if let Some(iterations) = usage["iterations"].as_array() {
            let is_left_out = |one: &&Value| matches!(one["type"].as_str(), Some("compaction" | "advisor_message"));
            self.extras = iterations.iter().filter(is_left_out).take(MOST_EXTRAS).map(extra).collect();
        }
        let dollars = |value: &Value| Dollars::from_number(value.as_f64()?);
        if let Some(cost) = dollars(&usage["cost"]) {
            // With the team's own key at the provider, `cost` is only the router's fee.
            let providers =
                dollars(&usage["cost_details"]["upstream_inference_cost"]).filter(|_| usage["is_byok"] == true);
            self.cost = Some(cost + providers.unwrap_or_default());
        }
    }

    /// Whether the input is known. No call has none, so a zero is a server that does not count.
    pub(super) fn has_input(&self) -> bool {
        self.tokens().input > 0
    }

    pub(super) fn tokens(&self) -> Tokens {
        let sum = |counts: &[Option<u64>]| counts.iter().flatten().sum::<u64>();
        let input = sum(&[self.input, self.read_beside, self.written_beside, self.tool_input]);
        let cache_read = sum(&[self.read_inside, self.read_beside]).min(input);
        let cache_write = sum(&[self.written_inside, self.written_beside]).min(input - cache_read);
        Tokens {
            input,
            cache_read,
            cache_write,
            cache_write_for_hour: sum(&[self.written_for_hour]).min(cache_write),
            output: sum(&[self.output, self.thoughts]).max(sum(&[self.total]).saturating_sub(input)),
            web_searches: sum(&[self.web_searches]),
        }
    }
}

fn extra(iteration: &Value) -> (Option<String>, Tokens) {
    let mut counts = Counts::default();
    counts.update(iteration);
    (iteration["model"].as_str().map(str::to_owned), counts.tokens())
}
