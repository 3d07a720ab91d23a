//! Sleds that lead to a branch of Rust.

use crate::arch::hold;
use crate::probe::GATE;

/// Stands for one function or type of event. Each use of it is a sled.
pub trait Sled: Copy + Send + Sync + Unpin + 'static {
    /// The id, if the sled is patched.
    fn patched(self) -> Option<u32>;

    /// The id, if there is something to log to.
    #[inline(always)]
    fn id(self) -> Option<u32> {
        self.patched().filter(|_| GATE.epoch().is_open())
    }
}

/// Holds the operand of a `?`. One with a destructor is not the result of pure work.
#[inline(always)]
pub fn hold_plain<T>(value: T) -> T {
    if std::mem::needs_drop::<T>() { value } else { hold(value) }
}
