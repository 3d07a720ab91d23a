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
//! # The log in the examples
//!
//! `fixtures/version-1.xray` is in this crate's package, beside the program that wrote it. It
//! covers 35 ms of two threads, first `worker` and then `fixture`, and has four functions:
//!
//! | id | function | thread | calls |
//! |--:|---|---|---|
//! | 1 | `fixture::leaf` | `worker` | Three, inside `request` |
//! | 2 | `fixture::wrap` | `fixture` | Three, cut by unpatching, at the start and at the end |
//! | 3 | `fixture::request` | `worker` | One of 20 ms, with `id` -7 and a `name` of 3 bytes |
//! | 4 | `fixture::waiting` | `fixture` | Two, async: one ends in two polls, one is cancelled |
//!
//! `request` logs three events: `id -7`, an empty one, and `select` of the type `sql`.

mod account;
mod async_account;
mod async_calls;
mod clock;
mod coverage;
mod diff;
mod error;
pub mod export;
mod filter;
mod flame;
mod graph;
mod log;
mod map;
mod merge;
mod notice;
mod output;
mod pairing;
mod parallel;
mod pipeline;
mod progress;
pub mod render;
mod replay;
mod slowest;
mod stacks;
mod stats;
mod timeline;
mod view;

pub use account::{Account, AccountRow, SortKey};
pub use async_account::{AsyncAccount, AsyncRow};
pub use async_calls::{AsyncSpan, Outcome};
pub use clock::Clock;
pub use coverage::{Coverage, ThreadCoverage};
pub use diff::{Diff, DiffRow, Limit};
pub use error::Error;
pub use filter::{Filter, When, WhenError};
pub use graph::{CallGraph, Edge};
pub use log::{
    Damage, Function, FunctionIndex, Input, Log, MAX_FUNCTIONS, MapMismatch, ReadOptions,
    Recording, Source, Thread, ThreadIndex, YamlOrigin,
};
pub use map::{InstrumentationMap, Sled, SledKind};
pub use notice::Notice;
pub use pairing::{Call, Callers, Cancellation, Entry, Event, MAX_DEPTH, Visitor};
pub use progress::Progress;
pub use replay::{Line, LineKind};
pub use slowest::{
    CallSite, Concurrent, Ending, InnerCall, LongCall, Place, Rank, Share, SlowCall, Typical,
};
pub use stacks::{StackNode, StackTree};
pub use stats::{Histogram, Statistic, Summary};
pub use view::View;
pub use xray_fmt::{
    Argument, AsyncCall, Cut, Fault, Format, FunctionId, Header, Loss, Moment, NoMatch, NoteError,
};
