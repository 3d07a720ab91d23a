//! Maps the parts of an arena.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use xray_fmt::{Loss, Moment};

use super::atomic::{AtomicU64, Region};
use super::layout::{
    BLOCK_WORDS, BLOCKS, BlockHeader, Drops, FIRST_FRAMES, Frame, FunctionState, Header,
    MAX_FUNCTIONS, MAX_MEMORY, MAX_THREADS, MAX_WAITING, MIN_MEMORY, SAMPLE_PERIOD_NANOS,
    SightingSlot, ThreadSlot, VERSION, WaitingCall, mode,
};
use crate::clock::Clock;
use crate::os::{Backing, Shape};

/// The memory that the threads of one process record into.
///
/// It takes addresses and memory only as threads and blocks are first used.
pub struct Arena {
    /// These two point into `parts`, and save the hot paths a look-up.
    header: NonNull<Header>,
    functions: NonNull<[FunctionState]>,
    pub(crate) parts: Parts,
    clock: Clock,
    is_shared: bool,
}

// SAFETY: the pointers lead to atomics that the arena owns.
unsafe impl Send for Arena {}
// SAFETY: as above.
unsafe impl Sync for Arena {}

/// Declares [`Parts`] from each part's type, items in a row, rows at first and rows at most.
macro_rules! parts {
    ($functions:ident; $($(#[$doc:meta])* $name:ident: $type:ty = [$row:expr, $first:expr, $max:expr],)*) => {
        pub(crate) struct Parts {
            $($(#[$doc])* pub $name: Region<$type>,)*
            file_size: u64,
        }

        impl Parts {
            /// In a file, the parts follow one another.
            fn new($functions: usize, is_shared: bool) -> Self {
                let mut file_size = 0;
                $(
                    let shape = Shape { row_len: $row, first_rows: $first, max_rows: $max };
                    let backing = if is_shared { Backing::File(file_size) } else { Backing::Wiped };
                    let $name = Region::new(shape, backing);
                    file_size += $name.file_size();
                )*
                Self { $($name,)* file_size }
            }

            /// # Safety
            ///
            /// As for `Region::map_file`.
            unsafe fn map_file(&self, file: &File) -> io::Result<()> {
                // SAFETY: passed on to the caller.
                unsafe { $(self.$name.map_file(file)?;)* }
                Ok(())
            }
        }
    };
}

parts! {
    function_count;
    header: Header = [1, 1, 1],
    /// One row, by function id.
    functions: FunctionState = [function_count, 1, 1],
    /// One row, by function id.
    dropped: Drops = [function_count, 1, 1],
    slots: ThreadSlot = [1, 16, MAX_THREADS],
    /// For each slot, the outermost open calls.
    stacks: Frame = [FIRST_FRAMES, 8, MAX_THREADS],
    /// For each slot and function, the short calls that the thread has yet to put in a note.
    short_calls: AtomicU64 = [function_count, 4, MAX_THREADS],
    /// For each slot.
    sightings: SightingSlot = [1, 16, MAX_THREADS],
    waiting: WaitingCall = [1, 64, MAX_WAITING],
    block_headers: BlockHeader = [1, 1024, BLOCKS],
    /// A checkpoint, then FDR records. Each payload is padded to a whole word.
    blocks: AtomicU64 = [BLOCK_WORDS, 8, BLOCKS],
}

impl Arena {
    /// The least and the most memory that a reader can ask for.
    pub const MEMORY: std::ops::RangeInclusive<usize> = MIN_MEMORY..=MAX_MEMORY;
    /// What a reader asks for unless it is told otherwise.
    pub const DEFAULT_MEMORY: usize = 64 << 20;

    /// An arena that only this process can see, for functions with ids below `function_count`.
    pub fn private(clock: Clock, function_count: usize) -> io::Result<Self> {
        let arena = Self::new(Parts::new(function_count, false), clock, false)?;
        arena.initialise();
        Ok(arena)
    }

    /// The same in `file`, which must be empty, for another process to [`Arena::open`]. The file
    /// gets a great length, but stays sparse. It can be closed at once.
    pub fn shared(file: &File, clock: Clock, function_count: usize) -> io::Result<Self> {
        let parts = Parts::new(function_count, true);
        file.set_len(parts.file_size)?;
        // SAFETY: the parts are new, and the file has their length.
        unsafe { parts.map_file(file) }?;
        let arena = Self::new(parts, clock, true)?;
        arena.initialise();
        Ok(arena)
    }

    /// Maps an arena that [`Arena::shared`] made. `None` if that was another version of this crate,
    /// or chose a clock that this process cannot read.
    pub fn open(file: &File) -> io::Result<Option<Self>> {
        let mut start = [0; 16];
        file.read_exact_at(&mut start, 0)?;
        // The first three fields of the header.
        let start = u128::from_le_bytes(start);
        let (version, uses_counter, function_count) =
            (start as u64, (start >> 64) as u32, (start >> 96) as usize);
        if version != VERSION || !(1..=MAX_FUNCTIONS + 1).contains(&function_count) {
            return Ok(None);
        }
        let clock =
            if uses_counter == 0 { Some(Clock::MONOTONIC) } else { Clock::counters().next() };
        let (parts, size) = (Parts::new(function_count, true), file.metadata()?.len());
        let Some(clock) = clock.filter(|_| size >= parts.file_size) else { return Ok(None) };
        // SAFETY: the parts are new, and the file has their length.
        unsafe { parts.map_file(file) }?;
        Self::new(parts, clock, true).map(Some)
    }

    /// In a forked child, makes a new arena in `file`, which must be empty, in the place of this
    /// shared one, which is the parent's. That takes no allocation.
    ///
    /// # Safety
    ///
    /// No other thread may be using this arena, and none of its producers may be used afterwards.
    pub unsafe fn replace_with(&self, file: &File) -> io::Result<()> {
        file.set_len(self.parts.file_size)?;
        // SAFETY: the file has the length of the parts, and the caller vouches for the rest.
        unsafe { self.parts.map_file(file) }?;
        self.parts.header.provide(0).and(self.parts.functions.provide(0)).ok_or(OUT_OF_MEMORY)?;
        self.initialise();
        Ok(())
    }

    fn new(parts: Parts, clock: Clock, is_shared: bool) -> io::Result<Self> {
        let header = NonNull::from(&parts.header.provide(0).ok_or(OUT_OF_MEMORY)?[0]);
        let functions = NonNull::from(parts.functions.provide(0).ok_or(OUT_OF_MEMORY)?);
        Ok(Self { header, functions, parts, clock, is_shared })
    }

    fn initialise(&self) {
        let (header, Moment { ticks, unix_nanos }) = (self.header(), self.clock.moment());
        header.version.store(VERSION, Relaxed);
        header.uses_counter.store(self.clock.is_counter().into(), Relaxed);
        header.function_count.store(self.functions.len() as u32, Relaxed);
        let period = self.clock.ticks_in(Duration::from_nanos(SAMPLE_PERIOD_NANOS));
        header.sample_period.store(period, Relaxed);
        header.made[0].store(ticks, Relaxed);
        header.made[1].store(unix_nanos, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn header(&self) -> &Header {
        // SAFETY: a region's rows stay in place until it is dropped.
        unsafe { self.header.as_ref() }
    }

    #[inline(always)]
    pub(crate) fn functions(&self) -> &[FunctionState] {
        // SAFETY: as above.
        unsafe { self.functions.as_ref() }
    }

    /// `None` if there is no such block, or this process cannot map it.
    pub(crate) fn block_header(&self, block: u32) -> Option<&BlockHeader> {
        self.parts.block_headers.get(block as usize)
    }

    /// The slots that have ever had a thread.
    pub(crate) fn slots(&self) -> impl Iterator<Item = &ThreadSlot> + Clone {
        self.parts.slots.iter(self.header().slots_used.load(Acquire) as usize)
    }

    /// The slot that has this index in [`Arena::slots`].
    pub(crate) fn slot(&self, index: usize) -> &ThreadSlot {
        self.parts.slots.get(index).expect("a slot that has been listed is mapped")
    }

    /// Whether no thread has recorded anything yet, or tried to.
    pub fn is_unused(&self) -> bool {
        self.slots().next().is_none() && self.header().losses.iter().all(|it| it.load(Relaxed) == 0)
    }

    /// The clock of all its records.
    #[inline(always)]
    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// Whether another process may have it too.
    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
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

    /// Counts a time that the program has unpatched sleds, for logs to say so.
    pub fn count_pause(&self) {
        self.header().pauses.fetch_add(1, Relaxed);
    }

    /// Counts a record that could not be written.
    pub fn count_loss(&self, cause: Loss) {
        self.header().losses[cause as usize].fetch_add(1, Relaxed);
    }

    /// Gives the memory of all blocks back to the system, for when no reader is left but a thread
    /// may still be writing.
    pub fn discard_records(&self) {
        self.parts.blocks.discard();
    }
}

const OUT_OF_MEMORY: io::ErrorKind = io::ErrorKind::OutOfMemory;
