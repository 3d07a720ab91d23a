//! Finds the calls that are over their time limits and have not ended.
//!
//! A call that ends is checked by its own thread. For one that does not, the thread publishes the
//! earliest deadline among its open calls, and waiting async calls are in a table.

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
    /// The open calls that passed their limit before the time `before`. Each is listed only once.
    pub fn overdue(&self, before: u64) -> impl Iterator<Item = Overdue> {
        let running = self.slots().filter_map(move |slot| {
            let deadline = slot.written.deadline.load(Acquire);
            let function = FunctionId::new(slot.written.deadline_function.load(Relaxed))?;
            let is_new = (1..before).contains(&deadline)
                && slot.written.reported.fetch_max(deadline, Relaxed) < deadline;
            // After a toggle the call may have ended unseen.
            let is_open = self.patched_throughout(function, slot.epoch.load(Acquire));
            (is_new && is_open).then_some(Overdue { function, deadline })
        });
        let waiting = self.waiting_calls().filter_map(move |(entry, waiting)| {
            let limit = self.limit(waiting.function);
            let deadline = waiting.call.started.saturating_add(limit);
            let is_new = limit != 0 && deadline < before && entry.is_reported.swap(1, Relaxed) == 0;
            is_new.then_some(Overdue { function: waiting.function, deadline })
        });
        running.chain(waiting)
    }
}
