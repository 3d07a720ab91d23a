//! Moves records from an arena into a log, and accounts for those that do not get there.
//!
//! Streams, snapshots and crash logs all go through here. Given room in advance, it neither
//! allocates nor locks, so it can run in the handler of a fatal signal.

use std::collections::VecDeque;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use xray_fmt::{Cut, Filter, Loss, Moment, Note};

use crate::checkpoint::Checkpoint;
use crate::layout::{BLOCK_WORDS, BLOCKS, MAX_THREADS};
use crate::log_writer::LogWriter;
use crate::reader::{Chunk, Mark, Pin, Reader};
use crate::tails::Tails;
use crate::thread_log::ThreadLog;
use crate::{Arena, Catalog};

/// Bytes, at most, of the notes that end a log.
const TRAILER_COST: u64 = 1024;

/// What went into a log, and what did not.
///
/// ```
/// # use std::sync::Arc;
/// # use xray_buffers::{Arena, Catalog, Clock, Flight};
/// # use xray_fmt::{Filter, Loss};
/// # let arena = Arc::new(Arena::private(Clock::detect())?);
/// # let catalog = Catalog::new(std::process::id(), "server".into());
/// let mut flight = Flight::join(arena.clone(), 1 << 20, Filter::default()).unwrap();
/// arena.count_loss(Loss::Reentered);
///
/// let summary = flight.snapshot(&catalog, None, &mut std::io::sink())?;
/// assert_eq!((summary.records, summary.lost()), (0, 1));
/// assert_eq!(Vec::from_iter(summary.losses()), [(Loss::Reentered, 1)]);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The size of the log.
    pub bytes: u64,
    /// The entries, exits and events in it.
    pub records: u64,
    /// The calls that were dropped for being under the threshold.
    pub short_calls: u64,
    lost: [u64; Loss::ALL.len()],
}

impl Summary {
    /// The entries, exits and events that are missing.
    pub fn lost(&self) -> u64 {
        self.lost.iter().sum()
    }

    /// The entries, exits and events that are missing, for each cause that there was.
    pub fn losses(&self) -> impl Iterator<Item = (Loss, u64)> {
        Loss::ALL.iter().copied().zip(self.lost).filter(|&(_, records)| records > 0)
    }
}

/// How far a slot had got when a pass over all of them began.
pub(crate) struct Goal {
    started: u64,
    pub slot: usize,
    mark: Mark,
    /// In the last pass, where the copy of its tail is.
    tail: Range<usize>,
}

/// How much of one slot is in the log.
pub(crate) struct Track {
    /// All before this is in the log or counted as lost.
    done: Mark,
    /// `thread` has followed the records up to `done`, with none missing at the end.
    in_step: bool,
    thread: ThreadLog,
}

impl Track {
    /// Allocates no more so long as at most `depth` calls are open.
    pub fn new(start: Mark, depth: usize) -> Self {
        Self { done: start, in_step: false, thread: ThreadLog::new(depth) }
    }

    pub fn restart(&mut self, start: Mark) {
        (self.done, self.in_step) = (start, false);
        self.thread.reset();
    }

    pub fn position(&self) -> u64 {
        self.done.position
    }

    /// Records that the slot has got beyond this track.
    pub fn behind(&self, mark: Mark) -> u64 {
        mark.records.saturating_sub(self.done.records)
    }
}

/// Why a pass ended early.
pub(crate) enum Stop {
    SizeLimit,
    Io(io::Error),
}

pub(crate) struct Drain {
    pub reader: Reader,
    start: Moment,
    counts_at_start: Counts,
    filter: Filter,
    goals: VecDeque<Goal>,
    pins: VecDeque<Pin>,
    tails: Tails,
    scratch: Box<[[u8; 8]; BLOCK_WORDS]>,
    output: Output,
}

struct Output {
    log: LogWriter,
    summary: Summary,
    max_size: u64,
    /// Bytes that closing all open calls would take.
    closing: u64,
}

impl Drain {
    pub fn new(reader: Reader, filter: Filter, largest_buffer: usize, max_size: u64) -> Self {
        let log = LogWriter::new(largest_buffer);
        let (start, counts_at_start) = match reader.is_visitor() {
            true => (reader.arena.made(), Counts::default()),
            false => (reader.arena.clock().moment(), Counts::of(&reader.arena)),
        };
        Self {
            start,
            counts_at_start,
            filter,
            tails: Tails::new(),
            goals: VecDeque::with_capacity(MAX_THREADS),
            pins: VecDeque::with_capacity(BLOCKS),
            scratch: Box::new([[0; 8]; BLOCK_WORDS]),
            output: Output { log, summary: Summary::default(), max_size, closing: 0 },
            reader,
        }
    }

    /// Begins a pass: notes how far each slot has got, and pins its blocks from position `from` on.
    pub fn plan(&mut self, is_last: bool, from: impl Fn(&Reader, usize) -> u64) {
        // The last pass may have ended in a panic of its writer.
        self.abandon();
        let Self { reader, goals, pins, tails, .. } = self;
        let newest = reader.arena.header().serials.load(Acquire);
        goals.clear();
        tails.clear();
        goals.extend(reader.arena.slots().iter().enumerate().filter_map(|(slot, state)| {
            let mark = reader.mark(slot);
            let started = state.started.load(Acquire);
            // The goal of a thread that began during this scan could be ahead of its namesake's.
            (started <= newest).then_some(Goal { started, slot, mark, tail: 0..0 })
        }));
        // A thread can have the id of one that has ended, and must come after it in the log.
        goals.make_contiguous().sort_unstable_by_key(|goal| goal.started);
        for goal in goals {
            reader.pin(goal.slot, from(reader, goal.slot)..goal.mark.position, pins);
            if let Some(last) = pins.back().filter(|last| is_last && last.slot == goal.slot) {
                goal.tail = tails.copy(&reader.arena, last);
            }
        }
    }

    /// The next goal of this pass, to be given to [`Drain::follow`].
    pub fn next_goal(&mut self) -> Option<Goal> {
        self.goals.pop_front()
    }

    /// Gives up the rest of a pass.
    pub fn abandon(&mut self) {
        self.pins.drain(..).for_each(|pin| self.reader.unpin(pin));
    }

    pub fn begin_log(&mut self, catalog: &Catalog, out: &mut dyn Write) -> io::Result<()> {
        let frequency = self.reader.arena.clock().frequency();
        (self.output.summary, self.output.closing) = (Summary::default(), 0);
        self.output.log.begin_log(frequency, self.start, catalog, out)?;
        let functions = &self.filter.functions;
        if !functions.is_empty() {
            self.output
                .log
                .remark(format_args!("only the functions that match `{functions}` were asked for"));
        }
        Ok(())
    }

    /// Adds a remark, while no thread is being written.
    pub fn remark(&mut self, text: impl Display) {
        self.output.log.remark(text);
    }

    /// Brings `track` up to `goal`. Records that are no longer there are counted under `missing`.
    pub fn follow(
        &mut self,
        goal: &Goal,
        track: &mut Track,
        missing: Loss,
        out: &mut dyn Write,
    ) -> Result<(), Stop> {
        let mut whole = true;
        while let Some(pin) = self.pins.pop_front_if(|pin| pin.slot == goal.slot) {
            whole &= self.output.add(&self.reader.copy(pin, &mut self.scratch), track)?;
            self.output.log.write_if_full(out).map_err(Stop::Io)?;
        }
        if track.done.position < goal.mark.position {
            (track.done.position, track.in_step, whole) = (goal.mark.position, false, false);
        }
        if !whole {
            self.count_lost(missing, track.behind(goal.mark));
            track.done.records = goal.mark.records;
        }
        self.output.add(&self.tails.chunk(goal.tail.clone(), goal.mark.position), track)?;
        Ok(())
    }

    /// Cuts the calls that are open in `slot` when the log ends at `end`.
    pub fn close(
        &mut self,
        slot: usize,
        track: &mut Track,
        end: u64,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let arena = &self.reader.arena;
        // A thread that is blocked has yet to hear of a toggle.
        let epoch = arena.layout().slots[slot].epoch.load(Acquire);
        let cause = |function| match (track.in_step, arena.patched_throughout(function, epoch)) {
            (false, _) => Cut::Lost,
            (true, false) => Cut::Toggle,
            (true, true) => Cut::End,
        };
        self.output.closing -= track.thread.closing_cost();
        track.thread.close(end, cause, &mut self.output.log);
        self.output.log.write_if_full(out)
    }

    pub fn count_lost(&mut self, cause: Loss, records: u64) {
        self.output.summary.lost[cause as usize] += records;
    }

    /// Bytes in the log so far.
    pub fn size(&self) -> u64 {
        self.output.log.size()
    }

    /// Writes out all that is collected.
    pub fn write(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.output.log.write(out)
    }

    pub fn end_log(&mut self, end: Moment, out: &mut dyn Write) -> io::Result<Summary> {
        let (now, at_start) = (Counts::of(&self.reader.arena), self.counts_at_start);
        for (index, &cause) in Loss::ALL.iter().enumerate() {
            self.count_lost(cause, now.losses[index].saturating_sub(at_start.losses[index]));
        }
        let Output { log, summary, .. } = &mut self.output;
        summary.short_calls = now.short_calls.saturating_sub(at_start.short_calls);
        let (short_calls, threshold) = (summary.short_calls, self.filter.threshold);
        if !threshold.is_zero() || short_calls > 0 {
            let whose = fmt::from_fn(|f| match threshold {
                Duration::ZERO => f.write_str("another recorder's threshold"),
                _ => write!(f, "the threshold of {threshold:?}"),
            });
            log.remark(format_args!(
                "{whose} left out {short_calls} shorter calls, whose time counts as their callers' own"
            ));
        }
        if let pauses @ 1.. = now.pauses.saturating_sub(at_start.pauses) {
            log.remark(format_args!(
                "the program unpatched sleds while this was recorded (times: {pauses}); calls that were not patched are missing"
            ));
        }
        if let steps @ 1.. = now.clock_steps.saturating_sub(at_start.clock_steps) {
            log.remark(format_args!(
                "a thread's clock jumped back (times: {steps}); each jump counts as no time, and threads may be out of step after it"
            ));
        }
        summary.losses().for_each(|(cause, records)| log.log_note(Note::Loss { cause, records }));
        log.log_note(Note::End(end));
        self.write(out)?;
        Ok(Summary { bytes: self.size(), ..self.output.summary.clone() })
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl Output {
    /// Adds `chunk` to the log. Returns false if records were missing before it or damaged in it.
    fn add(&mut self, chunk: &Chunk<'_>, track: &mut Track) -> Result<bool, Stop> {
        if chunk.words.is_empty() {
            return Ok(true);
        }
        let used = self.log.size() + self.closing + TRAILER_COST;
        let room = |cost| self.max_size.checked_sub(used + cost).ok_or(Stop::SizeLimit);
        let closing_before = track.thread.closing_cost();
        let from = std::mem::replace(&mut track.done.position, chunk.end());
        let in_step = std::mem::replace(&mut track.in_step, false);

        let (mut words, mut follows, mut resume) = (chunk.words, true, None);
        if chunk.opens_block() {
            let Some((checkpoint, calls, rest)) = Checkpoint::decode(words) else {
                return Ok(false);
            };
            follows = from == chunk.start || from == checkpoint.previous_end;
            words = rest;
            if !(follows && in_step && track.thread.is_of(&checkpoint.thread)) {
                resume = Some((checkpoint, calls));
            }
        } else if !in_step {
            return Ok(false);
        }
        let opening =
            resume.as_ref().map_or(ThreadLog::GOING_ON_COST, |it| ThreadLog::resuming_cost(&it.0));
        // Each entry may need an exit to be added.
        let fits = room(opening)? / 2;
        match resume {
            Some((checkpoint, calls)) => {
                track.thread.resume(&checkpoint, !follows, calls, &mut self.log)
            }
            None => track.thread.go_on(&mut self.log),
        }

        let records = words.as_flattened();
        let fitting = &records[..records.len().min(fits as usize)];
        let (count, sound) = track.thread.copy(fitting, &mut self.log);
        self.summary.records += count;
        self.closing = self.closing - closing_before + track.thread.closing_cost();
        track.done.records += count;
        if fitting.len() < records.len() {
            return Err(Stop::SizeLimit);
        }
        track.in_step = sound;
        Ok(follows && sound)
    }
}

/// What the threads of an arena have counted.
#[derive(Clone, Copy, Default)]
struct Counts {
    losses: [u64; Loss::ALL.len()],
    short_calls: u64,
    clock_steps: u64,
    pauses: u64,
}

impl Counts {
    fn of(arena: &Arena) -> Self {
        Self {
            losses: arena.header().losses.each_ref().map(|count| count.load(Relaxed)),
            short_calls: arena.short_calls(),
            pauses: arena.header().pauses.load(Relaxed),
            clock_steps: arena.header().clock_steps.load(Relaxed),
        }
    }
}
