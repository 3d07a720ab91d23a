//! Puts what the two passes found together.

use foldhash::HashMap;

use super::profile::Profile;
use super::ranking::{CallId, Candidate, Ranking};
use super::slow_call::{CallSite, SlowCall, Typical};
use super::watch::{self, Details, KEPT_CALLERS, Watched};
use crate::Error;
use crate::log::{FunctionIndex, Log};
use crate::reports::causes::{self, Subject};
use crate::reports::stats::{Bound, Figure};
use crate::walk::View;

/// The duration and id of each sampled call, by function and by whether it is a whole async call.
type Samples = HashMap<(FunctionIndex, bool), Vec<(u64, CallId)>>;

/// Explains each of the slowest calls of `ranking`.
pub(super) fn all<'log>(
    view: &View<'log>,
    ranking: &Ranking,
) -> Result<Vec<SlowCall<'log>>, Error> {
    let (watched, mut details, landmarks) = watch::watch(view, ranking)?;
    let subjects = subjects(view.log(), ranking, &watched, &mut details);
    let causes = causes::find(view, &landmarks, subjects)?;
    let calls = explain(view.log(), ranking, watched, details);
    Ok(calls.into_iter().zip(causes).map(|(call, causes)| SlowCall { causes, ..call }).collect())
}

/// What is known of each slow call, for finding its causes.
fn subjects<'a, 'log>(
    log: &Log,
    ranking: &'a Ranking,
    watched: &HashMap<CallId, Watched>,
    details: &mut [Details<'log>],
) -> Vec<Subject<'a, 'log>> {
    let subject = |(slow, details): (&'a Candidate, &mut Details<'log>)| {
        let span = slow.span.as_deref();
        let source = slow.thread.map(|thread| log.thread(thread).source);
        Subject {
            duration: slow.duration(),
            self_times: watched.get(&slow.id).map(|it| it.profile.self_times()).unwrap_or_default(),
            span,
            source: source.or(span.map(|span| span.source)).unwrap_or_default(),
            calls: ranking.slowest.len(),
            evidence: std::mem::take(&mut details.evidence),
        }
    };
    ranking.slowest.iter().zip(details).map(subject).collect()
}

fn explain<'log>(
    log: &Log,
    ranking: &Ranking,
    mut watched: HashMap<CallId, Watched>,
    details: Vec<Details<'log>>,
) -> Vec<SlowCall<'log>> {
    let mut samples = Samples::default();
    for (&id, call) in &watched {
        if let Some((function, duration)) = call.sampled {
            samples.entry((function, false)).or_default().push((duration, id));
        }
    }
    let mut spans = HashMap::default();
    for span in ranking.async_samples.values().flat_map(|sample| sample.spans.values()) {
        let id = CallId::Async(span.function, span.id);
        samples.entry((span.function, true)).or_default().push((span.since_made(), id));
        spans.insert(id, span);
    }
    spans.extend(ranking.slowest.iter().filter_map(|slow| Some((slow.id, slow.span.as_deref()?))));
    for (id, span) in spans {
        watched.entry(id).or_default().profile.add_waits(span);
    }
    for sample in samples.values_mut() {
        sample.sort_by_key(|&(duration, id)| (duration, id.order()));
    }

    let explain = |(slow, details): (&Candidate, Details<'log>)| {
        let sample = samples.get(&(slow.function, slow.span.is_some())).into_iter().flatten();
        let others: Vec<_> = sample.filter(|(_, id)| *id != slow.id).collect();
        let kept = match slow.span {
            Some(_) => ranking.async_samples.get(&slow.function).map_or(0, |sample| sample.calls),
            None => ranking.counts[slow.function.get()],
        };
        let dropped = ranking.dropped.get(slow.function);
        let (middle, calls) =
            (middle(&others, kept, dropped.calls), kept.saturating_add(dropped.calls));
        let profiles: Vec<&Profile> = middle.iter().map(|(_, id)| &watched[id].profile).collect();
        let sum: u128 = middle.iter().map(|&&(duration, _)| u128::from(duration)).sum();
        let duration = match sum.checked_div(middle.len() as u128) {
            Some(mean) => Some(Figure {
                value: mean as u64,
                bound: if dropped.may_be_more { Bound::AtMost } else { Bound::Exact },
            }),
            None => (dropped.calls > 0)
                .then_some(Figure { value: dropped.threshold, bound: Bound::Below }),
        };
        let typical = duration.map(|duration| Typical { duration, calls });
        let shares =
            watched.get(&slow.id).map(|call| call.profile.shares(&profiles)).unwrap_or_default();
        SlowCall { typical, shares, ..describe(log, slow, details) }
    };
    ranking.slowest.iter().zip(details).map(explain).collect()
}

/// The middle half of a function's calls, in a `sorted` sample of the `kept` ones. Of three, it is
/// the median: one outlier in so few must not pass for typical. If the `dropped` calls reach into
/// the middle, as many of the slowest are left out too; if they reach the median, nothing is left.
fn middle<T>(sorted: &[T], kept: u64, dropped: u64) -> &[T] {
    if dropped >= kept {
        return &[];
    }
    let dropped = sorted.len() * (dropped * 1024 / kept) as usize / 1024;
    let left_out = ((sorted.len() + dropped + 1) / 4).max(dropped);
    &sorted[left_out - dropped..sorted.len() - left_out]
}

fn describe<'log>(log: &Log, slow: &Candidate, details: Details<'log>) -> SlowCall<'log> {
    let &Candidate { function, thread, start, end, stalled, ending, ref span, .. } = slow;
    let Details { first_entry, mut inner_calls, events, event_count, result, meanwhile, .. } =
        details;
    let (_, mut depth, mut callers) = first_entry.unwrap_or_default();
    let mut site = callers.pop().unwrap_or(CallSite { function, arguments: Vec::new() });
    if let Some(span) = span {
        site.arguments.clone_from(&span.arguments);
    }
    if let Some(noted) =
        span.as_ref().filter(|span| span.polls == 0).map(|span| span.noted_callers(log))
    {
        let site =
            |&(function, arguments): &(_, &[_])| CallSite { function, arguments: arguments.into() };
        (depth, callers) = (noted.len(), noted.iter().take(KEPT_CALLERS).rev().map(site).collect());
    }
    inner_calls.sort_by_key(|inner| (inner.start, inner.depth, inner.end));
    SlowCall {
        site,
        thread,
        start,
        end,
        stalled,
        ending,
        result,
        busy_and_polls: span
            .as_ref()
            .map(|span| (Figure::at_least_if(span.lacks_polls, span.busy), span.polls)),
        depth,
        callers,
        typical: None,
        causes: Vec::new(),
        shares: Vec::new(),
        inner_calls,
        events,
        event_count,
        meanwhile: meanwhile.0,
        unlisted_threads: meanwhile.1,
    }
}
