//! One file of a [`crate::Log`], and what it says about itself.

use std::sync::Arc;

use xray_fmt::{Action, Fault, Format, Header, Note};

use super::budget::{BudgetDrop, budget_drops};
use super::clock::{Clock, Rebase};
use super::function_table::FunctionTable;
use super::functions::{Function, FunctionIndex};
use super::input::Input;
use super::map::InstrumentationMap;
use super::naming::{NamingProblem, name_from_maps};
use super::overhead::Overhead;
use super::pending::{PendingCall, pending_calls};
use super::progress::ReadProgress;
use super::rate::Rate;
use super::recognize::{Recognized, recognize};
use super::recording::Recording;
use super::scan::Damage;
use super::threads::Thread;
use super::wall_clock::{ClockStep, Readings, WallClock};
use super::yaml::YamlOrigin;
use super::{scan_basic, scan_fdr};
use crate::Error;
use crate::limits::MAX_FUNCTIONS;
use crate::sparse::SparseTable;

/// How to read a [`crate::Log`].
#[derive(Clone, Debug, Default)]
pub struct ReadOptions<'a> {
    /// The maps of a program and its libraries, for the functions that the logs do not name.
    pub maps: &'a [InstrumentationMap],
    /// Follows the reading, and every later pass over the log.
    pub progress: Arc<ReadProgress>,
}

/// One file of a [`crate::Log`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Source {
    /// The format of its records.
    pub format: Format,
    /// Its header.
    pub header: Header,
    /// What it says about itself, if xray recorded it.
    pub recording: Option<Recording>,
    /// What its header says, if it is a YAML trace. That is read as an FDR log.
    pub yaml: Option<YamlOrigin>,
    /// Why the maps did not name all of its functions for certain.
    pub naming_problems: Vec<NamingProblem>,
    /// The jumps of the wall clock while it was recorded.
    pub clock_steps: Vec<ClockStep>,
    /// What was skipped, in file order.
    pub damage: Vec<Damage>,
    /// Buffers that were dropped as exact copies of others.
    pub repeated_buffers: u64,
    /// Buffers whose last records clang's runtime cut off, as it does when they have typed events.
    pub short_buffers: u64,
    /// Times that a thread's clock went backwards.
    pub steps_back: u64,
    /// The end of the last stretch in which some thread's records are missing, on its own clock.
    pub(crate) whole_from: u64,
    pub(crate) overhead: Overhead,
    pub(crate) pending: Vec<PendingCall>,
    /// On the clock of the whole log, once that is open.
    pub(crate) drops: Vec<BudgetDrop>,
    /// About the most polls that it can have.
    pub(crate) entries_with_arguments: u64,
    /// When it begins and ends, on its own clock.
    pub(crate) clock: Clock,
    pub(crate) input: Input,
    /// The type of the typed events that are notes.
    pub(crate) note_type: Option<u16>,
    pub(crate) function_indexes: SparseTable<u32>,
    pub(crate) rebase: Option<Rebase>,
}

/// What [`Source::read`] finds.
pub(super) struct Opened {
    pub(super) source: Source,
    pub(super) threads: Vec<Thread>,
    /// The rest of the file, if another log follows.
    pub(super) next_log: Option<Input>,
}

impl Source {
    /// The file's path or name.
    pub fn name(&self) -> &str {
        self.input.name()
    }

    /// Reads the first log in `input` as source number `index`, and adds its functions to `table`.
    pub(super) fn read(
        input: Input,
        index: usize,
        options: &ReadOptions<'_>,
        table: &mut FunctionTable,
    ) -> Result<Opened, Error> {
        let file = input.name().to_owned();
        let Recognized { input, format, header, note_type, yaml, mut names } = recognize(input)?;
        let progress = &options.progress;
        let mut scan = match format {
            Format::Basic { version, order } => scan_basic::scan(&input, version, order, progress),
            Format::Fdr { version } => {
                scan_fdr::scan(&input, version, &header, note_type, progress)
            }
        };
        let is_basic = matches!(format, Format::Basic { .. });
        let lost = scan.damage.iter().filter(|damage| is_basic || damage.fault == Fault::NoBuffer);
        let threads =
            scan.threads(index, &lost.map(|damage| damage.bytes.start).collect::<Vec<_>>());

        let (function_notes, other_notes): (Vec<_>, Vec<_>) =
            scan.notes.iter().partition(|payload| Note::names_function(payload));
        let recording = Recording::from_notes(&other_notes);
        let pending = pending_calls(&other_notes);
        pending.iter().for_each(|call| scan.note_action(call.function, Action::Entry));
        let catalog = table.add_catalog(&function_notes);
        let mut unlisted = Vec::from_iter(scan.called().filter(|&id| !catalog.has.get(id)));
        if unlisted.len() > MAX_FUNCTIONS {
            return Err(Error::TooManyFunctions { file });
        }
        unlisted.sort_unstable();
        let mut unlisted = Vec::from_iter(unlisted.into_iter().map(Function::unnamed));
        for function in &mut unlisted {
            if let Some(name) = names.remove(&function.id) {
                function.name = name;
            }
        }
        let naming_problems = name_from_maps(&mut unlisted, &scan.actions, options.maps);
        let mut function_indexes = catalog.indexes.clone();
        table.add(unlisted, &mut function_indexes);
        if table.len() > MAX_FUNCTIONS {
            return Err(Error::TooManyFunctions { file });
        }
        scan.called().for_each(|id| table.mark_called(function_indexes.get(id)));

        let (clock, clock_steps) = clock(header.frequency, recording.as_ref(), &threads);
        let index_of = |id| {
            let is_known = catalog.has.get(id) || scan.actions.get(id) != 0;
            is_known.then(|| FunctionIndex(function_indexes.get(id)))
        };
        table.note_origins(&other_notes, scan.called(), index_of);
        let thread_starts = threads.iter().map(|thread| thread.covered_from);
        let kept = thread_starts.fold(clock.covered_from, u64::min)..=clock.end;
        let drops = budget_drops(&other_notes, index, &kept, index_of);
        let length = scan.next_log;
        let mut source = Self {
            format,
            header,
            recording,
            yaml,
            naming_problems,
            clock_steps,
            note_type,
            repeated_buffers: scan.repeated_buffers,
            short_buffers: scan.short_buffers,
            steps_back: scan.steps_back,
            whole_from: scan.whole_from,
            overhead: scan.overhead,
            pending,
            drops,
            entries_with_arguments: scan.entries_with_arguments,
            damage: scan.damage,
            clock,
            input,
            function_indexes,
            rebase: None,
        };
        let next_log = length.map(|length| source.input.split_off(length));
        Ok(Opened { source, threads, next_log })
    }

    /// Moves its drops to the clock of the whole log.
    pub(super) fn share_drops(&mut self) {
        let Some(rebase) = self.rebase else { return };
        for drop in &mut self.drops {
            (drop.from, drop.until) =
                (rebase.apply(drop.from), drop.until.map(|it| rebase.apply(it)));
        }
    }

    /// Whether its threads measured their use of the CPU.
    pub(crate) fn is_sampled(&self) -> bool {
        self.recording.as_ref().is_some_and(|it| it.sampling_period.is_some())
    }

    /// A time of this file on the clock of the whole log.
    #[inline(always)]
    pub(crate) fn shared_time(&self, time: u64) -> u64 {
        self.rebase.as_ref().map_or(time, |rebase| rebase.apply(time))
    }
}

/// The clock of one log, and the steps of the wall clock against it.
fn clock(
    frequency: u64,
    recording: Option<&Recording>,
    threads: &[Thread],
) -> (Clock, Vec<ClockStep>) {
    let starts = threads.iter().map(|thread| thread.start);
    let start = starts.clone().chain(recording.map(|it| it.start.ticks)).min().unwrap_or(0);
    let noted_end = recording.and_then(|recording| recording.end).map(|end| end.ticks);
    let end = threads.iter().map(|thread| thread.end).chain(noted_end).fold(start, u64::max);
    let mut clock = Clock { frequency, start, covered_from: start, end, wall: None };
    let Some(recording) = recording else { return (clock, Vec::new()) };
    if recording.is_overwritten() {
        let gap_ends = threads.iter().filter(|it| it.opens_with_gap).map(|it| it.covered_from);
        clock.covered_from = gap_ends.max().or(starts.min()).unwrap_or(end);
    }
    let readings = Readings {
        start: recording.start,
        between: &recording.readings,
        end: recording.end,
        kept_from: if recording.is_overwritten() { clock.covered_from } else { 0 },
    };
    let (wall, steps) = WallClock::new(readings, Rate::new(frequency));
    clock.wall = Some(wall);
    (clock, steps)
}
