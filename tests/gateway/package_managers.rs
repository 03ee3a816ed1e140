//! Package managers reach their registry through the gateway, and trust its CA.

use serde_json::json;

use crate::{clients::installed, lab::*, namespaces::ran_in_own_network};

const REGISTRY: &str = "https://registry.example.test";

/// The registry has no packages, so each command fails. What counts is that its request arrived decrypted.
async fn each_reaches_the_registry(scripts: &[String]) {
    if ran_in_own_network().await {
        return;
    }
    let lab =
        Lab::start_with(|lab| lab.set(&format!("{BASE}/network"), json!({"allow": ["registry.example.test"]}))).await;
    lab.upstream.imitate(|_| Some(respond(404, "")));
    let dev = lab.space("dev").await;
    let path = format!("PATH={}:{}:$PATH", installed("node/node_modules/.bin").display(), installed("bin").display());
    for script in scripts {
        lab.upstream.forget();
        let ran = dev.sh(&format!("{path}; cd $(mktemp -d -p .); {script}")).await;
        let has_arrived = lab.upstream.seen().iter().any(|seen| seen.host == "registry.example.test");
        assert!(has_arrived, "{script}\n{}{}", ran.stdout, ran.stderr);
    }
}

#[tokio::test]
#[ignore = "needs the client tier"]
async fn those_of_node_python_and_rust_need_only_the_variables() {
    each_reaches_the_registry(&[
        format!("npm view --registry {REGISTRY} a"),
        format!("echo {{}} >package.json; pnpm add --registry {REGISTRY} a"),
        format!("echo {{}} >package.json; touch yarn.lock; YARN_NPM_REGISTRY_SERVER={REGISTRY} yarn add a"),
        format!("pip download --index-url {REGISTRY} a"),
        format!("echo a | uv pip compile --index-url {REGISTRY} -"),
        format!("cargo={}; RUSTC=${{cargo%/*}}/rustc $cargo info --index sparse+{REGISTRY}/ a", env!("CARGO")),
    ])
    .await;
}

#[tokio::test]
#[ignore = "needs the client tier"]
async fn maven_works_by_the_recipe_in_the_docs() {
    let page = include_str!("../../docs/clients.md");
    let recipe = page.split("```sh\n").find(|block| block.contains("keytool")).unwrap().split("```").next().unwrap();
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId>\
         <parent><groupId>b</groupId><artifactId>b</artifactId><version>1</version></parent>\
         <repositories><repository><id>central</id><url>{REGISTRY}</url></repository></repositories></project>"
    );
    each_reaches_the_registry(&[format!(
        "{recipe}echo '{pom}' >pom.xml; mvn -Dmaven.repo.local=cache --batch-mode validate"
    )])
    .await;
}
