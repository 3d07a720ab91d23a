//! A stream: follows all threads into one log as they run.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use xray_fmt::{Filter, Framer, Loss, Moment, Note};

use super::counts::LogCounts;
use super::drain::{Drain, SlotCursor, Stop};
use super::pass::SlotMark;
use super::reader::BlockReader;
use crate::arena::Arena;
use crate::arena::layout::{BLOCK_BYTES, mode};
use crate::catalog::Catalog;
use crate::output::{FdrWriter, Sink};
use crate::watch::{WATCH_PERIOD, watch};

/// Threads never wake a stream, which would cost them a system call. It looks this often while
/// they fill blocks, so that it finds their records still in cache...
const BUSY_PAUSE: Duration = Duration::from_micros(500);
/// ...and this often otherwise, in which time several busy threads still fit in its memory.
const QUIET_PAUSE: Duration = WATCH_PERIOD;
/// A log that has reached its size limit needs no more passes.
const FULL_PAUSE: Duration = Duration::from_secs(3600);

/// Seconds by which the wall clock must jump for that to count as a step...
const LEAST_STEP: f64 = 0.005;
/// ...beyond this share of the time, by which NTP may slew it.
const MOST_DRIFT: f64 = 0.001;

/// Keeps every record: when the output lags, threads wait for it.
pub struct StreamReader {
    drain: Drain,
    cursors: Vec<SlotCursor>,
    mode: u32,
    wall_clock: Option<WallClock>,
}

/// The readings of both clocks in the latest note of them, and in the latest pass.
struct WallClock {
    noted: Moment,
    previous: Moment,
}

impl StreamReader {
    /// The size at which a log stops unless told otherwise: about 270 million calls.
    pub const DEFAULT_MAX_SIZE: u64 = 4 << 30;
    /// The least size limit, which leaves room for the notes that begin and end a log.
    pub const LEAST_MAX_SIZE: u64 = 16 << 10;

    /// Joins `arena`, unless it has all the readers that it can have. The log will stay within
    /// `max_size` bytes, if the catalog does.
    pub fn join(arena: Arc<Arena>, max_size: u64, filter: Filter) -> Option<Self> {
        Self::join_in(mode::LOSSLESS, 0, arena, max_size, filter)
    }

    /// The same, but no thread ever waits for it. It may lag by as much as a flight recorder keeps.
    pub fn join_without_waits(arena: Arc<Arena>, max_size: u64, filter: Filter) -> Option<Self> {
        Self::join_in(mode::LOSSY, Arena::DEFAULT_MEMORY / 2, arena, max_size, filter)
    }

    /// Has the threads of `arena`, which must be new, keep every record for [`StreamReader::adopt`]
    /// in another process. This does not allocate.
    pub fn reserve(arena: &Arena, filter: &Filter) {
        BlockReader::reserve(arena, mode::LOSSLESS, Arena::DEFAULT_MEMORY, 0, filter.threshold);
    }

    /// The same for [`StreamReader::adopt_without_waits`].
    pub fn reserve_without_waits(arena: &Arena, filter: &Filter) {
        let half = Arena::DEFAULT_MEMORY / 2;
        BlockReader::reserve(arena, mode::LOSSY, half, half, filter.threshold);
    }

    /// The reader for which [`StreamReader::reserve_without_waits`] was called. Its log has no limit.
    pub fn adopt_without_waits(arena: Arc<Arena>, filter: Filter) -> Self {
        Self { mode: mode::LOSSY, ..Self::adopt(arena, u64::MAX, filter) }
    }

    /// The reader for which [`StreamReader::reserve`] was called.
    pub fn adopt(arena: Arc<Arena>, max_size: u64, filter: Filter) -> Self {
        let drain = Drain::new(BlockReader::adopt(arena), filter, max_size);
        Self { drain, cursors: Vec::new(), mode: mode::LOSSLESS, wall_clock: None }
    }

    fn join_in(
        mode: u32,
        history: usize,
        arena: Arc<Arena>,
        max_size: u64,
        filter: Filter,
    ) -> Option<Self> {
        let capacity = Arena::DEFAULT_MEMORY - history;
        let reader = BlockReader::join(arena, mode, capacity, history, filter.threshold)?;
        Some(Self {
            drain: Drain::new(reader, filter, max_size),
            cursors: Vec::new(),
            mode,
            wall_clock: None,
        })
    }

    /// Writes the log. Between passes it calls `ends_within`, which waits for at most the given
    /// time and returns whether the log should end.
    pub fn run(
        self,
        catalog: &Catalog,
        out: &mut dyn Write,
        mut ends_within: impl FnMut(Duration) -> bool,
    ) -> io::Result<LogCounts> {
        let (mut log, mut pause) = (self.begin(catalog, out)?, Duration::ZERO);
        while !ends_within(pause) {
            pause = log.advance(out)?;
        }
        log.finish(None, out)
    }

    /// Begins the log, for a caller that makes the passes itself.
    pub fn begin(self, catalog: &Catalog, out: &mut dyn Write) -> io::Result<StreamLog> {
        let framer = FdrWriter::framer();
        let mut log = StreamLog { reader: self, framer, written: 0, is_full: false };
        log.write(out, |reader, sink| reader.drain.begin_log(catalog, sink))?;
        Ok(log)
    }

    /// Writes what all threads have recorded since the last pass, and returns its size.
    fn pass(&mut self, is_last: bool, out: &mut dyn Sink) -> Result<u64, Stop> {
        let Self { drain, cursors, .. } = self;
        let before = out.size();
        let from = |slot| {
            cursors.get(slot).map_or(drain.reader.start(slot), |it: &SlotCursor| it.done).position
        };
        let now = drain.pass.plan(is_last, &from)?;
        drain.pass.remember_places().inspect_err(|_| drain.pass.abandon())?;
        // These come first, so that a log that is cut short or full has them.
        drain.note_dropped(out)?;
        self.add_new_slots();
        let followed = (0..self.drain.pass.slots.len()).try_for_each(|index| {
            let plan = self.drain.pass.slots[index].clone();
            self.drain.follow(&plan, &mut self.cursors[plan.slot], Loss::Stalled, out)
        });
        self.drain.pass.abandon();
        followed?;
        self.drain.reader.arena.trim();
        watch(&self.drain.reader.arena, self.drain.pid);
        self.drain.note_throttling(out);
        self.drain.note_losses(out);
        self.note_wall_clock(now, out.size() > before, out);
        out.flush()?;
        // Producers downgrade a stalled stream to lossy; restore its mode.
        self.drain.reader.set_mode(self.mode);
        Ok(out.size() - before)
    }

    /// Notes both clocks now and then, and on both sides of a step of the wall clock.
    fn note_wall_clock(&mut self, now: Moment, has_records: bool, out: &mut dyn Sink) {
        let WallClock { noted, previous } =
            self.wall_clock.get_or_insert(WallClock { noted: now, previous: now });
        let frequency = self.drain.reader.arena.clock().frequency() as f64;
        let seconds_since = |then: Moment| now.ticks.saturating_sub(then.ticks) as f64 / frequency;
        let by_wall_clock = now.unix_nanos.wrapping_sub(previous.unix_nanos) as i64 as f64 / 1e9;
        let by_own_clock = seconds_since(*previous);
        let is_stepped =
            (by_wall_clock - by_own_clock).abs() > LEAST_STEP + by_own_clock * MOST_DRIFT;
        if self.drain.has_room(out) && (is_stepped || has_records && seconds_since(*noted) >= 1.0) {
            if is_stepped {
                out.log_note(&Note::Clock(*previous));
            }
            out.log_note(&Note::Clock(now));
            *noted = now;
        }
        *previous = now;
    }

    fn close_all(&mut self, end: u64, out: &mut dyn Sink) -> io::Result<()> {
        self.drain.reader.set_mode(mode::LOSSY);
        for (slot, cursor) in self.cursors.iter_mut().enumerate() {
            self.drain.close(slot, cursor, end, out)?;
        }
        out.flush()
    }

    fn count_the_rest(&mut self) {
        self.add_new_slots();
        for (slot, cursor) in self.drain.reader.arena.slots().zip(&self.cursors) {
            self.drain.output.counts.add_lost(Loss::SizeLimit, cursor.behind(SlotMark::of(slot)));
        }
    }

    fn add_new_slots(&mut self) {
        for slot in self.cursors.len()..self.drain.reader.arena.slots().count() {
            self.cursors.push_mut(SlotCursor::default()).restart(self.drain.reader.start(slot));
        }
    }
}

/// The log of a [`StreamReader`], between two passes. Each method must be given the same output.
pub struct StreamLog {
    reader: StreamReader,
    framer: Framer,
    written: u64,
    /// It has reached its size limit.
    is_full: bool,
}

impl StreamLog {
    /// Writes what has been recorded since the last pass, and returns the time until the next.
    pub fn advance(&mut self, out: &mut dyn Write) -> io::Result<Duration> {
        Ok(match self.pass(false, out)? {
            None => FULL_PAUSE,
            Some(bytes) if bytes < BLOCK_BYTES as u64 => QUIET_PAUSE,
            Some(_) => BUSY_PAUSE,
        })
    }

    /// Makes the last pass. Open calls end now or, for a process that may have ended, at the ticks
    /// when it was `last_alive`.
    pub fn finish(mut self, last_alive: Option<u64>, out: &mut dyn Write) -> io::Result<LogCounts> {
        let now = self.reader.drain.reader.arena.clock().moment();
        let is_whole = self.pass(true, out)?.is_some();
        self.write(out, |reader, sink| {
            if is_whole {
                reader.close_all(last_alive.unwrap_or(now.ticks), sink)?;
                reader.drain.note_waiting_calls(now.ticks, sink)?;
            } else {
                reader.count_the_rest();
            }
            reader.drain.end_log(now, sink)
        })
    }

    /// Returns the bytes written, or `None` once the log is full.
    fn pass(&mut self, is_last: bool, out: &mut dyn Write) -> io::Result<Option<u64>> {
        if self.is_full {
            return Ok(None);
        }
        let bytes = self.write(out, |reader, sink| match reader.pass(is_last, sink) {
            Ok(bytes) => Ok(Some(bytes)),
            // Threads have gone on, so open calls are known only up to their last record.
            Err(Stop::SizeLimit) => reader.close_all(0, sink).map(|()| None),
            Err(Stop::Io(error)) => Err(error),
        })?;
        self.is_full = bytes.is_none();
        Ok(bytes)
    }

    fn write<R>(
        &mut self,
        out: &mut dyn Write,
        write: impl FnOnce(&mut StreamReader, &mut dyn Sink) -> R,
    ) -> R {
        let mut sink = FdrWriter::resume(&mut self.framer, out, self.written);
        let result = write(&mut self.reader, &mut sink);
        self.written = sink.written();
        result
    }
}
