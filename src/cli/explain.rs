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
  moatgate explain --space ci GET 'https://github.com/acme/app/info/refs?service=git-upload-pack'
  moatgate explain --space dev push acme/app main
  moatgate explain --space dev --service stripe POST /v1/refunds")]
pub(super) struct Args {
    /// The space that would send the request
    #[arg(long, value_name = "NAME")]
    space: String,
    /// A method and a URL, or an operation in a rule's words
    #[arg(required = true, value_name = "REQUEST")]
    words: Vec<String>,
    /// The service or host that the operation is for, where it could be several
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Ask about a request that carries no placeholder
    #[arg(long)]
    no_key: bool,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn execute(args: Args, client: &Client) -> Result<()> {
    let mut query = form_urlencoded::Serializer::new(String::new());
    match &args.words[..] {
        [method, url] => query.append_pair("method", method).append_pair("url", url),
        words => query.append_pair("operation", &words.join(" ")),
    };
    query
        .extend_pairs(args.service.map(|name| ("service", name)))
        .extend_pairs(args.no_key.then_some(("no_key", "true")));
    let answer: Explanation =
        client.get(&format!("/spaces/{}/explain?{}", escape(&args.space), query.finish())).await?;
    if args.json {
        return super::output::print_json(&answer);
    }
    let decision = format!("{:?}", answer.decision).to_lowercase();
    let reason = answer.reason.map(|code| format!(" ({code})")).unwrap_or_default();
    print(format!("{decision}{reason}: {}", answer.message.trim_start_matches("moatgate: ")))
}
