//! Turns what one thread does into balanced records.
//!
//! Only the thread knows in which order it met entries, exits and toggles, so it decides here
//! which exit ends which call. The trampolines do the common case of [`Producer::enter`] and
//! [`Producer::exit`] themselves, through [`super::offsets`].

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use xray_fmt::{
    Action, Argument, AsyncCall, Cut, FunctionId, Loss, Note, Readiness, Record, ResultKind,
};

use super::chain::{Chain, METADATA_WORDS, NOTE_WORDS, words};
use super::deadline::Deadlines;
use super::open_calls::OpenCalls;
use super::sampler::Sampler;
use super::short_counts::ShortCounts;
use crate::arena::atomic::AtomicU64;
use crate::arena::checkpoint::{ThreadName, entry_record};
use crate::arena::layout::{Frame, FunctionState, WaitingCall};
use crate::arena::{Arena, Overdue};
use crate::clock::Timestamp;
use crate::os::MAX_PAYLOAD;

/// Records one thread into an arena.
#[repr(C)]
pub struct Producer {
    pub(super) calls: OpenCalls,
    pub(super) chain: Chain,
    pub(super) sampler: Sampler,
    pub(super) exits_until_sample: i64,
    /// The arena's, for the trampolines.
    pub(super) functions: *const FunctionState,
    /// Toggles up to this epoch are applied to `calls`.
    pub(super) epoch: u64,
    /// The entry for a waiting call that this thread had last...
    pub(super) waiting_hint: u32,
    /// ...and, unless it is null, still has. Keeping it saves the next call an atomic exchange.
    pub(super) spare_entry: *const WaitingCall,
    /// Open calls beyond the deepest that `calls` can hold.
    pub(super) too_deep: u64,
    /// When the thread began to unwind, until the calls that this has left are closed.
    pub(super) unwinding_since: Option<u64>,
    deadlines: Deadlines,
}

/// A call that has ended, and whose start was seen. For an async call, both are of the whole call.
#[derive(Clone, Copy)]
pub struct Ended {
    /// The time of its start.
    pub started: u64,
    /// The time of its end.
    pub ticks: u64,
}

/// What follows an entry's own record.
pub(super) struct EntryDetails<'a> {
    /// Why a future is polled.
    pub readiness: Option<Readiness>,
    pub arguments: &'a [Argument],
    /// More arguments, as records.
    pub encoded: &'a [AtomicU64],
    /// The stack pointer at the entry, or a higher address in the same frame. `None` if unknown.
    pub stack_pointer: Option<usize>,
}

impl Producer {
    /// Begins to record the calling thread, unless the arena can hold no more threads.
    pub fn attach(arena: Arc<Arena>) -> Option<Self> {
        let chain = Chain::begin(arena)?;
        // SAFETY: the frames are in the arena, which `chain` keeps mapped as long as `calls` lives.
        let calls = unsafe { OpenCalls::new(chain.arena.parts.stacks.row(chain.slot_index)?) };
        let (functions, deadlines) = (chain.arena.functions().as_ptr(), Deadlines::default());
        let sampler = Sampler::new(&chain.arena, chain.now().ticks, chain.own_faults);
        Some(Self {
            sampler,
            calls,
            chain,
            functions,
            epoch: 0,
            waiting_hint: 0,
            spare_entry: std::ptr::null(),
            too_deep: 0,
            exits_until_sample: i64::MAX,
            unwinding_since: None,
            deadlines,
        })
    }

    /// Ends the thread's records. Just dropping a producer leaves the arena untouched.
    pub fn detach(mut self) {
        self.cut_down_to(0, Cut::End);
        self.set_threshold(0);
        self.check_name();
        // SAFETY: the entry is in the arena, which the chain keeps mapped.
        unsafe { self.spare_entry.as_ref() }.inspect(|entry| entry.release(WaitingCall::FREE));
        self.chain.end();
    }

    /// What it records into.
    pub fn arena(&self) -> &Arc<Arena> {
        &self.chain.arena
    }

    /// Catches up with the toggles until `epoch`, and with new readers. This must come between
    /// any toggle and the thread's next record: a missed exit and a missed entry of the same
    /// function would otherwise look like one call.
    pub fn catch_up(&mut self, epoch: u64) {
        if epoch != self.epoch {
            let (arena, since) = (&self.chain.arena, self.epoch);
            self.calls.mark_stale(|function| !arena.patched_throughout(function, since));
            self.cut_stale();
            self.epoch = epoch;
            self.chain.slot().epoch.store(epoch, Release);
            self.chain.commit(0);
            self.set_threshold(self.chain.arena.threshold());
            self.chain.welcome_readers(self.calls.frames());
        }
    }

    /// Notes the thread's name, if that has changed.
    pub fn check_name(&mut self) {
        let name = ThreadName::current();
        if std::mem::replace(&mut self.chain.thread.name, name) != name {
            self.noted(self.chain.stamp, Note::Renamed(name.as_str()), &[]);
        }
    }

    /// Records the start of a call. `stack_pointer` is the thread's at the entry, or a higher
    /// address in the same frame.
    #[inline(always)]
    pub fn enter(&mut self, function: FunctionId, arguments: &[Argument], stack_pointer: usize) {
        let details = EntryDetails {
            readiness: None,
            arguments,
            encoded: &[],
            stack_pointer: Some(stack_pointer),
        };
        self.enter_linked(function, details, |_| None);
    }

    /// The stack pointer that the innermost open call had at its entry, or a higher address.
    #[inline(always)]
    pub fn innermost_stack_pointer(&self) -> usize {
        self.calls.innermost().stack_pointer.load(Relaxed) as usize
    }

    /// Closes the open calls that `longjmp` or a panic has left, now that the thread is at `stack_pointer`.
    /// `is_left` judges each from the innermost outwards, by its function and its stack pointer.
    #[cold]
    pub fn cut_abandoned(
        &mut self,
        stack_pointer: usize,
        is_left: &dyn Fn(FunctionId, usize) -> bool,
    ) {
        let is_open = |call: &Frame| {
            let its_own = call.stack_pointer.load(Relaxed) as usize;
            its_own > stack_pointer || !call.function().is_some_and(|it| is_left(it, its_own))
        };
        let depth = self.calls.frames().iter().rposition(is_open).map_or(0, |index| index + 1);
        self.cut_down_to(depth, Cut::Lost);
        self.cut_stale();
        if self.innermost_stack_pointer() <= stack_pointer {
            // The stack pointer says nothing about this call, so later entries need not ask again.
            self.calls.innermost().stack_pointer.store(u64::MAX, Relaxed);
        }
    }

    /// Records the end of a call.
    #[inline(always)]
    pub fn exit(&mut self, function: FunctionId) -> Option<Ended> {
        let now = self.chain.now();
        let is_irregular = !self.calls.is_plain_exit(function);
        if is_irregular && !self.expose(function, Action::Exit, now) {
            return None;
        }
        let started = self.calls.innermost().entered.load(Relaxed);
        if self.end_innermost(function, Action::Exit, now, self.is_short(started, now)) {
            self.chain.short_counts.count(function);
        }
        if is_irregular {
            self.cut_stale();
        }
        Some(Ended { started, ticks: now.ticks })
    }

    /// Records an event, typed or custom, whose payload had `size` bytes and begins with `payload`.
    #[inline(always)]
    pub fn event(&mut self, event_type: Option<u16>, payload: &[u8], size: usize) {
        let event = |delta, payload| match event_type {
            Some(event_type) => Record::TypedEvent { delta, event_type, payload },
            None => Record::CustomEvent { delta, payload },
        };
        if size != payload.len() || !(1..=MAX_PAYLOAD).contains(&size) {
            let kept = if size == 0 { b" " } else { &payload[..payload.len().min(MAX_PAYLOAD)] };
            let (_, now) = self.prepare(NOTE_WORDS + words(&event(0, kept)));
            self.noted(now, Note::PayloadSize(size as u64), &[event(0, kept)]);
        } else if let (true, now) = self.prepare(words(&event(0, payload))) {
            let delta = self.chain.advance(now);
            self.chain.put(&event(delta as i32, payload));
            self.chain.commit(1);
        } else {
            self.chain.arena.count_loss(Loss::NoBuffer);
        }
    }

    /// Records an entry. For a poll, `link` turns the identity of a call that would begin now into
    /// the poll's first argument, and says whether the poll must stay however short it is.
    #[inline(always)]
    pub(super) fn enter_linked(
        &mut self,
        function: FunctionId,
        EntryDetails { readiness, arguments, encoded, stack_pointer }: EntryDetails<'_>,
        link: impl FnOnce(AsyncCall) -> Option<(Argument, bool)>,
    ) {
        if !self.is_patched(function) {
            return;
        }
        if self.too_deep > 0 || !self.calls.reserve() {
            return self.enter_too_deep();
        }
        let (has_room, now) =
            self.prepare(1 + METADATA_WORDS * (2 + arguments.len()) + encoded.len());
        let threshold = self.chain.short_counts.threshold;
        if threshold != 0 && now.cpu != self.chain.stamp.cpu {
            self.watch_uncommitted();
        }
        let delta = if has_room { self.chain.advance(now) } else { 0 };
        let stack_pointer = stack_pointer.unwrap_or(self.innermost_stack_pointer()) as u64;
        let entered = self.chain.stamp.ticks.max(now.ticks);
        self.calls.push(function, entered, self.chain.position, stack_pointer);
        let link = link(self.innermost_call());
        if has_room {
            self.chain.put(&entry_record(function, link.is_some() || !arguments.is_empty(), delta));
            if let Some((link, _)) = link {
                self.chain.put(&link.to_record());
            }
            if let Some(readiness) = readiness {
                self.chain.put(&readiness.to_record());
            }
            arguments.iter().for_each(|argument| self.chain.put(&argument.to_record()));
            self.chain.put_words(encoded);
            if threshold == 0 || matches!(link, Some((_, true))) {
                self.chain.commit(1);
            } else {
                self.chain.offer();
            }
        } else {
            self.chain.arena.count_loss(Loss::NoBuffer);
        }
        if let limit @ 1.. = self.chain.arena.limit(function) {
            self.watch_innermost(function, limit);
        }
    }

    /// The identity of an async call whose first poll is the innermost open call. Calls that begin
    /// at the same tick differ in their thread or their depth.
    #[inline(always)]
    pub(super) fn innermost_call(&self) -> AsyncCall {
        let origin = self.chain.slot_index << 18 ^ self.calls.frames().len();
        AsyncCall {
            started: self.calls.innermost().entered.load(Relaxed),
            origin: origin as u32,
            joined: false,
        }
    }

    /// Whether a call that began at `started` is still under the threshold.
    #[inline(always)]
    pub(super) fn is_short(&self, started: u64, now: Timestamp) -> bool {
        now.ticks.saturating_sub(started) < self.chain.short_counts.threshold
    }

    /// Ends the innermost call. If it `may_drop` the call and can, it does, and returns true.
    #[inline(always)]
    pub(super) fn end_innermost(
        &mut self,
        function: FunctionId,
        action: Action,
        now: Timestamp,
        may_drop: bool,
    ) -> bool {
        let is_dropped = may_drop && self.chain.take_back(self.calls.innermost());
        if is_dropped {
            self.calls.pop();
            // Readers cannot count on finding the uncommitted entries of a busy thread at rest.
            if !self.is_short(self.calls.innermost().entered.load(Relaxed), now) {
                self.chain.commit(0);
            }
            if now.ticks >= self.sampler.deadline && self.sample(now) {
                self.note_sample_stall(now);
            }
            return true;
        }
        let is_stalled = now.ticks >= self.sampler.deadline && self.sample(now);
        let now = if is_stalled { self.end_after_sample(now) } else { now };
        self.calls.pop();
        if self.chain.has_room_for_exit() {
            let delta = self.chain.advance(now);
            self.chain.put(&Record::Function { action, function, delta });
            self.chain.commit(1);
        } else {
            self.chain.arena.count_loss(Loss::NoBuffer);
        }
        // Only now, so that the call is not charged for the sample or for a new block.
        if is_stalled {
            self.note_sample_stall(now);
        }
        self.reserve(0);
        false
    }

    /// For an exit that does not simply end the innermost call. Cuts any calls inside the one that
    /// it ends, and returns true; [`Producer::cut_stale`] must then follow the exit. Otherwise this
    /// records whatever the exit stands for.
    #[cold]
    pub(super) fn expose(&mut self, function: FunctionId, action: Action, now: Timestamp) -> bool {
        if !self.is_patched(function) {
        } else if self.too_deep > 0 {
            self.too_deep -= 1;
            self.chain.arena.count_loss(Loss::TooDeep);
        } else if let Some(outside) = self.calls.find(function) {
            self.cut_down_to(outside + 1, Cut::Lost);
            return true;
        } else {
            let call = [Action::Entry, action].map(|action| Record::Function {
                action,
                function,
                delta: 0,
            });
            self.noted(now, Note::Cut { cause: Cut::Start, calls: 1 }, &call);
        }
        false
    }

    /// Cuts the stale calls that have no open call inside them.
    pub(super) fn cut_stale(&mut self) {
        let outside = self.calls.frames().iter().rposition(|frame| !frame.is_stale());
        self.cut_down_to(outside.map_or(0, |index| index + 1), Cut::Toggle);
    }

    /// Writes a note and the records that it is about, so that no reader sees one without the other.
    #[cold]
    pub(super) fn noted(&mut self, now: Timestamp, note: Note<'_>, records: &[Record<'_>]) {
        let room = NOTE_WORDS + records.iter().map(words).sum::<usize>();
        if self.chain.reserve(room, self.calls.frames()) {
            let delta = self.chain.advance(now);
            self.chain.put_note(delta, &note);
            records.iter().for_each(|record| self.chain.put(record));
            self.chain.commit(records.len() as u64);
        } else {
            records.iter().for_each(|_| self.chain.arena.count_loss(Loss::NoBuffer));
        }
    }

    /// While its sleds are being rewritten, a function's entries and exits come and go at random.
    #[inline(always)]
    pub(super) fn is_patched(&self, function: FunctionId) -> bool {
        self.chain.arena.patched_in(function, self.epoch)
    }

    /// Makes room for `words`, unless the system has no more memory for it.
    #[inline(always)]
    pub(super) fn reserve(&mut self, words: usize) -> bool {
        self.chain.has_room(words) || self.stall_for_room(words)
    }

    /// Notes the calls that the old threshold has dropped, and applies a new one.
    fn set_threshold(&mut self, threshold: u64) {
        if threshold != self.chain.short_counts.threshold {
            while self.chain.reserve(NOTE_WORDS, self.calls.frames())
                && self.chain.put_short_counts()
            {
                self.chain.commit(0);
            }
            let (arena, slot) = (&self.chain.arena, self.chain.slot_index);
            // SAFETY: the chain keeps the arena as long as it has the counts.
            self.chain.short_counts = unsafe { ShortCounts::new(arena, slot, threshold) };
            self.chain.slot().threshold.store(self.chain.short_counts.threshold, Release);
        }
    }

    /// The trampolines cannot take back a call across a change of CPU, so these exits go to Rust.
    #[cold]
    fn watch_uncommitted(&self) {
        let frames = self.calls.frames().iter().rev();
        frames.take_while(|frame| self.chain.is_uncommitted(frame)).for_each(Frame::watch);
    }

    #[cold]
    fn watch_innermost(&mut self, function: FunctionId, limit: u64) {
        let call = self.calls.innermost();
        call.watch();
        let deadline = (call.entered.load(Relaxed) + limit).wrapping_sub(self.chain.skew);
        let depth = self.calls.frames().len();
        self.deadlines.begin(depth, Overdue { function, deadline }, self.chain.written());
    }

    #[cold]
    fn enter_too_deep(&mut self) {
        self.too_deep += 1;
        self.calls.frames().last().inspect(|frame| frame.watch());
        self.chain.arena.count_loss(Loss::TooDeep);
    }

    /// Closes calls until `depth` are open, at the last time when they are known to have been open.
    fn cut_down_to(&mut self, depth: usize, cause: Cut) {
        while let Some(function) = self.calls.frames()[depth..].last().and_then(Frame::function) {
            let exit = Record::Function { action: Action::Exit, function, delta: 0 };
            let is_left = cause == Cut::Lost && !self.calls.innermost().is_stale();
            let (ticks, note) = match self.unwinding_since.filter(|_| is_left) {
                Some(since) => (since, Note::Result { kind: ResultKind::Panic, text: "" }),
                None => (0, Note::Cut { cause, calls: 1 }),
            };
            let last = self.chain.stamp;
            self.noted(Timestamp { ticks: ticks.max(last.ticks), ..last }, note, &[exit]);
            self.calls.pop();
            self.too_deep = 0;
        }
        self.deadlines.end(depth, self.chain.written());
    }
}
