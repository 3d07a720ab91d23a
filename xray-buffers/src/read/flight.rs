//! The flight recorder: threads keep their recent past, and snapshots copy it.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;

use xray_fmt::{Filter, Framer, Loss};

use super::counts::{LogCounts, remark};
use super::drain::{Drain, SlotCursor, Stop};
use super::pass::Pass;
use super::reader::BlockReader;
use crate::arena::Arena;
use crate::arena::layout::mode;
use crate::catalog::Catalog;
use crate::output::{FdrWriter, Sink};

/// Has threads keep their recent past for as long as it lives. It never makes them wait.
pub struct FlightReader {
    drain: Drain,
    framer: Framer,
    cursor: SlotCursor,
    /// When open calls end, if not at the time of the snapshot.
    last_alive: Option<u64>,
    /// The pass has come from a [`Freezer`].
    is_frozen: bool,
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
            framer: FdrWriter::framer(),
            cursor: SlotCursor::default(),
            last_alive: None,
            is_frozen: false,
        }
    }

    /// For keeping the past of one moment, until a snapshot is written.
    pub fn freezer(&self) -> Freezer {
        let start = self.drain.reader.start.iter().map(|mark| mark.position).collect();
        Freezer { pass: Pass::new(self.drain.reader.arena.clone()), start }
    }

    /// Makes the next snapshot one of the moment that `freezer`, which must be this reader's, has
    /// kept, and leaves `freezer` empty. If it is empty already, this only lets go of any earlier
    /// moment.
    pub fn take_frozen(&mut self, freezer: &mut Freezer) {
        std::mem::swap(&mut self.drain.pass, &mut freezer.pass);
        self.is_frozen = true;
        freezer.clear();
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
        self.drain.pass.abandon();
        result
    }

    fn write(
        &mut self,
        catalog: &Catalog,
        reason: Option<&dyn Display>,
        out: &mut dyn Sink,
    ) -> io::Result<LogCounts> {
        let Self { drain, cursor, last_alive, is_frozen, .. } = self;
        let end = match drain.pass.moment.filter(|_| *is_frozen) {
            Some(frozen) => frozen,
            None => drain.pass.plan(true, &|slot| drain.reader.start(slot).position)?,
        };
        *is_frozen = false;
        drain.begin_log(catalog, out)?;
        reason.inspect(|reason| remark(out, reason));
        // These are not pinned, so they come first, before any has had time to end.
        drain.note_waiting_calls(end.ticks, out)?;
        for index in 0..drain.pass.slots.len() {
            let plan = drain.pass.slots[index].clone();
            cursor.restart(drain.reader.start(plan.slot));
            if let Err(Stop::Io(error)) = drain.follow(&plan, cursor, Loss::Overwritten, out) {
                return Err(error);
            }
            drain.close(plan.slot, cursor, last_alive.unwrap_or(end.ticks), out)?;
        }
        drain.end_log(end, out)
    }
}

/// Keeps all that the threads had recorded at one moment from being overwritten.
pub struct Freezer {
    pass: Pass,
    /// For each slot, where its reader's records begin.
    start: Box<[u64]>,
}

impl Freezer {
    /// Keeps the past of this moment, in place of any that it has. This neither allocates nor
    /// locks, so a traced thread can call it. Without memory for that, it is left empty.
    pub fn freeze(&mut self) {
        let _ = self.pass.plan(true, &|slot| self.start.get(slot).copied().unwrap_or(0));
    }

    /// Lets go of the past that it keeps.
    pub fn clear(&mut self) {
        self.pass.abandon();
    }
}
