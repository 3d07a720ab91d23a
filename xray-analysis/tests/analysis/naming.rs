//! Each call gets the right name: in joined logs, among namesakes, and from the maps of libraries.

use xray_analysis::{Diff, Input, InstrumentationMap, Log, ReadOptions, Statistic, export};
use xray_fmt::{Action, FunctionId, Note, Record};

use crate::builder::Builder;
use crate::{calls, filter, notices, open, strings};

fn log_of(name: &str) -> Vec<u8> {
    Builder::ours(&[name]).thread(1, "").call(10, 20, name).call(30, 40, name).bytes()
}

fn called(log: &Log) -> Vec<String> {
    calls(&log.view()).iter().map(|call| call.rsplit_once(' ').unwrap().0.to_owned()).collect()
}

#[test]
fn logs_joined_by_cat_keep_their_own_names_whatever_their_formats() {
    let mut basic = Vec::new();
    export::basic(&mut basic, &open(log_of("f")).view(), true).unwrap();
    let parts = [log_of("a"), basic.clone(), basic, log_of("b"), log_of("c")];
    let log = open(parts.concat());
    assert_eq!(called(&log), ["a", "a", "#1", "#1", "#1", "#1", "b", "b", "c", "c"]);
    assert_eq!(notices(&log), [""; 0]);
    assert_eq!(log.sources()[4].name(), format!("log (from byte {})", parts[..4].concat().len()));
}

#[test]
fn a_log_that_was_cut_anywhere_takes_nothing_from_the_one_after_it() {
    let (first, second) = (log_of("a"), log_of("b"));
    for length in 32..first.len() {
        let log = open([&first[..length], &second].concat());
        let alone = called(&open(first[..length].to_vec()));
        assert_eq!(called(&log), [alone, strings(&["b", "b"])].concat(), "{length}");
    }
}

#[test]
fn a_log_in_an_events_payload_is_only_a_payload() {
    let mut log = Builder::ours(&["a"]);
    let log = open(log.thread(1, "").enter(1, "a").event(2, log_of("b")).exit(3, "a").bytes());
    assert_eq!((log.sources().len(), called(&log)), (1, strings(&["a"])));
}

/// Ends `log` with `calls`, each an id and a duration.
fn call_ids(log: &mut Builder, calls: impl IntoIterator<Item = (u32, u32)>) -> Vec<u8> {
    log.thread(1, "");
    for (id, duration) in calls {
        for (action, delta) in [(Action::Entry, 1), (Action::Exit, duration)] {
            log.record(Record::Function { action, function: FunctionId::new(id).unwrap(), delta });
        }
    }
    log.bytes()
}

/// Functions named `helper`, each with its line and the duration of its one call.
fn helpers(helpers: &[(u32, u32)]) -> Vec<u8> {
    let mut log = Builder::ours(&[]);
    for (id, &(line, _)) in (1..).filter_map(FunctionId::new).zip(helpers) {
        let (is_async, arguments) = Default::default();
        log.note(
            1,
            Note::Function { id, is_async, arguments, line, file: "src/a.rs", name: "helper" },
        );
    }
    call_ids(&mut log, (1..).zip(helpers.iter().map(|helper| helper.1)))
}

#[test]
fn functions_of_one_name_are_shown_apart_and_each_name_chooses_its_own() {
    let log = open(helpers(&[(10, 1), (20, 1), (30, 1), (30, 1)]));
    let names = called(&log);
    assert_eq!(names, ["helper@a.rs:10", "helper@a.rs:20", "helper#3", "helper#4"]);
    let chosen =
        |name: &str| calls(&log.filter(&filter(|it| it.functions = strings(&[name]))).unwrap());
    for (name, call) in names.iter().zip(calls(&log.view())) {
        assert_eq!(chosen(name), [call]);
    }
    assert_eq!(chosen("helper").len(), 4);
}

#[test]
fn functions_of_one_name_are_matched_across_programs_and_builds() {
    let programs = [helpers(&[(20, 1)]), helpers(&[(10, 1), (20, 1)])];
    let log = Log::read(programs.map(|bytes| Input::from_bytes("log", bytes))).unwrap();
    assert_eq!(called(&log), ["helper@a.rs:20", "helper@a.rs:10", "helper@a.rs:20"]);

    let [before, after] = [helpers(&[(10, 1), (20, 50)]), helpers(&[(25, 90), (15, 1)])].map(open);
    let diff = Diff::between([&before.view(), &after.view()], Statistic::Median).unwrap();
    let medians = diff.rows.iter().map(|row| row.runs.map(|run| run.median));
    assert_eq!(Vec::from_iter(medians), [[50, 90], [1, 1]]);
}

/// A map named `name`, of that many functions. It is a library's if its name says so.
fn map(name: &str, functions: u32) -> InstrumentationMap {
    let kind = if name.starts_with("lib") { "# The map of a shared library\n" } else { "" };
    let sled = |id| {
        format!(
            "- {{ id: {id}, address: 1, function: {id}, kind: function-enter, always-instrument: true, function-name: {name}_{id} }}\n"
        )
    };
    let text = kind.to_owned() + &String::from_iter((1..=functions).map(sled));
    InstrumentationMap::read(Input::from_bytes(name, text)).unwrap()
}

#[test]
fn a_librarys_map_names_only_the_object_that_must_be_its_own() {
    let read = |calls: &[(u32, u32)], maps: &[InstrumentationMap]| {
        let calls = calls.iter().map(|(object, id)| (object << 24 | id, 1));
        let input = Input::from_bytes("log", call_ids(&mut Builder::foreign(&[]), calls));
        let log = Log::read_with([input], &ReadOptions { maps, ..Default::default() }).unwrap();
        (called(&log).join(" "), notices(&log).join("\n"))
    };
    let (names, notes) = read(&[(0, 1), (1, 1)], &[map("liba", 1)]);
    assert!(
        names == "#1 liba_1" && notes.starts_with("the program's own functions"),
        "{names} {notes}"
    );
    let (names, notes) = read(&[(0, 1), (1, 1)], &[map("app", 1)]);
    assert!(names == "app_1 #16777217" && notes.contains("shared library 1"), "{names} {notes}");
    assert_eq!(read(&[(0, 1)], &[map("liba", 1)]).0, "#1");

    let maps = [map("liba", 1), map("app", 1), map("libb", 2)];
    assert_eq!(
        read(&[(0, 1), (1, 2), (2, 1)], &maps),
        ("app_1 libb_2 liba_1".into(), String::new())
    );
    let (names, notes) = read(&[(1, 1), (2, 1)], &maps);
    assert!(names == "#16777217 #33554433" && notes.contains("-m 1=FILE"), "{names} {notes}");
    let maps = [map("liba", 1).of_object(2), map("libb", 2)];
    assert_eq!(read(&[(1, 1), (2, 1)], &maps), ("libb_1 liba_1".into(), String::new()));
}
