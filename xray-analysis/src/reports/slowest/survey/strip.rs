//! The states of one lane of a timeline, from its start to its end.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::super::ranking::CallId;
use super::tracks::{Request, Scope, Track};
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::reports::causes::CauseKind;
use crate::walk::SystemCall;

/// A time in which a thread or a task did one thing.
#[derive(Clone)]
pub(crate) struct Stretch<'log> {
    pub(crate) kind: CauseKind,
    pub(crate) during: Range<u64>,
    pub(crate) function: Option<FunctionIndex>,
    pub(crate) system_call: Option<SystemCall<'log>>,
    /// How many states it stands for. Of several, `kind` has the most time.
    pub(crate) states: usize,
}

impl Stretch<'_> {
    pub(super) fn length(&self) -> u64 {
        self.during.end - self.during.start
    }
}

/// The stretches of `track`, in order and apart. `is_sampled` is about the log that it is of.
pub(super) fn stretches<'log>(
    log: &Log,
    request: &Request,
    track: &mut Track<'log>,
    is_sampled: bool,
) -> Vec<Stretch<'log>> {
    track.states.sort_by_key(|(span, _)| span.during.start);
    let mut strip = Strip { log, track, during: &request.during, stretches: Vec::new() };
    match request.scope {
        Scope::Call(CallId::Plain(thread, _)) => strip.add_thread(thread, &request.during),
        Scope::Call(CallId::Async(function, _)) => strip.add_task(function, is_sampled),
        Scope::Thread(thread) => {
            strip.add_thread(thread, &(log.thread(thread).start..log.end_for(thread)));
        }
    }
    condensed(strip.stretches, request.most_calls)
}

/// Keeps those that are among the `most` longest, and joins the others into about as many.
fn condensed(stretches: Vec<Stretch<'_>>, most: usize) -> Vec<Stretch<'_>> {
    if stretches.len() <= 2 * most {
        return stretches;
    }
    let mut lengths = Vec::from_iter(stretches.iter().map(Stretch::length));
    let brief = *lengths.select_nth_unstable_by_key(most, |&length| Reverse(length)).1;
    let runs = stretches.chunk_by(|a, b| a.length().max(b.length()) <= brief);
    let groups = runs.flat_map(|run| run.chunks(stretches.len() / most));
    Vec::from_iter(groups.map(|group| match group {
        [first, .., last] => {
            let mut times = BTreeMap::<_, u64>::new();
            group.iter().for_each(|it| *times.entry(it.kind).or_default() += it.length());
            let kind = times.into_iter().max_by_key(|it| it.1).map_or(first.kind, |it| it.0);
            let during = first.during.start..last.during.end;
            Stretch { kind, during, function: None, system_call: None, states: group.len() }
        }
        alone => alone[0].clone(),
    }))
}

/// Makes the stretches of one lane, from the first to the last.
struct Strip<'a, 'log> {
    log: &'a Log,
    track: &'a Track<'log>,
    during: &'a Range<u64>,
    stretches: Vec<Stretch<'log>>,
}

impl<'log> Strip<'_, 'log> {
    /// Adds the part of `during` that is after the last stretch.
    fn add(
        &mut self,
        (kind, system_call): (CauseKind, Option<SystemCall<'log>>),
        during: Range<u64>,
        function: Option<FunctionIndex>,
    ) {
        let filled = self.stretches.last().map_or(self.during.start, |last| last.during.end);
        let during = during.start.max(filled)..during.end.min(self.during.end);
        if !during.is_empty() {
            self.stretches.push(Stretch { kind, during, function, system_call, states: 1 });
        }
    }

    fn add_thread(&mut self, thread: ThreadIndex, &Range { start, end }: &Range<u64>) {
        let between = if self.log.is_sampled(thread) { CauseKind::Cpu } else { CauseKind::Unknown };
        let states = &self.track.states;
        let later = &states[states.partition_point(|(span, _)| span.during.end <= start)..];
        for (span, function) in later.iter().take_while(|(span, _)| span.during.start < end) {
            let during = span.during.start.max(start)..span.during.end.min(end);
            self.add((between, None), start..during.start, None);
            self.add(CauseKind::of(span.state), during, *function);
        }
        self.add((between, None), start..end, None);
    }

    fn add_task(&mut self, function: FunctionIndex, is_sampled: bool) {
        let Track { polls, outer_polls: [before, after], lacks_polls, .. } = self.track;
        let waiting = (if is_sampled { CauseKind::Waiting } else { CauseKind::Unknown }, None);
        let mut previous = before.as_ref();
        for poll in polls.iter().chain(after.iter().filter(|_| !lacks_polls)) {
            let made = poll.readiness.filter(|it| it.is_new).map(|it| it.ticks);
            let since = made.unwrap_or(if poll.number == 0 { poll.during.start } else { 0 });
            for wait in poll.waits_before(previous, since, function) {
                self.add((wait.kind(), None), wait.during, Some(wait.function));
            }
            // Without a note of its wake, all the time since the last poll is waiting.
            let pending_in = previous.and_then(|it| it.pending_in).unwrap_or(function);
            self.add(waiting, since..poll.during.start, Some(pending_in));
            self.add_thread(poll.thread, &poll.during);
            previous = Some(poll);
        }
        let pending_in = previous.map_or(Some(function), |last| last.pending_in);
        if pending_in.is_some() && !lacks_polls {
            self.add(waiting, 0..u64::MAX, pending_in);
        }
    }
}
