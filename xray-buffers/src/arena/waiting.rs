//! The table of async calls that are waiting between polls.
//!
//! Such a call is on no thread's stack, and its polls may have been overwritten or dropped. From
//! this table a log still shows it, and a watchdog still finds it.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use xray_fmt::{AsyncCall, FunctionId};

use super::atomic::{AtomicU64, fence};
use super::layout::{WAITING_ARGUMENTS, WaitingCall};
use super::mapping::Arena;

/// The entries to try before the table grows. That keeps it a little over half full.
const PROBES: u32 = 32;

/// A copy of an entry.
pub(crate) struct Waiting {
    pub function: FunctionId,
    pub call: AsyncCall,
    pub next_poll: u16,
    /// The start and the origin of the async call that first polled it.
    pub parent: Option<(u64, u32)>,
    pub arguments: [Option<u128>; WAITING_ARGUMENTS],
}

impl Arena {
    /// Takes an entry, which must then be given to [`WaitingCall::fill`]. The entry at `hint` is
    /// tried first; `hint` is left at the one that was taken.
    pub(crate) fn claim_waiting(&self, hint: &mut u32) -> Option<&WaitingCall> {
        let used = &self.header().waiting_used;
        let claim = |entry: &&WaitingCall| {
            let started = entry.started.load(Acquire);
            let is_free = started == WaitingCall::FREE
                || started != WaitingCall::BEING_WRITTEN && self.function_of(entry).is_none();
            let being_written = WaitingCall::BEING_WRITTEN;
            is_free
                && entry.started.compare_exchange(started, being_written, AcqRel, Relaxed).is_ok()
        };
        let (count, mut random) = (used.load(Acquire), *hint);
        for _ in 0..PROBES.min(count) {
            if let Some(entry) = self.parts.waiting.get(*hint as usize).filter(claim) {
                return Some(entry);
            }
            random = random.wrapping_mul(0x9E37_79B9).wrapping_add(0x7F4A_7C15);
            *hint = ((u64::from(random) * u64::from(count)) >> 32) as u32;
        }
        loop {
            let one_more = |count| self.parts.waiting.provide(count as usize).map(|_| count + 1);
            *hint = used.fetch_update(AcqRel, Acquire, one_more).ok()?;
            if let Some(entry) = self.parts.waiting.get(*hint as usize).filter(claim) {
                return Some(entry);
            }
        }
    }

    /// The entry at `index`, if that is still the entry of `call` for a thread in `epoch`.
    #[inline(always)]
    pub(crate) fn waiting_entry(
        &self,
        index: u32,
        call: AsyncCall,
        epoch: u64,
    ) -> Option<&WaitingCall> {
        let is_used = index < self.header().waiting_used.load(Acquire);
        is_used.then(|| self.parts.waiting.get(index as usize))?.filter(|entry| {
            entry.started.load(Relaxed) == call.started
                && entry.origin.load(Relaxed) == call.origin
                // Once its function has been unpatched, any thread may take the entry.
                && (entry.epoch.load(Relaxed) == epoch || self.function_of(entry).is_some())
        })
    }

    /// Each entry that is in use, with a copy of it.
    pub(crate) fn waiting_calls(&self) -> impl Iterator<Item = (&WaitingCall, Waiting)> {
        let entries = self.parts.waiting.iter(self.header().waiting_used.load(Acquire) as usize);
        entries.filter_map(|entry| Some((entry, self.copy_waiting(entry)?)))
    }

    fn copy_waiting(&self, entry: &WaitingCall) -> Option<Waiting> {
        let started =
            Some(entry.started.load(Acquire)).filter(|&it| it > WaitingCall::BEING_WRITTEN)?;
        let (next_poll, words) =
            (entry.next_poll.load(Relaxed), entry.argument_words.load(Relaxed));
        let word = |index: usize| u128::from(entry.arguments[index].load(Relaxed));
        let joined = next_poll & WaitingCall::JOINED != 0;
        let parent = (entry.parent_started.load(Relaxed), entry.parent_origin.load(Relaxed));
        let copy = Waiting {
            function: self.function_of(entry)?,
            call: AsyncCall { started, origin: entry.origin.load(Relaxed), joined },
            next_poll: next_poll as u16,
            parent: (parent.0 != 0).then_some(parent),
            arguments: std::array::from_fn(|at| {
                (2 * at < words as usize).then(|| word(2 * at) | word(2 * at + 1) << 64)
            }),
        };
        // As with a sequence lock: the entry may have gone to another call meanwhile.
        fence(Acquire);
        (entry.started.load(Relaxed) == started).then_some(copy)
    }

    /// `None` if the function has been unpatched since the latest poll, so the call may have ended.
    fn function_of(&self, entry: &WaitingCall) -> Option<FunctionId> {
        let function = FunctionId::new(entry.function.load(Relaxed))?;
        self.patched_throughout(function, entry.epoch.load(Relaxed)).then_some(function)
    }
}

impl WaitingCall {
    /// Fills in an entry that has just been claimed. Until [`Self::publish`], nobody reads it.
    #[inline]
    pub fn fill(
        &self,
        function: FunctionId,
        call: AsyncCall,
        parent: Option<AsyncCall>,
        arguments: &[AtomicU64],
    ) {
        fence(Release);
        self.function.store(function.get(), Relaxed);
        self.origin.store(call.origin, Relaxed);
        self.parent_started.store(parent.map_or(0, |parent| parent.started), Relaxed);
        self.parent_origin.store(parent.map_or(0, |parent| parent.origin), Relaxed);
        self.is_reported.store(0, Relaxed);
        self.argument_words.store(arguments.len().min(self.arguments.len()) as u32, Relaxed);
        for (to, word) in self.arguments.iter().zip(arguments) {
            to.store(word.load(Relaxed), Relaxed);
        }
    }

    /// Says that the call is waiting for poll `next_poll`, after a poll in `epoch`.
    #[inline]
    pub fn publish(&self, call: AsyncCall, next_poll: u16, epoch: u64) {
        let joined = if call.joined { Self::JOINED } else { 0 };
        self.next_poll.store(u32::from(next_poll) | joined, Relaxed);
        self.epoch.store(epoch, Relaxed);
        self.started.store(call.started, Release);
    }

    /// The records of the call's arguments.
    #[inline]
    pub fn argument_records(&self) -> &[AtomicU64] {
        self.arguments.get(..self.argument_words.load(Relaxed) as usize).unwrap_or_default()
    }

    /// Ends the listing of the call. `state` says whether the entry is free, or is kept for another.
    #[inline]
    pub fn release(&self, state: u64) {
        self.started.store(state, Release);
    }
}
