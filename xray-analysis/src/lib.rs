//! Reads XRay logs, pairs their records into calls, and makes reports of the calls.
//!
//! A [`Log`] knows its functions and threads. A [`View`] of it walks the calls and events, and
//! every report is made from a view. Times and durations are ticks of the log's [`Clock`].
//!
//! ```no_run
//! use xray_analysis::{Account, Log};
//!
//! let log = Log::open("run.xray")?;
//! for row in Account::of(&log.view())?.rows {
//!     let p99 = log.clock().nanos(row.complete.p99);
//!     println!("{}: {} calls, p99 {p99} ns", log.function(row.function).name, row.complete.count);
//! }
//! log.view().calls(|call| assert!(call.self_time <= call.duration()))?;
//! # Ok::<(), xray_analysis::Error>(())
//! ```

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
mod notice;
mod pairing;
mod parallel;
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
pub use xray_fmt::{Argument, AsyncCall, Cut, FunctionId, Loss};
