//! What tracing has spent, against what the program's own running has earned for it. All times are
//! in ticks.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Wall time counts for this part of itself, so that a program which mostly sleeps keeps its calls.
const WALL_TIME_DIVISOR: u64 = 32;

/// Only the thread that is toggling changes it.
#[derive(Default)]
pub struct Ledger {
    /// The bits of an `f32`.
    share: AtomicU32,
    /// The most that can be saved up, for bursts.
    reserve: AtomicU64,
    /// At the latest settling: the balance, the CPU time and the wall time.
    balance: AtomicU64,
    cpu_time: AtomicU64,
    wall_time: AtomicU64,
}

impl Ledger {
    /// Starts with a full reserve, unless the share is as it was.
    pub fn open(&self, share: f32, reserve: u64, cpu_time: u64, wall_time: u64) {
        if self.share.swap(share.to_bits(), Relaxed) != share.to_bits() {
            self.reserve.store(reserve, Relaxed);
            self.balance.store(reserve, Relaxed);
            self.cpu_time.store(cpu_time, Relaxed);
            self.wall_time.store(wall_time, Relaxed);
        }
    }

    pub fn close(&self) {
        self.share.store(0, Relaxed);
    }

    pub fn balance(&self) -> u64 {
        self.balance.load(Relaxed)
    }

    pub fn reserve(&self) -> u64 {
        self.reserve.load(Relaxed)
    }

    /// Books what has been `spent` and earned since the last time. If the balance does not cover
    /// that, returns the share of the spending that has to go. The debt is forgiven, or functions
    /// would go on being dropped after the rate had come down.
    pub fn settle(&self, spent: u64, cpu_time: u64, wall_time: u64) -> Option<f32> {
        let since = |then: &AtomicU64, now: u64| now.saturating_sub(then.swap(now, Relaxed));
        let time =
            since(&self.cpu_time, cpu_time) + since(&self.wall_time, wall_time) / WALL_TIME_DIVISOR;
        let earned = (time as f32 * f32::from_bits(self.share.load(Relaxed))) as u64;
        let balance = (self.balance() + earned).checked_sub(spent);
        self.balance.store(balance.unwrap_or(0).min(self.reserve()), Relaxed);
        balance.is_none().then(|| 1.0 - earned as f32 / spent as f32)
    }
}

#[test]
fn a_burst_is_paid_from_the_reserve_and_a_steady_excess_is_not() {
    let ledger = Ledger::default();
    ledger.open(0.25, 1_000, 0, 0);
    assert_eq!(ledger.settle(900, 0, 0), None);
    assert_eq!(ledger.settle(400, 400, 0), Some(0.75));
    assert_eq!(ledger.settle(100, 800, 0), None);
    assert_eq!(ledger.settle(0, 800, 1 << 30), None);
    assert_eq!(ledger.balance(), 1_000);
}
