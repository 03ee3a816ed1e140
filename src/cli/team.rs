//! `moatgate team`.

use anyhow::Result;

use super::{
    budget,
    client::Client,
    in_team::InTeam,
    keys::input::KeyInput,
    output::{listed, table},
};
use crate::{
    admin::{
        requests::{NewTeam, Notify, TeamEdit},
        views::{Team, Teams},
    },
    model::given_for,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List your teams
    List,
    /// Make a team; for the operator
    Create {
        /// The new team's name
        name: String,
    },
    /// Change a team's options
    #[command(group = clap::ArgGroup::new("option").required(true).multiple(true))]
    Set {
        /// For the operator: what all its spaces may spend on AI, such as `500usd/month`, or `none`
        #[arg(long, group = "option", value_name = "AMOUNT/PERIOD", value_parser = budget::parse)]
        budget: Option<budget::BudgetFlag>,
        /// Let members make spaces of their own, and so read each environment's hidden values
        #[arg(long, group = "option", value_name = "BOOL")]
        self_service: Option<bool>,
    },
    /// Set the webhook that is told of approvals and budgets; its URL is read from a prompt or standard input
    Notify {
        /// Remove the webhook
        #[arg(long)]
        off: bool,
        #[command(flatten)]
        input: KeyInput,
    },
}

pub(super) async fn execute(command: Command, InTeam { team, output }: InTeam, client: &Client) -> Result<()> {
    let show = |team: Team| output.show(&team, |team| describe(std::slice::from_ref(team)));
    match command {
        Command::List => output.show(&client.list("/teams").await?, |all: &Teams| describe(&all.teams)),
        Command::Create { name } => {
            let team = client.send("/teams", NewTeam { name: given_for("name", name)? }).await?;
            output.show(&team, |team| {
                format!("made the team {0}. Next:\n  moatgate member add NAME --role owner --team {0}", team.name)
            })
        }
        Command::Notify { off, input } => {
            let path = client.team_path(team).await?;
            let url = if off { None } else { given_for("url", input.secret("URL", "The webhook's URL")?)? };
            show(
                client
                    .send(&path, TeamEdit { notify: Some(url.map(|url| Notify { url })), ..TeamEdit::default() })
                    .await?,
            )
        }
        Command::Set { budget, self_service } => {
            let edit = TeamEdit { budget: budget.map(|flag| flag.0), self_service, notify: None };
            show(client.send(&client.team_path(team).await?, edit).await?)
        }
    }
}

fn describe(teams: &[Team]) -> String {
    let switch = |is_on| if is_on { "on" } else { "off" }.to_owned();
    let row =
        |team: &Team| [team.name.to_string(), listed(team.budget), switch(team.self_service), switch(team.notifies)];
    table(Some(["NAME", "BUDGET", "SELF-SERVICE", "NOTIFY"]), teams.iter().map(row))
}
