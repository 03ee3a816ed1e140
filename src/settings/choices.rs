//! Which of a team's keys an environment asks for.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    model::{Invalid, Name, schema_as, serde_as_text},
    services::OwnServices,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum AiProfile {
    #[default]
    TeamDefault,
    None,
    Named(Name),
}

impl FromStr for AiProfile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "default" => Ok(Self::TeamDefault),
            "none" => Ok(Self::None),
            name => name.parse().map(Self::Named),
        }
    }
}

impl fmt::Display for AiProfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TeamDefault => "default",
            Self::None => "none",
            Self::Named(name) => name,
        })
    }
}
serde_as_text!(AiProfile);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Integrations {
    #[default]
    All,
    /// As written, until a version is saved with them in order.
    Only(Vec<Name>),
}

/// `"all"`, or a list of names.
#[derive(Serialize, utoipa::ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only describes the two spellings")]
enum IntegrationsSchema {
    All(String),
    Only(Vec<String>),
}
schema_as!(Integrations, IntegrationsSchema);

impl Integrations {
    /// Checks the names that `old` does not list. A service that has since been removed must not block other edits.
    pub(crate) fn check_known(&self, services: &OwnServices, old: &Self) -> Result<(), Invalid> {
        let Self::Only(names) = self else { return Ok(()) };
        for (index, name) in names.iter().enumerate().filter(|(_, name)| *old == Self::All || !old.includes(name)) {
            services.find_integration(name).map_err(|why| Invalid::at(&["integrations", &index.to_string()], why))?;
        }
        Ok(())
    }

    pub(super) fn sort(&mut self) {
        if let Self::Only(names) = self {
            names.sort();
            names.dedup();
        }
    }

    pub(crate) fn includes(&self, name: &Name) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(name),
        }
    }
}

impl Serialize for Integrations {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::All => output.serialize_str("all"),
            Self::Only(names) => names.serialize(output),
        }
    }
}

impl<'de> Deserialize<'de> for Integrations {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Integrations;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("\"all\" or a list of integrations ([] for none)")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Integrations, E> {
                if text.trim().eq_ignore_ascii_case("all") {
                    Ok(Integrations::All)
                } else {
                    Err(E::invalid_value(de::Unexpected::Other("text"), &self))
                }
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Integrations, A::Error> {
                let mut names = Vec::new();
                while let Some(Integration(name)) = list.next_element()? {
                    names.push(name);
                }
                Ok(Integrations::Only(names))
            }
        }
        input.deserialize_any(Visitor)
    }
}

/// An integration's name. It has a type of its own, so that an error points at the list's entry.
struct Integration(Name);

impl<'de> Deserialize<'de> for Integration {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.trim().to_ascii_lowercase().parse().map(Self).map_err(de::Error::custom)
    }
}
