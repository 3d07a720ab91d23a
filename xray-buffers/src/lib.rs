//! The memory that traced threads record into, and its draining into a log.
//!
//! This is the part of xray's runtime that the `xray` command shares. It has no stable interface:
//! programs use `xray-rt`.
//!
//! An [`Arena`] is a pool of blocks. Each thread has a [`Producer`], which appends records to a
//! chain of them. A [`Stream`] follows all the chains into a log, and a [`Flight`] copies their
//! recent past on demand. Any number of either, up to [`MAX_READERS`], share the same records,
//! from inside the traced process or from outside.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod arena;
mod catalog;
mod chain;
mod checkpoint;
mod clock;
mod drain;
mod flight;
mod free_list;
mod layout;
mod log_file;
mod log_writer;
#[cfg(all(test, loom))]
mod model;
pub mod offsets;
mod open_calls;
mod pool;
mod producer;
mod reader;
pub mod remote;
mod signals;
mod slow_calls;
mod stream;
mod tails;
mod text;
mod thread_log;
mod x86_64;

#[cfg(not(all(test, loom)))]
use std::sync::atomic;

#[cfg(all(test, loom))]
use loom::sync::atomic;

pub use arena::Arena;
pub use catalog::Catalog;
pub use clock::Clock;
pub use drain::Summary;
pub use flight::Flight;
pub use layout::{MAX_DEPTH, MAX_FUNCTIONS, MAX_PAYLOAD, MAX_READERS, MAX_THREADS};
pub use log_file::LogFile;
pub use producer::{Ended, Producer};
pub use signals::with_signals_blocked;
pub use slow_calls::Overdue;
pub use stream::Stream;
pub use text::Text;

/// The environment variable in which `xray record` names the abstract Unix socket that it listens on.
///
/// A traced process connects, reads the path of its [`Arena`], a line break and
/// [`xray_fmt::Filter::functions`] up to the end of the stream, and answers with its [`Catalog`].
pub const RECORD_SOCKET_VARIABLE: &str = "XRAY_RECORD";
