//! Sums of calls that can be merged and stored: what `xray watch` keeps of an interval.
//!
//! `interval` has the types, which are also the messages of a folder's files. `adding` puts calls
//! into them, `merging` joins them, and `summary` makes the same reports of them as of a log.

mod adding;
mod interval;
mod merging;
mod places;
mod sketch;
mod summary;
mod windows;

pub use self::interval::{FunctionSums, Interval, KeptLog, Program};
pub(crate) use self::interval::{KEPT_FOR, Root, StackSums};
pub use self::merging::Merger;
pub(crate) use self::places::{Claim, Places};
pub use self::sketch::Sketch;
pub use self::summary::{Calls, Summary};
pub use self::windows::Window;
