//! Shares a list of jobs among the cores.

use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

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
/// There is at least one.
pub(crate) fn share<J, S: Send, E: Send>(
    jobs: impl ExactSizeIterator<Item = J> + Send,
    workers: usize,
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, J) -> Result<(), E> + Sync,
) -> Result<Vec<S>, E> {
    let (workers, jobs) = (workers.min(jobs.len()), Mutex::new(jobs));
    let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let worker = || {
        let mut state = start();
        std::iter::from_fn(next).try_for_each(|job| work(&mut state, job)).map(|()| state)
    };
    thread::scope(|scope| {
        let others: Vec<_> = (1..workers).map(|_| scope.spawn(worker)).collect();
        let own = worker();
        let join = |other: thread::ScopedJoinHandle<'_, _>| {
            other.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
        };
        [own].into_iter().chain(others.into_iter().map(join)).collect()
    })
}

/// The results of `work` on stretches of `items`, in their order.
pub(crate) fn map_chunks<T: Send, R: Send>(
    items: &mut [T],
    workers: usize,
    work: impl Fn(&mut [T]) -> R + Sync,
) -> Vec<R> {
    // More chunks than workers even out items of unlike cost.
    let chunks = items.chunks_mut(items.len().div_ceil(4 * workers).max(1)).enumerate();
    let Ok(results) = share(chunks, workers, Vec::new, |results, (place, chunk)| {
        results.push((place, work(chunk)));
        Ok::<_, std::convert::Infallible>(())
    });
    let mut results: Vec<_> = results.into_iter().flatten().collect();
    results.sort_by_key(|&(place, _)| place);
    results.into_iter().map(|(_, result)| result).collect()
}
