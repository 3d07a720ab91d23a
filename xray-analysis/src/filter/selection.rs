//! A [`Filter`] as it applies to one log.

use std::sync::Arc;

use memchr::memmem::Finder;

use super::argument::WantedArgument;
use super::marks::{Marks, Search};
use super::{Filter, pattern};
use crate::{Entry, Error, Event, Log, View};

#[derive(Clone, Debug)]
pub(crate) struct Selection {
    functions: Option<Vec<bool>>,
    pub(super) within: Option<Vec<bool>>,
    from: u64,
    to: u64,
    min_duration: u64,
    depth: usize,
    pub(super) recursive_only: bool,
    pub(super) search: Search,
    marks: Arc<Marks>,
}

impl Log {
    /// The calls and events that pass `filter`. Some filters take a pass over the log.
    pub fn filter(&self, filter: &Filter) -> Result<View<'_>, Error> {
        let clock = self.clock();
        let argument = |text: &String| {
            WantedArgument::parse(text).ok_or_else(|| Error::NotAnArgument { text: text.clone() })
        };
        let mut selection = Selection {
            functions: pattern::functions(self, &filter.functions)?,
            within: pattern::functions(self, &filter.within)?,
            from: filter.from.map_or(Ok(0), |when| when.time(clock))?,
            to: filter.to.map_or(Ok(u64::MAX), |when| when.time(clock))?,
            min_duration: filter.min_duration.map_or(0, |least| clock.ticks_in(least)),
            depth: filter.depth.unwrap_or(usize::MAX),
            recursive_only: filter.recursive_only,
            search: Search {
                arguments: filter.arguments.iter().map(argument).collect::<Result<_, _>>()?,
                events: filter.events.iter().map(|text| Finder::new(text).into_owned()).collect(),
            },
            marks: Arc::default(),
        };
        if selection.from > selection.to {
            return Err(Error::EmptyWindow);
        }
        let view = View::new(self, pattern::threads(self, &filter.threads)?, filter.deduce_exits);
        if selection.limits_ends() || selection.recursive_only || !selection.search.is_empty() {
            selection.marks = Arc::new(Marks::find(&view, &selection)?);
        }
        let limits_time = selection.from > 0 || selection.to < u64::MAX;
        Ok(if limits_time || selection.limits_calls() { view.selecting(selection) } else { view })
    }
}

impl Selection {
    /// Whether it takes a call's end to tell if it is timely.
    #[inline]
    pub(super) fn limits_ends(&self) -> bool {
        self.from > 0 || self.min_duration > 0
    }

    fn limits_calls(&self) -> bool {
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
