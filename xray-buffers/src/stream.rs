//! A stream: follows all threads into one log as they run.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use xray_fmt::{Filter, Loss};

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
///
/// ```
/// # use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
/// # use std::sync::Arc;
/// # use xray_buffers::{Arena, Catalog, Clock, Producer, Stream};
/// # use xray_fmt::{Action, Filter, FunctionId};
/// # let arena = Arc::new(Arena::private(Clock::detect())?);
/// # let catalog = Catalog::new(std::process::id(), "server".into());
/// let stream = Stream::join(arena.clone(), Stream::DEFAULT_MAX_SIZE, Filter::default()).unwrap();
/// let (stop, stopped) = mpsc::channel::<()>();
/// let writer = std::thread::spawn(move || {
///     stream.run(&catalog, &mut Vec::new(), |pause| stopped.recv_timeout(pause) != Err(Timeout))
/// });
///
/// # let function = FunctionId::new(1).unwrap();
/// # arena.mark_patched(1..2, 1);
/// # let mut producer = Producer::attach(arena.clone()).unwrap();
/// # producer.catch_up(1);
/// producer.enter(function, &[]);
/// producer.exit(function, Action::Exit);
/// drop(stop);
/// assert_eq!(writer.join().unwrap()?.records, 2);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Stream {
    drain: Drain,
    tracks: Vec<Track>,
    mode: u32,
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
    pub fn join(arena: Arc<Arena>, max_size: u64, filter: Filter) -> Option<Self> {
        Self::join_in(mode::LOSSLESS, 0, arena, max_size, filter)
    }

    /// The same, but no thread ever waits for it. It may lag by as much as a flight recorder keeps.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use xray_buffers::{Arena, Catalog, Clock, Producer, Stream};
    /// # use xray_fmt::{Action, Filter, FunctionId};
    /// # let arena = Arc::new(Arena::private(Clock::detect())?);
    /// # let catalog = Catalog::new(std::process::id(), "server".into());
    /// let stream = Stream::join_without_waits(arena.clone(), 1 << 20, Filter::default()).unwrap();
    /// # let function = FunctionId::new(1).unwrap();
    /// # arena.mark_patched(1..2, 1);
    /// # let mut producer = Producer::attach(arena.clone()).unwrap();
    /// # producer.catch_up(1);
    /// producer.enter(function, &[]);
    /// producer.exit(function, Action::Exit);
    ///
    /// // One pass writes all that has come since it joined.
    /// assert_eq!(stream.run(&catalog, &mut Vec::new(), |_| true)?.records, 2);
    /// # Ok::<(), std::io::Error>(())
    /// ```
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
        let reader = Reader::join(arena, mode, capacity, history, filter.threshold)?;
        Some(Self {
            drain: Drain::new(reader, filter, BLOCK_BYTES, max_size),
            tracks: Vec::new(),
            mode,
        })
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
    fn pass(&mut self, is_last: bool, out: &mut dyn Write) -> Result<u64, Stop> {
        let Self { drain, tracks, .. } = self;
        let before = drain.size();
        drain.plan(is_last, |reader, slot| {
            tracks.get(slot).map_or(reader.start(slot).position, Track::position)
        });
        self.track_new_slots();
        let mut result = Ok(());
        while let (Ok(()), Some(goal)) = (&result, self.drain.next_goal()) {
            result = self.drain.follow(&goal, &mut self.tracks[goal.slot], Loss::Stalled, out);
        }
        self.drain.abandon();
        result?;
        self.drain.reader.arena.trim();
        self.drain.write(out).map_err(Stop::Io)?;
        // Threads take this away when they give up waiting.
        self.drain.reader.set_mode(self.mode);
        Ok(self.drain.size() - before)
    }

    fn close_all(&mut self, end: u64, out: &mut dyn Write) -> io::Result<()> {
        self.drain.reader.set_mode(mode::LOSSY);
        for (slot, track) in self.tracks.iter_mut().enumerate() {
            self.drain.close(slot, track, end, out)?;
        }
        self.drain.write(out)
    }

    fn count_the_rest(&mut self) {
        self.track_new_slots();
        for (slot, track) in self.tracks.iter().enumerate() {
            self.drain.count_lost(Loss::SizeLimit, track.behind(self.drain.reader.mark(slot)));
        }
    }

    fn track_new_slots(&mut self) {
        let reader = &self.drain.reader;
        let new = self.tracks.len()..reader.arena.slots().len();
        self.tracks.extend(new.map(|slot| Track::new(reader.start(slot), 0)));
    }
}
