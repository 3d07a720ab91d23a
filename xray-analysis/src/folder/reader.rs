//! Reads the intervals of some folders as one.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use super::files::{self, Listing, SumsName};
use crate::log::FunctionIndex;
use crate::reports::Account;
use crate::sums::{FunctionSums, Interval, Merger, Sketch, Summary, Window};
use crate::walk::{ViewFilter, When};
use crate::{Error, parallel};

/// How often reading starts again because a writer has merged files meanwhile.
const MOST_ATTEMPTS: usize = 20;
/// About what reading one file is worth, in bytes of a log.
const COST_OF_FILE: u64 = 32 << 10;

/// Folders that `xray watch` has written or is writing, read as one.
#[derive(Clone, Debug)]
pub struct Folders {
    pub(super) paths: Vec<PathBuf>,
    /// From the start of their first interval to the end of their last.
    span: Range<u64>,
}

/// A stretch of time, in nanoseconds since 1970, and the intervals that stand for it.
#[derive(Clone, Debug)]
pub struct Period {
    /// The time.
    pub during: Range<u64>,
    /// An interval that has this time inside it is left out. All others that overlap `during` count.
    pub split: Option<u64>,
}

/// An interval's file, and the index of its folder.
type Listed = (usize, SumsName);

impl Folders {
    /// Fails unless they have an interval. A folder that is named twice is read once.
    pub fn open(named: &[PathBuf]) -> Result<Self, Error> {
        let mut paths = named.to_vec();
        let mut seen = Vec::new();
        paths.retain(|path| {
            let place = path.canonicalize().unwrap_or_else(|_| path.clone());
            !seen.contains(&place) && {
                seen.push(place);
                true
            }
        });
        let folders = Self { paths, span: 0..0 };
        let names = folders.list()?.into_iter().map(|(_, name)| name.start..name.end);
        let span = names.reduce(|all, it| all.start.min(it.start)..all.end.max(it.end));
        let file = named.first().map(|path| path.display().to_string()).unwrap_or_default();
        Ok(Self { span: span.ok_or(Error::EmptyFolder { file })?, ..folders })
    }

    /// Nanoseconds since 1970. Relative times count from the first interval, or back from the last.
    pub fn time(&self, when: When) -> u64 {
        let nanos = |offset: Duration| offset.as_nanos().try_into().unwrap_or(u64::MAX);
        match when {
            When::AfterStart(offset) => self.span.start.saturating_add(nanos(offset)),
            When::BeforeEnd(offset) => self.span.end.saturating_sub(nanos(offset)),
            When::WallClock(time) => time,
        }
    }

    /// The time that `filter` asks for.
    pub fn period(&self, filter: &ViewFilter) -> Result<Period, Error> {
        let from = filter.from.map_or(0, |when| self.time(when));
        let to = filter.to.map_or(u64::MAX, |when| self.time(when));
        if from > to {
            Err(Error::EmptyWindow)
        } else {
            Ok(Period { during: from..to, split: None })
        }
    }

    /// The sums of `period`, with every call that its intervals have kept.
    pub fn summary(&self, period: &Period, filter: &ViewFilter) -> Result<Summary, Error> {
        Summary::new(self.sums(period)?, filter)
    }

    pub(super) fn sums(&self, period: &Period) -> Result<Interval, Error> {
        let parts = self.read(period, |mut listed, workers| {
            parallel::map_chunks(&mut listed, workers, |chunk| self.merge(chunk))
                .into_iter()
                .collect()
        })?;
        let mut merger = Merger::default();
        Vec::into_iter(parts).for_each(|part| drop(merger.add(part)));
        Ok(merger.finish())
    }

    /// The account of each `step` of `period`, and a summary that has only their names and notes.
    /// Intervals are not divided, so a window is longer where they are.
    pub fn accounts_every(
        &self,
        step: Duration,
        period: &Period,
        filter: &ViewFilter,
    ) -> Result<(Summary, Vec<Window>), Error> {
        let step = u64::try_from(step.as_nanos()).unwrap_or(u64::MAX).max(1);
        let account = |group: &mut Vec<Listed>| {
            let mut interval = self.merge(group)?;
            let functions = (0..).zip(&interval.functions).filter(|(_, sums)| sums.has_calls());
            let rows =
                Vec::from_iter(functions.map(|(index, sums)| sums.row(FunctionIndex(index))));
            let without_sketches = |sums| FunctionSums {
                durations: Sketch::default(),
                busy: Sketch::default(),
                ..sums
            };
            interval.functions = interval.functions.into_iter().map(without_sketches).collect();
            Some((Interval { stacks: Vec::new(), kept: Vec::new(), ..interval }, rows))
        };
        let parts: Vec<_> = self.read(period, |listed, workers| {
            let mut groups = BTreeMap::<u64, Vec<Listed>>::new();
            listed.into_iter().for_each(|it| groups.entry(it.1.start / step).or_default().push(it));
            let mut groups = Vec::from_iter(groups.into_values());
            let chunks = parallel::map_chunks(&mut groups, workers, |it| {
                Vec::from_iter(it.iter_mut().map(account))
            });
            chunks.into_iter().flatten().collect()
        })?;
        let (mut merger, mut windows) = (Merger::default(), Vec::new());
        for (interval, mut rows) in parts {
            let during = interval.start..interval.end;
            let indexes = merger.add(interval);
            rows.iter_mut()
                .for_each(|row| row.function = FunctionIndex(indexes[row.function.get()]));
            windows.push(Window { during, account: Account { rows, ..Account::default() } });
        }
        let summary = Summary::new(merger.finish(), filter)?;
        summary.account()?;
        windows
            .iter_mut()
            .for_each(|it| it.account.rows.retain(|row| summary.shows(row.function.0)));
        Ok((summary, windows))
    }

    /// The lengths of the intervals of `period`, in nanoseconds.
    pub fn lengths(&self, period: &Period) -> Result<Vec<u64>, Error> {
        let length = |(_, name): Listed| name.end.saturating_sub(name.start);
        self.read(period, |listed, _| Some(listed.into_iter().map(length).collect()))
    }

    /// Gives `read` the files of `period` and a number of workers, until it finds them all there.
    fn read<T>(
        &self,
        period: &Period,
        read: impl Fn(Vec<Listed>, usize) -> Option<T>,
    ) -> Result<T, Error> {
        let Period { during, split } = period;
        for _ in 0..MOST_ATTEMPTS {
            let mut listed = self.list()?;
            listed.retain(|(_, SumsName { start, end, .. })| {
                let overlaps =
                    *start < during.end.max(during.start.saturating_add(1)) && *end > during.start;
                overlaps && split.is_none_or(|split| split <= *start || split >= *end)
            });
            if listed.is_empty() {
                let time =
                    |nanos: u64| jiff::Timestamp::from_nanosecond(nanos.into()).unwrap_or_default();
                let [from, to] =
                    [self.span.start, self.span.end].map(|nanos| time(nanos).to_string());
                return Err(Error::NoInterval { from, to });
            }
            let workers = parallel::workers_for(listed.len() as u64 * COST_OF_FILE);
            if let Some(result) = read(listed, workers) {
                return Ok(result);
            }
        }
        Err(Error::FolderChanges)
    }

    /// In the order of their starts.
    fn list(&self) -> Result<Vec<Listed>, Error> {
        let mut listed = Vec::new();
        for (index, path) in self.paths.iter().enumerate() {
            // A listing that a merge interrupts can lack both the parts and the whole, which leaves
            // a gap in the numbers. A gap that stays is of files that the user has removed.
            let mut intervals = Listing::of(path)?.intervals;
            for _ in 0..MOST_ATTEMPTS {
                let has_gap = intervals
                    .windows(2)
                    .any(|it| it[0].numbers.end() + 1 != *it[1].numbers.start());
                if !has_gap
                    || std::mem::replace(&mut intervals, Listing::of(path)?.intervals) == intervals
                {
                    break;
                }
            }
            listed.extend(intervals.into_iter().map(|name| (index, name)));
        }
        listed.sort_by_key(|(_, name)| name.start);
        Ok(listed)
    }

    /// `None` if a file has gone.
    fn merge(&self, listed: &[Listed]) -> Option<Interval> {
        let mut merger = Merger::default();
        for (folder, name) in listed {
            let path = name.path(&self.paths[*folder]);
            let mut interval = match files::read(&path) {
                Ok(interval) => interval,
                Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
                    return None;
                }
                Err(error) => {
                    let remarks =
                        vec![format!("the calls in `{}` are missing: {error}", path.display())];
                    Interval { start: name.start, end: name.end, remarks, ..Interval::default() }
                }
            };
            interval.kept.iter_mut().for_each(|call| call.folder = *folder as u32);
            merger.add(interval);
        }
        Some(merger.finish())
    }
}
