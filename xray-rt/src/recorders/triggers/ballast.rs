//! Memory that is set aside for the snapshot of a program that crashes for lack of it.

use std::ffi::c_void;
use std::ptr::NonNull;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// Enough for a snapshot to list the blocks of a default recorder and a thousand threads.
const SIZE: usize = 256 << 10;

/// It is never touched, so it counts only against limits on addresses and on committed memory.
/// Dropping it makes room under those, without the allocator.
pub struct Ballast(NonNull<c_void>);

// SAFETY: it owns its mapping.
unsafe impl Send for Ballast {}

impl Ballast {
    pub fn new() -> Option<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses an address that is not in use.
        let start =
            unsafe { mmap_anonymous(std::ptr::null_mut(), SIZE, access, MapFlags::PRIVATE) };
        NonNull::new(start.ok()?).map(Self)
    }
}

impl Drop for Ballast {
    fn drop(&mut self) {
        // SAFETY: this is its own mapping, to which nothing refers.
        let _ = unsafe { munmap(self.0.as_ptr(), SIZE) };
    }
}
