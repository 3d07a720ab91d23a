//! The figures of one interval.

use anyhow::{Context, Result};
use xray_analysis::{Account, AccountRow, Clock, Figure, Log, Statistic};

pub struct Sample {
    pub program: String,
    pub clock: Clock,
    /// In ticks.
    pub length: u64,
    /// The part of the interval's records that the buffers still had.
    pub kept: f64,
    pub notices: Vec<String>,
    pub rows: Vec<Row>,
}

/// Times are in ticks. Counts and totals are scaled up to the whole interval. Async calls are
/// whole.
pub struct Row {
    pub name: String,
    pub is_async: bool,
    pub calls_per_second: Figure,
    pub total_time: Figure,
    pub self_time: Figure,
    pub median: Figure,
    pub p99: Figure,
}

impl Sample {
    pub fn of(log: Vec<u8>) -> Result<Self> {
        let log = Log::from_bytes(log)?;
        let source = &log.sources()[0];
        let recording = source.recording.as_ref().context("the program sent no log of its own")?;
        let length = recording.end.map_or(0, |end| end.ticks.saturating_sub(recording.start.ticks));
        let records: u64 = log.threads().iter().map(|it| it.function_records + it.events).sum();
        let lost: u64 = recording.losses.values().sum();
        let kept = if records == 0 { 1.0 } else { records as f64 / (records + lost) as f64 };

        let row = |row: AccountRow| {
            let (function, calls) = (log.function(row.function), row.complete);
            let scaled = |time: u64| (time as f64 / kept) as u64;
            // A call that began before the interval brings its earlier time along. Async calls
            // overlap, so only the others are bounded by the number of threads.
            let threads = if function.is_async { u64::MAX } else { log.threads().len() as u64 };
            let per_second = calls.count as f64 / kept / log.clock().seconds(length.max(1));
            Row {
                name: function.name.clone(),
                is_async: function.is_async,
                calls_per_second: Figure {
                    value: per_second.round() as u64,
                    ..calls.figure(Statistic::Count)
                },
                total_time: row.sum(scaled(row.times.total).min(length.saturating_mul(threads))),
                self_time: row.sum(scaled(row.times.own)),
                median: calls.figure(Statistic::Median),
                p99: calls.figure(Statistic::P99),
            }
        };
        Ok(Self {
            program: recording.program.clone(),
            clock: log.clock().clone(),
            length,
            kept,
            notices: log.notices(false),
            rows: Account::of(&log.view())?.rows.into_iter().map(row).collect(),
        })
    }
}
