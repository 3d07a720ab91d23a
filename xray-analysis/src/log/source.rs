//! One file of a [`crate::Log`], and what it says about itself.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use xray_fmt::{Fault, Format, FunctionId, Header, Loss, Moment, Note};

use super::clock::{Clock, Rebase};
use super::functions::Function;
use super::input::Input;
use super::map::InstrumentationMap;
use super::naming::{MapMismatch, name_from_map};
use super::overhead::Overhead;
use super::pending::{PendingCall, pending_calls};
use super::progress::ReadProgress;
use super::recognize::{Recognized, recognize};
use super::scan::Damage;
use super::threads::Thread;
use super::yaml::YamlOrigin;
use super::{scan_basic, scan_fdr};
use crate::Error;
use crate::limits::MAX_FUNCTIONS;
use crate::sparse::SparseTable;

/// How to read a [`crate::Log`].
#[derive(Clone, Debug, Default)]
pub struct ReadOptions<'a> {
    /// Names the functions that the logs do not name themselves.
    pub map: Option<&'a InstrumentationMap>,
    /// Follows the reading, and every later pass over the log.
    pub progress: Arc<ReadProgress>,
}

/// What only xray's own logs say about themselves.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recording {
    /// The machine that it was made on.
    pub host: String,
    /// The traced program.
    pub program: String,
    /// When recording began, on the file's own clock.
    pub start: Moment,
    /// When it ended, unless the log was cut short.
    pub end: Option<Moment>,
    /// What the recorder wants each report to pass on.
    pub remarks: Vec<String>,
    /// How many entries, exits and events are missing, by cause.
    pub losses: BTreeMap<Loss, u64>,
    /// The names of the types of typed events.
    pub event_types: BTreeMap<u16, String>,
    /// How often threads measured their use of the CPU, in nanoseconds, if they did.
    pub sampling_period: Option<u64>,
    /// When the cgroup's CPU quota was throttling, in order, on the file's own clock.
    pub throttled: Vec<Range<u64>>,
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
    /// Why the map that named its functions seems to be of another build.
    pub map_mismatch: Option<MapMismatch>,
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

impl Source {
    /// The file's path or name.
    pub fn name(&self) -> &str {
        self.input.name()
    }

    /// Reads `input`, which is the log's source number `index`, with its functions and threads.
    pub(super) fn read(
        input: Input,
        index: usize,
        options: &ReadOptions<'_>,
    ) -> Result<(Self, Vec<Function>, Vec<Thread>), Error> {
        let file = input.name().to_owned();
        let Recognized { input, format, header, note_type, yaml, names } = recognize(input)?;
        let progress = &options.progress;
        progress.begin_pass(input.len() as u64);
        let scan = match format {
            Format::Basic { version, order } => scan_basic::scan(&input, version, order, progress),
            Format::Fdr { version } => {
                scan_fdr::scan(&input, version, &header, note_type, progress)
            }
        };
        let is_basic = matches!(format, Format::Basic { .. });
        let lost = scan.damage.iter().filter(|damage| is_basic || damage.fault == Fault::NoBuffer);
        let threads =
            scan.threads(index, &lost.map(|damage| damage.bytes.start).collect::<Vec<_>>());

        let mut functions = BTreeMap::new();
        let recording = read_notes(scan.notes.iter().copied(), &mut functions);
        for id in scan.called() {
            functions.entry(id).or_insert_with(|| Function::unnamed(id)).is_called = true;
            if functions.len() > MAX_FUNCTIONS {
                return Err(Error::TooManyFunctions { file });
            }
        }
        for (id, name) in names {
            functions.entry(id).and_modify(|function| function.name = name);
        }
        let map_mismatch =
            options.map.and_then(|map| name_from_map(&mut functions, &scan.actions, map));

        let anchor = recording.as_ref().map(|recording| recording.start);
        let noted_end = recording.as_ref().and_then(|recording| recording.end);
        let starts = threads.iter().map(|thread| thread.start).chain(anchor.map(|at| at.ticks));
        let start = starts.min().unwrap_or(0);
        let ends = threads.iter().map(|thread| thread.end).chain(noted_end.map(|at| at.ticks));
        let end = ends.fold(start, u64::max);
        let source = Self {
            format,
            header,
            recording,
            yaml,
            map_mismatch,
            note_type,
            repeated_buffers: scan.repeated_buffers,
            short_buffers: scan.short_buffers,
            steps_back: scan.steps_back,
            whole_from: scan.whole_from,
            overhead: scan.overhead,
            pending: pending_calls(&scan.notes),
            entries_with_arguments: scan.entries_with_arguments,
            damage: scan.damage,
            clock: Clock { frequency: header.frequency, start, end, anchor },
            input,
            function_indexes: SparseTable::default(),
            rebase: None,
        };
        Ok((source, functions.into_values().collect(), threads))
    }

    /// A time of this file on the clock of the whole log.
    #[inline(always)]
    pub(crate) fn shared_time(&self, time: u64) -> u64 {
        self.rebase.as_ref().map_or(time, |rebase| rebase.apply(time))
    }
}

/// Notes that do not parse are passed over, so that a later version can add keywords.
fn read_notes<'a>(
    payloads: impl Iterator<Item = &'a [u8]>,
    functions: &mut BTreeMap<FunctionId, Function>,
) -> Option<Recording> {
    let mut notes = payloads.filter_map(|payload| Note::parse(payload).ok());
    let Note::Log { start, host, program } = notes.next()? else { return None };
    let (end, remarks, losses, event_types, sampling_period, throttled) = Default::default();
    let (host, program) = (host.to_owned(), program.to_owned());
    let mut recording = Recording {
        host,
        program,
        start,
        end,
        remarks,
        losses,
        event_types,
        sampling_period,
        throttled,
    };
    for note in notes {
        match note {
            Note::Function { id, is_async, arguments, line, file, name } => {
                let (name, file) = (name.to_owned(), file.to_owned());
                let argument_names = arguments.split_terminator(',').map(str::to_owned).collect();
                let unnamed = Function::unnamed(id);
                functions
                    .insert(id, Function { name, file, line, is_async, argument_names, ..unnamed });
            }
            Note::EventType { id, name } => drop(recording.event_types.insert(id, name.to_owned())),
            Note::Remark(text) => recording.remarks.push(text.to_owned()),
            Note::Loss { cause, records } => {
                let lost = recording.losses.entry(cause).or_default();
                *lost = lost.saturating_add(records);
            }
            Note::End(moment) => recording.end = Some(moment),
            Note::Sampled(period) => recording.sampling_period = Some(period),
            Note::Throttled { from, to, .. } => recording.throttled.push(from..to),
            _ => {}
        }
    }
    recording.throttled.sort_by_key(|during| during.start);
    Some(recording)
}
