//! A [`crate::ViewFilter`] as it applies to one log.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;
use xray_fmt::{Argument, AsyncCall};

use super::argument::WantedArgument;
use super::marks::{Marks, Search};
use super::roots::Roots;
use crate::log::{FunctionIndex, Log};
use crate::walk::visitor::{Entry, Event};
use crate::walk::work::Work;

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
    pub(super) roots: Option<Arc<Roots>>,
}

impl Selection {
    /// Whether it takes a call's end to tell if it is timely.
    #[inline]
    pub(super) fn limits_ends(&self) -> bool {
        self.from > 0 || self.min_duration > 0
    }

    pub(crate) fn limits_calls(&self) -> bool {
        self.functions.is_some()
            || self.within.is_some()
            || self.min_duration > 0
            || self.depth < usize::MAX
            || self.recursive_only
            || self.roots.is_some()
            || !self.search.is_empty()
    }

    /// Whether a call is long enough and touches the window.
    #[inline]
    pub(crate) fn is_timely(&self, start: u64, end: u64, duration: u64) -> bool {
        start <= self.to && end >= self.from && duration >= self.min_duration
    }

    pub(crate) fn window(&self) -> RangeInclusive<u64> {
        self.from..=self.to
    }

    pub(crate) fn chooses(&self, function: FunctionIndex) -> bool {
        has(&self.functions, function)
    }

    /// The same without the limits of time. They apply to a whole async call, not to its polls.
    pub(crate) fn timeless(&self) -> Self {
        Self { from: 0, to: u64::MAX, min_duration: 0, ..self.clone() }
    }

    /// Whether this call and all inside it pass the filters that take in a call's insides.
    #[inline]
    pub(crate) fn opens_scope(&self, entry: &Entry<'_>) -> bool {
        let is_poll_of = |calls: &HashSet<AsyncCall>| {
            !calls.is_empty() && entry.poll().is_some_and(|(call, _)| calls.contains(&call))
        };
        let is_chosen = match self.search.is_empty() {
            true => has(&self.within, entry.function),
            false => self.marks.wanted.contains(entry) || is_poll_of(&self.marks.wanted_async),
        };
        let spawned = &self.marks.spawned;
        is_chosen || !spawned.is_empty() && spawned.contains(&Work::of(entry))
    }

    /// Whether it takes only some calls, with all their insides.
    pub(super) fn has_scopes(&self) -> bool {
        self.within.is_some() || !self.search.is_empty()
    }

    /// Whether this call passes the other filters.
    #[inline]
    pub(crate) fn shows(&self, entry: &Entry<'_>) -> bool {
        has(&self.functions, entry.function)
            && entry.depth < self.depth
            && entry.start <= self.to
            && (!self.limits_ends() || self.marks.timely.contains(entry))
            && (!self.recursive_only || self.marks.recursive.contains(entry))
            && self.roots.as_ref().is_none_or(|roots| roots.shows(entry))
    }

    /// Whether the calls of `function` that a threshold dropped `during` some time pass; or `None`
    /// if that depends on their callers, arguments or times.
    pub(crate) fn shows_short(
        &self,
        function: FunctionIndex,
        threshold: u64,
        during: &RangeInclusive<u64>,
    ) -> Option<bool> {
        let (first, last) = (*during.start(), *during.end());
        let may_be_timely =
            self.is_timely(first.saturating_sub(threshold), last, threshold.saturating_sub(1));
        if !has(&self.functions, function) || !may_be_timely {
            return Some(false);
        }
        let is_anywhere =
            has(&self.within, function) && self.depth == usize::MAX && !self.recursive_only;
        (is_anywhere && self.search.is_empty() && self.is_timely(last, first, 0)).then_some(true)
    }

    /// [`Selection::opens_scope`] for an async call of which the log has only a note.
    pub(crate) fn noted_opens_scope(
        &self,
        log: &Log,
        function: FunctionIndex,
        call: AsyncCall,
        arguments: &[Argument],
    ) -> bool {
        let is_wanted =
            |wanted: &WantedArgument| wanted.is_among(arguments, log.function(function));
        let is_found = self.search.is_empty() || self.search.arguments.iter().any(is_wanted);
        has(&self.within, function) && is_found
            || self.marks.wanted_async.contains(&call)
            || self.marks.spawned.contains(&Work::Task(call))
    }

    /// [`Selection::shows`] for such a call.
    pub(crate) fn shows_noted(&self, function: FunctionIndex, depth: usize) -> bool {
        has(&self.functions, function)
            && depth < self.depth
            && !self.recursive_only
            && self.roots.is_none()
    }

    /// An event goes with the innermost call around it, if there is one.
    pub(crate) fn shows_event(&self, event: &Event<'_>, call_is_shown: Option<bool>) -> bool {
        (self.from..=self.to).contains(&event.time)
            && call_is_shown.unwrap_or_else(|| {
                !self.limits_calls() || self.within.is_none() && self.search.finds(event)
            })
    }
}

/// Whether `function` is among those chosen. With no choice, all are.
#[inline(always)]
fn has(chosen: &Option<Vec<bool>>, function: FunctionIndex) -> bool {
    chosen.as_ref().is_none_or(|chosen| chosen[function.get()])
}
