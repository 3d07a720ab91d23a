//! A flight recorder takes snapshots by itself.

use std::alloc::{GlobalAlloc, Layout, System};
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::time::Duration;

use xray_fmt::Cut;
use xray_rt::{Error, Recorder, Triggers, xray};
use xray_tests::workload::*;
use xray_tests::{Sandbox, Trace, faster_than, stderr, wait_until, wait_until_asleep};

xray_tests::llvm_judges_every_log!();

const LIMIT: Duration = Duration::from_millis(200);
/// A call that is open for this long is reported as one that has not returned.
const OVERDUE: Duration = Duration::from_millis(700);

static HEAP_IS_BROKEN: AtomicBool = AtomicBool::new(false);

/// An allocator that ends the process with status 99 if it is called while `HEAP_IS_BROKEN`.
struct Heap;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `_exit` has no preconditions, and the caller's promises are passed on.
        unsafe { if HEAP_IS_BROKEN.load(SeqCst) { libc::_exit(99) } else { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static HEAP: Heap = Heap;

fn armed(triggers: impl FnOnce(Triggers) -> Triggers) -> Recorder {
    Recorder::flight().memory(4 << 20).triggers(triggers(Triggers::new("."))).start().unwrap()
}

fn wait_for_a_snapshot() {
    wait_until("there is a snapshot", || std::fs::read_dir(".").unwrap().next().is_some());
}

#[track_caller]
fn only_snapshot(sandbox: &Sandbox, reason: &str) -> Trace {
    let mut traces = Vec::from_iter(sandbox.traces());
    assert_eq!(traces.len(), 1);
    let remarks = Vec::from_iter(traces[0].log.remarks()).join("\n");
    assert!(remarks.contains(reason), "{remarks}");
    traces.remove(0)
}

#[test]
fn a_watched_function_is_patched_whatever_the_filter_says() {
    let sandbox = Sandbox::run(|| {
        let triggers = Triggers::new(".").slow_call("outer", Duration::from_millis(1));
        let _recorder = Recorder::flight().functions("leaf").triggers(triggers).start().unwrap();
        outer(|| inner(|| sleep_ms(2)));
    });
    assert_eq!(sandbox.traces().next().unwrap().called(), ["xray_tests::workload::outer"]);
}

#[test]
fn a_slow_call_is_in_its_snapshot_whole_with_what_other_threads_did() {
    let sandbox = Sandbox::run(|| {
        let recorder = armed(|it| it.slow_call("outer", LIMIT));
        faster_than(LIMIT, || (0..100).for_each(|_| outer(|| leaves(1))));
        inner(|| sleep_ms(220));
        let slow_work = || {
            leaves(3);
            sleep_ms(220);
        };
        faster_than(OVERDUE, || outer(|| on_thread("other", slow_work)));
        // The process exits at once, and must still write the snapshot.
        std::mem::forget(recorder);
    });
    let trace = only_snapshot(&sandbox, "workload::outer` took");
    assert_eq!(trace.complete("outer"), 101);
    assert_eq!(trace.calls("leaf").iter().filter(|call| call.thread == "other").count(), 3);
}

#[test]
fn a_call_that_never_returns_gets_one_snapshot() {
    let sandbox = Sandbox::run(|| {
        let _recorder = armed(|it| it.slow_call("outer", LIMIT).min_interval(Duration::ZERO));
        std::thread::spawn(|| {
            outer(|| {
                loop {
                    inner(|| sleep_ms(1));
                }
            })
        });
        wait_for_a_snapshot();
        // Several rounds of the watchdog, in which no second snapshot may come.
        sleep_ms(400);
    });
    let call = only_snapshot(&sandbox, "outer` has not returned").call("outer");
    assert!(call.cut == Some(Cut::End) && call.duration > LIMIT);
}

#[xray]
async fn two_polls() {
    tokio::task::yield_now().await;
}

fn poll(call: std::pin::Pin<&mut impl Future>) {
    let _ = call.poll(&mut Context::from_waker(Waker::noop()));
}

#[test]
fn an_async_call_is_slow_by_its_elapsed_time() {
    let sandbox = Sandbox::run(|| {
        let _recorder = armed(|it| it.slow_call("two_polls", LIMIT));
        for (wait, most) in [(0, LIMIT), (220, OVERDUE)] {
            faster_than(most, || {
                let mut call = pin!(two_polls());
                poll(call.as_mut());
                sleep_ms(wait);
                poll(call);
            });
        }
    });
    assert_eq!(only_snapshot(&sandbox, "two_polls` took").async_calls("two_polls").len(), 2);
}

#[test]
fn an_async_call_that_is_never_polled_again_gets_a_snapshot() {
    let sandbox = Sandbox::run(|| {
        let _recorder = armed(|it| it.slow_call("two_polls", LIMIT));
        let mut call = Box::pin(two_polls());
        poll(call.as_mut());
        wait_for_a_snapshot();
        std::mem::forget(call);
    });
    assert!(
        !only_snapshot(&sandbox, "two_polls` has not returned").async_calls("two_polls")[0]
            .is_complete()
    );
}

#[test]
fn a_panic_is_snapshot_before_it_unwinds_and_the_earlier_hook_still_runs() {
    static HOOKED: AtomicU32 = AtomicU32::new(0);
    let sandbox = Sandbox::run(|| {
        std::panic::set_hook(Box::new(|_| _ = HOOKED.fetch_add(1, SeqCst)));
        let recorder = armed(|it| it.panic().min_interval(Duration::ZERO));
        let fail =
            || assert!(std::panic::catch_unwind(|| outer(|| panic!("out of {}", "luck"))).is_err());
        fail();
        drop(recorder);
        fail();
        assert_eq!(HOOKED.load(SeqCst), 2);

        std::panic::set_hook(Box::new(|_| ()));
        let _again = Recorder::flight().triggers(Triggers::new("again").panic()).start().unwrap();
        fail();
        assert_eq!(std::fs::read_dir("again").unwrap().count(), 1);
    });
    assert_eq!(only_snapshot(&sandbox, "out of luck").call("outer").cut, Some(Cut::End));
}

#[test]
fn a_crash_log_has_the_open_calls_needs_no_allocator_and_leaves_the_ending_as_it_was() {
    let sandbox = Sandbox::new(|| {
        let ending = std::env::var("ENDING").unwrap();
        let _recorder = armed(Triggers::crash);
        on_thread("ended", || leaves(50_000));
        // A thread allocates while it starts.
        wait_until_asleep(std::process::id(), "xray-triggers");
        outer(|| {
            HEAP_IS_BROKEN.store(ending != "overflow", SeqCst);
            match ending.as_str() {
                "abort" => std::process::abort(),
                // SAFETY: these fault, and nothing runs after that.
                "fault" => unsafe { std::arch::asm!("mov byte ptr [0], 0") },
                // SAFETY: as above.
                "illegal" => unsafe { std::arch::asm!("ud2") },
                _ => recurse(usize::MAX, &mut || ()),
            }
        });
    });
    for (ending, signal, name) in [
        ("abort", libc::SIGABRT, "SIGABRT"),
        ("fault", libc::SIGSEGV, "SIGSEGV"),
        ("illegal", libc::SIGILL, "SIGILL"),
        ("overflow", libc::SIGABRT, "SIGSEGV"),
    ] {
        let sandbox = sandbox.anew();
        let output = sandbox.command(&[]).env("ENDING", ending).output().unwrap();
        assert_eq!(
            output.status.signal(),
            Some(signal),
            "{ending}: {} {}",
            output.status,
            stderr(&output)
        );
        assert_eq!(stderr(&output).contains("has overflowed its stack"), ending == "overflow");
        let trace = only_snapshot(&sandbox, name);
        assert_eq!(trace.call("outer").cut, Some(Cut::End));
        assert_eq!(trace.cuts("recurse").len() > 1_000, ending == "overflow");
    }
}

#[test]
fn a_forked_child_asks_record_for_its_log_without_the_allocator() {
    let sandbox = Sandbox::new(|| {
        let mut status = -1;
        // SAFETY: the child needs no other thread, and `status` is valid for writes.
        unsafe {
            if libc::fork() == 0 {
                HEAP_IS_BROKEN.store(true, SeqCst);
                leaves(5);
                libc::_exit(0);
            }
            libc::wait(&mut status);
        }
        assert_eq!(status, 0);
    });
    xray_tests::succeed(&mut sandbox.record(&[]));
    assert_eq!(sandbox.traces().map(|trace| trace.complete("leaf")).sum::<usize>(), 5);
}

#[test]
fn a_chosen_signal_takes_a_snapshot_and_reaches_its_earlier_handler() {
    static HANDLED: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: i32) {
        // Too large for the alternate signal stack.
        std::hint::black_box([0_u8; 100_000]);
        HANDLED.fetch_add(1, SeqCst);
    }
    // SAFETY: `raise` takes no pointer.
    let raise = |signal| unsafe { libc::raise(signal) };
    let sandbox = Sandbox::new(|| {
        // SAFETY: the handler only counts.
        unsafe { libc::signal(libc::SIGUSR1, count as *const () as usize) };
        assert!(
            Recorder::flight().triggers(Triggers::new(".").signal(libc::SIGKILL)).start().is_err()
        );
        let recorder = armed(|it| it.signal(libc::SIGUSR1).signal(libc::SIGUSR2));
        leaves(4);
        raise(libc::SIGUSR1);
        raise(libc::SIGUSR2);
        drop(recorder);
        raise(libc::SIGUSR1);
        assert_eq!(HANDLED.load(SeqCst), 2);
        raise(libc::SIGUSR2);
    });
    assert_eq!(sandbox.command(&[]).output().unwrap().status.signal(), Some(libc::SIGUSR2));
    assert_eq!(only_snapshot(&sandbox, "got SIGUSR").complete("leaf"), 4);
}

#[test]
fn triggers_obey_min_interval_and_max_bytes_and_overwrite_nothing() {
    let sandbox = Sandbox::run(|| {
        let interval = Duration::from_millis(500);
        let recorder = armed(|it| it.min_interval(interval));
        let [first, too_soon @ ..] = faster_than(interval, || {
            ["first", "too soon", "too soon"].map(|reason| recorder.trigger(reason).unwrap())
        });
        assert_eq!(too_soon, [None, None]);
        std::thread::sleep(interval);
        recorder.trigger("second").unwrap().unwrap();
        drop(recorder);

        let max_bytes = 5 * first.unwrap().metadata().unwrap().len() / 2;
        let later = armed(|it| it.min_interval(Duration::ZERO).max_bytes(max_bytes));
        assert!(later.trigger("third").unwrap().unwrap().to_str().unwrap().ends_with(".3.xray"));
        assert!(matches!(later.trigger("fourth"), Err(Error::SnapshotsFull { .. })));
    });
    let remarks = sandbox.traces().map(|trace| String::from_iter(trace.log.remarks()));
    let second = "second; the limits had passed over 2 more since the one before";
    assert_eq!(
        Vec::from_iter(remarks),
        ["first", second, "third"].map(|it| format!("snapshot taken because {it}"))
    );
}
