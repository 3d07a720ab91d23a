//! Tracing works at scale, and in signal handlers, destructors and forked children.

use std::sync::Barrier;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst};

use xray_fmt::{Cut, Loss};
use xray_rt::{Error, Recorder, patch, unpatch, xray_custom_event};
use xray_tests::workload::*;
use xray_tests::{Sandbox, succeed, wait_until};

xray_tests::llvm_judges_every_log!();

const MIB: usize = 1 << 20;

static CLOCK_LAG: AtomicI64 = AtomicI64::new(0);

/// Replaces the C library's `clock_gettime`, so that a test can set the clock back.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> i32 {
    // SAFETY: the caller gives a `time` that is valid for writes.
    unsafe {
        let result = libc::syscall(libc::SYS_clock_gettime, clock, time);
        (*time).tv_sec -= CLOCK_LAG.load(SeqCst);
        result as i32
    }
}

#[test]
fn a_hundred_thousand_toggles_under_busy_threads_leave_results_and_logs_right() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::flight().memory(2 * MIB).start().unwrap();
        while_busy(
            2,
            || outer(|| leaves(3)),
            || {
                for round in 0..10 {
                    (0..5_000).for_each(|_| unpatch().and_then(|()| patch()).unwrap());
                    recorder.snapshot(format!("{round}.xray")).unwrap();
                }
            },
        );
    });
    assert!(sandbox.traces().map(|trace| trace.assert_each_holds("outer", 3)).sum::<usize>() > 0);
}

#[test]
fn a_thousand_snapshots_under_busy_threads_have_no_torn_or_repeated_record() {
    let sandbox = Sandbox::run(|| {
        let (recorder, next) =
            (Recorder::flight().memory(MIB / 2).start().unwrap(), AtomicU64::new(0));
        let step = || {
            let number = next.fetch_add(1, SeqCst);
            let copies = &[number.to_le_bytes(); 40].concat()[..15 + 8 * (number as usize % 38)];
            recurse(1 + number as usize % 3, &mut || xray_custom_event!(copies));
        };
        while_busy(2, step, || {
            for number in 0..1_000 {
                // A snapshot that is preempted as it starts can find its records overwritten.
                wait_until("a snapshot has records", || {
                    recorder.snapshot(format!("{number}.xray")).unwrap().records > 100
                });
            }
        });
    });
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 1_000);
    for trace in sandbox.traces() {
        let mut numbers = std::collections::HashSet::new();
        for (payload, _) in trace.events() {
            let number = u64::from_le_bytes(*payload.first_chunk().unwrap());
            assert_eq!(payload, number.to_le_bytes().repeat(40)[..15 + 8 * (number as usize % 38)]);
            assert!(numbers.insert(number), "event {number} is repeated");
        }
        assert!(!numbers.is_empty());
    }
}

/// Runs `work` under a flight recorder, which must use at most `memory` and free it when
/// dropped. The threads may keep `thread_memory` more.
fn within_memory(memory: usize, thread_memory: usize, work: impl FnOnce(&Recorder)) {
    let before = resident_bytes();
    let recorder = Recorder::flight().memory(memory).start().unwrap();
    work(&recorder);
    let grown = || resident_bytes().saturating_sub(before);
    assert!(grown() < memory + thread_memory + 4 * MIB, "{} MiB", grown() / MIB);
    drop(recorder);
    assert!(grown() < thread_memory + 4 * MIB, "{} MiB afterwards", grown() / MIB);
}

#[test]
fn a_hundred_thousand_short_threads_fit_in_the_memory_and_all_reach_a_stream() {
    let threads = || (0..100_000).for_each(|_| std::thread::spawn(|| leaves(2)).join().unwrap());
    let sandbox = Sandbox::run(|| {
        within_memory(8 * MIB, 0, |recorder| {
            threads();
            on_thread("last", || leaves(1));
            let summary = recorder.snapshot("flight.xray").unwrap();
            assert_eq!(summary.records + summary.lost, 400_002);
        });
        let _recorder = Recorder::stream("stream.xray").start().unwrap();
        threads();
    });
    assert!(sandbox.trace("flight.xray").calls("leaf").iter().any(|call| call.thread == "last"));
    assert_eq!(sandbox.trace("stream.xray").complete("leaf"), 200_000);
}

/// Makes the thread's stack resident. How much of it a record uses depends on the build and the CPU.
#[inline(never)]
fn touch_stack() {
    std::hint::black_box(&mut [1_u8; 64 << 10]);
}

#[test]
fn a_thousand_live_threads_fit_in_the_memory_and_each_keeps_its_recent_calls() {
    let sandbox = Sandbox::run(|| {
        let barrier = Barrier::new(1_001);
        // The main thread starts the recorder, or takes the snapshot, between two waits.
        let meet_twice = || (0..2).for_each(|_| _ = barrier.wait());
        std::thread::scope(|scope| {
            for _ in 0..1_000 {
                scope.spawn(|| {
                    touch_stack();
                    meet_twice();
                    outer(|| {
                        leaves(8_000);
                        meet_twice();
                    });
                });
            }
            barrier.wait();
            // Each thread has the 4 KiB that the manual names.
            let checked = std::panic::catch_unwind(|| {
                within_memory(64 * MIB, 4 * MIB, |recorder| {
                    meet_twice();
                    recorder.snapshot("run.xray").unwrap();
                })
            });
            // A failed check must let the threads go too.
            barrier.wait();
            checked.unwrap();
        });
    });
    let trace = sandbox.trace("run.xray");
    assert_eq!(trace.cuts("outer"), [Cut::End; 1_000]);
    assert!(trace.log.threads().iter().all(|thread| thread.function_records > 3_000));
}

#[test]
fn a_thousand_starts_and_stops_leave_nothing_behind() {
    let sandbox = Sandbox::run(|| {
        let count = |path| std::fs::read_dir(path).unwrap().count();
        let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let cycle = |number| {
            let recorder = if number % 2 == 0 {
                Recorder::flight().start()
            } else {
                Recorder::stream("last.xray").start()
            };
            leaves(2_000);
            recorder.unwrap().finish().unwrap();
        };
        (0..10).for_each(cycle);
        let before = (resident_bytes(), mappings(), count("/proc/self/fd"));
        (0..1_000).for_each(cycle);
        assert!(resident_bytes() < before.0 + 8 * MIB && mappings() < before.1 + 8);
        assert_eq!(count("/proc/self/fd"), before.2);
    });
    assert_eq!(sandbox.trace("last.xray").complete("leaf"), 2_000);
}

#[test]
fn each_call_in_a_signal_handler_is_recorded_or_counted() {
    static SIGNALS: AtomicU64 = AtomicU64::new(0);
    extern "C" fn on_signal(_: i32) {
        inner(|| SIGNALS.fetch_add(1, SeqCst));
    }
    let sandbox = Sandbox::run(|| {
        let _recorder = Recorder::stream("run.xray").start().unwrap();
        // SAFETY: the handler only counts, and this thread outlives the one that signals it.
        let this = unsafe {
            libc::signal(libc::SIGUSR1, on_signal as *const () as usize);
            libc::pthread_self()
        };
        let interrupt = || {
            // SAFETY: as above.
            unsafe { libc::pthread_kill(this, libc::SIGUSR1) };
            std::thread::sleep(std::time::Duration::from_micros(20));
        };
        while_busy(1, interrupt, || leaves(2_000_000));
        std::fs::write("signals", SIGNALS.load(SeqCst).to_string()).unwrap();
    });
    let trace = sandbox.trace("run.xray");
    let signals: u64 = std::fs::read_to_string(sandbox.path("signals")).unwrap().parse().unwrap();
    let lost = trace.log.losses().get(&Loss::Reentered).copied().unwrap_or(0);
    assert_eq!(
        (trace.complete("leaf"), trace.complete("inner") as u64 + lost / 2),
        (2_000_000, signals)
    );
}

#[test]
fn calls_in_thread_local_and_key_destructors_are_recorded() {
    struct Last;
    impl Drop for Last {
        fn drop(&mut self) {
            leaves(1);
        }
    }
    extern "C" fn destroy(_: *mut libc::c_void) {
        leaves(10);
    }
    thread_local!(static LAST: Last = const { Last });
    let trace = Sandbox::streamed(|| {
        let mut key = 0;
        // SAFETY: `key` is valid for writes.
        unsafe { libc::pthread_key_create(&mut key, Some(destroy)) };
        // SAFETY: the destructor does not use the value.
        let set_key = || _ = unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
        on_thread("traced before", || {
            LAST.with(|_| ());
            set_key();
            leaves(100);
        });
        on_thread("traced only then", set_key);
    });
    assert_eq!((trace.complete("leaf"), trace.losses()), (121, vec![]));
}

#[test]
fn recursion_is_kept_to_a_million_deep_and_counted_beyond() {
    let trace = Sandbox::streamed(|| {
        on_thread("deep", || {
            recurse(100_000, &mut || leaves(1));
            recurse((1 << 20) + 5, &mut || ());
            leaves(1);
        });
    });
    assert_eq!(
        (trace.complete("recurse"), trace.losses()),
        (100_000 + (1 << 20), vec![(Loss::TooDeep, 10)])
    );
    assert_eq!(Vec::from_iter(trace.calls("leaf").iter().map(|call| call.depth)), [100_000, 0]);
}

/// Runs `child` in a new process, made by `fork`, and waits for it.
fn in_child(fork: unsafe extern "C" fn() -> i32, child: impl FnOnce()) {
    let mut status = -1;
    // SAFETY: the child needs no other thread, and `status` is valid for writes.
    unsafe {
        match fork() {
            0 => libc::exit(
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).is_err().into(),
            ),
            pid => libc::waitpid(pid, &mut status, 0),
        };
    }
    assert_eq!(status, 0);
}

unsafe extern "C" fn fork_without_hooks() -> i32 {
    // SAFETY: as for `fork`.
    unsafe { libc::syscall(libc::SYS_fork) as i32 }
}

#[test]
fn a_forked_child_leaves_its_parents_log_alone_and_can_start_its_own() {
    let sandbox = Sandbox::run(|| {
        let mut recorder = Recorder::stream("parent.xray").start().ok();
        outer(|| {
            in_child(libc::fork, || {
                leaves(100_000);
                assert!(matches!(recorder.take().unwrap().finish(), Err(Error::Forked)));
                let _own = Recorder::stream("child.xray").start().unwrap();
                leaves(7);
            });
            leaves(3);
        });
    });
    assert_eq!(
        ["parent.xray", "child.xray"].map(|log| sandbox.trace(log).complete("leaf")),
        [3, 7]
    );
    assert_eq!(sandbox.trace("parent.xray").complete("outer"), 1);
}

#[test]
fn under_record_a_forked_child_that_runs_traced_code_gets_its_own_log() {
    let sandbox = Sandbox::new(|| {
        leaves(1);
        in_child(libc::fork, || leaves(5_000));
        in_child(libc::fork, || ());
        in_child(libc::fork, || {
            drop(Recorder::flight().start().unwrap());
            leaves(2_500);
            in_child(libc::fork, || leaves(30));
        });
        in_child(fork_without_hooks, || {
            leaves(9_000);
            // SAFETY: `_exit` has no preconditions.
            unsafe { libc::_exit(0) }
        });
        leaves(1);
    });
    succeed(&mut sandbox.record(&[]));
    let calls =
        std::collections::BTreeSet::from_iter(sandbox.traces().map(|trace| trace.complete("leaf")));
    assert_eq!((sandbox.traces().count(), calls), (4, [2, 30, 2_500, 5_000].into()));
}

#[test]
fn a_clock_that_steps_back_leaves_the_durations_of_later_calls_right() {
    let sandbox = Sandbox::new(|| {
        let _recorder = Recorder::stream("run.xray").start().unwrap();
        outer(|| CLOCK_LAG.store(5, SeqCst));
        inner(|| sleep_ms(20));
        CLOCK_LAG.store(0, SeqCst);
    });
    succeed(sandbox.command(&[]).env("XRAY_CLOCK", "monotonic"));
    let trace = sandbox.trace("run.xray");
    assert!(
        trace.call("outer").duration.as_secs() < 5
            && trace.call("inner").duration.as_millis() >= 20
    );
    assert!(trace.log.remarks().any(|remark| remark.contains("clock jumped back (times: 1)")));
}

#[test]
fn with_nothing_set_the_runtime_has_no_thread_file_or_handler() {
    let workshop = xray_tests::Workshop::default();
    let report = |flags| {
        workshop.rustc(&xray_tests::source("builds/idle.rs"), flags);
        succeed(&mut workshop.command("./idle")).stdout
    };
    assert_eq!(String::from_utf8(report("--cfg traced")), String::from_utf8(report("")));
}

#[test]
fn a_child_that_is_forked_while_the_loader_is_locked_can_record_and_exit() {
    static IS_LOCKED: std::sync::Barrier = std::sync::Barrier::new(2);
    unsafe extern "C" fn stay(_: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> i32 {
        IS_LOCKED.wait();
        IS_LOCKED.wait();
        1
    }
    let sandbox = Sandbox::run(|| {
        Recorder::flight().start().and_then(Recorder::finish).unwrap();
        // SAFETY: the callback uses none of its arguments.
        let holder = std::thread::spawn(|| unsafe {
            libc::dl_iterate_phdr(Some(stay), std::ptr::null_mut())
        });
        IS_LOCKED.wait();
        in_child(libc::fork, || {
            // SAFETY: this takes no pointer. It ends a child that hangs.
            unsafe { libc::alarm(120) };
            let _recorder = Recorder::stream("child.xray").start().unwrap();
            leaves(3);
            std::process::exit(0);
        });
        IS_LOCKED.wait();
        holder.join().unwrap();
    });
    assert_eq!(sandbox.trace("child.xray").complete("leaf"), 3);
}

#[test]
fn a_threads_first_record_does_not_allocate_in_a_program_with_many_keys() {
    Sandbox::run(|| {
        // SAFETY: the key is valid for writes.
        (0..40).for_each(|_| assert_eq!(unsafe { libc::pthread_key_create(&mut 0, None) }, 0));
        let _recorder = Recorder::flight().start().unwrap();
        // SAFETY: this takes no pointer.
        let allocated = || unsafe { libc::mallinfo2() }.uordblks;
        let first_record = move || {
            let before = allocated();
            leaves(1);
            assert_eq!(allocated(), before);
        };
        std::thread::spawn(first_record).join().unwrap();
    });
}
