//! Writes a view's calls and events in the formats of other tools.
//!
//! Each export streams. Those that take `by_time` put all threads in one order of time, and
//! otherwise write one thread after another.

mod basic;
#[cfg(feature = "parquet")]
mod parquet;
mod perfetto;
mod trace_event;
mod yaml;

use std::io::{self, Write};

use foldhash::{HashMap, HashSet};

pub use self::basic::basic;
#[cfg(feature = "parquet")]
pub use self::parquet::parquet;
pub use self::perfetto::perfetto;
pub use self::trace_event::trace_event;
pub use self::yaml::{yaml, yaml_map};
use crate::{Function, Log, Thread};

/// Gathers many small writes, which a `dyn Write` would make slow.
struct Output<'a> {
    bytes: Vec<u8>,
    out: &'a mut dyn Write,
}

impl<'a> Output<'a> {
    const SPILL_AT: usize = 1 << 16;

    fn new(out: &'a mut dyn Write) -> Self {
        Self { bytes: Vec::new(), out }
    }

    #[inline(always)]
    fn put(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.bytes.extend_from_slice(bytes.as_ref());
        self
    }

    #[inline(always)]
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.put(itoa::Buffer::new().format(number))
    }

    /// Called after each record.
    #[inline(always)]
    fn spill(&mut self) -> io::Result<()> {
        if self.bytes.len() >= Self::SPILL_AT { self.finish() } else { Ok(()) }
    }

    fn finish(&mut self) -> io::Result<()> {
        self.out.write_all(&self.bytes)?;
        self.bytes.clear();
        Ok(())
    }
}

/// Each function's name, or its id as `llvm-xray` has it if there is none, passed through `quote`.
fn quoted_names(log: &Log, quote: impl Fn(&str) -> Vec<u8>) -> Vec<Vec<u8>> {
    let name = |function: &Function| match function.is_named() {
        true => quote(&function.name),
        false => quote(&function.id.to_string()),
    };
    log.functions().iter().map(name).collect()
}

/// The number in an argument's record.
fn raw_value(argument: xray_fmt::Argument) -> u64 {
    match argument.to_record() {
        xray_fmt::Record::CallArgument { value, .. } => value,
        _ => unreachable!("an argument makes an argument record"),
    }
}

/// A header with the shared clock.
fn header(log: &Log) -> xray_fmt::Header {
    let headers = || log.sources().iter().map(|source| source.header);
    xray_fmt::Header {
        constant_tsc: headers().all(|header| header.constant_tsc),
        nonstop_tsc: headers().all(|header| header.nonstop_tsc),
        ..xray_fmt::Header::new(log.clock().frequency)
    }
}

/// For each thread, the pid to show a viewer. The processes of two logs can have the same one, as
/// those of containers do; the later then gets one that Linux never gives out.
fn viewer_pids(log: &Log) -> Vec<u32> {
    const FIRST_SPARE_PID: u32 = 1 << 22;
    let (mut given, mut taken) = (HashMap::default(), HashSet::default());
    let pid = |thread: &Thread| {
        let spare = FIRST_SPARE_PID + given.len() as u32;
        // llvm-xray has 1 for a process that the log does not name.
        let own = thread.pid.max(1);
        *given
            .entry((thread.source, own))
            .or_insert_with(|| if taken.insert(own) { own } else { spare })
    };
    log.threads().iter().map(pid).collect()
}
