//! The reading end of the threads' chains.
//!
//! A reader never stops a thread. It copies a block and then checks that the block was still in
//! its chain, as with a sequence lock. Its cursors ask threads to leave unread blocks alone.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

use crate::Arena;
use crate::layout::{BLOCK_BYTES, BLOCK_WORDS, Demand, Link, mode};

/// How far a slot had got at some moment.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    pub position: u64,
    pub records: u64,
}

/// One of an arena's places for a reader, given up on drop.
pub(crate) struct Reader {
    pub arena: Arc<Arena>,
    index: usize,
    /// By slot, where this reader's records begin. Later slots begin at zero.
    start: Vec<Mark>,
}

/// The words of one block that a reader had not seen, copied.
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

impl Reader {
    /// Joins in `first_mode`, unless all places are taken. Threads may then use `memory` bytes,
    /// and keep `history` of them filled.
    pub fn join(arena: Arc<Arena>, first_mode: u32, memory: usize, history: usize) -> Option<Self> {
        let header = arena.header();
        let index = header.readers.iter().position(|reader| {
            reader.mode.compare_exchange(mode::VACANT, mode::IDLE, Acquire, Relaxed).is_ok()
        })?;
        let blocks = |bytes: usize| (bytes.min(*Arena::MEMORY.end()) / BLOCK_BYTES) as u32;
        header.readers[index].capacity.store(blocks(memory), Relaxed);
        header.readers[index].history.store(blocks(history), Relaxed);

        let mut reader = Self { arena, index, start: Vec::new() };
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

    pub fn start(&self, slot: usize) -> Mark {
        self.start.get(slot).copied().unwrap_or_default()
    }

    pub fn mark(&self, slot: usize) -> Mark {
        let head = &self.arena.layout().heads[slot];
        Mark { position: head.position.load(Acquire), records: head.records.load(Relaxed) }
    }

    /// Moves all cursors to the start, and changes to `mode`.
    pub fn rewind(&self, mode: u32) {
        (0..self.arena.slots().len())
            .for_each(|slot| self.release(slot, self.start(slot).position));
        self.set_mode(mode);
    }

    pub fn set_mode(&self, mode: u32) {
        self.demand().mode.store(mode, SeqCst);
    }

    /// Says that nothing of `slot` before `position` is needed any more.
    pub fn release(&self, slot: usize, position: u64) {
        self.arena.layout().slots[slot].cursors[self.index].store(position, Release);
        self.demand().progress.fetch_add(1, Relaxed);
    }

    /// Passes on what is left of `slot` between two positions, oldest first, until `visit` fails.
    pub fn read<E>(
        &self,
        slot: usize,
        (from, until): (u64, u64),
        scratch: &mut [[u8; 8]; BLOCK_WORDS],
        mut visit: impl FnMut(Chunk<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let layout = self.arena.layout();
        let oldest = || Link(layout.slots[slot].oldest.load(Acquire));
        let mut link = oldest();
        while from < until && link.start() < until {
            let index = link.index() as usize;
            let (mut copied, mut next) = (&mut scratch[..0], Link::NO_BLOCK);
            let first = from.saturating_sub(link.start());
            if let (Some(seal), Some(block)) = (layout.seals.get(index), layout.blocks.get(index)) {
                // Every block before the one that holds `until` is sealed.
                let last = Some(until - link.start()).filter(|&words| words < BLOCK_WORDS as u64);
                let end = last.unwrap_or_else(|| seal.words.load(Relaxed).into());
                let words = block.0.get(first as usize..end as usize).unwrap_or_default();
                copied = &mut scratch[..words.len()];
                for (bytes, word) in copied.iter_mut().zip(words) {
                    *bytes = word.load(Relaxed).to_le_bytes();
                }
                next = seal.next.load(Relaxed);
            }
            fence(Acquire);
            let oldest = oldest();
            if oldest.number() > link.number() {
                link = oldest;
                continue;
            }
            if !copied.is_empty() {
                let chunk = Chunk { start: link.start() + first, words: copied };
                self.release(slot, chunk.end());
                visit(chunk)?;
            }
            if next == Link::NO_BLOCK {
                break;
            }
            link = Link::new(link.number() + 1, next);
        }
        Ok(())
    }

    fn demand(&self) -> &Demand {
        &self.arena.header().readers[self.index]
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.demand().capacity.store(0, Relaxed);
        self.demand().history.store(0, Relaxed);
        self.set_mode(mode::VACANT);
    }
}
