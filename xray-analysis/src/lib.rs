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
//! The source follows the data through four layers, each of which uses only those before it:
//!
//! | folder | its job |
//! |---|---|
//! | `log` | Opens files, and finds their functions, threads, clock and damage |
//! | `walk` | Pairs entries with exits, links the polls of async calls, and applies filters |
//! | `reports` | Sums, ranks and compares the calls |
//! | `output` | Writes reports for people, and calls in the formats of other tools |

mod error;
mod limits;
mod log;
mod output;
mod parallel;
mod reports;
mod sparse;
mod walk;

pub use error::Error;
pub use limits::{MAX_DEPTH, MAX_FUNCTIONS};
pub use log::*;
pub use output::{Notice, export, render};
pub use reports::*;
pub use walk::*;
pub use xray_fmt::{
    Argument, AsyncCall, Cut, Fault, Format, FunctionId, Header, Identity, Loss, Moment, NoMatch,
    NoteError, Readiness, ResultKind, ShortText, Value,
};
