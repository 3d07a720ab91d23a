//! What a user asks to see.

use std::time::Duration;

use super::when::When;

/// Which calls and events to show. A call must pass every field, and any one item of a list.
///
/// [`xray_fmt::choose_functions`] has the rules of the patterns for functions.
#[derive(Clone, Debug, Default)]
pub struct ViewFilter {
    /// Calls of the functions that match these patterns.
    pub functions: Vec<String>,
    /// Calls of the functions that match these patterns, and all calls inside them. Here and below,
    /// the tasks that a call spawns are inside it.
    pub within: Vec<String>,
    /// The threads with these ids, or whose names match these patterns.
    pub threads: Vec<String>,
    /// Calls that end at this time or later.
    pub from: Option<When>,
    /// Calls that begin at this time or earlier.
    pub to: Option<When>,
    /// Calls that last this long or longer.
    pub min_duration: Option<Duration>,
    /// Calls in this many levels, counted from the outermost.
    pub depth: Option<usize>,
    /// Calls with an argument that is `VALUE` or `NAME=VALUE`, and all calls inside them. With
    /// [`ViewFilter::within`], the innermost such call around each is taken instead.
    pub arguments: Vec<String>,
    /// The same for calls that log an event that contains this text. It adds to `arguments`.
    pub events: Vec<String>,
    /// Calls that are inside a call of their own function, or have one inside them.
    pub recursive_only: bool,
    /// Reports take each poll of an async function as a call, in place of its whole calls.
    pub polls: bool,
    /// Counts a call whose exit is missing as complete, and as ending when its caller does. That
    /// is right for old logs, in which a function that leaves by a tail call has no exit.
    pub deduce_exits: bool,
}
