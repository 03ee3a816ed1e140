//! What the table of prices lacks, from `supplement.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use super::rates::Band;
use crate::{model::fits_part, services::terms::Term};

/// For a tier, a speed or a region that nothing knows.
pub(super) const UNKNOWN_PREMIUM: f64 = 6.0;
const USUAL_OUTPUT_LIMIT: u64 = 128_000;

static SUPPLEMENT: LazyLock<Supplement> =
    LazyLock::new(|| toml::from_str(include_str!("supplement.toml")).expect("tests cover the supplement"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Supplement {
    premiums: Vec<Entry<Premium>>,
    output_limits: Vec<Entry<OutputLimit>>,
    corrections: Vec<Entry<Bands>>,
    new_models: Vec<Entry<Bands>>,
}

#[derive(Deserialize)]
struct Entry<T> {
    vendor: Option<String>,
    models: Option<Vec<String>>,
    #[serde(flatten)]
    says: T,
}

#[derive(Deserialize)]
pub(super) struct Premium {
    term: Term,
    words: Vec<String>,
    pub(super) times: f64,
    #[serde(default)]
    pub(super) roughly: bool,
}

#[derive(Deserialize)]
struct OutputLimit {
    tokens: u64,
}

#[derive(Deserialize)]
struct Bands {
    bands: Vec<Band>,
}

/// The entries for one model.
pub(super) struct Additions {
    premiums: Vec<&'static Premium>,
    pub(super) output_limit: u64,
    pub(super) correction: Option<&'static [Band]>,
    pub(super) as_new_model: Option<&'static [Band]>,
}

impl Additions {
    pub(super) fn of(vendor: Option<&str>, name: &str) -> Self {
        let Supplement { premiums, output_limits, corrections, new_models } = &*SUPPLEMENT;
        Self {
            premiums: fitting(premiums, vendor, name).collect(),
            output_limit: fitting(output_limits, vendor, name).next().map_or(USUAL_OUTPUT_LIMIT, |limit| limit.tokens),
            correction: fitting(corrections, vendor, name).next().map(|entry| &*entry.bands),
            as_new_model: vendor.and(fitting(new_models, vendor, name).next()).map(|entry| &*entry.bands),
        }
    }

    pub(super) fn premium(&self, term: Term, word: &str) -> Option<&Premium> {
        let fits = |premium: &&Premium| premium.term == term && premium.words.iter().any(|own| own == word);
        self.premiums.iter().copied().find(fits)
    }
}

fn fitting<T>(entries: &'static [Entry<T>], vendor: Option<&str>, name: &str) -> impl Iterator<Item = &'static T> {
    let fits = move |entry: &&Entry<T>| {
        entry.vendor.as_deref().is_none_or(|own| Some(own) == vendor)
            && entry.models.as_ref().is_none_or(|patterns| patterns.iter().any(|it| fits_part(it, name, "", true)))
    };
    entries.iter().filter(fits).map(|entry| &entry.says)
}
