//! The figures of one interval.

use std::collections::HashMap;

use anyhow::{Context, Result};
use xray_analysis::{Account, AsyncAccount, Clock, Log};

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

/// Times are in ticks. Counts and totals are scaled up to the whole interval.
pub struct Row {
    pub name: String,
    /// Its calls, median and p99 are of whole calls, and not of polls.
    pub is_async: bool,
    pub calls_per_second: f64,
    pub total_time: u64,
    pub self_time: u64,
    pub median: u64,
    pub p99: u64,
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

        let view = log.view();
        let asyncs =
            AsyncAccount::of(&view)?.rows.into_iter().map(|row| (row.function, row.elapsed));
        let asyncs = HashMap::<_, _>::from_iter(asyncs);
        let row = |row: xray_analysis::AccountRow| {
            let (function, calls) = (log.function(row.function), asyncs.get(&row.function));
            let calls = calls.unwrap_or(&row.complete);

            let scaled = |time: u64| (time as f64 / kept) as u64;
            Row {
                name: function.name.clone(),
                is_async: function.is_async,
                calls_per_second: calls.count as f64 / kept / log.clock().seconds(length.max(1)),
                // A call that began before the interval brings its earlier time along.
                total_time: scaled(row.times.total)
                    .min(length.saturating_mul(log.threads().len() as u64)),
                self_time: scaled(row.times.own),
                median: calls.median,
                p99: calls.p99,
            }
        };
        Ok(Self {
            program: recording.program.clone(),
            clock: *log.clock(),
            length,
            kept,
            notices: source.notices().iter().map(ToString::to_string).collect(),
            rows: Account::of(&view)?.rows.into_iter().map(row).collect(),
        })
    }
}
