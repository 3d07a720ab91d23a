//! The memory that traced threads record into, and its draining into a log.
//!
//! This is the part of xray's runtime that the `xray` command shares. It has no stable interface:
//! programs use `xray-rt`.
//!
//! An [`Arena`] is a pool of blocks. Each thread has a [`Producer`], which appends records to a
//! chain of them. A [`StreamReader`] follows all the chains into a log, and a [`FlightReader`]
//! copies their recent past on demand. Up to [`MAX_READERS`] of either share the same records,
//! from inside the traced process or from outside.

#![cfg(all(target_os = "linux", target_pointer_width = "64"))]

// From the bottom up. Each imports only those before it.

pub mod arch;

mod os;

mod catalog;

mod clock;

mod arena;

mod write;

mod watch;

mod output;

mod read;

pub mod protocol;

#[cfg(all(test, loom))]
mod model;

pub use arch::MAX_PAGE_SIZE;
pub use arena::{Arena, MAX_DEPTH, MAX_FUNCTIONS, MAX_READERS, MAX_THREADS, Overdue};
pub use catalog::Catalog;
pub use clock::{Clock, Timestamp};
pub use os::{Backing, Region, Shape, Zeroed, on_spare_stack};
pub use os::{Descriptor, FileIdentity, MAX_PAYLOAD, Text, page_size};
pub use os::{with_signals_blocked, without_write_signals};
pub use output::{ClosedLogFile, LogFile, Sink, empty_log};
pub use read::{FlightReader, Freezer, LogCounts, StreamLog, StreamReader};
pub use watch::{WATCH_PERIOD, watch};
pub use write::{AsyncProgress, CallSample, Ended, Producer, offsets};
