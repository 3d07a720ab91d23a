//! A stream: follows all threads into one log as they run.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use xray_fmt::{Filter, Framer, Loss};

use super::drain::{Drain, LogCounts, SlotCursor, Stop};
use super::reader::BlockReader;
use crate::arena::Arena;
use crate::arena::layout::{BLOCK_BYTES, mode};
use crate::catalog::Catalog;
use crate::output::{FdrWriter, Sink};

/// Threads never wake a stream, which would cost them a system call. It looks this often while
/// they fill blocks, so that it finds their records still in cache...
const BUSY_PAUSE: Duration = Duration::from_micros(500);
/// ...and this often otherwise, in which time several busy threads still fit in its memory.
const QUIET_PAUSE: Duration = Duration::from_millis(10);

/// Keeps every record: when the output lags, threads wait for it.
pub struct StreamReader {
    drain: Drain,
    cursors: Vec<SlotCursor>,
    mode: u32,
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

    fn join_in(
        mode: u32,
        history: usize,
        arena: Arc<Arena>,
        max_size: u64,
        filter: Filter,
    ) -> Option<Self> {
        let capacity = Arena::DEFAULT_MEMORY - history;
        let reader = BlockReader::join(arena, mode, capacity, history, filter.threshold)?;
        Some(Self { drain: Drain::new(reader, filter, max_size), cursors: Vec::new(), mode })
    }

    /// Writes the log. Between passes it calls `ends_within`, which waits for at most the given
    /// time and returns whether the log should end.
    pub fn run(
        mut self,
        catalog: &Catalog,
        out: &mut dyn Write,
        mut ends_within: impl FnMut(Duration) -> bool,
    ) -> io::Result<LogCounts> {
        let mut framer = Framer::with_capacity(FdrWriter::WRITE_SIZE + BLOCK_BYTES);
        let out = &mut FdrWriter::new(&mut framer, out);
        let clock = self.drain.reader.arena.clock();
        self.drain.begin_log(catalog, out)?;
        let mut pause = Duration::ZERO;
        loop {
            let is_last = ends_within(pause);
            let now = clock.moment();
            match self.pass(is_last, out) {
                Err(Stop::Io(error)) => return Err(error),
                Err(Stop::SizeLimit) => {
                    // Threads have gone on, so open calls are known only up to their last record.
                    self.close_all(0, out)?;
                    while !is_last && !ends_within(Duration::from_secs(3600)) {}
                    self.count_the_rest();
                    return self.drain.end_log(clock.moment(), out);
                }
                Ok(_) if is_last => {
                    self.close_all(now.ticks, out)?;
                    return self.drain.end_log(now, out);
                }
                Ok(bytes) if bytes < BLOCK_BYTES as u64 => pause = QUIET_PAUSE,
                Ok(_) => pause = BUSY_PAUSE,
            }
        }
    }

    /// Writes what all threads have recorded since the last pass, and returns its size.
    fn pass(&mut self, is_last: bool, out: &mut dyn Sink) -> Result<u64, Stop> {
        let Self { drain, cursors, .. } = self;
        let before = out.size();
        drain.plan(is_last, |reader, slot| {
            cursors.get(slot).map_or(reader.start(slot).position, SlotCursor::position)
        });
        self.add_new_slots();
        let mut result = Ok(());
        while let (Ok(()), Some(goal)) = (&result, self.drain.next_goal()) {
            result = self.drain.follow(&goal, &mut self.cursors[goal.slot], Loss::Stalled, out);
        }
        self.drain.abandon();
        result?;
        self.drain.reader.arena.trim();
        out.flush().map_err(Stop::Io)?;
        // Producers downgrade a stalled stream to lossy; restore its mode.
        self.drain.reader.set_mode(self.mode);
        Ok(out.size() - before)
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
        for (slot, cursor) in self.cursors.iter().enumerate() {
            self.drain.count_lost(Loss::SizeLimit, cursor.behind(self.drain.reader.mark(slot)));
        }
    }

    fn add_new_slots(&mut self) {
        let reader = &self.drain.reader;
        let new = self.cursors.len()..reader.arena.slots().len();
        self.cursors.extend(new.map(|slot| SlotCursor::new(reader.start(slot), 0)));
    }
}
