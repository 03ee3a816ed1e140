//! The operations of an MCP request.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{Method, header::UPGRADE};

use super::operation::{Effect, Operation, Subject, doubt, legible_json};
use crate::{
    model::NameKind,
    policy::{Halt, RequestView, form, json},
    services::RefusalForm,
};

const MOST_MESSAGES: usize = 100;
const LONGEST_NAME: usize = 256;
const HANDSHAKE: [&str; 10] = [
    "initialize",
    "server/discover",
    "ping",
    "logging/setLevel",
    "subscriptions/listen",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "skills/list",
];
const READING: [&str; 10] = [
    "skills/get",
    "resources/directory/read",
    "resources/read",
    "resources/subscribe",
    "resources/unsubscribe",
    "prompts/get",
    "completion/complete",
    "tasks/get",
    "tasks/result",
    "tasks/list",
];

#[derive(Default)]
pub(super) struct McpRequest {
    pub(super) operations: Vec<Operation>,
    pub(super) form: Option<RefusalForm>,
    pub(super) may_list_tools: bool,
}

pub(super) fn any_tool(doubt: Halt) -> Operation {
    Operation::unclear(doubt, [Subject::Named(NameKind::Tool, None)])
}

pub(super) fn read(view: &RequestView<'_>) -> McpRequest {
    // A GET opens the stream on which replies can come, and a DELETE ends the session.
    let is_bare = !view.is_read_with_body && !view.headers.contains_key(UPGRADE);
    if is_bare && (view.method.is_safe() || view.method == Method::DELETE && view.body().is_ok_and(<[u8]>::is_empty)) {
        let operations = vec![Operation::new(Subject::Request, Effect::Handshake)];
        return McpRequest { operations, form: None, may_list_tools: true };
    }
    messages(view).unwrap_or_else(|halt| McpRequest { operations: vec![any_tool(halt)], ..McpRequest::default() })
}

fn messages(view: &RequestView<'_>) -> Result<McpRequest, Halt> {
    let unusual = || doubt("it is not JSON-RPC, labelled as JSON and with each key once");
    let body = legible_json(view)?;
    let mut batch = Vec::new();
    let add = |item| batch.extend((batch.len() <= MOST_MESSAGES).then(|| json::Object::unshared(item)));
    let is_batch = json::each_item(body.text(), add).is_some();
    let items = if is_batch { &batch[..] } else { std::slice::from_ref(body) };
    if !view.is_labelled_json() || !(1..=MOST_MESSAGES).contains(&items.len()) {
        return Err(unusual());
    }
    let (mut request, mut ids) = (McpRequest::default(), Vec::new());
    for item in items {
        let [method, params, id] = item.members(["method", "params", "id"]).ok_or_else(unusual)?;
        // A message with no method answers the server.
        let Some(method) = method else {
            request.operations.push(Operation::new(Subject::Request, Effect::Handshake));
            continue;
        };
        let method = json::string(method).ok_or_else(unusual)?;
        ids.extend(id.filter(|id| id.len() <= LONGEST_NAME).map(|id| String::from_utf8_lossy(id).into_owned()));
        request.may_list_tools |= method == "tools/list";
        let tool = || json::string(json::members(params?, ["name"])?[0]?).filter(|name| name.len() <= LONGEST_NAME);
        let operation = match method.as_str() {
            _ if !repeats(view, "mcp-method", &method) => any_tool(doubt("its Mcp-Method differs from its body")),
            "tools/call" => match tool() {
                Some(name) if repeats(view, "mcp-name", &name) => Operation::named(NameKind::Tool, name, Effect::Write),
                _ => any_tool(doubt("it does not name exactly one tool")),
            },
            known if HANDSHAKE.contains(&known) || is_notification(known) => {
                Operation::new(Subject::Request, Effect::Handshake)
            }
            known if READING.contains(&known) => Operation::of_request(true),
            "tasks/cancel" | "tasks/update" => Operation::of_request(false),
            _ => any_tool(doubt("its method is not one of MCP's")),
        };
        request.operations.push(operation);
    }
    // In MCP's first transport the session is in the query, and replies come on another stream.
    let has_session =
        form::pairs(view.query.unwrap_or_default().as_bytes()).any(|(name, _)| form::is_same_name(&name, "sessionid"));
    request.form =
        (!ids.is_empty()).then_some(RefusalForm::JsonRpc { ids, is_batch, client_reads_only_status: has_session });
    Ok(request)
}

fn is_notification(method: &str) -> bool {
    method
        .strip_prefix("notifications/")
        .is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_alphabetic() || b"/_".contains(&byte)))
}

/// Whether a header, if it is there, says what the body does. A server may go by either.
fn repeats(view: &RequestView<'_>, header: &str, value: &str) -> bool {
    // MCP writes a name that is not plain ASCII in Base64.
    let encoded = || format!("=?base64?{}?=", STANDARD.encode(value));
    view.headers.get_all(header).iter().all(|own| own == value && !value.starts_with("=?") || *own == encoded())
}
