//! Holds the cost of tracing to a share of the program's CPU time, by unpatching functions.
//!
//! The traced threads do this themselves, at a sample of their exits, so it neither allocates nor
//! waits. A thread of its own would react late on a busy machine, and would not survive a fork. In
//! a program with one thread it would also slow `malloc` down, and make `unshare` fail.

mod keeper;
mod ledger;
mod tally;

pub use keeper::{dropped, inherit, set};
