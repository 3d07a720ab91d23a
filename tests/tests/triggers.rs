//! A flight recorder takes snapshots by itself.

use std::ffi::c_void;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::time::Duration;

use xray_fmt::Cut;
use xray_rt::{Error, Recorder, Triggers, xray};
use xray_tests::signals::*;
use xray_tests::snapshots::*;
use xray_tests::workload::*;
use xray_tests::{Sandbox, Trace, faster_than, wait_until_asleep};

xray_tests::llvm_judges_every_log!();

const LIMIT: Duration = Duration::from_millis(200);
/// A call that is open for this long is reported as one that has not returned.
const OVERDUE: Duration = Duration::from_millis(700);

#[global_allocator]
static HEAP: BreakableHeap = BreakableHeap;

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
        wait_for_snapshots(1);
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
        wait_for_snapshots(1);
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
fn a_forked_child_asks_record_for_its_log_without_the_allocator() {
    let sandbox = Sandbox::new(|| {
        let mut status = -1;
        // SAFETY: the child needs no other thread, and `status` is valid for writes.
        unsafe {
            if libc::fork() == 0 {
                break_heap();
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
        std::thread::sleep(2 * interval);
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

#[test]
fn a_call_far_slower_than_the_last_one_saved_gets_past_min_interval() {
    let sandbox = Sandbox::run(|| {
        let limit = Duration::from_millis(10);
        let _recorder = armed(|it| it.slow_call("outer", limit).min_interval(Duration::MAX));
        faster_than(Duration::from_millis(100), || outer(|| sleep_ms(50)));
        wait_for_snapshots(1);
        faster_than(Duration::from_millis(140), || outer(|| sleep_ms(60)));
        faster_than(Duration::from_millis(500), || outer(|| sleep_ms(310)));
    });
    let traces = Vec::from_iter(sandbox.traces());
    assert_eq!(Vec::from_iter(traces.iter().map(|trace| trace.complete("outer")))[1..], [3]);
    assert!(String::from_iter(traces[1].log.remarks()).contains("passed over 1 more"));
}

#[test]
fn a_call_is_overdue_only_for_the_triggers_whose_own_limit_it_has_passed() {
    Sandbox::run(|| {
        let patient = Triggers::new("patient").slow_call("outer", Duration::from_secs(3600));
        let patient = Recorder::flight().triggers(patient).start().unwrap();
        let _strict = armed(|it| it.slow_call("outer", LIMIT));
        outer(|| wait_for_snapshots(2));
        drop(patient);
        assert_eq!(std::fs::read_dir("patient").unwrap().count(), 0);
    });
}

#[test]
fn no_signal_or_slow_call_is_missed_while_other_triggers_come_and_go() {
    Sandbox::run(|| {
        let watching = |triggers: Triggers| {
            let triggers = triggers.slow_call("outer", Duration::from_nanos(1));
            triggers.signal(libc::SIGUSR1).min_interval(Duration::MAX)
        };
        let (recorder, provoked) = (armed(watching), AtomicUsize::new(0));
        let provoke = || {
            raise(libc::SIGUSR1);
            outer(|| ());
            provoked.fetch_add(2, SeqCst);
        };
        let others = || Recorder::flight().triggers(watching(Triggers::new("others"))).start();
        while_busy(1, provoke, || (0..100).for_each(|_| drop(others().unwrap())));
        recorder.trigger("this counts the rest").unwrap();
        drop(recorder);

        // Each has either got a snapshot or been counted in one.
        let snapshots = std::fs::read_dir(".").unwrap().map(|entry| entry.unwrap().path());
        let accounted_for = snapshots.filter(|path| path.is_file()).map(|path| {
            let remarks = String::from_iter(Trace::without_program(&path).log.remarks());
            let count = remarks.split_once("passed over ").and_then(|it| it.1.split_once(' '));
            1 + count.map_or(0, |it| it.0.parse::<usize>().unwrap())
        });
        assert_eq!(accounted_for.sum::<usize>(), provoked.into_inner() + 1);
    });
}

#[test]
fn a_daemon_that_handles_a_trigger_signal_later_survives_it_and_can_arm_it_again() {
    static FOUND: AtomicUsize = AtomicUsize::new(0);
    static RELOADS: AtomicU32 = AtomicU32::new(0);
    /// Calls the handler that it found, as tokio's does.
    extern "C" fn reload(signal: i32, info: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the handler that was found is the trigger's, and has this type.
        unsafe { std::mem::transmute::<usize, Handler>(FOUND.load(SeqCst))(signal, info, context) };
        RELOADS.fetch_add(1, SeqCst);
    }
    extern "C" fn replace(_: i32, _: *mut libc::siginfo_t, _: *mut c_void) {}
    let sandbox = Sandbox::run(|| {
        let recorder = armed(|it| it.signal(libc::SIGHUP));
        FOUND.store(set_handler(libc::SIGHUP, reload, 0, &[]).sa_sigaction, SeqCst);
        drop(recorder);
        raise(libc::SIGHUP);
        assert_eq!(RELOADS.load(SeqCst), 1);

        set_handler(libc::SIGHUP, replace, 0, &[]);
        let _recorder = armed(|it| it.signal(libc::SIGHUP));
        raise(libc::SIGHUP);
    });
    only_snapshot(&sandbox, "got SIGHUP");
}

#[test]
fn a_handler_may_end_the_program_by_raising_a_trigger_signal_again() {
    extern "C" fn shut_down(signal: i32, _: *mut libc::siginfo_t, _: *mut c_void) {
        reset(signal);
        raise(signal);
    }
    let sandbox = Sandbox::new(|| {
        set_handler(libc::SIGTERM, shut_down, 0, &[]);
        let _recorder = armed(|it| it.signal(libc::SIGTERM));
        leaves(4);
        raise(libc::SIGTERM);
    });
    assert_eq!(sandbox.command(&[]).output().unwrap().status.signal(), Some(libc::SIGTERM));
    assert_eq!(only_snapshot(&sandbox, "got SIGTERM").complete("leaf"), 4);
}

#[test]
fn the_workers_of_a_pre_fork_server_share_max_bytes_even_if_they_crash_together() {
    const WORKERS: usize = 8;
    let sandbox = Sandbox::new(|| {
        let is_crash = std::env::var_os("CRASH").is_some();
        let (mut ready, to_parent) = std::io::pipe().unwrap();
        let (start, mut to_workers) = std::io::pipe().unwrap();
        let _parents = armed(Triggers::crash);
        let work = || {
            let recorder = armed(|it| it.crash().max_bytes(1));
            leaves(50_000);
            (&to_parent).write_all(&[0]).and_then(|()| (&start).read_exact(&mut [0])).unwrap();
            if is_crash {
                std::process::abort();
            }
            let _ = recorder.trigger("all at once");
        };
        wait_for_trigger_threads();
        let workers = [(); WORKERS].map(|()| fork(work));
        ready
            .read_exact(&mut [0; WORKERS])
            .and_then(|()| to_workers.write_all(&[0; WORKERS]))
            .unwrap();
        for worker in workers {
            // SAFETY: no status is asked for.
            unsafe { libc::waitpid(worker, std::ptr::null_mut(), 0) };
        }
    });
    for (variable, reason) in [("CRASH", "SIGABRT"), ("ASK", "all at once")] {
        let sandbox = sandbox.anew();
        sandbox.succeed(sandbox.command(&[]).env(variable, ""));
        assert_eq!(only_snapshot(&sandbox, reason).complete("leaf"), 50_000);
    }
}

#[test]
fn max_bytes_counts_what_others_have_added_since_the_last_snapshot() {
    Sandbox::run(|| {
        let max_bytes = 1 << 20;
        let recorder = armed(|it| it.min_interval(Duration::ZERO).max_bytes(max_bytes));
        let others = recorder.trigger("first").unwrap().unwrap().with_extension("other.xray");
        std::fs::File::create(others).unwrap().set_len(max_bytes).unwrap();
        assert!(matches!(recorder.trigger("second"), Err(Error::SnapshotsFull { .. })));
    });
}

#[test]
fn a_slow_calls_snapshot_is_of_the_moment_that_it_ended_however_late_it_is_written() {
    let sandbox = Sandbox::run(|| {
        let _recorder =
            armed(|it| it.slow_call("outer", Duration::from_millis(1)).signal(libc::SIGUSR1));
        // The triggers' thread is kept busy with an earlier snapshot, which waits for the directory.
        let directory = std::fs::File::open(".").unwrap();
        directory.lock().unwrap();
        raise(libc::SIGUSR1);
        wait_until_asleep(std::process::id(), "xray-triggers");
        faster_than(Duration::from_millis(500), || outer(|| inner(|| sleep_ms(2))));
        leaves(500_000);
    });
    let trace = sandbox.traces().nth(1).unwrap();
    assert_eq!(["outer", "inner", "leaf"].map(|name| trace.calls(name).len()), [1, 1, 0]);
}

#[test]
fn a_slow_call_that_gets_no_snapshot_keeps_no_blocks() {
    const HISTORY: usize = 8 << 20;
    Sandbox::run(|| {
        let triggers = Triggers::new(".").slow_call("outer", Duration::from_nanos(1)).max_bytes(0);
        let _recorder = Recorder::flight().memory(2 * HISTORY).triggers(triggers).start().unwrap();
        let overwrite_history = || leaves(HISTORY as u64 / 10);
        overwrite_history();
        let before = resident_bytes();
        // The directory refuses the first, and the rate limit the others.
        outer(|| sleep_ms(1));
        (0..1_000).for_each(|_| outer(|| ()));
        wait_until_asleep(std::process::id(), "xray-triggers");
        overwrite_history();
        // Others would have taken the place of pinned blocks.
        assert!(resident_bytes() < before + HISTORY / 2);
    });
}

#[test]
#[ignore = "needs root, to give a file to another user"]
fn another_users_file_does_not_count_towards_max_bytes() {
    Sandbox::run(|| {
        let recorder = armed(|it| it.min_interval(Duration::ZERO).max_bytes(1 << 20));
        let others = recorder.trigger("first").unwrap().unwrap().with_extension("other.xray");
        std::fs::File::create(&others).unwrap().set_len(1 << 20).unwrap();
        std::os::unix::fs::chown(&others, Some(12_345), None).unwrap();
        recorder.trigger("second").unwrap().unwrap();
        std::fs::remove_file(others).unwrap();
    });
}
