//! The timeline of a slow call: a lane for the call, and one for each thread or task that held it up.

use std::cmp::Reverse;

use super::super::ranking::{CallId, Candidate};
use super::super::slow_call::{InnerCall, SlowCall};
use super::strip::{self, Stretch};
use super::tracks::{self, Request, Scope, Track};
use crate::Error;
use crate::log::{Log, ThreadIndex};
use crate::reports::causes::{CauseKind, Holdup, Poll};
use crate::walk::{Event, View, call_hash};

/// The most lanes beside the call's own, each of which has fewer calls by this factor.
const OTHER_LANES: usize = 4;
/// A cause gets lanes if it has at least one part in this many of the call's time.
const LEAST_PART: u64 = 20;

pub(crate) struct Timeline<'log> {
    /// The call's own comes first.
    pub(crate) lanes: Vec<Lane<'log>>,
    pub(crate) wakes: Vec<Wake>,
}

#[derive(Clone, Copy)]
pub(crate) enum Owner<'log> {
    Itself,
    Holdup(Holdup<'log>),
    /// A thread that was in one call meanwhile, in a log that has no causes.
    Bystander(ThreadIndex),
}

pub(crate) struct Lane<'log> {
    pub(crate) owner: Owner<'log>,
    pub(crate) calls: Vec<InnerCall>,
    /// In order and apart.
    pub(crate) stretches: Vec<Stretch<'log>>,
    pub(crate) events: Vec<Event<'log>>,
    pub(crate) event_count: u64,
    /// Some calls or stretches are left out: the briefest, or those after very many polls.
    pub(crate) is_partial: bool,
}

/// The end of a wait in the lane `to`.
pub(crate) struct Wake {
    pub(crate) time: u64,
    /// When the waiter ran again.
    pub(crate) resumed: u64,
    pub(crate) is_spawn: bool,
    /// The waker's thread, if that has records, and its lane, if it has one.
    pub(crate) thread: Option<ThreadIndex>,
    pub(crate) from: Option<usize>,
    pub(crate) to: usize,
}

impl<'log> Timeline<'log> {
    /// The timeline of each call, with at most the given number of calls in its own lane.
    pub(super) fn of_all(
        view: &View<'log>,
        calls: &[(&Candidate, &SlowCall<'log>, usize)],
    ) -> Result<Vec<Self>, Error> {
        let owners = Vec::from_iter(calls.iter().map(|(call, slow, _)| owners(call, slow)));
        let mut requests = Vec::new();
        for (&(call, _, most), owners) in calls.iter().zip(&owners) {
            requests.extend(owners.iter().enumerate().map(|(lane, &(_, scope))| Request {
                scope,
                during: call.start..call.end,
                most_calls: if lane == 0 { most } else { most / OTHER_LANES },
            }));
        }
        let tracks = tracks::read(view, &requests, calls.iter().map(|it| it.0.function))?;
        let mut tracks = requests.iter().zip(tracks);
        let timelines = calls.iter().zip(owners).map(|(&(call, slow, most), owners)| {
            let tracks = Vec::from_iter(tracks.by_ref().take(owners.len()));
            let mut wakes = Vec::from_iter(wakes_of_tasks(view.log(), &tracks));
            let lanes = owners.iter().zip(tracks).map(|(&(owner, _), (request, track))| {
                Lane::new(view.log(), call, owner, request, track)
            });
            let lanes = Vec::from_iter(lanes);
            wakes.extend(releases(slow, &owners, &lanes));
            // Wakes by a lane say the most.
            wakes.sort_by_key(|it| {
                (it.from.is_none(), Reverse(it.resumed - it.time), call_hash(0, it.time))
            });
            wakes.truncate(most);
            wakes.sort_by_key(|wake| wake.time);
            Self { lanes, wakes }
        });
        Ok(timelines.collect())
    }
}

fn scope_of(holdup: &Holdup<'_>) -> Scope {
    match holdup.task.zip(holdup.task_call) {
        Some((function, call)) => Scope::Call(CallId::Async(function, call)),
        None => Scope::Thread(holdup.thread),
    }
}

fn owners<'log>(call: &Candidate, slow: &SlowCall<'log>) -> Vec<(Owner<'log>, Scope)> {
    let large = slow.causes.iter().take_while(|it| it.time >= slow.duration() / LEAST_PART);
    let holdups = large.flat_map(|cause| cause.holdups.iter().flatten());
    let bystanders = slow.bystanders().iter().filter(|other| other.long_call.is_some()).take(2);
    let others = holdups
        .map(|holdup| (Owner::Holdup(*holdup), scope_of(holdup)))
        .chain(bystanders.map(|it| (Owner::Bystander(it.thread), Scope::Thread(it.thread))));
    let mut owners = vec![(Owner::Itself, Scope::Call(call.id))];
    for other in others {
        if owners.len() <= OTHER_LANES && owners.iter().all(|known| known.1 != other.1) {
            owners.push(other);
        }
    }
    owners
}

/// The wakes that the polls of the tracks tell of.
fn wakes_of_tasks<'a>(
    log: &'a Log,
    tracks: &'a [(&Request, Track<'_>)],
) -> impl Iterator<Item = Wake> + 'a {
    let polls = tracks.iter().enumerate();
    let polls = polls.flat_map(|(lane, (_, track))| track.polls.iter().map(move |it| (lane, it)));
    polls.filter_map(move |(to, poll)| {
        let wake = poll.readiness.filter(|it| it.ticks >= tracks[0].0.during.start)?;
        let (thread, time) = (log.thread_of(wake, poll.thread), wake.ticks.min(poll.during.start));
        let is_waker = |(request, track): &(&Request, Track<'_>)| match request.scope {
            Scope::Thread(own) => Some(own) == thread,
            Scope::Call(_) => {
                let begun =
                    &track.polls[..track.polls.partition_point(|it| it.during.start <= time)];
                // A task wakes whoever awaits its result just after its last poll.
                begun.last().is_some_and(|last| {
                    let has_ended =
                        last.pending_in.is_none() && last.during.end >= since(tracks, to, poll);
                    Some(last.thread) == thread && (time <= last.during.end || has_ended)
                })
            }
        };
        let from = (0..tracks.len()).find(|&lane| lane != to && is_waker(&tracks[lane]));
        Some(Wake { time, resumed: poll.during.start, is_spawn: wake.is_new, thread, from, to })
    })
}

/// When the wait before `poll` began.
fn since(tracks: &[(&Request, Track<'_>)], lane: usize, poll: &Poll) -> u64 {
    let polls = &tracks[lane].1.polls;
    let earlier = &polls[..polls.partition_point(|it| it.during.start < poll.during.start)];
    earlier.last().map_or(0, |previous| previous.during.end)
}

/// The end of each sleep that one holdup caused. The log does not record these, so one is given only
/// where a single sleep fits the cause.
fn releases(slow: &SlowCall<'_>, owners: &[(Owner<'_>, Scope)], lanes: &[Lane<'_>]) -> Vec<Wake> {
    let lane_of = |holdup: &Holdup<'_>| owners.iter().position(|it| it.1 == scope_of(holdup));
    let mut wakes = Vec::new();
    for cause in &slow.causes {
        let mut waiter = (Some(0), cause.kind, cause.function);
        for holdup in cause.holdups.iter().flatten() {
            if let ((Some(to), CauseKind::Blocked, function), Some(from)) =
                (waiter, lane_of(holdup))
                && from != to
            {
                let mut sleeps = lanes[to].stretches.iter().filter(|it| {
                    let is_long = it.states == 1 && it.length() > cause.time / 2;
                    it.kind == CauseKind::Blocked && it.function == function && is_long
                });
                if let (Some(sleep), None) = (sleeps.next(), sleeps.next()) {
                    let (time, thread, from) = (sleep.during.end, Some(holdup.thread), Some(from));
                    wakes.push(Wake { time, resumed: time, is_spawn: false, thread, from, to });
                }
            }
            waiter = (lane_of(holdup), holdup.kind, holdup.function);
        }
    }
    wakes
}

impl<'log> Lane<'log> {
    fn new(
        log: &Log,
        call: &Candidate,
        owner: Owner<'log>,
        request: &Request,
        mut track: Track<'log>,
    ) -> Self {
        let source = call.span.as_ref().map(|span| span.source);
        let source = source.or(call.thread.map(|thread| log.thread(thread).source));
        let is_sampled = source.is_some_and(|source| log.sources()[source].is_sampled());
        let stretches = strip::stretches(log, request, &mut track, is_sampled);
        let Track {
            mut calls, events, event_count, lacks_calls, lacks_states, lacks_polls, ..
        } = track;
        calls.sort_by_key(|it| (it.depth, it.start));
        let is_partial = lacks_calls || lacks_states || lacks_polls;
        Self { owner, calls, stretches, events, event_count, is_partial }
    }
}
