//! A whole async call, and how its time is shared out.
//!
//! Between two polls a call *waits*. The wait is its callee's time if a traced async callee is
//! pending, and else its self time, as a sleep is that of a plain function.

use xray_fmt::{Argument, AsyncCall, Cut, Readiness};

use crate::log::{FunctionIndex, ThreadIndex};
use crate::walk::result::CallResult;
use crate::walk::state_times::StateTimes;
use crate::walk::times::Times;

/// How an async call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It gave its result, or panicked.
    Finished,
    /// Its future was dropped first.
    Cancelled,
    /// The log does not have its end.
    Unfinished,
}

/// One call of an async function, from its first poll to its result or its cancellation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AsyncSpan {
    /// What was called.
    pub function: FunctionIndex,
    /// What its polls have in common.
    pub id: AsyncCall,
    /// The index of its log in [`crate::Log::sources`].
    pub source: usize,
    /// The thread of its first poll in the log, or else of its cancellation, if the log has either.
    pub thread: Option<ThreadIndex>,
    /// When its first recorded poll began.
    pub start: u64,
    /// When its last poll ended, or it was cancelled; if it is surely still pending, when the
    /// log ends.
    pub end: u64,
    /// Its elapsed time, and where that went.
    pub times: Times,
    /// Time inside the polls that the log has.
    pub busy: u64,
    /// The parts of `busy` that were not on the CPU.
    pub states: StateTimes,
    /// The polls that the log has.
    pub polls: u64,
    /// Some of its polls are missing or cut, so `busy` and `polls` are lower bounds.
    pub lacks_polls: bool,
    /// How it ended.
    pub outcome: Outcome,
    /// How it finished, if that was by a panic or was logged.
    pub result: Option<Box<CallResult>>,
    /// Its logged arguments, if the log has them.
    pub arguments: Vec<Argument>,
    /// The time between its polls, by the innermost async function that was pending, or `None` where
    /// that is unknown. Of several futures that are awaited together, it is the last to be polled.
    pub waits: Vec<(Option<FunctionIndex>, u64)>,
    /// The part of each of `waits` in which the task had been woken and was not yet polled.
    pub ready_waits: Vec<(Option<FunctionIndex>, u64)>,
    /// When and on which thread its future was made, unless another traced poll first polled it.
    /// From then until `start` it was ready, as a task in an executor's queue is.
    pub made: Option<Readiness>,
    pub(crate) position: Position,
    /// The part of `times` that is between its polls.
    pub(crate) between_polls: Times,
    /// The part of its waits during which one call of a plain function polled it, as `block_on` does.
    pub(crate) awaited_by_caller: u64,
    /// Why the log does not have its end, if it is unfinished.
    unfinished_by: Cut,
}

/// Where in the call tree an async call is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Position {
    pub(crate) caller: Option<FunctionIndex>,
    /// It is inside another call of its function.
    pub(crate) is_recursive: bool,
    /// The number that the report gave its stack, if the report numbers stacks.
    pub(crate) stack: Option<u32>,
}

impl AsyncSpan {
    /// Ticks from its start to its end, less those for which the tracer stalled its polls.
    pub fn elapsed(&self) -> u64 {
        self.times.total
    }

    /// Ticks between its polls in which it had been woken.
    pub fn ready(&self) -> u64 {
        self.ready_waits.iter().map(|wait| wait.1).sum()
    }

    /// Ticks from the making of its future to its first poll.
    pub fn queued(&self) -> u64 {
        self.made.map_or(0, |made| self.start.saturating_sub(made.ticks))
    }

    /// Its elapsed time, with the time before its first poll.
    pub fn since_made(&self) -> u64 {
        self.elapsed().saturating_add(self.queued())
    }

    /// Which end of it the log lacks, if either. Its elapsed time is then a lower bound.
    pub fn cut(&self) -> Option<Cut> {
        (self.outcome == Outcome::Unfinished)
            .then_some(self.unfinished_by)
            .or(self.id.joined.then_some(Cut::Start))
    }

    /// Whether the log has both its true start and its result.
    pub fn is_complete(&self) -> bool {
        self.outcome == Outcome::Finished && !self.id.joined
    }
}

/// What an async call waits in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    Itself,
    /// A callee, in which this function is the innermost, if that is known.
    Callee(Option<FunctionIndex>),
    Unknown,
}

/// A callee that was already pending when a wait ended, as the start in its link shows.
#[derive(Clone, Copy)]
pub(super) struct OldCallee {
    pub(super) started: u64,
    /// The innermost such call, which is the callee or one inside it, and its start.
    pub(super) innermost: (FunctionIndex, u64),
}

impl OldCallee {
    /// A call of `function`, inside which is `inner`.
    pub(super) fn new(function: FunctionIndex, started: u64, inner: Option<Self>) -> Self {
        Self { started, innermost: inner.map_or((function, started), |inner| inner.innermost) }
    }

    /// The older of this callee and another, since it explains more of the wait.
    pub(super) fn or_older(self, other: Option<Self>) -> Self {
        other.filter(|other| other.started <= self.started).unwrap_or(self)
    }
}

/// A poll, or a cancellation.
pub(super) struct AsyncStep {
    pub(super) function: FunctionIndex,
    pub(super) id: AsyncCall,
    pub(super) thread: ThreadIndex,
    pub(super) number: u16,
    pub(super) start: u64,
    /// Those of a poll. A cancellation has none.
    pub(super) times: Times,
    /// Few polls have any, and a small step is quicker to queue.
    pub(super) states: Option<Box<StateTimes>>,
    pub(super) cut: Option<Cut>,
    pub(super) outcome: Outcome,
    pub(super) result: Option<Box<CallResult>>,
    pub(super) is_shown: bool,
    pub(super) old_callee: Option<OldCallee>,
    /// When the task of a poll was made or woken.
    pub(super) ready_since: Option<u64>,
    pub(super) made: Option<Readiness>,
    /// What the call waits in after this poll.
    pub(super) wait: Wait,
    pub(super) position: Position,
    /// The number on its thread of the call around it.
    pub(super) caller_number: Option<u64>,
    pub(super) arguments: Box<[Argument]>,
}

/// An async call whose end has not been read yet.
pub(super) struct OpenSpan {
    pub(super) span: AsyncSpan,
    /// It has a poll that the view shows.
    pub(super) is_in_view: bool,
    pub(super) next_poll: u16,
    wait: Wait,
    /// When the wait that is being added up turned from waiting to ready.
    ready_since: Option<u64>,
    /// The call around its latest poll.
    caller: Option<(ThreadIndex, u64)>,
    /// Any polls that it lacks at its start were dropped by a threshold, and so were brief.
    lacks_only_young_polls: bool,
}

impl OpenSpan {
    pub(super) fn new(
        function: FunctionIndex,
        id: AsyncCall,
        source: usize,
        position: Position,
        lacks_only_young_polls: bool,
    ) -> Self {
        let span = AsyncSpan {
            function,
            id,
            source,
            thread: None,
            start: id.started,
            end: id.started,
            times: Times::default(),
            busy: 0,
            states: StateTimes::default(),
            polls: 0,
            lacks_polls: id.joined,
            outcome: Outcome::Unfinished,
            result: None,
            arguments: Vec::new(),
            waits: Vec::new(),
            ready_waits: Vec::new(),
            made: None,
            position,
            between_polls: Times::default(),
            awaited_by_caller: 0,
            unfinished_by: Cut::End,
        };
        Self {
            span,
            is_in_view: false,
            next_poll: 0,
            wait: Wait::Itself,
            ready_since: None,
            caller: None,
            lacks_only_young_polls,
        }
    }

    /// Takes in a step that ended at `time`.
    #[inline]
    pub(super) fn take(&mut self, step: AsyncStep, time: u64) {
        let is_poll = step.outcome != Outcome::Cancelled;
        let caller = step.caller_number.map(|number| (step.thread, number));
        if caller.is_some() && caller == self.caller {
            self.span.awaited_by_caller += step.start.saturating_sub(self.span.end);
        }
        self.expect_poll(step.number, is_poll);
        self.ready_since = step.ready_since;
        self.wait_until(step.start, step.old_callee);
        self.ready_since = None;
        let span = &mut self.span;
        span.made = span.made.or(step.made);
        span.thread.get_or_insert(step.thread);
        span.end = span.end.max(time);
        span.times += step.times;
        span.busy = span.busy.saturating_add(step.times.total);
        if let Some(states) = step.states {
            span.states += *states;
        }
        span.polls += u64::from(is_poll);
        span.lacks_polls |= step.cut.is_some();
        span.unfinished_by = step.cut.unwrap_or(Cut::End);
        span.outcome = step.outcome;
        span.result = step.result;
        if span.arguments.is_empty() {
            span.arguments = step.arguments.into();
        }
        self.is_in_view |= step.is_shown;
        (self.next_poll, self.wait, self.caller) =
            (Argument::next_poll(step.number), step.wait, caller);
    }

    /// Ends a call of which a note says that it waited for poll `next_poll` at `time`.
    pub(super) fn end_as_noted(
        &mut self,
        time: u64,
        next_poll: u16,
        old_callee: Option<OldCallee>,
    ) {
        self.expect_poll(next_poll, true);
        self.span.unfinished_by = Cut::End;
        self.wait_until(time, old_callee);
    }

    /// Ends a call that has no such note. `time` is the end of the log, or `None` if the call may
    /// have ended in records that are missing.
    pub(super) fn end_unfinished(&mut self, time: Option<u64>) {
        match time {
            None => self.span.unfinished_by = Cut::Lost,
            Some(time) if self.span.unfinished_by == Cut::End => self.wait_until(time, None),
            Some(_) => {}
        }
    }

    /// Notices missing polls. If the log lacks only the brief start of the call, there has been just
    /// one wait, and a step that `shows_callees` tells what it was in.
    #[inline]
    fn expect_poll(&mut self, number: u16, shows_callees: bool) {
        if number != self.next_poll {
            let lacks_start = self.span.polls == 0 && (number == 1 || self.lacks_only_young_polls);
            self.wait = if lacks_start && shows_callees { Wait::Itself } else { Wait::Unknown };
            self.span.lacks_polls = true;
        }
    }

    #[inline]
    fn wait_until(&mut self, time: u64, old_callee: Option<OldCallee>) {
        match (self.wait, old_callee) {
            (Wait::Callee(_), _) | (_, None) => self.spend_until(time, self.wait),
            (_, Some(OldCallee { started, innermost })) => {
                // A call that began during this time did so in a poll that the log lacks.
                self.spend_until(started.min(time), Wait::Unknown);
                self.spend_until(innermost.1.min(time), Wait::Callee(None));
                self.spend_until(time, Wait::Callee(Some(innermost.0)));
            }
        }
    }

    #[inline]
    fn spend_until(&mut self, time: u64, wait: Wait) {
        let span = &mut self.span;
        let total @ 1.. = time.saturating_sub(span.end) else { return };
        let (function, own, unknown) = match wait {
            Wait::Itself => (Some(span.function), total, 0),
            Wait::Callee(function) => (function, 0, 0),
            Wait::Unknown => (None, 0, total),
        };
        span.times += Times { total, own, unknown };
        span.between_polls += Times { total, own, unknown };
        span.end = time;
        add_wait(&mut span.waits, function, total);
        if let Some(since) = self.ready_since.filter(|&since| since < time) {
            add_wait(&mut span.ready_waits, function, total.min(time - since));
        }
    }
}

#[inline]
fn add_wait(
    waits: &mut Vec<(Option<FunctionIndex>, u64)>,
    function: Option<FunctionIndex>,
    time: u64,
) {
    match waits.iter_mut().find(|wait| wait.0 == function) {
        Some(wait) => wait.1 += time,
        None => waits.push((function, time)),
    }
}
