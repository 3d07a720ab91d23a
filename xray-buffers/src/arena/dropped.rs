//! When the budget has had each function unpatched, for logs to say so.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use xray_fmt::{FunctionId, Note};

use super::atomic::AtomicU64;
use super::mapping::Arena;

/// A function that is dropped again this soon counts as never restored. So trials that fail do not
/// push earlier spans out.
const LEAST_RESTORED: Duration = Duration::from_secs(2);

impl Arena {
    /// Says whether the budget has the function with this id unpatched from now on. Returns false
    /// if there is no memory to say it. Only one thread at a time may call this.
    pub fn set_dropped(&self, id: usize, is_dropped: bool) -> bool {
        let Some(drops) = self.parts.dropped.provide(0).and_then(|row| row.get(id)) else {
            return false;
        };
        let ([latest, earlier], now) = (&drops.spans, self.clock().now());
        let [from, until] = load(latest);
        if is_dropped == (from != 0 && until == 0) {
            return true;
        }
        if is_dropped && (from == 0 || now > until + self.clock().ticks_in(LEAST_RESTORED)) {
            earlier[1].store(until, Release);
            earlier[0].store(from, Release);
            latest[0].store(now, Release);
        }
        latest[1].store(if is_dropped { 0 } else { now }, Release);
        drops.changed.store(now, Release);
        self.header().drop_changes.fetch_add(1, Release);
        true
    }

    /// A number that rises whenever [`Arena::dropped`] has something new.
    pub(crate) fn drop_changes(&self) -> u64 {
        self.header().drop_changes.load(Acquire)
    }

    /// A note of each span that is kept, with the time of its function's latest change.
    pub(crate) fn dropped(&self) -> impl Iterator<Item = (Note<'static>, u64)> {
        let all = (0..).zip(self.parts.dropped.row(0).unwrap_or_default());
        let all = all.filter_map(|(id, drops)| {
            Some((FunctionId::new(id)?, drops, drops.changed.load(Acquire)))
        });
        all.filter(|&(.., changed)| changed != 0).flat_map(|(function, drops, changed)| {
            drops.spans.iter().rev().map(load).filter(|&[from, _]| from != 0).map(
                move |[from, until]| {
                    (
                        Note::Dropped { function, from, until: (until >= from).then_some(until) },
                        changed,
                    )
                },
            )
        })
    }
}

fn load(span: &[AtomicU64; 2]) -> [u64; 2] {
    span.each_ref().map(|time| time.load(Acquire))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::Clock;

    #[test]
    fn a_trial_that_fails_leaves_the_function_dropped_since_the_first_time() {
        let arena = Arena::private(Clock::MONOTONIC, 3).unwrap();
        let notes = || Vec::from_iter(arena.dropped().map(|(note, _)| note));
        arena.set_dropped(2, true);
        let dropped = notes();
        assert!(matches!(dropped[..], [Note::Dropped { until: None, .. }]));
        arena.set_dropped(2, false);
        assert!(matches!(notes()[..], [Note::Dropped { until: Some(_), .. }]));
        arena.set_dropped(2, true);
        assert_eq!(
            notes()[0].to_string().split('\t').nth(2),
            dropped[0].to_string().split('\t').nth(2)
        );
        assert!(matches!(notes().last(), Some(Note::Dropped { until: None, .. })));
    }
}
