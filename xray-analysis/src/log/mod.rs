//! Opens logs: finds their functions, threads and damage, and puts them on one clock.

mod budget;
mod clock;
mod function_table;
mod functions;
pub(crate) mod growing;
mod input;
mod joined;
mod map;
mod naming;
mod overhead;
mod pending;
mod progress;
mod rate;
mod recognize;
mod recording;
pub(crate) mod resync;
mod run;
mod scan;
mod scan_basic;
mod scan_fdr;
mod shared_clock;
mod source;
mod threads;
mod wall_clock;
pub(crate) mod yaml;

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use xray_fmt::{Loss, Readiness};

pub use self::budget::BudgetDrop;
pub use self::clock::Clock;
use self::function_table::FunctionTable;
pub use self::functions::{Function, FunctionIndex};
pub use self::input::Input;
pub(crate) use self::map::LIBRARY_COMMENT;
pub use self::map::{InstrumentationMap, MapSled, SledKind, Symbol, demangled};
pub use self::naming::{MapMismatch, NamingProblem};
pub use self::progress::ReadProgress;
pub use self::recording::Recording;
use self::run::Member;
pub use self::scan::Damage;
use self::shared_clock::share_clock;
pub use self::source::{ReadOptions, Source};
pub(crate) use self::threads::Piece;
pub use self::threads::{Thread, ThreadIndex};
pub use self::wall_clock::ClockStep;
pub use self::yaml::YamlOrigin;
use crate::Error;

/// One log, or several read as one. Its records stay in the files until a [`crate::View`] walks them.
#[derive(Debug)]
pub struct Log {
    sources: Vec<Source>,
    functions: Vec<Function>,
    threads: Vec<Thread>,
    /// The threads by source, process, id and start.
    threads_by_id: OnceLock<Vec<ThreadIndex>>,
    clock: Clock,
    called_functions: usize,
    pub(crate) progress: Arc<ReadProgress>,
}

impl Log {
    /// Opens the log at `path`, and no other. [`Input::whole_runs`] finds the rest of its run.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read([Input::open(path)?])
    }

    /// Opens a log that is in memory.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        Self::read([Input::from_bytes("log", bytes)])
    }

    /// Opens several logs as one. Functions are joined by name, and times are moved to the clock
    /// of the log that began first.
    pub fn read(inputs: impl IntoIterator<Item = Input>) -> Result<Self, Error> {
        Self::read_with(inputs, &ReadOptions::default())
    }

    /// The same as [`Log::read`], with options.
    pub fn read_with(
        inputs: impl IntoIterator<Item = Input>,
        options: &ReadOptions<'_>,
    ) -> Result<Self, Error> {
        let (mut sources, mut threads) = (Vec::new(), Vec::new());
        let (mut table, mut members) = (FunctionTable::default(), HashSet::default());
        let inputs = Vec::from_iter(inputs);
        options.progress.begin_pass(inputs.iter().map(|input| input.len() as u64).sum());
        for input in inputs {
            let mut rest = Some(input);
            while let Some(input) = rest {
                let opened = Source::read(input, sources.len(), options, &mut table)?;
                // A file of joined logs can have one that is also read from its own file.
                if Member::of(&opened.source.input).is_none_or(|member| members.insert(member)) {
                    sources.push(opened.source);
                    threads.extend(opened.threads);
                }
                rest = opened.next_log;
            }
        }
        let clock = share_clock(&mut sources);
        for thread in &mut threads {
            let source = &sources[thread.source];
            for time in [&mut thread.start, &mut thread.covered_from, &mut thread.end] {
                *time = source.shared_time(*time);
            }
        }
        for source in &mut sources {
            source.share_drops();
        }
        let functions = table.into_functions();
        let called_functions = functions.iter().filter(|function| function.is_called).count();
        let progress = Arc::clone(&options.progress);
        let threads_by_id = OnceLock::new();
        Ok(Self { sources, functions, threads, threads_by_id, clock, called_functions, progress })
    }

    /// The logs that were read. A file that `cat` has made of several is several.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// Every function that is named or called.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The function at `index`.
    #[inline]
    pub fn function(&self, index: FunctionIndex) -> &Function {
        &self.functions[index.get()]
    }

    /// How many functions have an entry or an exit.
    pub fn called_functions(&self) -> usize {
        self.called_functions
    }

    pub(crate) fn has_async_calls(&self) -> bool {
        self.functions.iter().any(|function| function.is_async && function.is_called)
    }

    /// Every thread that has a record, by file and then by the time of that record.
    pub fn threads(&self) -> &[Thread] {
        &self.threads
    }

    /// The indexes of those threads.
    pub fn thread_indexes(&self) -> impl Iterator<Item = ThreadIndex> + use<> {
        (0..self.threads.len() as u32).map(ThreadIndex)
    }

    /// The thread at `index`.
    #[inline]
    pub fn thread(&self, index: ThreadIndex) -> &Thread {
        &self.threads[index.get()]
    }

    /// The thread that made or woke a future that `poller` polled, if that thread has records.
    pub fn thread_of(&self, readiness: Readiness, poller: ThreadIndex) -> Option<ThreadIndex> {
        let key = |&index: &ThreadIndex| {
            let &Thread { source, pid, id, .. } = self.thread(index);
            (source, pid, id)
        };
        let sorted = self.threads_by_id.get_or_init(|| {
            let mut sorted = Vec::from_iter(self.thread_indexes());
            sorted.sort_by_key(key);
            sorted
        });
        let (source, pid, _) = key(&poller);
        let wanted = (source, pid, readiness.thread);
        let same_id = &sorted[sorted.partition_point(|it| key(it) < wanted)..];
        let same_id = &same_id[..same_id.partition_point(|it| key(it) == wanted)];
        let begun = same_id.partition_point(|&it| self.thread(it).start <= readiness.ticks);
        same_id.get(begun.saturating_sub(1)).copied()
    }

    /// Whether `thread` measured its use of the CPU. See [`crate::StateSpan`].
    pub fn is_sampled(&self, thread: ThreadIndex) -> bool {
        self.sources[self.thread(thread).source].is_sampled()
    }

    /// Whether any of its threads did.
    pub fn has_cpu_times(&self) -> bool {
        self.sources.iter().any(Source::is_sampled)
    }

    /// Whether the CPU quota of the cgroup of `thread` was throttling at some time in `during`.
    pub fn was_throttled(&self, thread: ThreadIndex, during: &Range<u64>) -> bool {
        let source = &self.sources[self.thread(thread).source];
        let throttled = source.recording.as_ref().map_or(&[][..], |it| &it.throttled);
        let over = throttled.partition_point(|it| source.shared_time(it.end) <= during.start);
        throttled.get(over).is_some_and(|next| source.shared_time(next.start) < during.end)
    }

    /// The stretches for which the budget dropped a function, by log, function and time.
    pub fn budget_drops(&self) -> impl Iterator<Item = &BudgetDrop> {
        self.sources.iter().flat_map(|source| &source.drops)
    }

    /// Whether the budget had dropped `function` at some time in `during`, in any log.
    pub(crate) fn was_dropped(&self, function: FunctionIndex, during: RangeInclusive<u64>) -> bool {
        self.sources.iter().any(|Source { drops, .. }| {
            let later = drops[drops.partition_point(|it| it.function < function)..].iter();
            later.take_while(|it| it.function == function).any(|it| it.overlaps(&during))
        })
    }

    /// The clock that all times are on.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// What the recorders want each report to pass on.
    pub fn remarks(&self) -> impl Iterator<Item = &str> {
        self.recordings().flat_map(|recording| &recording.remarks).map(String::as_str)
    }

    /// How many entries, exits and events the recorders lost, by cause.
    pub fn losses(&self) -> BTreeMap<Loss, u64> {
        let mut losses = BTreeMap::<Loss, u64>::new();
        for (&cause, &records) in self.recordings().flat_map(|recording| &recording.losses) {
            let sum = losses.entry(cause).or_default();
            *sum = sum.saturating_add(records);
        }
        losses
    }

    /// The end of the file that `thread` is in.
    pub(crate) fn end_for(&self, thread: ThreadIndex) -> u64 {
        let source = &self.sources[self.thread(thread).source];
        source.shared_time(source.clock.end)
    }

    /// Whether any thread of the log of `thread` has records missing after `time`.
    pub(crate) fn has_gap_after(&self, thread: ThreadIndex, time: u64) -> bool {
        let source = &self.sources[self.thread(thread).source];
        source.whole_from != 0 && source.shared_time(source.whole_from) > time
    }

    fn recordings(&self) -> impl Iterator<Item = &Recording> {
        self.sources.iter().filter_map(|source| source.recording.as_ref())
    }

    /// The name of a type of typed event, if the log of `thread` gives one.
    pub(crate) fn event_type_name(&self, thread: ThreadIndex, event_type: u16) -> Option<&str> {
        let recording = self.sources()[self.thread(thread).source].recording.as_ref()?;
        recording.event_types.get(&event_type).map(String::as_str)
    }
}
