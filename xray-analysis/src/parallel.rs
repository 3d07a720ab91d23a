//! Shares a list of jobs among the cores. One worker runs on the caller's thread, so a small log
//! does not pay for starting a pool.

use std::sync::{Mutex, PoisonError};
use std::thread;

use rayon::prelude::*;

/// Below this, starting a thread costs more than it saves.
const BYTES_PER_WORKER: u64 = 1 << 20;
/// Each worker has tables of its own, so memory grows with their number.
const MAX_WORKERS: usize = 8;

/// How many workers are worth starting for this much log.
pub(crate) fn workers_for(bytes: u64) -> usize {
    match bytes / BYTES_PER_WORKER {
        0 | 1 => 1,
        worth => {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            cores.min(MAX_WORKERS).min(worth as usize)
        }
    }
}

/// Gives each job to `work`, with the state of whichever worker is free, and returns the states.
/// There is at least one, and no more than `workers`.
pub(crate) fn share<J, S: Send, E: Send>(
    jobs: impl ExactSizeIterator<Item = J> + Send,
    workers: usize,
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, J) -> Result<(), E> + Sync,
) -> Result<Vec<S>, E> {
    let (workers, jobs) = (workers.min(jobs.len()), Mutex::new(jobs));
    let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let worker = |_| {
        let mut state = start();
        std::iter::from_fn(next).try_for_each(|job| work(&mut state, job)).map(|()| state)
    };
    if workers > 1 {
        (0..workers).into_par_iter().map(worker).collect()
    } else {
        Ok(vec![worker(0)?])
    }
}

/// The results of `work` on chunks of `items`, in their order.
pub(crate) fn map_chunks<T: Send, R: Send>(
    items: &mut [T],
    workers: usize,
    work: impl Fn(&mut [T]) -> R + Sync,
) -> Vec<R> {
    // More chunks than workers even out items of unlike cost.
    let size = items.len().div_ceil(4 * workers).max(1);
    if workers > 1 { items.par_chunks_mut(size).map(&work).collect() } else { vec![work(items)] }
}
