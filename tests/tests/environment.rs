//! Under a mode that the environment has started, no process of a family goes missing in silence.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use xray_tests::workload::*;
use xray_tests::{Sandbox, Trace, stderr, succeed, xray_command};

const MODES: [&str; 2] = ["xray-basic", "xray-fdr"];

/// An allocator with a lock, under which it makes one traced call when `IS_TRACED` is set.
struct Heap(Mutex<()>);

static IS_TRACED: AtomicBool = AtomicBool::new(false);

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let _lock = IS_LOCKING.load(SeqCst).then(|| self.0.lock());
        IS_TRACED.swap(false, SeqCst).then(|| inner(|| ()));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Set only in a forked child, which could otherwise inherit the lock from another thread.
static IS_LOCKING: AtomicBool = AtomicBool::new(false);

#[global_allocator]
static HEAP: Heap = Heap(Mutex::new(()));

fn in_mode(mut command: Command, mode: &str, options: &str) -> Command {
    command.env("XRAY_OPTIONS", format!("patch_premain=true xray_mode={mode}"));
    command.env("XRAY_BASIC_OPTIONS", options).env("XRAY_FDR_OPTIONS", options);
    command
}

fn logs(sandbox: &Sandbox) -> Vec<Trace> {
    let entries = sandbox.path("").read_dir().unwrap();
    entries.map(|entry| sandbox.trace(entry.unwrap().path())).collect()
}

/// For each log that has any, the calls of `leaf`.
fn calls_in_each_log(sandbox: &Sandbox) -> Vec<usize> {
    let with_calls = logs(sandbox).into_iter().filter(|it| it.log.called_functions() > 0);
    let mut calls = Vec::from_iter(with_calls.map(|trace| trace.complete("leaf")));
    calls.sort_unstable();
    calls
}

/// This test's program again, with `IS_SECOND` set.
fn second_program() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(std::env::args().skip(1)).env("IS_SECOND", "");
    command
}

fn is_second() -> bool {
    std::env::var_os("IS_SECOND").is_some()
}

#[test]
fn workers_daemons_and_spawned_programs_get_logs_of_their_own() {
    let sandbox = Sandbox::new(|| {
        if is_second() {
            return leaves(5);
        }
        leaves(1);
        join(fork(|| ()));
        join(fork(|| {
            std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| leaves(10))));
        }));
        join(fork(|| {
            std::env::set_current_dir("/").unwrap();
            leaves(2);
            join(fork(|| leaves(3)));
        }));
        succeed(&mut second_program());
    });
    for (mode, options) in MODES.into_iter().flat_map(|it| [(it, ""), (it, "path=run.xray")]) {
        let sandbox = sandbox.anew();
        let output = succeed(&mut in_mode(sandbox.command(&[]), mode, options));
        assert_eq!(calls_in_each_log(&sandbox), [1, 2, 3, 5, 40], "{mode} {options}");
        assert_eq!((logs(&sandbox).len(), stderr(&output)), (5, String::new()));
        assert!(options.is_empty() || sandbox.trace("run.xray").complete("leaf") == 1);
    }
}

#[test]
fn a_process_that_ends_by_exec_or_at_once_leaves_a_log_that_says_what_it_lacks() {
    let sandbox = Sandbox::new(|| {
        if is_second() {
            return leaves(5);
        }
        join(fork(|| {
            leaves(1);
            // SAFETY: `_exit` has no preconditions.
            unsafe { libc::_exit(0) }
        }));
        leaves(1);
        panic!("{}", second_program().exec());
    });
    for (mode, options) in MODES.into_iter().flat_map(|it| [(it, ""), (it, "path=run.xray")]) {
        let sandbox = sandbox.anew();
        succeed(&mut in_mode(sandbox.command(&[]), mode, options));
        let logs = logs(&sandbox);
        let with_notice = logs.iter().filter(|it| !it.log.sources()[0].notices().is_empty());
        assert_eq!((logs.len(), with_notice.count()), (3, 2), "{mode} {options}");
        assert_eq!(calls_in_each_log(&sandbox).last(), Some(&5));
    }
}

#[test]
fn a_flight_recorder_with_no_records_leaves_an_earlier_log_alone() {
    let sandbox = Sandbox::new(|| ());
    fs::write(sandbox.path("run.xray"), "earlier").unwrap();
    let output = succeed(&mut in_mode(sandbox.command(&[]), "xray-fdr", "path=run.xray"));
    assert!(stderr(&output).contains("run.xray as it was"));
    assert_eq!(fs::read(sandbox.path("run.xray")).unwrap(), b"earlier");
}

#[test]
fn a_child_whose_first_traced_call_holds_the_allocators_lock_runs_on() {
    let sandbox = Sandbox::new(|| {
        join(fork(|| {
            IS_LOCKING.store(true, SeqCst);
            IS_TRACED.store(true, SeqCst);
            std::hint::black_box(Box::new(0));
        }));
    });
    let output = succeed(&mut in_mode(sandbox.command(&[]), "xray-fdr", ""));
    assert!(stderr(&output).contains("lacks its first calls"));
}

#[test]
fn a_child_is_recorded_by_record_and_by_a_mode_at_once() {
    let sandbox = Sandbox::new(|| {
        leaves(1);
        join(fork(|| leaves(2)));
    });
    succeed(&mut in_mode(sandbox.command(&[xray_command(), "record"]), "xray-basic", ""));
    assert_eq!(calls_in_each_log(&sandbox), [1, 1, 2, 2]);
}

#[test]
#[ignore = "needs root, to change user"]
fn a_service_that_drops_its_privileges_still_writes_its_log() {
    let sandbox = Sandbox::new(|| {
        // Not in the test's own process: `setuid` signals its main thread, whose signal stack `std`
        // frees when another thread calls `exit`.
        join(fork(|| {
            leaves(1);
            // SAFETY: this takes no pointer.
            assert_eq!(unsafe { libc::setuid(12_345) }, 0);
            leaves(2);
        }));
    });
    for (mode, options) in MODES.into_iter().flat_map(|it| [(it, ""), (it, "path=run.xray")]) {
        let sandbox = sandbox.anew();
        succeed(Command::new("chmod").arg("1777").arg(sandbox.path("")));
        succeed(&mut in_mode(sandbox.command(&[]), mode, options));
        assert_eq!(calls_in_each_log(&sandbox), [3], "{mode} {options}");
    }
}
