//! One pass that reads the calls, states, polls and events of many stretches of a log, each in
//! bounded memory.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;

use super::super::ranking::{CallId, latest_end};
use super::super::slow_call::{CallSite, InnerCall};
use crate::Error;
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::reports::causes::{PendingCallee, Poll};
use crate::walk::{
    Call, Callers, Entry, Event, PartVisitor, StateSpan, ThreadState, View, Visitor, call_hash,
};

/// A track keeps this many times as many of each as it keeps calls.
const STATES_PER_CALL: usize = 4;
const POLLS_PER_CALL: usize = 32;
/// At each end.
const EVENTS_PER_CALL: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// One call or its polls, and all inside.
    Call(CallId),
    Thread(ThreadIndex),
}

pub(super) struct Request {
    pub(super) scope: Scope,
    pub(super) during: Range<u64>,
    pub(super) most_calls: usize,
}

impl Request {
    fn touches(&self, start: u64, end: u64) -> bool {
        start <= self.during.end && end >= self.during.start
    }
}

#[derive(Clone, Default)]
pub(super) struct Track<'log> {
    /// The longest calls.
    pub(super) calls: Vec<InnerCall>,
    /// The longest spans off the CPU, each with the innermost function.
    pub(super) states: Vec<(StateSpan<'log>, Option<FunctionIndex>)>,
    /// The earliest polls.
    pub(super) polls: Vec<Poll>,
    /// The polls just before and just after the time that was asked for.
    pub(super) outer_polls: [Option<Poll>; 2],
    /// The first and the last events.
    pub(super) events: Vec<Event<'log>>,
    pub(super) event_count: u64,
    pub(super) lacks_calls: bool,
    pub(super) lacks_states: bool,
    pub(super) lacks_polls: bool,
    /// No shorter call can be among the longest.
    least_length: u64,
}

impl Track<'_> {
    fn trim_calls(&mut self, most: usize) {
        // A hash spreads the kept calls over the time, where many are equally long.
        self.calls.sort_by_key(|it| (Reverse(it.end - it.start), it.depth, call_hash(0, it.start)));
        if let Some(beaten) = self.calls.get(most) {
            (self.least_length, self.lacks_calls) = (beaten.end - beaten.start, true);
        }
        self.calls.truncate(most);
    }

    fn trim(&mut self, most_calls: usize) {
        self.trim_calls(most_calls);
        self.states
            .sort_by_key(|(it, _)| (Reverse(it.during.end - it.during.start), it.during.start));
        self.lacks_states |= self.states.len() > most_calls * STATES_PER_CALL;
        self.states.truncate(most_calls * STATES_PER_CALL);
        self.polls.sort_by_key(|poll| poll.during.start);
        self.lacks_polls |= self.polls.len() > most_calls * POLLS_PER_CALL;
        self.polls.truncate(most_calls * POLLS_PER_CALL);
        self.events.sort_by_key(|event| (event.time, event.thread, event.payload.as_ptr()));
        let each_end = most_calls * EVENTS_PER_CALL;
        if self.events.len() > 2 * each_end {
            self.events.drain(each_end..self.events.len() - each_end);
        }
    }

    fn trim_if_full(&mut self, most_calls: usize) {
        if self.states.len() > 2 * most_calls * STATES_PER_CALL
            || self.polls.len() > 2 * most_calls * POLLS_PER_CALL
            || self.events.len() > 8 * most_calls * EVENTS_PER_CALL
        {
            self.trim(most_calls);
        }
    }

    #[inline(always)]
    fn add_call(&mut self, request: &Request, call: &Call<'_>, end: u64, depth: usize) {
        if end - call.start >= self.least_length && request.touches(call.start, end) {
            let (start, duration) = (call.start, end - call.start - call.stalled());
            self.calls.push(InnerCall { site: CallSite::of(call), depth, start, end, duration });
            if self.calls.len() > 2 * request.most_calls {
                self.trim_calls(request.most_calls);
            }
        }
    }

    fn add_poll(&mut self, request: &Request, poll: Poll) {
        let [before, after] = &mut self.outer_polls;
        if request.touches(poll.during.start, poll.during.end) {
            self.polls.push(poll);
            self.trim_if_full(request.most_calls);
        } else if poll.during.start < request.during.start {
            *before = before.take().into_iter().chain([poll]).max_by_key(|it| it.during.start);
        } else {
            *after = after.take().into_iter().chain([poll]).min_by_key(|it| it.during.start);
        }
    }

    fn merge(&mut self, request: &Request, other: Self) {
        self.calls.extend(other.calls);
        self.states.extend(other.states);
        self.polls.extend(other.polls);
        other.outer_polls.into_iter().flatten().for_each(|poll| self.add_poll(request, poll));
        self.events.extend(other.events);
        self.event_count += other.event_count;
        self.lacks_calls |= other.lacks_calls;
        self.lacks_states |= other.lacks_states;
        self.lacks_polls |= other.lacks_polls;
        self.trim(request.most_calls);
    }
}

/// A request for a thread's time.
struct Window {
    request: usize,
    start: u64,
    /// The latest end of this window and those that start before it.
    latest_end: u64,
}

struct Plan<'a> {
    requests: &'a [Request],
    by_call: HashMap<CallId, Vec<usize>>,
    /// For each thread, its windows in the order of their starts.
    by_thread: Vec<Vec<Window>>,
    /// For each function, whether a request is for one of its calls.
    is_wanted: Vec<bool>,
}

impl Plan<'_> {
    /// Among these are all the requests for `thread` that touch the time from `start` to `end`.
    #[inline(always)]
    fn windows(&self, thread: ThreadIndex, start: u64, end: u64) -> impl Iterator<Item = usize> {
        let windows = &self.by_thread[thread.get()];
        let begun = &windows[..windows.partition_point(|window| window.start <= end)];
        begun.iter().rev().take_while(move |it| it.latest_end >= start).map(|it| it.request)
    }
}

/// A track for each of `requests`, which name only calls of `functions`. No filter limits them.
pub(super) fn read<'log>(
    view: &View<'log>,
    requests: &[Request],
    functions: impl Iterator<Item = FunctionIndex>,
) -> Result<Vec<Track<'log>>, Error> {
    let log = view.log();
    let mut plan = Plan {
        requests,
        by_call: HashMap::default(),
        by_thread: log.threads().iter().map(|_| Vec::new()).collect(),
        is_wanted: vec![false; log.functions().len()],
    };
    functions.for_each(|function| plan.is_wanted[function.get()] = true);
    let mut in_order = Vec::from_iter(requests.iter().enumerate());
    in_order.sort_by_key(|(_, request)| request.during.start);
    for (request, &Request { scope, during: Range { start, end }, .. }) in in_order {
        match scope {
            Scope::Call(id) => {
                if let CallId::Async(function, _) = id {
                    plan.is_wanted[function.get()] = true;
                }
                plan.by_call.entry(id).or_default().push(request);
            }
            Scope::Thread(thread) => {
                let windows = &mut plan.by_thread[thread.get()];
                let latest_end = windows.last().map_or(end, |last| last.latest_end.max(end));
                windows.push(Window { request, start, latest_end });
            }
        }
    }

    let mut tracks = vec![Track::default(); requests.len()];
    let readers = view.unfiltered().visit_in_parallel(|| Reader {
        log,
        plan: &plan,
        open: Vec::new(),
        pending: PendingCallee::default(),
        tracks: tracks.clone(),
    })?;
    for reader in readers {
        let parts = tracks.iter_mut().zip(requests).zip(reader.tracks);
        parts.for_each(|((track, request), part)| track.merge(request, part));
    }
    Ok(tracks)
}

struct Reader<'a, 'log> {
    log: &'log Log,
    plan: &'a Plan<'a>,
    /// The request and the depth of each open call that is asked for.
    open: Vec<(usize, usize)>,
    pending: PendingCallee,
    tracks: Vec<Track<'log>>,
}

impl<'log> Reader<'_, 'log> {
    /// Gives `add` each track that the time from `start` to `end` on `thread` belongs to.
    fn add_to_tracks(
        &mut self,
        thread: ThreadIndex,
        Range { start, end }: Range<u64>,
        add: impl Fn(&mut Track<'log>),
    ) {
        for index in self.open.iter().map(|it| it.0).chain(self.plan.windows(thread, start, end)) {
            let request = &self.plan.requests[index];
            if request.touches(start, end) {
                add(&mut self.tracks[index]);
                self.tracks[index].trim_if_full(request.most_calls);
            }
        }
    }
}

impl<'log> Visitor<'log> for Reader<'_, 'log> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        if self.plan.is_wanted[entry.function.get()] {
            for requests in CallId::all_of(entry).filter_map(|id| self.plan.by_call.get(&id)) {
                self.open.extend(requests.iter().map(|&request| (request, entry.depth)));
            }
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let (end, requests) = (latest_end(call, self.log), self.plan.requests);
        for index in self.plan.windows(call.thread, call.start, end) {
            self.tracks[index].add_call(&requests[index], call, end, call.depth);
        }
        if self.open.is_empty() {
            return;
        }
        for &(index, depth) in &self.open {
            self.tracks[index].add_call(&requests[index], call, end, call.depth - depth);
        }
        let pending_in = self.pending.after(call);
        while let Some((index, _)) = self.open.pop_if(|open| open.1 == call.depth) {
            if let Scope::Call(CallId::Async(..)) = requests[index].scope {
                self.tracks[index].add_poll(&requests[index], Poll::new(call, end, pending_in));
            }
        }
    }

    fn state(&mut self, span: &StateSpan<'log>, callers: Callers<'_>) {
        if span.state != ThreadState::Running {
            let function = callers.innermost().map(|entry| entry.function);
            self.add_to_tracks(span.thread, span.during.clone(), |track| {
                track.states.push((span.clone(), function));
            });
        }
    }

    fn event(&mut self, event: &Event<'log>, _: Callers<'_>) {
        self.add_to_tracks(event.thread, event.time..event.time, |track| {
            track.events.push(*event);
            track.event_count += 1;
        });
    }
}

impl<'log> PartVisitor<'log> for Reader<'_, 'log> {
    fn end_part(&mut self, _: ThreadIndex, _: bool) {
        self.open.clear();
        self.pending = PendingCallee::default();
    }
}
