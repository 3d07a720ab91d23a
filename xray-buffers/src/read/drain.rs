//! Moves records from an arena into a log, and accounts for those that do not get there.
//!
//! Streams, snapshots and crash logs all go through here. Given room in advance, it neither
//! allocates nor locks, so it can run in the handler of a fatal signal.

use std::collections::VecDeque;
use std::fmt;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use xray_fmt::{Cut, Filter, Loss, Moment, Note};

use super::reader::{BlockReader, Chunk, Pin, SlotMark};
use super::thread_log::ThreadLog;
use super::uncommitted::Uncommitted;
use crate::arena::Arena;
use crate::arena::checkpoint::Checkpoint;
use crate::arena::layout::{BLOCK_WORDS, BLOCKS, MAX_THREADS};
use crate::catalog::Catalog;
use crate::output::Sink;

/// Bytes, at most, of the notes that end a log.
const TRAILER_COST: u64 = 1024;

/// What went into a log, and what did not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LogCounts {
    /// The size of the log.
    pub bytes: u64,
    /// The entries, exits and events in it.
    pub records: u64,
    /// The calls that were dropped for being under the threshold.
    pub short_calls: u64,
    lost: [u64; Loss::ALL.len()],
}

impl LogCounts {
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
pub(crate) struct SlotPlan {
    started: u64,
    pub slot: usize,
    mark: SlotMark,
    /// In the last pass, where the copy of its tail is.
    tail: Range<usize>,
}

/// How much of one slot is in the log.
pub(crate) struct SlotCursor {
    /// All before this is in the log or counted as lost.
    done: SlotMark,
    /// `thread` has followed the records up to `done`, with none missing at the end.
    in_step: bool,
    thread: ThreadLog,
}

impl SlotCursor {
    /// Allocates no more so long as at most `depth` calls are open.
    pub fn new(start: SlotMark, depth: usize) -> Self {
        Self { done: start, in_step: false, thread: ThreadLog::new(depth) }
    }

    pub fn restart(&mut self, start: SlotMark) {
        (self.done, self.in_step) = (start, false);
        self.thread.reset();
    }

    pub fn position(&self) -> u64 {
        self.done.position
    }

    /// Records that the slot has got beyond this cursor.
    pub fn behind(&self, mark: SlotMark) -> u64 {
        mark.records.saturating_sub(self.done.records)
    }
}

/// Why a pass ended early.
pub(crate) enum Stop {
    SizeLimit,
    Io(io::Error),
}

pub(crate) struct Drain {
    pub reader: BlockReader,
    start: Moment,
    counts_at_start: Counts,
    filter: Filter,
    goals: VecDeque<SlotPlan>,
    pins: VecDeque<Pin>,
    tails: Uncommitted,
    scratch: Box<[[u8; 8]; BLOCK_WORDS]>,
    output: Output,
}

struct Output {
    summary: LogCounts,
    max_size: u64,
    /// Bytes that closing all open calls would take.
    closing: u64,
}

impl Drain {
    pub fn new(reader: BlockReader, filter: Filter, max_size: u64) -> Self {
        let (start, counts_at_start) = match reader.is_from_start {
            true => (reader.arena.made(), Counts::default()),
            false => (reader.arena.clock().moment(), Counts::of(&reader.arena)),
        };
        Self {
            start,
            counts_at_start,
            filter,
            tails: Uncommitted::new(),
            goals: VecDeque::with_capacity(MAX_THREADS),
            pins: VecDeque::with_capacity(BLOCKS),
            scratch: Box::new([[0; 8]; BLOCK_WORDS]),
            output: Output { summary: LogCounts::default(), max_size, closing: 0 },
            reader,
        }
    }

    /// Begins a pass: notes how far each slot has got, and pins its blocks from position `from` on.
    pub fn plan(&mut self, is_last: bool, from: impl Fn(&BlockReader, usize) -> u64) {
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
            (started <= newest).then_some(SlotPlan { started, slot, mark, tail: 0..0 })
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
    pub fn next_goal(&mut self) -> Option<SlotPlan> {
        self.goals.pop_front()
    }

    /// Gives up the rest of a pass.
    pub fn abandon(&mut self) {
        self.pins.drain(..).for_each(|pin| self.reader.unpin(pin));
    }

    pub fn begin_log(&mut self, catalog: &Catalog, log: &mut dyn Sink) -> io::Result<()> {
        let frequency = self.reader.arena.clock().frequency();
        (self.output.summary, self.output.closing) = (LogCounts::default(), 0);
        log.begin_log(frequency, self.start, catalog)?;
        let functions = &self.filter.functions;
        if !functions.is_empty() {
            remark(log, format_args!("only the functions that match `{functions}` were asked for"));
        }
        Ok(())
    }

    /// Brings `cursor` up to `goal`. Records that are no longer there are counted under `missing`.
    pub fn follow(
        &mut self,
        goal: &SlotPlan,
        cursor: &mut SlotCursor,
        missing: Loss,
        log: &mut dyn Sink,
    ) -> Result<(), Stop> {
        let mut whole = true;
        while let Some(pin) = self.pins.pop_front_if(|pin| pin.slot == goal.slot) {
            whole &= self.output.add(&self.reader.copy(pin, &mut self.scratch), cursor, log)?;
            log.end_stretch().map_err(Stop::Io)?;
        }
        if cursor.done.position < goal.mark.position {
            (cursor.done.position, cursor.in_step, whole) = (goal.mark.position, false, false);
        }
        if !whole {
            self.count_lost(missing, cursor.behind(goal.mark));
            cursor.done.records = goal.mark.records;
        }
        self.output.add(&self.tails.chunk(goal.tail.clone(), goal.mark.position), cursor, log)?;
        Ok(())
    }

    /// Cuts the calls that are open in `slot` when the log ends at `end`.
    pub fn close(
        &mut self,
        slot: usize,
        cursor: &mut SlotCursor,
        end: u64,
        log: &mut dyn Sink,
    ) -> io::Result<()> {
        let arena = &self.reader.arena;
        // A thread that is blocked has yet to hear of a toggle.
        let epoch = arena.layout().slots[slot].epoch.load(Acquire);
        let cause = |function| match (cursor.in_step, arena.patched_throughout(function, epoch)) {
            (false, _) => Cut::Lost,
            (true, false) => Cut::Toggle,
            (true, true) => Cut::End,
        };
        self.output.closing -= cursor.thread.closing_cost();
        cursor.thread.close(end, cause, log);
        log.end_stretch()
    }

    pub fn count_lost(&mut self, cause: Loss, records: u64) {
        self.output.summary.lost[cause as usize] += records;
    }

    pub fn end_log(&mut self, end: Moment, log: &mut dyn Sink) -> io::Result<LogCounts> {
        let (now, at_start) = (Counts::of(&self.reader.arena), self.counts_at_start);
        for (index, &cause) in Loss::ALL.iter().enumerate() {
            self.count_lost(cause, now.losses[index].saturating_sub(at_start.losses[index]));
        }
        let summary = &mut self.output.summary;
        summary.short_calls = now.short_calls.saturating_sub(at_start.short_calls);
        let (short_calls, threshold) = (summary.short_calls, self.filter.threshold);
        if !threshold.is_zero() || short_calls > 0 {
            let whose = fmt::from_fn(|f| match threshold {
                Duration::ZERO => f.write_str("another recorder's threshold"),
                _ => write!(f, "the threshold of {threshold:?}"),
            });
            remark(
                log,
                format_args!(
                    "{whose} left out {short_calls} shorter calls, whose time counts as their callers' own"
                ),
            );
        }
        if let pauses @ 1.. = now.pauses.saturating_sub(at_start.pauses) {
            remark(
                log,
                format_args!(
                    "the program unpatched sleds while this was recorded (times: {pauses}); calls that were not patched are missing"
                ),
            );
        }
        if let steps @ 1.. = now.clock_steps.saturating_sub(at_start.clock_steps) {
            remark(
                log,
                format_args!(
                    "a thread's clock jumped back (times: {steps}); each jump counts as no time, and threads may be out of step after it"
                ),
            );
        }
        summary.losses().for_each(|(cause, records)| log.log_note(&Note::Loss { cause, records }));
        log.log_note(&Note::End(end));
        log.flush()?;
        Ok(LogCounts { bytes: log.size(), ..self.output.summary.clone() })
    }
}

/// Adds a remark, which each report passes on.
pub(crate) fn remark(log: &mut dyn Sink, text: impl fmt::Display) {
    log.log_note(&format_args!("{}{text}", Note::Remark("")));
}

impl Drop for Drain {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl Output {
    /// Adds `chunk` to the log. Returns false if records were missing before it or damaged in it.
    fn add(
        &mut self,
        chunk: &Chunk<'_>,
        cursor: &mut SlotCursor,
        log: &mut dyn Sink,
    ) -> Result<bool, Stop> {
        if chunk.words.is_empty() {
            return Ok(true);
        }
        let used = log.size() + self.closing + TRAILER_COST;
        let room = |cost| self.max_size.checked_sub(used + cost).ok_or(Stop::SizeLimit);
        let closing_before = cursor.thread.closing_cost();
        let from = std::mem::replace(&mut cursor.done.position, chunk.end());
        let in_step = std::mem::replace(&mut cursor.in_step, false);

        let (mut words, mut follows, mut resume) = (chunk.words, true, None);
        if chunk.opens_block() {
            let Some((checkpoint, calls, rest)) = Checkpoint::decode(words) else {
                return Ok(false);
            };
            follows = from == chunk.start || from == checkpoint.previous_end;
            words = rest;
            if !(follows && in_step && cursor.thread.is_of(&checkpoint.thread)) {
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
            Some((checkpoint, calls)) => cursor.thread.resume(&checkpoint, !follows, calls, log),
            None => cursor.thread.go_on(log),
        }

        let records = words.as_flattened();
        let fitting = &records[..records.len().min(fits as usize)];
        let (count, sound) = cursor.thread.copy(fitting, log);
        self.summary.records += count;
        self.closing = self.closing - closing_before + cursor.thread.closing_cost();
        cursor.done.records += count;
        if fitting.len() < records.len() {
            return Err(Stop::SizeLimit);
        }
        cursor.in_step = sound;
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
