//! The second pass: watches the slow calls, and the samples of typical ones.

use std::ops::Range;

use foldhash::HashMap;

use super::meanwhile::{self, Lookout, Schedule};
use super::profile::Profile;
use super::ranking::{CallId, Candidate, Ranking, latest_end};
use super::slow_call::{CallSite, Concurrent, InnerCall, Typical};
use crate::Error;
use crate::log::{FunctionIndex, ThreadIndex};
use crate::reports::causes::{Evidence, Landmarks, PendingCallee, Poll, Surveyor};
use crate::walk::{
    Call, CallResult, Callers, Entry, Event, PartVisitor, StateSpan, View, Visitor, call_hash,
};

pub(super) const KEPT_CALLERS: usize = 32;
const KEPT_LEVELS: usize = 24;
/// An inner call is kept if it takes one part in this many of the slow call's time in polls.
const LEAST_PART: u64 = 256;
/// At each end of a slow call.
const KEPT_EVENTS: usize = 32;

/// What was seen of a call that is slow, or is in a sample.
#[derive(Clone, Debug, Default)]
pub(super) struct Watched {
    pub(super) profile: Profile,
    /// The function and duration of a complete call that is in a sample, and is not async.
    pub(super) sampled: Option<(FunctionIndex, u64)>,
}

/// What else was seen of a slow call.
#[derive(Clone, Debug, Default)]
pub(super) struct Details<'log> {
    /// The start and depth of its first entry, with its callers and last itself.
    pub(super) first_entry: Option<(u64, usize, Vec<CallSite>)>,
    pub(super) inner_calls: Vec<InnerCall>,
    pub(super) events: Vec<Event<'log>>,
    pub(super) event_count: u64,
    pub(super) result: Option<Box<CallResult>>,
    pub(super) meanwhile: (Vec<Concurrent>, u64),
    pub(super) evidence: Evidence<'log>,
}

impl Details<'_> {
    fn trim_events(&mut self) {
        self.events.sort_by_key(|event| (event.time, event.thread, event.payload.as_ptr()));
        if self.events.len() > 2 * KEPT_EVENTS {
            self.events.drain(KEPT_EVENTS..self.events.len() - KEPT_EVENTS);
        }
    }

    fn merge(&mut self, other: Self) {
        let entries = self.first_entry.take().into_iter().chain(other.first_entry);
        self.first_entry = entries.min_by_key(|entry| entry.0);
        self.inner_calls.extend(other.inner_calls);
        self.events.extend(other.events);
        self.event_count += other.event_count;
        self.result = self.result.take().or(other.result);
        self.evidence.merge(other.evidence);
        self.trim_events();
    }
}

/// What to watch for.
struct Plan<'a, 'log> {
    view: &'a View<'log>,
    slowest: &'a [Candidate],
    /// The calls to watch that are known by now, each with its index in `slowest` if it has one.
    known: HashMap<CallId, Option<usize>>,
    /// For each function, whether it has a slow call.
    is_watched: Vec<bool>,
    counts: &'a [u64],
    /// The times around the slow calls.
    windows: Vec<Range<u64>>,
}

/// An open call that is watched.
struct Open {
    id: CallId,
    depth: usize,
    is_sampled: bool,
    /// The calls that have ended inside it.
    profile: Profile,
}

/// An open call that is slow, or is a poll of one.
struct OpenSlow {
    index: usize,
    depth: usize,
    least_inner_duration: u64,
}

struct Watcher<'a, 'log> {
    plan: &'a Plan<'a, 'log>,
    open: Vec<Open>,
    open_slow: Vec<OpenSlow>,
    /// No shorter call is kept as an inner call of a slow one.
    least_duration: u64,
    lookout: Lookout<'a>,
    /// Threads measured their use of the CPU, without which no cause can be found.
    is_sampled: bool,
    surveyor: Surveyor<'a, 'log>,
    pending: PendingCallee,
    watched: HashMap<CallId, Watched>,
    details: Vec<Details<'log>>,
}

/// The watched calls, the details of each of the slowest, and what else went on around those.
type Findings<'log> = (HashMap<CallId, Watched>, Vec<Details<'log>>, Landmarks<'log>);

pub(super) fn watch<'log>(view: &View<'log>, ranking: &Ranking) -> Result<Findings<'log>, Error> {
    let Ranking { slowest, counts, async_samples, .. } = ranking;
    let mut is_watched = vec![false; counts.len()];
    slowest.iter().for_each(|slow| is_watched[slow.function.get()] = true);
    let spans = async_samples.values().flat_map(|sample| sample.spans.values());
    let samples = spans.map(|span| (CallId::Async(span.function, span.id), None));
    let known = samples
        .chain(slowest.iter().zip(0..).map(|(slow, index)| (slow.id, Some(index))))
        .collect();
    let schedule = Schedule::new(slowest);
    let windows = Surveyor::windows(view.log(), slowest.iter().map(|slow| slow.start..slow.end));
    let plan = Plan { view, slowest, known, is_watched, counts, windows };

    let watchers = view.unfiltered().visit_in_parallel(|| Watcher {
        plan: &plan,
        open: Vec::new(),
        open_slow: Vec::new(),
        least_duration: u64::MAX,
        lookout: Lookout::new(&schedule),
        is_sampled: view.log().sources().iter().any(|source| source.is_sampled()),
        surveyor: Surveyor::new(view.log(), &plan.windows),
        pending: PendingCallee::default(),
        watched: HashMap::default(),
        details: vec![Details::default(); slowest.len()],
    })?;
    let mut watched = HashMap::<_, Watched>::default();
    let mut details = vec![Details::default(); slowest.len()];
    let (mut lookouts, mut surveyors) = (Vec::new(), Vec::new());
    for watcher in watchers {
        lookouts.push(watcher.lookout);
        surveyors.push(watcher.surveyor);
        for (id, part) in watcher.watched {
            let whole = watched.entry(id).or_default();
            whole.profile.merge(&part.profile);
            whole.sampled = whole.sampled.or(part.sampled);
        }
        details.iter_mut().zip(watcher.details).for_each(|(whole, part)| whole.merge(part));
    }
    for (details, meanwhile) in details.iter_mut().zip(meanwhile::by_call(lookouts)) {
        details.meanwhile = meanwhile;
    }
    Ok((watched, details, Landmarks::of(surveyors)))
}

impl Watcher<'_, '_> {
    #[inline(never)]
    fn consider(&mut self, entry: &Entry<'_>) {
        let Plan { view, slowest, known, counts, .. } = self.plan;
        let plain = CallId::Plain(entry.thread, entry.number);
        let polled = entry.poll().map(|(call, _)| CallId::Async(entry.function, call));
        let id = polled.filter(|id| known.contains_key(id)).unwrap_or(plain);
        let share_of_hashes = u64::MAX / counts[entry.function.get()].max(1);
        let is_sampled = id == plain
            && call_hash(entry.thread.0, entry.number)
                <= share_of_hashes.saturating_mul(Typical::SAMPLE)
            && view.has_thread(entry.thread);
        let known = known.get(&id);
        if !is_sampled && known.is_none() {
            return;
        }
        self.open.push(Open { id, depth: entry.depth, is_sampled, profile: Profile::default() });
        if let Some(&Some(index)) = known {
            let Candidate { start, end, span, .. } = &slowest[index];
            let least_inner_duration =
                (span.as_ref().map_or(end - start, |span| span.busy) / LEAST_PART).max(1);
            self.open_slow.push(OpenSlow { index, depth: entry.depth, least_inner_duration });
            self.update_least_duration();
            let first_entry = &mut self.details[index].first_entry;
            if first_entry.as_ref().is_none_or(|first| entry.start < first.0) {
                let mut stack = CallSite::callers(entry, KEPT_CALLERS);
                stack.push(CallSite::of(entry));
                *first_entry = Some((entry.start, entry.depth, stack));
            }
        }
    }

    fn update_least_duration(&mut self) {
        let inner = self.open_slow.iter().map(|slow| slow.least_inner_duration);
        self.least_duration = inner.min().unwrap_or(u64::MAX);
    }

    /// Ends the innermost watched call, or as much of it as is in this part.
    #[inline(never)]
    fn close(&mut self, call: Option<&Call<'_>>) {
        let Some(Open { id, depth, is_sampled, profile }) = self.open.pop() else { return };
        if let Some(outer) = self.open.last_mut() {
            outer.profile.merge(&profile);
        }
        let watched = self.watched.entry(id).or_default();
        watched.profile.merge(&profile);
        // The time of an async call after its last record is among its waits.
        if let (Some(call), CallId::Plain(..)) = (call, id) {
            let open_time = latest_end(call, self.plan.view.log()) - call.end;
            watched.profile.unknown_time = watched.profile.unknown_time.saturating_add(open_time);
            watched.sampled =
                (is_sampled && call.cut.is_none()).then(|| (call.function, call.duration()));
        }
        if let Some(slow) = self.open_slow.pop_if(|slow| slow.depth == depth) {
            if let Some(result) = call.and_then(Call::boxed_result) {
                self.details[slow.index].result = Some(result);
            }
            self.update_least_duration();
        }
    }

    /// Keeps a poll, if it is one of a slow call.
    #[inline(never)]
    fn keep_poll(&mut self, call: &Call<'_>) {
        let pending_in = self.pending.after(call);
        let slowest = self.plan.slowest;
        if let Some(slow) = self.open_slow.last().filter(|slow| slow.depth == call.depth)
            && let Some(span) = &slowest[slow.index].span
            && Evidence::keeps_polls(span, slowest.len())
        {
            self.details[slow.index].evidence.add_poll(Poll::new(call, call.end, pending_in));
        }
    }

    /// Keeps a long call, for the slow calls that it is inside.
    #[inline(never)]
    fn keep(&mut self, call: &Call<'_>) {
        let (start, end) = (call.start, latest_end(call, self.plan.view.log()));
        let duration = end - start - call.stalled();
        for slow in
            self.open_slow.iter().rev().take_while(|slow| call.depth - slow.depth <= KEPT_LEVELS)
        {
            let depth = call.depth - slow.depth;
            let is_itself = depth == 0 && self.plan.slowest[slow.index].span.is_none();
            if duration >= slow.least_inner_duration && !is_itself {
                let inner = InnerCall { site: CallSite::of(call), depth, start, end, duration };
                self.details[slow.index].inner_calls.push(inner);
            }
        }
    }
}

impl<'log> Visitor<'log> for Watcher<'_, 'log> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        if self.plan.is_watched[entry.function.get()] {
            self.consider(entry);
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        if call.duration() >= self.least_duration || !call.has_exit_record {
            self.keep(call);
        }
        if self.lookout.may_want(call) || !call.has_exit_record {
            let inside = self.open_slow.iter().map(|slow| slow.index);
            self.lookout.see(call, latest_end(call, self.plan.view.log()), inside);
        }
        if self.is_sampled {
            self.surveyor.exit(call);
            if !self.open_slow.is_empty() && call.poll().is_some() {
                self.keep_poll(call);
            }
        }
        if let Some(innermost) = self.open.last_mut() {
            innermost.profile.add(call);
            if innermost.depth == call.depth {
                self.close(Some(call));
            }
        }
    }

    fn state(&mut self, span: &StateSpan<'log>, callers: Callers<'_>) {
        self.surveyor.state(span, callers);
        for slow in &self.open_slow {
            let (log, duration) = (self.plan.view.log(), self.plan.slowest[slow.index].duration());
            self.details[slow.index].evidence.add_state(log, span, callers, slow.depth, duration);
        }
    }

    fn event(&mut self, event: &Event<'log>, _: Callers<'_>) {
        for slow in &self.open_slow {
            let details = &mut self.details[slow.index];
            details.event_count += 1;
            details.events.push(*event);
            if details.events.len() >= 8 * KEPT_EVENTS {
                details.trim_events();
            }
        }
    }
}

impl<'log> PartVisitor<'log> for Watcher<'_, 'log> {
    fn begin_part(&mut self, time: u64) {
        self.lookout.begin(time);
    }

    fn end_part(&mut self, thread: ThreadIndex, is_whole_thread: bool) {
        self.lookout.end(thread, is_whole_thread);
        self.surveyor.end_part(thread);
        self.pending = PendingCallee::default();
    }

    fn forget_open_calls(&mut self, time: u64, open: Callers<'_>) {
        for entry in open.iter().rev() {
            let inside = self.open_slow.iter().take_while(|slow| slow.depth <= entry.depth);
            self.lookout.sample(&entry, time, inside.map(|slow| slow.index));
        }
        while !self.open.is_empty() {
            self.close(None);
        }
    }
}
