//! Reads XRay logs, pairs their records into calls, and makes reports of the calls.
//!
//! A [`Log`] knows its functions and threads. A [`View`] of it walks the calls and events, and
//! every report is made from a view. Times and durations are ticks of the log's [`Clock`].
//!
//! ```
//! use xray_analysis::{Account, Log};
//!
//! let log = Log::open("fixtures/version-1.xray")?;
//! let account = Account::of(&log.view())?;
//! let slowest = account.rows.iter().max_by_key(|row| row.complete.p99).unwrap();
//! assert_eq!(log.function(slowest.function).name, "fixture::request");
//! assert_eq!(log.clock().readable(slowest.complete.p99), "20.1 ms");
//! # Ok::<(), xray_analysis::Error>(())
//! ```
//!
//! The source follows the data through these layers, each of which uses only those before it:
//!
//! | folder | its job |
//! |---|---|
//! | `log` | Opens files, and finds their functions, threads, clock and damage |
//! | `walk` | Pairs entries with exits, links the polls of async calls, and applies filters |
//! | `reports` | Sums, ranks and compares the calls |
//! | `sums` | Sums that can be merged and stored, and the same reports of them |
//! | `summer` | Makes those sums of a log while it is written, and cuts out its worst calls |
//! | `folder` | Writes and reads the folder of `xray watch` |
//! | `output` | Writes reports for people, and calls in the formats of other tools |

mod error;
mod folder;
mod limits;
mod log;
mod output;
mod parallel;
mod reports;
mod sparse;
mod summer;
mod sums;
mod walk;

pub use error::Error;
pub use folder::*;
pub use limits::{MAX_DEPTH, MAX_FUNCTIONS};
pub use log::*;
pub use output::{Notice, export, render};
pub use reports::*;
pub use summer::*;
pub use sums::*;
pub use walk::*;
pub use xray_fmt::{
    Argument, AsyncCall, Cut, Fault, Format, FunctionId, Header, Identity, Loss, Moment, NoMatch,
    NoteError, Readiness, ResultKind, ShortText, Value,
};
