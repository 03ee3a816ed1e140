//! How flags and files change the settings that a save starts from.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::{
    cli::{
        budget::BudgetFlag,
        output::{listed, tell},
    },
    config::Document,
    model::{Checkout, Repository, given_for, redact},
    settings::{Edits, FileForm, Form, Section, VariableForm, is_reserved_variable},
    system::files,
    text::dotenv,
};

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub(in crate::cli) struct EditFlags {
    /// Replace sections from a JSON or .toml file
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// List OWNER/NAME or OWNER/NAME@BRANCH
    #[arg(long, value_name = "REPO")]
    repository: Vec<String>,
    /// Unlist a repository
    #[arg(long, value_name = "REPO")]
    remove_repository: Vec<Repository>,
    /// Set one that members can read; `import` sets hidden ones
    #[arg(long, value_name = "NAME=VALUE")]
    variable: Vec<String>,
    /// Remove a variable
    #[arg(long, value_name = "NAME")]
    remove_variable: Vec<String>,
    /// Put a local FILE at PATH in the workspace
    #[arg(long, value_name = "PATH=FILE")]
    secret_file: Vec<String>,
    /// Remove a secret file
    #[arg(long, value_name = "PATH")]
    remove_secret_file: Vec<String>,
    /// Bash that each space runs once; empty for none
    #[arg(long, value_name = "FILE")]
    setup_script: Option<PathBuf>,
    /// `default`, `none` or a profile's name
    #[arg(long, value_name = "NAME")]
    ai_profile: Option<String>,
    /// `all`, `none`, or names separated by commas
    #[arg(long, value_name = "LIST")]
    integrations: Option<String>,
    /// For AI, in each space: 20usd/day, 900000tokens/month, none
    #[arg(long, value_name = "AMOUNT/PERIOD", value_parser = crate::cli::budget::parse)]
    budget: Option<BudgetFlag>,
    /// Give each space a key for the API
    #[arg(long, value_name = "BOOL", hide_possible_values = true)]
    space_key: Option<bool>,
    /// Turn off integrations and private repositories
    #[arg(long, value_name = "BOOL", hide_possible_values = true)]
    safe_for_third_parties: Option<bool>,
    /// Move every space on each save
    #[arg(long, value_name = "BOOL", hide_possible_values = true)]
    auto_upgrade: Option<bool>,
    /// Members who may make spaces here: names, `*`, `none`, or `unset`
    #[arg(long, value_name = "LIST")]
    usable_by: Option<String>,
}

impl EditFlags {
    pub(super) fn apply(self, form: &mut Form) -> Result<()> {
        if let Some(file) = &self.file {
            *form = form.with_edits(read_settings(file)?)?;
        }
        Section::ALL.iter().try_for_each(|section| self.apply_to(*section, form))
    }

    fn apply_to(&self, section: Section, form: &mut Form) -> Result<()> {
        let key = section.word();
        match section {
            Section::Repositories => self.edit_repositories(&mut form.repositories)?,
            Section::Variables => {
                remove(&mut form.variables, section, &self.remove_variable)?;
                for text in &self.variable {
                    let (name, value) = text.split_once('=').context("--variable takes NAME=VALUE")?;
                    form.variables.insert(name.to_owned(), VariableForm::new(Some(value), None));
                }
            }
            Section::SecretFiles => {
                remove(&mut form.secret_files, section, &self.remove_secret_file)?;
                for text in &self.secret_file {
                    let (path, file) = text.split_once('=').context("--secret-file takes PATH=FILE")?;
                    let contents =
                        std::fs::read_to_string(file).with_context(|| redact(&format!("cannot read {file}")))?;
                    form.secret_files.insert(path.trim_start_matches("./").to_owned(), FileForm::new(Some(&contents)));
                }
            }
            Section::SetupScript => {
                set(&mut form.setup_script, self.setup_script.as_deref().map(read).transpose()?.map(Some))
            }
            Section::AiProfile => set(&mut form.ai_profile, given_for(key, self.ai_profile.as_deref())?),
            Section::Integrations => set(
                &mut form.integrations,
                given_for(key, self.integrations.as_deref().map(|list| names_or(list, "all", "all".into())))?,
            ),
            Section::SpaceKey => set(&mut form.space_key.enabled, self.space_key),
            Section::SafeForThirdParties => set(&mut form.safe_for_third_parties, self.safe_for_third_parties),
            Section::AutoUpgrade => set(&mut form.auto_upgrade, self.auto_upgrade),
            Section::UsableBy => {
                if let Some(list) = &self.usable_by {
                    form.usable_by = given_for(key, names_or(list, "unset", Value::Null))?;
                }
            }
            Section::Budget => set(&mut form.budget, self.budget.map(|flag| flag.0)),
            // The first two have commands of their own, and only a file can drop a legacy entry.
            Section::Network | Section::Access | Section::LegacyKeys | Section::LegacyCustomApis => {}
        }
        Ok(())
    }

    fn edit_repositories(&self, listed: &mut Vec<Checkout>) -> Result<()> {
        for name in &self.remove_repository {
            ensure!(listed.extract_if(.., |checkout| checkout.name == *name).count() > 0, "{name} is not listed");
        }
        for text in &self.repository {
            // The first `@` of git@github.com:owner/name comes before the slash.
            let at = text.match_indices('@').map(|(index, _)| index).find(|index| text[..*index].contains('/'));
            let (name, branch) = at.map_or((&**text, None), |index| (&text[..index], Some(&text[index + 1..])));
            let checkout =
                Checkout { name: given_for("--repository", name)?, branch: given_for("--repository", branch)? };
            match listed.iter_mut().find(|old| old.name == checkout.name) {
                Some(old) => *old = checkout,
                None => listed.push(checkout),
            }
        }
        Ok(())
    }
}

fn set<T>(setting: &mut T, flag: Option<T>) {
    if let Some(value) = flag {
        *setting = value;
    }
}

fn remove<T>(entries: &mut BTreeMap<String, T>, section: Section, names: &[String]) -> Result<()> {
    for name in names {
        entries.remove(name).with_context(|| redact(&format!("{section} has no `{name}`")))?;
    }
    Ok(())
}

/// Names with commas between, `none`, or a word that stands for another value.
fn names_or(list: &str, word: &str, meaning: Value) -> Value {
    match list.trim().to_lowercase().as_str() {
        "none" => Value::Array(Vec::new()),
        given if given == word => meaning,
        names => names.split(',').filter(|name| !name.trim().is_empty()).collect(),
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub(in crate::cli) struct Import {
    /// The .env file, or - for standard input
    file: PathBuf,
    /// Let the team's members read the values
    #[arg(long)]
    plain: bool,
    /// Leave out reserved names, such as PATH or OPENAI_API_KEY, rather than fail
    #[arg(long)]
    skip_reserved: bool,
}

impl Import {
    pub(super) fn apply(self, form: &mut Form) -> Result<()> {
        let label = self.file.display();
        let mut variables = dotenv::parse(&read(&self.file)?).map_err(|why| anyhow!("{label}: {why}"))?;
        let reserved: Vec<_> =
            variables.extract_if(.., |name, _| is_reserved_variable(name)).map(|(name, _)| name).collect();
        match (reserved.is_empty(), self.skip_reserved) {
            (true, _) => {}
            (false, true) => tell(format!("left out, as reserved: {}", listed(&reserved))),
            (false, false) => bail!(
                "{label} sets reserved names: {}. Keys belong on an AI profile or integration; --skip-reserved leaves them out",
                listed(&reserved)
            ),
        }
        ensure!(!variables.is_empty(), "{label} has no variables to import");
        for (name, value) in variables {
            form.variables.insert(name.to_string(), VariableForm::new(Some(&value), Some(!self.plain)));
        }
        Ok(())
    }
}

fn read(path: &Path) -> Result<String> {
    files::read(if path == "-" { Path::new("/dev/stdin") } else { path })
}

fn read_settings(path: &Path) -> Result<Edits> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        return Document::read(path)?.parse();
    }
    match serde_json::from_str(&read(path)?).with_context(|| format!("{} is not JSON", path.display()))? {
        Value::Object(sections) => Ok(Edits(sections)),
        _ => bail!("{} does not hold a JSON object", path.display()),
    }
}
