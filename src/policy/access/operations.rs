//! From a request that gets a service's key to its operations, by that service's conventions.

use http::header::UPGRADE;

use super::{
    graphql_calls::{self, Call},
    mcp, models,
    operation::{Effect, Operation, RequestLine, Subject, fits_name},
    paths::{CertainPath, PossiblePaths},
};
use crate::{
    model::{NameKind, RefChange, Repository, Rule, Selector},
    policy::{RequestView, models::Models},
    services::{Conventions, Mount, RefusalForm},
};

pub(crate) use super::operation::{doubt, legible_body, legible_json};

/// A request, with its path in both of the forms that are matched.
pub(crate) struct Located<'a> {
    pub(crate) view: &'a RequestView<'a>,
    pub(crate) line: &'a RequestLine<'a>,
    pub(crate) certain: &'a CertainPath<'a>,
    pub(crate) possible: &'a PossiblePaths<'a>,
    pub(crate) conventions: &'a Conventions,
}

#[derive(Debug, Default)]
pub(crate) struct Operations {
    pub(crate) list: Vec<Operation>,
    /// How the client must be refused, if not in its service's usual shape.
    pub(super) form: Option<RefusalForm>,
    pub(super) may_list_tools: bool,
}

/// Which repository a request is about.
pub(crate) enum Scope {
    Repository(Repository),
    /// The request names one in a way that cannot be compared, such as by its ID.
    SomeRepository,
    Other,
}

impl From<Vec<Operation>> for Operations {
    fn from(list: Vec<Operation>) -> Self {
        Self { list, ..Self::default() }
    }
}

impl Located<'_> {
    /// The operations by the service's conventions alone. `may_approve` looks at a GraphQL call that submits a review.
    pub(crate) fn operations(&self, may_approve: fn(&Call) -> bool) -> Operations {
        let Conventions { graphql, mcp, model_calls, .. } = self.conventions;
        let elsewhere = || doubt("its path is not exactly the one at which the service takes such calls");
        if self.is_at(mcp) {
            let mcp::McpRequest { operations, form, may_list_tools } = mcp::read(self.view);
            return Operations { list: operations, form, may_list_tools };
        }
        let mut list = if self.may_call(graphql) {
            let calls = if self.is_at(graphql) { graphql_calls::calls(self.view) } else { Err(elsewhere()) };
            match calls {
                Ok(calls) => calls.iter().flat_map(|call| self.graphql_fields(call, may_approve)).collect(),
                Err(halt) => {
                    let fields = [NameKind::Query, NameKind::Mutation].map(|kind| Subject::Named(kind, None));
                    let refs = Subject::any_ref(None).filter(|_| !self.conventions.moves_refs.is_empty());
                    vec![Operation::unclear(halt, fields.into_iter().chain(refs))]
                }
            }
        } else if model_calls.is_empty() {
            vec![Operation::of_request(self.is_read())]
        } else {
            self.model_operations()
        };
        if self.may_call(mcp)
            && (!self.line.is_safe() || self.view.headers.contains_key(UPGRADE))
            && !self.is_at(graphql)
        {
            list = vec![mcp::any_tool(elsewhere())];
        }
        list.into()
    }

    pub(crate) fn is_read(&self) -> bool {
        !self.view.headers.contains_key(UPGRADE)
            && (self.line.is_safe() || self.certain.is_any_of(&self.conventions.reads))
    }

    fn is_at(&self, mounts: &[Mount]) -> bool {
        mounts.iter().any(|mount| self.certain.is(&mount.at.selector, ""))
    }

    /// Whether a server could find a call in the request, at or below one of these paths.
    fn may_call(&self, mounts: &[Mount]) -> bool {
        let view = self.view;
        let is_bare = self.line.is_safe()
            && view.query.is_none()
            && !view.is_read_with_body
            && !view.headers.contains_key(UPGRADE);
        !is_bare && mounts.iter().any(|mount| self.possible.may_be(&mount.at_or_below.selector, ""))
    }

    fn graphql_fields(&self, call: &Call, may_approve: fn(&Call) -> bool) -> Vec<Operation> {
        let effect = if call.kind == NameKind::Query { Effect::Read } else { Effect::Write };
        let mut may_approve_once = None;
        let of_field = |field: &String| {
            let is_among = |rules: &[Rule]| {
                rules.iter().any(|rule| matches!(&rule.selector, Selector::Named(kind, glob) if *kind == call.kind && fits_name(glob, field, "", true)))
            };
            Operation {
                may_be: self.possibly_changed_refs(None, is_among),
                may_approve: is_among(&self.conventions.reviews)
                    && *may_approve_once.get_or_insert_with(|| may_approve(call)),
                ..Operation::named(call.kind, field.clone(), effect)
            }
        };
        call.fields.iter().map(of_field).collect()
    }

    /// The refs that a call could change without naming them. `is_among` says whether the call is in a list.
    pub(crate) fn possibly_changed_refs(
        &self,
        repository: Option<&str>,
        is_among: impl Fn(&[Rule]) -> bool,
    ) -> Vec<Subject> {
        let Conventions { moves_refs, deletes_refs, moves_or_deletes_refs, .. } = self.conventions;
        let changes = [(RefChange::Push, moves_refs), (RefChange::Delete, deletes_refs)];
        let made = changes.into_iter().filter(|(_, calls)| is_among(calls) || is_among(moves_or_deletes_refs));
        made.map(|(change, _)| Subject::Ref { change, repository: repository.map(str::to_owned), name: None }).collect()
    }

    /// Whether the request opens a WebSocket whose messages name models.
    pub(crate) fn is_model_socket(&self) -> bool {
        self.view.headers.contains_key(UPGRADE) && self.certain.is_any_of(&self.conventions.model_sockets)
    }

    pub(crate) fn model_operations(&self) -> Vec<Operation> {
        let effect = if self.is_read() { Effect::Read } else { Effect::Write };
        if self.is_model_socket() {
            let in_url = Models::in_url(self.view.path, self.view.query);
            // Any other parameter, such as Realtime's `call_id`, could bring a model that no message names.
            let is_plain = |pair: &str| matches!(pair.split('=').next(), Some("model" | "key"));
            return match self.view.query {
                Some(query) if !query.split('&').all(is_plain) => {
                    vec![models::any_model(doubt("its URL could bring any model"))]
                }
                _ if in_url.is_empty() => vec![Operation::new(Subject::BeforeModel, Effect::Write)],
                _ => models::operations(in_url, effect, false),
            };
        }
        if self.certain.is_any_of(&self.conventions.model_calls) {
            let unclear = |halt| vec![Operation { effect, ..models::any_model(halt) }];
            return models::in_request(self.view, effect).unwrap_or_else(unclear);
        }
        let runs_none = effect == Effect::Read
            || self.line.method == "DELETE"
            || self.certain.is_any_of(&self.conventions.free_calls)
            || self.certain.is_any_of(&self.conventions.calls_without_model);
        let may_be = if runs_none { Vec::new() } else { vec![Subject::Named(NameKind::Model, None)] };
        vec![Operation { may_be, ..Operation::new(Subject::Request, effect) }]
    }
}
