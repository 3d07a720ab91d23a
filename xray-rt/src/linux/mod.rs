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
pub mod sleds;
mod stream_thread;
mod thread;

use std::fmt::Display;
use std::io::Write;

pub use control::{patch, unpatch};
pub use recorder::Recorder;

use crate::Error;

/// Reports what has no caller to be returned to. Unlike `eprintln!`, it cannot panic.
fn warn(problem: impl Display) {
    let _ = writeln!(std::io::stderr(), "xray: {problem}");
}

fn check_limit(what: &'static str, found: u64, least: u64, most: u64) -> Result<(), Error> {
    (least..=most).contains(&found).then_some(()).ok_or(Error::Limit { what, least, most, found })
}
