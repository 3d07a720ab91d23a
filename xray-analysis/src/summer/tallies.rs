//! The visitor that sums the calls of the open interval.

use super::tree::{LiveTree, MOST_STACKS};
use super::worst::{Candidate, Subject, Worst};
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::reports::BriefSleeps;
use crate::sums::{FunctionSums, Interval, Merger};
use crate::walk::{
    AsyncSpan, Call, Callers, Cancellation, Entry, LiveLinker, LivePolls, LiveThread, LiveVisitor,
    Role, Roles, ShortCalls, StateSpan, Visitor,
};

/// With fewer calls in the open interval, a function goes by its median in an earlier one.
const LEAST_FOR_MEDIAN: u64 = 8;

/// Turns ticks into nanoseconds without dividing.
#[derive(Clone, Copy)]
struct Nanos(u64);

impl Nanos {
    const FRACTION_BITS: u32 = 40;

    #[inline(always)]
    fn of(self, ticks: u64) -> u64 {
        let half = 1 << (Self::FRACTION_BITS - 1);
        ((u128::from(ticks) * u128::from(self.0) + half) >> Self::FRACTION_BITS) as u64
    }
}

#[derive(Default)]
struct Tally {
    /// Most functions of a large program are not called.
    sums: Option<Box<FunctionSums>>,
    /// How many of its calls are open on the current thread.
    open: u32,
    /// In nanoseconds.
    earlier_median: Option<u64>,
}

/// The sums of the open interval, and its worst calls.
pub(super) struct Sums {
    functions: Vec<Tally>,
    tree: LiveTree,
    nanos: Nanos,
    pub(super) worst: Worst,
}

pub(super) struct Tallies {
    pub(super) sums: Sums,
    roles: Roles,
    linker: LiveLinker,
    /// By the index of their thread.
    polls: Vec<LivePolls>,
    /// The current thread, its serial, and the functions and stacks of its open calls.
    thread: ThreadIndex,
    serial: u64,
    open: Vec<(FunctionIndex, u32)>,
    function_sleeps: BriefSleeps<FunctionIndex>,
    stack_sleeps: BriefSleeps<u32>,
}

impl Sums {
    #[inline(always)]
    pub(super) fn of(&mut self, function: FunctionIndex) -> &mut FunctionSums {
        self.functions[function.get()].sums.get_or_insert_default()
    }

    /// A copy of the sums of each function that has any, with its name and in nanoseconds.
    pub(super) fn copies(&self, log: &Log) -> impl Iterator<Item = (FunctionIndex, FunctionSums)> {
        let functions = (0..).map(FunctionIndex).zip(&self.functions);
        functions.filter_map(|(function, tally)| {
            let mut sums = tally.sums.as_deref()?.clone().named(log.function(function));
            sums.convert(log.has_cpu_times(), |ticks| log.clock().nanos(ticks));
            sums.is_named = self.worst.names(function);
            Some((function, sums))
        })
    }

    /// The worst calls, and the median of each function in nanoseconds.
    pub(super) fn worst_and_medians(&mut self) -> (&mut Worst, impl Fn(FunctionIndex) -> u64) {
        (&mut self.worst, |function: FunctionIndex| {
            self.functions[function.get()].median().unwrap_or(0)
        })
    }

    fn add_async(&mut self, span: &AsyncSpan) {
        let (&AsyncSpan { function, id, end, .. }, nanos) = (span, self.nanos);
        self.of(function).add_async(span, |ticks| nanos.of(ticks));
        if let Some(number) = span.position.stack {
            let stack = self.tree.get(number);
            stack.add_async(span);
            if let caller @ 1.. = stack.caller {
                self.tree.get(caller).awaited += span.awaited_by_caller;
            }
        }
        let (duration, result) = (span.since_made(), span.result.as_deref());
        if self.worst.wants(function, duration, span.cut().is_some(), result) {
            self.worst.offer(function, duration, result, || {
                let (subject, start) =
                    (Subject::Async(id, span.arguments.clone()), span.start - span.queued());
                Candidate { function, subject, start, end, duration, excerpt: None }
            });
        }
    }
}

impl Tally {
    fn median(&self) -> Option<u64> {
        let durations = self.sums.as_ref().map(|sums| &sums.durations).filter(|it| it.count > 0);
        let is_sure = |count| count >= LEAST_FOR_MEDIAN || self.earlier_median.is_none();
        durations.filter(|it| is_sure(it.count)).map(|it| it.median()).or(self.earlier_median)
    }
}

impl Tallies {
    pub(super) fn new(log: &Log, worst: Worst) -> Self {
        let nanos = Nanos(log.clock().nanos(1 << Nanos::FRACTION_BITS));
        Self {
            sums: Sums { functions: Vec::new(), tree: LiveTree::default(), nanos, worst },
            roles: Roles::of(&log.view()),
            linker: LiveLinker::default(),
            polls: Vec::new(),
            thread: ThreadIndex(0),
            serial: 0,
            open: Vec::new(),
            function_sleeps: BriefSleeps::new(log),
            stack_sleeps: BriefSleeps::new(log),
        }
    }

    /// Makes room for the functions that `log` now has.
    pub(super) fn grow(&mut self, log: &Log) {
        self.sums.functions.resize_with(log.functions().len(), Tally::default);
        self.sums.worst.grow(log.functions().len());
    }

    /// Sums the async calls that have ended.
    pub(super) fn link(&mut self) {
        self.linker.link(|span| self.sums.add_async(span));
    }

    /// See [`LiveLinker::age`].
    pub(super) fn age(&mut self) {
        self.linker.age();
        self.link();
    }

    /// Sums the async calls that still wait when the log ends.
    pub(super) fn end(&mut self, time: u64) {
        self.linker.end(time, |span| self.sums.add_async(span));
    }

    /// Ends the interval. `rest` has its notes and its kept calls, with the functions' indexes in `log`.
    pub(super) fn take(&mut self, log: &Log, mut rest: Interval) -> Interval {
        let Self { sums, linker, function_sleeps, stack_sleeps, .. } = self;
        for (function, sleeps) in std::mem::replace(function_sleeps, BriefSleeps::new(log)).finish()
        {
            sums.of(function).add_brief_sleeps(sleeps, log.function(function).is_async);
        }
        for (number, sleeps) in std::mem::replace(stack_sleeps, BriefSleeps::new(log)).finish() {
            sums.tree.get(number).on_thread.add(0, Some(sleeps));
        }
        let tree = std::mem::take(&mut sums.tree);
        linker.renumber_stacks(|number| sums.tree.adopt(&tree, number));
        if tree.has_overflowed {
            rest.remark(&format!(
                "an interval had over {MOST_STACKS} stacks; the further ones lack their outer callers"
            ));
        }
        rest.stacks = tree.into_stacks();

        let (nanos, is_sampled) = (|ticks| log.clock().nanos(ticks), log.has_cpu_times());
        rest.stacks.iter_mut().for_each(|stack| stack.convert(is_sampled, nanos));
        let stacks = rest.stacks.iter().map(|stack| stack.function);
        stacks
            .chain(rest.kept.iter().map(|call| call.function))
            .for_each(|it| _ = sums.of(FunctionIndex(it)));
        let mut indexes = vec![0; sums.functions.len()];
        for (function, copy) in sums.copies(log) {
            indexes[function.get()] = rest.functions.len() as u32;
            rest.functions.push(copy);
        }
        for tally in &mut sums.functions {
            (tally.earlier_median, tally.sums) = (tally.median(), None);
        }
        let stacks = rest.stacks.iter_mut().map(|stack| &mut stack.function);
        for function in stacks.chain(rest.kept.iter_mut().map(|call| &mut call.function)) {
            *function = indexes[*function as usize];
        }
        let mut merger = Merger::default();
        merger.add(rest);
        merger.keep_the_worst();
        merger.finish()
    }

    #[inline(always)]
    fn stack_of(&mut self, function: FunctionIndex) -> u32 {
        self.sums.tree.number(self.open.last().map_or(0, |caller| caller.1), function)
    }

    #[inline(always)]
    fn push(&mut self, function: FunctionIndex) {
        let stack = self.stack_of(function);
        self.open.push((function, stack));
        self.sums.functions[function.get()].open += 1;
    }
}

impl Visitor<'_> for Tallies {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        self.push(entry.function);
        if self.roles.is_whole(entry.function) {
            self.polls[self.thread.get()].visitor().enter(entry);
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let Some((function, stack)) = self.open.pop() else { return };
        let (sums, role, duration) = (&mut self.sums, self.roles.of_call(call), call.duration());
        let open = &mut sums.functions[function.get()].open;
        *open -= 1;
        let (is_recursive, nanos) = (*open > 0, sums.nanos);
        sums.tree.get(stack).add_call(call, role);
        if self.function_sleeps.could_hold_one(duration) {
            if !is_recursive {
                self.function_sleeps.add_call(function, call.start..call.end, duration);
            }
            if self.stack_sleeps.could_hold_one(call.times.outside_callees()) {
                self.stack_sleeps.add_call(
                    stack,
                    call.start..call.end,
                    call.times.outside_callees(),
                );
            }
        }
        if role == Role::Poll {
            let polls = &mut self.polls[self.thread.get()];
            polls.visitor().exit(call);
            return polls.pass_on(stack, &mut self.linker);
        }
        sums.of(function).add_call(call, role, is_recursive, |ticks| nanos.of(ticks));
        if sums.worst.wants(function, duration, role == Role::Cut, call.result()) {
            let (serial, start, end) = (self.serial, call.start, call.end);
            sums.worst.offer(function, duration, call.result(), || {
                let subject = Subject::Plain(serial);
                Candidate { function, subject, start, end, duration, excerpt: None }
            });
        }
    }

    fn cancel(&mut self, cancellation: &Cancellation, callers: Callers<'_>) {
        let stack = self.stack_of(cancellation.function);
        let polls = &mut self.polls[self.thread.get()];
        polls.visitor().cancel(cancellation, callers);
        polls.pass_on(stack, &mut self.linker);
    }

    fn short_calls(&mut self, short: &ShortCalls) {
        self.linker.lacks_only_young_polls = true;
        self.sums.of(short.function).add_short(short.calls, short.threshold);
    }

    fn state(&mut self, span: &StateSpan<'_>, _: Callers<'_>) {
        self.function_sleeps.add_span(span);
        self.stack_sleeps.add_span(span);
    }
}

impl LiveVisitor for Tallies {
    fn resume(&mut self, thread: &LiveThread, open: Callers<'_>) {
        (self.thread, self.serial) = (thread.index, thread.serial);
        self.polls.resize_with(self.polls.len().max(thread.index.get() + 1), LivePolls::default);
        open.iter().for_each(|entry| self.push(entry.function));
    }

    fn pause(&mut self) {
        self.open.drain(..).for_each(|(function, _)| self.sums.functions[function.get()].open = 0);
        self.function_sleeps.end_part(self.thread, true);
        self.stack_sleeps.end_part(self.thread, true);
    }
}
