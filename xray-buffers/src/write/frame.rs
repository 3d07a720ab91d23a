//! The flags that a thread keeps with each open call.

use std::sync::atomic::Ordering::Relaxed;

use xray_fmt::FunctionId;

use crate::arena::layout::Frame;

/// The function was unpatched during the call, so its exit may have been missed.
const STALE: u32 = 1 << 31;
/// There is more to do at its exit than the trampoline does.
const WATCHED: u32 = 1 << 30;
/// The thread was already panicking when the call began.
const IN_PANIC: u32 = 1 << 29;
/// The call has jumped to another function, and ends when that one does.
const IN_TAIL_CALL: u32 = 1 << 28;

impl Frame {
    #[inline]
    pub fn function(&self) -> Option<FunctionId> {
        FunctionId::new(self.key.load(Relaxed) & !(STALE | WATCHED | IN_PANIC | IN_TAIL_CALL))
    }

    pub fn is_stale(&self) -> bool {
        self.key.load(Relaxed) & STALE != 0
    }

    pub fn is_watched(&self) -> bool {
        self.key.load(Relaxed) & WATCHED != 0
    }

    pub fn began_in_panic(&self) -> bool {
        self.key.load(Relaxed) & IN_PANIC != 0
    }

    pub fn mark_begun_in_panic(&self) {
        self.key.store(self.key.load(Relaxed) | IN_PANIC, Relaxed);
    }

    pub fn is_in_tail_call(&self) -> bool {
        self.key.load(Relaxed) & IN_TAIL_CALL != 0
    }

    pub fn mark_in_tail_call(&self) {
        self.key.store(self.key.load(Relaxed) | IN_TAIL_CALL, Relaxed);
    }

    pub fn mark_stale(&self) {
        self.key.store(self.key.load(Relaxed) | STALE, Relaxed);
    }

    /// Sends every exit to the slow path while this call is the innermost.
    pub fn watch(&self) {
        self.key.store(self.key.load(Relaxed) | WATCHED, Relaxed);
    }
}
