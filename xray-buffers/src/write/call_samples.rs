//! Picks a sample of a thread's calls, from which the budget learns what each function costs.

use super::producer::{Ended, Producer};

/// The mean number of exits from one sample to the next.
const MEAN_GAP: u64 = 64;

/// What one exit stands for.
#[derive(Clone, Copy)]
pub struct CallSample {
    /// An estimate of the function's calls.
    pub calls: u64,
    /// An estimate of their time.
    pub ticks: u64,
}

impl Producer {
    /// Counts an exit that Rust has recorded; the trampolines count their own. A long call always
    /// adds its time, since a sample would miss the rare ones.
    #[inline(always)]
    pub fn sample_call(&mut self, ended: Ended) -> Option<CallSample> {
        self.exits_until_sample -= 1;
        let (is_due, ticks) =
            (self.exits_until_sample < 0, ended.ticks.saturating_sub(ended.started));
        let is_long = ticks >= self.sampler.period;
        let calls = if is_due { MEAN_GAP } else { 0 };
        if is_due {
            // A fixed gap could meet the same function in every round of a loop.
            let random = ended.ticks.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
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
