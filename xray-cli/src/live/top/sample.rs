//! The figures of one interval.

use std::io;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow};
use xray_analysis::render::Text;
use xray_analysis::{AccountRow, Clock, Figure, Keeping, Statistic, Summary, Summer, ViewFilter};

use crate::live::connection::Connection;

/// Of the calls that have been open throughout an interval, this many are named.
const MOST_OPEN_CALLS: usize = 3;

pub struct Sample {
    pub program: String,
    pub clock: Clock,
    /// In ticks.
    pub length: u64,
    pub notices: Vec<String>,
    pub rows: Vec<Row>,
}

/// Times are in ticks. Async calls are whole.
pub struct Row {
    pub name: String,
    pub is_async: bool,
    pub calls_per_second: Figure,
    pub total_time: Figure,
    pub self_time: Figure,
    pub median: Figure,
    pub p99: Figure,
}

/// Starts a thread that sums the log that comes over `connection`, and sends a sample of each
/// `interval`, and at last why there are no more.
pub fn every(
    interval: Duration,
    mut connection: Connection,
) -> io::Result<Receiver<Result<Sample>>> {
    let (samples, received) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let (mut summer, mut sampled) = (Summer::new(Keeping::default()), Instant::now());
        let ended = connection.answer_until(&mut summer, |summer| {
            let length = sampled.elapsed();
            length >= interval && {
                sampled += length;
                samples.send(Sample::of(summer, length)).is_err()
            }
        });
        let _ = samples.send(ended.and(Err(anyhow!("the program has ended the recording"))));
    })?;
    Ok(received)
}

impl Sample {
    fn of(summer: &mut Summer, length: Duration) -> Result<Self> {
        summer.catch_up()?;
        let summary = Summary::new(summer.take()?, &ViewFilter::default())?;
        let (log, clock) = (summary.log(), summary.log().clock());
        let row = |row: AccountRow| {
            let (function, calls) = (log.function(row.function), row.complete);
            let per_second = calls.count as f64 / length.as_secs_f64();
            Row {
                name: function.name.clone(),
                is_async: function.is_async,
                calls_per_second: Figure {
                    value: per_second.round() as u64,
                    ..calls.figure(Statistic::Count)
                },
                total_time: row.sum(row.times.total),
                self_time: row.sum(row.times.own),
                median: calls.figure(Statistic::Median),
                p99: calls.figure(Statistic::P99),
            }
        };
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?;
        let mut open = summer.open_calls();
        open.sort_by_key(|&(_, start)| start);
        let open = open.iter().take(MOST_OPEN_CALLS).filter_map(|(name, start)| {
            let age = now.checked_sub(Duration::from_nanos(*start)).filter(|&age| age > length)?;
            Some(format!(
                "a call of {} has been open for {}",
                Text(name),
                clock.readable(clock.ticks_in(age))
            ))
        });
        Ok(Self {
            program: summary
                .interval()
                .programs
                .first()
                .map(|it| it.path.clone())
                .unwrap_or_default(),
            clock: clock.clone(),
            length: clock.ticks_in(length),
            notices: log.view().notices(false).into_iter().chain(open).collect(),
            rows: summary.account()?.rows.into_iter().map(row).collect(),
        })
    }
}
