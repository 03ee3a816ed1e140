//! Charts, as SVG. Their labels are HTML, so that they keep their size when the chart stretches.

use maud::{Markup, html};

use super::widgets::budget_words;
use crate::{
    control::Control,
    settings::Budget,
    snapshot::Space,
    usage::{Account, Period, Tally, today},
};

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

/// A budget, with what has been spent in its present period.
#[derive(Clone, Copy)]
pub(super) struct Spent(Budget, Tally);

impl Spent {
    pub(super) fn by_space(control: &Control, space: &Space) -> Option<Self> {
        let [(account, budget), _] = space.payer().accounts;
        Some(Self::of(control, &account, budget?))
    }

    pub(super) fn by_team(control: &Control, team: &str) -> Option<Self> {
        Some(Self::of(control, &Account::of_team(team), control.directory().teams.get(team)?.keys.budget?))
    }

    fn of(control: &Control, account: &Account, budget: Budget) -> Self {
        Self(budget, control.ledger.spent(account, Period::of(budget.per, today())))
    }

    /// From 0 to 1. A budget is spent when either its dollars or its tokens are.
    pub(super) fn share(self) -> f64 {
        let Self(budget, spent) = self;
        let share = |spent: u64, limit: u64| if spent >= limit { 1.0 } else { spent as f64 / limit as f64 };
        let of_dollars = budget.usd.map_or(0.0, |limit| share(spent.cost.0, limit.0));
        let of_tokens = budget.tokens.map_or(0.0, |limit| share(spent.tokens(), limit));
        f64::max(of_dollars, of_tokens)
    }
}

pub(super) fn budget_meter(spent: Spent) -> Markup {
    let share = spent.share();
    let words = format!("{}% of {}", (share * 100.0 + 1e-6) as u64, budget_words(spent.0));
    html! {
        .meter.warn[(0.8..1.0).contains(&share)].bad[share >= 1.0] {
            svg viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true" { rect width=(format!("{:.1}", share * 100.0)) height="1" {} }
            span { (words) }
        }
    }
}
