//! Records the polls of async calls, and lists the calls while they wait.
//!
//! A threshold applies to the whole call. Its polls are dropped for as long as the call is younger
//! than the threshold, and from the first poll that is in the log, all are kept.

use std::sync::atomic::Ordering::Relaxed;

use xray_fmt::{Action, Argument, AsyncCall, FunctionId, Note, Readiness, Record};

use super::chain::{METADATA_WORDS, NOTE_WORDS};
use super::producer::{Ended, EntryDetails, Producer};
use crate::arena::atomic::AtomicU64;
use crate::arena::layout::{Frame, WaitingCall};

/// How many calls outwards from a poll to look for the poll of its parent.
const PARENT_DISTANCE: usize = 8;

/// What a future remembers of its call between polls.
#[derive(Default)]
pub struct AsyncProgress {
    /// Says what the next two fields are. An enum with data would be copied in pieces that differ
    /// from those that were stored, and that stalls the CPU.
    stage: Stage,
    ticks: u64,
    number: u32,
    /// Where the call is in the arena's table of waiting calls, if it is there.
    waiting_index: u32,
    /// This counts while tracing is off too, so that reports know when they lack polls.
    next_poll: u16,
    /// A poll is in the log for good.
    is_logged: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    /// Nothing has been recorded, or the call has finished.
    #[default]
    Unseen,
    /// No poll has been recorded. The fields have the time and the thread of the future's making.
    Made,
    /// The fields have the start and the origin of the call.
    Polled,
    /// The same for a call that had been polled before it was first recorded.
    Joined,
}

impl AsyncProgress {
    /// For a future that is made at this time on this thread.
    #[inline(always)]
    pub fn made_at(ticks: u64, thread: u32) -> Self {
        Self { stage: Stage::Made, ticks, number: thread, ..Self::default() }
    }

    /// What [`Self::made_at`] was given, until a poll is recorded.
    #[inline(always)]
    pub fn made(&self) -> Option<(u64, u32)> {
        (self.stage == Stage::Made).then_some((self.ticks, self.number))
    }

    #[inline(always)]
    fn call(&self) -> Option<AsyncCall> {
        let (started, origin, joined) = (self.ticks, self.number, self.stage == Stage::Joined);
        self.is_recorded_as_pending().then_some(AsyncCall { started, origin, joined })
    }

    #[inline(always)]
    fn set_call(&mut self, call: AsyncCall) {
        self.stage = if call.joined { Stage::Joined } else { Stage::Polled };
        (self.ticks, self.number) = (call.started, call.origin);
    }

    /// Whether a poll has ended as pending.
    #[inline(always)]
    pub fn has_begun(&self) -> bool {
        self.next_poll != 0
    }

    /// Whether a poll has been recorded, and the call has not finished.
    #[inline(always)]
    pub fn is_recorded_as_pending(&self) -> bool {
        matches!(self.stage, Stage::Polled | Stage::Joined)
    }

    /// Must follow every poll, recorded or not.
    #[inline(always)]
    pub fn count_poll(&mut self, is_pending: bool) {
        if is_pending {
            self.next_poll = Argument::next_poll(self.next_poll);
        } else {
            self.stage = Stage::Unseen;
        }
    }
}

impl Producer {
    /// Records the start of an async call's first poll.
    #[inline(always)]
    pub fn enter_first_poll(
        &mut self,
        function: FunctionId,
        readiness: Option<Readiness>,
        arguments: &[Argument],
    ) {
        let details = EntryDetails { readiness, arguments, encoded: &[], stack_pointer: None };
        self.enter_linked(function, details, |call| {
            Some((Argument::Poll { call, number: 0 }, false))
        });
    }

    /// Records the start of a later poll. It repeats the call's arguments, since the first poll may
    /// not last as long in the buffers.
    #[inline(always)]
    pub fn enter_poll(
        &mut self,
        function: FunctionId,
        progress: &mut AsyncProgress,
        readiness: Option<Readiness>,
    ) {
        let encoded = self.waiting_entry(progress).map_or(&[][..], WaitingCall::argument_records);
        let (number, threshold) = (progress.next_poll, self.chain.short_counts.threshold);
        let details = EntryDetails { readiness, arguments: &[], encoded, stack_pointer: None };
        self.enter_linked(function, details, |new| {
            let call = progress.call().unwrap_or(AsyncCall { joined: number != 0, ..new });
            progress.set_call(call);
            let stays = progress.is_logged || new.started.saturating_sub(call.started) >= threshold;
            Some((Argument::Poll { call, number }, stays))
        });
    }

    /// Records the end of a poll. Returns the whole call if it has finished.
    #[inline(always)]
    pub fn exit_poll(
        &mut self,
        function: FunctionId,
        progress: &mut AsyncProgress,
        is_pending: bool,
    ) -> Option<Ended> {
        let (now, action) =
            (self.chain.now(), if is_pending { Action::TailExit } else { Action::Exit });
        let is_irregular = !self.calls.is_plain_exit(function);
        let is_seen = !is_irregular || self.expose(function, action, now);
        if is_seen && !progress.has_begun() {
            progress.set_call(self.innermost_call());
        }
        // A call whose polls are dropped must be in the table, or it could hang unseen.
        let is_accounted_for = if is_pending && is_seen {
            self.list_as_waiting(function, progress)
        } else {
            self.unlist(progress);
            true
        };
        if !is_seen {
            return None;
        }
        let started = progress.call().map(|call| call.started);
        let may_drop = is_accounted_for && started.is_some_and(|it| self.is_short(it, now));
        if !self.end_innermost(function, action, now, may_drop) {
            progress.is_logged = true;
        } else if is_pending {
            self.add_polls_taken_back(1);
        } else {
            self.chain.short_counts.count(function);
        }
        if is_irregular {
            self.cut_stale();
        }
        started.filter(|_| !is_pending).map(|started| Ended { started, ticks: now.ticks })
    }

    /// Records that a future was dropped while its call was pending.
    pub fn cancel(&mut self, function: FunctionId, progress: &AsyncProgress) -> Option<Ended> {
        let (call, next_poll, now) = (progress.call()?, progress.next_poll, self.chain.now());
        self.unlist(progress);
        if progress.is_logged || !self.is_short(call.started, now) {
            let (_, now) = self.prepare(NOTE_WORDS);
            self.noted(now, Note::Cancelled { function, call, next_poll }, &[]);
        } else {
            // The last poll that was taken back has turned out to end the call.
            self.add_polls_taken_back(-1);
            self.chain.short_counts.count(function);
        }
        Some(Ended { started: call.started, ticks: now.ticks })
    }

    fn add_polls_taken_back(&self, polls: i64) {
        let count = &self.chain.written().polls_taken_back;
        count.store(count.load(Relaxed).wrapping_add_signed(polls), Relaxed);
    }

    #[inline(always)]
    fn waiting_entry<'arena>(&self, progress: &AsyncProgress) -> Option<&'arena WaitingCall> {
        let call = progress.call().filter(|_| progress.has_begun())?;
        let entry = self.chain.arena.waiting_entry(progress.waiting_index, call, self.epoch)?;
        // SAFETY: callers keep the entry only while they have the producer, which keeps the arena.
        Some(unsafe { &*std::ptr::from_ref(entry) })
    }

    #[inline(always)]
    fn unlist(&mut self, progress: &AsyncProgress) {
        if let Some(entry) = self.waiting_entry(progress) {
            if self.spare_entry.is_null() {
                entry.release(WaitingCall::BEING_WRITTEN);
                (self.spare_entry, self.waiting_hint) = (entry, progress.waiting_index);
            } else {
                entry.release(WaitingCall::FREE);
            }
        }
    }

    /// For a call whose poll is the innermost open call. Returns false if the table is full.
    #[inline(always)]
    fn list_as_waiting(&mut self, function: FunctionId, progress: &mut AsyncProgress) -> bool {
        let Some(call) = progress.call() else { return false };
        let (next_poll, epoch) = (Argument::next_poll(progress.next_poll), self.epoch);
        match self.waiting_entry(progress) {
            Some(entry) => entry.publish(call, next_poll, epoch),
            None => {
                let Some(entry) = self.new_waiting_entry(function, call) else { return false };
                entry.publish(call, next_poll, epoch);
                progress.waiting_index = self.waiting_hint;
            }
        }
        true
    }

    #[inline(never)]
    fn new_waiting_entry(&mut self, function: FunctionId, call: AsyncCall) -> Option<&WaitingCall> {
        // SAFETY: the entry is in the arena, which the chain keeps mapped.
        let spare = unsafe { std::mem::take(&mut self.spare_entry).as_ref() };
        let Some(entry) = spare.or_else(|| self.chain.arena.claim_waiting(&mut self.waiting_hint))
        else {
            self.chain.arena.header().unlisted_waits.fetch_add(1, Relaxed);
            return None;
        };
        let callers = self.calls.frames().iter().rev().skip(1).take(PARENT_DISTANCE);
        let parent = callers.filter_map(|it: &Frame| link_in(self.chain.arguments_of(it))).next();
        let after_link = self.chain.arguments_of(self.calls.innermost()).get(METADATA_WORDS..);
        let arguments = after_link.unwrap_or_default();
        let readiness =
            first_fields(arguments).and_then(|(value, tag)| Readiness::from_fields(value, tag));
        entry.fill(function, call, parent, &arguments[readiness.map_or(0, |_| METADATA_WORDS)..]);
        Some(entry)
    }
}

/// The async call that the first of these argument records links to, if they are a poll's.
pub(super) fn link_in(arguments: &[AtomicU64]) -> Option<AsyncCall> {
    let (value, tag) = first_fields(arguments)?;
    match Argument::from_fields(value, tag) {
        Argument::Poll { call, .. } => Some(call),
        _ => None,
    }
}

fn first_fields(arguments: &[AtomicU64]) -> Option<(u64, [u8; 7])> {
    let [low, high] = arguments.first_chunk()?.each_ref().map(|it| u128::from(it.load(Relaxed)));
    Record::decode_argument(&(low | high << 64).to_le_bytes())
}
