//! The flight recorder keeps the most recent calls, and counts the records that it overwrote.

use std::io::Read;
use std::sync::Barrier;
use std::time::Duration;

use xray_fmt::{Cut, Loss};
use xray_rt::{Error, Recorder};
use xray_tests::Sandbox;
use xray_tests::workload::*;

xray_tests::llvm_judges_every_log!();

const MEMORY: usize = 1 << 20;

fn small_flight() -> Recorder {
    Recorder::flight().memory(MEMORY).start().unwrap()
}

#[test]
fn a_call_that_outlives_the_ring_keeps_its_duration_and_the_lost_part_is_unknown() {
    let sandbox = Sandbox::run(|| {
        let recorder = small_flight();
        outer(|| {
            sleep_ms(100);
            inner(|| leaves(500_000));
        });
        let summary = recorder.snapshot("slow.xray").unwrap();
        assert_eq!(summary.records + summary.lost, 1_000_004);
    });
    let trace = sandbox.trace("slow.xray");
    let (outer, inner) = (trace.call("outer"), trace.call("inner"));
    assert_eq!((outer.cut, inner.cut), (None, None));
    assert!(outer.unknown_time >= Duration::from_millis(99), "{outer:?}");
    assert!(outer.duration >= outer.unknown_time + inner.duration - Duration::from_nanos(2));
    assert!(
        inner.unknown_time > Duration::ZERO
            && inner.self_time < inner.duration - inner.unknown_time
    );
    assert!(matches!(trace.losses()[..], [(Loss::Overwritten, _)]));
    assert!((MEMORY * 2 / 5..MEMORY * 3 / 5).contains(&trace.bytes.len()));
}

#[test]
fn recording_goes_on_after_a_snapshot() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::flight().start().unwrap();
        outer(|| {
            leaves(10);
            recorder.snapshot("first.xray").unwrap();
            leaves(5);
        });
        recorder.snapshot("second.xray").unwrap();
    });
    let [first, second] = ["first.xray", "second.xray"].map(|log| sandbox.trace(log));
    assert_eq!((first.complete("leaf"), first.call("outer").cut), (10, Some(Cut::End)));
    assert_eq!((second.complete("leaf"), second.call("outer").cut), (15, None));
    assert_eq!(second.losses(), []);
}

#[test]
fn a_busy_thread_does_not_push_out_threads_that_are_blocked_or_have_ended() {
    let sandbox = Sandbox::run(|| {
        let (recorder, barrier) = (small_flight(), Barrier::new(2));
        on_thread("ended", || leaves(7));
        std::thread::scope(|scope| {
            let blocked = || {
                inner(|| {
                    leaves(3);
                    barrier.wait();
                    barrier.wait();
                })
            };
            scope.spawn(move || on_thread("blocked", blocked));
            barrier.wait();
            leaves(500_000);
            recorder.snapshot("all.xray").unwrap();
            barrier.wait();
        });
    });
    let trace = sandbox.trace("all.xray");
    let leaves = trace.calls("leaf");
    let count = |thread| leaves.iter().filter(|call| call.thread == thread).count();
    assert_eq!((count("ended"), count("blocked")), (7, 3));
    assert_eq!(trace.call("inner").cut, Some(Cut::End));
}

#[test]
fn a_thread_that_filled_the_memory_gives_a_later_one_its_share() {
    let sandbox = Sandbox::run(|| {
        let recorder = small_flight();
        leaves(200_000);
        on_thread("later", || {
            leaves(200_000);
            recorder.snapshot("both.xray").unwrap();
        });
    });
    let leaves = sandbox.trace("both.xray").calls("leaf");
    let later = leaves.iter().filter(|call| call.thread == "later").count();
    assert!(
        (leaves.len() * 2 / 5..leaves.len() * 3 / 5).contains(&later),
        "{later} of {}",
        leaves.len()
    );
}

#[test]
fn a_snapshot_to_a_slow_output_is_whole_though_the_ring_wraps_meanwhile() {
    let sandbox = Sandbox::run(|| {
        let recorder = small_flight();
        leaves(20_000);
        let (mut pipe, to_pipe) = std::io::pipe().unwrap();
        on_thread("last", || outer(|| leaves(1)));
        std::thread::scope(|scope| {
            scope.spawn(|| recorder.snapshot_to(to_pipe).unwrap());
            let mut log = vec![0];
            pipe.read_exact(&mut log).unwrap();
            leaves(500_000);
            pipe.read_to_end(&mut log).unwrap();
            std::fs::write("slow.xray", log).unwrap();
        });
    });
    let trace = sandbox.trace("slow.xray");
    assert_eq!(
        (trace.complete("leaf"), trace.complete("outer"), trace.losses()),
        (20_001, 1, vec![])
    );
}

#[test]
fn a_writer_that_panics_leaves_the_next_snapshot_right() {
    let sandbox = Sandbox::run(|| {
        struct Panicking;
        impl std::io::Write for Panicking {
            fn write(&mut self, _: &[u8]) -> std::io::Result<usize> {
                std::panic::resume_unwind(Box::new(()))
            }
            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }
        }
        let recorder = Recorder::flight().start().unwrap();
        leaves(50_000);
        assert!(
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(
                || recorder.snapshot_to(Panicking)
            ))
            .is_err()
        );
        recorder.snapshot("next.xray").unwrap();
    });
    assert_eq!(sandbox.trace("next.xray").complete("leaf"), 50_000);
}

#[test]
fn of_a_deep_stack_that_outlives_the_ring_the_outermost_calls_keep_their_start() {
    let sandbox = Sandbox::run(|| {
        let recorder = small_flight();
        on_thread("deep", || recurse(3_000, &mut || leaves(100_000)));
        recorder.snapshot("deep.xray").unwrap();
    });
    let trace = sandbox.trace("deep.xray");
    assert_eq!(trace.complete("recurse"), 1_023);
    assert_eq!(trace.cuts("recurse"), [Cut::Start; 3_000 - 1_023]);
}

#[test]
fn a_new_recorder_has_no_record_of_an_earlier_recorder() {
    let sandbox = Sandbox::run(|| {
        let first = small_flight();
        outer(|| {
            leaves(9);
            first.finish().unwrap();
        });
        let second = small_flight();
        leaves(2);
        second.snapshot("second.xray").unwrap();
    });
    let trace = sandbox.trace("second.xray");
    assert_eq!((trace.calls("leaf").len(), trace.calls("outer").len()), (2, 0));
}

#[test]
fn misuse_gets_an_error_that_names_the_remedy() {
    Sandbox::run(|| {
        let error = Recorder::flight().memory(1_000).start().unwrap_err().to_string();
        assert!(
            error.ends_with("`memory`, in bytes, must be from 524288 to 2147483648, but is 1000"),
            "{error}"
        );
        let stream = Recorder::stream("run.xray").start().unwrap();
        assert!(matches!(stream.snapshot("a.xray"), Err(Error::NotFlight)));
        let flights: Vec<_> = (0..15).map(|_| small_flight()).collect();
        assert!(matches!(Recorder::flight().start(), Err(Error::Limit { most: 16, .. })));
        assert!(matches!(flights[0].snapshot("missing/a.xray"), Err(Error::Log { .. })));
    });
}
