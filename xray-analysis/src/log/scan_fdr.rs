//! Scans an FDR log: puts its buffers in order, then checks their bodies on all cores.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use xray_fmt::{
    Action, AnyRecord, Buffer, Buffers, Fault, Format, Framer, Header, Note, NoteError, Record,
    Stretch,
};

use super::overhead::Overhead;
use super::progress::ReadProgress;
use super::scan::{Run, Scan};
use super::threads::Piece;
use super::{joined, resync};
use crate::parallel;

/// Scans `log`, in which typed events of `note_type` are notes.
pub(super) fn scan<'a>(
    log: &'a [u8],
    version: u16,
    header: &Header,
    note_type: Option<u16>,
    progress: &ReadProgress,
) -> Scan<'a> {
    let framing = Buffers::new(log, version, header);
    let scanner = Scanner {
        log,
        version,
        framing: framing.clone(),
        note_type,
        // Only clang's runtime fills in the buffer size.
        counts_short: version == 5 && note_type.is_none() && header.buffer_size != 0,
    };
    let mut whole = Scan::default();
    let mut buffers = Vec::new();
    let up_to = |length| Scan {
        next_log: Some(length),
        ..scan(&log[..length], version, header, note_type, progress)
    };
    for stretch in framing {
        if let Some(length) = joined::next_log_in(log, &stretch) {
            return up_to(length);
        }
        match stretch {
            Stretch::Buffer(buffer) => buffers.push(buffer),
            Stretch::Skipped(bytes, fault) => whole.skip(bytes, fault),
        }
    }
    if note_type.is_none() {
        whole.repeated_buffers = put_in_order(log, &mut buffers);
    }

    let workers = parallel::workers_for(log.len() as u64);
    let parts = parallel::map_chunks(&mut buffers, workers, |buffers| {
        let mut part = Scan::default();
        for buffer in buffers {
            scanner.buffer(buffer, &mut part);
            progress.advance(buffer.body.len());
        }
        part
    });
    for part in parts {
        part.called().for_each(|id| whole.note_actions(id, part.actions.get(id)));
        whole.note_next_log(part.next_log);
        whole.runs.extend(part.runs);
        whole.damage.extend(part.damage);
        whole.notes.extend(part.notes);
        whole.short_buffers += part.short_buffers;
        whole.entries_with_arguments += part.entries_with_arguments;
        whole.overhead.add(part.overhead);
        whole.steps_back += part.steps_back;
        whole.whole_from = whole.whole_from.max(part.whole_from);
    }
    whole.damage.sort_by_key(|damage| damage.bytes.start);
    whole.next_log.map_or(whole, up_to)
}

/// The pid and the notes of a log's first buffer, if that is one of notes about the whole log.
pub(super) fn opening_notes(
    log: &[u8],
) -> Option<(u32, impl Iterator<Item = Result<Note<'_>, NoteError>>)> {
    let Ok((Format::Fdr { version: 5 }, header)) = Header::decode_any(log) else { return None };
    let Stretch::Buffer(Buffer { thread: Note::LOG_THREAD, pid, body, .. }) =
        Buffers::new(log, 5, &header).next()?
    else {
        return None;
    };
    let mut rest = &log[body];
    let next_note = move || loop {
        let record = Record::decode(rest).ok()?;
        rest = &rest[record.size()..];
        match record {
            Record::NewCpu { .. } | Record::TscWrap { .. } => {}
            Record::TypedEvent { event_type: Note::EVENT_TYPE, payload, .. } => {
                return Some(Note::parse(payload));
            }
            _ => return None,
        }
    };
    Some((pid, std::iter::from_fn(next_note)))
}

/// clang writes a wrapped ring in the order of its slots, and can write a buffer twice. Returns
/// the number of repeats that were dropped.
fn put_in_order(log: &[u8], buffers: &mut Vec<Buffer>) -> u64 {
    let first_time = |buffer: &Buffer| {
        Record::decode(&log[buffer.body.clone()]).map_or(0, |record| record.advance(0))
    };
    let key = |buffer: &Buffer| (buffer.pid, buffer.thread, buffer.wall_clock, first_time(buffer));
    buffers.sort_by_cached_key(key);
    let before = buffers.len();
    buffers.dedup_by(|a, b| key(a) == key(b) && log[a.body.clone()] == log[b.body.clone()]);
    (before - buffers.len()) as u64
}

struct Scanner<'a> {
    log: &'a [u8],
    version: u16,
    framing: Buffers<'a>,
    note_type: Option<u16>,
    /// The writer left each typed event's 16-byte head out of its buffer's size, and so cut as
    /// much off the buffer's end.
    counts_short: bool,
}

/// Why a run ended.
enum Stop<'a> {
    End,
    /// It has reached [`Piece::LONG`].
    Long,
    /// The next record opens a thread of this name.
    NewThread(&'a str),
    Fault(Fault),
}

impl<'a> Scanner<'a> {
    fn buffer(&self, buffer: &Buffer, scan: &mut Scan<'a>) {
        let damage_before = scan.damage.len();
        let mut swallowed = self.body(buffer, scan);
        // The size of a buffer that was cut short can lead exactly to a buffer of the next log.
        if swallowed.is_some() || scan.damage.len() > damage_before {
            scan.note_next_log(joined::next_log(self.log, buffer.body.clone()));
        }
        // A size that is too large can lead exactly to a later buffer, and so pass for right.
        while let Some(range) = swallowed.take() {
            for stretch in self.framing.within(range.clone()) {
                match stretch {
                    Stretch::Skipped(bytes, fault) => scan.skip(bytes, fault),
                    Stretch::Buffer(buffer) => {
                        if let Some(rest) = self.body(&buffer, scan) {
                            swallowed = Some(rest.start..range.end);
                            break;
                        }
                    }
                }
            }
        }
    }

    /// Scans a buffer's body, and returns the rest of it if another buffer starts there.
    fn body(&self, buffer: &Buffer, scan: &mut Scan<'a>) -> Option<Range<usize>> {
        let Range { mut start, end } = buffer.body;
        let (mut time, mut opens, mut typed_events) = (0, None, 0);
        loop {
            let piece = Piece { range: start..end, time, missing_after: 0 };
            let mut run =
                Run { pid: buffer.pid, thread: buffer.thread, piece, opens, ..Run::default() };
            let stop = self.run(&mut run, &mut time, &mut typed_events, scan);
            start = run.piece.range.end;
            opens = None;
            let is_short = self.counts_short && typed_events > 0;
            let next = match stop {
                Stop::Long => Continue(()),
                Stop::NewThread(name) => {
                    opens = Some(name);
                    Continue(())
                }
                Stop::End | Stop::Fault(Fault::CutRecord | Fault::CutPayload(_))
                    if is_short && buffer.missing == 0 =>
                {
                    scan.short_buffers += 1;
                    // Each event costs two function records, and the cut can go through one more.
                    run.piece.missing_after = typed_events.saturating_mul(2).saturating_add(1);
                    Break(None)
                }
                Stop::End if buffer.missing == 0 => Break(None),
                Stop::End => {
                    scan.skip(end..end, Fault::CutBuffer(buffer.missing));
                    run.piece.missing_after = Piece::ANY_NUMBER;
                    Break(None)
                }
                Stop::Fault(Fault::Misplaced) if self.framing.opens_buffer(start) => {
                    Break(Some(start..end))
                }
                Stop::Fault(fault) => {
                    let intact = resync::next_intact(&self.log[..end], start + 1, self.version);
                    scan.skip(start..intact, fault);
                    run.piece.missing_after = Piece::ANY_NUMBER;
                    start = intact;
                    if intact == end { Break(None) } else { Continue(()) }
                }
            };
            // What comes before a thread's opening note only sets the time.
            if run.span.is_some() || opens.is_none() {
                scan.runs.push(run);
            }
            if let Break(swallowed) = next {
                return swallowed;
            }
        }
    }

    /// Scans the records of `run`, and ends its range where they stop.
    fn run(
        &self,
        run: &mut Run<'a>,
        time: &mut u64,
        typed_events: &mut u32,
        scan: &mut Scan<'a>,
    ) -> Stop<'a> {
        let Range { start, end } = run.piece.range;
        let mut rest = &self.log[start..end];
        let stop = loop {
            let (near, _) = rest.split_at(rest.len().min(Piece::LONG));
            rest = &rest[function_records(near, run, time, scan)..];
            if rest.is_empty() {
                break Stop::End;
            }
            let offset = end - rest.len();
            if Record::decode_function(rest).is_some() {
                break Stop::Long;
            }
            let record = match AnyRecord::decode(rest, self.version) {
                Ok(record) => record,
                Err(fault) => break Stop::Fault(fault),
            };
            if offset - start >= Piece::LONG && Record::decode_argument(rest).is_none() {
                break Stop::Long;
            }
            match record {
                AnyRecord::EndOfBuffer => break Stop::End,
                AnyRecord::TimedEvent { ticks, .. } => {
                    run.events += 1;
                    run.cover(ticks);
                }
                AnyRecord::Current(record) => {
                    let after = record.advance(*time);
                    match record {
                        Record::TypedEvent { event_type, payload, .. }
                            if Some(event_type) == self.note_type
                                && run.thread == Note::LOG_THREAD =>
                        {
                            scan.notes.push(payload);
                        }
                        Record::TypedEvent { event_type, payload, .. }
                            if Some(event_type) == self.note_type =>
                        {
                            match Note::parse(payload) {
                                Ok(Note::Thread(_)) if offset == start && run.opens.is_some() => {}
                                Ok(Note::Thread(name)) => break Stop::NewThread(name),
                                Ok(note) => thread_note(note, after, run, scan),
                                Err(_) => run.cover(after),
                            }
                        }
                        Record::CustomEvent { .. } | Record::TypedEvent { .. } => {
                            *typed_events += u32::from(matches!(record, Record::TypedEvent { .. }));
                            run.events += 1;
                            run.cover(after);
                        }
                        Record::NewCpu { .. } | Record::TscWrap { .. } => {
                            scan.steps_back +=
                                u64::from((Framer::FIRST_TICK + 1..*time).contains(&after));
                        }
                        Record::CallArgument { .. } | Record::Function { .. } => {}
                        _ => break Stop::Fault(Fault::Misplaced),
                    }
                    *time = after;
                }
            }
            rest = &rest[record.size()..];
        };
        run.piece.range.end = end - rest.len();
        stop
    }
}

/// Takes in a note that is among a thread's records at `time`.
fn thread_note<'a>(note: Note<'a>, time: u64, run: &mut Run<'a>, scan: &mut Scan<'_>) {
    run.cover(time);
    match note {
        Note::Cancelled { function, .. } => scan.note_action(function, Action::Exit),
        Note::Unknown => run.opens_with_gap |= run.function_records + run.events == 0,
        Note::Known => {
            run.first_gap_end.get_or_insert(time);
            scan.whole_from = scan.whole_from.max(time);
        }
        Note::Renamed(name) => run.renamed = Some(name),
        Note::Stall(stalled) => scan.overhead.add(Overhead { stalled, ..Overhead::default() }),
        Note::Short { threshold, counts } => {
            for (function, short_calls) in Note::short_counts(counts) {
                scan.note_action(function, Action::Exit);
                scan.overhead.add(Overhead { stalled: 0, short_calls, threshold });
            }
        }
        _ => {}
    }
}

/// Scans the function records and arguments at the start of `bytes`, which are nearly all of a log,
/// and returns their size.
#[inline(never)]
fn function_records(bytes: &[u8], run: &mut Run<'_>, time: &mut u64, scan: &mut Scan<'_>) -> usize {
    let Some(first) = Record::decode_function(bytes) else { return 0 };
    run.cover(time.wrapping_add(first.2.into()));
    let (mut rest, mut now, mut records) = (bytes, *time, 0);
    while let Some((action, function, delta)) = Record::decode_function(rest) {
        scan.note_action(function, action);
        now = now.wrapping_add(delta.into());
        rest = &rest[Record::FUNCTION_SIZE..];
        records += 1;
        if Record::decode_argument(rest).is_some() {
            scan.entries_with_arguments += 1;
            while Record::decode_argument(rest).is_some() {
                rest = &rest[Record::METADATA_SIZE..];
            }
        }
    }
    run.function_records += records;
    run.cover(now);
    *time = now;
    bytes.len() - rest.len()
}
