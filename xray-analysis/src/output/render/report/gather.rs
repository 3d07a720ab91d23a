//! Makes the plain data of a page from a log.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::super::diff;
use super::data::{Change, Changes, Chart, Edge, FlameGraph, Frame, Function, Name, Report};
use super::gather_calls::{Namer, clip};
use crate::log::Log;
use crate::output::json;
use crate::output::text::{Count, Text};
use crate::reports::{
    Account, AccountRow, CpuSide, Diff, DiffRow, Figure, Histogram, StackTree, Statistic, Survey,
};
use crate::sums::Calls;
use crate::walk::View;
use crate::{Error, parallel};

/// No page has room for more frames in a flame graph, or for more edges.
const MOST_ITEMS: usize = 40_000;
const MOST_NOTES: usize = 50;
const TITLED_PROGRAMS: usize = 3;
const DROPPED: &str =
    "The budget dropped it for a time, so its figures are of only some of its calls";

/// All that a page can show of `view`.
pub fn gather(view: &View<'_>) -> Result<Report, Error> {
    let (log, clock, namer) = (view.log(), view.log().clock(), Namer::new(view));
    let account = Account::with_histograms(view)?;
    let survey = Survey::of(view, &account)?;
    let charts = survey.charts.iter().map(|(function, slots)| Chart {
        function: namer.function(*function),
        start: json::time(log, survey.slots.start),
        step: exact_nanos(log, 1 << survey.slots.shift),
        slots: Vec::from_iter(slots.iter().map(|slot| {
            [slot.calls, clock.nanos(slot.sum / slot.calls.max(1)), clock.nanos(slot.max)]
        })),
    });
    Ok(Report {
        facts: facts(view, &account),
        notes: notes(view)?,
        charts: charts.collect(),
        calls: survey.calls.iter().map(|call| namer.call(call)).collect(),
        ..sums(Calls::InView(view), account, &namer)?
    })
}

/// The parts of a page that need no single call. `account` is that of `calls`.
pub(super) fn sums(
    calls: Calls<'_, '_>,
    mut account: Account,
    namer: &Namer<'_>,
) -> Result<Report, Error> {
    let (log, clock) = (calls.log(), calls.log().clock());
    account.rows.sort_by_key(|row| Reverse(row.times.total));
    let (edges, wall) =
        calls.stacks(None).map(|it| (edges(namer, &it), flame_graph(namer, &it)))?;
    let mut flame_graphs = vec![wall];
    if log.has_cpu_times() {
        // Each of these trees takes one core.
        let workers = if let Calls::InView(view) = calls { view.workers() } else { 1 };
        let sides = &mut [CpuSide::On, CpuSide::Off];
        let of_side = |&mut side: &mut CpuSide| calls.stacks(Some(side));
        let of_sides = |sides: &mut [CpuSide]| Vec::from_iter(sides.iter_mut().map(of_side));
        for tree in parallel::map_chunks(sides, workers, of_sides).into_iter().flatten() {
            flame_graphs.push(flame_graph(namer, &tree?));
        }
    }
    let bucket_starts = (0..=Histogram::bucket(u64::MAX)).map(Histogram::start_of);
    Ok(Report {
        title: title(log),
        counts_ticks: clock.frequency == 0,
        unix_nanos: clock.unix_nanos(clock.start),
        bucket_starts: bucket_starts.chain([u64::MAX]).map(|it| exact_nanos(log, it)).collect(),
        functions: account.rows.iter().map(|row| function(namer, row)).collect(),
        edges,
        flame_graphs,
        ..Report::default()
    })
}

fn exact_nanos(log: &Log, ticks: u64) -> f64 {
    log.clock().seconds(ticks) * if log.clock().frequency == 0 { 1.0 } else { 1e9 }
}

/// The names of the programs, or else of the files.
pub fn title(log: &Log) -> String {
    let paths = log.sources().iter().map(|source| {
        source.recording.as_ref().map_or(source.name(), |recording| &recording.program)
    });
    let mut seen = HashSet::default();
    let names = paths.map(|path| path.rsplit('/').next().unwrap_or(path));
    let names = Vec::from_iter(names.filter(|&name| seen.insert(name)));
    let title = Text(&names[..names.len().min(TITLED_PROGRAMS)].join(", ")).to_string();
    clip(match (names.len(), log.sources().len()) {
        (1, logs @ 2..) => format!("{title} ({})", Count(logs as u64, "log")),
        (..=TITLED_PROGRAMS, _) => title,
        (all, _) => format!("{title} and {} more", all - TITLED_PROGRAMS),
    })
}

fn facts(view: &View<'_>, account: &Account) -> Vec<String> {
    let (log, clock) = (view.log(), view.log().clock());
    let mut facts = match log.sources() {
        [source] => Vec::from_iter(
            source.recording.as_ref().map(|recording| clip(Text(&recording.host).to_string())),
        ),
        several => vec![Count(several.len() as u64, "log").to_string()],
    };
    facts.extend(log.wall_clock_label(clock.covered_from));
    facts.push(clock.readable(clock.covered()));
    let calls = account.rows.iter().map(|row| row.complete.count).fold(0, u64::saturating_add);
    let (functions, threads) = (account.rows.len() as u64, view.threads().len() as u64);
    let counts = [(calls, "call"), (functions, "function"), (threads, "thread")];
    facts.extend(counts.map(|(count, noun)| Count(count, noun).to_string()));
    facts
}

fn notes(view: &View<'_>) -> Result<Vec<String>, Error> {
    let notices = view.notices(false);
    let more = notices.len().saturating_sub(MOST_NOTES) as u64;
    let mut notes = Vec::from_iter(notices.into_iter().take(MOST_NOTES).map(clip));
    notes.extend((more > 0).then(|| format!("`xray info` lists {}", Count(more, "more note"))));
    notes.extend(
        view.is_filtered().then(|| "Filters limit this report to a part of the log.".to_owned()),
    );
    notes.extend(view.why_no_calls()?.map(str::to_owned));
    Ok(notes)
}

fn function(namer: &Namer<'_>, row: &AccountRow) -> Function {
    use Statistic::{Count, Max, Median, P90, P99};
    let (function, clock) = (namer.log.function(row.function), namer.log.clock());
    let complete = row.complete.in_nanos(clock);
    let bars = row.histogram.bars();
    let text = |text| Name::from(clip(Text(text).to_string()));
    Function {
        name: namer.function(row.function),
        crate_name: text(function.crate_name().unwrap_or_default()),
        file: text(&function.file),
        line: function.line,
        is_async: row.polling.is_some(),
        why_partial: row.complete.dropped.by_budget.then(|| DROPPED.into()),
        calls: complete.figure(Count),
        total: row.sum(row.times.total).in_nanos(clock),
        own: row.sum(row.times.own).in_nanos(clock),
        cpu: row.cpu().map(|cpu| cpu.in_nanos(clock)),
        spread: [Median, P90, P99, Max].map(|statistic| complete.figure(statistic)),
        mishaps: [
            row.count_of_failures(row.failures.errors),
            row.count_of_failures(row.failures.panics),
            row.sum(row.cancelled()),
            Figure::at_least_if(false, row.cut),
        ],
        histogram: bars.map(|(ticks, count)| (Histogram::bucket(*ticks.start()), count)).collect(),
    }
}

fn flame_graph(namer: &Namer<'_>, tree: &StackTree) -> FlameGraph {
    let nanos = |ticks| namer.log.clock().nanos(ticks);
    let frames = tree.flames(namer.log, MOST_ITEMS).into_iter().map(|flame| Frame {
        depth: flame.depth,
        function: flame.function.map(|function| namer.function(function)),
        width: nanos(flame.width),
        own: nanos(flame.own),
        calls: flame.calls,
    });
    FlameGraph { side: tree.side, width: nanos(tree.width()), frames: frames.collect() }
}

fn edges(namer: &Namer<'_>, tree: &StackTree) -> Vec<Edge> {
    let mut sums = HashMap::<_, (u64, u64)>::default();
    for node in tree.nodes().iter().filter(|node| node.calls + node.cut > 0) {
        if let Some(caller) = node.caller() {
            let sum = sums.entry((tree.nodes()[caller].function, node.function)).or_default();
            *sum = (sum.0.saturating_add(node.times.total), sum.1 + node.calls + node.cut);
        }
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_unstable_by_key(|&(functions, sum)| (Reverse(sum), functions));
    let edges = sums.into_iter().take(MOST_ITEMS).map(|((caller, callee), (time, calls))| {
        let [caller, callee] = [caller, callee].map(|function| namer.function(function));
        Edge { caller, callee, calls, time: namer.log.clock().nanos(time) }
    });
    edges.collect()
}

pub(super) fn changes(views: [&View<'_>; 2], diff: &Diff) -> Changes {
    let namers = views.map(Namer::new);
    let change = |row: &DiffRow| Change {
        names: [0, 1].map(|run| row.functions[run].map(|it| namers[run].function(it))),
        text: diff::change(row, diff.statistic),
        values: row.runs.map(|run| run.figure(diff.statistic)),
        calls: row.runs.map(|run| run.figure(Statistic::Count)),
        cancelled: row.cancelled,
    };
    let mut rows = Vec::from_iter(diff.rows.iter().map(change));
    rows.sort_by_key(|row| Reverse(row.values[0].value.abs_diff(row.values[1].value)));
    let file = |view: &View<'_>| view.log().sources().first().map(|it| Text(it.name()).to_string());
    let statistic = format!("{:?}", diff.statistic).to_lowercase();
    Changes { statistic, files: views.map(|view| file(view).unwrap_or_default()), rows }
}
