//! A stack for when the thread's own is too small, as a signal stack of 8 KiB is.

use rustix::mm::{MprotectFlags, mprotect, munmap};
use rustix::param::page_size;

use super::pages;
use super::signals::with_signals_blocked;
use crate::arch::call_on_stack;

const SIZE: usize = 256 << 10;

/// Runs `work`, which must not unwind, on a new stack. If there is no memory for one, this returns
/// false.
///
/// Signals are blocked meanwhile: the kernel would take the signal stack to be free, and put their
/// frames over those of the handler that called this.
pub fn on_spare_stack(mut work: &mut dyn FnMut()) -> bool {
    extern "C" fn run(work: *mut u8) {
        // SAFETY: this is the pointer that is passed below, to a reference that outlives the call.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    let Ok(stack) = pages::map(SIZE) else { return false };
    // SAFETY: the mapping is new, so nothing else uses it. Its first page becomes a guard.
    unsafe {
        let _ = mprotect(stack.cast(), page_size(), MprotectFlags::empty());
        with_signals_blocked(|| call_on_stack((&raw mut work).cast(), run, stack.add(SIZE)));
        let _ = munmap(stack.cast(), SIZE);
    }
    true
}
