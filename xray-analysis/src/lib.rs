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
mod async_calls;
mod clock;
mod error;
mod log;
mod notice;
mod pairing;
mod parallel;
pub mod render;
mod stats;
mod view;

pub use account::{Account, AccountRow};
pub use async_calls::{AsyncSpan, Outcome};
pub use clock::Clock;
pub use error::Error;
pub use log::{
    Damage, Function, FunctionIndex, Input, Log, MAX_FUNCTIONS, Recording, Source, Thread,
    ThreadIndex,
};
pub use notice::Notice;
pub use pairing::{Call, Callers, Cancellation, Entry, Event, MAX_DEPTH, Visitor};
pub use stats::Summary;
pub use view::View;
pub use xray_fmt::{Argument, AsyncCall, Cut, FunctionId, Loss};
