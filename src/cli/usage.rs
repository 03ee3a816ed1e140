//! `moatgate usage`: what a team's AI calls have cost.

use anyhow::Result;

use super::{
    client::Client,
    output::{listed, print, print_for_program, print_json, table},
};
use crate::{
    admin::usage::{UsageReport, UsageRow},
    describe::SpaceUsage,
    model::{Dollars, Name},
    store::GroupBy,
};

/// Show the tokens and cost of AI calls
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  moatgate usage
  moatgate usage --by model --space dev
  moatgate usage --by day --from 2030-01-01 --to 2030-03-31 --format csv")]
pub(super) struct Args {
    /// What each row is: space, environment, model or day
    #[arg(long, default_value = "space", value_name = "KEY")]
    by: GroupBy,
    /// The first day, in UTC [default: the first of the month]
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
    /// The last day [default: today]
    #[arg(long, value_name = "DATE")]
    to: Option<String>,
    /// Only this space's calls
    #[arg(long, value_name = "NAME")]
    space: Option<Name>,
    /// How to print the rows
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
    /// Short for --format json
    #[arg(long, conflicts_with_all = ["format", "csv"])]
    json: bool,
    /// Short for --format csv
    #[arg(long, conflicts_with = "format")]
    csv: bool,
    /// The team [default: the only one]
    #[arg(long, env = "MOATGATE_TEAM")]
    team: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

pub(super) async fn execute(args: Args, client: &Client) -> Result<()> {
    let given = [
        ("by", Some(args.by.word())),
        ("from", args.from.as_deref()),
        ("to", args.to.as_deref()),
        ("space", args.space.as_deref()),
    ];
    let query = serde_urlencoded::to_string(given)?;
    let report: UsageReport = client.get(&format!("{}/usage?{query}", client.team_path(args.team).await?)).await?;
    let of_space = match &args.space {
        Some(name) => Some(client.get::<SpaceUsage>(&format!("/spaces/{name}/usage")).await),
        None => None,
    };
    // A deleted space still has its rows. With none either, the name is most likely misspelt.
    let of_space = if report.rows.is_empty() { of_space.transpose()? } else { of_space.and_then(Result::ok) };
    match args.format {
        _ if args.json => print_json(&report),
        _ if args.csv => print_for_program(&csv(args.by, &report.rows)),
        Format::Json => print_json(&report),
        Format::Csv => print_for_program(&csv(args.by, &report.rows)),
        Format::Table => print(for_people(args.by, &report, of_space)),
    }
}

fn for_people(by: GroupBy, report: &UsageReport, of_space: Option<SpaceUsage>) -> String {
    let UsageReport { from, to, rows, unpriced_models, budget, .. } = report;
    let sum = |count: fn(&UsageRow) -> u64| rows.iter().map(count).fold(0, u64::saturating_add);
    let cells = |key: &str, counts: [u64; 3], cost: Option<Dollars>| {
        let [requests, input, output] = counts.map(|count| count.to_string());
        [key.to_owned(), requests, input, output, cost.map_or("no price".to_owned(), |cost| cost.to_string())]
    };
    let lines =
        rows.iter().map(|row| cells(&row.key, [row.requests, row.input_tokens, row.output_tokens], row.cost_usd));
    let total_cost = rows.iter().filter_map(|row| row.cost_usd).reduce(|sum, cost| sum + cost);
    let total_counts = [sum(|row| row.requests), sum(|row| row.input_tokens), sum(|row| row.output_tokens)];
    let total = cells("TOTAL", total_counts, total_cost);
    let header = [&by.word().to_uppercase(), "REQUESTS", "INPUT TOKENS", "OUTPUT TOKENS", "COST"];
    let mut text = if rows.is_empty() {
        format!("No AI calls from {from} to {to}.")
    } else {
        format!("From {from} to {to}, in UTC:\n{}", table(Some(header), lines.chain([total])))
    };
    if let estimated @ 1.. = sum(|row| row.estimated_requests) {
        text += &format!("\nEstimated, because their usage or a rate was not known: {estimated} of the requests.");
    }
    if !unpriced_models.is_empty() {
        text += &format!(
            "\nThese had no price: {}. Under a budget in dollars they were charged an estimate, and otherwise nothing. \
             The config's [prices] can give one.",
            listed(unpriced_models)
        );
    }
    text.extend(of_space.and_then(|usage| usage.budget).map(|budget| format!("\nThe space's budget is {budget}.")));
    text.extend(budget.iter().map(|budget| format!("\nThe team's budget is {budget}.")));
    text
}

fn csv(by: GroupBy, rows: &[UsageRow]) -> String {
    let line = |row: &UsageRow| {
        let UsageRow { key, requests, input_tokens, output_tokens, cost_usd, unpriced_requests, estimated_requests } =
            row;
        let cost = cost_usd.map(Dollars::exact).unwrap_or_default();
        format!(
            "\n{},{requests},{input_tokens},{output_tokens},{cost},{unpriced_requests},{estimated_requests}",
            cell(key)
        )
    };
    format!("{by},requests,input_tokens,output_tokens,cost_usd,unpriced_requests,estimated_requests")
        + &rows.iter().map(line).collect::<String>()
}

/// A space chooses its models' names. Text that begins with a letter or a digit is no formula in any spreadsheet, and
/// that must also hold after a semicolon, at which some of them split a line.
fn cell(text: &str) -> String {
    let guarded = |part: &str| {
        if part.starts_with(|c: char| c.is_ascii_alphanumeric()) { part.to_owned() } else { format!("'{part}") }
    };
    let text = text.split(';').map(guarded).collect::<Vec<_>>().join(";");
    if text.contains([',', '"', ';']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
