//! What the OpenAPI document says of every route alike.

use std::sync::Arc;

use utoipa::{
    OpenApi as _, PartialSchema,
    openapi::{
        ContentBuilder, OpenApi, Ref, RefOr, Required, ResponseBuilder,
        path::{ParameterBuilder, ParameterIn},
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use utoipa_axum::router::OpenApiRouter;

use crate::{admin::problem::Problem, control::Control};

/// Routes, with their descriptions.
pub(super) type Api = OpenApiRouter<Arc<Control>>;

#[derive(utoipa::OpenApi)]
#[openapi(info(title = "moatgate admin API"), components(schemas(Problem)), security(("token" = [])))]
struct Common;

pub(super) fn completed(routes: OpenApi) -> OpenApi {
    let mut document = Common::openapi().merge_from(routes);
    document.info.license = None;
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);

    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let problem =
        ResponseBuilder::new().description("Nothing was changed").content("application/problem+json", problem).build();
    for (path, item) in &mut document.paths.paths {
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameter = |name| {
            let schema = if name == "version" { u32::schema() } else { String::schema() };
            let in_path = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
            in_path.required(Required::True).schema(Some(schema)).build().into()
        };
        item.parameters = Some(names.map(parameter).collect());
        for operation in
            [&mut item.get, &mut item.put, &mut item.post, &mut item.patch, &mut item.delete].into_iter().flatten()
        {
            for (status, response) in &mut operation.responses.responses {
                if let RefOr::T(response) = response {
                    response.description = meaning_of(status).to_owned();
                }
            }
            operation.responses.responses.insert("default".to_owned(), problem.clone().into());
        }
    }
    document
}

/// OpenAPI requires a description of each response, and the route's own summary says the rest.
fn meaning_of(status: &str) -> &'static str {
    status.parse().ok().and_then(|status: http::StatusCode| status.canonical_reason()).unwrap_or("Done")
}
