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

use foldhash::{HashMap, HashSet};
use xray_fmt::{Action, Argument};

pub use self::basic::basic;
#[cfg(feature = "parquet")]
pub use self::parquet::parquet;
pub use self::perfetto::perfetto;
pub use self::trace_event::trace_event;
pub use self::yaml::{yaml, yaml_map};
use crate::timeline::What;
use crate::{Function, FunctionIndex, Log, Thread};

/// Each function's name, or its id as `llvm-xray` has it if there is none, passed through `quote`.
fn quoted_names(log: &Log, quote: impl Fn(&str) -> Vec<u8>) -> Vec<Vec<u8>> {
    let name = |function: &Function| match function.is_named() {
        true => quote(&function.name),
        false => quote(&function.id.to_string()),
    };
    log.functions().iter().map(name).collect()
}

/// The record of an entry or an exit: its action, function and arguments.
#[inline(always)]
fn function_record<'a>(what: &'a What<'_>) -> Option<(Action, FunctionIndex, &'a [Argument])> {
    Some(match *what {
        What::Entry(function, ref arguments) if arguments.is_empty() => {
            (Action::Entry, function, &[])
        }
        What::Entry(function, ref arguments) => (Action::EntryWithArguments, function, arguments),
        What::Exit { function, is_tail: true, .. } => (Action::TailExit, function, &[]),
        What::Exit { function, .. } => (Action::Exit, function, &[]),
        What::Event(_) => return None,
    })
}

/// The number in an argument's record.
fn raw_value(argument: Argument) -> u64 {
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
