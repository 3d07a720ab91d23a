//! What can be found out about the stack that a thread is on.

use std::ops::Range;

use rustix::mm::{Advice, madvise};
use xray_buffers::page_size;

/// What recording and a user's handler are given at least, on a signal stack.
const NEEDED: usize = 32 << 10;
/// Two addresses that are further apart than this are not taken to be in one stack.
const LARGEST_JUMP: usize = 8 << 20;

/// An address near the stack pointer, in the caller's frame.
#[inline(always)]
pub fn pointer() -> usize {
    let here = std::mem::MaybeUninit::<u8>::uninit();
    (&raw const here).addr()
}

/// A thread's alternate signal stack.
#[derive(Clone, Copy)]
pub struct SignalStack {
    start: usize,
    size: usize,
}

impl SignalStack {
    pub const NONE: Self = Self { start: 0, size: 0 };

    /// The calling thread's, or else this one: with `SS_AUTODISARM`, there is none while it is in use.
    pub fn refreshed(self) -> Self {
        let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
        // SAFETY: with no new stack, this only fills in the old one.
        unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
        if stack.ss_size == 0 {
            self
        } else {
            Self { start: stack.ss_sp.addr(), size: stack.ss_size }
        }
    }

    pub fn contains(self, pointer: usize) -> bool {
        pointer.wrapping_sub(self.start) < self.size
    }

    /// Whether a thread with this stack pointer is on the signal stack, with little of it left.
    #[inline(always)]
    pub fn is_cramped_at(self, pointer: usize) -> bool {
        pointer.wrapping_sub(self.start) < NEEDED && self.contains(pointer)
    }
}

/// Whether these addresses can all be of one stack. Between two stacks there is a guard page, which
/// cannot be read. Before Linux 5.14 it says no.
pub fn is_one_stack(addresses: Range<usize>) -> bool {
    let start = addresses.start - addresses.start % page_size();
    let size = addresses.end - start;
    size <= LARGEST_JUMP
        // SAFETY: this advice changes no byte, and fails for addresses that are not readable.
        && unsafe { madvise(std::ptr::without_provenance_mut(start), size, Advice::LinuxPopulateRead) }
            .is_ok()
}
