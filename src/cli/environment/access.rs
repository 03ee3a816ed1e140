//! `moatgate environment access`: one entry of the `access` setting, changed by flags.

use anyhow::{Context, Result, anyhow, ensure};

use crate::{
    model::Rule,
    settings::{AccessEntry, AccessForm, Form, Governed, Level, Repositories},
};

#[derive(clap::Args)]
#[group(skip)]
pub(in crate::cli) struct AccessEdit {
    /// A service's name, or a host such as *.example.com
    #[arg(value_name = "SERVICE|HOST")]
    governed: Governed,
    /// What is allowed where no rule matches: all, read or none
    default: Option<Level>,
    /// Add a rule that allows
    #[arg(long, value_name = "RULE")]
    allow: Vec<Rule>,
    /// Add a rule that holds a request for a person
    #[arg(long, value_name = "RULE")]
    ask: Vec<Rule>,
    /// Add a rule that refuses, whatever else allows
    #[arg(long, value_name = "RULE")]
    deny: Vec<Rule>,
    /// Take a rule out
    #[arg(long, value_name = "RULE")]
    remove: Vec<Rule>,
    /// For github: `listed` keeps the token to the environment's repositories, `all` does not
    #[arg(long, value_name = "WHICH")]
    repositories: Option<Repositories>,
    /// Take the whole entry out
    #[arg(long, conflicts_with_all = ["default", "allow", "ask", "deny", "remove", "repositories"])]
    clear: bool,
}

impl AccessEdit {
    pub(super) fn apply(self, Form { access, .. }: &mut Form) -> Result<()> {
        let key = self.governed.to_string();
        let old = access.remove(&key).map(AccessEntry::from);
        if self.clear {
            ensure!(old.is_some(), "access has no entry for {key}");
        } else {
            let entry = old.or(self.default.map(AccessEntry::of_level));
            let entry =
                entry.with_context(|| format!("{key} has no entry yet, so give its default: all, read or none"))?;
            access.insert(key, AccessForm::from(&self.edited(entry)?));
        }
        Ok(())
    }

    fn edited(self, mut entry: AccessEntry) -> Result<AccessEntry> {
        let mut take_out = |rule: &Rule| {
            [&mut entry.allow, &mut entry.ask, &mut entry.deny]
                .map(|list| list.extract_if(.., |own| own == rule).count())
                != [0; 3]
        };
        if let Some(missing) = self.remove.iter().find(|rule| !take_out(rule)) {
            return Err(anyhow!("{} has no rule `{missing}`", self.governed));
        }
        // A rule that is added to one list leaves the others, or it might have no effect.
        for rule in self.allow.iter().chain(&self.ask).chain(&self.deny) {
            take_out(rule);
        }
        let AccessEntry { default, allow, ask, deny, repositories } = &mut entry;
        allow.extend(self.allow);
        ask.extend(self.ask);
        deny.extend(self.deny);
        *default = self.default.unwrap_or(*default);
        *repositories = self.repositories.or(*repositories);
        Ok(entry)
    }
}
