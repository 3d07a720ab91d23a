//! Keeps one thread's part of a log balanced, wherever reading begins, breaks off or ends.
//!
//! The thread's own records are balanced, so they are copied as they are, while following which
//! calls are open. They come from the memory of a program that may be crashing: copying stops at
//! the first one that makes no sense, and resumes at the next checkpoint.

use std::fmt::Display;
use std::io;

use xray_fmt::{Action, Cut, Framer, FunctionId, Note, Record};

use crate::arena::checkpoint::{Block, Checkpoint, LISTED_DEPTH, Thread, entry_record};
use crate::clock::Timestamp;
use crate::os::PageVec;
use crate::output::Sink;

/// Bytes, at most, of a note here together with a TSC wrap.
const NOTE_COST: u64 = 64;
const PREAMBLE: u64 = Framer::PREAMBLE_SIZE as u64;

/// The most calls that are cut in one stretch, which bounds the memory of a sink.
const CUT_AT_ONCE: usize = 8192;

#[derive(Clone, Copy)]
struct OpenCall {
    /// `None` for a call too deep to be in the checkpoint where reading began.
    function: Option<FunctionId>,
    entered: u64,
}

#[derive(Default)]
pub(crate) struct ThreadLog {
    pub thread: Thread,
    stamp: Timestamp,
    open: PageVec<OpenCall>,
    /// How many of `open` have no function, and no entry in the log.
    nameless: usize,
}

impl ThreadLog {
    /// The most bytes that [`ThreadLog::go_on`] adds, now and in a stretch to close calls in.
    pub const GOING_ON_COST: u64 = PREAMBLE + closing_cost(0, 0);

    /// Forgets the thread, whose part of the log must be closed or given up.
    pub fn reset(&mut self) {
        self.open.truncate(0);
        (self.thread, self.nameless) = (Thread::default(), 0);
    }

    /// The most bytes that the open calls can still add to the log.
    pub fn closing_cost(&self) -> u64 {
        if self.open.is_empty() { 0 } else { closing_cost(self.open.len(), self.nameless) }
    }

    /// The most bytes that [`ThreadLog::resume`] adds, now and in closing its calls.
    pub fn resuming_cost(checkpoint: &Checkpoint) -> u64 {
        let named = checkpoint.depth.min(LISTED_DEPTH);
        let entries =
            (named * Record::METADATA_SIZE) as u64 + 8 * u64::from(checkpoint.entry_words);
        let opening = 2 * PREAMBLE + 4 * NOTE_COST + entries;
        opening + closing_cost(checkpoint.depth, checkpoint.depth - named)
    }

    /// Adds a note after the thread's last record.
    pub fn note(&self, note: &dyn Display, log: &mut dyn Sink) -> io::Result<()> {
        self.go_on(log);
        log.note(note);
        log.end_stretch()
    }

    /// Begins a stretch for records that follow straight on those before.
    pub fn go_on(&self, log: &mut dyn Sink) {
        log.begin_stretch(self.thread.id, None, self.stamp);
    }

    /// Begins a stretch for the records after `checkpoint`, when those before it were not all read.
    /// Calls that ended meanwhile are cut, and those that began get their entries.
    pub fn resume(
        &mut self,
        checkpoint: &Checkpoint,
        after_loss: bool,
        block: &Block<'_>,
        log: &mut dyn Sink,
    ) -> io::Result<()> {
        if self.thread.serial == checkpoint.thread.serial {
            self.go_on(log);
            let still_open = self.open.iter().zip(block.calls()).take_while(|(open, listed)| {
                (open.function, open.entered) == (Some(listed.function), listed.entered)
            });
            self.cut_down_to(still_open.count(), Cut::Lost, log)?;
        } else {
            self.close(0, |_| Cut::Lost, log)?;
            self.thread = checkpoint.thread;
            let ticks = block.calls().next().map_or(checkpoint.stamp.ticks, |call| call.entered);
            self.stamp = Timestamp { ticks, ..checkpoint.stamp };
            log.begin_stretch(self.thread.id, Some(self.thread.name.as_str()), self.stamp);
            if checkpoint.depth == 0 && !after_loss {
                return Ok(());
            }
        }
        log.note(&Note::Unknown);
        for call in block.calls().skip(self.open.len()) {
            self.open.push(OpenCall { function: Some(call.function), entered: call.entered })?;
            self.move_to(call.entered, log);
            log.record(entry_record(call.function, !call.arguments.is_empty(), 0));
            log.encoded(call.arguments);
        }
        self.nameless = checkpoint.depth - self.open.len();
        (0..self.nameless)
            .try_for_each(|_| self.open.push(OpenCall { function: None, entered: 0 }))?;
        self.stamp =
            Timestamp { ticks: checkpoint.stamp.ticks.max(self.stamp.ticks), ..checkpoint.stamp };
        log.record(Record::NewCpu { cpu: self.stamp.cpu, ticks: self.stamp.ticks });
        log.note(&Note::Known);
        Ok(())
    }

    /// Copies records into the stretch. Returns how many entries, exits and events they
    /// were, and whether that was all of `records`.
    pub fn copy(&mut self, records: &[u8], log: &mut dyn Sink) -> (u64, bool) {
        let (mut at, mut copied, mut count) = (0, 0, 0);
        let mut time = self.stamp.ticks;
        let mut last_note = (0, &[][..]);
        while let Ok(record) = Record::decode(&records[at..]) {
            let after = record.advance(time);
            match record {
                Record::Function { action, function, .. } if action.is_entry() => {
                    if self
                        .open
                        .push(OpenCall { function: Some(function), entered: after })
                        .is_err()
                    {
                        break;
                    }
                }
                Record::Function { function, .. }
                    if self.open.last().is_some_and(|call| call.function == Some(function)) =>
                {
                    self.open.truncate(self.open.len() - 1);
                }
                Record::Function { function, .. } => {
                    if self.open.last().is_none_or(|call| call.function.is_some()) {
                        break;
                    }
                    self.open.truncate(self.open.len() - 1);
                    self.nameless -= 1;
                    log.encoded(&records[copied..at]);
                    copied = at + Record::FUNCTION_SIZE;
                    let marked = last_note.0 == at
                        && matches!(Note::parse(last_note.1), Ok(Note::Cut { .. }));
                    exit_without_entry(function, after, marked, log);
                }
                Record::CustomEvent { payload, .. } | Record::TypedEvent { payload, .. } => {
                    let (end, padded) =
                        (at + record.size(), at + record.size().next_multiple_of(8));
                    if payload.is_empty() || after < time || padded > records.len() {
                        break;
                    }
                    if end != padded {
                        log.encoded(&records[copied..end]);
                        copied = padded;
                    }
                    match record {
                        Record::TypedEvent { event_type: Note::EVENT_TYPE, .. } => {
                            last_note = (padded, payload)
                        }
                        _ => count += 1,
                    }
                    (at, time) = (padded, after);
                    continue;
                }
                Record::NewCpu { .. } | Record::TscWrap { .. } | Record::CallArgument { .. }
                    if after >= time =>
                {
                    if let Record::NewCpu { cpu, .. } = record {
                        self.stamp.cpu = cpu;
                    }
                    (at, time) = (at + Record::METADATA_SIZE, after);
                    continue;
                }
                _ => break,
            }
            (at, time, count) = (at + Record::FUNCTION_SIZE, after, count + 1);
        }
        log.encoded(&records[copied..at]);
        self.stamp.ticks = time;
        (count, at == records.len())
    }

    /// Cuts all open calls, each for the reason that `cause` gives. Those cut by the end of the
    /// log ran until `end`; the others are only known to have run until the last record.
    pub fn close(
        &mut self,
        end: u64,
        cause: impl Fn(FunctionId) -> Cut,
        log: &mut dyn Sink,
    ) -> io::Result<()> {
        if self.open.is_empty() {
            return Ok(());
        }
        self.go_on(log);
        let running = |call: &OpenCall| call.function.is_some_and(|it| cause(it) == Cut::End);
        let outside = self.open.iter().rposition(running).map_or(0, |index| index + 1);
        let inner_cause = self.open[outside..].iter().find_map(|call| call.function).map(&cause);
        self.cut_down_to(outside, inner_cause.unwrap_or(Cut::Lost), log)?;
        if outside > 0 {
            self.move_to(end, log);
            self.cut_down_to(0, Cut::End, log)?;
        }
        log.end_stretch()
    }

    fn cut_down_to(&mut self, depth: usize, cause: Cut, log: &mut dyn Sink) -> io::Result<()> {
        loop {
            let kept = depth.max(self.open.len().saturating_sub(CUT_AT_ONCE));
            let calls = self.open[kept..].iter().filter_map(|call| call.function);
            let named = calls.clone().count();
            if named > 0 {
                log.note(&Note::Cut { cause, calls: named as u32 });
            }
            for function in calls.rev() {
                log.record(Record::Function { action: Action::Exit, function, delta: 0 });
            }
            self.nameless -= self.open.len() - kept - named;
            self.open.truncate(kept);
            if kept == depth {
                return Ok(());
            }
            log.end_stretch()?;
            self.go_on(log);
        }
    }

    fn move_to(&mut self, ticks: u64, log: &mut dyn Sink) {
        if ticks > self.stamp.ticks {
            self.stamp.ticks = ticks;
            log.record(Record::TscWrap { ticks });
        }
    }
}

/// Writes a cut call with no length. If the thread has `marked` the exit as cut, that note serves.
#[cold]
fn exit_without_entry(function: FunctionId, ticks: u64, marked: bool, log: &mut dyn Sink) {
    log.record(Record::TscWrap { ticks });
    if !marked {
        log.note(&Note::Cut { cause: Cut::Start, calls: 1 });
    }
    for action in [Action::Entry, Action::Exit] {
        log.record(Record::Function { action, function, delta: 0 });
    }
}

const fn closing_cost(depth: usize, nameless: usize) -> u64 {
    let exits = (depth * Record::FUNCTION_SIZE) as u64 + nameless as u64 * NOTE_COST;
    (1 + (depth / CUT_AT_ONCE) as u64) * (PREAMBLE + 2 * NOTE_COST) + exits
}
