//! Searches against a plain scan of the same lines.

use std::{
    collections::BTreeSet,
    time::{Duration, UNIX_EPOCH},
};

use serde_json::{Value, json};

use super::{History, HistoryBatch, HostVisits, Search, hosts::SPAN};
use crate::{
    config::Retention,
    model::{DiskSize, Moment},
};

const LINES: i64 = 5000;

fn line(number: i64, start: i64) -> Value {
    let time = UNIX_EPOCH + Duration::from_millis((start + number * 100) as u64);
    json!({
        "time": humantime::format_rfc3339_millis(time).to_string(), "number": number, "request_id": format!("r-{number}"),
        "team": format!("t{}", number % 2), "space": format!("s{}", number % 7), "host": format!("h{}", number / 3 % 5),
    })
}

async fn every_page(history: &History, mut search: Search<'_>) -> Vec<i64> {
    let mut numbers = Vec::new();
    loop {
        let page = history.search(&search).await.unwrap();
        let Some((last, _)) = page.last() else { return numbers };
        search.after = Some(*last);
        numbers.extend(page.iter().map(|(_, line)| line.parse::<Value>().unwrap()["number"].as_i64().unwrap()));
    }
}

#[tokio::test]
async fn a_request_is_found_at_any_time_that_it_ran() {
    let folder = tempfile::tempdir().unwrap();
    let (history, start) = (History::in_folder(folder.path()), Moment::now().0 - 3_600_000);
    for (number, seconds) in [(1, 1), (3, 20), (5, 1800)] {
        let mut line = line(number, start);
        line["duration_ms"] = json!(seconds * 1000);
        history.add(&HistoryBatch::of(vec![line.to_string()]), Moment(start + seconds * 1000 + 900)).await.unwrap();
    }
    for (second, numbers) in [(-1, &[][..]), (1, &[5, 3, 1]), (10, &[5, 3]), (600, &[5]), (1802, &[])] {
        let since = Moment(start + second * 1000);
        let search = Search {
            team: "t1",
            filters: Vec::new(),
            request_id: None,
            since,
            until: Some(since),
            after: None,
            limit: 1,
        };
        assert_eq!(every_page(&history, search).await, numbers, "at {second} s");
    }
}

#[tokio::test]
async fn a_search_finds_what_a_scan_finds_across_blocks_pages_and_pruning() {
    let folder = tempfile::tempdir().unwrap();
    let (history, start, mut bytes) = (History::in_folder(folder.path()), Moment::now().0 - LINES * 100, 0);
    for first in (0..LINES).step_by(250) {
        let lines: Vec<_> = (first..first + 250).map(|number| line(number, start).to_string()).collect();
        bytes = history.add(&HistoryBatch::of(lines), Moment(start + (first + 250) * 100)).await.unwrap();
    }
    let search = |filters: &[(&'static str, &str)], first: i64, last: i64| Search {
        team: "t1",
        filters: filters.iter().map(|(field, value)| (*field, (*value).to_owned())).collect(),
        request_id: None,
        since: Moment(start + first * 100),
        until: Some(Moment(start + last * 100)),
        after: None,
        limit: 300,
    };
    let times = [0, 1001, 4501, 9000].map(|number| Moment(start + number * 100));
    assert_eq!(history.counts(&search(&[], 0, LINES), &times).await.unwrap(), [500, 1750, 250]);
    let mut oldest = 0;
    for is_pruned in [false, true] {
        if is_pruned {
            while history.prune(Retention { size: DiskSize(bytes / 2), ..Retention::default() }).await.unwrap() {}
            oldest = every_page(&history, search(&[], 0, LINES)).await.pop().unwrap();
            assert!((2400..2600).contains(&oldest), "{oldest}");
        }
        for filters in
            [&[][..], &[("space", "s3")], &[("space", "s3"), ("host", "h4")], &[("space", "s3"), ("host", "")]]
        {
            for (first, last) in [(0, LINES), (2047, 2049), (1001, 4097)] {
                let fits = |number: &i64| {
                    let line = line(*number, start);
                    line["team"] == "t1" && filters.iter().all(|(field, value)| line[field] == *value)
                };
                let scanned: Vec<_> = (first.max(oldest)..=last.min(LINES - 1)).rev().filter(fits).collect();
                assert_eq!(
                    every_page(&history, search(filters, first, last)).await,
                    scanned,
                    "{filters:?} from {first}"
                );
            }
        }
    }
    for (id, space, found) in [("r-4001", "s4", &[4001][..]), ("r-4001", "s5", &[]), ("r-4000", "s3", &[])] {
        let search = Search { request_id: Some(id.to_owned()), ..search(&[("space", space)], 0, LINES) };
        assert_eq!(every_page(&history, search).await, found, "{id} {space}");
    }
}

/// Spaces come and go, so that each start gives another count of them.
fn visit(number: i64, start: i64) -> Value {
    let mut line = line(number, start);
    line["environment"] = json!(if number % 11 == 0 { "other" } else { "web" });
    line["space"] = json!(format!("s{}", number / 900 + number % 3));
    line["port"] = json!(if number == SPAN + 103 { 80 } else { 443 });
    line["decision"] = json!(["injected", "passed", "refused"][(number / 2 % 3) as usize]);
    line["reason"] = json!(["host_not_allowed", "upstream_failed"][(number / 7 % 2) as usize]);
    line
}

fn scan_visits(lines: &[Value], host: &str, start: i64) -> HostVisits {
    let is_wanted = |line: &&Value| line["team"] == "t1" && line["environment"] == "web" && line["host"] == host;
    let lines: Vec<_> = lines.iter().filter(is_wanted).collect();
    let numbers = |field| lines.iter().map(move |line| line[field].as_i64().unwrap());
    let count = |decision| lines.iter().filter(|line| line["decision"] == decision).count() as i64;
    HostVisits {
        host: host.to_owned(),
        ports: [numbers("port").min().unwrap(), numbers("port").max().unwrap()],
        requests: lines.len() as i64,
        refused: count("refused"),
        passed: count("passed"),
        turned_away: lines
            .iter()
            .filter(|line| line["decision"] == "refused" && line["reason"] == "host_not_allowed")
            .count() as i64,
        spaces: lines.iter().map(|line| line["space"].as_str()).collect::<BTreeSet<_>>().len() as i64,
        last_seen: Moment(start + numbers("number").max().unwrap() * 100),
    }
}

#[tokio::test]
async fn the_sums_by_host_are_what_a_scan_finds_from_any_start_and_after_pruning() {
    let folder = tempfile::tempdir().unwrap();
    let (history, start, mut bytes) = (History::in_folder(folder.path()), Moment::now().0 - 4 * SPAN * 100, 0);
    let lines: Vec<_> = (1..3 * SPAN + 500).map(|number| visit(number, start)).collect();
    let search = |first: i64| Search {
        team: "t1",
        filters: Vec::new(),
        request_id: None,
        since: Moment(start + first * 100),
        until: None,
        after: None,
        limit: 10,
    };
    let check = async |first: i64, kept: &[Value]| {
        let mut found = history.hosts(&search(first), "web").await.unwrap();
        assert!(found.is_sorted_by_key(|visits| -visits.requests));
        found.sort_by(|a, b| a.host.cmp(&b.host));
        assert_eq!(found, ["h0", "h1", "h2", "h3", "h4"].map(|host| scan_visits(kept, host, start)), "from {first}");
    };
    // The first batch fills a span exactly, and the second fills two at once.
    for (first, last) in [(0, SPAN - 1), (SPAN - 1, 3 * SPAN + 100), (3 * SPAN + 100, lines.len() as i64)] {
        let batch: Vec<_> = lines[first as usize..last as usize].iter().map(|line| line.to_string()).collect();
        bytes = history.add(&HistoryBatch::of(batch), Moment(start + last * 100)).await.unwrap();
        check(0, &lines[..last as usize]).await;
    }
    for first in [777, SPAN - 1, SPAN, SPAN + 104, 3 * SPAN + 200] {
        check(first, &lines[first as usize - 1..]).await;
    }

    while history.prune(Retention { size: DiskSize(bytes * 3 / 4), ..Retention::default() }).await.unwrap() {}
    let readers = &history.pools().await.unwrap().readers;
    let number = async |select| sqlx::query_scalar::<_, i64>(select).fetch_one(readers).await.unwrap();
    let kept = &lines[number("SELECT MIN(id) FROM history").await as usize - 1..];
    check(0, kept).await;
    assert_eq!(number("SELECT MIN(span) FROM history_host_sums").await, 1);
    assert_eq!(number("SELECT SUM(bytes) FROM history").await, number("SELECT bytes FROM history_total").await);

    // A team that gives up lines leaves their span without sums.
    sqlx::query("DELETE FROM history_host_sums WHERE span = 2").execute(readers).await.unwrap();
    check(0, kept).await;
}

fn traffic(team: &str, space: &str, number: i64, start: i64) -> String {
    let mut line = visit(number, start);
    (line["team"], line["space"], line["environment"]) = (json!(team), json!(space), json!("web"));
    line.to_string()
}

#[tokio::test]
async fn a_flood_gives_up_its_own_oldest_lines_and_nobody_elses() {
    let folder = tempfile::tempdir().unwrap();
    let (history, start, size) = (History::in_folder(folder.path()), Moment::now().0 - 4 * SPAN * 100, 3 << 20);
    for first in (0..3 * SPAN).step_by(512) {
        let line = |number: i64| match number % 128 {
            0 => traffic("t0", "calm", number, start),
            1 => traffic("t1", "sibling", number, start),
            3 => line(number, start).to_string(),
            _ => traffic("t1", ["flood", "flood2", "flood3"][number as usize % 3], number, start),
        };
        history
            .add(&HistoryBatch::of((first..first + 512).map(line).collect()), Moment(start + first * 100))
            .await
            .unwrap();
        while history.prune(Retention { size: DiskSize(size), ..Retention::default() }).await.unwrap() {}
    }
    let search = |team, space: Option<&str>| Search {
        team,
        filters: space.map(|space| ("space", space.to_owned())).into_iter().collect(),
        request_id: None,
        since: Moment(0),
        until: None,
        after: None,
        limit: 1000,
    };
    let (mut floods, each) = (Vec::new(), 3 * SPAN as usize / 128);
    for space in ["flood", "flood2", "flood3"] {
        let own = floods.push_mut(every_page(&history, search("t1", Some(space))).await);
        assert!(
            (1300..3000).contains(&own.len()) && own.windows(2).all(|pair| pair[0] - pair[1] <= 9),
            "{}",
            own.len()
        );
    }
    let flood = floods.concat();
    assert_eq!(every_page(&history, search("t0", None)).await.len(), each);
    assert_eq!(every_page(&history, search("t1", None)).await.len(), flood.len() + 2 * each);
    for (team, requests) in [("t0", each), ("t1", flood.len() + each)] {
        let hosts = history.hosts(&search(team, None), "web").await.unwrap();
        assert_eq!(hosts.iter().map(|visits| visits.requests).sum::<i64>(), requests as i64);
    }
    let counted = history.counts(&search("t1", Some("flood")), &[Moment(0), Moment::now()]).await.unwrap();
    assert_eq!(counted, [floods[0].len() as u64]);
    let readers = &history.pools().await.unwrap().readers;
    let number = async |select| sqlx::query_scalar::<_, i64>(select).fetch_one(readers).await.unwrap();
    let total = number("SELECT bytes FROM history_total").await;
    assert!(total <= size as i64 && total == number("SELECT SUM(bytes) FROM history").await);
    assert_eq!(number("SELECT SUM(bytes) FROM history_shares").await, 2 * total);
}

#[tokio::test]
async fn a_batch_or_a_change_that_comes_again_is_kept_once() {
    let folder = tempfile::tempdir().unwrap();
    let (history, start) = (History::in_folder(folder.path()), Moment::now().0);
    let mut change = line(1, start);
    change["id"] = json!("c1");
    for number in [1, 1, 2, 1] {
        let lines = vec![change.to_string(), traffic("t1", "a", 2 * number, start)];
        let batch = HistoryBatch { number: Some(("writer".into(), number)), lines, missed: [("t1".into(), 5)].into() };
        history.add(&batch, Moment(start)).await.unwrap();
    }
    let search = || Search {
        team: "t1",
        filters: Vec::new(),
        request_id: None,
        since: Moment(0),
        until: None,
        after: None,
        limit: 9,
    };
    assert_eq!((every_page(&history, search()).await, history.missing(&search()).await.unwrap()), (vec![4, 2, 1], 10));
}
