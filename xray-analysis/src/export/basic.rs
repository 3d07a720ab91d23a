//! LLVM's basic mode, which `llvm-xray convert` calls raw.

use std::io::Write;

use xray_fmt::{Action, BasicRecord};

use super::{Output, header, raw_value};
use crate::timeline::What;
use crate::{Error, View};

/// Writes a basic-mode log of version 3. It has no place for names, events or the marks of cuts.
///
/// ```
/// # use xray_analysis::{Log, export};
/// let log = Log::open("fixtures/version-1.xray")?;
/// let mut out = Vec::new();
/// export::basic(&mut out, &log.view(), true)?;
/// let copy = Log::from_bytes(out)?;
/// assert_eq!(copy.sources()[0].format.to_string(), "basic mode version 3");
/// assert_eq!(copy.functions()[0].name, "#1");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn basic(out: &mut dyn Write, view: &View<'_>, by_time: bool) -> Result<(), Error> {
    let (log, mut out) = (view.log(), Output::new(out));
    out.put(header(log).encode_basic());
    view.timeline(by_time, |ticks, happening| {
        let (function, action, arguments) = match &happening.what {
            What::Entry(function, arguments) if arguments.is_empty() => {
                (function, Action::Entry, &[][..])
            }
            What::Entry(function, arguments) => {
                (function, Action::EntryWithArguments, &arguments[..])
            }
            What::Exit { function, is_tail: true, .. } => (function, Action::TailExit, &[][..]),
            What::Exit { function, .. } => (function, Action::Exit, &[][..]),
            What::Event(_) => return Ok(()),
        };
        if happening.is_recorded {
            let (function, cpu) = (log.function(*function).id, happening.cpu as u8);
            let (thread, pid) = (log.thread(happening.thread).id, log.thread(happening.thread).pid);
            out.put(BasicRecord::Call { action, function, ticks, cpu, thread, pid }.encode());
            for &argument in arguments {
                out.put(
                    BasicRecord::Argument { function, value: raw_value(argument), thread, pid }
                        .encode(),
                );
            }
        }
        Ok(out.spill()?)
    })?;
    Ok(out.finish()?)
}
