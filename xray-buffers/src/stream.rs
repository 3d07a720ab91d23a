//! A stream: follows all threads into one log as they run.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use xray_fmt::Loss;

use crate::drain::{Drain, Stop, Track};
use crate::layout::{BLOCK_BYTES, mode};
use crate::reader::Reader;
use crate::{Arena, Catalog, Summary};

/// Threads never wake a stream, which would cost them a system call. It looks this often while
/// they fill blocks, so that it finds their records still in cache...
const BUSY_PAUSE: Duration = Duration::from_micros(500);
/// ...and this often otherwise, in which time several busy threads still fit in its memory.
const QUIET_PAUSE: Duration = Duration::from_millis(10);

/// Keeps every record: when the output lags, threads wait for it.
pub struct Stream {
    drain: Drain,
    tracks: Vec<Track>,
}

impl Stream {
    /// How long threads wait for a stream that makes no progress, before they drop its records.
    pub const MAX_STALL: Duration = Duration::from_secs(1);
    /// The size at which a log stops unless told otherwise: about 270 million calls.
    pub const DEFAULT_MAX_SIZE: u64 = 4 << 30;
    /// The least size limit, which leaves room for the notes that begin and end a log.
    pub const LEAST_MAX_SIZE: u64 = 16 << 10;

    /// Joins `arena`, unless it has all the readers that it can have. The log will stay within
    /// `max_size` bytes, if the catalog does.
    pub fn join(arena: Arc<Arena>, max_size: u64) -> Option<Self> {
        let reader = Reader::join(arena, mode::LOSSLESS, Arena::DEFAULT_MEMORY, 0)?;
        Some(Self { drain: Drain::new(reader, BLOCK_BYTES, max_size), tracks: Vec::new() })
    }

    /// Writes the log. Between passes it calls `ends_within`, which waits for at most the given
    /// time and returns whether the log should end.
    pub fn run(
        mut self,
        catalog: &Catalog,
        out: &mut dyn Write,
        mut ends_within: impl FnMut(Duration) -> bool,
    ) -> io::Result<Summary> {
        let clock = self.drain.reader.arena.clock();
        self.drain.begin_log(catalog, out)?;
        let (mut goals, mut size, mut pause) = (Drain::room_for_goals(), 0, Duration::ZERO);
        let (end, is_full) = loop {
            let is_last = ends_within(pause);
            let now = clock.moment();
            self.drain.set_goals(&mut goals);
            self.track_new_slots();
            let Self { drain, tracks } = &mut self;
            let follow = |&goal: &_| drain.follow(goal, &mut tracks[goal.slot], Loss::Stalled, out);
            match goals.iter().try_for_each(follow) {
                Err(Stop::Io(error)) => return Err(error),
                Err(Stop::SizeLimit) if !is_last => break (None, true),
                Err(Stop::SizeLimit) => break (Some(now), true),
                Ok(()) if is_last => break (Some(now), false),
                Ok(()) => {}
            }
            drain.reader.arena.trim();
            let before = std::mem::replace(&mut size, drain.write(out)?);
            // Threads take this away when they give up waiting.
            drain.reader.set_mode(mode::LOSSLESS);
            pause = if size - before < BLOCK_BYTES as u64 { QUIET_PAUSE } else { BUSY_PAUSE };
        };

        self.drain.reader.set_mode(mode::IDLE);
        // At the size limit, threads have gone on past their last record in the log.
        let last_known = end.filter(|_| !is_full).map_or(0, |end| end.ticks);
        for (slot, track) in self.tracks.iter_mut().enumerate() {
            self.drain.close(slot, track, last_known, out)?;
        }
        if end.is_none() {
            self.drain.write(out)?;
            while !ends_within(Duration::from_secs(3600)) {}
        }
        if is_full {
            self.track_new_slots();
            for (slot, track) in self.tracks.iter().enumerate() {
                self.drain.count_lost(Loss::SizeLimit, track.behind(self.drain.reader.mark(slot)));
            }
        }
        self.drain.end_log(end.unwrap_or_else(|| clock.moment()), out)
    }

    fn track_new_slots(&mut self) {
        let reader = &self.drain.reader;
        let new = self.tracks.len()..reader.arena.slots().len();
        self.tracks.extend(new.map(|slot| Track::new(reader.start(slot), 0)));
    }
}
