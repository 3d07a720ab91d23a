//! How each case is timed. `twin.cc` does the same in C++.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

/// Calls in a batch, which is long enough to take in many changes of buffer.
pub const BATCH: u64 = 250_000;
/// The first of these fill the buffers, and the quickest counts.
pub const BATCHES: u64 = 40;

/// The body of each function that is timed.
#[inline(always)]
pub fn work(n: u64) -> u64 {
    n.wrapping_mul(3).wrapping_add(1)
}

/// The function with no tracing.
#[inline(never)]
pub fn plain(n: u64) -> u64 {
    work(n)
}

/// Calls `function` this many times.
#[inline(never)]
pub fn repeat(calls: u64, function: fn(u64) -> u64) {
    let function = black_box(function);
    black_box((0..calls).fold(0, |sum: u64, n| sum.wrapping_add(function(n))));
}

/// Nanoseconds a call, in the quickest batch. Threads start each batch together, and it takes as
/// long as the slowest of them.
pub fn nanos_per_call(threads: usize, batch: impl Fn() + Sync) -> f64 {
    nanos_with_pauses(threads, batch, || ())
}

/// The same, with `between` run untimed before each batch.
pub fn nanos_with_pauses(threads: usize, batch: impl Fn() + Sync, between: fn()) -> f64 {
    let barrier = Barrier::new(threads);
    let time_batches = || {
        let time = |_| {
            between();
            barrier.wait();
            let start = Instant::now();
            batch();
            start.elapsed()
        };
        Vec::from_iter((0..BATCHES).map(time))
    };
    let times: Vec<_> = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..threads).map(|_| scope.spawn(time_batches)));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let slowest = |batch| times.iter().map(|times: &Vec<_>| times[batch]).max();
    let quickest = (0..BATCHES as usize).filter_map(slowest).min().unwrap();
    quickest.as_nanos() as f64 / BATCH as f64
}

/// Nanoseconds that `batch` takes a call, beyond those of [`plain`].
pub fn added_nanos(threads: usize, batch: impl Fn() + Sync) -> f64 {
    nanos_per_call(threads, batch) - nanos_per_call(threads, || repeat(BATCH, plain))
}

/// Prints the figure that `measure` gives for the case and number of threads on the command line.
pub fn run_case(measure: impl FnOnce(&str, usize) -> f64) {
    let arguments: Vec<_> = std::env::args().collect();
    println!("{}", measure(&arguments[1], arguments.get(2).map_or(1, |it| it.parse().unwrap())));
}
