//! The writing end of one thread's chain of blocks.
//!
//! Records are put after the published position and then committed together by one release store,
//! so a reader never sees part of one, even if the process is killed.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use xray_fmt::Record;

use crate::arch;
use crate::arena::Arena;
use crate::arena::atomic::{AtomicU64, fence};
use crate::arena::checkpoint::{Checkpoint, Thread};
use crate::arena::layout::{
    BLOCK_WORDS, BlockLink, Frame, SHALLOW_DEPTH, ThreadSlot, WritePosition,
};
use crate::clock::{Clock, Timestamp};

/// Words in a record other than a function record, without its payload.
pub(crate) const METADATA_WORDS: usize = Record::METADATA_SIZE / 8;

/// How far ahead to ask for cache lines. A reader on another core has had them, and they take many
/// calls to come back.
pub const PREFETCH_BYTES: usize = 512;

/// A step back of more than these ticks is not the skew between CPUs, which is waited out.
const CLOCK_STEP: u64 = 1_000_000;
/// Makes a CPU equal none, so that the next record says which it is.
const UNLOGGED_CPU: u16 = 1 << 15;

/// Words that `record` takes in a block.
#[inline(always)]
pub(crate) fn words(record: &Record<'_>) -> usize {
    record.size().div_ceil(8)
}

#[repr(C)]
pub(crate) struct Chain {
    /// Of the last record.
    pub stamp: Timestamp,
    /// Added to the clock, to make up for the times that it has jumped back.
    pub skew: u64,
    pub clock: Clock,
    pub position: u64,
    /// The position of the open block's last word. That word stays empty, so that a position
    /// always tells its block.
    pub limit: u64,
    /// Offset by a position, this is that word's address.
    pub origin: *const AtomicU64,
    pub head: *const WritePosition,
    open: BlockLink,
    slot: usize,
    thread: Thread,
    /// The count of readers that had joined when the open block began.
    readers_joined: u64,
    pub arena: Arc<Arena>,
}

impl Chain {
    /// Begins a chain for the calling thread, unless there is no slot for it.
    pub fn begin(arena: Arc<Arena>) -> Option<Self> {
        let index = arena.claim_slot()?;
        let (slot, head) = (&arena.layout().slots[index], &arena.layout().heads[index]);
        let first = BlockLink::new(slot.sealed.load(Relaxed), arena.acquire_block(slot));
        slot.oldest.store(first.0, Release);
        let mut chain = Self {
            thread: Thread::current(slot.started.load(Relaxed)),
            stamp: arena.clock().stamp(),
            position: head.position.load(Relaxed),
            skew: 0,
            clock: arena.clock(),
            limit: 0,
            origin: std::ptr::null(),
            head,
            open: first,
            slot: index,
            readers_joined: 0,
            arena,
        };
        chain.open_block(first, &[]);
        Some(chain)
    }

    /// Seals the last block. The records stay until their room is needed.
    pub fn end(mut self) {
        self.commit(0);
        self.head().deadline.store(0, Relaxed);
        self.arena.leave_slot(self.slot());
        self.seal(BlockLink::NO_BLOCK);
    }

    pub fn slot_index(&self) -> usize {
        self.slot
    }

    pub fn slot(&self) -> &ThreadSlot {
        &self.arena.layout().slots[self.slot]
    }

    /// Readers begin at a checkpoint, so one that joined during the open block needs a new one.
    pub fn welcome_readers(&mut self, open_calls: &[Frame]) {
        if self.arena.header().readers_joined.load(Acquire) != self.readers_joined {
            self.next_block(open_calls);
        }
    }

    /// Makes room for `words`, and for the record that [`Chain::advance`] may add.
    #[inline(always)]
    pub fn reserve(&mut self, words: usize, open_calls: &[Frame]) {
        if self.position + (words + METADATA_WORDS) as u64 > self.limit {
            self.next_block(open_calls);
        }
    }

    #[inline(always)]
    pub fn now(&self) -> Timestamp {
        let now = self.clock.stamp();
        Timestamp { ticks: now.ticks.wrapping_add(self.skew), ..now }
    }

    /// Moves the thread's time on to `now`, and returns the delta for the next record. The time
    /// never goes back.
    #[inline(always)]
    pub fn advance(&mut self, now: Timestamp) -> u32 {
        let (ticks, before) = (now.ticks.max(self.stamp.ticks), self.stamp);
        if ticks - now.ticks > CLOCK_STEP {
            self.skew = self.skew.wrapping_add(ticks - now.ticks);
            self.arena.header().clock_steps.fetch_add(1, Relaxed);
        }
        self.stamp = Timestamp { ticks, cpu: now.cpu };
        if now.cpu != before.cpu {
            self.put(&Record::NewCpu { cpu: now.cpu, ticks });
        } else if ticks - before.ticks > Record::MAX_DELTA {
            self.put(&Record::TscWrap { ticks });
        } else {
            return (ticks - before.ticks) as u32;
        }
        0
    }

    /// Writes a record for which there is room.
    #[inline(always)]
    pub fn put(&mut self, record: &Record<'_>) {
        let (head, out) = (record.head(), self.take(words(record)));
        out[0].store(head as u64, Relaxed);
        if record.head_size() > 8 {
            out[1].store((head >> 64) as u64, Relaxed);
        }
        if let Some(payload) = record.payload() {
            let (whole, rest) = payload.as_chunks();
            for (word, bytes) in out[METADATA_WORDS..].iter().zip(whole) {
                word.store(u64::from_le_bytes(*bytes), Relaxed);
            }
            if let Some(word) = out.get(METADATA_WORDS + whole.len()) {
                word.store(
                    rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
                    Relaxed,
                );
            }
        }
    }

    /// Publishes what has been put, of which `records` are new entries, exits or events.
    #[inline(always)]
    pub fn commit(&mut self, records: u64) {
        self.publish(&self.head().position, records);
    }

    /// Lets an entry that has been put be seen, but leaves it possible to take it back.
    #[inline(always)]
    pub fn offer(&mut self) {
        self.publish(&self.head().tail, 1);
    }

    /// Takes back the entry of `call`, the innermost, unless it has been committed.
    pub fn take_back(&mut self, call: &Frame) -> bool {
        let words = u64::from((self.position as u32).wrapping_sub(call.position.load(Relaxed)));
        if words == 0 || words > self.position - self.head().position.load(Relaxed) {
            return false;
        }
        self.position -= words;
        let delta = self.take(1)[0].load(Relaxed) >> 32;
        self.position -= 1;
        self.stamp.ticks = call.entered.load(Relaxed).wrapping_sub(delta);
        if call.is_watched() {
            // That may be because it changed CPU, and the record of that has now gone too.
            self.stamp.cpu |= UNLOGGED_CPU;
        }
        self.publish(&self.head().tail, 1_u64.wrapping_neg());
        let short_calls = &self.head().short_calls;
        short_calls.store(short_calls.load(Relaxed) + 1, Release);
        fence(Release);
        true
    }

    #[inline(always)]
    pub fn head(&self) -> &WritePosition {
        // SAFETY: `head` points into the arena, which `self` keeps mapped.
        unsafe { &*self.head }
    }

    #[inline(always)]
    fn publish(&self, end: &AtomicU64, records: u64) {
        let count = &self.head().records;
        count.store(count.load(Relaxed).wrapping_add(records), Relaxed);
        end.store(self.position, Release);
        let next = self.origin.wrapping_add(self.position as usize);
        arch::prefetch_for_write(next.wrapping_byte_add(PREFETCH_BYTES));
    }

    #[inline(always)]
    fn take(&mut self, words: usize) -> &[AtomicU64] {
        let start = self.position;
        self.position += words as u64;
        assert!(self.position <= self.limit);
        // SAFETY: `start..position` is in the open block, as just checked, and `origin` leads
        // from such positions to that block in the arena.
        unsafe { std::slice::from_raw_parts(self.origin.wrapping_add(start as usize), words) }
    }

    #[cold]
    fn next_block(&mut self, open_calls: &[Frame]) {
        self.commit(0);
        let next = self.arena.acquire_block(self.slot());
        self.seal(next);
        self.open_block(BlockLink::new(self.open.number() + 1, next), open_calls);
    }

    fn seal(&self, next: u32) {
        let block = self.arena.block_header(self.open.index());
        block.words.store((self.position - self.open.start()) as u32, Relaxed);
        block.next.store(next, Relaxed);
        self.slot().sealed.store(self.open.number() + 1, Release);
    }

    fn open_block(&mut self, block: BlockLink, open_calls: &[Frame]) {
        let checkpoint = Checkpoint {
            thread: self.thread,
            stamp: Timestamp { cpu: self.stamp.cpu & !UNLOGGED_CPU, ..self.stamp },
            previous_end: self.position,
            depth: open_calls.len(),
        };
        let first_word = self.arena.block(block.index()).as_ptr();
        self.origin = first_word.wrapping_sub(block.start() as usize);
        self.position = block.start();
        self.limit = block.start() + BLOCK_WORDS as u64 - 1;
        self.open = block;
        self.readers_joined = self.arena.header().readers_joined.load(Acquire);

        let frames = open_calls.iter().take(SHALLOW_DEPTH);
        let frames = frames.flat_map(|frame| {
            [frame.function().map_or(0, |id| id.get().into()), frame.entered.load(Relaxed)]
        });
        for word in checkpoint.encode().into_iter().chain(frames) {
            self.take(1)[0].store(word, Relaxed);
        }
        self.commit(0);
    }
}
