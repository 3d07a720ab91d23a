//! The sums of one interval. These types are the protobuf messages of a folder's files, which
//! `docs/watch.md` lists: a field's tag and meaning never change.

use std::collections::BTreeMap;

use super::places::Places;
use super::sketch::Sketch;

/// Begins the remark that every kept log has.
pub(crate) const KEPT_FOR: &str = "`xray watch` kept this log for one call of";

/// What some processes did in a stretch of time. Durations are nanoseconds, and times are
/// nanoseconds since 1970.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Interval {
    /// When it began.
    #[prost(uint64, tag = "1")]
    pub start: u64,
    /// When it ended.
    #[prost(uint64, tag = "2")]
    pub end: u64,
    /// For how long a watcher ran. That of a merged interval can be less than its length.
    #[prost(uint64, tag = "3")]
    pub watched: u64,
    /// The programs that ran.
    #[prost(message, repeated, tag = "4")]
    pub programs: Vec<Program>,
    /// Threads measured their use of the CPU.
    #[prost(bool, tag = "5")]
    pub has_cpu_times: bool,
    /// The functions that were called, or had a call open.
    #[prost(message, repeated, tag = "6")]
    pub functions: Vec<FunctionSums>,
    /// Callers come before their callees.
    #[prost(message, repeated, tag = "7")]
    pub(crate) stacks: Vec<StackSums>,
    /// The calls that are kept whole.
    #[prost(message, repeated, tag = "8")]
    pub kept: Vec<KeptLog>,
    #[prost(message, required, tag = "9")]
    pub(crate) places: Places,
    /// How many entries, exits and events were not summed, by the keyword of the cause.
    #[prost(btree_map = "string, uint64", tag = "10")]
    pub losses: BTreeMap<String, u64>,
    /// What each report should pass on.
    #[prost(string, repeated, tag = "11")]
    pub remarks: Vec<String>,
}

/// A traced program on one machine.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Program {
    /// The machine.
    #[prost(string, tag = "1")]
    pub host: String,
    /// Its executable.
    #[prost(string, tag = "2")]
    pub path: String,
}

/// The calls of one function. The fields are those of an [`crate::AccountRow`].
#[derive(Clone, PartialEq, prost::Message)]
pub struct FunctionSums {
    /// Its path, with no qualifier.
    #[prost(string, tag = "1")]
    pub name: String,
    /// How many functions of that path come before it in the source. With the name, this is what
    /// it has in common with the same function of another build.
    #[prost(uint32, tag = "2")]
    pub(crate) rank: u32,
    #[prost(string, tag = "3")]
    pub(crate) file: String,
    #[prost(uint32, tag = "4")]
    pub(crate) line: u32,
    #[prost(bool, tag = "5")]
    pub(crate) is_async: bool,
    /// Those of its complete calls.
    #[prost(message, required, tag = "6")]
    pub durations: Sketch,
    #[prost(message, required, tag = "7")]
    pub(crate) times: TimeSums,
    #[prost(message, required, tag = "8")]
    pub(crate) on_thread: ThreadSums,
    #[prost(uint64, tag = "9")]
    pub(crate) perhaps_off_cpu: u64,
    #[prost(uint64, tag = "10")]
    pub(crate) cut: u64,
    #[prost(uint64, tag = "11")]
    pub(crate) errors: u64,
    #[prost(uint64, tag = "12")]
    pub(crate) panics: u64,
    /// The calls that a threshold dropped.
    #[prost(uint64, tag = "13")]
    pub(crate) short_calls: u64,
    #[prost(uint64, tag = "14")]
    pub(crate) threshold: u64,
    /// The budget had it unpatched for some of the time, so calls are missing.
    #[prost(bool, tag = "15")]
    pub(crate) is_partial: bool,
    #[prost(message, required, tag = "16")]
    pub(crate) busy: Sketch,
    #[prost(uint64, tag = "17")]
    pub(crate) polls: u64,
    #[prost(uint64, tag = "18")]
    pub(crate) lacking_polls: u64,
    #[prost(uint64, tag = "19")]
    pub(crate) cancelled: u64,
    /// Its crate, where that is not the one that its name suggests.
    #[prost(string, optional, tag = "20")]
    pub(crate) noted_crate: Option<String>,
    /// It is among the functions whose worst calls were asked for.
    #[prost(bool, tag = "21")]
    pub(crate) is_named: bool,
}

/// The calls that have one stack.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct StackSums {
    /// 1 + the index of the caller's stack, or 0.
    #[prost(uint32, tag = "1")]
    pub(crate) caller: u32,
    /// The index of the innermost function.
    #[prost(uint32, tag = "2")]
    pub(crate) function: u32,
    #[prost(uint64, tag = "3")]
    pub(crate) calls: u64,
    #[prost(uint64, tag = "4")]
    pub(crate) cut: u64,
    #[prost(message, required, tag = "5")]
    pub(crate) times: TimeSums,
    /// The time of the calls, or of their polls, outside their callees.
    #[prost(message, required, tag = "6")]
    pub(crate) on_thread: ThreadSums,
    #[prost(message, required, tag = "7")]
    pub(crate) between_polls: TimeSums,
    /// The waits of the async calls that they polled from start to end, as `block_on` does.
    #[prost(uint64, tag = "8")]
    pub(crate) awaited: u64,
}

/// See [`crate::Times`].
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct TimeSums {
    #[prost(uint64, tag = "1")]
    pub(crate) total: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) own: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) unknown: u64,
}

/// Time for which calls held a thread, and its [`crate::StateTimes`].
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct ThreadSums {
    #[prost(uint64, tag = "1")]
    pub(crate) total: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) preempted: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) blocked: u64,
    #[prost(uint64, tag = "4")]
    pub(crate) unknown: u64,
    #[prost(uint64, tag = "5")]
    pub(crate) page_faults: u64,
}

/// A call that has a log of its own.
#[derive(Clone, PartialEq, prost::Message)]
pub struct KeptLog {
    /// The index of its function in [`Interval::functions`].
    #[prost(uint32, tag = "1")]
    pub function: u32,
    /// When it began.
    #[prost(uint64, tag = "2")]
    pub start: u64,
    /// How long it took.
    #[prost(uint64, tag = "3")]
    pub duration: u64,
    /// By how much it outlasted its function's median of that time.
    #[prost(uint64, tag = "4")]
    pub(crate) excess: u64,
    /// It has one of the places for calls that returned an error or panicked.
    #[prost(bool, tag = "5")]
    pub is_failed: bool,
    /// The number of the interval that it was in at first, and its own number there.
    #[prost(uint64, tag = "6")]
    pub(crate) interval: u64,
    #[prost(uint32, tag = "7")]
    pub(crate) number: u32,
    /// The call, and then the tasks that it spawned.
    #[prost(message, repeated, tag = "8")]
    pub(crate) roots: Vec<Root>,
    /// Its log, until that is a file. No file has this field.
    #[prost(bytes = "vec", tag = "100")]
    pub(crate) log: Vec<u8>,
    /// Which of the folders that are being read has it. No file has this field.
    #[prost(uint32, tag = "101")]
    pub(crate) folder: u32,
}

/// A call in a kept log, by the id and the ticks that it has there.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Root {
    #[prost(uint32, tag = "1")]
    pub(crate) function: u32,
    #[prost(uint64, tag = "2")]
    pub(crate) start: u64,
}

impl Interval {
    /// More remarks than this are left out.
    const MOST_REMARKS: usize = 20;

    /// One that has nothing but these remarks.
    pub fn of_remarks<'a>(remarks: impl IntoIterator<Item = &'a str>) -> Self {
        let mut interval = Self::default();
        remarks.into_iter().for_each(|remark| interval.remark(remark));
        interval
    }

    /// Adds a remark, unless it is there already.
    pub fn remark(&mut self, text: &str) {
        if self.remarks.len() < Self::MOST_REMARKS && self.remarks.iter().all(|it| it != text) {
            self.remarks.push(text.to_owned());
        }
    }

    /// Whether its parts fit together, which those from a file may not.
    pub(crate) fn is_sound(&self) -> bool {
        let is_function = |index: u32| (index as usize) < self.functions.len();
        self.functions.iter().all(|it| it.durations.is_sound() && it.busy.is_sound())
            && (0..).zip(&self.stacks).all(|(at, it)| it.caller <= at && is_function(it.function))
            && self.kept.iter().all(|call| is_function(call.function))
    }
}

impl KeptLog {
    /// Where its log is in its folder.
    pub fn file(&self) -> String {
        format!("kept/{}-{}.xray", self.interval, self.number)
    }
}
