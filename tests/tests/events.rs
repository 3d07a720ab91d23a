//! Custom and typed events.

use std::cell::Cell;
use std::fmt;

use xray_rt::{Recorder, xray_custom_event, xray_typed_event};
use xray_tests::workload::*;
use xray_tests::{Sandbox, Trace};

xray_tests::llvm_judges_every_log!();

fn recorded(program: impl FnOnce()) -> Trace {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::flight().start().unwrap();
        outer(program);
        recorder.snapshot("run.xray").unwrap();
    });
    let trace = sandbox.trace("run.xray");
    assert_eq!(trace.complete("outer"), 1);
    trace
}

#[test]
fn an_event_takes_a_format_string_or_any_bytes() {
    let trace = recorded(|| {
        let (id, name) = (7_u16, String::from("ann"));
        xray_custom_event!("plain {{text}}");
        xray_custom_event!("request {id}");
        xray_custom_event!("{}-{:03}", name, id,);
        xray_custom_event!(&id.to_le_bytes());
        xray_custom_event!(b"{bytes}");
        xray_custom_event!("{id}".as_bytes());
        xray_custom_event!(name);
        assert_eq!(name, "ann");
    });
    let payloads: Vec<_> = trace.events().into_iter().map(|event| event.0).collect();
    let expected = ["plain {text}", "request 7", "ann-007", "\x07\0", "{bytes}", "{id}", "ann"];
    assert_eq!(payloads, expected.map(str::as_bytes));
}

#[test]
fn an_event_evaluates_nothing_unless_something_records() {
    Sandbox::run(|| {
        let evaluations = Cell::new(0);
        let log = || xray_custom_event!("{:?}", evaluations.update(|count| count + 1));
        log();
        xray_rt::patch().unwrap();
        log();
        let _recorder = Recorder::flight().start().unwrap();
        log();
        xray_rt::unpatch().unwrap();
        log();
        assert_eq!(evaluations.get(), 1);
    });
}

#[test]
fn payloads_of_any_size_keep_their_first_8_kib_and_their_true_size() {
    let sizes = || (0..20).chain([8_191, 8_192, 8_193, 5_000_000]);
    let payload = |size| (0..size).map(|index| index as u8).collect::<Vec<_>>();
    let trace = recorded(|| sizes().for_each(|size| xray_custom_event!(payload(size))));
    let expected: Vec<_> = sizes().map(|size| (payload(size.min(8_192)), size)).collect();
    assert_eq!(trace.events(), expected);
}

#[test]
fn long_text_is_cut_between_characters() {
    let trace = recorded(|| xray_custom_event!("{}{}", "€".repeat(3_000), 1));
    assert_eq!(trace.events(), [("€".repeat(2_730).into_bytes(), 9_001)]);
}

#[test]
fn formatting_may_call_traced_code_and_log_events() {
    struct Chatty;
    impl fmt::Display for Chatty {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            xray_custom_event!("inner {}", leaf(1));
            f.write_str("outer")
        }
    }
    let trace = recorded(|| xray_custom_event!("{Chatty}"));
    assert_eq!(trace.events(), [(b"inner 2".to_vec(), 7), (b"outer".to_vec(), 5)]);
    assert_eq!((trace.complete("leaf"), trace.losses()), (1, vec![]));
}

#[test]
fn typed_events_of_one_name_share_a_type_that_the_log_names() {
    let trace = recorded(|| {
        xray_typed_event!("query", "select {}", 1);
        xray_typed_event!("packet", b"");
        xray_typed_event!("query", b"commit");
    });
    let mut names = std::collections::HashMap::new();
    for record in trace.records() {
        if let Some(Ok(xray_fmt::Note::EventType { id, name })) =
            record.payload().map(xray_fmt::Note::parse)
        {
            names.insert(id, name);
        }
    }
    let mut events = Vec::new();
    trace
        .log
        .view()
        .events(|it, _| events.push((names[&it.event_type.unwrap()], it.payload)))
        .unwrap();
    assert_eq!(events, [("query", &b"select 1"[..]), ("packet", b""), ("query", b"commit")]);
    assert_eq!(names.len(), 2);
}
