//! Hands out slots and blocks, and decides whose records make way for new ones.
//!
//! All of it is lock-free: it runs inside traced functions and signal handlers, and in readers
//! that can be killed at any point. Anyone may take the oldest sealed block of any slot, so a
//! blocked thread cannot hold on to more than its share.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use super::layout::{BLOCKS, BlockLink, MAX_THREADS, ThreadSlot, mode};
use super::mapping::Arena;

/// How long threads wait for a stream that makes no progress, before they drop its records.
const MAX_STALL: Duration = Duration::from_secs(1);
/// Threads that have ended keep one part in this many of the history, however busy the others are.
const ENDED_SHARE: u32 = 4;

/// What the readers ask for, combined, in blocks.
struct Limits {
    capacity: u32,
    history: u32,
    /// What a live thread keeps when others need room.
    share: u32,
}

/// Whether a block may be taken from a stream that has not read it.
#[derive(Clone, Copy, PartialEq)]
enum Unread {
    Spare,
    Take,
}

impl Arena {
    /// Finds a slot and a first block for a new thread, unless [`MAX_THREADS`] are live or the
    /// system has no more memory.
    pub(crate) fn claim_slot(&self) -> Option<(usize, u32)> {
        let live = &self.header().live_threads;
        live.fetch_update(Relaxed, Relaxed, |it| (it < MAX_THREADS as u32).then_some(it + 1))
            .ok()?;
        let claimed = self.free_slot().and_then(|index| {
            let slot = self.slot(index);
            slot.started.store(self.next_serial(), Release);
            let block = self.acquire_block(slot, &mut false);
            if block.is_none() {
                slot.state.store(ThreadSlot::FREE, Release);
            }
            Some((index, block?))
        });
        if claimed.is_none() {
            live.fetch_sub(1, Relaxed);
        }
        claimed
    }

    fn free_slot(&self) -> Option<usize> {
        let (free, live) = (ThreadSlot::FREE, ThreadSlot::LIVE);
        let claim = |slot: &ThreadSlot| {
            slot.state.load(Relaxed) == free
                && slot.state.compare_exchange(free, live, Acquire, Relaxed).is_ok()
        };
        let one_more = |count: u32| {
            self.parts.slots.provide(count as usize)?;
            self.parts.sightings.provide(count as usize)?;
            self.parts.stacks.provide(count as usize).map(|_| count + 1)
        };
        loop {
            if let Some(index) = self.slots().position(claim) {
                return Some(index);
            }
            // If there can be no more slots, ended threads may have some.
            let only_ended = Limits { capacity: 0, history: 0, share: u32::MAX };
            if self.header().slots_used.fetch_update(AcqRel, Acquire, one_more).is_err()
                && !self.evict_other(&only_ended, Unread::Take)
            {
                return self.slots().position(claim);
            }
        }
    }

    /// Hands the slot of a thread that is ending to whoever takes its last block.
    pub(crate) fn leave_slot(&self, slot: &ThreadSlot) {
        self.header().ended_threads.fetch_add(1, Relaxed);
        self.header().live_threads.fetch_sub(1, Relaxed);
        slot.state.store(self.next_serial(), Release);
    }

    fn next_serial(&self) -> u64 {
        self.header().serials.fetch_add(1, AcqRel) + 1
    }

    /// A block for the thread of `slot` to go on in. Only a stream that lags makes it wait, which
    /// sets `has_waited`. `None` if no block can be taken from a chain, and the system has no memory for another.
    pub(crate) fn acquire_block(&self, slot: &ThreadSlot, has_waited: &mut bool) -> Option<u32> {
        let mut wait = None;
        loop {
            *has_waited |= wait.is_some();
            let limits = self.limits();
            // A stream soon reuses a few blocks, so each gets all its pages at once. A flight
            // recorder fills a thousand, and a pause for each would show in a service's p99.
            let allocate = |limit| self.allocate(limit, limits.history == 0);
            if let Some(block) = allocate(limits.history) {
                return Some(block);
            }
            if held(slot) >= limits.share {
                self.evict(slot, Unread::Spare);
            } else {
                self.evict_other(&limits, Unread::Spare);
            }
            if let Some(block) = allocate(limits.capacity) {
                return Some(block);
            }
            let no_shares = Limits { history: 0, share: 1, ..limits };
            let evict_any =
                |unread| self.evict(slot, unread) || self.evict_other(&no_shares, unread);
            if !(evict_any(Unread::Spare)
                || self.wait_for_streams(&mut wait)
                || evict_any(Unread::Take))
            {
                *has_waited |= wait.is_some();
                // Threads that are not running have the missing blocks in hand.
                return allocate(BLOCKS as u32);
            }
        }
    }

    /// Frees the blocks that were kept only for a stream, which has now read them.
    pub(crate) fn trim(&self) {
        let limits = self.limits();
        while self.header().blocks_held.load(Relaxed) > limits.history
            && self.evict_other(&limits, Unread::Spare)
        {}
    }

    fn limits(&self) -> Limits {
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
        Limits { capacity: capacity.max(2 * live + for_ended), history, share }
    }

    /// Takes a block from the thread that ended first or, while ended threads are within their
    /// share, from the live one that is furthest over its own.
    fn evict_other(&self, limits: &Limits, unread: Unread) -> bool {
        let (mut first_ended, mut largest, mut ended_blocks) = (None, None, 0);
        let (mut first_end, mut most) = (ThreadSlot::LIVE, limits.share);
        for slot in self.slots() {
            let (state, blocks) = (slot.state.load(Acquire), held(slot));
            if state == ThreadSlot::LIVE {
                if blocks > most && self.evictable(slot, unread).is_some() {
                    (largest, most) = (Some(slot), blocks);
                }
            } else if state != ThreadSlot::FREE {
                ended_blocks += blocks;
                if state < first_end && self.evictable(slot, unread).is_some() {
                    (first_ended, first_end) = (Some(slot), state);
                }
            }
        }
        let ended = first_ended.filter(|_| ended_blocks > limits.history / ENDED_SHARE);
        ended.or(largest).is_some_and(|slot| self.evict(slot, unread))
    }

    /// The oldest block of `slot`, if it is sealed and no stream stands in the way.
    fn evictable(&self, slot: &ThreadSlot, unread: Unread) -> Option<BlockLink> {
        let oldest = BlockLink(slot.oldest.load(Acquire));
        if oldest.number() >= slot.sealed.load(Acquire) {
            return None;
        }
        let words = self.block_header(oldest.index())?.words.load(Relaxed);
        let end = oldest.start() + u64::from(words);
        let mut readers = self.header().readers.iter().zip(&slot.cursors);
        let needed = readers.any(|(reader, cursor)| {
            reader.mode.load(SeqCst) == mode::LOSSLESS && cursor.load(Acquire) < end
        });
        (unread == Unread::Take || !needed).then_some(oldest)
    }

    /// Takes the oldest block out of the chain of `slot`. If a reader has pinned it, it stays as
    /// it is for that reader, outside the limits.
    fn evict(&self, slot: &ThreadSlot, unread: Unread) -> bool {
        while let Some(oldest) = self.evictable(slot, unread)
            && let Some(header) = self.block_header(oldest.index())
        {
            let next = header.next.load(Relaxed);
            let second = BlockLink::new(oldest.number() + 1, next);
            // Numbers only rise, so success shows that the header was still this block's.
            if slot.oldest.compare_exchange(oldest.0, second.0, AcqRel, Relaxed).is_ok() {
                self.let_go(oldest.index());
                self.header().blocks_held.fetch_sub(1, Relaxed);
                if next == BlockLink::NO_BLOCK {
                    self.header().ended_threads.fetch_sub(1, Relaxed);
                    slot.state.store(ThreadSlot::FREE, Release);
                }
                return true;
            }
        }
        false
    }

    /// Sleeps a little if a stream is worth waiting for. A stream that has not moved for
    /// [`MAX_STALL`] is downgraded to lossy, until it restores its mode itself.
    fn wait_for_streams(&self, wait: &mut Option<(u32, Instant)>) -> bool {
        // If every block is some thread's open block, no stream can free one.
        if !self.slots().any(|slot| self.evictable(slot, Unread::Take).is_some()) {
            return false;
        }
        let readers = self.header().readers.iter();
        let streams = readers.filter(|reader| reader.mode.load(Relaxed) == mode::LOSSLESS);
        let progress = streams.clone().map(|stream| stream.progress.load(Relaxed));
        let Some(progress) = progress.reduce(u32::wrapping_add) else { return false };
        match *wait {
            Some((seen, since)) if seen == progress && since.elapsed() > MAX_STALL => {
                for stream in streams {
                    let _ =
                        stream.mode.compare_exchange(mode::LOSSLESS, mode::LOSSY, Relaxed, Relaxed);
                }
                return false;
            }
            Some((seen, _)) if seen == progress => {}
            _ => *wait = Some((progress, Instant::now())),
        }
        pause();
        true
    }
}

#[cfg(all(test, loom))]
use loom::thread::yield_now as pause;

/// Not `thread::sleep`: that is a cancellation point, and this is inside any traced function.
#[cfg(not(all(test, loom)))]
fn pause() {
    let _ = rustix::thread::nanosleep(&rustix::thread::Timespec { tv_sec: 0, tv_nsec: 100_000 });
}

/// Blocks in the chain of `slot`.
fn held(slot: &ThreadSlot) -> u32 {
    let oldest = BlockLink(slot.oldest.load(Relaxed)).number();
    let open = slot.state.load(Relaxed) == ThreadSlot::LIVE;
    slot.sealed.load(Relaxed).saturating_sub(oldest) as u32 + u32::from(open)
}
