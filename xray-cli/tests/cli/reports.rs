//! What each report prints of one small log.

use serde_json::{Value, json};

use crate::{Folder, XRAY, server};

fn folder() -> Folder {
    Folder::with_log(server(2_000_000).bytes())
}

#[test]
fn the_account_has_the_costliest_first_and_async_calls_whole() {
    let expected = "\
..total     self    busy  calls  cut      min   median      p90      p99      max  function
2.01 ms  7.00 µs              0    1                                               app::serve
2.00 ms  1.00 µs              2       1.50 µs  2.00 ms  2.00 ms  2.00 ms  2.00 ms  app::handle
2.00 ms  2.00 ms              2       1.00 µs  2.00 ms  2.00 ms  2.00 ms  2.00 ms  db::query
5.20 µs  5.20 µs  300 ns      1       5.20 µs  5.20 µs  5.20 µs  5.20 µs  5.20 µs  app::flush
";
    assert_eq!(folder().xray("account log"), expected.replacen("..", "  ", 1));
}

#[test]
fn the_csv_has_llvms_columns_for_complete_calls_and_takes_its_one_dash_flags() {
    let expected = "\
funcid,count,min,median,90%ile,99%ile,max,sum,debug,function
3,2,1.000000e-06,2.000000e-03,2.000000e-03,2.000000e-03,2.000000e-03,2.001000e-03,\"main.rs:3:0\",\"db::query\"
2,2,1.500000e-06,2.000500e-03,2.000500e-03,2.000500e-03,2.000500e-03,2.002000e-03,\"main.rs:2:0\",\"app::handle\"
";
    assert_eq!(
        folder().xray("account log -format=csv -sort func -sortorder=dsc -top=2 -keep-going"),
        expected
    );
}

#[test]
fn an_account_by_thread_has_each_threads_own_calls() {
    let lines = folder().xray("account log --by-thread -f json");
    let accounts: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let seen = |account: &Value| {
        (account["thread"]["name"].clone(), account["functions"][0]["self_ns"].clone())
    };
    assert_eq!(
        accounts.iter().map(seen).collect::<Vec<_>>(),
        [(json!("server"), json!(7000)), (json!("flusher"), json!(300))]
    );
}

#[test]
fn folded_stacks_carry_self_time() {
    let expected = "\
thread_10;app::serve 7000
thread_10;app::serve;app::handle 1000
thread_10;app::serve;app::handle;db::query 2001000
thread_11;app::flush (polls) 300
";
    assert_eq!(folder().xray("stack log --all --stack-format flame"), expected);
    assert_eq!(
        folder().xray("stack log --all --aggregate-threads --aggregation-type count -F query"),
        "app::serve;app::handle;db::query 2\n"
    );
}

#[test]
fn events_are_listed_in_time_across_threads() {
    let expected = "\
0.000002100s  10  app::handle: GET /1
0.000005100s  10  app::handle: GET /2
0.000008100s  11  app::flush: b\"\\xff\\x00\"
";
    assert_eq!(folder().xray("events log"), expected);
    let binary = folder().json("events log -f json --thread flush*");
    assert_eq!(
        (&binary["base64"], &binary["time_ns"], &binary["text"]),
        (&json!("/wA="), &json!(8100), &Value::Null)
    );
}

#[test]
fn info_says_what_the_log_covers_and_lost() {
    let info = folder().json("info log -f json");
    assert_eq!(info["logs"][0]["losses"], json!({ "reentered": 2 }));
    assert_eq!(
        (&info["duration_ns"], &info["counts"]["calls"], &info["counts"]["cut"]),
        (&json!(2_010_000), &json!(6), &json!({ "end": 1 }))
    );
    assert!(folder().xray("info log").contains("cut        1 call: still open at the end\n"));
}

#[test]
fn slowest_finds_the_request_and_what_it_spent_its_time_in() {
    let slow = &folder().json("slowest log -F handle -n 1 -f json")["calls"][0];
    assert_eq!(slow["call"], json!({ "function": "app::handle", "arguments": { "id": 2 } }));
    assert_eq!(
        (&slow["places"][0]["function"], &slow["places"][0]["typical_ns"]),
        (&json!("db::query"), &json!(1000))
    );
    assert_eq!(
        (&slow["events"][0]["text"], &slow["callers"][0]["function"]),
        (&json!("GET /2"), &json!("app::serve"))
    );
}

#[test]
fn diff_fails_with_its_own_status_only_over_the_limit() {
    let folder = folder();
    folder.write("slower", server(3_000_000).bytes());
    let status =
        |flags: &str| folder.run(XRAY, &format!("diff log slower {flags}")).status.unwrap();
    let flags = [
        "",
        "--fail-above 49%",
        "--fail-above 50%",
        "--fail-above 1% --min-change 2ms",
        "--fail-above 1% -s min",
        "--fail-above 1% --min-calls 9",
        "--fail-above 0.1",
    ];
    assert_eq!(flags.map(status), [0, 3, 0, 0, 0, 1, 2]);
    let table = folder.xray("diff log slower");
    assert_eq!(
        table.lines().nth(1),
        Some("+50.0%        2.00 ms       3.00 ms             2            2  app::handle")
    );
}

#[test]
fn a_slow_async_call_tells_its_polls_from_its_waits() {
    let text = Folder::with_log(server(1000).bytes()).xray("slowest log -F flush");
    assert!(
        text.contains("2  app::flush (in polls)\n") && text.contains("app::flush (waiting)\n"),
        "{text}"
    );
}

#[test]
fn every_format_has_whole_async_calls_under_the_bare_name_and_polls_on_request() {
    let folder = folder();
    for (command, whole, polls) in [
        ("account -f csv", "4,1,5.200000e-06,", "4,2,1.000000e-07,"),
        ("account -f json", r#""complete_ns":{"count":1,"min":5200"#, r#"{"count":2,"min":100"#),
        ("graph -v sum", "{app::flush|5.200000e-06}", "{app::flush (polls)|3.000000e-07}"),
        ("stack --all --aggregate-threads", "app::flush 5200", "app::flush (polls) 300"),
        ("flamegraph", "app::flush (5,200 ns", "app::flush (polls) (300 ns"),
        ("slowest", "1. app::flush  5.20 µs", "1. app::flush (one poll)  200 ns"),
        ("diff log", "5.20 µs             1            1  app::flush\n", "2  app::flush (polls)\n"),
    ] {
        let [default, asked] =
            ["", "--polls"].map(|flag| folder.xray(&format!("{command} log -F flush {flag}")));
        assert!(default.contains(whole) && !default.contains("(polls)"), "{default}");
        assert!(asked.contains(polls), "{asked}");
    }
}

/// Twenty requests of 1 ms, but for some that time out after 100 ms.
fn requests(timeouts: u64) -> Vec<u8> {
    let mut log = crate::Builder::ours(&["async request"]);
    log.thread(1, "");
    for (index, start) in (0..20).map(|index| (index, 100 + index * 200_000_000)) {
        log.poll(start, "request", start, 0).tail_exit(start + 10, "request");
        match index < timeouts {
            true => log.cancel(start + 100_000_000, "request", start, 1),
            false => {
                log.poll(start + 999_990, "request", start, 1).exit(start + 1_000_000, "request")
            }
        };
    }
    log.bytes()
}

#[test]
fn timeouts_are_timed_and_fail_a_diff_of_any_statistic() {
    let folder = Folder::with_log(requests(0));
    folder.write("bad", requests(4));
    let row = &folder.json("account bad -f json")["functions"][0];
    assert_eq!(
        [&row["complete_ns"]["max"], &row["total_ns"], &row["async"]["cancelled"]],
        [100_000_000, 416_000_000, 4]
    );
    let diff = |arguments: &str| folder.run(XRAY, &format!("diff {arguments} --fail-above 20%"));
    assert!(diff("log bad -s max").stderr.contains("request: +9900.0%"));
    assert!(diff("log bad").stderr.contains("20.0% of its calls were cancelled, up from 0.0%"));
    assert_eq!(["log bad", "bad bad", "bad log"].map(|runs| diff(runs).status.unwrap()), [3, 0, 0]);
}

#[test]
fn diff_judges_by_bounds_under_a_threshold_and_says_when_they_do_not_tell() {
    let folder = Folder::new();
    for (name, dropped) in [("quick", 5), ("slow", 0)] {
        let mut log = crate::Builder::ours(&["f"]);
        folder.write(
            name,
            log.thread(1, "").call(10, 3010, "f").short(4000, 1000, &[("f", dropped)]).bytes(),
        );
    }
    let diff = |arguments: &str| folder.run(XRAY, &format!("diff {arguments} --fail-above 20%"));
    assert!(diff("quick slow").stderr.contains("over the limit: f: ≥ +200.0%"));
    assert!(diff("quick quick").stderr.contains("not judged: f: a threshold dropped"));
    let runs = ["quick slow", "slow quick", "quick quick", "quick quick -s max"];
    assert_eq!(runs.map(|runs| diff(runs).status.unwrap()), [3, 0, 1, 0]);
}

#[test]
fn diff_matches_functions_by_name_across_ids_and_clocks() {
    let folder = folder();
    let mut other = crate::Builder::ours(&["db::retry", "db::query"]);
    other.header.frequency *= 2;
    folder.write(
        "other",
        other
            .thread(1, "")
            .call(10, 2_000_010, "db::query")
            .call(3_000_000, 3_000_010, "db::retry")
            .bytes(),
    );
    let rows = folder.json("diff log other -f json -F db::*")["functions"].take();
    assert_eq!((&rows[1]["name"], &rows[1]["change"]), (&json!("db::query"), &json!(-0.5)));
    assert_eq!((&rows[0]["name"], &rows[0]["before_ns"]), (&json!("db::retry"), &Value::Null));
}

#[test]
fn trace_events_have_exact_times_arguments_events_and_cuts() {
    let trace = folder().json("convert log -f trace_event -T server --to 4us");
    let events = trace["traceEvents"].as_array().unwrap();
    let phases: String = events.iter().map(|event| event["ph"].as_str().unwrap()).collect();
    assert_eq!(phases, "MBBiBEEE");
    assert_eq!(
        (&events[2]["args"], &events[3]["ts"], &events[7]["args"]),
        (&json!({ "id": 1 }), &json!("2.100"), &json!({ "cut": "end" }))
    );
}
