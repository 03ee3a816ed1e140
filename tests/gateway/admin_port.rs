//! What a peer without a token can cost on the admin port.

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::lab::*;

#[tokio::test]
async fn a_flood_of_connections_pushes_out_only_its_own() {
    let lab = Lab::start_with(|lab| {
        lab.set("limits", json!({"admin_connections": 4, "handshake_timeout": "1h"}));
    })
    .await;
    let token = std::fs::read_to_string(lab.path("state/admin.token")).unwrap();
    let teams = || get("/api/v1/teams").bearer(token.trim());
    let mut operator = Connection::plain(&lab.admin_address()).await;
    operator.call(teams()).await.ok();

    let mut flood = Vec::new();
    for _ in 0..20 {
        flood.push(connect_from("127.0.0.1", &lab.admin_address()).await);
    }
    for silent in &mut flood[..17] {
        assert!(is_closed(silent).await);
    }
    operator.call(teams()).await.ok();
    lab.admin(teams()).await.ok();
}

#[tokio::test]
async fn silent_and_idle_connections_are_closed() {
    let mut lab = Lab::start_with(|lab| lab.set("limits/handshake_timeout", json!("500ms"))).await;
    let mut unfinished = connect_from("127.0.0.1", &lab.admin_address()).await;
    unfinished.write_all(b"GET /healthz HTTP/1.1\r\n").await.unwrap();
    assert!(is_closed(&mut unfinished).await);

    lab.change("limits", json!({"idle_timeout": "500ms"})).await;
    let mut idle = connect_from("127.0.0.1", &lab.admin_address()).await;
    idle.write_all(b"HEAD /healthz HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
    assert_has(&read_head(&mut idle).await, &["200"]);
    assert!(is_closed(&mut idle).await);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_unknown_token_costs_no_query() {
    let mut lab = Lab::prepare().await;
    lab.use_postgres().await;
    lab.serve(&[]).await;
    let mut store = lab.open_store().await;
    let mut queries = async || {
        // Each open session holds its counts back for a while, and gives them up when it ends.
        let others = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity \
                      WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
        sqlx::raw_sql(others).execute(&mut store).await.unwrap();
        let count = "SELECT seq_scan + idx_scan FROM pg_stat_user_tables WHERE relname = 'changes'";
        sqlx::query_scalar::<_, i64>(count).fetch_one(&mut store).await.unwrap()
    };
    let before = queries().await;
    eventually("the gateway has its store again", async || lab.api("GET", SPACES, Value::Null).await.status == 200)
        .await;
    for _ in 0..400 {
        lab.api_with("wrong").call("GET", "/teams", Value::Null).await.problem(401, "token");
    }
    // The gateway's own polling makes a few.
    assert!((1..200).contains(&(queries().await - before)));
}

#[tokio::test]
async fn a_space_key_has_the_same_rate_here_as_inside() {
    let lab = Lab::with_web().await;
    lab.save(json!({"space_key": {"enabled": true}})).await;
    let space = lab.api_with(&lab.new_space("one", "web").await["MOATBOX_SPACE_KEY"]);
    let calls = futures_util::future::join_all((0..400).map(|_| space.call("GET", "/teams", Value::Null))).await;
    assert!((300..400).contains(&calls.iter().filter(|reply| reply.status == 200).count()));
    calls.into_iter().find(|reply| reply.status != 200).unwrap().problem(429, "times in a minute");
}
