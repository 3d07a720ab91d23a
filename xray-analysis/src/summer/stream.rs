//! Takes the bytes of a log as they come, and hands out an [`Interval`] when asked.

use std::io;

use xray_fmt::{Buffers, Header, Note, Record, Stretch};

use super::excerpt;
use super::notes::LogNotes;
use super::recent::Recent;
use super::tallies::Tallies;
use super::worst::{Keeping, Worst};
use crate::Error;
use crate::log::{FunctionIndex, Input, Log};
use crate::sums::{FunctionSums, Interval, KeptLog, Program};
use crate::walk::LiveLog;

/// This many bytes are summed without waiting for [`Summer::catch_up`], while they are in cache.
const BATCH_BYTES: usize = 256 << 10;

/// Sums the log of one process, which is written to it. An error of writing wraps an [`Error`].
pub struct Summer {
    keeping: Keeping,
    /// The most bytes of recent records that it holds. Of a kept call that began before those, it
    /// keeps the duration, the arguments and the end.
    pub memory: usize,
    /// The log's header, and the bytes that have not been summed.
    pending: Vec<u8>,
    /// `None` until a thread has records, by when all functions have been named.
    begun: Option<Begun>,
}

struct Begun {
    live: LiveLog,
    notes: LogNotes,
    tallies: Tallies,
    recent: Recent,
}

impl Summer {
    /// The default of [`Summer::memory`].
    pub const MEMORY: usize = 24 << 20;

    /// A summer that has been given nothing.
    pub fn new(keeping: Keeping) -> Self {
        Self { keeping, memory: Self::MEMORY, pending: Vec::new(), begun: None }
    }

    /// Sums all that has been written. Call this about ten times a second: a poll that comes before
    /// an earlier poll of its call waits for a few of these calls.
    pub fn catch_up(&mut self) -> Result<(), Error> {
        self.sum_pending()?;
        self.begun.iter_mut().for_each(|begun| begun.tallies.age());
        Ok(())
    }

    /// Ends the log, and sums the calls that are open as cut.
    pub fn end(&mut self) -> Result<(), Error> {
        self.sum_pending()?;
        let Some(Begun { live, tallies, recent, .. }) = &mut self.begun else { return Ok(()) };
        live.end(tallies)?;
        tallies.end(recent.end);
        Ok(())
    }

    /// Returns the sums and the worst calls since this was last called. They have no times.
    pub fn take(&mut self) -> Result<Interval, Error> {
        self.sum_pending()?;
        let Some(begun) = &mut self.begun else { return Ok(Interval::default()) };
        begun.settle_before(u64::MAX)?;
        let Begun { live: LiveLog { log, .. }, notes, tallies, .. } = begun;
        for &id in notes.dropped.keys() {
            let function = FunctionIndex(log.sources()[0].function_indexes.get(id));
            tallies.sums.of(function).is_partial |= log.function(function).id == id;
        }
        let (clock, mut interval) = (log.clock(), notes.take());
        let (worst, median) = tallies.sums.worst_and_medians();
        interval.places = worst.places;
        for (claim, candidate) in worst.take(move |function| clock.ticks(median(function))) {
            interval.kept.extend(candidate.excerpt.map(|excerpt| KeptLog {
                function: claim.function,
                start: notes.moment(clock, candidate.start).unix_nanos,
                duration: clock.nanos(claim.duration),
                excess: clock.nanos(claim.excess),
                is_failed: claim.is_failed,
                roots: excerpt.roots,
                log: excerpt.log,
                ..KeptLog::default()
            }));
        }
        let recording = log.sources()[0].recording.iter();
        interval.programs = recording
            .map(|it| Program { host: it.host.clone(), path: it.program.clone() })
            .collect();
        interval.has_cpu_times = log.has_cpu_times();
        Ok(tallies.take(log, interval))
    }

    /// The sums of each function since [`Summer::take`], and the losses.
    pub fn peek(&self) -> Interval {
        let Some(Begun { live, notes, tallies, .. }) = &self.begun else {
            return Interval::default();
        };
        let copies = tallies.sums.copies(&live.log).map(|(function, sums)| FunctionSums {
            is_partial: notes.dropped.contains_key(&live.log.function(function).id),
            ..sums
        });
        Interval { functions: copies.collect(), ..notes.interval.clone() }
    }

    /// The innermost open call of each thread: its function, and when it began, in nanoseconds since
    /// 1970. No sums have such a call yet.
    pub fn open_calls(&self) -> Vec<(String, u64)> {
        let Some(Begun { live, notes, .. }) = &self.begun else { return Vec::new() };
        let call = |(function, start)| {
            (
                live.log.function(function).name.clone(),
                notes.moment(live.log.clock(), start).unix_nanos,
            )
        };
        live.threads().filter_map(|thread| thread.innermost()).map(call).collect()
    }

    /// What the user should know at once, such as that a pattern matches nothing.
    pub fn remarks(&self) -> &[String] {
        self.begun.as_ref().map_or(&[], |begun| &begun.notes.interval.remarks)
    }

    fn sum_pending(&mut self) -> Result<(), Error> {
        let length = self.whole_buffers();
        if length <= Header::SIZE {
            return Ok(());
        }
        if self.begun.is_none() {
            self.begun = Begun::new(&self.pending[..length], &self.keeping)?;
        }
        let Some(begun) = &mut self.begun else { return Ok(()) };
        let batch = Input::from_bytes("the stream", &self.pending[..length]);
        self.pending.drain(Header::SIZE..length);
        begun.sum(batch)?;
        // A summer that keeps no calls needs no past.
        let memory = if self.keeping.places == 0 { 0 } else { self.memory };
        if let Some((batches, end)) = begun.recent.surplus(memory) {
            begun.settle_before(end.saturating_add(excerpt::lead(begun.live.log.clock())))?;
            begun.recent.drop_oldest(batches);
        }
        Ok(())
    }

    /// Where the last whole buffer of the pending bytes ends.
    fn whole_buffers(&self) -> usize {
        let mut end = Header::SIZE;
        while let Some(Ok(record)) = self.pending.get(end..).map(Record::decode) {
            // The scan passes over anything else, as damage.
            let Record::BufferExtents { bytes } = record else { return self.pending.len() };
            match (end + Record::METADATA_SIZE).checked_add(bytes as usize) {
                Some(next) if next <= self.pending.len() => end = next,
                _ => break,
            }
        }
        end
    }
}

impl io::Write for Summer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(BATCH_BYTES)];
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= BATCH_BYTES {
            self.sum_pending().map_err(io::Error::other)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Begun {
    /// `None` if `start`, the start of a log, has no thread's records yet.
    fn new(start: &[u8], keeping: &Keeping) -> Result<Option<Self>, Error> {
        let pid = Buffers::new(start, 5, &Header::new(0)).find_map(|stretch| match stretch {
            Stretch::Buffer(buffer) if buffer.thread != Note::LOG_THREAD => Some(buffer.pid),
            _ => None,
        });
        let Some(pid) = pid else { return Ok(None) };
        let (log, mut notes) = (Log::from_bytes(start)?, LogNotes::new(pid));
        let (worst, mistake) = Worst::new(keeping, log.functions());
        if let Some(mistake) = mistake {
            let remark =
                format!("the calls furthest beyond their medians were kept, since {mistake}");
            notes.interval.remark(&remark);
        }
        let (tallies, recent) = (Tallies::new(&log, worst), Recent::default());
        Ok(Some(Self { live: LiveLog::new(log), notes, tallies, recent }))
    }

    fn sum(&mut self, batch: Input) -> Result<(), Error> {
        let growth = self.live.log.scan_batch(&batch)?;
        let notes = growth.notes.iter().filter_map(|payload| Note::parse(payload).ok());
        notes.for_each(|note| self.notes.add(note));
        self.tallies.grow(&self.live.log);
        self.recent.push(self.live.walk_next(batch, growth.runs, &mut self.tallies)?);
        self.tallies.link();
        Ok(())
    }

    /// Cuts out the worst calls that began before `time`.
    fn settle_before(&mut self, time: u64) -> Result<(), Error> {
        let Self { live, notes, tallies, recent } = self;
        let (clock, (worst, median)) = (live.log.clock().clone(), tallies.sums.worst_and_medians());
        worst.settle_before(
            time,
            |function| clock.ticks(median(function)),
            |candidate| excerpt::cut_out(candidate, live, recent, notes),
        )
    }
}
