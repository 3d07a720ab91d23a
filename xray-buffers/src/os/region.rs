//! An array that takes addresses only as far as it is used, and whose items never move.
//!
//! It is mapped in segments, each as large as all those before it. After the last segment lies one
//! more page, the *seed*. `mremap` grows the seed into the next segment and a new seed. That needs
//! no descriptor, which the program might have closed, and each segment inherits the seed's settings.

use std::fs::File;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use rustix::io::Result;
use rustix::mm::{self, Advice, MapFlags, MremapFlags};
use rustix::param::page_size;
use rustix::thread::{Timespec, nanosleep};

use super::pages::{self, READ_WRITE};

const MAX_SEGMENTS: usize = 20;

/// A type of which zeroes are a valid value, and which is changed only through shared references.
///
/// # Safety
///
/// That must hold, the type must be safe to share between threads in the way that its region is
/// used, and its alignment must be at most a page.
pub unsafe trait Zeroed {}

/// The size of a [`Region`], which is rows of items.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The items in a row.
    pub row_len: usize,
    /// The rows in the first segment, a power of two.
    pub first_rows: usize,
    /// The most rows, a power of two.
    pub max_rows: usize,
}

/// What backs a [`Region`].
#[derive(Clone, Copy, PartialEq)]
pub enum Backing {
    /// Private memory, of which a forked child gets a copy.
    Inherited,
    /// Private memory that is zeroes in a forked child, so the parent need not copy what it writes.
    Wiped,
    /// A file from this offset on; see [`Region::map_file`].
    File(u64),
}

/// Rows of items, mapped on first use. Nothing here allocates, and any thread may use it.
pub struct Region<T> {
    segments: [AtomicPtr<u8>; MAX_SEGMENTS],
    seed: AtomicPtr<u8>,
    is_growing: AtomicBool,
    shape: Shape,
    backing: Backing,
    items: PhantomData<fn() -> T>,
}

impl<T: Zeroed> Region<T> {
    /// Maps nothing yet.
    pub const fn new(shape: Shape, backing: Backing) -> Self {
        assert!(shape.max_rows / shape.first_rows < 1 << (MAX_SEGMENTS - 1));
        Self {
            segments: [const { AtomicPtr::new(null_mut()) }; MAX_SEGMENTS],
            seed: AtomicPtr::new(null_mut()),
            is_growing: AtomicBool::new(false),
            shape,
            backing,
            items: PhantomData,
        }
    }

    /// The bytes that it takes in a file.
    pub fn file_size(&self) -> u64 {
        let segments = 0..=self.locate(self.shape.max_rows - 1).0;
        (segments.map(|segment| self.segment_size(segment)).sum::<usize>() + page_size()) as u64
    }

    /// Makes `file` what backs it. Rows that are mapped already keep their addresses.
    ///
    /// # Safety
    ///
    /// No other thread may be using the region. `file` must be long enough, and stay so.
    pub unsafe fn map_file(&self, file: &File) -> Result<()> {
        let Backing::File(mut offset) = self.backing else { return Err(rustix::io::Errno::INVAL) };
        for (segment, start) in self.mapped_segments() {
            let (size, flags) = (self.segment_size(segment), MapFlags::SHARED | MapFlags::FIXED);
            // SAFETY: the range is exactly this segment, whose items may change at any time.
            unsafe { mm::mmap(start.cast(), size, READ_WRITE, flags, file, offset) }?;
            offset += size as u64;
        }
        // An earlier seed is left alone: at a `fork`, another thread may have been moving it.
        // SAFETY: the kernel chooses an address that is not in use.
        let seed = unsafe {
            mm::mmap(null_mut(), page_size(), READ_WRITE, MapFlags::SHARED, file, offset)
        }?;
        self.seed.store(seed.cast(), Relaxed);
        self.is_growing.store(false, Release);
        Ok(())
    }

    /// A row, unless it is beyond the last or the system refuses to map it.
    #[inline]
    pub fn row(&self, index: usize) -> Option<&[T]> {
        let (segment, row) = (index < self.shape.max_rows).then(|| self.locate(index))?;
        Some(&self.segment(segment)?[row * self.shape.row_len..][..self.shape.row_len])
    }

    /// The first item of a row.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&T> {
        let (segment, row) = (index < self.shape.max_rows).then(|| self.locate(index))?;
        self.segment(segment)?.get(row * self.shape.row_len)
    }

    /// A row that is about to be written for the first time. A file's pages are promised to nobody
    /// until they are used, so this makes sure of them.
    pub fn provide(&self, index: usize) -> Option<&[T]> {
        let is_private = !matches!(self.backing, Backing::File(_));
        self.row(index).filter(|row| is_private || pages::populate(row).is_ok())
    }

    /// The items of the first `rows`.
    pub fn iter(&self, rows: usize) -> impl Iterator<Item = &T> + Clone {
        let rows = rows.min(self.shape.max_rows);
        let segments = rows.checked_sub(1).map_or(0, |last| self.locate(last).0 + 1);
        (0..segments).map_while(|it| self.segment(it)).flatten().take(rows * self.shape.row_len)
    }

    /// Gives the memory of a private region back, and keeps its addresses. It is zeroes again.
    pub fn discard(&self) {
        for (segment, start) in self.mapped_segments() {
            // SAFETY: the range is exactly this segment, whose items may change at any time.
            let _ = unsafe {
                mm::madvise(start.cast(), self.segment_size(segment), Advice::LinuxDontNeed)
            };
        }
    }

    /// For a forked child, in which the thread that was growing the region does not go on.
    pub fn recover_from_fork(&self) {
        if self.is_growing.swap(false, Relaxed) {
            self.seed.store(null_mut(), Relaxed);
        }
    }

    /// The segment of a row, and the row's place in it.
    #[inline]
    fn locate(&self, row: usize) -> (usize, usize) {
        match (row >> self.shape.first_rows.trailing_zeros()).checked_ilog2() {
            None => (0, row),
            Some(doublings) => (doublings as usize + 1, row - (self.shape.first_rows << doublings)),
        }
    }

    #[inline(always)]
    fn segment(&self, segment: usize) -> Option<&[T]> {
        let mut start = self.segments[segment].load(Acquire);
        if start.is_null() {
            start = self.grow_to(segment).ok()?;
        }
        // SAFETY: the segment is mapped with this size until `self` is dropped, and `T` is `Zeroed`.
        Some(unsafe { std::slice::from_raw_parts(start.cast(), self.segment_len(segment)) })
    }

    #[cold]
    fn grow_to(&self, last: usize) -> Result<*mut u8> {
        while self.is_growing.swap(true, Acquire) {
            // Yielding would never let a thread of lower priority finish.
            let _ = nanosleep(&Timespec { tv_sec: 0, tv_nsec: 10_000 });
        }
        let result = (self.mapped_segments().count()..=last).try_for_each(|it| self.grow(it));
        self.is_growing.store(false, Release);
        result.map(|()| self.segments[last].load(Acquire))
    }

    fn grow(&self, segment: usize) -> Result<()> {
        let (page, size) = (page_size(), self.segment_size(segment));
        let mut seed = self.seed.load(Relaxed);
        // SAFETY: nothing refers to the seed, and `is_growing` keeps other threads from it.
        let start = unsafe {
            if seed.is_null() {
                seed = pages::map(page)?;
                self.seed.store(seed, Relaxed);
                if self.backing == Backing::Wiped {
                    let _ = mm::madvise(seed.cast(), page, Advice::LinuxWipeOnFork);
                }
            }
            // After `mlockall`, the buffers would count against the program's limit.
            let _ = mm::munlock(seed.cast(), page);
            mm::mremap(seed.cast(), page, size + page, MremapFlags::MAYMOVE)?.cast::<u8>()
        };
        self.seed.store(start.wrapping_add(size), Relaxed);
        self.segments[segment].store(start, Release);
        Ok(())
    }
}

impl<T> Region<T> {
    #[inline]
    fn segment_len(&self, segment: usize) -> usize {
        (self.shape.first_rows << segment.saturating_sub(1)) * self.shape.row_len
    }

    fn segment_size(&self, segment: usize) -> usize {
        (self.segment_len(segment) * size_of::<T>()).next_multiple_of(page_size())
    }

    fn mapped_segments(&self) -> impl Iterator<Item = (usize, *mut u8)> {
        self.segments.iter().map(|it| it.load(Acquire)).take_while(|it| !it.is_null()).enumerate()
    }
}

impl<T> Drop for Region<T> {
    fn drop(&mut self) {
        let seed = Some((self.seed.load(Relaxed), page_size())).filter(|seed| !seed.0.is_null());
        let segments = self.mapped_segments().map(|(it, start)| (start, self.segment_size(it)));
        for (start, size) in segments.chain(seed) {
            // SAFETY: these are the region's own mappings, and nothing borrows from it any more.
            let _ = unsafe { mm::munmap(start.cast(), size) };
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::atomic::AtomicU64;

    use super::*;

    #[test]
    fn two_mappings_of_a_file_grow_to_the_same_rows_once_it_is_closed() {
        let shape = Shape { row_len: 3, first_rows: 4, max_rows: 1 << 12 };
        let regions = [(); 2].map(|()| Region::<AtomicU64>::new(shape, Backing::File(4096 * 16)));
        let file = tempfile::tempfile().unwrap();
        file.set_len(4096 * 16 + regions[0].file_size()).unwrap();
        // SAFETY: the file is long enough, and there is no other thread.
        regions.iter().for_each(|region| unsafe { region.map_file(&file) }.unwrap());
        drop(file);

        for row in 0..shape.max_rows {
            for (item, value) in regions[0].provide(row).unwrap().iter().zip(3 * row as u64..) {
                item.store(value, Relaxed);
            }
        }
        let values = regions[1].iter(usize::MAX).map(|item| item.load(Relaxed));
        assert!(values.eq(0..3 << 12) && regions[1].row(shape.max_rows).is_none());
    }
}
