//! Frames records into buffers that `llvm-xray` accepts. `docs/log-format.md` gives the reasons for
//! its rules; this is the one place that knows them.

use std::fmt::Display;
use std::io::{self, Write};

use xray_fmt::{Header, Moment, Note, Record};

use crate::Catalog;
use crate::checkpoint::Thread;
use crate::clock::Stamp;

/// Every thread's first record has this time, so none is earlier than the first that LLVM sees.
const ANCHOR: Stamp = Stamp { ticks: 1, cpu: 0 };
/// Large enough that a write costs little more than its copy, and small enough to stay in cache.
const WRITE_SIZE: usize = 256 << 10;

/// Collects whole buffers, and writes them out when asked.
pub(crate) struct LogWriter {
    pending: Vec<u8>,
    /// Where the open buffer's extents are in `pending`, and its thread.
    open: Option<(usize, u32)>,
    written: u64,
    buffers: u32,
    pid: u32,
}

impl LogWriter {
    /// Bytes that open a buffer.
    pub const PREAMBLE: u64 = 5 * Record::METADATA_SIZE as u64;

    /// A writer that allocates no more, so long as buffers stay within `largest_buffer` bytes.
    pub fn new(largest_buffer: usize) -> Self {
        let pending = Vec::with_capacity(WRITE_SIZE + largest_buffer);
        Self { pending, open: None, written: 0, buffers: 0, pid: 0 }
    }

    /// Begins a log, with all that is known of it before its first record.
    pub fn begin_log(
        &mut self,
        frequency: u64,
        start: Moment,
        catalog: &Catalog,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.pending.clear();
        (self.open, self.written, self.buffers, self.pid) = (None, 0, 0, catalog.pid);
        self.pending.extend_from_slice(&Header::new(frequency).encode());
        self.log_note(Note::Log { start, host: &catalog.host, program: &catalog.program });
        catalog.payloads().try_for_each(|payload| {
            self.log_note(payload);
            self.write_if_full(out)
        })
    }

    /// Adds a note about the whole log.
    pub fn log_note(&mut self, note: impl Display) {
        if self.open.is_none_or(|(_, thread)| thread != Note::LOG_THREAD) {
            self.begin_buffer(Note::LOG_THREAD, ANCHOR);
        }
        self.note(note);
    }

    pub fn remark(&mut self, text: impl Display) {
        self.log_note(format_args!("{}{text}", Note::Remark("")));
    }

    /// Opens the first buffer of `thread`, whose time then is `stamp`.
    pub fn begin_thread(&mut self, thread: &Thread, stamp: Stamp) {
        self.begin_buffer(thread.id, Stamp { cpu: stamp.cpu, ..ANCHOR });
        self.note(Note::Thread(thread.name()));
        self.record(Record::TscWrap { ticks: stamp.ticks });
    }

    /// Opens a later buffer of `thread`.
    pub fn begin_buffer(&mut self, thread: u32, Stamp { ticks, cpu }: Stamp) {
        self.end_buffer();
        self.open = Some((self.pending.len(), thread));
        self.buffers = self.buffers.wrapping_add(1);
        self.record(Record::BufferExtents { bytes: 0 });
        self.record(Record::NewBuffer { thread });
        self.record(Record::WallClock { seconds: self.buffers.into(), microseconds: self.buffers });
        self.record(Record::Pid { pid: self.pid });
        self.record(Record::NewCpu { cpu, ticks });
    }

    fn end_buffer(&mut self) {
        if let Some((at, _)) = self.open.take() {
            let (extents, rest) = self.pending[at..].split_at_mut(Record::METADATA_SIZE);
            let record = Record::BufferExtents { bytes: rest.len() as u64 };
            extents.copy_from_slice(&record.head().to_le_bytes());
        }
    }

    pub fn record(&mut self, record: Record<'_>) {
        record.encode(&mut self.pending);
    }

    /// Adds records that are already encoded.
    pub fn encoded(&mut self, records: &[u8]) {
        self.pending.extend_from_slice(records);
    }

    pub fn note(&mut self, note: impl Display) {
        let start = self.pending.len();
        self.pending.extend_from_slice(&[0; Record::METADATA_SIZE]);
        // Writing to a `Vec` cannot fail.
        let _ = write!(self.pending, "{note}");
        let (head, payload) = self.pending[start..].split_at_mut(Record::METADATA_SIZE);
        let record = Record::TypedEvent { delta: 0, event_type: Note::EVENT_TYPE, payload };
        head.copy_from_slice(&record.head().to_le_bytes());
    }

    /// Bytes in the log so far.
    pub fn size(&self) -> u64 {
        self.written + self.pending.len() as u64
    }

    pub fn write_if_full(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.pending.len() >= WRITE_SIZE { self.write(out) } else { Ok(()) }
    }

    /// Ends the open buffer, and writes out all that there is.
    pub fn write(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.end_buffer();
        out.write_all(&self.pending)?;
        self.written = self.size();
        self.pending.clear();
        out.flush()
    }
}
