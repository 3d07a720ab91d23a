//! Links the polls of async calls, which can be on any threads.

use std::collections::VecDeque;
use std::collections::hash_map::Entry as Slot;

use foldhash::HashMap;
use xray_fmt::{Argument, AsyncCall, Cut};

use super::hash::call_hash;
use super::merge::Collector;
use super::view::View;
use super::visitor::{Call, Cancellation, Visitor};
use crate::log::{FunctionIndex, Thread, ThreadIndex};
use crate::{Error, parallel};

/// How an async call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It gave its result.
    Finished,
    /// Its future was dropped first.
    Cancelled,
    /// The log does not have its end.
    Unfinished,
}

/// One call of an async function, from its first recorded poll to its last.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AsyncSpan {
    /// What was called.
    pub function: FunctionIndex,
    /// What its polls have in common.
    pub id: AsyncCall,
    /// The thread of its first poll in the log.
    pub thread: ThreadIndex,
    /// When its first recorded poll began.
    pub start: u64,
    /// When its last poll ended, or it was cancelled; if it is surely still pending, when the
    /// log ends.
    pub end: u64,
    /// Time inside the polls that the log has.
    pub busy: u64,
    /// The polls that the log has.
    pub polls: u64,
    /// Some of its polls are missing or cut, so `busy` and `polls` are lower bounds.
    pub lacks_polls: bool,
    /// How it ended.
    pub outcome: Outcome,
    /// Its logged arguments, if the log has its first poll.
    pub arguments: Vec<Argument>,
    /// The time between its polls, by the innermost async function that was pending. Of several
    /// futures that are awaited together, that is the last to be polled.
    pub waits: Vec<(FunctionIndex, u64)>,
    /// Why the log does not have its end, if it is unfinished.
    unfinished_by: Cut,
}

impl AsyncSpan {
    /// Ticks from its start to its end.
    pub fn elapsed(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    fn wait(&mut self, function: FunctionIndex, ticks: u64) {
        match self.waits.iter_mut().find(|wait| wait.0 == function) {
            Some(wait) => wait.1 = wait.1.saturating_add(ticks),
            None => self.waits.push((function, ticks)),
        }
    }

    /// Which end of it the log lacks, if either.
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

/// A poll, or a cancellation.
struct AsyncStep {
    function: FunctionIndex,
    id: AsyncCall,
    thread: ThreadIndex,
    number: u16,
    /// The length of the poll.
    busy: Option<u64>,
    cut: Option<Cut>,
    outcome: Outcome,
    waits_in: FunctionIndex,
    arguments: Vec<Argument>,
}

/// One of several workers, each of which links the calls that fall to it.
#[derive(Clone, Copy)]
struct Shard {
    worker: u64,
    workers: u64,
}

impl Shard {
    #[inline(always)]
    fn has(self, call: AsyncCall) -> bool {
        ((call_hash(call.origin, call.started) >> 32) * self.workers) >> 32 == self.worker
    }
}

struct Polls {
    shard: Shard,
    queue: VecDeque<(u64, AsyncStep)>,
    /// The call number of the latest poll that left its call pending, and what that waits in.
    pending: Option<(u64, FunctionIndex)>,
}

impl Polls {
    /// What the async call that `poll` belongs to waits in, now that the poll has ended.
    fn waits_in(&mut self, poll: &Call<'_>) -> FunctionIndex {
        let inner = self.pending.take_if(|(number, _)| *number > poll.number);
        let function = inner.map_or(poll.function, |(_, function)| function);
        if poll.is_tail_exit {
            self.pending = Some((poll.number, function));
        }
        function
    }
}

impl Visitor<'_> for Polls {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let Some((id, number)) = call.poll() else { return };
        let waits_in = self.waits_in(call);
        if !self.shard.has(id) {
            return;
        }
        let is_last = !call.is_tail_exit && call.cut.is_none();
        let step = AsyncStep {
            function: call.function,
            id,
            thread: call.thread,
            number,
            busy: Some(call.duration()),
            cut: call.cut,
            outcome: if is_last { Outcome::Finished } else { Outcome::Unfinished },
            waits_in,
            arguments: call.arguments().to_vec(),
        };
        self.queue.push_back((call.end, step));
    }

    #[inline(always)]
    fn exit_hidden(&mut self, call: &Call<'_>) {
        if call.poll().is_some() {
            self.waits_in(call);
        }
    }

    fn cancel(&mut self, cancellation: &Cancellation) {
        let &Cancellation { function, thread, time, call, next_poll, .. } = cancellation;
        if !self.shard.has(call) {
            return;
        }
        let step = AsyncStep {
            function,
            id: call,
            thread,
            number: next_poll,
            busy: None,
            cut: None,
            outcome: Outcome::Cancelled,
            waits_in: function,
            arguments: Vec::new(),
        };
        self.queue.push_back((time, step));
    }

    #[inline(always)]
    fn has_enough(&self) -> bool {
        self.queue.len() >= Self::BATCH
    }
}

impl Collector<'_> for Polls {
    type Item = AsyncStep;

    fn queue(&mut self) -> &mut VecDeque<(u64, AsyncStep)> {
        &mut self.queue
    }
}

/// An async call whose end has not been read yet.
struct Pending {
    span: AsyncSpan,
    next_poll: u16,
    waits_in: FunctionIndex,
    /// It has a poll that the view shows.
    is_in_view: bool,
}

impl Pending {
    fn new(step: &mut AsyncStep) -> Self {
        let AsyncStep { function, id, thread, .. } = *step;
        let span = AsyncSpan {
            function,
            id,
            thread,
            start: id.started,
            end: id.started,
            busy: 0,
            polls: 0,
            lacks_polls: id.joined,
            outcome: Outcome::Unfinished,
            arguments: std::mem::take(&mut step.arguments),
            waits: Vec::new(),
            unfinished_by: Cut::End,
        };
        Self { span, next_poll: 0, waits_in: function, is_in_view: false }
    }

    fn wait_until(&mut self, time: u64) {
        if time > self.span.end {
            self.span.wait(self.waits_in, time - self.span.end);
            self.span.end = time;
        }
    }

    /// Takes in a step that ended at `time`.
    fn take(&mut self, step: &AsyncStep, time: u64) {
        self.wait_until(time - step.busy.unwrap_or(0));
        let span = &mut self.span;
        span.end = span.end.max(time);
        span.busy = span.busy.saturating_add(step.busy.unwrap_or(0));
        span.polls += u64::from(step.busy.is_some());
        span.lacks_polls |= step.number != self.next_poll || step.cut.is_some();
        span.unfinished_by = step.cut.unwrap_or(Cut::End);
        span.outcome = step.outcome;
        (self.next_poll, self.waits_in) = (Argument::next_poll(step.number), step.waits_in);
    }
}

impl View<'_> {
    /// Gives `each` every async call in the order in which they ended, the unfinished ones last.
    ///
    /// A filter's time window and least duration apply to the whole call. Its threads need to have
    /// only one of the polls.
    pub fn async_calls(&self, mut each: impl FnMut(&AsyncSpan)) -> Result<(), Error> {
        self.try_async_calls(|span| {
            each(span);
            Ok(())
        })
    }

    pub(crate) fn try_async_calls(
        &self,
        each: impl FnMut(&AsyncSpan) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.begin_async_pass(1) {
            self.link(Shard { worker: 0, workers: 1 }, each)
        } else {
            Ok(())
        }
    }

    /// Shares the async calls among several states, which `start` makes.
    pub(crate) fn async_calls_in_parallel<S: Send>(
        &self,
        start: impl Fn() -> S + Sync,
        each: impl Fn(&mut S, &AsyncSpan) + Sync,
    ) -> Result<Vec<S>, Error> {
        let workers = self.workers() as u64;
        if !self.begin_async_pass(workers) {
            return Ok(Vec::new());
        }
        let shards = (0..self.workers()).map(|worker| Shard { worker: worker as u64, workers });
        parallel::share(shards, self.workers(), start, |state, shard| {
            self.link(shard, |span| {
                each(state, span);
                Ok(())
            })
        })
    }

    /// False if there is no async call to look for.
    fn begin_async_pass(&self, workers: u64) -> bool {
        let log = self.log();
        let has_any =
            log.functions().iter().any(|function| function.is_async && function.is_called);
        if has_any {
            log.progress.begin_pass(workers * log.threads().iter().map(Thread::bytes).sum::<u64>());
        }
        has_any
    }

    fn link(
        &self,
        shard: Shard,
        mut each: impl FnMut(&AsyncSpan) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (log, all) = (self.log(), self.widened());
        let mut finish = |Pending { span, is_in_view, .. }: &Pending| {
            let selection = self.rules.selection.as_ref();
            let is_timely = selection.is_none_or(|it| it.is_timely(span.start, span.end));
            if *is_in_view && is_timely { each(span) } else { Ok(()) }
        };
        let mut open = HashMap::default();
        let start = || Polls { shard, queue: VecDeque::new(), pending: None };
        all.merge(all.threads(), start, |time, mut step| {
            let is_shown = self.has_thread(step.thread)
                && (step.busy.is_some() || self.rules.selection.is_none());
            let has_ended = step.outcome != Outcome::Unfinished;
            let mut take = |pending: &mut Pending, step: &AsyncStep| {
                pending.take(step, time);
                pending.is_in_view |= is_shown;
                if has_ended { finish(pending) } else { Ok(()) }
            };
            match open.entry((log.thread(step.thread).source, step.function, step.id)) {
                Slot::Occupied(mut slot) => {
                    take(slot.get_mut(), &step)?;
                    if has_ended {
                        slot.remove();
                    }
                }
                Slot::Vacant(_) if has_ended => take(&mut Pending::new(&mut step), &step)?,
                Slot::Vacant(slot) => take(slot.insert(Pending::new(&mut step)), &step)?,
            }
            Ok(())
        })?;
        let mut unfinished: Vec<_> = open.into_values().collect();
        unfinished.sort_by_key(|Pending { span, .. }| (span.start, span.thread, span.function));
        for mut pending in unfinished {
            // Its last poll may have been on a busy thread, whose past is shorter than this one's.
            if log.has_gap_after(pending.span.thread, pending.span.end) {
                pending.span.unfinished_by = Cut::Lost;
            } else if pending.span.unfinished_by == Cut::End {
                pending.wait_until(log.end_for(pending.span.thread));
            }
            finish(&pending)?;
        }
        Ok(())
    }
}
