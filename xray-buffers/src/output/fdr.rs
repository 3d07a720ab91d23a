//! The sink that writes a log in LLVM's FDR format.

use std::fmt::Display;
use std::io::{self, Write};

use xray_fmt::{Framer, Header, Moment, Note, Record};

use super::sink::Sink;
use crate::catalog::Catalog;
use crate::clock::{Clock, Timestamp};

/// Gathers whole buffers, and writes them out in large pieces.
pub(crate) struct FdrWriter<'a> {
    framer: &'a mut Framer,
    out: &'a mut dyn Write,
    written: u64,
}

impl<'a> FdrWriter<'a> {
    /// Large enough that a write costs little more than its copy, and small enough to stay in cache.
    const WRITE_SIZE: usize = 256 << 10;

    /// The most bytes in a stretch: a block of exits that each grow into a cut call, after a
    /// checkpoint's calls.
    const LARGEST_STRETCH: usize = 384 << 10;

    /// A framer that never needs to grow.
    pub fn framer() -> Framer {
        Framer::with_capacity(Self::WRITE_SIZE + Self::LARGEST_STRETCH)
    }

    pub fn new(framer: &'a mut Framer, out: &'a mut dyn Write) -> Self {
        Self::resume(framer, out, 0)
    }

    /// Goes on with a log of which an earlier writer with this `framer` has written some bytes.
    pub fn resume(framer: &'a mut Framer, out: &'a mut dyn Write, written: u64) -> Self {
        Self { framer, out, written }
    }

    /// The bytes that have gone to the output.
    pub fn written(&self) -> u64 {
        self.written
    }
}

/// A complete log with no records. A remark in `catalog` can say why.
pub fn empty_log(catalog: &Catalog) -> Vec<u8> {
    let (clock, mut framer, mut log) = (Clock::MONOTONIC, Framer::default(), Vec::new());
    let mut writer = FdrWriter::new(&mut framer, &mut log);
    let begun = writer.begin_log(clock.frequency(), clock.moment(), catalog);
    writer.log_note(&Note::End(clock.moment()));
    begun.and_then(|()| writer.flush()).expect("writing to a `Vec` cannot fail");
    log
}

impl Sink for FdrWriter<'_> {
    fn begin_log(&mut self, frequency: u64, start: Moment, catalog: &Catalog) -> io::Result<()> {
        self.framer.begin_log(&Header::new(frequency), catalog.pid);
        self.framer.log_note(Note::Log { start, host: &catalog.host, program: &catalog.program });
        catalog.payloads().try_for_each(|payload| {
            self.framer.log_note(payload);
            self.end_stretch()
        })
    }

    fn log_note(&mut self, note: &dyn Display) {
        self.framer.log_note(note);
    }

    fn begin_stretch(&mut self, thread: u32, name: Option<&str>, at: Timestamp) {
        match name {
            Some(name) => self.framer.begin_thread(thread, name, at.cpu, at.ticks),
            None => self.framer.begin_buffer(thread, at.cpu, at.ticks),
        }
    }

    fn record(&mut self, record: Record<'_>) {
        self.framer.record(record);
    }

    fn encoded(&mut self, records: &[u8]) {
        self.framer.encoded(records);
    }

    fn note(&mut self, note: &dyn Display) {
        self.framer.note(note);
    }

    fn end_stretch(&mut self) -> io::Result<()> {
        if self.framer.size() >= Self::WRITE_SIZE { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(self.framer.finish())?;
        self.written = self.size();
        self.framer.clear();
        self.out.flush()
    }

    fn size(&self) -> u64 {
        self.written + self.framer.size() as u64
    }
}
