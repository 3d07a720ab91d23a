//! Traced functions, and ways to run them, that many tests use.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use xray_rt::xray;

use crate::wait_until;

/// Returns `n + 1`.
#[xray]
#[inline(never)]
pub fn leaf(n: u64) -> u64 {
    black_box(n) + 1
}

/// Calls [`leaf`] this many times.
pub fn leaves(calls: u64) {
    assert_eq!((0..calls).fold(0, |n, _| leaf(n)), calls);
}

/// Runs `work` inside a traced call.
#[xray]
pub fn outer<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// Like [`outer`], for tests that need two names.
#[xray]
pub fn inner<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// Runs `work` inside this many traced calls.
#[xray]
#[inline(never)]
pub fn recurse(depth: usize, work: &mut dyn FnMut()) {
    if depth > 1 { recurse(depth - 1, work) } else { work() }
}

/// Sleeps, as work that takes time. To wait for something, use [`wait_until`].
pub fn sleep_ms(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

/// Runs `work` to its end on a thread with this name and a large stack.
pub fn on_thread(name: &str, work: impl FnOnce() + Send) {
    let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(512 << 20);
    std::thread::scope(|scope| builder.spawn_scoped(scope, work).unwrap().join().unwrap());
}

/// Runs `main` while other threads repeat `step`. Each has done one step before `main` starts.
pub fn while_busy(threads: usize, step: impl Fn() + Sync, main: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (stop, running) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let _stop = Stop(&stop);
        for _ in 0..threads {
            scope.spawn(|| {
                step();
                running.fetch_add(1, SeqCst);
                while !stop.load(SeqCst) {
                    step();
                }
            });
        }
        wait_until("all threads run", || running.load(SeqCst) == threads);
        main();
    });
}

/// The memory that this process has in use, in bytes.
pub fn resident_bytes() -> usize {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    statm.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * 4096
}

/// Forks a child that runs `work` and exits, and returns its pid.
pub fn fork(work: impl FnOnce()) -> i32 {
    // SAFETY: the tests' children need no other thread of their parent's.
    match unsafe { libc::fork() } {
        -1 => panic!("cannot fork: {}", std::io::Error::last_os_error()),
        0 => {
            let has_failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err();
            // SAFETY: `exit` has no preconditions.
            unsafe { libc::exit(has_failed.into()) }
        }
        pid => pid,
    }
}

/// Waits for the child `pid`, which must succeed.
#[track_caller]
pub fn join(pid: i32) {
    let mut status = -1;
    // SAFETY: `status` is valid for writes.
    unsafe { libc::waitpid(pid, &mut status, 0) };
    assert_eq!(status, 0);
}

/// Sends `signal` as `kill` does.
#[track_caller]
pub fn send_signal(pid: i32, signal: i32) {
    // SAFETY: this takes no pointer.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}
