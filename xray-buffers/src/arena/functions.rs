//! What the arena knows of each function: since when it is patched, and how long a call may take.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use xray_fmt::FunctionId;

use super::layout::FunctionState;
use super::mapping::Arena;

const UNPATCHED: u64 = FunctionState::UNPATCHED;

impl Arena {
    /// Says that all the sleds of the functions with these ids are patched. `epoch` is not 0, and
    /// rises with each toggle. Threads must be told of the epoch only after this.
    pub fn mark_patched(&self, ids: impl Iterator<Item = usize>, epoch: u64) {
        ids.map(|id| &self.functions()[id].patched_since).for_each(|since| {
            if !(1..UNPATCHED).contains(&since.load(Relaxed)) {
                since.store(epoch, Relaxed);
            }
        });
    }

    /// Says that the sleds of the functions with these ids are to be unpatched from `epoch` on.
    pub fn mark_unpatched(&self, ids: impl Iterator<Item = usize>, epoch: u64) {
        ids.for_each(|id| self.functions()[id].patched_since.store(UNPATCHED | epoch, Relaxed));
    }

    /// Whether `function` is patched, and has been ever since `epoch`.
    #[inline(always)]
    pub(crate) fn patched_throughout(&self, function: FunctionId, epoch: u64) -> bool {
        (1..=epoch).contains(&self.patched_since(function))
    }

    /// Whether `function` is patched for a thread that is in `epoch`, so that a toggle of many
    /// functions reaches the thread all at once.
    #[inline(always)]
    pub(crate) fn patched_in(&self, function: FunctionId, epoch: u64) -> bool {
        let since = self.patched_since(function);
        since != 0 && since <= epoch || since > UNPATCHED | epoch
    }

    #[inline(always)]
    fn patched_since(&self, function: FunctionId) -> u64 {
        match self.functions().get(function.get() as usize) {
            Some(function) => function.patched_since.load(Acquire),
            None => 0,
        }
    }

    /// The ticks after which a call of `function` is slow, or 0 if none is.
    #[inline(always)]
    pub fn limit(&self, function: FunctionId) -> u64 {
        match self.functions().get(function.get() as usize) {
            Some(function) => function.time_limit.load(Relaxed),
            None => 0,
        }
    }

    /// Sets that limit for the calls that begin from now on.
    pub fn set_limit(&self, function: FunctionId, ticks: u64) {
        if self.limit(function) != ticks {
            self.functions()[function.get() as usize].time_limit.store(ticks, Relaxed);
        }
    }
}
