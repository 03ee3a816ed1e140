//! What GitHub's requests do to refs and reviews, so that push rules hold outside git too.

use std::sync::LazyLock;

use http::Method;

use crate::{
    model::{RefChange, Repository, Rule, is_ref_name},
    policy::{
        Halt, RequestView, VendorRules,
        access::{
            Effect, Operation, PossiblePaths, PushStep, RequestLine, Subject,
            graphql_calls::Call,
            operations::{Located, Operations, Scope, doubt, legible_json},
        },
        form, json,
    },
};

const FORCED: &str = "With `force` the call can drop commits, so it needs a delete-ref rule beside the push rule";

pub(in crate::vendors) struct Github;

impl VendorRules for Github {
    fn request_line<'a>(&self, view: &RequestView<'a>) -> RequestLine<'a> {
        let caseless = match view.path.split('/').nth(1) {
            _ if !is_api(view) => owner_position(view)..owner_position(view) + 2,
            Some("repos") => 1..3,
            Some("orgs" | "users") => 1..2,
            _ => 0..0,
        };
        // A label's name is one segment, even if it has a slash, as `area/ui` does.
        let is_label =
            view.path.rsplit_once('/').is_some_and(|(start, _)| start.ends_with("/labels") && !start.contains('%'));
        RequestLine { caseless, splits_first: is_api(view) && is_label, ..RequestLine::of(view) }
    }

    fn operations(&self, request: &Located<'_>) -> Operations {
        let mut operations = request.operations(may_approve);
        if request.line.is_safe()
            || !matches!(&operations.list[..], [Operation { subject: Subject::Request, doubt: None, .. }])
        {
            return operations;
        }
        if let Some(task) = agent_task(request) {
            return vec![task].into();
        }
        let repository =
            if let Scope::Repository(repository) = self.scope(request) { Some(repository.to_string()) } else { None };
        let mut list = match repository.as_deref().and_then(|repository| named_refs(request, repository).transpose()) {
            Some(Ok(named)) => named,
            Some(Err(halt)) => vec![Operation { doubt: Some(halt), ..untold(request, repository.as_deref()) }],
            None => vec![Operation { effect: operations.list[0].effect, ..untold(request, repository.as_deref()) }],
        };
        if is_patch(request) {
            let line = RequestLine::new("PATCH", request.line.path.to_string());
            let as_patch = PossiblePaths::of(Some("PATCH"), &request.line.path, &request.conventions.aliases);
            let refs = request.possibly_changed_refs(repository.as_deref(), |calls| as_patch.may_be_any_of(calls));
            for operation in &mut list {
                let names_its_ref = matches!(operation.subject, Subject::Ref { .. });
                operation.may_be.extend(refs.iter().filter(|_| !names_its_ref).cloned());
                operation.may_be.push(Subject::Inner(line.clone()));
            }
        }
        operations.list = list;
        operations
    }

    fn scope(&self, request: &Located<'_>) -> Scope {
        let names = match (is_api(request.view), owner_position(request.view)) {
            (true, _) => {
                request.certain.start().filter(|[first, _, _]| *first == "repos").map(|[_, owner, name]| [owner, name])
            }
            (false, 0) => request.certain.start(),
            (false, _) => request.certain.start().map(|[_, owner, name]| [owner, name]),
        };
        static OF_REPOSITORY: LazyLock<Vec<Rule>> =
            LazyLock::new(|| rules("* /repos/**\n* /agents/repos/**\n* /networks/**"));
        static OF_ANOTHER_TOO: LazyLock<Vec<Rule>> = LazyLock::new(|| {
            rules(
                "POST /repos/*/*/forks\nPOST /repos/*/*/generate\nPOST /repos/*/*/transfer\n* /repos/*/*/compare/**/*:*/**",
            )
        });
        match names.and_then(|[owner, name]| Repository::from_segments(owner, name)) {
            Some(_) if request.possible.may_be_any_of(&OF_ANOTHER_TOO) => Scope::SomeRepository,
            Some(repository) => Scope::Repository(repository),
            None if !is_api(request.view) || request.possible.may_be_any_of(&OF_REPOSITORY) => Scope::SomeRepository,
            None => Scope::Other,
        }
    }
}

fn is_api(view: &RequestView<'_>) -> bool {
    view.target.host().is("api.github.com") || view.target.host().is("uploads.github.com")
}

/// Where the owner stands in a path of the hosts that serve files.
fn owner_position(view: &RequestView<'_>) -> usize {
    usize::from(view.target.host().is("media.githubusercontent.com"))
}

fn rules(lines: &str) -> Vec<Rule> {
    let lines = lines.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.parse().expect("tests cover these rules")).collect()
}

/// GitHub has long taken POST for PATCH, wherever a route has no POST of its own.
fn is_patch(request: &Located<'_>) -> bool {
    static PATCHES: LazyLock<Vec<Rule>> =
        LazyLock::new(|| rules(&(include_str!("patches.txt").to_owned() + "POST /repos/*/*/git/refs/*/*/**")));
    request.view.method == Method::POST && !request.is_read() && request.possible.may_be_any_of(&PATCHES)
}

/// A request whose refs, if it changes any, cannot be told.
fn untold(request: &Located<'_>, repository: Option<&str>) -> Operation {
    // A pull request's head may be in any repository, and a name at the path's end may have a format after it.
    let repository = repository.filter(|name| !name.contains('.') || request.certain.start::<4>().is_some());
    let repository = repository
        .filter(|_| !request.line.path.to_ascii_lowercase().contains("update") && !request.line.path.contains('%'));
    let mut operation = Operation::of_request(false);
    operation.may_be = request.possibly_changed_refs(repository, |calls| request.possible.may_be_any_of(calls));
    if request.possible.may_be_any_of(&request.conventions.reviews) {
        match parameter(request.view, "event") {
            Ok(event) => {
                operation.may_approve = event.is_some_and(|event| event != "COMMENT" && event != "REQUEST_CHANGES")
            }
            Err(halt) => (operation.may_approve, operation.doubt) = (true, Some(halt)),
        }
    }
    operation
}

/// The operations of the routes that name their ref. `None` for any other request.
fn named_refs(request: &Located<'_>, repository: &str) -> Result<Option<Vec<Operation>>, Halt> {
    let Some(rest) = request.certain.after(3).filter(|_| is_api(request.view)) else { return Ok(None) };
    let view = request.view;
    let subject = |change, name: String| {
        let name = is_ref_name(&name).then_some(name).ok_or_else(|| doubt("it does not name a ref as git would"))?;
        Ok::<_, Halt>(Subject::Ref { change, repository: Some(repository.to_owned()), name: Some(name) })
    };
    let changing = |change, name| subject(change, name).map(|subject| Operation::new(subject, Effect::Write));
    let named =
        |key| parameter(view, key)?.ok_or_else(|| doubt(&format!("it has no `{key}`, so its ref cannot be told")));
    let renamed = rest.strip_prefix("branches/").and_then(|rest| rest.strip_suffix("/rename"));
    Ok(Some(match (view.method.as_str(), rest.as_str(), rest.strip_prefix("git/refs/"), renamed) {
        ("POST", "git/refs", ..) => vec![changing(RefChange::Push, named("ref")?)?],
        (method @ ("PATCH" | "POST" | "DELETE"), _, Some(name), _) => {
            if parameter(view, "ref")?.is_some() || name.starts_with("refs/") || name.ends_with(".json") {
                return Err(doubt("its ref could be read in two ways"));
            }
            let name = format!("refs/{name}");
            if method == "DELETE" {
                return Ok(Some(vec![changing(RefChange::Delete, name)?]));
            }
            let mut operations = vec![changing(RefChange::Push, name.clone())?];
            if raw_parameter(view, "force")?.is_some_and(|value| value != b"false") {
                operations.push(Operation { note: Some(FORCED), ..changing(RefChange::Delete, name)? });
            }
            operations
        }
        ("PUT" | "DELETE", path, ..) if path.starts_with("contents/") => {
            vec![changing(RefChange::Push, branch(named("branch")?)?)?]
        }
        // A commit is made of these, and they change nothing until a ref points to it.
        ("POST", "git/blobs" | "git/trees" | "git/commits", ..) => {
            let (repository, step) = (repository.to_owned(), PushStep::WriteGitObjects);
            vec![Operation::new(Subject::BeforePush { repository, step }, Effect::Write)]
        }
        ("POST", "merges", ..) => vec![changing(RefChange::Push, branch(named("base")?)?)?],
        ("POST", "merge-upstream", ..) => vec![changing(RefChange::Push, branch(named("branch")?)?)?],
        ("POST", _, _, Some(old)) => {
            let deletion = changing(RefChange::Delete, branch(old.to_owned())?)?;
            vec![deletion, changing(RefChange::Push, branch(named("new_name")?)?)?]
        }
        // A release is more than its tag, so a push rule can refuse one but not allow it.
        ("POST", "releases", ..) => {
            let tag = branch(named("tag_name")?)?.replacen("heads", "tags", 1);
            vec![Operation { may_be: vec![subject(RefChange::Push, tag)?], ..Operation::of_request(false) }]
        }
        _ => return Ok(None),
    }))
}

/// A task for GitHub's coding agent, which commits to its `head_ref`, or else to a new branch under `copilot/`. A task is
/// more than a commit, so a push rule can refuse one but not allow it. `None` unless its branch can be told.
fn agent_task(request: &Located<'_>) -> Option<Operation> {
    let ["agents", "repos", owner, name, "tasks"] = request.certain.start()? else { return None };
    let repository = Repository::from_segments(owner, name)?.to_string();
    request.certain.after(5).filter(String::is_empty)?;
    let head = match parameter(request.view, "head_ref") {
        Ok(head) => head,
        Err(halt) => return Some(Operation { doubt: Some(halt), ..untold(request, Some(&repository)) }),
    };
    // It may also be written as `owner:branch`, which is no ref's name.
    let name = match head {
        Some(head) => branch(head).ok().filter(|name| is_ref_name(name))?,
        None => "refs/heads/copilot/".to_owned(),
    };
    let commit = Subject::Ref { change: RefChange::Push, repository: Some(repository), name: Some(name) };
    Some(Operation { may_be: vec![commit], ..Operation::of_request(false) })
}

fn branch(name: String) -> Result<String, Halt> {
    match name.split('/').next() {
        // GitHub may or may not take these for a branch's whole name.
        Some("refs" | "heads" | "tags" | "HEAD") => Err(doubt("its branch could be read in two ways")),
        _ => Ok(format!("refs/heads/{name}")),
    }
}

fn parameter(view: &RequestView<'_>, name: &str) -> Result<Option<String>, Halt> {
    let text = |value| json::string(value).ok_or_else(|| doubt(&format!("its `{name}` is not a string")));
    raw_parameter(view, name)?.map(text).transpose()
}

/// A parameter of the JSON body. GitHub takes parameters from the query too, so there it is a doubt.
fn raw_parameter<'a>(view: &RequestView<'a>, name: &str) -> Result<Option<&'a [u8]>, Halt> {
    let twice = || doubt(&format!("its `{name}` is not given once, in a JSON body"));
    let object = legible_json(view)?;
    let body = object.text();
    let is_in = |text: &[u8]| form::pairs(text).any(|(key, _)| form::is_same_name(&key, name));
    let may_be_form = !view.is_labelled_json() && (is_in(body) || view.media_type().contains("multipart/"));
    if may_be_form || is_in(view.query.unwrap_or_default().as_bytes()) {
        return Err(twice());
    }
    if body.trim_ascii().is_empty() {
        return Ok(None);
    }
    let [value] = object.members([name]).ok_or_else(twice)?;
    Ok(value)
}

/// A review approves only with the value `APPROVE`, written in the document or given as a variable.
fn may_approve(call: &Call) -> bool {
    // Parsers differ on which of two repeated keys counts, so every string is looked at.
    let has_it = |text: &str| text.to_ascii_lowercase().contains("\"approve\"") || has_escaped_letter(text);
    call.enum_values.iter().any(|value| value.eq_ignore_ascii_case("approve"))
        || has_it(&call.document)
        || has_it(&call.variables)
        || !call.variables.is_empty() && !call.variables.starts_with('{')
}

/// No encoder escapes a letter, so one that is escaped is hiding.
fn has_escaped_letter(json: &str) -> bool {
    let mut escapes = json.split("\\u").skip(1).filter_map(|rest| u32::from_str_radix(rest.get(..4)?, 16).ok());
    escapes.any(|code| char::from_u32(code).is_some_and(|c| c.is_ascii_alphabetic()))
}
