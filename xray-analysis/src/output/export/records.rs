//! What the exports share: a log's records, names and ids as other tools want them.

use std::io::Write;

use foldhash::{HashMap, HashSet};
use xray_fmt::{Action, Argument};

use crate::Error;
use crate::log::{Function, FunctionIndex, Log, Thread};
use crate::output::buffer::OutBuffer;
use crate::output::pipeline::Pipe;
use crate::walk::{ItemKind, TimelineItem, View};

/// Linux gives no process or thread an id from here on.
pub(super) const FIRST_SPARE_ID: u32 = 1 << 22;

/// Each function's name, or its id as `llvm-xray` has it if there is none, passed through `quote`.
pub(super) fn quoted_names(log: &Log, quote: impl Fn(&str) -> Vec<u8>) -> Vec<Vec<u8>> {
    let name = |function: &Function| match function.is_named() {
        true => quote(&function.name),
        false => quote(&function.id.to_string()),
    };
    log.functions().iter().map(name).collect()
}

/// The record of an entry or an exit: its action, function and arguments.
#[inline(always)]
pub(super) fn function_record<'a>(
    kind: &'a ItemKind<'_>,
) -> Option<(Action, FunctionIndex, &'a [Argument])> {
    Some(match *kind {
        ItemKind::Entry(function, ref arguments) if arguments.is_empty() => {
            (Action::Entry, function, &[])
        }
        ItemKind::Entry(function, ref arguments) => {
            (Action::EntryWithArguments, function, arguments)
        }
        ItemKind::Exit { function, is_tail: true, .. } => (Action::TailExit, function, &[]),
        ItemKind::Exit { function, .. } => (Action::Exit, function, &[]),
        ItemKind::Event(_) => return None,
    })
}

/// The number in an argument's record.
pub(super) fn raw_value(argument: Argument) -> u64 {
    match argument.to_record() {
        xray_fmt::Record::CallArgument { value, .. } => value,
        _ => unreachable!("an argument makes an argument record"),
    }
}

/// A header with the shared clock.
pub(super) fn header(log: &Log) -> xray_fmt::Header {
    let headers = || log.sources().iter().map(|source| source.header);
    xray_fmt::Header {
        constant_tsc: headers().all(|header| header.constant_tsc),
        nonstop_tsc: headers().all(|header| header.nonstop_tsc),
        ..xray_fmt::Header::new(log.clock().frequency)
    }
}

/// For each thread, the pid to show a viewer. The processes of two logs can have the same one, as
/// those of containers do; the later then gets one that Linux never gives out.
pub(super) fn viewer_pids(log: &Log) -> Vec<u32> {
    let (mut given, mut taken) = (HashMap::default(), HashSet::default());
    let pid = |thread: &Thread| {
        let spare = FIRST_SPARE_ID + given.len() as u32;
        // llvm-xray has 1 for a process that the log does not name.
        let own = thread.pid.max(1);
        *given
            .entry((thread.source, own))
            .or_insert_with(|| if taken.insert(own) { own } else { spare })
    };
    log.threads().iter().map(pid).collect()
}

impl<'log> View<'log> {
    /// Has `format` write all that the log has a record of, in the order of [`View::timeline`].
    pub(super) fn write_records(
        &self,
        out: &mut dyn Write,
        by_time: bool,
        format: impl Fn(&mut OutBuffer, u64, &TimelineItem<'log>) + Sync,
    ) -> Result<(), Error> {
        let produce = |pipe: &mut Pipe<'_, _, _>| {
            self.timeline(by_time, |time, item| {
                let payload = item.kind.payload();
                if item.is_recorded { pipe.push((time, item), payload) } else { Ok(()) }
            })
        };
        self.write_each(out, produce, |text, (time, item)| format(text, *time, item))
    }
}
