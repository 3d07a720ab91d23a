//! Sums since a watcher began, in the OpenMetrics text format that Prometheus scrapes.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::output::text::{Text, decimal};
use crate::sums::{FunctionSums, Interval};

/// The bounds of the buckets are 2ⁿ ns and 1.5 × 2ⁿ ns for these n: from 256 ns to 103 s.
const POWERS: std::ops::RangeInclusive<u32> = 8..=36;
const BUCKETS: usize = 2 * (*POWERS.end() - *POWERS.start() + 1) as usize + 1;
const LONGEST_LABEL: usize = 200;

/// The greatest duration in each bucket but the last, in nanoseconds. Each ends a sketch's bucket.
fn bounds() -> impl Iterator<Item = u64> {
    POWERS.flat_map(|power| [(1 << power) - 1, (3 << (power - 1)) - 1])
}

fn bucket(nanos: u64) -> usize {
    bounds().take_while(|&bound| bound < nanos).count()
}

/// The counters of a watcher. Only the first functions to be called get series.
#[derive(Clone, Debug)]
pub struct Metrics {
    functions: BTreeMap<String, Series>,
    most_functions: usize,
    /// The calls of the functions that have no series.
    other_calls: u64,
    losses: BTreeMap<String, u64>,
}

#[derive(Clone, Debug)]
struct Series {
    buckets: [u64; BUCKETS],
    sum: u64,
    errors: u64,
    panics: u64,
    is_partial: bool,
    /// By bucket, the latest kept call: its file, its duration and its start.
    exemplars: BTreeMap<usize, (String, u64, u64)>,
}

impl Metrics {
    /// The series of one function.
    pub const SERIES_OF_FUNCTION: usize = BUCKETS + 5;

    /// At most this many functions get series.
    pub fn new(most_functions: usize) -> Self {
        Self { functions: BTreeMap::new(), most_functions, other_calls: 0, losses: BTreeMap::new() }
    }

    /// Gives series to the functions of `interval` while there is room: first to those whose
    /// worst calls were asked for, and then to those that took the most time.
    pub fn admit(&mut self, interval: &Interval) {
        let mut new = Vec::from_iter(interval.functions.iter().filter(|it| it.has_calls()));
        new.sort_by_cached_key(|sums| (!sums.is_named, !sums.durations.sum));
        // A tenth of the room waits for the former, which may be called later.
        for sums in new {
            let spare = if sums.is_named { 0 } else { self.most_functions / 10 };
            if self.functions.len() + spare < self.most_functions {
                self.functions.entry(label(sums)).or_insert_with(|| {
                    let (sum, errors, panics, is_partial, exemplars) = Default::default();
                    Series { buckets: [0; BUCKETS], sum, errors, panics, is_partial, exemplars }
                });
            }
        }
    }

    /// Counts the calls and the losses of `interval`.
    pub fn add(&mut self, interval: &Interval) {
        for sums in &interval.functions {
            let Some(series) = self.functions.get_mut(&label(sums)) else {
                self.other_calls += sums.durations.count + sums.short_calls;
                continue;
            };
            for (values, count) in sums.durations.bars() {
                series.buckets[bucket(*values.end())] += count;
            }
            series.buckets[bucket(sums.threshold.saturating_sub(1))] += sums.short_calls;
            series.sum = series.sum.saturating_add(sums.durations.sum);
            (series.errors, series.panics) =
                (series.errors + sums.errors, series.panics + sums.panics);
            series.is_partial = sums.is_partial;
        }
        for (cause, records) in &interval.losses {
            *self.losses.entry(cause.clone()).or_default() += records;
        }
    }

    /// Makes the kept calls of `interval`, which has been written to a folder, the exemplars.
    pub fn add_exemplars(&mut self, interval: &Interval) {
        let mut calls = Vec::from_iter(&interval.kept);
        calls.sort_by_key(|call| call.duration);
        for call in calls {
            if let Some(series) =
                self.functions.get_mut(&label(&interval.functions[call.function as usize]))
            {
                series
                    .exemplars
                    .insert(bucket(call.duration), (call.file(), call.duration, call.start));
            }
        }
    }

    /// The exposition. Prometheus's older text format is the same without the exemplars, but for the
    /// names of the counters' families.
    pub fn text(&self, is_open_metrics: bool) -> String {
        let mut text = String::new();
        self.write(&mut text, is_open_metrics).expect("writing to a `String` cannot fail");
        text
    }

    fn write(&self, out: &mut String, is_open_metrics: bool) -> fmt::Result {
        let family = |out: &mut String, name: &str, kind: &str, help: &str| {
            let name = name.strip_suffix("_total").filter(|_| is_open_metrics).unwrap_or(name);
            writeln!(out, "# TYPE {name} {kind}\n# HELP {name} {help}")
        };
        let name = "xray_call_duration_seconds";
        family(out, name, "histogram", "The durations of a function's complete calls.")?;
        for (function, series) in &self.functions {
            let limits = bounds().map(|bound| decimal(bound, 9)).chain(["+Inf".to_owned()]);
            let mut calls = 0;
            for (index, (limit, count)) in limits.zip(series.buckets).enumerate() {
                calls += count;
                write!(out, r#"{name}_bucket{{function="{function}",le="{limit}"}} {calls}"#)?;
                if let Some((file, duration, start)) =
                    series.exemplars.get(&index).filter(|_| is_open_metrics)
                {
                    let (seconds, time) = (decimal(*duration, 9), decimal(start / 1_000_000, 3));
                    write!(out, r#" # {{log="{file}"}} {seconds} {time}"#)?;
                }
                writeln!(out)?;
            }
            writeln!(out, r#"{name}_sum{{function="{function}"}} {}"#, decimal(series.sum, 9))?;
            writeln!(out, r#"{name}_count{{function="{function}"}} {calls}"#)?;
        }
        let name = "xray_call_failures_total";
        family(out, name, "counter", "The calls that returned an error or panicked.")?;
        for (function, series) in &self.functions {
            writeln!(out, r#"{name}{{function="{function}",kind="error"}} {}"#, series.errors)?;
            writeln!(out, r#"{name}{{function="{function}",kind="panic"}} {}"#, series.panics)?;
        }
        let name = "xray_function_partial";
        family(
            out,
            name,
            "gauge",
            "1 if the budget unpatched the function in this interval, so that calls are missing.",
        )?;
        for (function, series) in &self.functions {
            writeln!(out, r#"{name}{{function="{function}"}} {}"#, u8::from(series.is_partial))?;
        }
        let name = "xray_other_calls_total";
        family(out, name, "counter", "The calls of the functions that have no series.")?;
        writeln!(out, "{name} {}", self.other_calls)?;
        let name = "xray_lost_records_total";
        family(out, name, "counter", "The entries, exits and events that were not summed.")?;
        writeln!(out, "{name} {}", self.losses.values().sum::<u64>())?;
        if is_open_metrics { writeln!(out, "# EOF") } else { Ok(()) }
    }
}

/// Functions of one name share their series.
fn label(sums: &FunctionSums) -> String {
    let name = Text(&sums.name[..sums.name.floor_char_boundary(LONGEST_LABEL)]).to_string();
    name.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}
