//! What each function has cost lately, and the choice of those to drop.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use xray_buffers::CallSample;

/// The samples from one review to the next.
pub const ROUND: usize = 32;
/// A function with fewer recent calls is never dropped: it may have been sampled by chance.
const LEAST_CALLS: u64 = 256;
/// One round drops only the functions whose score is at least this share of the highest. The next
/// round shows whether that was enough.
const LEAST_SHARE_OF_HIGHEST: f32 = 0.25;

#[derive(Default)]
pub struct Tally {
    /// These two are estimates, and halve each second.
    pub calls: AtomicU64,
    ticks: AtomicU64,
    pub is_droppable: AtomicBool,
    pub is_dropped: AtomicBool,
    /// It was restored within the last second.
    pub is_on_trial: AtomicBool,
    pub times_dropped: AtomicU32,
    /// When to try it again.
    pub retry_at: AtomicU64,
}

impl Tally {
    pub fn add(&self, sample: CallSample) {
        self.calls.fetch_add(sample.calls, Relaxed);
        self.ticks.fetch_add(sample.ticks, Relaxed);
    }

    /// Divides the estimates by 2 to the power of `halvings`.
    pub fn age(&self, halvings: u32) {
        for count in [&self.calls, &self.ticks] {
            count.store(count.load(Relaxed).unbounded_shr(halvings), Relaxed);
        }
    }

    pub fn forget(&self) {
        self.age(u64::BITS);
        self.times_dropped.store(0, Relaxed);
        self.is_on_trial.store(false, Relaxed);
    }

    pub fn is_candidate(&self) -> bool {
        self.is_droppable.load(Relaxed) && !self.is_dropped.load(Relaxed)
    }

    /// The calls, weighted by the tracer's share of their mean time. So a function that is slow, or
    /// sometimes slow, goes after one that is always quick.
    fn score(&self, ticks_per_call: u64) -> f32 {
        let calls = self.calls.load(Relaxed);
        if calls < LEAST_CALLS || !self.is_candidate() {
            return 0.0;
        }
        let cost = (calls * ticks_per_call) as f32;
        calls as f32 * cost / (cost + self.ticks.load(Relaxed) as f32)
    }
}

/// Picks the functions to drop so that about the share `excess` of the `recent` samples would go.
pub fn choose<'a>(
    recent: &'a mut [usize; ROUND],
    tallies: &[Tally],
    ticks_per_call: u64,
    excess: f32,
) -> &'a [usize] {
    // Other threads go on counting, and a sort needs keys that stay as they are.
    recent.sort_unstable();
    let mut ranked = [(0.0, 0, 0); ROUND];
    for (rank, samples) in ranked.iter_mut().zip(recent.chunk_by(usize::eq)) {
        *rank = (tallies[samples[0]].score(ticks_per_call), samples[0], samples.len());
    }
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let (mut count, mut removed) = (0, 0);
    for (score, id, samples) in ranked {
        if score <= ranked[0].0 * LEAST_SHARE_OF_HIGHEST || removed as f32 >= excess * ROUND as f32
        {
            break;
        }
        recent[count] = id;
        (count, removed) = (count + 1, removed + samples);
    }
    &recent[..count]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each function has its calls and their mean ticks, and an equal part of the recent samples.
    fn chosen(functions: &[(u64, u64)], excess: f32) -> Vec<usize> {
        let tally = |&(calls, mean): &(u64, u64)| {
            let tally = Tally { is_droppable: true.into(), ..Tally::default() };
            tally.add(CallSample { calls, ticks: calls * mean });
            tally
        };
        let tallies = Vec::from_iter(functions.iter().map(tally));
        choose(&mut std::array::from_fn(|at| at % functions.len()), &tallies, 100, excess).to_vec()
    }

    #[test]
    fn the_most_called_go_first_and_no_more_than_the_excess_needs() {
        let functions = [(6_000, 10), (9_000, 10), (8_000, 10), (7_000, 10)];
        assert_eq!(chosen(&functions, 0.4), [1, 2]);
        assert_eq!(chosen(&functions, 0.0), []);
    }

    #[test]
    fn a_function_that_is_sometimes_slow_outlasts_one_that_is_called_less_and_always_quick() {
        assert_eq!(chosen(&[(9_000, 5_000), (3_000, 10)], 1.0), [1]);
        assert_eq!(chosen(&[(9_000, 5_000)], 1.0), [0]);
    }

    #[test]
    fn a_quick_function_that_runs_seldom_stays() {
        assert_eq!(chosen(&[(64, 1), (128, 1)], 1.0), []);
    }
}
