//! A [`crate::ViewFilter`] as it applies to one log.

use std::sync::Arc;

use super::marks::{Marks, Search};
use crate::walk::visitor::{Entry, Event};

#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub(super) functions: Option<Vec<bool>>,
    pub(super) within: Option<Vec<bool>>,
    pub(super) from: u64,
    pub(super) to: u64,
    pub(super) min_duration: u64,
    pub(super) depth: usize,
    pub(super) recursive_only: bool,
    pub(super) search: Search,
    pub(super) marks: Arc<Marks>,
}

impl Selection {
    /// Whether it takes a call's end to tell if it is timely.
    #[inline]
    pub(super) fn limits_ends(&self) -> bool {
        self.from > 0 || self.min_duration > 0
    }

    pub(super) fn limits_calls(&self) -> bool {
        self.functions.is_some()
            || self.within.is_some()
            || self.min_duration > 0
            || self.depth < usize::MAX
            || self.recursive_only
            || !self.search.is_empty()
    }

    /// Whether a call from `start` to `end` is long enough and touches the window.
    #[inline]
    pub(crate) fn is_timely(&self, start: u64, end: u64) -> bool {
        start <= self.to && end >= self.from && end.saturating_sub(start) >= self.min_duration
    }

    /// The same without the limits of time. They apply to a whole async call, not to its polls.
    pub(crate) fn timeless(&self) -> Self {
        Self { from: 0, to: u64::MAX, min_duration: 0, ..self.clone() }
    }

    /// Whether this call and all inside it pass the filters that take in a call's insides.
    #[inline]
    pub(crate) fn opens_scope(&self, entry: &Entry<'_>) -> bool {
        if self.search.is_empty() {
            return self.within.as_ref().is_none_or(|within| within[entry.function.get()]);
        }
        self.marks.wanted.contains(entry)
            || entry.poll().is_some_and(|(call, _)| self.marks.wanted_async.contains(&call))
    }

    /// Whether this call passes the other filters.
    #[inline]
    pub(crate) fn shows(&self, entry: &Entry<'_>) -> bool {
        self.functions.as_ref().is_none_or(|functions| functions[entry.function.get()])
            && entry.depth < self.depth
            && entry.start <= self.to
            && (!self.limits_ends() || self.marks.timely.contains(entry))
            && (!self.recursive_only || self.marks.recursive.contains(entry))
    }

    /// An event goes with the innermost call around it, if there is one.
    pub(crate) fn shows_event(&self, event: &Event<'_>, call_is_shown: Option<bool>) -> bool {
        (self.from..=self.to).contains(&event.time)
            && call_is_shown.unwrap_or_else(|| {
                !self.limits_calls() || self.within.is_none() && self.search.finds(event)
            })
    }
}
