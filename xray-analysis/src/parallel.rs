//! Shares a list of jobs among the cores.

use std::sync::atomic::{AtomicUsize, Ordering};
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
pub(crate) fn share<J: Sync, S: Send, E: Send>(
    jobs: &[J],
    workers: usize,
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &J) -> Result<(), E> + Sync,
) -> Result<Vec<S>, E> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut state = start();
        while let Some(job) = jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
            work(&mut state, job).inspect_err(|_| next.store(jobs.len(), Ordering::Relaxed))?;
        }
        Ok(state)
    };
    thread::scope(|scope| {
        let others: Vec<_> = (1..workers.min(jobs.len())).map(|_| scope.spawn(worker)).collect();
        let own = worker();
        let others = others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        [own].into_iter().chain(others).collect()
    })
}
