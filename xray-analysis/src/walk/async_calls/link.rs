//! Brings the polls of all threads together in the order of time, and joins those of each call.

use std::cell::RefCell;
use std::collections::hash_map::Entry as Slot;

use foldhash::{HashMap, HashSet};
use xray_fmt::AsyncCall;

use super::noted::noted_calls;
use super::polls::{Polls, Shard, StackNumbers};
use super::span::{AsyncSpan, AsyncStep, OpenSpan, Outcome};
use crate::log::{FunctionIndex, Source, Thread};
use crate::walk::view::View;
use crate::{Error, parallel};

/// Each worker keeps a walk of every thread, so a log with many threads gets fewer workers.
const MOST_WALKS: usize = 20_000;

/// Numbers stacks in a worker's state; see [`StackNumbers`].
type StackNumbersIn<S> = fn(&mut S, Option<u32>, FunctionIndex) -> u32;
/// A call's source, function and id.
type CallKey = (usize, FunctionIndex, AsyncCall);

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
            self.link(Shard { worker: 0, workers: 1 }, None, each)
        } else {
            Ok(())
        }
    }

    /// Shares the async calls among several states, which `start` makes. A view that counts polls
    /// has none.
    pub(crate) fn async_calls_in_parallel<S: Send>(
        &self,
        start: impl Fn() -> S + Sync,
        each: impl Fn(&mut S, &AsyncSpan) + Sync,
    ) -> Result<Vec<S>, Error> {
        self.async_calls_with_stacks(start, None, each)
    }

    /// The same, for a report that can number the stack of each call.
    pub(crate) fn async_calls_with_stacks<S: Send>(
        &self,
        start: impl Fn() -> S + Sync,
        stack_numbers: Option<StackNumbersIn<S>>,
        each: impl Fn(&mut S, &AsyncSpan) + Sync,
    ) -> Result<Vec<S>, Error> {
        let workers = (MOST_WALKS / self.log().threads().len().max(1)).clamp(1, self.workers());
        if self.counts_polls() || !self.begin_async_pass(workers as u64) {
            return Ok(Vec::new());
        }
        let shards =
            (0..workers).map(|worker| Shard { worker: worker as u64, workers: workers as u64 });
        parallel::share(shards, workers, start, |state, shard| {
            let state = &RefCell::new(state);
            let numbers = stack_numbers
                .map(|it| move |caller, function| it(*state.borrow_mut(), caller, function));
            self.link(shard, numbers.as_ref().map(|it| it as _), |span| {
                each(*state.borrow_mut(), span);
                Ok(())
            })
        })
    }

    /// False if there is no async call to look for.
    fn begin_async_pass(&self, workers: u64) -> bool {
        let log = self.log();
        let has_any = log.has_async_calls();
        if has_any {
            log.progress.begin_pass(workers * log.threads().iter().map(Thread::bytes).sum::<u64>());
        }
        has_any
    }

    fn link(
        &self,
        shard: Shard,
        stack_numbers: Option<StackNumbers<'_>>,
        mut each: impl FnMut(&AsyncSpan) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (log, all, selection) = (self.log(), self.widened(), self.rules.selection.as_deref());
        let mut finish = |OpenSpan { span, is_in_view, .. }: &OpenSpan| {
            let is_timely =
                selection.is_none_or(|it| it.is_timely(span.start, span.end, span.elapsed()));
            if *is_in_view && is_timely { each(span) } else { Ok(()) }
        };
        // A recorder writes its notes while threads run on, so the log can have the end of a noted call.
        let noted = Vec::from_iter(
            log.sources().iter().map(|it| noted_calls(log, it, selection, stack_numbers)),
        );
        let mut still_noted: HashSet<CallKey> = (0..)
            .zip(&noted)
            .flat_map(|(source, calls)| {
                calls.iter().map(move |call| (source, call.function, call.id))
            })
            .collect();
        let new = |(source, function, id): CallKey, position| {
            OpenSpan::new(
                function,
                id,
                source,
                position,
                log.sources()[source].lacks_only_short_calls(),
            )
        };

        let mut open = HashMap::<CallKey, OpenSpan>::default();
        let start = |queue| Polls::new(shard, queue, stack_numbers);
        all.merge(all.threads(), start, |time, mut step| {
            let key = (log.thread(step.thread).source, step.function, step.id);
            let slot = open.entry(key);
            step.is_shown = self.shows_step(&step, matches!(slot, Slot::Vacant(_)));
            if step.outcome == Outcome::Unfinished {
                slot.or_insert_with(|| new(key, step.position)).take(step, time);
                return Ok(());
            }
            let mut call = match slot {
                Slot::Occupied(slot) => slot.remove(),
                Slot::Vacant(_) => new(key, step.position),
            };
            call.take(step, time);
            if !still_noted.is_empty() {
                still_noted.remove(&key);
            }
            finish(&call)
        })?;

        let mut unfinished = Vec::new();
        for (source, calls) in noted.iter().enumerate() {
            let end = log.sources()[source].shared_time(log.sources()[source].clock.end);
            for note in calls.iter().filter(|note| shard.has(note.id)) {
                let key = (source, note.function, note.id);
                if !still_noted.remove(&key) {
                    continue;
                }
                let mut call = open.remove(&key).unwrap_or_else(|| new(key, note.position));
                call.end_as_noted(end, note.next_poll, note.old_callee);
                call.is_in_view |= note.is_shown && self.threads().len() == log.threads().len();
                if call.span.arguments.is_empty() {
                    call.span.arguments = note.arguments.into();
                }
                unfinished.push(call);
            }
        }
        for mut call in open.into_values() {
            // Its last poll may have been on a busy thread, whose past is shorter than this one's.
            let thread =
                call.span.thread.filter(|&thread| !log.has_gap_after(thread, call.span.end));
            call.end_unfinished(thread.map(|thread| log.end_for(thread)));
            unfinished.push(call);
        }
        unfinished.sort_by_key(|OpenSpan { span, .. }| {
            (span.start, span.thread, span.function, span.id.origin)
        });
        unfinished.iter().try_for_each(finish)
    }

    /// A cancelled call goes by its polls, unless the log has none and this step `is_first`.
    #[inline]
    fn shows_step(&self, step: &AsyncStep, is_first: bool) -> bool {
        let AsyncStep { function, id, .. } = *step;
        let shows_alone = || {
            let selection = self.rules.selection.as_ref();
            selection.is_none_or(|it| {
                is_first
                    && it.noted_opens_scope(self.log(), function, id, &[])
                    && it.shows_noted(function, 0)
            })
        };
        (step.is_shown || shows_alone()) && self.has_thread(step.thread)
    }
}

impl Source {
    #[inline]
    fn lacks_only_short_calls(&self) -> bool {
        self.overhead.threshold > 0
            && self.recording.as_ref().is_some_and(|it| it.losses.values().all(|&lost| lost == 0))
    }
}
