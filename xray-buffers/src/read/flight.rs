//! The flight recorder: threads keep their recent past, and snapshots copy it.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;

use xray_fmt::{Filter, Framer, Loss, Record};

use super::drain::{Drain, LogCounts, SlotCursor, Stop, remark};
use super::reader::{BlockReader, SlotMark};
use crate::arena::Arena;
use crate::arena::layout::{BLOCK_BYTES, MAX_DEPTH, mode};
use crate::catalog::Catalog;
use crate::output::{FdrWriter, Sink};

/// Closing the deepest stack, and a block of exits that each grow into a cut call.
const LARGEST_BUFFER: usize = MAX_DEPTH * Record::FUNCTION_SIZE + 16 * BLOCK_BYTES;

/// Has threads keep their recent past for as long as it lives. It never makes them wait.
pub struct FlightReader {
    drain: Drain,
    framer: Framer,
    cursor: SlotCursor,
    /// When open calls end, if not at the time of the snapshot.
    last_alive: Option<u64>,
}

impl FlightReader {
    /// Joins `arena`, unless it has all the readers that it can have.
    ///
    /// Half of `memory` holds the past. The other half takes the place of blocks that a snapshot
    /// has pinned.
    pub fn join(arena: Arc<Arena>, memory: usize, filter: Filter) -> Option<Self> {
        let reader =
            BlockReader::join(arena, mode::LOSSY, memory / 2, memory / 2, filter.threshold)?;
        Some(Self::new(reader, filter))
    }

    /// Has the threads of `arena`, which must be new, keep their past for [`FlightReader::adopt`] in
    /// another process. This does not allocate.
    pub fn reserve(arena: &Arena, memory: usize, filter: &Filter) {
        BlockReader::reserve(arena, mode::LOSSY, memory / 2, memory / 2, filter.threshold);
    }

    /// The reader for which [`FlightReader::reserve`] was called.
    pub fn adopt(arena: Arc<Arena>, filter: Filter) -> Self {
        Self::new(BlockReader::adopt(arena), filter)
    }

    /// Takes snapshots of all that `arena` holds for its readers, and asks nothing itself.
    pub fn visit(arena: Arc<Arena>) -> Self {
        Self::new(BlockReader::visit(arena), Filter::default())
    }

    fn new(reader: BlockReader, filter: Filter) -> Self {
        Self {
            drain: Drain::new(reader, filter, u64::MAX),
            framer: Framer::with_capacity(FdrWriter::WRITE_SIZE + LARGEST_BUFFER),
            cursor: SlotCursor::new(SlotMark::default(), MAX_DEPTH),
            last_alive: None,
        }
    }

    /// Writes a log of what the threads have kept, with a remark of the `reason` for it. This
    /// neither allocates nor locks.
    pub fn snapshot(
        &mut self,
        catalog: &Catalog,
        reason: Option<&dyn Display>,
        out: &mut dyn Write,
    ) -> io::Result<LogCounts> {
        let mut framer = std::mem::take(&mut self.framer);
        let result = self.snapshot_into(catalog, reason, &mut FdrWriter::new(&mut framer, out));
        self.framer = framer;
        result
    }

    /// The last snapshot of a process that may have ended: its open calls end at `ticks`, or at
    /// their thread's last record if that is later.
    pub fn snapshot_ending_at(
        mut self,
        ticks: u64,
        catalog: &Catalog,
        out: &mut dyn Write,
    ) -> io::Result<LogCounts> {
        self.last_alive = Some(ticks);
        self.snapshot(catalog, None, out)
    }

    /// Takes a snapshot into any sink.
    pub fn snapshot_into(
        &mut self,
        catalog: &Catalog,
        reason: Option<&dyn Display>,
        sink: &mut dyn Sink,
    ) -> io::Result<LogCounts> {
        let result = self.write(catalog, reason, sink);
        self.drain.abandon();
        result
    }

    fn write(
        &mut self,
        catalog: &Catalog,
        reason: Option<&dyn Display>,
        out: &mut dyn Sink,
    ) -> io::Result<LogCounts> {
        let Self { drain, cursor, last_alive, .. } = self;
        let end = drain.reader.arena.clock().moment();
        drain.plan(true, |reader, slot| reader.start(slot).position);
        drain.begin_log(catalog, out)?;
        reason.inspect(|reason| remark(out, reason));
        while let Some(goal) = drain.next_goal() {
            cursor.restart(drain.reader.start(goal.slot));
            if let Err(Stop::Io(error)) = drain.follow(&goal, cursor, Loss::Overwritten, out) {
                return Err(error);
            }
            drain.close(goal.slot, cursor, last_alive.unwrap_or(end.ticks), out)?;
        }
        drain.end_log(end, out)
    }
}
