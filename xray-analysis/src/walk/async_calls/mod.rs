//! Makes whole async calls of their polls, which can be on any threads.
//!
//! `polls` finds what each poll says of its call, `span` adds that up, and `link` brings the polls
//! of all threads together. `noted` has the calls that a log knows of only from its last notes.
//! `live` does the work of `link` for a log that is being written.

mod link;
mod live;
mod noted;
mod polls;
mod span;

pub(crate) use self::live::{LiveLinker, LivePolls};
pub use self::span::{AsyncSpan, Outcome};
