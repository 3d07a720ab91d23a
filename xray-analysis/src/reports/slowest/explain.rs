//! Puts what the two passes found together.

use foldhash::HashMap;

use super::profile::Profile;
use super::ranking::{CallId, Candidate, Ranking};
use super::slow_call::{CallSite, SlowCall, Typical};
use super::watch::{Details, Watched};
use crate::log::FunctionIndex;

/// The duration and id of each sampled call, by function and by whether it is a whole async call.
type Samples = HashMap<(FunctionIndex, bool), Vec<(u64, CallId)>>;

pub(super) fn explain<'log>(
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
        samples.entry((span.function, true)).or_default().push((span.elapsed(), id));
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
        let middle = middle_half(&others);
        let profiles: Vec<&Profile> = middle.iter().map(|(_, id)| &watched[id].profile).collect();
        let calls = match slow.span {
            Some(_) => ranking.async_samples.get(&slow.function).map_or(0, |sample| sample.calls),
            None => ranking.counts[slow.function.get()],
        };
        let sum: u128 = middle.iter().map(|&&(duration, _)| u128::from(duration)).sum();
        let typical = sum
            .checked_div(middle.len() as u128)
            .map(|mean| Typical { duration: mean as u64, calls });
        let shares =
            watched.get(&slow.id).map(|call| call.profile.shares(&profiles)).unwrap_or_default();
        SlowCall { typical, shares, ..describe(slow, details) }
    };
    ranking.slowest.iter().zip(details).map(explain).collect()
}

/// Of three, it is the median: one outlier in so few must not pass for typical.
fn middle_half<T>(sorted: &[T]) -> &[T] {
    let quarter = (sorted.len() + 1) / 4;
    &sorted[quarter..sorted.len() - quarter]
}

fn describe<'log>(slow: &Candidate, details: Details<'log>) -> SlowCall<'log> {
    let &Candidate { function, thread, start, end, ending, ref span, .. } = slow;
    let Details { first_entry, mut inner_calls, events, event_count, meanwhile } = details;
    let (_, depth, mut callers) = first_entry.unwrap_or_default();
    inner_calls.sort_by_key(|inner| (inner.start, inner.depth, inner.end));
    SlowCall {
        site: callers.pop().unwrap_or(CallSite { function, arguments: Vec::new() }),
        thread,
        start,
        end,
        ending,
        busy_and_polls: span.as_ref().map(|span| (span.busy, span.polls)),
        depth,
        callers,
        typical: None,
        shares: Vec::new(),
        inner_calls,
        events,
        event_count,
        meanwhile,
    }
}
