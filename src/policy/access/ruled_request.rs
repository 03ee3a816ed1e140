//! What an intent keeps of its request, so that rules which come later can judge it too.

use std::sync::Arc;

use http::{HeaderMap, Method, uri::PathAndQuery};

use super::{
    operation::Effect,
    operations::{Located, Operations, Scope},
    paths::{CertainPath, PossiblePaths},
    push, secret_reads,
};
use crate::{
    model::{Name, Target},
    policy::{Content, Halt, RequestView, RulesOf, git::GitRequest, models::Models, overrides},
    services::Service,
};

pub(crate) struct ModelSocket {
    /// False where the URL names the model, as Realtime's does.
    pub(crate) each_call_names_its_model: bool,
}

#[derive(Debug)]
pub(in crate::policy) struct RuledRequest {
    pub(super) space: Name,
    method: Method,
    target: Target,
    url: PathAndQuery,
    headers: HeaderMap,
    is_read_with_body: bool,
    rules_of: RulesOf,
    /// What the body said, if it was there when the request was read. The body itself is not kept.
    pub(super) operations: Option<Operations>,
    pub(super) body_names_a_method: Result<bool, Halt>,
}

impl RuledRequest {
    pub(in crate::policy) fn of(space: &Name, rules_of: RulesOf, view: &RequestView<'_>) -> Self {
        Self {
            space: space.clone(),
            method: view.method.clone(),
            target: view.target.clone(),
            url: view.url.cloned().unwrap_or(PathAndQuery::from_static("/")),
            headers: view.headers.clone(),
            is_read_with_body: view.is_read_with_body,
            rules_of,
            operations: None,
            body_names_a_method: Err(Halt::NeedsContent),
        }
    }

    /// Notes what rules need of the body. `service` is the one whose entry applies, if any does.
    pub(in crate::policy) fn read_body(
        &mut self,
        service: Option<&Arc<Service>>,
        git: Option<&GitRequest>,
        view: &RequestView<'_>,
    ) {
        self.body_names_a_method =
            if overrides::could_be_in_body(view, false) { overrides::is_in_body(view) } else { Ok(false) };
        self.operations =
            service.map(|service| self.locate(service, view, |located| self.operations_of(service, git, located)));
    }

    pub(in crate::policy) fn method(&self) -> &str {
        self.method.as_str()
    }

    /// About how much memory the operations take. The rest is shared with the request's own head.
    pub(in crate::policy) fn size(&self) -> usize {
        const PER_OPERATION: usize = 2 << 10;
        self.operations.as_ref().map_or(0, |operations| operations.list.len() * PER_OPERATION)
    }

    /// The request without its body.
    pub(super) fn view(&self) -> RequestView<'_> {
        RequestView {
            method: &self.method,
            target: &self.target,
            url: Some(&self.url),
            path: self.url.path(),
            query: self.url.query(),
            headers: &self.headers,
            content: Content::Unread,
            is_read_with_body: self.is_read_with_body,
            facts: Default::default(),
        }
    }

    pub(in crate::policy) fn model_socket(&self, service: &Service) -> Option<ModelSocket> {
        let view = self.view();
        let each_call_names_its_model =
            Models::in_url(view.path, view.query).is_empty() || view.path.contains("responses");
        self.locate(service, &view, |request| request.is_model_socket())
            .then_some(ModelSocket { each_call_names_its_model })
    }

    pub(super) fn locate<T>(
        &self,
        service: &Service,
        view: &RequestView<'_>,
        then: impl FnOnce(&Located<'_>) -> T,
    ) -> T {
        let (conventions, line) = (&service.conventions, (self.rules_of)(service).request_line(view));
        let possible = PossiblePaths::of(Some(&line.method), &line.path, &conventions.aliases);
        then(&Located { view, line: &line, certain: &CertainPath::of(&line), possible: &possible, conventions })
    }

    pub(super) fn operations_of(
        &self,
        service: &Service,
        git: Option<&GitRequest>,
        request: &Located<'_>,
    ) -> Operations {
        let is_odd_push = service.git_at(request.view.target).is_some()
            && push::may_be_push(request.view)
            && git.is_none_or(|git| git.endpoint != "git-receive-pack");
        let of_git =
            if is_odd_push { Some(push::odd_push()) } else { git.map(|git| push::operations(git, request.view)) };
        match of_git {
            Some((list, form)) => Operations { list, form, may_list_tools: false },
            None => {
                let mut operations = (self.rules_of)(service).operations(request);
                for operation in &mut operations.list {
                    secret_reads::mark(operation, request);
                }
                operations
            }
        }
    }

    /// Some services write by GET too, or give a secret for one.
    pub(super) fn only_reads_at(&self, service: &Service) -> bool {
        let operations = self.locate(service, &self.view(), |located| self.operations_of(service, None, located));
        operations.list.iter().all(|operation| operation.effect != Effect::Write)
    }

    /// As far as is known, which without its body is that a GraphQL call may write.
    pub(in crate::policy) fn may_write_at(&self, service: &Service) -> bool {
        match &self.operations {
            Some(operations) => operations.list.iter().any(|operation| operation.effect == Effect::Write),
            None => !self.only_reads_at(service),
        }
    }

    pub(super) fn scope(&self, service: &Service, request: &Located<'_>) -> Scope {
        (self.rules_of)(service).scope(request)
    }
}
