//! A long call keeps its arguments and its callees, however often the buffers have wrapped, and a
//! threshold counts what it drops.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::Barrier;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use xray_fmt::{Argument, FunctionId, Note, Record};
use xray_rt::{Recorder, xray};
use xray_tests::workload::*;
use xray_tests::{Sandbox, Trace, faster_than};

xray_tests::llvm_judges_every_log!();

/// Several times what the least flight recorder keeps.
const WRAPPING_CALLS: u64 = 100_000;
const LONG: Duration = Duration::from_secs(3600);

#[xray(args(id, urgent))]
fn request(id: u64, urgent: bool, work: impl FnOnce()) {
    std::hint::black_box((id, urgent));
    work();
}

#[xray(args(id))]
async fn handle(id: u64, waits: u32) {
    std::hint::black_box(id);
    query(waits).await;
}

#[xray]
async fn query(waits: u32) {
    let mut waits = 0..waits;
    poll_fn(|_| waits.next().map_or(Poll::Ready(()), |_| Poll::Pending)).await;
}

fn poll(future: Pin<&mut dyn Future<Output = ()>>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

fn small_flight() -> Recorder {
    Recorder::flight().memory(512 << 10).start().unwrap()
}

fn name_of(trace: &Trace, function: FunctionId) -> &str {
    let name = trace.notes().find_map(|note| match note {
        Note::Function { id, name, .. } if id == function => name.rsplit(':').next(),
        _ => None,
    });
    name.unwrap()
}

fn short_calls(trace: &Trace) -> Vec<(&str, u64)> {
    let mut counts = BTreeMap::new();
    for note in trace.notes() {
        if let Note::Short { counts: pairs, .. } = note {
            for (function, count) in Note::short_counts(pairs) {
                *counts.entry(name_of(trace, function)).or_default() += count;
            }
        }
    }
    Vec::from_iter(counts)
}

#[test]
fn an_open_call_keeps_its_arguments() {
    let sandbox = Sandbox::run(|| {
        let recorder = small_flight();
        request(7, false, || outer(|| request(8, true, || leaves(WRAPPING_CALLS))));
        recorder.snapshot("run.xray").unwrap();
    });
    let arguments =
        sandbox.trace("run.xray").calls("request").into_iter().map(|call| call.arguments);
    let expected =
        [(8, true), (7, false)].map(|it| [Argument::Unsigned(it.0), Argument::Bool(it.1)]);
    assert_eq!(Vec::from_iter(arguments), expected);
}

#[test]
fn a_waiting_async_call_is_listed_with_its_arguments_and_its_callee_until_it_ends() {
    let sandbox = Sandbox::run(|| {
        let recorder = small_flight();
        let mut calls = [5, 777, 6].map(|id| Box::pin(handle(id, 1)));
        calls.iter_mut().for_each(|call| assert!(!poll(call.as_mut())));
        let [mut finished, mut stuck, cancelled] = calls;
        assert!(poll(finished.as_mut()));
        drop(cancelled);
        leaves(WRAPPING_CALLS);
        recorder.snapshot("stuck.xray").unwrap();
        assert!(poll(stuck.as_mut()));
        recorder.snapshot("ended.xray").unwrap();
    });
    let [stuck, ended] = ["stuck.xray", "ended.xray"].map(|log| sandbox.trace(log));
    let waiting = stuck.notes().filter_map(|note| match note {
        Note::Pending { function, call, parent, arguments, .. } => {
            let arguments = Vec::from_iter(Note::pending_arguments(arguments));
            Some((name_of(&stuck, function), ((call.started, call.origin), parent, arguments)))
        }
        _ => None,
    });
    let waiting = BTreeMap::from_iter(waiting.enumerate().map(|(at, it)| ((it.0, at), it.1)));
    let [(handle, None, arguments), (_, parent, _)] = Vec::from_iter(waiting.values())[..] else {
        panic!("{waiting:?}");
    };
    assert_eq!((&arguments[..], *parent), (&[Argument::Unsigned(777)][..], Some(*handle)));

    assert!(!ended.notes().any(|note| matches!(note, Note::Pending { .. })));
    let id = Argument::Unsigned(777).to_record();
    assert!(ended.records().any(|record| record == id));
}

#[test]
fn a_call_that_was_unpatched_while_it_waited_is_not_listed() {
    let sandbox = Sandbox::run(|| {
        let (recorder, mut call) = (small_flight(), Box::pin(handle(1, 1)));
        assert!(!poll(call.as_mut()));
        xray_rt::unpatch().unwrap();
        assert!(poll(call.as_mut()));
        xray_rt::patch().unwrap();
        recorder.snapshot("run.xray").unwrap();
    });
    assert!(!sandbox.trace("run.xray").notes().any(|note| matches!(note, Note::Pending { .. })));
}

#[test]
fn a_threshold_drops_a_quick_async_call_with_all_its_polls_and_counts_it_once() {
    #[xray]
    async fn hung() {
        pending().await
    }
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::stream("run.xray").threshold(LONG).start().unwrap();
        for id in 0..10_000 {
            let mut call = Box::pin(handle(id, 3));
            // Every fifth is cancelled.
            while !poll(call.as_mut()) && id % 5 != 0 {}
        }
        let mut hung = Box::pin(hung());
        assert!(!poll(hung.as_mut()));
        let summary = recorder.finish().unwrap();
        assert_eq!((summary.records, summary.short_calls), (0, 20_000));
    });
    let trace = sandbox.trace("run.xray");
    assert_eq!(short_calls(&trace), [("handle", 10_000), ("query", 10_000)]);
    assert_eq!(trace.notes().filter(|note| matches!(note, Note::Pending { .. })).count(), 1);
}

#[test]
fn short_calls_are_counted_by_function_on_threads_that_end_and_that_do_not() {
    let sandbox = Sandbox::new(|| {
        on_thread("ends", || outer(|| leaves(300)));
        for _ in 0..5_000 {
            // The event keeps `inner`, so that the thread goes through several blocks.
            inner(|| xray_rt::xray_custom_event!("kept"));
            leaves(3);
        }
    });
    for mode in [["--max-size", "10MB"], ["--last", "10MB"]] {
        sandbox.succeed(&mut sandbox.record(&[&mode[..], &["--threshold", "1h"]].concat()));
        let trace = sandbox.trace("run.xray");
        let [("leaf", dropped), ("outer", 1)] = short_calls(&trace)[..] else { panic!() };
        assert_eq!(dropped as usize + trace.complete("leaf"), 15_300);
    }
}

#[test]
fn a_snapshot_counts_only_the_short_calls_of_the_time_that_it_covers() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::flight().memory(512 << 10).threshold(LONG).start().unwrap();
        for _ in 0..WRAPPING_CALLS {
            inner(|| xray_rt::xray_custom_event!("kept"));
            leaves(3);
        }
        recorder.snapshot("run.xray").unwrap();
    });
    let trace = sandbox.trace("run.xray");
    let [("leaf", dropped)] = short_calls(&trace)[..] else { panic!() };
    let (leaves, rounds) = (dropped as usize + trace.complete("leaf"), trace.events().len());
    assert!(leaves.abs_diff(3 * rounds) <= 3 && rounds < 20_000, "{leaves} in {rounds}");
}

#[test]
fn a_slow_async_call_stays_from_the_poll_that_passes_the_threshold() {
    const THRESHOLD: Duration = Duration::from_millis(200);
    let sandbox = Sandbox::run(|| {
        let _recorder = Recorder::stream("run.xray").threshold(THRESHOLD).start().unwrap();
        let mut call = Box::pin(handle(777, 4));
        faster_than(THRESHOLD, || (0..2).for_each(|_| _ = poll(call.as_mut())));
        std::thread::sleep(THRESHOLD + THRESHOLD / 10);
        while !poll(call.as_mut()) {}
    });
    let trace = sandbox.trace("run.xray");
    let [call] = &trace.async_calls("handle")[..] else { panic!("not one call") };
    assert!(
        call.polls == 3 && trace.time(call.elapsed()) > THRESHOLD && short_calls(&trace).is_empty()
    );
}

#[test]
fn page_faults_in_the_buffers_are_noted_and_fall_in_no_leaf() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::flight().start().unwrap();
        leaves(25_600);
        recorder.snapshot("run.xray").unwrap();
    });
    let (trace, mut is_in_leaf, mut stalls) = (sandbox.trace("run.xray"), false, 0);
    for record in trace.records() {
        match record {
            Record::Function { action, .. } => is_in_leaf = action.is_entry(),
            Record::TypedEvent { payload, .. } if payload.starts_with(b"stall") => {
                assert!(!is_in_leaf);
                stalls += 1;
            }
            _ => {}
        }
    }
    // The calls fill 100 pages, and each sample of the CPU use is a stall too.
    assert!(stalls >= 100, "{stalls}");
}

#[test]
fn a_thread_that_renames_itself_is_noted_whether_it_ends_waits_or_exits() {
    fn record_as(name: &std::ffi::CStr) {
        leaves(1);
        // SAFETY: the name is a C string.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    }
    let renamed = |trace: &Trace| {
        let names = trace.notes().filter_map(|note| match note {
            Note::Renamed(name) => Some(name.to_owned()),
            _ => None,
        });
        Vec::from_iter(std::collections::BTreeSet::from_iter(names))
    };
    let sandbox = Sandbox::new(|| {
        static WAITING: Barrier = Barrier::new(2);
        let recorder = Recorder::flight().start().unwrap();
        on_thread("old", || record_as(c"ends"));
        std::thread::spawn(|| (record_as(c"waits"), WAITING.wait(), WAITING.wait()));
        WAITING.wait();
        recorder.snapshot("own.xray").unwrap();
        record_as(c"exits");
    });
    sandbox.succeed(&mut sandbox.record(&[]));
    assert_eq!(renamed(&sandbox.trace("own.xray")), ["ends", "waits"]);
    assert!(renamed(&sandbox.trace("run.xray")).contains(&"exits".into()));
}
