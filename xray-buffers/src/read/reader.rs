//! The reading end of the threads' chains.
//!
//! A reader pins the blocks that it is about to read. That stops no thread: one that needs the
//! room takes the block out of its chain as usual, and gets another in its place.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use crate::arena::Arena;
use crate::arena::atomic::AtomicU64;
use crate::arena::layout::{BLOCK_BYTES, BLOCK_WORDS, BlockLink, ReaderSlot, mode};

/// The place of a reader that is reserved in a new arena.
const RESERVED: usize = 0;

/// How far a slot had got at some moment.
#[derive(Clone, Copy, Default)]
pub(crate) struct SlotMark {
    pub position: u64,
    pub records: u64,
}

/// One of an arena's places for a reader, given up on drop.
pub(crate) struct BlockReader {
    pub arena: Arc<Arena>,
    /// `None` for a visitor.
    index: Option<usize>,
    /// By slot, where this reader's records begin. Later slots begin at zero.
    start: Vec<SlotMark>,
    /// Its log covers the time since the arena was made.
    pub is_from_start: bool,
}

/// A block that is not reused until it is given to [`BlockReader::copy`] or [`BlockReader::unpin`].
pub(crate) struct Pin {
    pub slot: usize,
    link: BlockLink,
    /// The words in it that are to be read.
    words: Range<usize>,
}

impl Pin {
    /// The position after the words that are to be read.
    pub fn end(&self) -> u64 {
        self.link.start() + self.words.end as u64
    }

    pub fn rest_of_block<'a>(&self, arena: &'a Arena) -> &'a [AtomicU64] {
        arena.block(self.link.index()).get(self.words.end..).unwrap_or_default()
    }
}

/// Words of one block, copied.
pub(crate) struct Chunk<'a> {
    /// The position of the first of them.
    pub start: u64,
    pub words: &'a [[u8; 8]],
}

impl Chunk<'_> {
    pub fn opens_block(&self) -> bool {
        self.start.is_multiple_of(BLOCK_WORDS as u64)
    }

    pub fn end(&self) -> u64 {
        self.start + self.words.len() as u64
    }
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
        let slots = 0..reader.arena.slots().len();
        reader.start = slots.map(|slot| reader.mark(slot)).collect();
        for start in &mut reader.start {
            start.position = start.position.next_multiple_of(BLOCK_WORDS as u64);
        }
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

    pub fn mark(&self, slot: usize) -> SlotMark {
        let head = &self.arena.layout().heads[slot];
        SlotMark { position: head.position.load(Acquire), records: head.records.load(Relaxed) }
    }

    /// Moves all cursors to the start, and changes to `mode`.
    fn rewind(&self, mode: u32) {
        (0..self.arena.slots().len())
            .for_each(|slot| self.release(slot, self.start(slot).position));
        self.set_mode(mode);
    }

    pub fn set_mode(&self, mode: u32) {
        self.reader_slot().inspect(|demand| demand.mode.store(mode, SeqCst));
    }

    /// Says that nothing of `slot` before `position` is needed any more.
    fn release(&self, slot: usize, position: u64) {
        if let (Some(index), Some(demand)) = (self.index, self.reader_slot()) {
            self.arena.layout().slots[slot].cursors[index].store(position, Release);
            demand.progress.fetch_add(1, Relaxed);
        }
    }

    /// Pins what is left of `slot` between two positions, oldest first.
    pub fn pin(&self, slot: usize, wanted: Range<u64>, pins: &mut VecDeque<Pin>) {
        let arena = &self.arena;
        let oldest = || BlockLink(arena.layout().slots[slot].oldest.load(Acquire));
        let mut link = oldest();
        while wanted.start <= wanted.end && link.start() < wanted.end {
            let (header, index) = (arena.block_header(link.index()), link.index());
            let held = index != BlockLink::NO_BLOCK && arena.hold(index);
            // Only now is it certain whose block that was.
            let oldest = oldest();
            if !held || oldest.number() > link.number() {
                held.then(|| arena.let_go(index));
                if oldest.number() <= link.number() {
                    break;
                }
                link = oldest;
                continue;
            }
            // Every block before the one with the end in it is sealed.
            let last = Some(wanted.end - link.start()).filter(|&words| words < BLOCK_WORDS as u64);
            let end = last.unwrap_or_else(|| header.words.load(Relaxed).into());
            let words = wanted.start.saturating_sub(link.start()) as usize..end as usize;
            let next = BlockLink::new(link.number() + 1, header.next.load(Relaxed));
            // The last block is kept even with nothing new in it, since a tail may follow.
            if words.is_empty() && last.is_none() {
                arena.let_go(index);
            } else {
                pins.push_back(Pin { slot, link, words });
            }
            link = next;
        }
    }

    pub fn copy<'a>(&self, pin: Pin, scratch: &'a mut [[u8; 8]; BLOCK_WORDS]) -> Chunk<'a> {
        let words = self.arena.block(pin.link.index()).get(pin.words.clone()).unwrap_or_default();
        let copy = &mut scratch[..words.len()];
        #[cfg(all(test, loom))]
        copy.iter_mut().zip(words).for_each(|(to, word)| *to = word.load(Relaxed).to_le_bytes());
        #[cfg(not(all(test, loom)))]
        // SAFETY: both have the same size. The words end at a position that was loaded with
        // `Acquire`, and no thread takes back or writes any before that while the block is pinned.
        unsafe {
            copy.as_mut_ptr().copy_from_nonoverlapping(words.as_ptr().cast(), words.len());
        }
        let chunk = Chunk { start: pin.link.start() + pin.words.start as u64, words: copy };
        self.release(pin.slot, chunk.end());
        self.unpin(pin);
        chunk
    }

    pub fn unpin(&self, pin: Pin) {
        self.arena.let_go(pin.link.index());
    }

    fn reader_slot(&self) -> Option<&ReaderSlot> {
        Some(&self.arena.header().readers[self.index?])
    }
}

impl Drop for BlockReader {
    fn drop(&mut self) {
        if let Some(demand) = self.reader_slot() {
            demand.capacity.store(0, Relaxed);
            demand.history.store(0, Relaxed);
            demand.threshold.store(0, Relaxed);
        }
        self.set_mode(mode::VACANT);
    }
}
