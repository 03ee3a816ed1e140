//! What Prometheus reads. Every label is from a fixed list, so no space or config can add a series.

use std::{collections::BTreeMap, sync::atomic::AtomicU64, time::Duration};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::{EncodeLabelSet, text},
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::model::Dollars;

#[derive(Default)]
pub(crate) struct Metrics {
    requests: Family<RequestLabels, Counter>,
    latency: Latency,
    bytes: [Counter; 2],
    reloads: [Counter; 2],
    tokens: Family<[(&'static str, &'static str); 2], Counter>,
    /// By service. Prometheus gets it as a floating-point number, but it is not added up as one.
    costs: Mutex<BTreeMap<&'static str, Dollars>>,
}

struct Latency(Histogram);

impl Default for Latency {
    fn default() -> Self {
        Self(Histogram::new(exponential_buckets(0.001, 2.5, 14)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct RequestLabels {
    pub(crate) service: &'static str,
    pub(crate) decision: &'static str,
    pub(crate) reason: &'static str,
}

/// What is measured only when it is asked for.
pub(crate) struct Gauges {
    pub(crate) open_connections: usize,
    pub(crate) spaces: usize,
    pub(crate) rejected_keys: usize,
    pub(crate) store_generation: i64,
    pub(crate) is_store_up: bool,
    pub(crate) is_history_up: bool,
    pub(crate) ca_expiry: i64,
    pub(crate) audit_lines_lost: u64,
}

impl Metrics {
    pub(crate) fn count_request(&self, labels: &RequestLabels, until_answer: Option<Duration>, bytes: [u64; 2]) {
        self.requests.get_or_create(labels).inc();
        if let Some(time) = until_answer {
            self.latency.0.observe(time.as_secs_f64());
        }
        for (counter, bytes) in self.bytes.iter().zip(bytes) {
            counter.inc_by(bytes);
        }
    }

    pub(crate) fn count_usage(&self, service: &'static str, tokens: [u64; 2], cost: Dollars) {
        for (direction, count) in ["input", "output"].into_iter().zip(tokens) {
            self.tokens.get_or_create(&[("service", service), ("direction", direction)]).inc_by(count);
        }
        let mut costs = self.costs.lock();
        let sum = costs.entry(service).or_default();
        *sum = *sum + cost;
    }

    pub(crate) fn count_reload(&self, was_applied: bool) {
        self.reloads[usize::from(was_applied)].inc();
    }

    pub(crate) fn render(&self, gauges: &Gauges) -> String {
        let mut registry = Registry::with_prefix("moatgate");
        registry.register("requests", "Requests and tunnels that have ended", self.requests.clone());
        registry.register("response_seconds", "From a request's head to its response's", self.latency.0.clone());
        let bytes = by_label("direction", ["up", "down"], &self.bytes);
        registry.register("bytes", "Of bodies and tunnels that have ended", bytes);
        let reloads = by_label("result", ["rejected", "applied"], &self.reloads);
        registry.register("reloads", "Reloads of the config", reloads);
        let lines_lost = ConstCounter::new(gauges.audit_lines_lost);
        registry.register("audit_lines_lost", "Lines that the audit log did not take", lines_lost);
        registry.register("ai_tokens", "Of metered calls that have ended", self.tokens.clone());
        let costs = Family::<_, Counter<f64, AtomicU64>>::default();
        for (service, cost) in self.costs.lock().iter() {
            costs.get_or_create(&[("service", *service)]).inc_by(cost.as_number());
        }
        registry.register("ai_cost_usd", "Of metered calls that have ended and have a price", costs);
        let config_generation = self.reloads[1].get() as i64 + 1;
        for (name, help, value) in [
            ("open_connections", "From spaces", gauges.open_connections as i64),
            ("keys_rejected", "Keys that their vendors keep rejecting", gauges.rejected_keys as i64),
            ("spaces", "That can call", gauges.spaces as i64),
            ("config_generation", "1 at the start, and one more for each applied reload", config_generation),
            (
                "store_generation",
                "The newest change in force; the same on gateways that are in step",
                gauges.store_generation,
            ),
            ("store_up", "Whether the store answers, and takes changes and usage", gauges.is_store_up.into()),
            ("history_up", "Whether history takes lines, and is undamaged", gauges.is_history_up.into()),
            ("ca_expiry_timestamp_seconds", "When the CA expires", gauges.ca_expiry),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        let mut page = String::new();
        let _ = text::encode(&mut page, &registry);
        page
    }
}

fn by_label(
    label: &'static str,
    values: [&'static str; 2],
    counters: &[Counter; 2],
) -> Family<[(&'static str, &'static str); 1], Counter> {
    let family = Family::<_, Counter>::default();
    for (value, counter) in values.into_iter().zip(counters) {
        family.get_or_create(&[(label, value)]).inc_by(counter.get());
    }
    family
}
