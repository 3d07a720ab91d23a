//! Limits on how long calls may take.
//!
//! A call that ends is checked by its own thread. For one that does not, the thread publishes the
//! earliest deadline among its open calls, where a watchdog can see it.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use xray_fmt::FunctionId;

use super::mapping::Arena;

/// A call that is still open after its limit.
#[derive(Clone, Copy)]
pub struct Overdue {
    /// Its function.
    pub function: FunctionId,
    /// When it passed the limit.
    pub deadline: u64,
}

impl Arena {
    /// The ticks after which a call of `function` is slow, or 0 if none is.
    #[inline(always)]
    pub fn limit(&self, function: FunctionId) -> u64 {
        self.layout().limits.get(function.get() as usize).map_or(0, |limit| limit.load(Relaxed))
    }

    /// Sets that for the calls that begin from now on.
    pub fn set_limit(&self, function: FunctionId, ticks: u64) {
        if self.limit(function) != ticks {
            self.layout().limits[function.get() as usize].store(ticks, Relaxed);
        }
    }

    /// The open calls that passed their limit before the time `before`, and have not been listed.
    pub fn overdue(&self, before: u64) -> impl Iterator<Item = Overdue> {
        self.slots().iter().zip(&self.layout().heads).filter_map(move |(slot, head)| {
            let deadline = head.deadline.load(Acquire);
            let function = FunctionId::new(head.deadline_function.load(Relaxed))?;
            let is_new = (1..before).contains(&deadline)
                && head.reported.fetch_max(deadline, Relaxed) < deadline;
            // After a toggle the call may have ended unseen.
            let is_open = self.patched_throughout(function, slot.epoch.load(Acquire));
            (is_new && is_open).then_some(Overdue { function, deadline })
        })
    }
}
