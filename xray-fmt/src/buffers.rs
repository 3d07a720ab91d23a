//! Finds the buffers of an FDR log without reading their bodies, and finds its way past damage.
//!
//! From version 2 on, a buffer opens with its size. In version 1, all have the header's size.

use std::ops::Range;

use crate::record::{BUFFER_EXTENTS, NEW_BUFFER, NEW_CPU, PID, WALL_CLOCK, marker};
use crate::{Fault, Header, Record};

const METADATA: usize = Record::METADATA_SIZE;

/// One thread's buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The thread that wrote it.
    pub thread: u32,
    /// Its process, or 0 before version 3.
    pub pid: u32,
    /// The seconds and microseconds that order it among the others of its thread.
    pub wall_clock: (u64, u32),
    /// Where its first record is in the log.
    pub offset: usize,
    /// Where its body is: the records from the first [`Record::NewCpu`] on.
    pub body: Range<usize>,
    /// Bytes that it claims to have beyond its body.
    pub missing: u64,
}

/// A part of a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stretch {
    /// A buffer.
    Buffer(Buffer),
    /// Bytes that belong to no buffer, and are not just zeros.
    Skipped(Range<usize>, Fault),
}

/// Yields the stretches of an FDR log in file order.
#[derive(Clone, Debug)]
pub struct Buffers<'a> {
    log: &'a [u8],
    offset: usize,
    /// The size of every buffer of a version 1 log.
    fixed_size: Option<usize>,
}

impl<'a> Buffers<'a> {
    /// The stretches of `log`, which opens with `header` and has this `version`.
    pub fn new(log: &'a [u8], version: u16, header: &Header) -> Self {
        let size = usize::try_from(header.buffer_size).ok().filter(|&size| size >= 3 * METADATA);
        let fixed_size = (version == 1).then(|| size.unwrap_or(usize::MAX));
        Self { log, offset: Header::SIZE, fixed_size }
    }

    /// The stretches in a part of the same log. Panics if `range` goes past its end.
    pub fn within(&self, range: Range<usize>) -> Self {
        Self { log: &self.log[..range.end], offset: range.start, fixed_size: self.fixed_size }
    }

    fn record_at(&self, offset: usize) -> Option<Record<'a>> {
        Record::decode(self.log.get(offset..)?).ok()
    }

    /// Whether the records that open a buffer with extents are at `offset`.
    pub fn opens_buffer(&self, offset: usize) -> bool {
        let is =
            |index: usize, kind| self.log.get(offset + index * METADATA) == Some(&marker(kind));
        is(0, BUFFER_EXTENTS)
            && is(1, NEW_BUFFER)
            && is(2, WALL_CLOCK)
            && (is(3, NEW_CPU) || is(3, PID) && is(4, NEW_CPU))
    }

    fn find_buffer(&self, mut range: Range<usize>) -> usize {
        let end = range.end;
        range.find(|&offset| self.opens_buffer(offset)).unwrap_or(end)
    }

    /// Reads the records from [`Record::NewBuffer`] at `first` up to the body.
    fn buffer(&self, first: usize, end: usize, missing: u64) -> Option<Buffer> {
        let Record::NewBuffer { thread } = self.record_at(first)? else { return None };
        let Record::WallClock { seconds, microseconds } = self.record_at(first + METADATA)? else {
            return None;
        };
        let (pid, body) = match self.record_at(first + 2 * METADATA)? {
            Record::Pid { pid } => (pid, first + 3 * METADATA),
            _ => (0, first + 2 * METADATA),
        };
        let wall_clock = (seconds, microseconds);
        let has_time = matches!(self.record_at(body)?, Record::NewCpu { .. });
        let buffer =
            Buffer { thread, pid, wall_clock, offset: self.offset, body: body..end, missing };
        (has_time && body + METADATA <= end).then_some(buffer)
    }

    /// The buffer at the current offset if there is one, and where the next stretch starts.
    fn frame(&self) -> (Option<Buffer>, usize) {
        let (start, size) = (self.offset, self.log.len());
        if let Some(fixed_size) = self.fixed_size {
            let end = start.saturating_add(fixed_size).min(size);
            return (self.buffer(start, end, 0), end);
        }
        if let Some(Record::BufferExtents { bytes }) = self.record_at(start) {
            let first = start + METADATA;
            let mut end = first + bytes.min((size - first) as u64) as usize;
            // A size that does not lead to a buffer may be damaged, and must not swallow others.
            if bytes > (end - first) as u64 || end < size && !self.opens_buffer(end) {
                end = self.find_buffer(first..end);
            }
            if let Some(buffer) = self.buffer(first, end, bytes - (end - first) as u64) {
                return (Some(buffer), end);
            }
        }
        (None, self.find_buffer(start + 1..size))
    }
}

impl Iterator for Buffers<'_> {
    type Item = Stretch;

    fn next(&mut self) -> Option<Stretch> {
        while self.offset < self.log.len() {
            let start = self.offset;
            let is_empty = self.record_at(start) == Some(Record::BufferExtents { bytes: 0 });
            if is_empty && self.fixed_size.is_none() {
                self.offset += METADATA;
                continue;
            }
            let (buffer, end) = self.frame();
            self.offset = end;
            if let Some(buffer) = buffer {
                return Some(Stretch::Buffer(buffer));
            }
            if self.log[start..end].iter().any(|&byte| byte != 0) {
                return Some(Stretch::Skipped(start..end, Fault::NoBuffer));
            }
        }
        None
    }
}
