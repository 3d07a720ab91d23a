//! Decides whether a trigger gets a snapshot, with one atomic word, so that any thread can ask.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A call that takes this many times as long as the last one admitted need not wait its turn.
const FAR_SLOWER: f32 = 3.0;
/// A duration is kept as an `f32` without its last 8 bits.
const DURATION_BITS: u32 = 24;

/// The rate limit of one kind of trigger.
pub struct RateLimit {
    /// In milliseconds. It is rounded up far enough for the rounding of times not to shorten it.
    interval: u64,
    /// The millisecond of the next turn, above the duration of the last call admitted.
    state: AtomicU64,
}

impl RateLimit {
    pub fn new(interval: Duration) -> Self {
        let millis = interval.as_nanos().div_ceil(1_000_000) + u128::from(!interval.is_zero());
        Self { interval: millis.try_into().unwrap_or(u64::MAX), state: AtomicU64::new(0) }
    }

    /// Takes a turn if there is one at `now`, which counts from any fixed moment. `ticks` is the
    /// duration of a slow call, and 0 for other triggers. A refusal writes nothing.
    pub fn admit(&self, now: Duration, ticks: u64) -> bool {
        const DROPPED_BITS: u32 = u32::BITS - DURATION_BITS;
        let (now, duration) = (now.as_millis() as u64, ticks as f32);
        let take_turn = |state: u64| {
            let last = f32::from_bits((state as u32) << DROPPED_BITS);
            let is_due = self.interval == 0 || now >= state >> DURATION_BITS;
            (is_due || duration > FAR_SLOWER * last).then(|| {
                let next_turn = now.saturating_add(self.interval).min(u64::MAX >> DURATION_BITS);
                next_turn << DURATION_BITS | u64::from(duration.to_bits() >> DROPPED_BITS)
            })
        };
        self.state.fetch_update(Relaxed, Relaxed, take_turn).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(interval: Duration, calls: &[(u64, u64)]) -> Vec<bool> {
        let limit = RateLimit::new(interval);
        calls
            .iter()
            .map(|&(micros, ticks)| limit.admit(Duration::from_micros(micros), ticks))
            .collect()
    }

    #[test]
    fn turns_are_at_least_the_interval_apart() {
        let calls = [(900, 0), (10_899, 0), (11_000, 0), (11_001, 0)];
        assert_eq!(admitted(Duration::from_millis(10), &calls), [true, false, true, false]);
        assert_eq!(admitted(Duration::ZERO, &[(5_000, 9), (0, 9)]), [true, true]);
        assert_eq!(admitted(Duration::MAX, &[(1_000, 0), (1 << 48, 0)]), [true, false]);
    }

    #[test]
    fn only_a_call_far_slower_than_the_last_admitted_jumps_the_queue() {
        let calls = [(0, 100), (1, 290), (2, 310), (3, 900), (2_000_000, 10), (2_000_001, 31)];
        let expected = [true, false, true, false, true, true];
        assert_eq!(admitted(Duration::from_secs(1), &calls), expected);
    }
}
