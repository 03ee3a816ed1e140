//! Macros for the types that are written as text in the config, the API and the store.

/// Reads and writes a type as the text that its `FromStr` and `Display` use.
macro_rules! serde_as_text {
    (without_schema $type:ty) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(input)?;
                text.trim().parse().map_err(serde::de::Error::custom)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }
    };
    ($type:ty) => {
        $crate::model::schema_as!($type, String);
        $crate::model::serde_as_text!(without_schema $type);
    };
}
pub(crate) use serde_as_text;

/// Declares an enum that is written as one word, in any letter case.
macro_rules! word_enum {
    ($(#[$about:meta])* $name:ident { $first:ident = $first_word:expr $(, $variant:ident = $word:expr)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum $name {
            $first,
            $($variant),*
        }

        impl $name {
            pub(crate) const ALL: &[Self] = &[Self::$first, $(Self::$variant),*];

            pub(crate) fn word(self) -> &'static str {
                match self {
                    Self::$first => $first_word,
                    $(Self::$variant => $word),*
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let found = Self::ALL.iter().find(|known| known.word().eq_ignore_ascii_case(text));
                found.copied().ok_or(concat!("expected one of \"", $first_word, "\"" $(, ", \"", $word, "\"")*))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.word())
            }
        }

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let text = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
                text.enum_values(Some(Self::ALL.iter().map(|known| known.word()))).into()
            }
        }

        impl utoipa::ToSchema for $name {}
        $crate::model::serde_as_text!(without_schema $name);
    };
}
pub(crate) use word_enum;

/// Describes a type in the OpenAPI document as another one that is written the same way.
macro_rules! schema_as {
    ($type:ty, $like:ty) => {
        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                <$like as utoipa::PartialSchema>::schema()
            }
        }

        impl utoipa::ToSchema for $type {}
    };
}
pub(crate) use schema_as;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::{Serialize, de::DeserializeOwned};
    use serde_json::{from_value, json};

    use crate::model::{HostPattern, Repository, WorkspacePath, repository};

    fn reads_back<T: Serialize + DeserializeOwned>(text: &str) -> bool {
        let written = |value: T| json!(value);
        let Ok(once) = from_value(json!(text)).map(written) else { return true };
        from_value(once.clone()).map(written).is_ok_and(|twice| twice == once)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_stored_reads_back_the_same(text in r"(\.|/|a/|~| |a|\.git|github\.com/|\*|1){1,6}") {
            prop_assert!(reads_back::<WorkspacePath>(&text) && reads_back::<Repository>(&text));
            prop_assert!(reads_back::<HostPattern>(&text) && reads_back::<repository::Branch>(&text));
        }
    }
}
