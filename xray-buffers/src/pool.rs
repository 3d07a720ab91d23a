//! Hands out slots and blocks, and decides whose records make way for new ones.
//!
//! All of it is lock-free: it runs inside traced functions and signal handlers, and in readers
//! that can be killed at any point. Anyone may take the oldest sealed block of any slot, so a
//! blocked thread cannot hold on to more than its share.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;
use std::time::{Duration, Instant};

use crate::layout::{BLOCKS, Link, MAX_THREADS, Slot, mode};
use crate::{Arena, Stream};

const WAIT_STEP: Duration = Duration::from_micros(100);
/// Threads that have ended keep one part in this many of the history, however busy the others are.
const ENDED_SHARE: u32 = 4;

/// The readers' demands, combined, in blocks.
struct Budget {
    capacity: u32,
    history: u32,
    /// What a live thread keeps when others need room.
    share: u32,
}

/// Whether a block may be taken from a reader that has not read it.
#[derive(Clone, Copy, PartialEq)]
enum Unread {
    Spare,
    Take,
}

impl Arena {
    /// Finds a slot for a new thread, unless [`MAX_THREADS`] are live.
    pub(crate) fn claim_slot(&self) -> Option<usize> {
        let header = self.header();
        let one_more = |count| (count < MAX_THREADS as u32).then_some(count + 1);
        header.live_threads.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        let claim = |slot: &Slot| {
            slot.state.load(Relaxed) == Slot::FREE
                && slot.state.compare_exchange(Slot::FREE, Slot::LIVE, Acquire, Relaxed).is_ok()
        };
        loop {
            if let Some(index) = self.slots().iter().position(claim) {
                self.slots()[index].started.store(self.next_serial(), Release);
                return Some(index);
            }
            if header.slots_used.fetch_update(AcqRel, Acquire, one_more).is_err() {
                // Ended threads have all the slots that live ones do not.
                let only_ended = Budget { capacity: 0, history: 0, share: u32::MAX };
                if let Some(block) = self.evict_other(&only_ended, Unread::Take) {
                    self.free(block);
                }
            }
        }
    }

    /// Hands the slot of a thread that is ending to whoever takes its last block.
    pub(crate) fn leave_slot(&self, slot: &Slot) {
        self.header().ended_threads.fetch_add(1, Relaxed);
        self.header().live_threads.fetch_sub(1, Relaxed);
        slot.state.store(self.next_serial(), Release);
    }

    fn next_serial(&self) -> u64 {
        self.header().serials.fetch_add(1, AcqRel) + 1
    }

    /// A block for the thread of `slot` to go on in. Only a stream that lags makes it wait.
    pub(crate) fn acquire_block(&self, slot: &Slot) -> u32 {
        let mut wait = None;
        loop {
            let budget = self.budget();
            let history_first = || self.allocate(budget.history);
            let within_shares = || {
                let own = (held(slot) >= budget.share).then(|| self.evict(slot, Unread::Spare));
                own.unwrap_or_else(|| self.evict_other(&budget, Unread::Spare))
            };
            let spare = || self.allocate(budget.capacity);
            let any_share = Budget { history: 0, share: 1, ..budget };
            let anything =
                |unread| self.evict(slot, unread).or_else(|| self.evict_other(&any_share, unread));
            let found = history_first()
                .or_else(within_shares)
                .or_else(spare)
                .or_else(|| anything(Unread::Spare));
            if let Some(block) = found {
                return block;
            }
            if !self.wait_for_streams(&mut wait)
                && let Some(block) = anything(Unread::Take).or_else(|| self.allocate(BLOCKS as u32))
            {
                return block;
            }
        }
    }

    /// Frees the blocks that were kept only for a reader, which has now read them.
    pub(crate) fn trim(&self) {
        let budget = self.budget();
        while self.header().blocks_held.load(Relaxed) > budget.history
            && let Some(block) = self.evict_other(&budget, Unread::Spare)
        {
            self.free(block);
        }
    }

    fn budget(&self) -> Budget {
        let header = self.header();
        let (mut capacity, mut history) = (0, 0);
        for reader in &header.readers {
            capacity = reader.capacity.load(Relaxed).max(capacity);
            history = reader.history.load(Relaxed).max(history);
        }
        let live = header.live_threads.load(Relaxed).max(1);
        let for_ended =
            if header.ended_threads.load(Relaxed) > 0 { history / ENDED_SHARE } else { 0 };
        // With one block a thread would have no past each time that it began the next.
        let share = if history == 0 { 1 } else { ((history - for_ended) / live).max(2) };
        Budget { capacity: capacity.max(2 * live), history, share }
    }

    /// Takes a block from the thread that ended first or, while ended threads are within their
    /// share, from the live one that is furthest over its own.
    fn evict_other(&self, budget: &Budget, unread: Unread) -> Option<u32> {
        let (mut first_ended, mut largest, mut ended_blocks) = (None, None, 0);
        let (mut first_end, mut most) = (Slot::LIVE, budget.share);
        for slot in self.slots() {
            let (state, blocks) = (slot.state.load(Acquire), held(slot));
            if state == Slot::LIVE {
                if blocks > most && self.evictable(slot, unread).is_some() {
                    (largest, most) = (Some(slot), blocks);
                }
            } else if state != Slot::FREE {
                ended_blocks += blocks;
                if state < first_end && self.evictable(slot, unread).is_some() {
                    (first_ended, first_end) = (Some(slot), state);
                }
            }
        }
        let ended = first_ended.filter(|_| ended_blocks > budget.history / ENDED_SHARE);
        self.evict(ended.or(largest)?, unread)
    }

    /// The oldest block of `slot`, if it is sealed and no reader stands in the way.
    fn evictable(&self, slot: &Slot, unread: Unread) -> Option<Link> {
        let oldest = Link(slot.oldest.load(Acquire));
        if oldest.number() >= slot.sealed.load(Acquire) {
            return None;
        }
        let words = self.layout().seals.get(oldest.index() as usize)?.words.load(Relaxed);
        let end = oldest.start() + u64::from(words);
        let mut readers = self.header().readers.iter().zip(&slot.cursors);
        let needed = readers.any(|(reader, cursor)| {
            reader.mode.load(SeqCst) >= mode::READING && cursor.load(Acquire) < end
        });
        (unread == Unread::Take || !needed).then_some(oldest)
    }

    fn evict(&self, slot: &Slot, unread: Unread) -> Option<u32> {
        loop {
            let oldest = self.evictable(slot, unread)?;
            let next = self.layout().seals[oldest.index() as usize].next.load(Relaxed);
            let second = Link::new(oldest.number() + 1, next);
            // Numbers only rise, so success shows that the seal was still this block's.
            if slot.oldest.compare_exchange(oldest.0, second.0, AcqRel, Relaxed).is_ok() {
                // A reader that sees any later write to the block must also see that it has gone.
                fence(Release);
                if next == Link::NO_BLOCK {
                    self.header().ended_threads.fetch_sub(1, Relaxed);
                    slot.state.store(Slot::FREE, Release);
                }
                return Some(oldest.index());
            }
        }
    }

    /// A free block, unless `limit` are held already.
    fn allocate(&self, limit: u32) -> Option<u32> {
        let header = self.header();
        let one_more = |held| (held < limit).then_some(held + 1);
        header.blocks_held.fetch_update(Acquire, Relaxed, one_more).ok()?;
        loop {
            let top = FreeTop(header.free.load(Acquire));
            let Some(block) = top.block() else {
                let fresh = |used| (used < BLOCKS as u32).then_some(used + 1);
                match header.blocks_used.fetch_update(Relaxed, Relaxed, fresh) {
                    Ok(block) => return Some(block),
                    // The count allowed one more, so one has been freed meanwhile.
                    Err(_) => continue,
                }
            };
            let rest = top.replaced(self.layout().seals[block as usize].next.load(Relaxed));
            if header.free.compare_exchange(top.0, rest.0, Acquire, Relaxed).is_ok() {
                // As in `evict`, whose change this thread has now seen.
                fence(Release);
                return Some(block);
            }
        }
    }

    fn free(&self, block: u32) {
        let header = self.header();
        header.free.update(Release, Relaxed, |top| {
            self.layout().seals[block as usize].next.store(top as u32, Relaxed);
            FreeTop(top).replaced(block + 1).0
        });
        header.blocks_held.fetch_sub(1, Release);
    }

    /// Sleeps a little if a stream is worth waiting for. One that has not moved for
    /// [`Stream::MAX_STALL`] no longer is, until it says so itself.
    fn wait_for_streams(&self, wait: &mut Option<(u32, Instant)>) -> bool {
        let readers = self.header().readers.iter();
        let streams = readers.filter(|reader| reader.mode.load(Relaxed) == mode::LOSSLESS);
        let progress = streams.clone().map(|stream| stream.progress.load(Relaxed));
        let Some(progress) = progress.reduce(u32::wrapping_add) else { return false };
        match *wait {
            Some((seen, since)) if seen == progress && since.elapsed() > Stream::MAX_STALL => {
                for stream in streams {
                    let _ = stream.mode.compare_exchange(
                        mode::LOSSLESS,
                        mode::READING,
                        Relaxed,
                        Relaxed,
                    );
                }
                return false;
            }
            Some((seen, _)) if seen == progress => {}
            _ => *wait = Some((progress, Instant::now())),
        }
        // Not `thread::sleep`: that is a cancellation point, and this is inside any traced function.
        let step = libc::timespec { tv_sec: 0, tv_nsec: WAIT_STEP.as_nanos() as i64 };
        // SAFETY: `step` is valid for reads, and the time left is not asked for.
        unsafe {
            libc::syscall(libc::SYS_nanosleep, &step, std::ptr::null_mut::<libc::timespec>())
        };
        true
    }
}

/// Blocks in the chain of `slot`.
fn held(slot: &Slot) -> u32 {
    let oldest = Link(slot.oldest.load(Relaxed)).number();
    let open = slot.state.load(Relaxed) == Slot::LIVE;
    slot.sealed.load(Relaxed).saturating_sub(oldest) as u32 + u32::from(open)
}

/// The top of the free stack: a block's index plus 1, or 0, under a count of changes that makes a
/// stale exchange fail.
#[derive(Clone, Copy)]
struct FreeTop(u64);

impl FreeTop {
    fn block(self) -> Option<u32> {
        (self.0 as u32).checked_sub(1)
    }

    fn replaced(self, index_plus_1: u32) -> Self {
        Self((self.0 >> 32).wrapping_add(1) << 32 | u64::from(index_plus_1))
    }
}
