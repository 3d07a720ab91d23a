//! Picks a sample of a thread's calls, from which the budget learns what each function costs.

use std::sync::atomic::Ordering::Relaxed;

use super::producer::{Ended, Producer};

/// The mean number of exits from one sample to the next.
const MEAN_GAP: u64 = 64;

/// A tail call, which Rust records, costs about as much as this many plain calls.
const TAIL_CALL_WEIGHT: i64 = 4;

/// What one exit stands for.
#[derive(Clone, Copy)]
pub struct CallSample {
    /// An estimate of the function's calls, weighted by their cost.
    pub calls: u64,
    /// An estimate of their time.
    pub ticks: u64,
}

impl Producer {
    /// Counts an exit that Rust has recorded; the trampolines count their own.
    #[inline(always)]
    pub fn sample_exit(&mut self, ended: Ended, is_tail: bool) -> Option<CallSample> {
        self.sample_call(ended, if is_tail { TAIL_CALL_WEIGHT } else { 1 })
    }

    /// Counts the innermost call, if it is making a tail call.
    pub fn sample_tail_call(&mut self) -> Option<CallSample> {
        let started =
            self.calls.frames().last().filter(|call| call.is_in_tail_call())?.entered.load(Relaxed);
        self.sample_call(Ended { started, ticks: self.chain.stamp.ticks }, TAIL_CALL_WEIGHT)
    }

    /// A long call always adds its time, since a sample would miss the rare ones.
    #[inline(always)]
    fn sample_call(&mut self, call: Ended, weight: i64) -> Option<CallSample> {
        self.exits_until_sample -= weight;
        let (is_due, ticks) =
            (self.exits_until_sample < 0, call.ticks.saturating_sub(call.started));
        let is_long = ticks >= self.sampler.period;
        let calls = if is_due { MEAN_GAP } else { 0 };
        if is_due {
            // A fixed gap could meet the same function in every round of a loop.
            let random = call.ticks.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
            self.exits_until_sample = (MEAN_GAP / 2 + random % MEAN_GAP) as i64;
        }
        (is_due || is_long)
            .then_some(CallSample { calls, ticks: if is_long { ticks } else { calls * ticks } })
    }

    /// Whether the trampolines are to leave a sample of the exits to Rust.
    pub fn set_sampling_calls(&mut self, is_on: bool) {
        self.exits_until_sample =
            if is_on { self.exits_until_sample.min(MEAN_GAP as i64) } else { i64::MAX };
    }
}
