//! The flight recorder: threads keep their recent past, and snapshots copy it.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;

use xray_fmt::{Filter, Loss, Record};

use crate::drain::{Drain, Stop, Track};
use crate::layout::{BLOCK_BYTES, MAX_DEPTH, mode};
use crate::reader::{Mark, Reader};
use crate::{Arena, Catalog, Summary};

/// Closing the deepest stack, and a block of exits that each grow into a cut call.
const LARGEST_BUFFER: usize = MAX_DEPTH * Record::FUNCTION_SIZE + 16 * BLOCK_BYTES;

/// Has threads keep their recent past for as long as it lives. It never makes them wait.
///
/// ```
/// # use std::sync::Arc;
/// # use xray_buffers::{Arena, Catalog, Clock, Flight, Producer};
/// # use xray_fmt::{Action, Filter, FunctionId};
/// # let arena = Arc::new(Arena::private(Clock::detect())?);
/// # let catalog = Catalog::new(std::process::id(), "server".into());
/// let mut flight = Flight::join(arena.clone(), 1 << 20, Filter::default()).unwrap();
/// # let function = FunctionId::new(1).unwrap();
/// # arena.mark_patched(1..2, 1);
/// # let mut producer = Producer::attach(arena.clone()).unwrap();
/// # producer.catch_up(1);
/// producer.enter(function, &[]);
/// producer.exit(function, Action::Exit);
///
/// let mut log = Vec::new();
/// let summary = flight.snapshot(&catalog, Some(&"a request was slow"), &mut log)?;
/// assert_eq!((summary.records, summary.bytes), (2, log.len() as u64));
///
/// // A visitor sees what `flight` has had the thread keep.
/// assert_eq!(Flight::visit(arena).snapshot(&catalog, None, &mut std::io::sink())?.records, 2);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Flight {
    drain: Drain,
    track: Track,
}

impl Flight {
    /// Joins `arena`, unless it has all the readers that it can have.
    ///
    /// Half of `memory` holds the past. The other half takes the place of blocks that a snapshot
    /// has pinned.
    pub fn join(arena: Arc<Arena>, memory: usize, filter: Filter) -> Option<Self> {
        let reader = Reader::join(arena, mode::LOSSY, memory / 2, memory / 2, filter.threshold)?;
        Some(Self::new(reader, filter))
    }

    /// Takes snapshots of all that `arena` holds for its readers, and asks nothing itself.
    pub fn visit(arena: Arc<Arena>) -> Self {
        Self::new(Reader::visit(arena), Filter::default())
    }

    fn new(reader: Reader, filter: Filter) -> Self {
        Self {
            drain: Drain::new(reader, filter, LARGEST_BUFFER, u64::MAX),
            track: Track::new(Mark::default(), MAX_DEPTH),
        }
    }

    /// Writes a log of what the threads have kept, with a remark of the `reason` for it. This
    /// neither allocates nor locks.
    pub fn snapshot(
        &mut self,
        catalog: &Catalog,
        reason: Option<&dyn Display>,
        out: &mut dyn Write,
    ) -> io::Result<Summary> {
        let result = self.write(catalog, reason, out);
        self.drain.abandon();
        result
    }

    fn write(
        &mut self,
        catalog: &Catalog,
        reason: Option<&dyn Display>,
        out: &mut dyn Write,
    ) -> io::Result<Summary> {
        let Self { drain, track } = self;
        let end = drain.reader.arena.clock().moment();
        drain.plan(true, |reader, slot| reader.start(slot).position);
        drain.begin_log(catalog, out)?;
        reason.inspect(|reason| drain.remark(reason));
        while let Some(goal) = drain.next_goal() {
            track.restart(drain.reader.start(goal.slot));
            if let Err(Stop::Io(error)) = drain.follow(&goal, track, Loss::Overwritten, out) {
                return Err(error);
            }
            drain.close(goal.slot, track, end.ticks, out)?;
        }
        drain.end_log(end, out)
    }
}
