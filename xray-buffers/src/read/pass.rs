//! One pass over all threads: how far each had got at one moment, with its blocks pinned.
//!
//! Pinning stops no thread. One that needs the room takes the block out of its chain as usual, and
//! gets another in its place.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use xray_fmt::Moment;

use crate::arena::Arena;
use crate::arena::atomic::{AtomicU64, fence};
use crate::arena::layout::{BLOCK_WORDS, BLOCKS, BlockLink, ThreadSlot};
use crate::os::PageVec;

/// How far a slot had got at some moment.
#[derive(Clone, Copy, Default)]
pub(crate) struct SlotMark {
    pub position: u64,
    pub records: u64,
}

impl SlotMark {
    pub fn of(slot: &ThreadSlot) -> Self {
        let position = slot.written.committed.load(Acquire);
        Self { position, records: slot.written.records.load(Relaxed) }
    }
}

/// What a pass is to read of one slot.
#[derive(Clone)]
pub(crate) struct SlotPlan {
    /// The serial of the thread's start.
    pub started: u64,
    pub slot: usize,
    pub mark: SlotMark,
    /// Under a threshold, in a log's last pass: where the copy of the uncommitted entries is...
    uncommitted: Range<usize>,
    /// ...and of the counts of short calls that are in no note yet.
    short_counts: Range<usize>,
    pub threshold: u64,
}

/// A block that is not reused until the pass has gone past it.
#[derive(Clone)]
pub(crate) struct Pin {
    slot: usize,
    link: BlockLink,
    /// The words in it that are to be read.
    words: Range<usize>,
}

/// Words of one block, copied.
pub(crate) struct Chunk<'a> {
    /// The position of the first word.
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

/// It uses no allocator and no lock, so a traced thread or a signal handler can plan one.
pub(crate) struct Pass {
    arena: Arc<Arena>,
    /// When it was planned. `None` if it has not been, or has been abandoned.
    pub moment: Option<Moment>,
    /// In the order in which they must be read.
    pub slots: PageVec<SlotPlan>,
    pins: PageVec<Pin>,
    /// Those before this one have been let go.
    next_pin: usize,
    /// By slot, the last block that a stream pinned. Its next pass begins there, and not at the
    /// oldest of perhaps a thousand blocks of history.
    latest: PageVec<Option<BlockLink>>,
    uncommitted: PageVec<[u8; 8]>,
    short_counts: PageVec<(u32, u64)>,
}

impl Pass {
    pub fn new(arena: Arc<Arena>) -> Self {
        Self {
            arena,
            moment: None,
            slots: PageVec::default(),
            pins: PageVec::default(),
            next_pin: 0,
            latest: PageVec::default(),
            uncommitted: PageVec::default(),
            short_counts: PageVec::default(),
        }
    }

    /// Notes how far each slot has got, and pins its blocks from position `from` on.
    pub fn plan(&mut self, is_last: bool, from: &dyn Fn(usize) -> u64) -> io::Result<Moment> {
        self.abandon();
        let moment = self.arena.clock().moment();
        self.try_plan(is_last, from).inspect_err(|_| self.abandon())?;
        Ok(*self.moment.insert(moment))
    }

    /// Has later passes skip the blocks that are before those of this one.
    pub fn remember_places(&mut self) -> io::Result<()> {
        for pin in self.pins.iter() {
            (self.latest.len()..=pin.slot).try_for_each(|_| self.latest.push(None))?;
            self.latest[pin.slot] = Some(pin.link);
        }
        Ok(())
    }

    /// Lets go of the blocks that have not been read.
    pub fn abandon(&mut self) {
        self.pins[self.next_pin..].iter().for_each(|pin| self.arena.let_go(pin.link.index()));
        (self.moment, self.next_pin) = (None, 0);
        self.slots.truncate(0);
        self.pins.truncate(0);
        self.uncommitted.truncate(0);
        self.short_counts.truncate(0);
    }

    /// Copies the next block of `slot`, and lets go of it.
    pub fn next_chunk<'a>(
        &mut self,
        slot: usize,
        scratch: &'a mut [[u8; 8]; BLOCK_WORDS],
    ) -> Option<Chunk<'a>> {
        let pin = self.pins.get(self.next_pin).filter(|pin| pin.slot == slot)?;
        let words = self.words_of(pin).get(pin.words.clone()).unwrap_or_default();
        let copy = &mut scratch[..words.len()];
        #[cfg(all(test, loom))]
        copy.iter_mut().zip(words).for_each(|(to, word)| *to = word.load(Relaxed).to_le_bytes());
        #[cfg(not(all(test, loom)))]
        // SAFETY: both have the same size. The words end at a position that was loaded with
        // `Acquire`, and no thread takes back or writes any before that while the block is pinned.
        unsafe {
            copy.as_mut_ptr().copy_from_nonoverlapping(words.as_ptr().cast(), words.len());
        }
        self.arena.let_go(pin.link.index());
        self.next_pin += 1;
        Some(Chunk { start: pin.link.start() + pin.words.start as u64, words: copy })
    }

    pub fn uncommitted(&self, plan: &SlotPlan) -> Chunk<'_> {
        Chunk { start: plan.mark.position, words: &self.uncommitted[plan.uncommitted.clone()] }
    }

    /// Pairs of a function's id and its count.
    pub fn short_counts(&self, plan: &SlotPlan) -> &[(u32, u64)] {
        &self.short_counts[plan.short_counts.clone()]
    }

    fn try_plan(&mut self, is_last: bool, from: &dyn Fn(usize) -> u64) -> io::Result<()> {
        let newest = self.arena.header().serials.load(Acquire);
        for (slot, state) in self.arena.slots().enumerate() {
            let (mark, started) = (SlotMark::of(state), state.started.load(Acquire));
            let (uncommitted, short_counts, threshold) =
                (0..0, 0..0, state.threshold.load(Acquire));
            // A thread that began during this scan could be read further than an earlier one that
            // had the same id, so it waits for the next pass.
            if started <= newest {
                self.slots.push(SlotPlan {
                    started,
                    slot,
                    mark,
                    uncommitted,
                    short_counts,
                    threshold,
                })?;
            }
        }
        // A thread can have the id of one that has ended, and must come after it in the log.
        self.slots.sort_unstable_by_key(|plan| plan.started);
        for index in 0..self.slots.len() {
            let SlotPlan { slot, mark, threshold, .. } = self.slots[index];
            self.pin(slot, from(slot)..mark.position)?;
            if is_last && threshold != 0 {
                self.copy_unwritten(index)?;
            }
        }
        Ok(())
    }

    /// Pins what is left of `slot` between two positions, oldest first.
    fn pin(&mut self, slot: usize, wanted: Range<u64>) -> io::Result<()> {
        let arena = &self.arena;
        let oldest = || BlockLink(arena.slot(slot).oldest.load(Acquire));
        let is_useful =
            |it: &BlockLink| it.number() > oldest().number() && it.start() <= wanted.start;
        let mut link =
            self.latest.get(slot).copied().flatten().filter(is_useful).unwrap_or_else(oldest);
        // A stray write of the program's must not lead the walk round in a circle.
        let sealed = arena.slot(slot).sealed.load(Acquire);
        let last_number = sealed.min(link.number() + BLOCKS as u64);
        while wanted.start <= wanted.end
            && link.start() < wanted.end
            && link.number() <= last_number
        {
            let index = link.index();
            let header = arena.block_header(index).filter(|_| arena.hold(index));
            // Only now is it certain whose block that was.
            let oldest = oldest();
            let Some(header) = header.filter(|_| oldest.number() <= link.number()) else {
                header.inspect(|_| arena.let_go(index));
                if oldest.number() <= link.number() {
                    break;
                }
                link = oldest;
                continue;
            };
            // Every block before the one with the end in it is sealed.
            let last = Some(wanted.end - link.start()).filter(|&words| words < BLOCK_WORDS as u64);
            let end = last.unwrap_or_else(|| header.words.load(Relaxed).into());
            let words = wanted.start.saturating_sub(link.start()) as usize..end as usize;
            let next = BlockLink::new(link.number() + 1, header.next.load(Relaxed));
            // The last block is kept even with nothing new in it, since uncommitted entries may follow.
            if words.is_empty() && last.is_none() {
                arena.let_go(index);
            } else {
                self.pins.push(Pin { slot, link, words }).inspect_err(|_| arena.let_go(index))?;
            }
            link = next;
        }
        Ok(())
    }

    /// Copies what a thread under a threshold has yet to put in its chain.
    fn copy_unwritten(&mut self, index: usize) -> io::Result<()> {
        const TRIES: usize = 4;
        let SlotPlan { slot, .. } = self.slots[index];
        for tries_left in (0..TRIES).rev() {
            let Some(last) = self.pins.last().filter(|last| last.slot == slot).cloned() else {
                break;
            };
            self.slots[index].uncommitted = self.copy_uncommitted(&last)?;
            self.slots[index].short_counts = self.copy_short_counts(&last)?;
            // If the thread has begun a block meanwhile, the counts have moved to its checkpoint.
            let (old, new) = (self.slots[index].mark, SlotMark::of(self.arena.slot(slot)));
            if new.position < last.link.start() + BLOCK_WORDS as u64 || tries_left == 0 {
                break;
            }
            self.pin(slot, old.position..new.position)?;
            self.slots[index].mark = new;
        }
        Ok(())
    }

    /// Under a threshold, a thread has not committed the entries of its innermost open calls. The end
    /// of a log must show them: one may be where the program hangs or has crashed. The thread can
    /// take them back at any time, so they are copied and then checked, as with a sequence lock. A
    /// thread that has moved on meanwhile was not stuck, and gives nothing.
    fn copy_uncommitted(&mut self, last: &Pin) -> io::Result<Range<usize>> {
        let (written, start) = (&self.arena.slot(last.slot).written, self.uncommitted.len());
        let (taken_back, end) =
            (written.taken_back.load(Acquire), last.link.start() + last.words.end as u64);
        let offered = written.offered.load(Acquire).saturating_sub(last.link.start()) as usize;
        let block = self.arena.parts.blocks.row(last.link.index() as usize).unwrap_or_default();
        for word in block.get(last.words.end..offered).unwrap_or_default() {
            self.uncommitted.push(word.load(Relaxed).to_le_bytes())?;
        }
        fence(Acquire);
        if written.taken_back.load(Relaxed) != taken_back || written.committed.load(Relaxed) != end
        {
            self.uncommitted.truncate(start);
        }
        Ok(start..self.uncommitted.len())
    }

    fn copy_short_counts(&mut self, last: &Pin) -> io::Result<Range<usize>> {
        let start = self.short_counts.len();
        let counters = self.arena.parts.short_calls.row(last.slot).unwrap_or_default();
        let counts = (0..).zip(counters.iter().map(|counter| counter.load(Relaxed)));
        counts.filter(|pair| pair.1 != 0).try_for_each(|pair| self.short_counts.push(pair))?;
        Ok(start..self.short_counts.len())
    }

    fn words_of(&self, pin: &Pin) -> &[AtomicU64] {
        self.arena.parts.blocks.row(pin.link.index() as usize).unwrap_or_default()
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.abandon();
    }
}
