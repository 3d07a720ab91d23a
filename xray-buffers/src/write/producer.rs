//! Turns what one thread does into balanced records.
//!
//! Only the thread knows in which order it met entries, exits and toggles, so it decides here
//! which exit ends which call. Nothing here allocates or locks. The trampolines do the common
//! case of [`Producer::enter`] and [`Producer::exit`] themselves, through [`crate::offsets`].

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use xray_fmt::{Action, Argument, AsyncCall, Cut, FunctionId, Loss, Note, Record};

use super::chain::{Chain, METADATA_WORDS, words};
use super::open_calls::OpenCalls;
use crate::arena::Arena;
use crate::arena::atomic::AtomicU64;
use crate::arena::layout::Frame;
use crate::clock::Timestamp;
use crate::os::{MAX_PAYLOAD, Text};

/// Records one thread into an arena.
#[repr(C)]
pub struct Producer {
    pub(crate) calls: OpenCalls,
    pub(crate) chain: Chain,
    /// The least of the readers' thresholds.
    pub(crate) threshold: u64,
    pub(crate) limits: *const AtomicU64,
    /// Toggles up to this one are applied to `calls`.
    epoch: u64,
    /// Open calls beyond the deepest that `calls` can hold.
    too_deep: u64,
}

/// A call that has ended, and whose start was seen.
#[derive(Clone, Copy)]
pub struct Ended {
    /// What [`Producer::enter_poll`] makes of its start.
    pub call: AsyncCall,
    /// The time of its end.
    pub ticks: u64,
}

impl Producer {
    /// Begins to record the calling thread, unless the arena has all the threads that it can hold.
    pub fn attach(arena: Arc<Arena>) -> Option<Self> {
        let chain = Chain::begin(arena)?;
        // SAFETY: the stack is in the arena, which `chain` keeps mapped as long as `calls` lives.
        let calls = unsafe { OpenCalls::new(&chain.arena.layout().stacks[chain.slot_index()]) };
        let limits = chain.arena.layout().limits.as_ptr();
        Some(Self { calls, chain, threshold: 0, limits, epoch: 0, too_deep: 0 })
    }

    /// Ends the thread's records. Just dropping a producer leaves the arena untouched.
    pub fn detach(mut self) {
        self.cut_down_to(0, Cut::End);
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
            self.chain.renew_deadline(self.calls.frames());
            self.epoch = epoch;
            self.chain.slot().epoch.store(epoch, Release);
            self.chain.commit(0);
            self.threshold = self.chain.arena.threshold();
            self.chain.welcome_readers(self.calls.frames());
        }
    }

    /// Records the start of a call.
    #[inline(always)]
    pub fn enter(&mut self, function: FunctionId, arguments: &[Argument]) {
        self.enter_linked(function, arguments, |_| None);
    }

    /// Records the start of poll `number` of an async call. A `call` that is `None` has had no
    /// poll recorded, and is set.
    #[inline(always)]
    pub fn enter_poll(
        &mut self,
        function: FunctionId,
        call: &mut Option<AsyncCall>,
        number: u16,
        arguments: &[Argument],
    ) {
        self.enter_linked(function, arguments, |new| {
            let call = *call.get_or_insert(AsyncCall { joined: number != 0, ..new });
            Some(Argument::Poll { call, number })
        });
    }

    /// Records the end of a call.
    #[inline(always)]
    pub fn exit(&mut self, function: FunctionId, action: Action) -> Option<Ended> {
        let now = self.now();
        if self.calls.is_plain_exit(function) {
            Some(self.end_innermost(function, action, now))
        } else if self.is_patched(function) {
            self.exit_irregularly(function, action, now)
        } else {
            None
        }
    }

    /// Records that an async call was dropped before poll `next_poll`.
    pub fn cancel(&mut self, function: FunctionId, call: AsyncCall, next_poll: u16) -> Ended {
        let now = self.now();
        self.noted(now, Note::Cancelled { function, call, next_poll }, &[]);
        Ended { call, ticks: now.ticks }
    }

    /// Records an event, typed or custom, whose payload had `size` bytes and begins with `payload`.
    #[inline(always)]
    pub fn event(&mut self, event_type: Option<u16>, payload: &[u8], size: usize) {
        let now = self.now();
        let event = |delta, payload| match event_type {
            Some(event_type) => Record::TypedEvent { delta, event_type, payload },
            None => Record::CustomEvent { delta, payload },
        };
        if size == payload.len() && (1..=MAX_PAYLOAD).contains(&size) {
            self.chain.reserve(words(&event(0, payload)), self.calls.frames());
            let delta = self.chain.advance(now);
            self.chain.put(&event(delta as i32, payload));
            self.chain.commit(1);
        } else {
            let kept = if size == 0 { b" " } else { &payload[..payload.len().min(MAX_PAYLOAD)] };
            self.noted(now, Note::PayloadSize(size as u64), &[event(0, kept)]);
        }
    }

    #[inline(always)]
    fn enter_linked(
        &mut self,
        function: FunctionId,
        arguments: &[Argument],
        link: impl FnOnce(AsyncCall) -> Option<Argument>,
    ) {
        if !self.is_patched(function) {
            return;
        }
        if !self.calls.reserve() {
            return self.enter_too_deep();
        }
        // The clock is read last, so that the call is not charged for a new block.
        self.chain.reserve(1 + METADATA_WORDS * (1 + arguments.len()), self.calls.frames());
        let now = self.now();
        if self.threshold != 0 && now.cpu != self.chain.stamp.cpu {
            // The trampolines do not take back a change of CPU.
            self.calls.frames().iter().for_each(Frame::watch);
        }
        let delta = self.chain.advance(now);
        self.calls.push(function, self.chain.stamp.ticks, self.chain.position);
        let link = link(self.innermost_call());
        let is_bare = link.is_none() && arguments.is_empty();
        let action = if is_bare { Action::Entry } else { Action::EntryWithArguments };
        self.chain.put(&Record::Function { action, function, delta });
        link.iter().chain(arguments).for_each(|argument| self.chain.put(&argument.to_record()));
        // A later poll may be of a slow call, however short it is.
        if self.threshold == 0 || matches!(link, Some(Argument::Poll { number: 1.., .. })) {
            self.chain.commit(1);
        } else {
            self.chain.offer();
        }
        if self.chain.arena.limit(function) != 0 {
            self.chain.watch(self.calls.innermost());
        }
    }

    /// Calls that begin at the same tick differ in their thread or their depth.
    #[inline(always)]
    fn innermost_call(&self) -> AsyncCall {
        let origin = self.chain.slot_index() << 18 ^ self.calls.frames().len();
        AsyncCall {
            started: self.calls.innermost().entered.load(Relaxed),
            origin: origin as u32,
            joined: false,
        }
    }

    #[inline(always)]
    fn now(&self) -> Timestamp {
        self.chain.now()
    }

    /// While its sleds are being rewritten, a function's entries and exits come and go at random.
    #[inline(always)]
    fn is_patched(&self, function: FunctionId) -> bool {
        self.chain.arena.patched_in(function, self.epoch)
    }

    #[inline(always)]
    fn end_innermost(&mut self, function: FunctionId, action: Action, now: Timestamp) -> Ended {
        let call = self.innermost_call();
        let is_short = |entered| now.ticks.saturating_sub(entered) < self.threshold;
        // A pending poll stays, because its call may yet be slow.
        if is_short(call.started)
            && action == Action::Exit
            && self.chain.take_back(self.calls.innermost())
        {
            self.calls.pop();
            // Readers cannot count on catching the tail of a busy thread at rest.
            if !is_short(self.calls.innermost().entered.load(Relaxed)) {
                self.chain.commit(0);
            }
        } else {
            self.chain.reserve(1, self.calls.frames());
            let delta = self.chain.advance(now);
            self.chain.put(&Record::Function { action, function, delta });
            self.chain.commit(1);
            self.calls.pop();
        }
        Ended { call, ticks: now.ticks }
    }

    #[cold]
    fn enter_too_deep(&mut self) {
        self.too_deep += 1;
        self.calls.frames().last().inspect(|frame| frame.watch());
        self.chain.arena.count_loss(Loss::TooDeep);
    }

    #[cold]
    fn exit_irregularly(
        &mut self,
        function: FunctionId,
        action: Action,
        now: Timestamp,
    ) -> Option<Ended> {
        if self.too_deep > 0 {
            self.too_deep -= 1;
            self.chain.arena.count_loss(Loss::TooDeep);
        } else if let Some(outside) = self.calls.find(function) {
            self.cut_down_to(outside + 1, Cut::Lost);
            let ended = self.end_innermost(function, action, now);
            self.cut_stale();
            self.chain.renew_deadline(self.calls.frames());
            return Some(ended);
        } else {
            let call = [Action::Entry, action].map(|action| Record::Function {
                action,
                function,
                delta: 0,
            });
            self.noted(now, Note::Cut { cause: Cut::Start, calls: 1 }, &call);
        }
        None
    }

    /// Cuts the stale calls that have no open call inside them.
    fn cut_stale(&mut self) {
        let outside = self.calls.frames().iter().rposition(|frame| !frame.is_stale());
        self.cut_down_to(outside.map_or(0, |index| index + 1), Cut::Toggle);
    }

    /// Closes calls until `depth` are open, at the last time when they are known to have been open.
    fn cut_down_to(&mut self, depth: usize, cause: Cut) {
        while let Some(function) = self.calls.frames()[depth..].last().and_then(|it| it.function())
        {
            let exit = Record::Function { action: Action::Exit, function, delta: 0 };
            self.noted(self.chain.stamp, Note::Cut { cause, calls: 1 }, &[exit]);
            self.calls.pop();
            self.too_deep = 0;
        }
    }

    /// Writes a note and the records that it is about, so that no reader sees one without the other.
    #[cold]
    fn noted(&mut self, now: Timestamp, note: Note<'_>, records: &[Record<'_>]) {
        Text::with(format_args!("{note}"), |text| {
            let note = |delta| Record::TypedEvent {
                delta,
                event_type: Note::EVENT_TYPE,
                payload: text.kept(),
            };
            let room = words(&note(0)) + records.iter().map(words).sum::<usize>();
            self.chain.reserve(room, self.calls.frames());
            let delta = self.chain.advance(now);
            self.chain.put(&note(delta as i32));
            records.iter().for_each(|record| self.chain.put(record));
            self.chain.commit(records.len() as u64);
        });
    }
}
