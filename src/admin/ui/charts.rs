//! Charts, as SVG. Their labels are HTML, so that they keep their size when the chart stretches.

use maud::{Markup, html};

use super::widgets::number;
use crate::{describe::BudgetState, model::Dollars, settings::Budget};

const HEIGHT: f64 = 100.0;

pub(super) struct Bar {
    pub(super) label: String,
    /// The usual part, and on top of it the part that needs a look.
    pub(super) parts: [f64; 2],
    pub(super) words: String,
}

/// `limit` is drawn as a line. `unit` puts a value of the scale into words.
pub(super) fn bars(title: &str, bars: &[Bar], limit: Option<f64>, unit: fn(f64) -> String) -> Markup {
    let highest = bars.iter().map(|bar| bar.parts[0] + bar.parts[1]).chain(limit).fold(0.0, f64::max);
    let top = round_up(highest);
    let height = |value: f64| if value > 0.0 { (value / top * HEIGHT).max(1.0) } else { 0.0 };
    html! {
        figure.chart {
            .scale aria-hidden="true" { span { (unit(top)) } span { (unit(top / 2.0)) } span { (unit(0.0)) } }
            svg viewBox={ "0 0 " (bars.len() * 10) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(title) {
                @for level in [0.0, HEIGHT / 2.0, HEIGHT] { line.grid x1="0" x2="100%" y1=(level) y2=(level) {} }
                @for (index, Bar { label, parts, words }) in bars.iter().enumerate() {
                    @let [lower, upper] = parts.map(height);
                    g {
                        title { (label) ": " (words) }
                        rect.usual x=(index * 10 + 1) width="8" y=(format!("{:.1}", HEIGHT - lower)) height=(format!("{lower:.1}")) {}
                        rect.alarm x=(index * 10 + 1) width="8" y=(format!("{:.1}", HEIGHT - lower - upper)) height=(format!("{upper:.1}")) {}
                    }
                }
                @if let Some(level) = limit.map(|limit| HEIGHT - height(limit)) { line.limit x1="0" x2="100%" y1=(level) y2=(level) {} }
            }
            .span aria-hidden="true" { @for bar in bars.first().into_iter().chain(bars.last()) { span { (bar.label) } } }
        }
    }
}

/// To a number whose half is round too.
fn round_up(value: f64) -> f64 {
    if value <= 0.0 {
        return 2.0;
    }
    let power = 10_f64.powf(value.log10().floor());
    [2.0, 4.0, 6.0, 8.0].into_iter().map(|step| step * power).find(|top| *top >= value).unwrap_or(10.0 * power)
}

/// From 0 to 1.
pub(super) fn share_spent(budget: &BudgetState) -> f64 {
    let limit = budget.usd.map_or(budget.tokens.unwrap_or_default() as f64, Dollars::as_number);
    if limit > 0.0 { 1.0 - budget.remaining.as_f64().unwrap_or_default() / limit } else { 1.0 }
}

pub(super) fn budget_meter(state: &BudgetState) -> Markup {
    let (share, budget) = (share_spent(state), Budget { usd: state.usd, tokens: state.tokens, per: state.per });
    let words = format!("{}% of {budget}", number((share * 100.0 + 1e-6) as u64));
    html! {
        .meter.warn[(0.8..1.0).contains(&share)].bad[share >= 1.0] {
            svg viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true" { rect width=(format!("{:.1}", share * 100.0)) height="1" {} }
            span { (words) }
        }
    }
}
