//! A reader's place in an arena: what it asks of the threads, and where its records begin.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use super::pass::SlotMark;
use crate::arena::Arena;
use crate::arena::layout::{BLOCK_BYTES, BLOCK_WORDS, ReaderSlot, mode};

/// The place of a reader that is reserved in a new arena.
const RESERVED: usize = 0;

/// One of an arena's places for a reader, given up on drop.
pub(crate) struct BlockReader {
    pub arena: Arc<Arena>,
    /// `None` for a visitor.
    index: Option<usize>,
    /// By slot, where this reader's records begin. Later slots begin at zero.
    pub start: Vec<SlotMark>,
    /// Its log covers the time since the arena was made.
    pub is_from_start: bool,
}

impl BlockReader {
    /// Joins in `first_mode`, unless all places are taken. Chains may then have `capacity` bytes,
    /// and keep `history` of them filled.
    pub fn join(
        arena: Arc<Arena>,
        first_mode: u32,
        capacity: usize,
        history: usize,
        threshold: Duration,
    ) -> Option<Self> {
        let index = Self::take_place(&arena, capacity, history, threshold)?;
        let mut reader =
            Self { arena, index: Some(index), start: Vec::new(), is_from_start: false };
        // Everything is held first, so that nothing after the start can go before its cursor is set.
        reader.rewind(first_mode);
        // A reader begins at a checkpoint, so its records begin with each thread's next block.
        let next_block = |mark: SlotMark| SlotMark {
            position: mark.position.next_multiple_of(BLOCK_WORDS as u64),
            ..mark
        };
        reader.start = reader.arena.slots().map(SlotMark::of).map(next_block).collect();
        reader.rewind(first_mode);
        reader.arena.header().readers_joined.fetch_add(1, AcqRel);
        Some(reader)
    }

    /// Does in a new arena what [`BlockReader::join`] does, for [`BlockReader::adopt`] in another
    /// process. This does not allocate.
    pub fn reserve(arena: &Arena, mode: u32, capacity: usize, history: usize, threshold: Duration) {
        let index = Self::take_place(arena, capacity, history, threshold);
        assert_eq!(index, Some(RESERVED), "the arena is not new");
        arena.header().readers[RESERVED].mode.store(mode, SeqCst);
    }

    /// The reader whose place was reserved when `arena` was made.
    pub fn adopt(arena: Arc<Arena>) -> Self {
        Self { arena, index: Some(RESERVED), start: Vec::new(), is_from_start: true }
    }

    fn take_place(
        arena: &Arena,
        capacity: usize,
        history: usize,
        threshold: Duration,
    ) -> Option<usize> {
        let header = arena.header();
        let index = header.readers.iter().position(|reader| {
            reader.mode.compare_exchange(mode::VACANT, mode::LOSSY, Acquire, Relaxed).is_ok()
        })?;
        let blocks = |bytes: usize| (bytes.min(*Arena::MEMORY.end()) / BLOCK_BYTES) as u32;
        header.readers[index].capacity.store(blocks(capacity), Relaxed);
        header.readers[index].history.store(blocks(history), Relaxed);

        header.readers[index].threshold.store(arena.clock().ticks_in(threshold), Relaxed);
        Some(index)
    }

    /// A reader of all that others have had the threads keep. It takes no place and asks nothing.
    pub fn visit(arena: Arc<Arena>) -> Self {
        Self { arena, index: None, start: Vec::new(), is_from_start: true }
    }

    pub fn start(&self, slot: usize) -> SlotMark {
        self.start.get(slot).copied().unwrap_or_default()
    }

    /// Moves all cursors to the start, and changes to `mode`.
    fn rewind(&self, mode: u32) {
        (0..self.arena.slots().count())
            .for_each(|slot| self.release(slot, self.start(slot).position));
        self.set_mode(mode);
    }

    pub fn set_mode(&self, mode: u32) {
        self.reader_slot().inspect(|place| place.mode.store(mode, SeqCst));
    }

    /// Says that nothing of `slot` before `position` is needed any more.
    pub fn release(&self, slot: usize, position: u64) {
        if let (Some(index), Some(place)) = (self.index, self.reader_slot()) {
            self.arena.slot(slot).cursors[index].store(position, Release);
            place.progress.fetch_add(1, Relaxed);
        }
    }

    fn reader_slot(&self) -> Option<&ReaderSlot> {
        Some(&self.arena.header().readers[self.index?])
    }
}

impl Drop for BlockReader {
    fn drop(&mut self) {
        if let Some(place) = self.reader_slot() {
            place.capacity.store(0, Relaxed);
            place.history.store(0, Relaxed);
            place.threshold.store(0, Relaxed);
        }
        self.set_mode(mode::VACANT);
    }
}
