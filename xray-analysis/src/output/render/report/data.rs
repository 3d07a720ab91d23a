//! What a page is written from. It has nothing of a log: times are nanoseconds since the start of the
//! recording, functions go by their names, and all text is as people are to read it.
//!
//! In each list the items that matter most come first, since a page may lack room for the last.

use std::sync::Arc;

use crate::reports::{CauseKind, CpuSide, Figure};

/// The name of a function, crate, file or thread. It is stored once in a page.
pub type Name = Arc<str>;

/// All that a page shows of one run.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The program.
    pub title: String,
    /// Its host, time and size, in a few words each.
    pub facts: Vec<String>,
    /// What limits the report, in sentences.
    pub notes: Vec<String>,
    /// The log has no frequency, so times are ticks.
    pub counts_ticks: bool,
    /// The wall clock at time 0, in nanoseconds since 1970.
    pub unix_nanos: Option<u64>,
    /// The least duration in each bucket of the histograms. A bucket ends where the next one starts.
    pub bucket_starts: Vec<f64>,
    /// The costliest first.
    pub functions: Vec<Function>,
    /// Who calls whom.
    pub edges: Vec<Edge>,
    /// One for each kind of time that is known.
    pub flame_graphs: Vec<FlameGraph>,
    /// Latency over time, for some functions.
    pub charts: Vec<Chart>,
    /// The calls that can be opened.
    pub calls: Vec<Call>,
}

/// A row of the table, as `xray account` has it.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// No other function has it.
    pub name: Name,
    /// Its crate, or nothing.
    pub crate_name: Name,
    /// Its source file, or nothing.
    pub file: Name,
    /// Its line there.
    pub line: u32,
    /// Its figures are those of whole async calls.
    pub is_async: bool,
    /// Why some of its calls are not counted, if that is so.
    pub why_partial: Option<Name>,
    /// Its complete calls.
    pub calls: Figure,
    /// Its time with its callees.
    pub total: Figure,
    /// Its time without them.
    pub own: Figure,
    /// Its time on the CPU, if that is known.
    pub cpu: Option<Figure>,
    /// The median, the 90th and 99th percentiles and the maximum of its complete calls.
    pub spread: [Figure; 4],
    /// How many calls gave errors, panicked, were cancelled and were cut.
    pub mishaps: [Figure; 4],
    /// Each bucket that has calls, in order, and their number.
    pub histogram: Vec<(usize, u64)>,
}

/// The calls from one function to another.
#[derive(Clone, Debug)]
pub struct Edge {
    /// Who called.
    pub caller: Name,
    /// Whom.
    pub callee: Name,
    /// How often.
    pub calls: u64,
    /// The time in those calls.
    pub time: u64,
}

/// Time by stack.
#[derive(Clone, Debug)]
pub struct FlameGraph {
    /// The time that it has, if that is not all.
    pub side: Option<CpuSide>,
    /// The time of all stacks, with those that are not among the frames.
    pub width: u64,
    /// Each frame's callees come right after it.
    pub frames: Vec<Frame>,
}

/// A box of a flame graph.
#[derive(Clone, Debug)]
pub struct Frame {
    /// It is 0 for an outermost call.
    pub depth: usize,
    /// It is `None` for its caller's unknown time.
    pub function: Option<Name>,
    /// Its time with its callees.
    pub width: u64,
    /// Its time without them. The rest of its width is in frames, or in callees that are left out.
    pub own: u64,
    /// How many calls it stands for.
    pub calls: u64,
}

/// The latency of one function, in equal slots of time.
#[derive(Clone, Debug)]
pub struct Chart {
    /// The function.
    pub function: Name,
    /// When the first slot begins.
    pub start: u64,
    /// How long each is.
    pub step: f64,
    /// For each, the number of calls, their mean and their maximum.
    pub slots: Vec<[u64; 3]>,
}

/// One call.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// What was called.
    pub function: Name,
    /// Such as `(id=42)`, or nothing.
    pub arguments: String,
    /// Its result, and how it was cut or cancelled; or nothing.
    pub outcome: String,
    /// Its thread, or nothing.
    pub thread: Name,
    /// When it began.
    pub start: u64,
    /// How long it took, as `xray slowest` has it.
    pub duration: u64,
    /// The part of that before its first poll, which the table leaves out.
    pub queued: u64,
    /// Its bucket in its function's histogram. A cut call has none.
    pub bucket: Option<usize>,
    /// Why it is in the page.
    pub role: Role,
    /// Why it took that long.
    pub explanation: Option<Box<Explanation>>,
}

/// Why a call is in a page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It is among the findings, since it outlasted its function's median by this much.
    Outlier(u64),
    /// It is among the findings, since no call of its function returned.
    Unfinished,
    /// It is its function's slowest.
    Slowest,
    /// It stands for a bar or a point of a chart.
    #[default]
    Other,
}

/// What `xray slowest` says of a call, and its timeline. Times in it count from the call's start.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    /// How long it took, and how that compares.
    pub verdict: String,
    /// Its largest cause, in a sentence.
    pub cause: String,
    /// Incidents that have this in common make one finding.
    pub root_cause: String,
    /// When and where it ran.
    pub whereabouts: String,
    /// The time from its start to its end, with the tracer's stalls.
    pub length: u64,
    /// Its nearest callers with their arguments, outermost first.
    pub callers: Vec<(Name, String)>,
    /// How many more callers it has.
    pub more_callers: usize,
    /// Its time by what it was doing, the largest first.
    pub causes: Vec<Cause>,
    /// Its time by function, the most unusual first.
    pub places: Vec<Place>,
    /// In a log with no causes, a table of what other threads did, with its headings.
    pub meanwhile: Vec<Vec<String>>,
    /// Its own comes first.
    pub lanes: Vec<Lane>,
    /// In the order of time.
    pub wakes: Vec<Wake>,
}

/// A part of a call's time.
#[derive(Clone, Debug)]
pub struct Cause {
    /// What it was doing.
    pub kind: CauseKind,
    /// For how long.
    pub time: u64,
    /// In which function.
    pub function: Option<Name>,
    /// Its system call and its page faults, or nothing.
    pub detail: String,
    /// The function at fault.
    pub by: Option<Name>,
}

/// A call's time in one function.
#[derive(Clone, Debug)]
pub struct Place {
    /// It is `None` where the log has no records.
    pub function: Option<Name>,
    /// It was pending there, and not running.
    pub is_waiting: bool,
    /// The budget had dropped the function for some of the call's time.
    pub is_partial: bool,
    /// For how long.
    pub time: u64,
    /// In how many calls.
    pub calls: u64,
    /// The same two for a typical call, if the log has one.
    pub typical: Option<(u64, f64)>,
}

/// What a call, a thread or a task did.
#[derive(Clone, Debug, Default)]
pub struct Lane {
    /// Whose it is.
    pub title: String,
    /// Its calls, by depth and then by time.
    pub spans: Vec<Span>,
    /// Its states, in order.
    pub stretches: Vec<Stretch>,
    /// The time and text of its events.
    pub events: Vec<(u64, String)>,
    /// How many more events came between the two halves of those.
    pub more_events: u64,
    /// Some calls or states are left out.
    pub is_partial: bool,
}

/// A call in a lane, or a poll.
#[derive(Clone, Debug)]
pub struct Span {
    /// Its level in the lane.
    pub depth: usize,
    /// Its start and end, as far as they are in the timeline.
    pub during: [u64; 2],
    /// All its time, less the tracer's stalls.
    pub duration: u64,
    /// What was called.
    pub function: Name,
    /// With what.
    pub arguments: Name,
}

/// A time in one state.
#[derive(Clone, Debug)]
pub struct Stretch {
    /// The state.
    pub kind: CauseKind,
    /// Its start and end.
    pub during: [u64; 2],
    /// How many states it stands for. Of several, `kind` has the most time.
    pub states: usize,
    /// Such as `in db::query on a lock or channel`, or nothing.
    pub detail: Name,
}

/// The end of a wait.
#[derive(Clone, Debug)]
pub struct Wake {
    /// When the waiter was woken, and when it ran again.
    pub during: [u64; 2],
    /// The lane of the waker, if it has one.
    pub from: Option<usize>,
    /// That of the waiter.
    pub to: usize,
    /// Such as `woken by thread 7`.
    pub text: Name,
}

/// Two runs compared.
pub(super) struct Changes {
    pub(super) statistic: String,
    /// The file of each run.
    pub(super) files: [String; 2],
    /// The greatest change first, up or down.
    pub(super) rows: Vec<Change>,
}

pub(super) struct Change {
    /// The function's name in each run that has it.
    pub(super) names: [Option<Name>; 2],
    pub(super) text: String,
    pub(super) values: [Figure; 2],
    pub(super) calls: [Figure; 2],
    pub(super) cancelled: [u64; 2],
}
