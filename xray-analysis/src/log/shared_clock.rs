//! Puts several logs on the clock of the one that began first.

use foldhash::HashMap;
use xray_fmt::Moment;

use super::clock::{Clock, Rebase};
use super::source::Source;

/// Tells each source how to move its times, and returns the clock that they are then on.
pub(super) fn share_clock(sources: &mut [Source]) -> Clock {
    // The logs of a run have one clock, so they stay in order whatever the wall clock does.
    let run = |source: &Source| source.recording.as_ref().and_then(|it| it.run.clone());
    let mut runs_began = HashMap::default();
    let mut sources = Vec::from_iter(sources);
    sources.sort_by_cached_key(|source| {
        let began = source.clock.unix_nanos(source.clock.start).unwrap_or(u64::MAX);
        run(source)
            .map_or((began, 0), |run| (*runs_began.entry(run).or_insert(began), source.clock.start))
    });
    let Some(mut shared) = sources.first().map(|first| first.clock.clone()) else {
        return Clock { frequency: 0, start: 0, end: 0, covered_from: 0, wall: None };
    };
    let mut runs = HashMap::default();
    for (index, source) in sources.into_iter().enumerate() {
        let own = &source.clock;
        let rebase = || if index == 0 { None } else { Rebase::between(own, &shared) };
        source.rebase = match run(source) {
            Some(run) => *runs.entry((run, own.frequency)).or_insert_with(rebase),
            None => rebase(),
        };
        shared.start = shared.start.min(source.shared_time(own.start));
        shared.end = shared.end.max(source.shared_time(own.end));
        shared.covered_from = shared.covered_from.min(source.shared_time(own.covered_from));
        if let (Some(shared), Some(own)) = (&mut shared.wall, &own.wall) {
            let moved =
                |&point: &Moment| Moment { ticks: source.shared_time(point.ticks), ..point };
            shared.extend(own.points().iter().map(moved));
        }
    }
    shared
}
