//! Reads the calls that folders have kept, as one log.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use xray_fmt::FunctionId;

use super::reader::{Folders, Period};
use crate::Error;
use crate::log::{Function, FunctionIndex, Input, Log};
use crate::reports::{Account, Dropped, Rank, SlowCall, Statistic, Statistics, Survey, Typical};
use crate::sums::{KEPT_FOR, KeptLog, Root, Summary};
use crate::walk::{Roots, View, ViewFilter};

/// The most logs that are read at once.
const MOST_LOGS: usize = 5000;

/// Some kept calls, with the sums of their time.
#[derive(Debug)]
pub struct KeptCalls {
    summary: Summary,
    log: Log,
    /// For each log, its call and the tasks that this spawned.
    roots: Vec<Vec<Root>>,
    filter: ViewFilter,
    /// How many calls of the period were not read, since there are too many.
    pub left_out: usize,
    /// Why some logs could not be read.
    pub failures: Vec<Error>,
}

impl Folders {
    /// The kept calls of `period`. If only the worst few by some rank are `wanted`, it reads only
    /// the logs that they can be in.
    pub fn kept_calls(
        &self,
        period: &Period,
        filter: &ViewFilter,
        wanted: Option<(usize, Rank)>,
    ) -> Result<KeptCalls, Error> {
        let functions = if wanted.is_some() { filter.functions.clone() } else { Vec::new() };
        let summary = self.summary(period, &ViewFilter { functions, ..ViewFilter::default() })?;
        let (interval, during) = (summary.interval(), &period.during);
        let is_timely = |call: &KeptLog| {
            call.start <= during.end && call.start.saturating_add(call.duration) >= during.start
        };
        let mut calls = Vec::from_iter(interval.kept.iter());
        let mut seen = HashSet::default();
        calls.retain(|call| {
            is_timely(call)
                && summary.shows(call.function)
                && seen.insert((call.folder, call.interval, call.number))
        });
        let medians = Vec::from_iter(interval.functions.iter().map(|sums| sums.durations.median()));
        let is_by_excess = matches!(wanted, Some((_, Rank::Excess)));
        let baseline =
            |call: &KeptLog| if is_by_excess { medians[call.function as usize] } else { 0 };
        calls.sort_by_key(|call| Reverse(call.duration.saturating_sub(baseline(call))));

        let looks_inside = !(filter.within.is_empty()
            && filter.threads.is_empty()
            && filter.arguments.is_empty()
            && filter.events.is_empty()
            && filter.depth.is_none()
            && !filter.recursive_only);
        let enough = wanted.filter(|&(_, rank)| !looks_inside && rank != Rank::SelfTime);
        let left_out = if enough.is_some() { 0 } else { calls.len().saturating_sub(MOST_LOGS) };
        let (mut inputs, mut failures) = (Vec::new(), Vec::new());
        for call in calls {
            if inputs.len() == enough.map_or(MOST_LOGS, |(count, _)| count) {
                break;
            }
            // Each is tried alone, since a crash of the machine can have left it empty.
            let input = Input::open(self.paths[call.folder as usize].join(call.file()));
            match input.and_then(|input| Log::read([input.clone()]).map(|log| (input, log))) {
                Ok((input, log)) if log.sources().len() == 1 => inputs.push((call, input)),
                other => failures.extend(other.err()),
            }
        }
        inputs.sort_by_key(|(call, _)| call.start);
        let roots = inputs.iter().map(|(call, _)| call.roots.clone()).collect();
        let log = Log::read(inputs.into_iter().map(|(_, input)| input))?;
        let functions = if wanted.is_some() { Vec::new() } else { filter.functions.clone() };
        let filter = ViewFilter { functions, from: None, to: None, ..filter.clone() };
        Ok(KeptCalls { summary, log, roots, filter, left_out, failures })
    }
}

impl KeptCalls {
    /// What limits single logs among them.
    pub fn remarks(&self) -> impl Iterator<Item = (&str, &str)> {
        let remarks = self.log.sources().iter().flat_map(|source| {
            let remarks = source.recording.iter().flat_map(|recording| &recording.remarks);
            remarks.map(|remark| (source.name(), remark.as_str()))
        });
        remarks.filter(|(_, remark)| !remark.starts_with(KEPT_FOR))
    }

    /// Their logs, as one.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// The sums of the intervals that they are from.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The calls with all that is inside them, and the tasks that they spawned.
    pub fn view(&self) -> Result<View<'_>, Error> {
        self.log.filter_among(&self.filter, Some(self.roots(usize::MAX, true)))
    }

    /// The `count` slowest of the calls. Each is compared with the median of all its function's
    /// calls in those intervals.
    pub fn slowest(&self, count: usize, rank: Rank) -> Result<Vec<SlowCall<'_>>, Error> {
        let view = self.log.filter_among(&self.filter, Some(self.roots(1, false)))?;
        let usual = self.usual();
        let mut calls = view.slowest_beside(&usual, count, rank)?;
        calls.iter_mut().for_each(|call| compare(call, &usual));
        Ok(calls)
    }

    /// What a report shows of the calls.
    pub(crate) fn survey(&self) -> Result<Survey<'_>, Error> {
        let (view, usual) = (self.view()?, self.usual());
        let mut survey = Survey::beside(&view, &Account::of(&view)?, &usual)?;
        let explained = survey.calls.iter_mut().filter_map(|call| call.explanation.as_deref_mut());
        explained.for_each(|(call, _)| compare(call, &usual));
        Ok(survey)
    }

    /// The count and the median of each function of the logs, by the sums.
    fn usual(&self) -> Account {
        let names = self.summary.log().functions().iter().map(Function::match_key);
        let sums = HashMap::from_iter(names.zip(&self.summary.interval().functions));
        let row = |(index, function): (u32, &Function)| {
            let mut row = sums.get(&function.match_key())?.row(FunctionIndex(index));
            let Statistics { median, dropped: Dropped { threshold, .. }, .. } = &mut row.complete;
            [*median, *threshold] =
                [*median, *threshold].map(|nanos| self.log.clock().ticks(nanos));
            Some(row)
        };
        let rows = (0..).zip(self.log.functions()).filter_map(row);
        Account { rows: rows.collect(), ..Account::default() }
    }

    fn roots(&self, most_of_log: usize, has_insides: bool) -> Roots {
        let roots = self.roots.iter().enumerate().flat_map(|(source, roots)| {
            let roots = roots.iter().take(most_of_log);
            roots
                .filter_map(move |root| Some((source, FunctionId::new(root.function)?, root.start)))
        });
        Roots::new(&self.log, roots, has_insides)
    }
}

/// Makes the median in `usual` the typical duration beside `call`. Its log has only a few other
/// calls, which say where a typical one spends its time unless they are slow too.
fn compare(call: &mut SlowCall<'_>, usual: &Account) {
    let index = usual.rows.binary_search_by_key(&call.site.function, |row| row.function);
    let all = index.ok().map(|index| usual.rows[index].complete).filter(|all| all.count > 1);
    let typical =
        all.map(|all| Typical { duration: all.figure(Statistic::Median), calls: all.count });
    let is_like = |(near, all): (Typical, Typical)| near.duration.value / 4 <= all.duration.value;
    if !call.typical.zip(typical).is_some_and(is_like) {
        call.shares.iter_mut().for_each(|it| (it.typical_time, it.typical_calls) = (0, 0.0));
        call.shares.sort_by_key(|share| Reverse(share.time));
    }
    call.typical = typical;
}
