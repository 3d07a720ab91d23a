//! Maps an arena, and keeps what holds for all of its threads.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use xray_fmt::{FunctionId, Loss, Moment};

use super::atomic::AtomicU64;
use super::layout::{
    BLOCK_BYTES, BLOCKS, BlockHeader, Header, Layout, MAX_MEMORY, MIN_MEMORY, ThreadSlot,
    UNPATCHED, VERSION, mode,
};
use crate::clock::Clock;

/// The memory that the threads of one process record into.
///
/// It reserves addresses for the largest size, and takes memory only as blocks are first used.
pub struct Arena {
    mapping: MmapRaw,
    clock: Clock,
    /// The model checker's atomics cannot be made of zeroes.
    #[cfg(all(test, loom))]
    model: Box<Layout>,
}

impl Arena {
    /// The least and the most memory that a reader can ask for.
    pub const MEMORY: std::ops::RangeInclusive<usize> = MIN_MEMORY..=MAX_MEMORY;
    /// What a reader asks for unless it is told otherwise.
    pub const DEFAULT_MEMORY: usize = 64 << 20;

    /// An arena that only this process can see.
    pub fn private(clock: Clock) -> io::Result<Self> {
        let mapping = MmapOptions::new().len(size_of::<Layout>()).no_reserve_swap().map_anon()?;
        // A forked child has no use for it, and would have the parent copy each page it writes.
        // SAFETY: the range is exactly this mapping, and zeroes are a valid `Layout`.
        unsafe {
            libc::madvise(mapping.as_ptr().cast_mut().cast(), mapping.len(), libc::MADV_WIPEONFORK)
        };
        Self::initialise(mapping.into(), clock)
    }

    /// An arena in `file`, which must be empty, for another process to [`Arena::open`].
    pub fn shared(file: &File, clock: Clock) -> io::Result<Self> {
        file.set_len(size_of::<Layout>() as u64)?;
        Self::initialise(MmapRaw::map_raw(file)?, clock)
    }

    /// Maps an arena that [`Arena::shared`] made. `None` if that was another version of this crate.
    pub fn open(file: &File) -> io::Result<Option<Self>> {
        let mapping = MmapRaw::map_raw(file)?;
        if mapping.len() < size_of::<Layout>() {
            return Ok(None);
        }
        let mut arena = Self::new(mapping, Clock::MONOTONIC)?;
        let header = arena.header();
        let clock = match header.uses_counter.load(Relaxed) {
            0 => Some(Clock::MONOTONIC),
            _ => Clock::counters().next(),
        };
        Ok(clock.filter(|_| header.version.load(Relaxed) == VERSION).map(|clock| {
            arena.clock = clock;
            arena
        }))
    }

    /// In a forked child, makes a new arena in `file`, which must be empty, in the place of this one,
    /// which is the parent's. That takes no allocation.
    ///
    /// # Safety
    ///
    /// No [`crate::Producer`] of this arena may be used afterwards, but to be dropped.
    pub unsafe fn replace_with(&self, file: &File) -> io::Result<()> {
        let (address, size) = (self.mapping.as_mut_ptr().cast(), self.mapping.len());
        file.set_len(size as u64)?;
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
        // SAFETY: the range is exactly this mapping, and any bytes are a valid `Layout`.
        if unsafe { libc::mmap(address, size, access, flags, file.as_raw_fd(), 0) }
            == libc::MAP_FAILED
        {
            return Err(io::Error::last_os_error());
        }
        self.write_header();
        self.mapping.advise(Advice::DontDump)
    }

    fn initialise(mapping: MmapRaw, clock: Clock) -> io::Result<Self> {
        Self::new(mapping, clock).inspect(Self::write_header)
    }

    fn write_header(&self) {
        let (header, Moment { ticks, unix_nanos }) = (self.header(), self.clock.moment());
        header.version.store(VERSION, Relaxed);
        header.uses_counter.store(self.clock.is_counter().into(), Relaxed);
        header.made[0].store(ticks, Relaxed);
        header.made[1].store(unix_nanos, Relaxed);
    }

    fn new(mapping: MmapRaw, clock: Clock) -> io::Result<Self> {
        // A core dump would fill in all the pages that are only reserved.
        mapping.advise(Advice::DontDump)?;
        Ok(Self {
            mapping,
            clock,
            #[cfg(all(test, loom))]
            model: Box::default(),
        })
    }

    #[cfg(all(test, loom))]
    pub(crate) fn layout(&self) -> &Layout {
        &self.model
    }

    #[cfg(not(all(test, loom)))]
    #[inline(always)]
    pub(crate) fn layout(&self) -> &Layout {
        // SAFETY: the mapping has the size of a `Layout`, is page-aligned, and lives as long as
        // `self`. A `Layout` is only atomics, so any bytes are valid and others may change them.
        unsafe { &*self.mapping.as_ptr().cast() }
    }

    pub(crate) fn header(&self) -> &Header {
        &self.layout().header
    }

    pub(crate) fn block(&self, block: u32) -> &[AtomicU64] {
        &self.layout().blocks[block as usize % BLOCKS].0
    }

    /// Gives a block its memory at once. Otherwise a page fault would fall inside one call in a few
    /// hundred, and show in its function's percentiles. Before Linux 5.14 this does nothing.
    pub(crate) fn populate(&self, block: u32) {
        let start = offset_of!(Layout, blocks) + block as usize * BLOCK_BYTES;
        let _ = self.mapping.advise_range(Advice::PopulateWrite, start, BLOCK_BYTES);
    }

    pub(crate) fn block_header(&self, block: u32) -> &BlockHeader {
        &self.layout().block_headers[block as usize % BLOCKS]
    }

    /// The slots that have ever had a thread.
    pub(crate) fn slots(&self) -> &[ThreadSlot] {
        let slots = &self.layout().slots;
        &slots[..slots.len().min(self.header().slots_used.load(Acquire) as usize)]
    }

    /// Whether no thread has recorded anything yet, or tried to.
    pub fn is_unused(&self) -> bool {
        self.slots().is_empty() && self.header().losses.iter().all(|it| it.load(Relaxed) == 0)
    }

    /// The clock of all its records.
    #[inline(always)]
    pub fn clock(&self) -> Clock {
        self.clock
    }

    pub(crate) fn made(&self) -> Moment {
        let [ticks, unix_nanos] = self.header().made.each_ref().map(|it| it.load(Relaxed));
        Moment { ticks, unix_nanos }
    }

    /// The ticks under which no reader needs a call.
    pub(crate) fn threshold(&self) -> u64 {
        let readers =
            self.header().readers.iter().filter(|it| it.mode.load(Acquire) != mode::VACANT);
        readers.map(|reader| reader.threshold.load(Relaxed)).min().unwrap_or(0)
    }

    /// Calls that threads have dropped for being under the threshold.
    pub(crate) fn short_calls(&self) -> u64 {
        let heads = &self.layout().heads[..self.slots().len()];
        heads.iter().map(|head| head.short_calls.load(Relaxed)).sum()
    }

    /// Counts a time that the program has unpatched sleds, for logs to say so.
    pub fn count_pause(&self) {
        self.header().pauses.fetch_add(1, Relaxed);
    }

    /// Counts a record that could not be written.
    pub fn count_loss(&self, cause: Loss) {
        self.header().losses[cause as usize].fetch_add(1, Relaxed);
    }

    /// Says that all the sleds of the functions with these ids are patched. `epoch` is not 0, and
    /// rises with each toggle. Threads must be told of it only after this.
    pub fn mark_patched(&self, ids: impl Iterator<Item = usize>, epoch: u64) {
        ids.map(|id| &self.layout().patched_since[id]).for_each(|since| {
            if !(1..UNPATCHED).contains(&since.load(Relaxed)) {
                since.store(epoch, Relaxed);
            }
        });
    }

    /// Says that the sleds of the functions with these ids are to be unpatched from `epoch` on.
    pub fn mark_unpatched(&self, ids: impl Iterator<Item = usize>, epoch: u64) {
        ids.for_each(|id| self.layout().patched_since[id].store(UNPATCHED | epoch, Relaxed));
    }

    /// Whether `function` is patched, and has been ever since `epoch`.
    #[inline(always)]
    pub(crate) fn patched_throughout(&self, function: FunctionId, epoch: u64) -> bool {
        let since = self.layout().patched_since.get(function.get() as usize);
        since.is_some_and(|since| (1..=epoch).contains(&since.load(Acquire)))
    }

    /// Whether `function` is patched for a thread that is in `epoch`, so that a toggle of many
    /// functions reaches it all at once.
    #[inline(always)]
    pub(crate) fn patched_in(&self, function: FunctionId, epoch: u64) -> bool {
        let since = self.layout().patched_since.get(function.get() as usize);
        since
            .map(|it| it.load(Acquire))
            .is_some_and(|it| (1..=epoch).contains(&it) || it > UNPATCHED | epoch)
    }

    /// Gives the memory of all blocks back to the system, for when no reader is left. A thread
    /// that has yet to learn of that can go on writing.
    pub fn discard_records(&self) -> io::Result<()> {
        let used = self.header().blocks_used.load(Relaxed) as usize * BLOCK_BYTES;
        let start = offset_of!(Layout, blocks);
        // SAFETY: this sets atomics to zero, which any other thread may do, and the range lies in
        // `blocks`. Threads follow no pointer or length in a block.
        unsafe { self.mapping.unchecked_advise_range(UncheckedAdvice::DontNeed, start, used) }
    }
}
