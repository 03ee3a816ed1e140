//! From AWS's calls to the operations that `action` rules match.

use super::calls::{Call, Scope};
use crate::{
    model::NameKind,
    policy::access::{Effect, Operation, Subject, operations::doubt},
};

impl Scope {
    /// An operation that is the request itself, and also the action of each of the calls, which share one route.
    pub(super) fn operation(&self, calls: &[&Call]) -> Operation {
        let subjects = |names: &[&str]| self.actions(names).into_iter().map(action).collect::<Vec<_>>();
        Operation {
            synonyms: calls.iter().flat_map(|call| subjects(&call.names())).collect(),
            may_be: calls.iter().flat_map(|call| subjects(&call.further_actions)).collect(),
            ..Operation::of_request(calls.iter().all(|call| call.is_read))
        }
    }

    /// An operation for each route among the calls that a request could be.
    pub(super) fn operations(&self, calls: &[&Call]) -> Vec<Operation> {
        calls.chunk_by(|a, b| a.route == b.route).map(|same_route| self.operation(same_route)).collect()
    }

    /// For a request that names its action. One that this release does not know counts as a write.
    pub(super) fn named_operation(&self, name: &str) -> Operation {
        let operation = match self.call_named(name) {
            Some(call) => self.operation(&[call]),
            None => Operation {
                synonyms: self.actions(&[name]).into_iter().map(action).collect(),
                ..Operation::of_request(false)
            },
        };
        Operation { subject: action(format!("{}:{name}", self.prefixes[0])), ..operation }
    }

    /// What stands for any one of its actions.
    pub(super) fn some_action(&self) -> Vec<Subject> {
        self.prefixes.iter().copied().map(Subject::ActionOf).collect()
    }

    pub(super) fn unknown_operation(&self) -> Operation {
        let why = format!("this release knows no call of {} with exactly this method and URL", self.prefixes[0]);
        let write = Operation::new(Subject::Request, Effect::Write);
        Operation { synonyms: self.some_action(), doubt: Some(doubt(&why)), ..write }
    }
}

pub(super) fn action(name: String) -> Subject {
    Subject::Named(NameKind::Action, Some(name))
}
