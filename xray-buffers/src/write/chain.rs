//! The writing end of one thread's chain of blocks.
//!
//! Records are put after the published position and then committed together by one release store,
//! so a reader never sees part of one, even if the process is killed.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use xray_fmt::{Note, Record};

use super::short_counts::ShortCounts;
use crate::arch;
use crate::arena::Arena;
use crate::arena::atomic::{AtomicU64, fence};
use crate::arena::checkpoint::{
    ARGUMENT_WORDS, Checkpoint, LISTED_DEPTH, Thread, ThreadName, entry_record,
};
use crate::arena::layout::{BLOCK_WORDS, BlockHeader, BlockLink, Frame, ThreadSlot, WritePosition};
use crate::clock::{Clock, Timestamp};
use crate::os::{Text, page_size};

/// Words in a record other than a function record, without its payload.
pub(crate) const METADATA_WORDS: usize = Record::METADATA_SIZE / 8;
/// The most words in a note that a thread writes.
pub(crate) const NOTE_WORDS: usize = METADATA_WORDS + 32;

/// How far ahead to ask for cache lines. A reader on another core has had them, and they take many
/// calls to come back.
pub const PREFETCH_BYTES: usize = 512;

/// Words beyond [`Chain::limit`]: room for one exit with a change of CPU, and the block's last
/// word, which stays empty so that a position always tells its block.
const SLACK: u64 = 1 + METADATA_WORDS as u64 + 1;
/// The most words that counts of short calls take in a checkpoint. The rest wait for the next.
const COUNT_WORDS: u64 = 448;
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
    /// Up to here, words can be written without a page fault. It is 0 while there is no block to
    /// go on in, and records are lost.
    pub limit: u64,
    /// Offset by a position in the open block, this is that word's address.
    pub origin: *const AtomicU64,
    pub written: *const WritePosition,
    pub short_counts: ShortCounts,
    open: BlockLink,
    pub slot_index: usize,
    pub thread: Thread,
    /// The page faults that the thread has taken for its blocks.
    pub own_faults: u64,
    /// The thread has waited for a stream since this was last cleared.
    pub has_waited: bool,
    /// The count of readers that had joined when the open block began.
    readers_joined: u64,
    pub arena: Arc<Arena>,
}

impl Chain {
    /// Begins a chain for the calling thread, unless there is no slot or no block for it.
    pub fn begin(arena: Arc<Arena>) -> Option<Self> {
        let (slot_index, block) = arena.claim_slot()?;
        let slot = arena.slot(slot_index);
        let first = BlockLink::new(slot.sealed.load(Relaxed), block);
        slot.oldest.store(first.0, Release);
        slot.threshold.store(0, Relaxed);
        let (serial, id) = (slot.started.load(Relaxed), rustix::thread::gettid().as_raw_pid());
        slot.thread_id.store(id as u32, Relaxed);
        let mut chain = Self {
            thread: Thread { serial, id: id as u32, name: ThreadName::current() },
            stamp: arena.clock().stamp(),
            position: slot.written.committed.load(Relaxed),
            skew: 0,
            clock: arena.clock(),
            limit: u64::MAX,
            origin: std::ptr::null(),
            written: &slot.written,
            short_counts: ShortCounts::NONE,
            open: first,
            slot_index,
            own_faults: 0,
            has_waited: false,
            readers_joined: 0,
            arena,
        };
        chain.open_block(first, &[]);
        chain.commit(0);
        Some(chain)
    }

    /// Seals the last block. The records stay until their room is needed.
    pub fn end(mut self) {
        self.commit(0);
        self.written().deadline.store(0, Relaxed);
        self.arena.leave_slot(self.slot());
        self.seal(self.open, self.position, BlockLink::NO_BLOCK);
    }

    pub fn slot(&self) -> &ThreadSlot {
        self.arena.slot(self.slot_index)
    }

    #[inline(always)]
    pub fn written(&self) -> &WritePosition {
        // SAFETY: this points into the arena, which `self` keeps mapped.
        unsafe { &*self.written }
    }

    /// Readers begin at a checkpoint, so one that joined during the open block needs a new block.
    pub fn welcome_readers(&mut self, open_calls: &[Frame]) {
        if self.arena.header().readers_joined.load(Acquire) != self.readers_joined {
            self.next_block(open_calls);
        }
    }

    /// Whether there is room for `words`, and for the record that [`Chain::advance`] may add.
    #[inline(always)]
    pub fn has_room(&self, words: usize) -> bool {
        self.position + (words + METADATA_WORDS) as u64 <= self.limit
    }

    /// Whether there is room for an exit. There always is, unless the thread has no block.
    #[inline(always)]
    pub fn has_room_for_exit(&self) -> bool {
        self.position <= self.limit
    }

    /// Makes such room, unless the system has no more memory for it.
    pub fn reserve(&mut self, words: usize, open_calls: &[Frame]) -> bool {
        if !self.has_room(words) {
            let needed = (words + METADATA_WORDS) as u64 + SLACK;
            if self.limit == 0 || self.position + needed > self.open.start() + BLOCK_WORDS as u64 {
                self.next_block(open_calls);
            }
            if self.limit != 0 {
                self.make_resident(self.position + needed);
            }
        }
        self.has_room(words)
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

    /// Writes records that are already encoded, for which there is room.
    #[inline(always)]
    pub fn put_words(&mut self, words: &[AtomicU64]) {
        for (to, word) in self.take(words.len()).iter().zip(words) {
            to.store(word.load(Relaxed), Relaxed);
        }
    }

    /// Writes a note of at most [`NOTE_WORDS`], for which there is room.
    pub fn put_note(&mut self, delta: u32, note: &dyn Display) {
        Text::with(format_args!("{note}"), |text| {
            let (delta, event_type) = (delta as i32, Note::EVENT_TYPE);
            self.put(&Record::TypedEvent { delta, event_type, payload: text.kept() });
        });
    }

    /// Writes one note of the short calls that have been counted, if there are any. There must be
    /// room for it.
    pub fn put_short_counts(&mut self) -> bool {
        let note = self.short_counts.take_some();
        note.inspect(|note| self.put_note(0, note)).is_some()
    }

    /// Publishes what has been put, of which `records` are new entries, exits or events.
    #[inline(always)]
    pub fn commit(&mut self, records: u64) {
        self.publish(&self.written().committed, records);
    }

    /// Lets an entry that has been put be seen, but leaves it possible to take it back.
    #[inline(always)]
    pub fn offer(&mut self) {
        self.publish(&self.written().offered, 1);
    }

    /// Whether the entry of `call` has been offered and not committed.
    pub fn is_uncommitted(&self, call: &Frame) -> bool {
        (1..=self.position - self.written().committed.load(Relaxed)).contains(&self.since(call))
    }

    /// Takes back the entry of `call`, the innermost, unless it has been committed.
    pub fn take_back(&mut self, call: &Frame) -> bool {
        if !self.is_uncommitted(call) {
            return false;
        }
        self.position -= self.since(call);
        let delta = self.take(1)[0].load(Relaxed) >> 32;
        self.position -= 1;
        self.stamp.ticks = call.entered.load(Relaxed).wrapping_sub(delta);
        if call.is_watched() {
            // The thread may have changed CPU during the call, and the record of that has gone too.
            self.stamp.cpu |= UNLOGGED_CPU;
        }
        self.publish(&self.written().offered, 1_u64.wrapping_neg());
        let taken_back = &self.written().taken_back;
        taken_back.store(taken_back.load(Relaxed) + 1, Release);
        fence(Release);
        true
    }

    /// The records of the arguments of an open call. They are at hand for the calls that began in
    /// this block, and for those that its checkpoint lists.
    #[inline]
    pub fn arguments_of(&self, call: &Frame) -> &[AtomicU64] {
        arguments_in(self.filled(), self.since(call), call)
    }

    /// The words from the entry of `call` to the position.
    #[inline(always)]
    fn since(&self, call: &Frame) -> u64 {
        (self.position as u32).wrapping_sub(call.position.load(Relaxed)).into()
    }

    /// The words of the open block, up to the position.
    #[inline(always)]
    fn filled<'block>(&self) -> &'block [AtomicU64] {
        let start = self.open.start();
        // SAFETY: those words are in the open block, which is mapped as long as the arena is.
        // Callers keep the result only while they have the chain.
        unsafe {
            let first = self.origin.wrapping_add(start as usize);
            std::slice::from_raw_parts(first, (self.position - start) as usize)
        }
    }

    #[inline(always)]
    fn publish(&self, end: &AtomicU64, records: u64) {
        let count = &self.written().records;
        count.store(count.load(Relaxed).wrapping_add(records), Relaxed);
        end.store(self.position, Release);
        let next = self.origin.wrapping_add(self.position as usize);
        arch::prefetch_for_write(next.wrapping_byte_add(PREFETCH_BYTES));
    }

    #[inline(always)]
    fn take(&mut self, words: usize) -> &[AtomicU64] {
        let start = self.position;
        self.position += words as u64;
        assert!(self.position < self.limit + SLACK);
        // SAFETY: `start..position` is in the open block, as just checked, and `origin` leads
        // from such positions to that block in the arena.
        unsafe { std::slice::from_raw_parts(self.origin.wrapping_add(start as usize), words) }
    }

    /// Takes the page faults for the open block up to position `end` now, and sets the limit. That
    /// keeps them out of the trampolines, where nothing would know of the time that they take.
    fn make_resident(&mut self, end: u64) {
        let (start, index) = (self.open.start(), self.open.index());
        let (Some(header), Some(block)) =
            (self.arena.block_header(index), self.arena.parts.blocks.row(index as usize))
        else {
            return;
        };
        let page = page_size() / 8;
        let needed = ((end - start) as usize).next_multiple_of(page).min(BLOCK_WORDS);
        let resident = (header.resident.load(Relaxed) as usize).min(BLOCK_WORDS);
        let unwritten = resident.max((self.position - start) as usize).next_multiple_of(page);
        (unwritten..needed).step_by(page).for_each(|word| block[word].store(0, Relaxed));
        let populated = header.resident.load(Relaxed) == BlockHeader::JUST_POPULATED;
        let new_words = if populated { BLOCK_WORDS } else { needed.saturating_sub(resident) };
        self.own_faults += (new_words / page) as u64;
        header.resident.store(resident.max(needed) as u32, Relaxed);
        self.limit = start + resident.max(needed) as u64 - SLACK;
    }

    #[cold]
    fn next_block(&mut self, open_calls: &[Frame]) {
        self.commit(0);
        let Some(next) =
            self.arena.acquire_block(self.arena.slot(self.slot_index), &mut self.has_waited)
        else {
            self.limit = 0;
            return;
        };
        // The old block is sealed last, since the checkpoint takes arguments from it.
        let (old, end) = (self.open, self.position);
        self.open_block(BlockLink::new(old.number() + 1, next), open_calls);
        self.seal(old, end, next);
        self.commit(0);
    }

    fn seal(&self, block: BlockLink, end: u64, next: u32) {
        if let Some(header) = self.arena.block_header(block.index()) {
            header.words.store((end - block.start()) as u32, Relaxed);
            header.next.store(next, Relaxed);
        }
        self.slot().sealed.store(block.number() + 1, Release);
    }

    /// Writes the checkpoint of `block`, and goes on in that block.
    fn open_block(&mut self, block: BlockLink, open_calls: &[Frame]) {
        let listed = &open_calls[..open_calls.len().min(LISTED_DEPTH)];
        let (old_end, has_gap) = (self.position, self.limit == 0);
        let old_block = if listed.is_empty() { &[] } else { self.filled() };
        let words = self.arena.parts.blocks.row(block.index() as usize);
        let words = words.expect("the block has been mapped to allocate it");
        self.origin = words.as_ptr().wrapping_sub(block.start() as usize);
        self.position = block.start() + Checkpoint::WORDS as u64;
        self.limit = block.start() + BLOCK_WORDS as u64 - SLACK;
        self.open = block;
        self.readers_joined = self.arena.header().readers_joined.load(Acquire);

        listed.iter().for_each(|call| self.put_words(std::slice::from_ref(&call.entered)));
        let (entries_start, mut room) = (self.position, ARGUMENT_WORDS);
        for (call, function) in listed.iter().filter_map(|call| Some((call, call.function()?))) {
            let since = (old_end as u32).wrapping_sub(call.position.load(Relaxed));
            let arguments = Some(arguments_in(old_block, since.into(), call));
            let arguments = arguments.filter(|it| it.len() <= room).unwrap_or_default();
            room -= arguments.len();
            call.position.store(self.position as u32, Relaxed);
            self.put(&entry_record(function, !arguments.is_empty(), 0));
            self.put_words(arguments);
        }
        let counts_start = self.position;
        while self.position + NOTE_WORDS as u64 <= counts_start + COUNT_WORDS
            && self.put_short_counts()
        {}

        let checkpoint = Checkpoint {
            thread: self.thread,
            stamp: Timestamp { cpu: self.stamp.cpu & !UNLOGGED_CPU, ..self.stamp },
            previous_end: if has_gap { u64::MAX } else { old_end },
            depth: open_calls.len(),
            entry_words: (counts_start - entries_start) as u32,
            count_words: (self.position - counts_start) as u32,
        };
        for (word, value) in self.filled().iter().zip(checkpoint.encode()) {
            word.store(value, Relaxed);
        }
        self.make_resident(self.position + SLACK);
    }
}

/// The argument records after the entry of `call`, which is `since` words before the end of `block`.
#[inline]
fn arguments_in<'a>(block: &'a [AtomicU64], since: u64, call: &Frame) -> &'a [AtomicU64] {
    let at = block.len().checked_sub(since as usize);
    let Some((entry, rest)) = at.and_then(|at| block[at..].split_first()) else { return &[] };
    let expected = call.function().map(|function| entry_record(function, true, 0).head() as u32);
    if expected != Some(entry.load(Relaxed) as u32) {
        return &[];
    }
    let marker = Record::CallArgument { value: 0, tag: [0; 7] }.head() as u8;
    let records = rest.chunks_exact(METADATA_WORDS);
    &rest[..METADATA_WORDS * records.take_while(|it| it[0].load(Relaxed) as u8 == marker).count()]
}
