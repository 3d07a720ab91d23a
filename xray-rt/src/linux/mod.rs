//! The runtime on a system that has sleds.
//!
//! A record's way is [`arch`] (sled, stub, trampoline), then [`thread`], then `xray-buffers`.
//! Turning tracing on goes from [`recorder`] or [`record_link`] through [`control`] to [`patcher`].

#[path = "x86_64/mod.rs"]
mod arch;
mod control;
mod gate;
mod module;
mod patcher;
mod record_link;
mod recorder;
mod sled_table;
mod stream_thread;
mod thread;

use std::fmt::{self, Display};
use std::io::Write;

use xray_buffers::{MAX_PAYLOAD, Text};

pub use control::{patch, unpatch};
pub use recorder::Recorder;

use crate::Error;

pub mod private {
    pub use super::arch::event_sled;
    pub use super::sled_table::{Description, ENTRY_SLED, EXIT_SLED};
}

#[inline(never)]
pub fn log_bytes(payload: &[u8]) {
    thread::record(|producer| producer.event(payload, payload.len()));
}

#[inline(never)]
pub fn log_text(text: fmt::Arguments<'_>) {
    // Formatting runs the program's own code, which may be traced, so it comes first.
    Text::<MAX_PAYLOAD>::with(text, |text| {
        thread::record(|producer| producer.event(text.kept(), text.size()));
    });
}

/// Reports what has no caller to be returned to. Unlike `eprintln!`, it cannot panic.
fn warn(problem: impl Display) {
    let _ = writeln!(std::io::stderr(), "xray: {problem}");
}

fn check_limit(what: &'static str, found: u64, least: u64, most: u64) -> Result<(), Error> {
    (least..=most).contains(&found).then_some(()).ok_or(Error::Limit { what, least, most, found })
}
