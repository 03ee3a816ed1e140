//! Names, hosts and repositories, parsed once into types that cannot be invalid.

mod as_text;
mod dollars;
mod given_secret;
mod glob;
mod host;
mod host_pattern;
mod invalid;
mod moment;
mod name;
mod range;
mod repository;
mod rule;
mod secret;
mod size;
mod span;
mod text_or_table;
mod visible;
mod workspace_path;

pub(crate) use as_text::{schema_as, serde_as_text, word_enum};
pub(crate) use dollars::Dollars;
pub(crate) use given_secret::GivenSecret;
pub(crate) use glob::{Glob, SegmentSet, fits_part, matches_wildcards};
pub(crate) use host::{Endpoint, Host, INTERNAL_HOST, Target};
pub(crate) use host_pattern::{HostPattern, HostRule};
pub(crate) use invalid::{Invalid, Within, did_you_mean, reads_as_words, redact};
pub(crate) use moment::{Lifetime, Moment};
pub(crate) use name::{Name, VariableName};
pub(crate) use range::AddressRange;
pub(crate) use repository::{Checkout, Repository};
pub(crate) use rule::{METHODS, NameKind, PathGlob, RefChange, Rule, Selector, is_ref_name};
pub(crate) use secret::Secret;
pub(crate) use size::{DiskSize, Size};
pub(crate) use span::Span;
pub(crate) use text_or_table::{only_table, text_or_table};
pub(crate) use visible::{is_visible, printable, printable_json};
pub(crate) use workspace_path::{OWN_FOLDER, WorkspacePath};
