//! When the budget has had each function unpatched, for logs to say so.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use xray_fmt::{FunctionId, Note};

use super::mapping::Arena;

impl Arena {
    /// Says whether the budget has the function with this id unpatched from now on. Returns false
    /// if there is no memory to say it. Only one thread at a time may call this.
    pub fn set_dropped(&self, id: usize, is_dropped: bool) -> bool {
        let Some(span) = self.parts.dropped.provide(0).and_then(|row| row.get(id)) else {
            return false;
        };
        let (from, until) = (span.from.load(Relaxed), span.until.load(Relaxed));
        if is_dropped != (until < from) {
            let edge = if is_dropped { &span.from } else { &span.until };
            edge.store(self.clock().now().max(from.max(until) + 1), Release);
            self.header().drop_changes.fetch_add(1, Release);
        }
        true
    }

    /// A number that rises whenever [`Arena::dropped`] has something new.
    pub(crate) fn drop_changes(&self) -> u64 {
        self.header().drop_changes.load(Acquire)
    }

    /// A note of each function that has been dropped, with the time of its latest change.
    pub(crate) fn dropped(&self) -> impl Iterator<Item = (Note<'static>, u64)> {
        let spans = self.parts.dropped.row(0).unwrap_or_default();
        (0..).zip(spans).filter_map(|(id, span)| {
            let (until, from) = (span.until.load(Acquire), span.from.load(Acquire));
            let function = FunctionId::new(id).filter(|_| from != 0)?;
            let note = Note::Dropped { function, from, until: (until > from).then_some(until) };
            Some((note, from.max(until)))
        })
    }
}
