//! `moatgate explain`: asks the running gateway what it would do with a request.

use anyhow::Result;

use super::{
    client::{Client, escape},
    output::print,
};
use crate::proxy::Explanation;

/// Show what the running gateway would do with a request, and why; nothing is sent
///
/// The request is taken to carry the placeholder of the service at that URL, unless --no-key is given;
/// git's requests to github.com carry none. Names are not resolved, so one that points at a private address is
/// refused only when it is used.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  moatgate explain --space dev POST https://api.anthropic.com/v1/messages
  moatgate explain --space ci GET 'https://github.com/acme/app/info/refs?service=git-upload-pack'")]
pub(super) struct Args {
    /// The space that would send the request
    #[arg(long, value_name = "NAME")]
    space: String,
    /// GET, POST and so on
    method: String,
    /// The service's URL, or a base URL of that space
    url: String,
    /// Ask about a request that carries no placeholder
    #[arg(long)]
    no_key: bool,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn execute(args: Args, client: &Client) -> Result<()> {
    let path =
        format!("/spaces/{}/explain?method={}&url={}", escape(&args.space), escape(&args.method), escape(&args.url));
    let answer: Explanation = client.get(&(path + if args.no_key { "&no_key=true" } else { "" })).await?;
    if args.json {
        return super::output::print_json(&answer);
    }
    let decision = format!("{:?}", answer.decision).to_lowercase();
    let reason = answer.reason.map(|code| format!(" ({code})")).unwrap_or_default();
    print(format!("{decision}{reason}: {}", answer.message.trim_start_matches("moatgate: ")))
}
