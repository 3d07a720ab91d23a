//! The calls and events of a log that a report is about, and the ways to walk them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::filter::Selection;
use super::pairing::{Rules, Walk};
use super::parts::{Part, PartVisitor};
use super::states::StateSpan;
use super::visitor::{Call, Callers, Entry, Event, ShortCalls, Visitor};
use crate::log::{BudgetDrop, FunctionIndex, Log, ThreadIndex};
use crate::{Error, parallel};

/// The calls and events of a [`Log`] that a report is about. [`Log::view`] and [`Log::filter`]
/// make one.
#[derive(Clone, Debug)]
pub struct View<'log> {
    log: &'log Log,
    threads: Vec<ThreadIndex>,
    pub(crate) rules: Rules,
    workers: usize,
    parts: OnceLock<Vec<Part<'log>>>,
}

impl Log {
    /// All of the log's calls and events.
    pub fn view(&self) -> View<'_> {
        View::new(self, self.thread_indexes().collect(), Rules::default())
    }
}

impl<'log> View<'log> {
    pub(crate) fn new(log: &'log Log, threads: Vec<ThreadIndex>, rules: Rules) -> Self {
        let view = Self { log, threads, rules, workers: 1, parts: OnceLock::new() };
        Self { workers: parallel::workers_for(view.bytes()), ..view }
    }

    /// A view of all threads with another selection.
    fn of_all_threads(&self, selection: Option<Selection>) -> Self {
        let rules = Rules { selection: selection.map(Arc::new), ..self.rules };
        Self::new(self.log, self.log.thread_indexes().collect(), rules)
    }

    /// The same view of all threads and all time.
    pub(crate) fn widened(&self) -> Self {
        self.of_all_threads(self.rules.selection.as_deref().map(Selection::timeless))
    }

    /// Whether a filter can hide anything.
    pub fn is_filtered(&self) -> bool {
        self.rules.selection.is_some() || self.threads.len() < self.log.threads().len()
    }

    /// Whether reports take each poll of an async function as a call, in place of its whole calls.
    pub fn counts_polls(&self) -> bool {
        self.rules.counts_polls
    }

    /// The stretches for which the budget dropped a function, where they overlap the time and the
    /// processes in view. The functions that a filter hides are among them.
    pub fn budget_drops(&self) -> Vec<BudgetDrop> {
        let window = self.rules.selection.as_deref().map_or(0..=u64::MAX, Selection::window);
        let mut sources = Vec::from_iter(self.threads.iter().map(|&it| self.log.thread(it).source));
        if self.threads.len() == self.log.threads().len() {
            // The budget can have dropped all that a process calls.
            sources = (0..self.log.sources().len()).collect();
        }
        sources.dedup();
        let drops = sources.into_iter().flat_map(|source| &self.log.sources()[source].drops);
        drops.filter(|drop| drop.overlaps(&window)).copied().collect()
    }

    /// Whether the filter of functions lets the calls of `function` pass.
    pub(crate) fn chooses(&self, function: FunctionIndex) -> bool {
        self.rules.selection.as_deref().is_none_or(|selection| selection.chooses(function))
    }

    /// The time that the log covers, within any filter of time.
    pub(crate) fn window(&self) -> Range<u64> {
        let wanted = self.rules.selection.as_deref().map_or(0..=u64::MAX, Selection::window);
        let clock = self.log.clock();
        clock.covered_from.max(*wanted.start())..clock.end.min(*wanted.end())
    }

    pub(crate) fn has_thread(&self, thread: ThreadIndex) -> bool {
        self.threads.binary_search(&thread).is_ok()
    }

    /// Whether a timeline of this view has `span`. Under a filter of calls, that takes a shown call
    /// around it.
    pub(crate) fn shows_state(&self, span: &StateSpan<'_>, is_in_shown_call: bool) -> bool {
        self.rules.selection.as_deref().is_none_or(|selection| {
            is_in_shown_call
                || !selection.limits_calls()
                    && selection.is_timely(span.during.start, span.during.end, 0)
        })
    }

    /// Every call of the log, including those that this view hides.
    pub(crate) fn unfiltered(&self) -> Self {
        if self.is_filtered() { self.of_all_threads(None) } else { self.clone() }
    }

    /// The same view of one thread. An async call can move between threads, so it counts polls.
    pub fn of_thread(&self, thread: ThreadIndex) -> Self {
        Self::new(self.log, vec![thread], Rules { counts_polls: true, ..self.rules.clone() })
    }

    /// The same view, whose reports use this many cores. They give the same results with any
    /// number. The default is what the machine has and the log's size is worth, up to 8.
    pub fn with_cores(self, cores: usize) -> Self {
        Self { workers: cores.max(1), parts: OnceLock::new(), ..self }
    }

    /// The log that this is a view of.
    #[inline]
    pub fn log(&self) -> &'log Log {
        self.log
    }

    /// The threads in view.
    pub fn threads(&self) -> &[ThreadIndex] {
        &self.threads
    }

    /// Shows `visitor` one thread after another, until it has enough.
    pub fn visit(&self, visitor: &mut impl Visitor<'log>) -> Result<(), Error> {
        self.log.progress.begin_pass(self.bytes());
        let mut walks = self.threads.iter().map(|&thread| Walk::new(self.log, thread));
        walks.try_for_each(|mut walk| walk.run(&self.rules, visitor))
    }

    /// Gives `each` every call, thread by thread, in the order in which they ended.
    pub fn calls(&self, each: impl FnMut(&Call<'_>)) -> Result<(), Error> {
        struct Calls<F>(F);
        impl<F: FnMut(&Call<'_>)> Visitor<'_> for Calls<F> {
            #[inline(always)]
            fn exit(&mut self, call: &Call<'_>) {
                self.0(call);
            }
        }
        self.visit(&mut Calls(each))
    }

    /// Gives `each` every event, thread by thread, with the calls that it is inside.
    pub fn events(&self, each: impl FnMut(&Event<'log>, Callers<'_>)) -> Result<(), Error> {
        struct Events<F>(F);
        impl<'log, F: FnMut(&Event<'log>, Callers<'_>)> Visitor<'log> for Events<F> {
            fn event(&mut self, event: &Event<'log>, callers: Callers<'_>) {
                self.0(event, callers);
            }
        }
        self.visit(&mut Events(each))
    }

    /// Whether there is any call in view.
    pub(crate) fn has_calls(&self) -> Result<bool, Error> {
        struct Any(bool);
        impl Visitor<'_> for Any {
            fn enter(&mut self, _: &Entry<'_>) {
                self.0 = true;
            }

            fn short_calls(&mut self, short: &ShortCalls) {
                self.0 |= short.are_shown == Some(true);
            }

            fn has_enough(&self) -> bool {
                self.0
            }
        }
        let mut any = Any(false);
        self.visit(&mut any).map(|()| any.0)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.threads.iter().map(|&thread| self.log.thread(thread).bytes()).sum()
    }

    /// The most complete calls that there can be in view.
    pub(crate) fn most_calls(&self) -> u64 {
        self.threads.iter().map(|&thread| self.log.thread(thread).function_records / 2).sum()
    }

    /// The most visitors that [`View::visit_in_parallel`] uses.
    pub(crate) fn workers(&self) -> usize {
        self.workers
    }

    /// Shares the view among several visitors, of which there is at least one.
    pub(crate) fn visit_in_parallel<V: PartVisitor<'log>>(
        &self,
        start: impl Fn() -> V + Sync,
    ) -> Result<Vec<V>, Error> {
        let parts = match self.parts.get() {
            Some(parts) => parts,
            None => {
                self.log.progress.begin_pass(self.bytes());
                let share = self.bytes().div_ceil(self.workers as u64);
                let parts = Part::all(self.log, &self.threads, &self.rules, share)?;
                self.parts.get_or_init(|| parts)
            }
        };
        self.log.progress.begin_pass(self.bytes());
        parallel::share(parts.iter(), self.workers, start, |visitor, part| {
            part.visit(&self.rules, visitor)
        })
    }
}
