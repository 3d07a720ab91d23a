//! Opens logs: finds their functions, threads and damage, and puts them on one clock.

mod functions;
mod input;
mod resync;
mod scan;
mod scan_basic;
mod scan_fdr;
mod source;
mod threads;

use std::collections::BTreeMap;
use std::path::Path;

use xray_fmt::Loss;

use self::functions::FunctionTable;
pub use self::functions::{Function, FunctionIndex, MAX_FUNCTIONS};
pub use self::input::Input;
pub use self::scan::Damage;
pub use self::source::{Recording, Source};
pub(crate) use self::threads::Piece;
pub use self::threads::{Thread, ThreadIndex};
use crate::clock::Rebase;
use crate::{Clock, Error, View};

/// One log, or several read as one. Its records stay in the files until a [`View`] walks them.
#[derive(Debug)]
pub struct Log {
    sources: Vec<Source>,
    functions: Vec<Function>,
    threads: Vec<Thread>,
    clock: Clock,
}

impl Log {
    /// Opens the log at `path`.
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
        let (mut sources, mut threads) = (Vec::new(), Vec::new());
        let mut table = FunctionTable::default();
        for input in inputs {
            let (mut source, functions, own_threads) = Source::read(input, sources.len())?;
            source.function_indexes = table.add(functions);
            if table.len() > MAX_FUNCTIONS {
                return Err(Error::TooManyFunctions { file: source.name().to_owned() });
            }
            sources.push(source);
            threads.extend(own_threads);
        }
        let clock = share_clock(&mut sources);
        for thread in &mut threads {
            let source = &sources[thread.source];
            (thread.start, thread.end) =
                (source.shared_time(thread.start), source.shared_time(thread.end));
        }
        Ok(Self { sources, functions: table.into_functions(), threads, clock })
    }

    /// All of the log's calls and events.
    pub fn view(&self) -> View<'_> {
        View::all(self)
    }

    /// The files that were read.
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

    /// Every thread that has a record, by file and then by the time of that record.
    pub fn threads(&self) -> &[Thread] {
        &self.threads
    }

    /// The thread at `index`.
    #[inline]
    pub fn thread(&self, index: ThreadIndex) -> &Thread {
        &self.threads[index.get()]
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

    fn recordings(&self) -> impl Iterator<Item = &Recording> {
        self.sources.iter().filter_map(|source| source.recording.as_ref())
    }
}

fn share_clock(sources: &mut [Source]) -> Clock {
    let clocks = sources.iter().map(|source| source.clock);
    let Some(mut shared) =
        clocks.min_by_key(|clock| clock.unix_nanos(clock.start).unwrap_or(u64::MAX))
    else {
        return Clock { frequency: 0, start: 0, end: 0, anchor: None };
    };
    for source in sources {
        source.rebase = Rebase::between(&source.clock, &shared);
        shared.start = shared.start.min(source.shared_time(source.clock.start));
        shared.end = shared.end.max(source.shared_time(source.clock.end));
    }
    shared
}
