//! The flags that choose calls and events, which are the same on every subcommand.

use std::time::Duration;

use xray_analysis::{ViewFilter, When};
use xray_fmt::parse_duration;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Calls of these functions: names or the ends of paths, with * and ?, or ids; a leading ! excludes
    #[arg(short = 'F', long = "function", value_name = "PATTERNS")]
    functions: Vec<String>,
    /// Calls of these functions, and all calls inside them
    #[arg(short = 'W', long, value_name = "PATTERNS")]
    within: Vec<String>,
    /// Threads with this id or name
    #[arg(short = 'T', long = "thread", value_name = "PATTERN")]
    threads: Vec<String>,
    /// Calls that run at this time or later: 1.5s after the log's start, -200ms before its end, or
    /// 2027-01-02T07:43:21.5Z
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from: Option<When>,
    /// Calls that run at this time or earlier
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to: Option<When>,
    /// Calls that last at least this long, such as 10ms
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    min_duration: Option<Duration>,
    /// Calls in this many levels, from the outermost
    #[arg(short = 'D', long, value_name = "LEVELS")]
    depth: Option<usize>,
    /// Calls with this argument, and all inside them; with --within, all of that call around them
    #[arg(long = "arg", value_name = "[NAME=]VALUE", allow_negative_numbers = true)]
    arguments: Vec<String>,
    /// The same for calls that log an event that contains this text
    #[arg(long = "event", value_name = "TEXT")]
    events: Vec<String>,
    /// Calls that are part of a recursion
    #[arg(long)]
    recursive_calls_only: bool,
    /// Sum and rank each poll of an async function, in place of its whole calls
    #[arg(long)]
    polls: bool,
}

impl FilterArgs {
    pub fn filter(&self, deduce_exits: bool) -> ViewFilter {
        ViewFilter {
            functions: self.functions.clone(),
            within: self.within.clone(),
            threads: self.threads.clone(),
            from: self.from,
            to: self.to,
            min_duration: self.min_duration,
            depth: self.depth,
            arguments: self.arguments.clone(),
            events: self.events.clone(),
            recursive_only: self.recursive_calls_only,
            polls: self.polls,
            deduce_exits,
        }
    }
}
