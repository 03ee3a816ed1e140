//! Searches against a plain scan of the same lines.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{History, Search};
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
async fn a_search_finds_what_a_scan_finds_across_blocks_pages_and_pruning() {
    let folder = tempfile::tempdir().unwrap();
    let (history, start, mut bytes) = (History::in_folder(folder.path()), Moment::now().0 - LINES * 100, 0);
    for first in (0..LINES).step_by(250) {
        let lines: Vec<_> = (first..first + 250).map(|number| line(number, start).to_string().into_bytes()).collect();
        bytes = history.add(&lines, &Default::default(), Moment(start + (first + 250) * 100)).await.unwrap();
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
