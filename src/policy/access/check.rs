//! Judging a request under the entries that apply to it, and saying why.

use std::sync::Arc;

use http::header::UPGRADE;

use super::{
    entry::{Compiled, Context, Entry, Finding},
    operation::{Effect, Operation, RequestLine},
    operations::{Located, Operations, Scope},
    overrides,
    paths::{CertainPath, PossiblePaths},
    ruled_request::RuledRequest,
};
use crate::{
    model::{NameKind, Repository},
    policy::{Halt, Reason, Refusal, Ruling, git::GitRequest, path},
    services::Service,
    settings::Level,
};

/// Matching takes time in proportion to the path, for each rule.
const LONGEST_PATH: usize = 8 << 10;
const MOST_OPERATIONS_NAMED: usize = 8;
const MOST_RULES_NAMED: usize = 8;

/// The entry for the service whose key a request gets.
pub(in crate::policy) struct Governing<'a> {
    pub(in crate::policy) entry: &'a Entry,
    pub(in crate::policy) service: &'a Arc<Service>,
    pub(in crate::policy) git: Option<&'a GitRequest>,
    /// The operations of a WebSocket's messages so far.
    pub(in crate::policy) in_messages: &'a [Operation],
    /// The repositories to hold the token to, where the token does not do that itself.
    pub(in crate::policy) listed: Option<&'a [Repository]>,
}

/// Every entry must agree. The ruling is the service's, or else the first host's.
pub(in crate::policy) fn check<'a>(
    request: &RuledRequest,
    governing: Option<Governing<'_>>,
    hosts: impl Iterator<Item = &'a Entry>,
) -> Result<Option<Ruling>, Halt> {
    let mut hosts = hosts.peekable();
    if governing.is_none() && hosts.peek().is_none() {
        return Ok(None);
    }
    let view = request.view();
    if view.path.len() > LONGEST_PATH {
        let why = format!("a path that access rules judge has at most {LONGEST_PATH} bytes. Send a shorter one");
        return Err(Refusal::new(Reason::LimitExceeded, why).with_status(http::StatusCode::URI_TOO_LONG).into());
    }
    if path::may_climb(view.path) {
        return Err(Refusal::ambiguous_path().into());
    }
    view.check_path_headers()?;
    if overrides::is_in_head(&view) {
        return Err(names_another_method(&RequestLine::of(&view)).into());
    }
    let mut ruling = governing
        .map(|governing| request.locate(governing.service, &view, |located| governing.check(request, located)))
        .transpose()?;
    for entry in hosts {
        let (line, conventions) = (RequestLine::of(&view), Default::default());
        let (certain, possible) = (CertainPath::of(&line), PossiblePaths::of(Some(&line.method), &line.path, &[]));
        let located =
            Located { view: &view, line: &line, certain: &certain, possible: &possible, conventions: &conventions };
        let operations =
            Operations::from(vec![Operation::of_request(line.is_safe() && !view.headers.contains_key(UPGRADE))]);
        let of_host = Judge::new(entry, request, &located, false).rule_on(&operations, &[], |_| true)?;
        ruling.get_or_insert(of_host);
    }
    Ok(ruling)
}

impl Governing<'_> {
    fn check(&self, request: &RuledRequest, located: &Located<'_>) -> Result<Ruling, Halt> {
        let from_head;
        let operations = match &request.operations {
            Some(operations) => operations,
            None => {
                from_head = request.operations_of(self.service, self.git, located);
                &from_head
            }
        };
        let judge = Judge::new(self.entry, request, located, self.service.is_built_in());
        let scope = match (self.listed, self.git) {
            (None, _) => None,
            (Some(_), Some(git)) => Some(git.repository.clone().map_or(Scope::SomeRepository, Scope::Repository)),
            (Some(_), None) => Some(request.scope(self.service, located)),
        };
        let is_in_scope = |operation: &Operation| match &scope {
            None => true,
            Some(Scope::Repository(repository)) if self.listed.is_some_and(|listed| listed.contains(repository)) => {
                true
            }
            Some(Scope::Other) => self.entry.allowing(operation, &judge.context, |_| true).is_some(),
            // A wildcard or a bundle says what may be done, and `listed` where.
            Some(_) => self.entry.allowing(operation, &judge.context, Compiled::names_an_owner).is_some(),
        };
        judge.rule_on(operations, self.in_messages, is_in_scope)
    }

    /// Whether the request's reply could list MCP tools.
    pub(in crate::policy) fn may_list_tools(&self, request: &RuledRequest) -> bool {
        let view = request.view();
        match &request.operations {
            _ if self.service.conventions.mcp.is_empty() => false,
            Some(operations) => operations.may_list_tools,
            None => request.locate(self.service, &view, |located| {
                request.operations_of(self.service, self.git, located).may_list_tools
            }),
        }
    }

    /// Whether a call of this tool would not be refused outright, at the request's path.
    pub(in crate::policy) fn could_call(&self, request: &RuledRequest, tool: &str) -> bool {
        let view = request.view();
        let view = crate::policy::RequestView { method: &http::Method::POST, ..view };
        request.locate(self.service, &view, |located| {
            let call = Operation::named(NameKind::Tool, tool.to_owned(), Effect::Write);
            let finding = self.entry.judge(&call, &Judge::new(self.entry, request, located, false).context);
            !matches!(finding, Finding::Denied(_) | Finding::NotAllowed)
        })
    }
}

/// One entry, and one request.
struct Judge<'a> {
    entry: &'a Entry,
    request: &'a RuledRequest,
    located: &'a Located<'a>,
    is_built_in: bool,
    context: Context<'a>,
}

impl<'a> Judge<'a> {
    fn new(entry: &'a Entry, request: &'a RuledRequest, located: &'a Located<'a>, is_built_in: bool) -> Self {
        let Located { line, certain, possible, conventions, .. } = *located;
        let (space, aliases) = (&request.space, &conventions.aliases);
        let context =
            Context { space, method: &line.method, certain, possible, aliases, repositories_ignore_case: is_built_in };
        Self { entry, request, located, is_built_in, context }
    }

    fn rule_on(
        &self,
        operations: &Operations,
        more: &[Operation],
        is_in_scope: impl Fn(&Operation) -> bool,
    ) -> Result<Ruling, Halt> {
        let (mut words, mut rule) = (Vec::new(), None);
        for (index, operation) in operations.list.iter().chain(more).enumerate() {
            let finding = self.entry.judge(operation, &self.context);
            let is_allowed = matches!(finding, Finding::Allowed(_) | Finding::AllowedByDefault);
            if !is_allowed || !is_in_scope(operation) || self.entry.lost_rule.is_some() {
                let (mut refusal, mut ruling) = self.refuse(operation, finding)?;
                ruling.form = operations.form.clone().map(|form| (form, index));
                refusal.ruling = Some(ruling.into());
                return Err(refusal.into());
            }
            if let Finding::Allowed(allowing) = finding {
                rule.get_or_insert_with(|| allowing.words.clone());
            }
            if words.len() < MOST_OPERATIONS_NAMED {
                words.push(operation.words(self.located.line));
            }
        }
        self.check_method_in_body()?;
        words.dedup();
        let operation = if words.len() == 1 { words.remove(0) } else { words.join(", ") };
        Ok(Ruling { operation, rule, form: None })
    }

    /// The body is read for a `_method` only if some other method would be judged differently.
    fn check_method_in_body(&self) -> Result<(), Halt> {
        if matches!(self.request.body_names_a_method, Ok(false))
            || !overrides::could_be_in_body(self.located.view, self.is_built_in)
        {
            return Ok(());
        }
        let any_method = PossiblePaths::of(None, &self.located.line.path, self.context.aliases);
        let context = Context { method: "", possible: &any_method, ..self.context };
        let unknown = Operation {
            may_be: self.located.untold_refs(None, |calls| any_method.may_be_any_of(calls)),
            may_approve: true,
            ..Operation::of_request(false)
        };
        let is_indifferent =
            matches!(self.entry.judge(&unknown, &context), Finding::Allowed(_) | Finding::AllowedByDefault);
        if !is_indifferent && self.request.body_names_a_method.clone()? {
            return Err(names_another_method(self.located.line).into());
        }
        Ok(())
    }

    fn refuse(&self, operation: &Operation, finding: Finding<'_>) -> Result<(Refusal, Ruling), Halt> {
        let (governed, words) = (&self.entry.governed, operation.words(self.located.line));
        let cause = match &operation.doubt {
            Some(Halt::Refused(doubt)) if doubt.reason == Reason::RuleRefused => {
                format!(" The gateway cannot tell what it does: {}.", doubt.message)
            }
            Some(other) => return Err(other.clone()),
            None => String::new(),
        };
        let (what, rule) = match (finding, &self.entry.lost_rule) {
            (_, Some(lost)) => (format!("is refused, like all calls to {governed}, because the rule {lost}"), None),
            (Finding::Denied(rule) | Finding::Asked(rule), _) => {
                (format!("is denied by the rule `{}`", rule.words), Some(rule.words.clone()))
            }
            (Finding::NotAllowed, _) => ("is not allowed".to_owned(), None),
            _ => (
                "is outside the repositories that this environment lists".to_owned(),
                Some("repositories = \"listed\"".into()),
            ),
        };
        let why = format!(
            "{words} {what}.{cause} For {governed}, this space may {}. An admin can change that in the environment's access",
            self.allowed()
        );
        Ok((Refusal::new(Reason::RuleRefused, why), Ruling { operation: words, rule, form: None }))
    }

    fn allowed(&self) -> String {
        let written = &self.entry.written;
        let mut allowed: Vec<_> =
            written.allow.iter().map(|rule| rule.words.replace("{space}", self.context.space)).collect();
        allowed.sort();
        if allowed.len() > MOST_RULES_NAMED {
            let more = allowed.split_off(MOST_RULES_NAMED).len();
            allowed.push(format!("{more} more that http://{} lists", crate::model::INTERNAL_HOST));
        }
        match (written.default, allowed.join(", ")) {
            (Level::All, _) => "do whatever is not denied".to_owned(),
            (Level::Read, rules) if rules.is_empty() => "only read".to_owned(),
            (Level::Read, rules) => format!("read, and use {rules}"),
            (Level::None, rules) if rules.is_empty() => "do nothing".to_owned(),
            (Level::None, rules) => format!("only use {rules}"),
        }
    }
}

fn names_another_method(line: &RequestLine<'_>) -> Refusal {
    let why = format!(
        "{} may name another method, which some servers would obey. Send it with the one method that is meant, uncompressed",
        line.words()
    );
    let ruling = Ruling { operation: line.words(), rule: None, form: None };
    Refusal { ruling: Some(ruling.into()), ..Refusal::new(Reason::RuleRefused, why) }
}
