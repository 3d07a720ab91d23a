//! Holds the open interval of all watched processes, and ends it when it is due.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use xray_analysis::render::Text;
use xray_analysis::{FolderWriter, Interval, Keeping, Merger, Summer};

use super::metrics::{Counters, Endpoint};
use super::store::Store;
use crate::live::messages::say;

/// How often all that has come is summed, and how often the metrics are brought up to date.
const CATCH_UP_PERIOD: Duration = Duration::from_millis(100);
const METRICS_PERIOD: Duration = Duration::from_secs(1);
/// An interval that ends less than this many nanoseconds late is said to end on time.
const PUNCTUAL: u64 = 100_000_000;
/// More remarks than this go only into the folder.
const MOST_SAID: usize = 50;

/// All that a watcher needs, so that nothing can fail once the program has started.
pub struct Setup {
    pub folder: FolderWriter,
    pub endpoint: Option<Endpoint>,
    pub keeping: Keeping,
    pub interval: Duration,
}

pub struct Watcher {
    keeping: Keeping,
    /// Of an interval, in nanoseconds.
    length: u64,
    /// By a number for each log.
    summers: BTreeMap<u64, Summer>,
    /// The open interval of the processes that have ended.
    ended: Merger,
    /// When the open interval began.
    start: (u64, Instant),
    caught_up: Instant,
    published: Instant,
    store: Store,
    counters: Option<Counters>,
    said: BTreeSet<String>,
}

/// Whole milliseconds, as the names of a folder's files have.
fn unix_nanos() -> u64 {
    let since_1970 = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    since_1970.map_or(0, |it| it.as_millis() as u64 * 1_000_000)
}

impl Watcher {
    /// This starts threads.
    pub fn start(Setup { folder, endpoint, keeping, interval }: Setup) -> Result<Self> {
        let (counters, now) = (endpoint.map(Endpoint::serve).transpose()?, Instant::now());
        Ok(Self {
            keeping,
            length: interval.as_millis() as u64 * 1_000_000,
            summers: BTreeMap::new(),
            ended: Merger::default(),
            start: (unix_nanos(), now),
            caught_up: now,
            published: now,
            store: Store::start(folder, counters.clone())?,
            counters,
            said: BTreeSet::new(),
        })
    }

    /// What the log with this number is to be written to.
    pub fn log(&mut self, number: u64) -> &mut Summer {
        let memory = Summer::MEMORY / self.summers.len().max(1);
        let summer =
            self.summers.entry(number).or_insert_with(|| Summer::new(self.keeping.clone()));
        summer.memory = memory;
        summer
    }

    pub fn end_log(&mut self, number: u64) {
        let Some(mut summer) = self.summers.remove(&number) else { return };
        match summer.end().and_then(|()| summer.take()) {
            Ok(interval) => self.add(interval),
            Err(error) => self.remark(&format!("a process's last calls were not summed: {error}")),
        }
    }

    /// Tells the user now, and each report of the open interval later.
    pub fn remark(&mut self, text: &str) {
        self.add(Interval::of_remarks([text]));
    }

    /// Does what is due.
    pub fn tick(&mut self) {
        if self.caught_up.elapsed() >= CATCH_UP_PERIOD {
            self.caught_up = Instant::now();
            self.with_each_summer(|summer| {
                summer.catch_up()?;
                Ok(Interval::of_remarks(summer.remarks().iter().map(String::as_str)))
            });
        }
        let (now, (start, _)) = (unix_nanos(), self.start);
        let due = (start / self.length + 1) * self.length;
        if now >= due || now < start {
            self.end_interval(if now.wrapping_sub(due) < PUNCTUAL.min(self.length) {
                due
            } else {
                now
            });
        } else if let Some(counters) = &self.counters
            && self.published.elapsed() >= METRICS_PERIOD
        {
            self.published = Instant::now();
            let open = self.summers.values().map(Summer::peek).chain([self.ended.whole().clone()]);
            counters.set_open(open.collect());
        }
    }

    /// Ends all logs and the open interval, and returns whether every interval has been written.
    pub fn finish(mut self) -> bool {
        Vec::from_iter(self.summers.keys().copied()).into_iter().for_each(|it| self.end_log(it));
        self.end_interval(unix_nanos());
        self.store.finish()
    }

    fn end_interval(&mut self, now: u64) {
        let (start, began) = std::mem::replace(&mut self.start, (now, Instant::now()));
        self.with_each_summer(Summer::take);
        let watched = (self.start.1 - began).as_nanos() as u64;
        // The wall clock may have been set back.
        let end = if now > start { now } else { start + watched.max(1_000_000) };
        let mut interval = std::mem::take(&mut self.ended).finish();
        (interval.start, interval.end, interval.watched) = (start, end, watched.min(end - start));
        self.counters.iter().for_each(|counters| counters.add(&interval));
        self.store.add(interval);
    }

    fn with_each_summer(
        &mut self,
        work: impl Fn(&mut Summer) -> Result<Interval, xray_analysis::Error>,
    ) {
        for result in Vec::from_iter(self.summers.values_mut().map(work)) {
            match result {
                Ok(interval) => self.add(interval),
                Err(error) => self.remark(&format!("some calls were not summed: {error}")),
            }
        }
    }

    fn add(&mut self, interval: Interval) {
        let lost =
            "some records were lost, as `xray info` explains; narrow -F, or give a --threshold";
        let lost = (!interval.losses.is_empty()).then_some(lost);
        for remark in interval.remarks.iter().map(String::as_str).chain(lost) {
            if self.said.len() < MOST_SAID && self.said.insert(remark.to_owned()) {
                say(Text(remark));
            }
        }
        self.ended.add(interval);
        self.ended.keep_the_worst();
    }
}
