//! Makes the same reports of an [`Interval`] as of a log.

use xray_fmt::{Framer, FunctionId, Header, Moment, Note};

use super::interval::{FunctionSums, Interval, StackSums};
use crate::Error;
use crate::log::{FunctionIndex, Log};
use crate::reports::{
    Account, AccountRow, CpuSide, CrateRow, Diff, Dropped, GrowingTree, Histogram, Polling,
    StackTree, Statistic,
};
use crate::walk::{Failures, Times, View, ViewFilter, chosen_functions};

/// The sums of an interval, under a filter.
#[derive(Debug)]
pub struct Summary {
    interval: Interval,
    log: Log,
    functions: Option<Vec<bool>>,
    within: Option<Vec<bool>>,
    depth: Option<usize>,
}

/// What the reports that only sum calls can be made of.
#[derive(Clone, Copy, Debug)]
pub enum Calls<'view, 'log> {
    /// A log's calls.
    InView(&'view View<'log>),
    /// Calls that have been summed already.
    Summed(&'log Summary),
}

impl Summary {
    /// The times of `filter` are not applied: they choose the intervals that are merged into this.
    pub fn new(interval: Interval, filter: &ViewFilter) -> Result<Self, Error> {
        let flags = [
            ("--thread", !filter.threads.is_empty()),
            ("--min-duration", filter.min_duration.is_some()),
            ("--arg", !filter.arguments.is_empty()),
            ("--event", !filter.events.is_empty()),
            ("--recursive-calls-only", filter.recursive_only),
            ("--polls", filter.polls),
        ];
        if let Some((flag, _)) = flags.into_iter().find(|(_, is_given)| *is_given) {
            return Err(Error::NotInSums { flag });
        }
        let log = Log::from_bytes(catalog(&interval))?;
        let functions = chosen_functions(&log, &filter.functions)?;
        let within = chosen_functions(&log, &filter.within)?;
        Ok(Self { interval, log, functions, within, depth: filter.depth })
    }

    /// A log with no records, which has the functions and the notices. Its ticks are nanoseconds.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// The sums, whatever the filter.
    pub fn interval(&self) -> &Interval {
        &self.interval
    }

    /// Whether a filter can hide anything.
    pub fn is_filtered(&self) -> bool {
        self.functions.is_some() || self.within.is_some() || self.depth.is_some()
    }

    pub(crate) fn shows(&self, function: u32) -> bool {
        self.functions.as_ref().is_none_or(|chosen| chosen[function as usize])
    }

    /// Percentiles are within 1%. Each row has its histogram.
    pub fn account(&self) -> Result<Account, Error> {
        if self.within.is_some() || self.depth.is_some() {
            return Err(Error::NotInSums { flag: "--within or --depth" });
        }
        let functions = (0..).zip(&self.interval.functions);
        let functions = functions.filter(|(index, sums)| self.shows(*index) && sums.has_calls());
        let row = |(index, sums): (u32, &FunctionSums)| {
            let bars = sums.durations.bars().map(|(values, count)| (*values.start(), count));
            AccountRow { histogram: Histogram::of_counts(bars), ..sums.row(FunctionIndex(index)) }
        };
        Ok(Account { rows: functions.map(row).collect(), ..Account::default() })
    }

    fn stacks(&self, side: Option<CpuSide>) -> Result<StackTree, Error> {
        if side.is_some() && !self.interval.has_cpu_times {
            return Err(Error::NoCpuTimes);
        }
        let stacks = &self.interval.stacks;
        let caller_of = |stack: &StackSums| (stack.caller as usize).checked_sub(1);
        let (mut scopes, mut is_shown) = (Vec::<(usize, bool)>::new(), Vec::new());
        for stack in stacks {
            let (above, is_inside) = caller_of(stack).map_or((0, false), |caller| scopes[caller]);
            let is_inside =
                is_inside || self.within.as_ref().is_none_or(|it| it[stack.function as usize]);
            scopes.push((above + 1, is_inside));
            let is_shallow = self.depth.is_none_or(|depth| above < depth);
            is_shown.push(is_inside && is_shallow && self.shows(stack.function));
        }
        let mut is_needed = is_shown.clone();
        for (index, stack) in stacks.iter().enumerate().rev() {
            if let Some(caller) = caller_of(stack) {
                is_needed[caller] |= is_needed[index];
            }
        }
        let (mut tree, mut nodes) = (GrowingTree::default(), vec![0; stacks.len()]);
        for (index, stack) in stacks.iter().enumerate().filter(|&(index, _)| is_needed[index]) {
            let caller = caller_of(stack).map(|caller| nodes[caller]);
            nodes[index] = tree.node(caller, FunctionIndex(stack.function));
            if is_shown[index] {
                stack.add_to(&mut tree, nodes[index], side);
            }
        }
        let mut tree = StackTree { side, ..tree.finish() };
        for (index, sums) in (0..).zip(&self.interval.functions) {
            if sums.is_partial || sums.short_calls > 0 && self.shows(index) {
                tree.dropped.set(FunctionIndex(index), sums.dropped());
            }
        }
        Ok(tree)
    }
}

impl<'log> Calls<'_, 'log> {
    /// The log that names their functions.
    pub fn log(self) -> &'log Log {
        match self {
            Self::InView(view) => view.log(),
            Self::Summed(summary) => summary.log(),
        }
    }

    /// Their counts and latencies by function.
    pub fn account(self) -> Result<Account, Error> {
        match self {
            Self::InView(view) => Account::of(view),
            Self::Summed(summary) => summary.account(),
        }
    }

    /// Their sums by crate, in the order of names.
    pub fn crates(self) -> Result<Vec<CrateRow<'log>>, Error> {
        match self {
            Self::InView(view) => CrateRow::all(view),
            Self::Summed(summary) => CrateRow::of_stacks(
                summary.log(),
                |side| summary.stacks(side),
                |function| summary.shows(function.0),
            ),
        }
    }

    /// Compares `statistic` of each function's complete calls with that of those in `later`.
    pub fn diff(self, later: Self, statistic: Statistic) -> Result<Diff, Error> {
        let run = |calls: Self| {
            let drops = match calls {
                Self::InView(view) => view.budget_drops(),
                Self::Summed(summary) => summary.log().view().budget_drops(),
            };
            calls.account().map(|account| (calls.log(), account, drops))
        };
        Ok(Diff::of_accounts([run(self)?, run(later)?], statistic))
    }

    /// Their stacks, with all of their time or that on one `side` of the CPU.
    pub fn stacks(self, side: Option<CpuSide>) -> Result<StackTree, Error> {
        match (self, side) {
            (Self::InView(view), None) => StackTree::of(view),
            (Self::InView(view), Some(side)) => StackTree::of_cpu(view, side),
            (Self::Summed(summary), side) => summary.stacks(side),
        }
    }
}

impl FunctionSums {
    pub(crate) fn dropped(&self) -> Dropped {
        let (calls, threshold, by_budget) = (self.short_calls, self.threshold, self.is_partial);
        Dropped { calls, threshold, by_budget, may_be_more: false }
    }

    pub(crate) fn row(&self, function: FunctionIndex) -> AccountRow {
        let Self { cut, errors, panics, polls, lacking_polls, cancelled, .. } = *self;
        let polling = || Polling {
            busy: self.busy.statistics(self.dropped()),
            busy_time: self.on_thread.total,
            polls,
            lacking_polls,
            cancelled,
        };
        // The levels of an async recursion can wait at the same time, and that counts once.
        let own = if self.is_async { self.times.own.min(self.times.total) } else { self.times.own };
        AccountRow {
            complete: self.durations.statistics(self.dropped()),
            cut,
            failures: Failures { errors, panics },
            times: Times { own, ..self.times.get() },
            on_thread: self.on_thread.total,
            states: self.on_thread.states(),
            perhaps_off_cpu: self.perhaps_off_cpu,
            polling: (self.is_async && (polls > 0 || cancelled > 0)).then(|| Box::new(polling())),
            ..AccountRow::new(function)
        }
    }
}

impl StackSums {
    fn add_to(&self, tree: &mut GrowingTree, node: u32, side: Option<CpuSide>) {
        let (time, states) = (self.on_thread.total, self.on_thread.states());
        let states = states.at_most(time);
        let part = |own| Times { total: 0, own, unknown: states.unknown };
        match side {
            None => tree.add(node, self.calls, self.cut, self.times.get()),
            Some(CpuSide::On) => return tree.add(node, 0, 0, part(states.on_cpu(time))),
            Some(CpuSide::Off) => {
                tree.add(node, 0, 0, part(states.off_cpu()));
                tree.add(node, 0, 0, Times { total: 0, ..self.between_polls.get() });
            }
        }
        tree.add_awaited(node, self.awaited);
    }
}

/// A log of the interval's functions and notes, whose ticks are nanoseconds since 1970.
fn catalog(interval: &Interval) -> Vec<u8> {
    let moment = |nanos| Moment { ticks: nanos, unix_nanos: nanos };
    let program = interval.programs.first();
    let (host, program) = program.map_or(("", ""), |it| (it.host.as_str(), it.path.as_str()));
    let mut log = Framer::default();
    log.begin_log(&Header::new(1_000_000_000), 0);
    log.log_note(Note::Log { start: moment(interval.start), host, program });
    for (id, sums) in (1..).map_while(FunctionId::new).zip(&interval.functions) {
        let &FunctionSums { is_async, line, ref file, ref name, .. } = sums;
        log.log_note(Note::Function { id, is_async, arguments: "", line, file, name });
        sums.noted_crate.as_ref().inspect(|name| log.log_note(Note::Crate { function: id, name }));
        if sums.is_partial {
            log.log_note(Note::Dropped { function: id, from: interval.start, until: None });
        }
    }
    if interval.has_cpu_times {
        log.log_note(Note::Sampled(0));
    }
    interval.remarks.iter().for_each(|remark| log.log_note(Note::Remark(remark)));
    for (cause, &records) in &interval.losses {
        cause.parse().into_iter().for_each(|cause| log.log_note(Note::Loss { cause, records }));
    }
    log.log_note(Note::End(moment(interval.end)));
    log.into_bytes()
}
