//! Sums, ranks and compares the calls of a [`crate::View`]. Nothing here is text yet.

mod account;
mod brief_sleeps;
mod causes;
mod coverage;
mod diff;
mod flame;
mod graph;
mod replay;
mod slowest;
mod stacks;
mod stats;

pub use self::account::{Account, AccountRow, Polling, SortKey};
pub(crate) use self::brief_sleeps::BriefSleeps;
pub use self::causes::{Cause, CauseKind, Holdup};
pub use self::coverage::{Coverage, ThreadCoverage};
pub use self::diff::{Diff, DiffRow, Limit, Verdict};
pub(crate) use self::diff::{MatchKey, match_keys, relative_change};
pub use self::graph::{CallGraph, Edge};
pub use self::replay::{Line, LineKind};
pub use self::slowest::{
    CallSite, Concurrent, Ending, InnerCall, LongCall, Place, Rank, Share, SlowCall, Typical,
};
pub(crate) use self::slowest::{KeptCall, Lane, Owner, Standing, Survey, Timeline};
pub(crate) use self::stacks::GrowingTree;
pub use self::stacks::{CpuSide, CrateRow, StackNode, StackTree};
pub(crate) use self::stats::Resolution;
pub use self::stats::{Bound, Dropped, Figure, Histogram, Statistic, Statistics};
