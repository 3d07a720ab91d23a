//! Sums, ranks and compares the calls of a [`crate::View`]. Nothing here is text yet.

mod account;
mod async_account;
mod coverage;
mod diff;
mod flame;
mod graph;
mod replay;
mod slowest;
mod stacks;
mod stats;

pub use self::account::{Account, AccountRow, SortKey};
pub use self::async_account::{AsyncAccount, AsyncRow};
pub use self::coverage::{Coverage, ThreadCoverage};
pub use self::diff::{Diff, DiffRow, Limit};
pub(crate) use self::diff::{MatchKey, match_keys, relative_change};
pub use self::graph::{CallGraph, Edge};
pub use self::replay::{Line, LineKind};
pub(crate) use self::slowest::Baselines;
pub use self::slowest::{
    CallSite, Concurrent, Ending, InnerCall, LongCall, Place, Rank, Share, SlowCall, Typical,
};
pub(crate) use self::stacks::GrowingTree;
pub use self::stacks::{StackNode, StackTree};
pub use self::stats::{Histogram, Statistic, Statistics};
