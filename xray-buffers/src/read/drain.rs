//! Moves records from an arena into a log, and accounts for those that do not get there.
//!
//! Streams, snapshots and crash logs all go through here. It uses no allocator and no lock, so it
//! can run in the handler of a fatal signal.

use std::fmt;
use std::io;
use std::sync::atomic::Ordering::Acquire;

use xray_fmt::{Cut, Filter, Loss, Moment, Note};

use super::counts::{ArenaCounts, LogCounts, remark};
use super::pass::{Chunk, Pass, SlotMark, SlotPlan};
use super::reader::BlockReader;
use super::thread_log::ThreadLog;
use crate::arena::checkpoint::Checkpoint;
use crate::arena::layout::{BLOCK_WORDS, SAMPLE_PERIOD_NANOS, ThreadSlot};
use crate::arena::waiting::Waiting;
use crate::catalog::Catalog;
use crate::output::Sink;
use crate::watch::{TaskFiles, quota};
use crate::write::short_counts::short_note;

/// Bytes, at most, of the notes that end a log.
const TRAILER_COST: u64 = 1536;
/// Bytes, at most, of one note that is left out if the log has no room for it.
const OPTIONAL_NOTE_COST: u64 = 1024;
/// So many counts of short calls fit in that.
const COUNTS_IN_NOTE: usize = 24;

/// How much of one slot is in the log.
#[derive(Default)]
pub(crate) struct SlotCursor {
    /// All before this is in the log or counted as lost.
    pub done: SlotMark,
    /// `thread` has followed the records up to `done`, with none missing at the end.
    in_step: bool,
    thread: ThreadLog,
}

impl SlotCursor {
    pub fn restart(&mut self, start: SlotMark) {
        (self.done, self.in_step) = (start, false);
        self.thread.reset();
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

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub(crate) struct Drain {
    pub pass: Pass,
    pub reader: BlockReader,
    pub output: Output,
    start: Moment,
    counts_at_start: ArenaCounts,
    filter: Filter,
    /// The process whose threads these are.
    pub pid: u32,
    /// The number of the next time of throttling to note.
    next_throttling: u64,
    noted_drops: NotedDrops,
    scratch: Box<[[u8; 8]; BLOCK_WORDS]>,
}

/// How much a log has of the functions that the budget dropped.
#[derive(Default)]
struct NotedDrops {
    changes: u64,
    /// The time of the latest change that is certain to be in the log.
    until: u64,
}

pub(crate) struct Output {
    pub counts: LogCounts,
    max_size: u64,
    /// Bytes that closing all open calls would take.
    closing: u64,
}

impl Drain {
    pub fn new(reader: BlockReader, filter: Filter, max_size: u64) -> Self {
        let (start, counts_at_start) = match reader.is_from_start {
            true => (reader.arena.made(), ArenaCounts::default()),
            false => (reader.arena.clock().moment(), ArenaCounts::of(&reader.arena)),
        };
        Self {
            pass: Pass::new(reader.arena.clone()),
            output: Output { counts: LogCounts::default(), max_size, closing: 0 },
            scratch: Box::new([[0; 8]; BLOCK_WORDS]),
            pid: 0,
            next_throttling: 0,
            noted_drops: NotedDrops::default(),
            start,
            counts_at_start,
            filter,
            reader,
        }
    }

    pub fn begin_log(&mut self, catalog: &Catalog, log: &mut dyn Sink) -> io::Result<()> {
        (self.output.counts, self.output.closing, self.pid) =
            (LogCounts::default(), 0, catalog.pid);
        log.begin_log(self.reader.arena.clock().frequency(), self.start, catalog)?;
        (self.next_throttling, self.noted_drops) = (0, NotedDrops::default());
        if self.reader.arena.header().unsampled_threads.load(Acquire) == 0 {
            log.log_note(&Note::Sampled(SAMPLE_PERIOD_NANOS));
        }
        let functions = &self.filter.functions;
        if !functions.is_empty() {
            remark(log, format_args!("only the functions that match `{functions}` were asked for"));
        }
        Ok(())
    }

    /// Brings `cursor` up to `plan`. Records that are no longer there are counted under `missing`.
    pub fn follow(
        &mut self,
        plan: &SlotPlan,
        cursor: &mut SlotCursor,
        missing: Loss,
        log: &mut dyn Sink,
    ) -> Result<(), Stop> {
        let mut whole = true;
        while let Some(chunk) = self.pass.next_chunk(plan.slot, &mut self.scratch) {
            self.reader.release(plan.slot, chunk.end());
            whole &= self.output.add(&chunk, cursor, log)?;
            log.end_stretch()?;
        }
        if cursor.done.position < plan.mark.position {
            (cursor.done.position, cursor.in_step, whole) = (plan.mark.position, false, false);
        }
        if !whole {
            self.output.counts.add_lost(missing, cursor.behind(plan.mark));
            cursor.done.records = plan.mark.records;
        }
        self.output.add(&self.pass.uncommitted(plan), cursor, log)?;
        for pairs in self.pass.short_counts(plan).chunks(COUNTS_IN_NOTE).filter(|_| cursor.in_step)
        {
            self.output.room_after(OPTIONAL_NOTE_COST, log)?;
            cursor.thread.note(&short_note(plan.threshold, pairs), log)?;
        }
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
        let (arena, thread) = (&self.reader.arena, cursor.thread.thread);
        let slot = arena.slot(slot);
        // A thread that is blocked has yet to hear of a toggle, or to say that it has a new name.
        let epoch = slot.epoch.load(Acquire);
        let is_live = slot.state.load(Acquire) == ThreadSlot::LIVE
            && slot.started.load(Acquire) == thread.serial;
        let files = TaskFiles { pid: self.pid, thread: thread.id };
        // The main thread of another process may have called `exec`, and be another program by now.
        let is_same_program = self.pid == std::process::id() || thread.id != self.pid;
        if is_live && is_same_program && self.has_room(log) {
            if let Some(name) = files.name().filter(|&name| name != thread.name) {
                cursor.thread.note(&Note::Renamed(name.as_str()), log)?;
            }
            // No sample will end the stretch of a thread that is stuck.
            let is_stuck = || slot.written.committed.load(Acquire) <= cursor.done.position;
            let is_other = thread.id != rustix::thread::gettid().as_raw_pid() as u32;
            if is_other
                && cursor.thread.closing_cost() > 0
                && is_stuck()
                && let Some(sighting) = files.look(end).filter(|_| is_stuck())
            {
                cursor.thread.note(&sighting.note(), log)?;
            }
        }
        let cause = |function| match (cursor.in_step, arena.patched_throughout(function, epoch)) {
            (false, _) => Cut::Lost,
            (true, false) => Cut::Toggle,
            (true, true) => Cut::End,
        };
        self.output.closing -= cursor.thread.closing_cost();
        cursor.thread.close(end, cause, log)
    }

    /// Whether the size limit leaves room for one more note.
    pub fn has_room(&self, log: &dyn Sink) -> bool {
        self.output.room_after(OPTIONAL_NOTE_COST, log).is_ok()
    }

    /// Lists the async calls that are waiting at the time `end`.
    pub fn note_waiting_calls(&self, end: u64, log: &mut dyn Sink) -> io::Result<()> {
        let calls = self.reader.arena.waiting_calls().map(|(_, waiting)| waiting);
        let mut calls = calls.filter(|waiting| waiting.call.started <= end);
        while let Some(Waiting { function, call, next_poll, parent, arguments }) = calls.next() {
            if !self.has_room(log) {
                let left = 1 + calls.count();
                remark(log, format_args!("the size limit left out {left} waiting async calls"));
                break;
            }
            let note = Note::Pending { function, call, next_poll, parent, arguments: "" };
            let arguments = fmt::from_fn(|f| {
                let mut arguments = arguments.iter().flatten().enumerate();
                arguments.try_for_each(|(at, it)| {
                    write!(f, "{}{it:032x}", if at > 0 { " " } else { "" })
                })
            });
            log.log_note(&format_args!("{note}{arguments}"));
            log.end_stretch()?;
        }
        Ok(())
    }

    /// Notes the times of throttling that watchers have found since this was last called.
    pub fn note_throttling(&mut self, log: &mut dyn Sink) {
        for note in quota::notes(&self.reader.arena, &mut self.next_throttling) {
            let is_earlier = matches!(note, Note::Throttled { to, .. } if to < self.start.ticks);
            if !is_earlier && self.has_room(log) {
                log.log_note(&note);
            }
        }
    }

    /// Notes the functions that the budget has dropped or restored since this was last called.
    pub fn note_dropped(&mut self, log: &mut dyn Sink) -> io::Result<()> {
        let arena = &self.reader.arena;
        let changes = arena.drop_changes();
        if changes == std::mem::replace(&mut self.noted_drops.changes, changes) {
            return Ok(());
        }
        // Changes come in the order of time, so a second scan misses none up to the first's latest.
        let latest = arena.dropped().map(|(_, changed)| changed).max().unwrap_or(0);
        let noted = std::mem::replace(&mut self.noted_drops.until, latest);
        for (note, changed) in arena.dropped() {
            let is_earlier =
                matches!(note, Note::Dropped { until: Some(it), .. } if it < self.start.ticks);
            if changed > noted && !is_earlier && self.has_room(log) {
                log.log_note(&note);
                log.end_stretch()?;
            }
        }
        Ok(())
    }

    /// Notes the records that have been lost since this was last called, for whoever reads the log
    /// as it is written.
    pub fn note_losses(&mut self, log: &mut dyn Sink) {
        if self.has_room(log) {
            let counted = [self.counts_at_start.losses, ArenaCounts::losses(&self.reader.arena)];
            self.output.counts.note_losses(counted, log);
        }
    }

    pub fn end_log(&mut self, end: Moment, log: &mut dyn Sink) -> io::Result<LogCounts> {
        self.note_throttling(log);
        self.note_dropped(log)?;
        let counted = [self.counts_at_start, ArenaCounts::of(&self.reader.arena)];
        self.output.counts.conclude(counted, self.filter.threshold, log);
        log.log_note(&Note::End(end));
        log.flush()?;
        self.output.counts.bytes = log.size();
        Ok(self.output.counts.clone())
    }
}

impl Output {
    /// The bytes that the size limit leaves for records, after `cost` more.
    fn room_after(&self, cost: u64, log: &dyn Sink) -> Result<u64, Stop> {
        self.max_size
            .checked_sub(log.size() + self.closing + TRAILER_COST + cost)
            .ok_or(Stop::SizeLimit)
    }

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
        let closing_before = cursor.thread.closing_cost();
        let from = std::mem::replace(&mut cursor.done.position, chunk.end());
        let in_step = std::mem::replace(&mut cursor.in_step, false);

        let (mut words, mut follows, mut resume) = (chunk.words, true, None);
        if chunk.opens_block() {
            let Some((checkpoint, block)) = Checkpoint::decode(words) else { return Ok(false) };
            follows = from == chunk.start || from == checkpoint.previous_end;
            words = block.rest;
            if !(follows && in_step && cursor.thread.thread.serial == checkpoint.thread.serial) {
                // The short calls were made in a block that this log lacks.
                words = &words[block.short_counts.len()..];
                resume = Some((checkpoint, block));
            }
        } else if !in_step {
            return Ok(false);
        }
        let opening =
            resume.as_ref().map_or(ThreadLog::GOING_ON_COST, |it| ThreadLog::resuming_cost(&it.0));
        // Each entry may need an exit to be added.
        let fits = self.room_after(opening, log)? / 2;
        match resume {
            Some((checkpoint, block)) => {
                cursor.thread.resume(&checkpoint, !follows, &block, log)?
            }
            None => cursor.thread.go_on(log),
        }

        let records = words.as_flattened();
        let fitting = &records[..records.len().min(fits as usize)];
        let (count, sound) = cursor.thread.copy(fitting, log);
        self.counts.records += count;
        self.closing = self.closing - closing_before + cursor.thread.closing_cost();
        cursor.done.records += count;
        if fitting.len() < records.len() {
            return Err(Stop::SizeLimit);
        }
        cursor.in_step = sound;
        Ok(follows && sound)
    }
}
