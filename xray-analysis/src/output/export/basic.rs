//! LLVM's basic mode, which `llvm-xray convert` calls raw.

use std::io::Write;

use xray_fmt::BasicRecord;

use super::records::{function_record, header, raw_value};
use crate::Error;
use crate::walk::View;

/// Writes a basic-mode log of version 3. It has no place for names, events or the marks of cuts.
pub fn basic(out: &mut dyn Write, view: &View<'_>, by_time: bool) -> Result<(), Error> {
    let log = view.log();
    out.write_all(&header(log).encode_basic())?;
    view.write_records(out, by_time, |out, ticks, item| {
        let Some((action, function, arguments)) = function_record(&item.kind) else { return };
        let (function, cpu) = (log.function(function).id, item.cpu as u8);
        let (thread, pid) = (log.thread(item.thread).id, log.thread(item.thread).pid);
        out.put(BasicRecord::Call { action, function, ticks, cpu, thread, pid }.encode());
        for value in arguments.iter().copied().map(raw_value) {
            out.put(BasicRecord::Argument { function, value, thread, pid }.encode());
        }
    })
}
