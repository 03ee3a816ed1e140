//! A version's rules, compiled, and which of them an operation meets.

use std::{cmp::Reverse, slice, sync::Arc};

use super::{
    matchable::why_it_cannot_match,
    operation::{Effect, Operation, PushStep, Subject, fits_name},
    paths::{CertainPath, CertainSegments, PossiblePaths, PossibleSegments},
};
use crate::{
    model::{Endpoint, Glob, HostRule, Name, NameKind, RefChange, Rule, SegmentSet, Selector, fits_part},
    services::{Reviews, Service},
    settings::{Access, AccessEntry, Governed, Hosts, Level, Repositories},
};

/// The entries of one version. An entry that allows everything is left out.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    services: Vec<(Arc<Service>, Entry)>,
    hosts: Vec<(HostRule, Entry)>,
    /// The hosts that a run may only read from, unless something else allows them.
    downloads: Vec<(Hosts, Entry)>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub(super) governed: Governed,
    pub(super) written: AccessEntry,
    deny: Vec<Compiled>,
    ask: Vec<Compiled>,
    allow: Vec<Compiled>,
    /// A `deny` or `ask` that can no longer match, because its service has changed. Everything is then refused.
    pub(super) lost_rule: Option<String>,
    /// Whether `run --grant` made it, in which case there is no admin to ask.
    pub(super) is_from_flag: bool,
}

/// A rule, or one of those that a bundle stands for.
#[derive(Debug)]
pub(super) struct Compiled {
    pub(super) words: Arc<str>,
    selector: Selector,
    /// The segments that a path must have. Most rules are passed over on this alone.
    needs: SegmentSet,
    reviews: Option<Reviews>,
}

#[derive(Clone, Copy)]
pub(super) enum Finding<'a> {
    Denied(&'a Compiled),
    Asked(&'a Compiled),
    Allowed(&'a Compiled),
    AllowedByDefault,
    NotAllowed,
}

/// What matching needs to know beside the operation.
pub(super) struct Context<'a> {
    pub(super) space: &'a str,
    pub(super) method: &'a str,
    pub(super) certain: &'a CertainPath<'a>,
    pub(super) possible: &'a PossiblePaths<'a>,
    pub(super) aliases: &'a [[String; 2]],
    pub(super) repositories_ignore_case: bool,
    /// Whether it is a minting call that the operator lets through, which is never a mere read.
    pub(super) mints: bool,
}

impl Rules {
    /// `keyed` are the services whose keys the version can use.
    pub(in crate::policy) fn compile<'a>(access: &Access, keyed: impl Iterator<Item = &'a Arc<Service>>) -> Self {
        let mut rules = Self::default();
        let limits = |entry: &&AccessEntry| **entry != AccessEntry::of_level(Level::All);
        for service in keyed.filter(|_| !access.is_empty()) {
            let governed = Governed::Service(service.name.clone());
            if let Some(written) = access.get(&governed).filter(limits) {
                rules.services.push((service.clone(), Entry::compile(governed, written, Some(service))));
            }
        }
        for (governed, written) in access {
            if let Governed::Hosts(hosts) = governed {
                rules.hosts.push((hosts.clone(), Entry::compile(governed.clone(), written, None)));
            }
        }
        rules
    }

    pub(in crate::policy) fn of_service(&self, service: &Arc<Service>) -> Option<&Entry> {
        self.services.iter().find(|(own, _)| Arc::ptr_eq(own, service) || own == service).map(|(_, entry)| entry)
    }

    pub(in crate::policy) fn at<'a>(&'a self, endpoint: &'a Endpoint) -> impl Iterator<Item = &'a Entry> {
        self.hosts.iter().filter(|(hosts, _)| hosts.matches(endpoint)).map(|(_, entry)| entry)
    }

    pub(in crate::policy) fn has_hosts(&self) -> bool {
        !self.hosts.is_empty()
    }

    pub(in crate::policy) fn mark_as_from_flags(&mut self) {
        for (_, entry) in &mut self.services {
            entry.is_from_flag = true;
        }
    }

    pub(in crate::policy) fn add_download(&mut self, hosts: &Hosts) {
        // git reads a repository with a POST.
        let allow = vec!["POST /**/git-upload-pack".parse().expect("a test clones under --download")];
        let written = AccessEntry { allow, ..AccessEntry::of_level(Level::Read) };
        let governed = hosts.rule().cloned().map_or(Governed::Service(Name::built_in("downloads")), Governed::Hosts);
        self.downloads.push((hosts.clone(), Entry::compile(governed, &written, None)));
    }

    pub(in crate::policy) fn downloads(&self) -> impl Iterator<Item = &Hosts> {
        self.downloads.iter().map(|(hosts, _)| hosts)
    }

    pub(in crate::policy) fn of_download(&self, endpoint: &Endpoint) -> Option<&Entry> {
        let covers = |hosts: &Hosts| hosts.rule().is_none_or(|rule| rule.matches(endpoint));
        self.downloads.iter().find(|(hosts, _)| covers(hosts)).map(|(_, entry)| entry)
    }
}

impl Entry {
    fn compile(governed: Governed, written: &AccessEntry, service: Option<&Service>) -> Self {
        // `default_level` and `keeps_to_listed` read the other two.
        let AccessEntry { allow, ask, deny, default: _, repositories: _ } = written;
        let mut limiting = deny.iter().chain(ask);
        let lost_rule = limiting
            .find_map(|rule| Some(format!("`{rule}` can no longer match: {}", why_it_cannot_match(rule, service)?)));
        let [deny, ask, allow] = [(deny, true), (ask, true), (allow, false)].map(|(rules, refuses)| {
            let mut compiled: Vec<_> = rules.iter().flat_map(|rule| expand(rule, service, refuses)).collect();
            // Which rule a refusal names must not depend on the order either.
            compiled.sort_by(|a, b| a.words.cmp(&b.words));
            compiled
        });
        Self { governed, written: written.clone(), deny, ask, allow, lost_rule, is_from_flag: false }
    }

    pub(in crate::policy) fn default_level(&self) -> Level {
        self.written.default
    }

    pub(in crate::policy) fn keeps_to_listed(&self) -> bool {
        self.written.repositories == Some(Repositories::Listed)
    }

    pub(super) fn judge<'a>(&'a self, operation: &Operation, context: &Context<'_>) -> Finding<'a> {
        if let Some(rule) = possible(&self.deny, operation, context).next() {
            return Finding::Denied(rule);
        }
        if let Some(rule) = possible(&self.ask, operation, context).next() {
            return Finding::Asked(rule);
        }
        self.judge_by_allow(operation, context)
    }

    fn judge_by_allow<'a>(&'a self, operation: &Operation, context: &Context<'_>) -> Finding<'a> {
        // What only prepares an operation is allowed also if a person could allow the operation itself.
        let is_preamble = matches!(
            operation.subject,
            Subject::BeforePush { step: PushStep::Look | PushStep::UploadLfsObjects, .. } | Subject::BeforeModel
        );
        let asked = if is_preamble { &self.ask[..] } else { &[] };
        if let Some(rule) = first_certain([&self.allow, asked], operation, context, |_| true) {
            return Finding::Allowed(rule);
        }
        match (self.written.default, operation.effect) {
            (Level::All, _) | (_, Effect::Handshake) => Finding::AllowedByDefault,
            (Level::Read, Effect::Read) if !context.mints => Finding::AllowedByDefault,
            _ => Finding::NotAllowed,
        }
    }

    /// Whether an `allow` or `ask` rule that `counts` certainly covers the operation.
    pub(super) fn names(&self, operation: &Operation, context: &Context<'_>, counts: fn(&Compiled) -> bool) -> bool {
        first_certain([&self.allow, &self.ask], operation, context, counts).is_some()
    }

    /// The `ask` rules that certainly cover the operation, the most exact first.
    pub(super) fn surely_asking(&self, operation: &Operation, context: &Context<'_>) -> Vec<&Compiled> {
        let is_certain =
            |rule: &&Compiled| first_certain([slice::from_ref(rule), &[]], operation, context, |_| true).is_some();
        let mut rules: Vec<_> = possible(&self.ask, operation, context).filter(is_certain).collect();
        rules.sort_by_key(|rule| Reverse(rule.words.replace('*', "").len()));
        rules
    }

    /// Whether the operation would be allowed, whatever it is, but for this one `ask` rule.
    pub(super) fn is_held_only_by(&self, rule: &Compiled, operation: &Operation, context: &Context<'_>) -> bool {
        possible(&self.ask, operation, context).all(|other| other.words == rule.words)
            && !matches!(self.judge_by_allow(operation, context), Finding::NotAllowed)
    }
}

fn first_certain<'a>(
    lists: [&'a [Compiled]; 2],
    operation: &Operation,
    context: &Context<'_>,
    counts: fn(&Compiled) -> bool,
) -> Option<&'a Compiled> {
    let inner =
        if let Subject::Inner(line) = &operation.subject { Some((&*line.method, CertainPath::of(line))) } else { None };
    let (method, path) = inner.as_ref().map_or((context.method, context.certain), |(method, path)| (method, path));
    let (target, segments) = (Certain::of(&operation.subject, context), path.segments());
    let synonyms: Vec<_> = operation.synonyms.iter().map(|subject| Certain::of(subject, context)).collect();
    let fits = |rule: &&Compiled| {
        let has_its_route = !operation.needs_named_rule && path.is_with(method, &rule.selector, context.space);
        (has_its_route || synonyms.iter().chain([&target]).any(|one| one.is(&rule.selector, context.space)))
            && (rule.reviews != Some(Reviews::Commenting) || !operation.may_approve)
            && counts(rule)
    };
    lists.into_iter().find_map(|rules| rules.iter().filter(|rule| segments.may_hold(rule.needs)).find(fits))
}

impl Compiled {
    fn new(words: &Arc<str>, selector: &Selector, reviews: Option<Reviews>) -> Self {
        let needs = match selector {
            Selector::Route { path, .. } => {
                path.split_first.literals_shared_with(path.decoded_first.as_deref().unwrap_or(&path.split_first))
            }
            _ => SegmentSet::default(),
        };
        Self { words: words.clone(), selector: selector.clone(), needs, reviews }
    }

    /// Whether the rule spells out whose repositories it is about.
    pub(super) fn names_an_owner(&self) -> bool {
        let parts = match &self.selector {
            Selector::Route { path, .. } => path.split_first.parts(),
            Selector::Ref { repository, .. } => repository.parts(),
            Selector::Named(..) | Selector::Bundle(_) => &[],
        };
        let owner = parts.iter().find(|part| !matches!(part.as_str(), "repos" | "repositories"));
        owner.is_some_and(|owner| !owner.contains('*'))
    }
}

fn expand(rule: &Rule, service: Option<&Service>, refuses: bool) -> Vec<Compiled> {
    let compiled = |one: &Rule, reviews| Compiled::new(&rule.words, &one.selector, reviews);
    let (Selector::Bundle(name), Some(service)) = (&rule.selector, service) else { return vec![compiled(rule, None)] };
    let Some(bundle) = service.conventions.bundles.get(name) else { return Vec::new() };
    let shared = service.conventions.shared_by_bundles.iter().filter(|_| bundle.has_shared_rules);
    let plain = bundle.rules.iter().chain(shared).chain(bundle.also_refuses.iter().filter(|_| refuses));
    let reviews = service.conventions.reviews.iter().filter(|_| bundle.reviews.is_some());
    plain.map(|one| compiled(one, None)).chain(reviews.map(|one| compiled(one, bundle.reviews))).collect()
}

/// A subject, ready for `allow`.
enum Certain<'a> {
    Ref(RefChange, CertainSegments<'a>, CertainSegments<'a>),
    Named(NameKind, &'a str),
    ActionOf(&'static str),
    BeforePush(CertainSegments<'a>, PushStep),
    BeforeModel,
    OnlyARoute,
}

impl<'a> Certain<'a> {
    fn of(subject: &'a Subject, context: &Context<'_>) -> Self {
        let of_repository = |repository| CertainSegments::of_name(repository, context.repositories_ignore_case);
        match subject {
            Subject::Ref { change, repository: Some(repository), name: Some(name) } => {
                Self::Ref(*change, of_repository(repository), CertainSegments::of_name(name, false))
            }
            Subject::Named(kind, Some(name)) => Self::Named(*kind, name),
            Subject::ActionOf(prefix) => Self::ActionOf(prefix),
            Subject::BeforePush { repository, step } => Self::BeforePush(of_repository(repository), *step),
            Subject::BeforeModel | Subject::BesideModel => Self::BeforeModel,
            _ => Self::OnlyARoute,
        }
    }

    fn is(&self, selector: &Selector, space: &str) -> bool {
        match (self, selector) {
            (Self::Ref(own_change, own_repository, own_name), Selector::Ref { change, repository, name }) => {
                own_change == change && own_name.fit(name, space) && own_repository.fit(repository, space)
            }
            (Self::Named(own_kind, name), Selector::Named(kind, glob)) => {
                own_kind == kind && fits_name(glob, name, space, *kind == NameKind::Action)
            }
            (Self::ActionOf(prefix), Selector::Named(NameKind::Action, glob)) => {
                let (service, name) = service_and_name(glob);
                name == "*" && fits_part(service, prefix, space, true)
            }
            (Self::BeforePush(own, step), Selector::Ref { change, repository, .. }) => {
                (*step == PushStep::Look || *change == RefChange::Push) && own.fit(repository, space)
            }
            (Self::BeforeModel, Selector::Named(kind, _)) => *kind == NameKind::Model,
            _ => false,
        }
    }
}

/// A subject, ready for `deny` and `ask`.
enum Possible<'a> {
    Route(PossiblePaths<'a>),
    Ref(RefChange, PossibleSegments<'a>, PossibleSegments<'a>),
    Named(NameKind, Option<&'a str>),
    ActionOf(&'static str),
}

impl<'a> Possible<'a> {
    fn of(subject: &'a Subject, context: &Context<'a>) -> Option<Self> {
        Some(match subject {
            Subject::Inner(line) => Self::Route(PossiblePaths::of(Some(&line.method), &line.path, context.aliases)),
            Subject::Below { method, path } => Self::Route(PossiblePaths::below(*method, path)),
            Subject::Ref { change, repository, name } => Self::Ref(
                *change,
                PossibleSegments::of_name(repository.as_deref()),
                PossibleSegments::of_name(name.as_deref()),
            ),
            Subject::Named(kind, name) => Self::Named(*kind, name.as_deref()),
            Subject::ActionOf(prefix) => Self::ActionOf(prefix),
            Subject::Request | Subject::BeforePush { .. } | Subject::BeforeModel | Subject::BesideModel => return None,
        })
    }

    fn may_be(&self, selector: &Selector, space: &str) -> bool {
        match (self, selector) {
            (Self::Route(paths), _) => paths.may_be(selector, space),
            (Self::Ref(own_change, own_repository, own_name), Selector::Ref { change, repository, name }) => {
                own_change == change && own_name.may_fit(name, space) && own_repository.may_fit(repository, space)
            }
            (Self::Named(own_kind, name), Selector::Named(kind, glob)) => {
                own_kind == kind && name.is_none_or(|name| fits_name(glob, name.trim(), space, true))
            }
            (Self::ActionOf(prefix), Selector::Named(NameKind::Action, glob)) => {
                fits_part(service_and_name(glob).0, prefix, space, true)
            }
            _ => false,
        }
    }
}

fn possible<'a, 'b>(
    rules: &'a [Compiled],
    operation: &'b Operation,
    context: &'b Context<'b>,
) -> impl Iterator<Item = &'a Compiled> + use<'a, 'b> {
    let subjects = operation.certain_subjects().chain(&operation.may_be).filter(|_| !rules.is_empty());
    let targets: Vec<_> = subjects.filter_map(|subject| Possible::of(subject, context)).collect();
    let segments = targets.iter().fold(context.possible.segments(), |all, target| match target {
        Possible::Route(paths) => all.union(paths.segments()),
        _ => all,
    });
    rules.iter().filter(move |rule| segments.may_hold(rule.needs)).filter(move |rule| {
        (context.possible.may_be(&rule.selector, context.space)
            || targets.iter().any(|target| target.may_be(&rule.selector, context.space)))
            && (rule.reviews != Some(Reviews::Approving) || operation.may_approve)
    })
}

/// The two sides of the colon in an `action` rule. A lone `*` is both.
fn service_and_name(glob: &Glob) -> (&str, &str) {
    let text = glob.parts().first().map_or("", String::as_str);
    text.split_once(':').unwrap_or((text, text))
}
