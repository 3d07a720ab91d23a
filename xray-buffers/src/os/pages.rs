//! Memory straight from the kernel. The allocator may be what is being traced, or what has crashed.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use rustix::io::{Errno, Result};
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};
use rustix::param::page_size;

pub(super) const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Maps `size` bytes of zeroes.
pub(super) fn map(size: usize) -> Result<*mut u8> {
    // SAFETY: the kernel chooses an address that is not in use.
    unsafe { mm::mmap_anonymous(std::ptr::null_mut(), size, READ_WRITE, MapFlags::PRIVATE) }
        .map(<*mut _>::cast)
}

/// Gives the mapped pages of `items` their memory now. Where memory is short this fails, whereas a
/// write would raise `SIGBUS`. Before Linux 5.14 it does nothing.
pub(crate) fn populate<T>(items: &[T]) -> Result<()> {
    let skipped = items.as_ptr().addr() % page_size();
    let start = items.as_ptr().cast_mut().wrapping_byte_sub(skipped).cast();
    // SAFETY: this advice changes no byte.
    match unsafe { mm::madvise(start, skipped + size_of_val(items), Advice::LinuxPopulateWrite) } {
        Err(error @ (Errno::NOMEM | Errno::FAULT)) => Err(error),
        _ => Ok(()),
    }
}

/// A vector in pages of its own. It can grow in a signal handler, and growing can fail.
pub(crate) struct PageVec<T> {
    items: NonNull<T>,
    len: usize,
    capacity: usize,
}

// SAFETY: it owns its items, as a `Vec` does.
unsafe impl<T: Send> Send for PageVec<T> {}

impl<T> Default for PageVec<T> {
    fn default() -> Self {
        const { assert!(!std::mem::needs_drop::<T>() && size_of::<T>() > 0) };
        Self { items: NonNull::dangling(), len: 0, capacity: 0 }
    }
}

impl<T> PageVec<T> {
    #[inline(always)]
    pub fn push(&mut self, item: T) -> Result<()> {
        if self.len == self.capacity {
            self.grow()?;
        }
        // SAFETY: `len` is below the capacity.
        unsafe { self.items.add(self.len).write(item) };
        self.len += 1;
        Ok(())
    }

    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let capacity = (2 * self.capacity).max(page_size().div_ceil(size_of::<T>()));
        let (old_size, size) = (self.capacity * size_of::<T>(), capacity * size_of::<T>());
        let items = match old_size {
            0 => map(size)?.cast(),
            // SAFETY: this is the vector's own mapping, and `&mut self` shows that nothing borrows it.
            _ => unsafe {
                mm::mremap(self.items.as_ptr().cast(), old_size, size, MremapFlags::MAYMOVE)?.cast()
            },
        };
        (self.items, self.capacity) = (NonNull::new(items).ok_or(Errno::NOMEM)?, capacity);
        Ok(())
    }
}

impl<T> Deref for PageVec<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items have been written.
        unsafe { std::slice::from_raw_parts(self.items.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for PageVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.items.as_ptr(), self.len) }
    }
}

impl<T> Drop for PageVec<T> {
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: this is the vector's own mapping, and its items have no destructors.
            let _ =
                unsafe { mm::munmap(self.items.as_ptr().cast(), self.capacity * size_of::<T>()) };
        }
    }
}
