//! Frames records into the buffers of an FDR log, by the rules that `llvm-xray` needs.
//!
//! `docs/log-format.md` gives the reason for each rule. This is the one place that applies them.

use std::fmt::Display;
use std::io::Write;

use crate::{Header, Note, Record};

/// Builds a log in memory, one buffer after another.
///
/// It allocates only if its bytes outgrow the capacity that it was given, so a signal handler can
/// use it. The caller keeps each thread's calls balanced, and gives it no event with an empty
/// payload.
#[derive(Clone, Debug, Default)]
pub struct Framer {
    bytes: Vec<u8>,
    /// Where the open buffer starts in `bytes`, and its thread.
    open: Option<(usize, u32)>,
    buffers: u32,
    pid: u32,
}

impl Framer {
    /// Bytes in the records that open a buffer.
    pub const PREAMBLE_SIZE: usize = 5 * Record::METADATA_SIZE;
    /// The time of every thread's first record. `llvm-xray` refuses a record that is earlier than
    /// the first that it happens to read.
    pub const FIRST_TICK: u64 = 1;

    /// Reserves room for the bytes that will gather between two calls of [`Framer::clear`].
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Forgets any earlier log, and begins one of the process `pid`.
    pub fn begin_log(&mut self, header: &Header, pid: u32) {
        self.clear();
        (self.buffers, self.pid) = (0, pid);
        self.bytes.extend_from_slice(&header.encode());
    }

    /// Later buffers belong to the process `pid`.
    pub fn set_pid(&mut self, pid: u32) {
        self.pid = pid;
    }

    /// Opens the first buffer of `thread`, and sets the thread's running time to `ticks`.
    pub fn begin_thread(&mut self, thread: u32, name: &str, cpu: u16, ticks: u64) {
        self.begin_buffer(thread, cpu, Self::FIRST_TICK);
        self.note(Note::Thread(name));
        self.record(Record::TscWrap { ticks });
    }

    /// Opens a later buffer of `thread`, whose running time is `ticks`.
    pub fn begin_buffer(&mut self, thread: u32, cpu: u16, ticks: u64) {
        self.end_buffer();
        self.open = Some((self.bytes.len(), thread));
        self.buffers = self.buffers.wrapping_add(1);
        self.record(Record::BufferExtents { bytes: 0 });
        self.record(Record::NewBuffer { thread });
        // `llvm-xray` keeps buffers in order only if both fields rise.
        self.record(Record::WallClock { seconds: self.buffers.into(), microseconds: self.buffers });
        self.record(Record::Pid { pid: self.pid });
        self.record(Record::NewCpu { cpu, ticks });
    }

    /// Adds a record to the open buffer.
    #[inline]
    pub fn record(&mut self, record: Record<'_>) {
        record.encode(&mut self.bytes);
    }

    /// Adds records that are already encoded.
    #[inline]
    pub fn encoded(&mut self, records: &[u8]) {
        self.bytes.extend_from_slice(records);
    }

    /// Adds a [`Note`], or the text of one, at the running time of the open buffer's thread.
    pub fn note(&mut self, note: impl Display) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&[0; Record::METADATA_SIZE]);
        // Writing to a `Vec` cannot fail.
        let _ = write!(self.bytes, "{note}");
        let (head, payload) = self.bytes[start..].split_at_mut(Record::METADATA_SIZE);
        let record = Record::TypedEvent { delta: 0, event_type: Note::EVENT_TYPE, payload };
        head.copy_from_slice(&record.head().to_le_bytes());
    }

    /// Adds a note about the whole log. That ends the open buffer, if it is a thread's.
    pub fn log_note(&mut self, note: impl Display) {
        if self.open.is_none_or(|(_, thread)| thread != Note::LOG_THREAD) {
            self.begin_buffer(Note::LOG_THREAD, 0, Self::FIRST_TICK);
        }
        self.note(note);
    }

    /// How many bytes have gathered since [`Framer::clear`].
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Ends the open buffer, and returns the bytes that have gathered since [`Framer::clear`].
    pub fn finish(&mut self) -> &[u8] {
        self.end_buffer();
        &self.bytes
    }

    /// Drops the gathered bytes, once they are written out. The log goes on with a new buffer.
    pub fn clear(&mut self) {
        self.open = None;
        self.bytes.clear();
    }

    /// The same as [`Framer::finish`], without a copy.
    pub fn into_bytes(mut self) -> Vec<u8> {
        self.end_buffer();
        self.bytes
    }

    fn end_buffer(&mut self) {
        if let Some((start, _)) = self.open.take() {
            let (extents, rest) = self.bytes[start..].split_at_mut(Record::METADATA_SIZE);
            let record = Record::BufferExtents { bytes: rest.len() as u64 };
            extents.copy_from_slice(&record.head().to_le_bytes());
        }
    }
}
