//! The calls that hand out a new real credential, as `minting.toml` lists them.

use std::collections::BTreeMap;

#[derive(Debug, PartialEq)]
pub(crate) struct MintingCall {
    /// The call's name in `allow_minting`. For AWS, that is the signing name and the operation.
    pub(crate) name: String,
    pub(crate) routes: Vec<Route>,
    /// GraphQL fields. `*` stands for any text.
    pub(crate) fields: Vec<String>,
}

#[derive(Debug, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Route {
    /// The HTTP method, or `*` for any.
    pub(crate) method: String,
    /// `*` stands for any text within a segment, and `**` for any number of segments.
    pub(crate) segments: Vec<String>,
}

pub(super) fn by_service() -> BTreeMap<String, Vec<MintingCall>> {
    let file: BTreeMap<String, BTreeMap<String, Vec<String>>> =
        toml::from_str(include_str!("minting.toml")).expect("tests cover the list");
    file.into_iter().map(|(service, calls)| (service, calls.into_iter().map(call).collect())).collect()
}

fn call((name, spellings): (String, Vec<String>)) -> MintingCall {
    let mut call = MintingCall { name, routes: Vec::new(), fields: Vec::new() };
    for spelling in spellings {
        match Route::try_from(spelling) {
            Ok(route) => call.routes.push(route),
            Err(field) => call.fields.push(field),
        }
    }
    call
}

impl TryFrom<String> for Route {
    /// The text itself, if it is no route.
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let Some((method, path)) = text.split_once(" /") else { return Err(text) };
        Ok(Self { method: method.to_owned(), segments: path.split('/').map(str::to_owned).collect() })
    }
}
