//! Shares out a slow call's own time by what it was doing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::cause::{Cause, CauseKind, Holdup};
use super::wait::{Poll, Wait, length, overlap};
use crate::log::{FunctionIndex, Log};
use crate::walk::{AsyncSpan, Callers, StateSpan, SystemCall};

/// A wait is followed if it is at least one part in this many of its call.
const LEAST_PART: u64 = 256;
/// The slow calls share this many waits to follow, and this many polls to find them among.
const KEPT_WAITS: usize = 1 << 14;
const KEPT_POLLS: usize = 1 << 18;

/// What the pass over the log saw of one slow call.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence<'log> {
    states: BTreeMap<(FunctionIndex, CauseKind, Option<SystemCall<'log>>), InState>,
    sleeps: Vec<Wait<'log>>,
    polls: Vec<Poll>,
}

#[derive(Clone, Copy, Debug, Default)]
struct InState {
    time: u64,
    throttled: u64,
    page_faults: u64,
}

impl InState {
    fn add(&mut self, other: Self) {
        self.time = self.time.saturating_add(other.time);
        self.throttled = self.throttled.saturating_add(other.throttled);
        self.page_faults = self.page_faults.saturating_add(other.page_faults);
    }
}

impl<'log> Evidence<'log> {
    /// Takes in a state inside the slow call, or its poll, which is at `depth` among `callers`. The
    /// whole call has this `duration`.
    pub(crate) fn add_state(
        &mut self,
        log: &Log,
        span: &StateSpan<'log>,
        callers: Callers<'_>,
        depth: usize,
        duration: u64,
    ) {
        let (Some(call), Some(innermost)) = (callers.at(depth), callers.innermost()) else {
            return;
        };
        let time = overlap(&span.during, &(call.start..u64::MAX));
        let (kind, system_call) = CauseKind::of(span.state);
        let is_throttled =
            kind == CauseKind::Preempted && log.was_throttled(span.thread, &span.bounds);
        let faults = u128::from(span.page_faults) * u128::from(time);
        self.states.entry((innermost.function, kind, system_call)).or_default().add(InState {
            time,
            throttled: if is_throttled { time } else { 0 },
            page_faults: faults.checked_div(length(&span.during).into()).unwrap_or(0) as u64,
        });
        // Only in a damaged log can more sleeps be this long.
        if time > duration / LEAST_PART && self.sleeps.len() < LEAST_PART as usize {
            self.sleeps.extend(Wait::of_sleep(span, &innermost));
        }
    }

    /// Whether the polls of `span` are few enough to keep, if it is one of `calls` slow calls.
    pub(crate) fn keeps_polls(span: &AsyncSpan, calls: usize) -> bool {
        span.polls <= (KEPT_POLLS / calls) as u64
    }

    pub(crate) fn add_poll(&mut self, poll: Poll) {
        self.polls.push(poll);
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other
            .states
            .into_iter()
            .for_each(|(key, add)| self.states.entry(key).or_default().add(add));
        self.sleeps.extend(other.sleeps);
        self.polls.extend(other.polls);
    }
}

/// A slow call whose causes are wanted.
pub(crate) struct Subject<'a, 'log> {
    pub(crate) duration: u64,
    /// The self time of each function inside it, outside the waits between polls.
    pub(crate) self_times: BTreeMap<FunctionIndex, u64>,
    pub(crate) span: Option<&'a AsyncSpan>,
    /// The index of its log, and how many slow calls there are.
    pub(crate) source: usize,
    pub(crate) calls: usize,
    pub(crate) evidence: Evidence<'log>,
}

impl<'log> Subject<'_, 'log> {
    /// Its causes before any culprit is known.
    pub(super) fn tally(mut self, log: &Log) -> Tally<'log> {
        let is_sampled = log.sources()[self.source].is_sampled();
        let known = |kind| if is_sampled { kind } else { CauseKind::Unknown };
        let mut tally =
            Tally { causes: Vec::new(), waits: self.longest_waits(), left: self.duration };
        let mut between_polls = 0u64;
        if let Some(span) = self.span {
            tally.add(Cause::new(CauseKind::Ready, Some(span.function), span.queued()));
            for &(function, time) in span.waits.iter().filter(|wait| wait.0.is_some()) {
                let ready =
                    span.ready_waits.iter().find(|it| it.0 == function).map_or(0, |it| it.1);
                tally.add(Cause::new(CauseKind::Ready, function, ready));
                tally.add(Cause::new(known(CauseKind::Waiting), function, time - ready));
            }
            between_polls = self.duration - tally.left;
        }

        // Time without records is in no function's self time, though a watcher may know its state.
        let in_functions =
            self.self_times.values().fold(between_polls, |sum, &it| sum.saturating_add(it));
        let mut unrecorded = self.duration.saturating_sub(in_functions);
        let mut states = Vec::from_iter(self.evidence.states);
        states.sort_by_key(|&((_, kind, _), state)| (kind, Reverse(state.time)));
        for ((function, kind, system_call), state) in states {
            let self_time = self.self_times.entry(function).or_default();
            let time = match kind {
                CauseKind::Cpu => 0,
                CauseKind::Unknown => take(state.time, [&mut unrecorded, self_time]),
                _ if system_call.is_some() => take(state.time, [self_time, &mut unrecorded]),
                _ => take(state.time, [self_time]),
            };
            tally.add(Cause {
                page_faults: state.page_faults,
                system_call,
                is_throttled: state.throttled > state.time / 2,
                ..Cause::new(kind, Some(function), time)
            });
        }
        for (function, time) in self.self_times {
            tally.add(Cause::new(known(CauseKind::Cpu), Some(function), time));
        }
        tally.add(Cause::new(CauseKind::Unknown, None, tally.left));
        tally
    }

    /// The longest last.
    fn longest_waits(&mut self) -> Vec<Wait<'log>> {
        let Evidence { sleeps, polls, .. } = &mut self.evidence;
        let mut waits = std::mem::take(sleeps);
        if let Some(span) = self.span {
            polls.sort_by_key(|poll| poll.during.start);
            // A threshold drops a brief first poll, which would have told what the call waited in.
            let longest = span.waits.iter().max_by_key(|wait| wait.1).and_then(|wait| wait.0);
            for (index, poll) in polls.iter().enumerate() {
                let function = longest.filter(|_| poll.number > 0).unwrap_or(span.function);
                let before =
                    poll.waits_before(polls[..index].last(), span.start - span.queued(), function);
                waits.extend(before.filter(|wait| wait.length() > self.duration / LEAST_PART));
            }
        }
        waits.sort_by_key(Wait::rank);
        waits.truncate((KEPT_WAITS / self.calls).max(1));
        waits.reverse();
        waits.shrink_to_fit();
        waits
    }
}

/// Takes up to `wanted` from one pool after another, and returns how much that gave.
fn take<const N: usize>(wanted: u64, pools: [&mut u64; N]) -> u64 {
    pools.into_iter().fold(0, |taken, pool| {
        let more = (wanted - taken).min(*pool);
        *pool -= more;
        taken + more
    })
}

/// The causes of one call, which always add up to its duration.
pub(super) struct Tally<'log> {
    causes: Vec<Cause<'log>>,
    waits: Vec<Wait<'log>>,
    /// The time that no cause has yet.
    left: u64,
}

impl<'log> Tally<'log> {
    fn add(&mut self, cause: Cause<'log>) {
        let time = take(cause.time, [&mut self.left]);
        if time > 0 || cause.page_faults > 0 {
            self.causes.push(Cause { time, ..cause });
        }
    }

    pub(super) fn next_wait(&mut self) -> Option<Wait<'log>> {
        self.waits.pop()
    }

    /// Gives the time of `wait` to the `holdups` that were found for it.
    pub(super) fn assign(&mut self, wait: &Wait<'log>, holdups: Option<Vec<Holdup<'log>>>) {
        let key = (wait.kind(), Some(wait.function), wait.system_call());
        let mut same =
            self.causes.iter_mut().filter(|it| (it.kind, it.function, it.system_call) == key);
        if let Some(from) = same.find(|it| it.holdups.is_none() && it.time > 0) {
            let time = take(wait.length(), [&mut from.time]);
            let assigned = Cause { time, holdups, ..from.clone() };
            self.causes.push(assigned);
        }
    }

    /// Joins the causes that differ only in their details. The longest gives those.
    pub(super) fn into_causes(mut self) -> Vec<Cause<'log>> {
        let key = |cause: &Cause<'_>| (cause.kind, cause.function, cause.by());
        self.causes.sort_by_key(|cause| (key(cause), Reverse(cause.time)));
        self.causes.dedup_by(|next, longest| {
            let is_same = key(next) == key(longest);
            if is_same {
                longest.time += next.time;
                longest.page_faults = longest.page_faults.saturating_add(next.page_faults);
            }
            is_same
        });
        self.causes.retain(|cause| cause.time > 0);
        self.causes.sort_by_key(|cause| Reverse(cause.time));
        self.causes
    }
}
