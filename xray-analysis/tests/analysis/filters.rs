//! What each filter lets through, beyond what the property tests cover.

use xray_analysis::{Argument, Log, ViewFilter};

use crate::builder::Builder;
use crate::{calls, filter, open, strings};

fn requests() -> Log {
    let mut log = Builder::ours(&["main", "app::handle/id,weight", "app::parse", "app::reply"]);
    log.thread(5, "worker-1").enter(10, "main");
    for (id, start) in [(-7, 100), (42, 200)] {
        log.enter_with(
            start,
            "app::handle",
            &[Argument::Signed(id), Argument::Float(0.1_f32.into())],
        );
        log.enter(start + 10, "app::parse")
            .event(start + 15, format!("request {id}"))
            .exit(start + 20, "app::parse");
        log.enter(start + 30, "app::reply")
            .event(start + 35, "sent")
            .exit(start + 40, "app::reply");
        log.exit(start + 50, "app::handle");
    }
    open(log.exit(1000, "main").bytes())
}

fn shown(log: &Log, set: impl FnOnce(&mut ViewFilter)) -> Vec<String> {
    calls(&log.filter(&filter(set)).unwrap())
}

const SECOND_REQUEST: [&str; 3] =
    ["app::parse 210..220", "app::reply 230..240", "app::handle 200..250"];

#[test]
fn an_argument_chooses_its_call_and_all_inside_it() {
    let log = requests();
    for wanted in ["42", "id=42", "id=0x2a"] {
        assert_eq!(shown(&log, |filter| filter.arguments = strings(&[wanted])), SECOND_REQUEST);
    }
    let count = |wanted| shown(&log, |filter| filter.arguments = strings(&[wanted])).len();
    assert_eq!([count("-7"), count("weight=0.1"), count("weight=42")], [3, 6, 0]);
}

#[test]
fn an_event_chooses_the_call_that_logged_it_or_the_named_call_around_that() {
    let log = requests();
    let mut wanted = filter(|filter| filter.events = strings(&["request 42"]));
    assert_eq!(calls(&log.filter(&wanted).unwrap()), ["app::parse 210..220"]);
    wanted.within = strings(&["handle"]);
    let (view, mut events) = (log.filter(&wanted).unwrap(), Vec::new());
    assert_eq!(calls(&view), SECOND_REQUEST);
    view.events(|event, _| events.push(event.time)).unwrap();
    assert_eq!(events, [215, 235]);
}

#[test]
fn a_time_can_be_relative_to_either_end_or_on_the_wall_clock() {
    let log = requests();
    for (from, to) in [
        ("205ns", "235ns"),
        ("-795ns", "-0.765us"),
        ("2027-01-15T08:00:00.000000205Z", "2027-01-15T09:00:00.000000235+01:00"),
    ] {
        let calls =
            shown(&log, |filter| (filter.from, filter.to) = (from.parse().ok(), to.parse().ok()));
        assert_eq!(calls, [&SECOND_REQUEST[..], &["main 10..1000"]].concat());
    }
}

#[test]
fn a_pattern_matches_a_whole_name_or_its_end_with_or_without_brackets() {
    let names = [
        "app::Cache<_>::get",
        "<app::Id as core::fmt::Display>::fmt",
        "void ns::sort<int>(int*) const",
        "app::forget",
    ];
    let mut log = Builder::ours(&names);
    names.iter().fold(log.thread(1, ""), |log, name| log.call(10, 10, name));
    let log = open(log.bytes());
    let cases: [(&str, &[usize]); 9] = [
        ("get", &[0]),
        ("Cache::get", &[0]),
        ("*get", &[0, 3]),
        ("app::*", &[0, 1, 3]),
        ("Id::fmt", &[1]),
        ("fmt", &[1]),
        ("ns::sort", &[2]),
        (names[2], &[2]),
        ("#4", &[3]),
    ];
    for (pattern, places) in cases {
        let expected: Vec<_> =
            places.iter().map(|&place| format!("{} 10..10", names[place])).collect();
        assert_eq!(
            shown(&log, |filter| filter.functions = strings(&[pattern])),
            expected,
            "{pattern}"
        );
    }
}

#[test]
fn only_calls_that_recursed_pass_the_recursion_filter() {
    let mut log = Builder::ours(&["f", "g"]);
    log.thread(1, "")
        .enter(10, "f")
        .enter(11, "g")
        .call(12, 13, "f")
        .exit(14, "g")
        .exit(15, "f")
        .call(20, 21, "f");
    assert_eq!(
        shown(&open(log.bytes()), |filter| filter.recursive_only = true),
        ["f 12..13", "f 10..15"]
    );
}

#[test]
fn a_filter_that_cannot_be_meant_is_refused_with_a_remedy() {
    let log = requests();
    let refusal = |set: fn(&mut ViewFilter)| log.filter(&filter(set)).unwrap_err().to_string();
    assert!(
        refusal(|filter| filter.functions = strings(&["Hand"]))
            .contains("the nearest names are `app::handle`")
    );
    assert!(
        refusal(|filter| filter.threads = strings(&["worker"])).contains("`xray info` lists them")
    );
    assert!(
        refusal(|filter| (filter.from, filter.to) = ("2s".parse().ok(), "1s".parse().ok()))
            .contains("ends before")
    );
    let nothing = log.filter(&filter(|filter| filter.from = "1h".parse().ok())).unwrap();
    assert_eq!(nothing.why_no_calls().unwrap(), Some("no call passes the filters"));
}
