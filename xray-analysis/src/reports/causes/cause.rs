//! A part of a slow call's time, and who is to blame for it.

use xray_fmt::AsyncCall;

use crate::log::{FunctionIndex, ThreadIndex};
use crate::walk::{SystemCall, ThreadState};

/// What a call was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CauseKind {
    /// It was running.
    Cpu,
    /// It could run, and had no CPU.
    Preempted,
    /// It was asleep in the kernel, holding its thread.
    Blocked,
    /// It was a pending future that nothing had woken.
    Waiting,
    /// It was a future that was spawned or woken, and not yet polled.
    Ready,
    /// The log does not say.
    Unknown,
}

impl CauseKind {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Preempted => "preempted",
            Self::Blocked => "blocked",
            Self::Waiting => "waiting",
            Self::Ready => "ready",
            Self::Unknown => "unknown",
        }
    }

    pub(crate) fn of(state: ThreadState<'_>) -> (Self, Option<SystemCall<'_>>) {
        match state {
            ThreadState::Running => (Self::Cpu, None),
            ThreadState::Preempted => (Self::Preempted, None),
            ThreadState::Blocked(call) => (Self::Blocked, call),
            ThreadState::Unknown => (Self::Unknown, None),
        }
    }
}

/// The time that a slow call spent in one way, in one function, through the fault of one other.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cause<'log> {
    /// What it was doing.
    pub kind: CauseKind,
    /// For how long.
    pub time: u64,
    /// The innermost traced function that it was in, if that is known.
    pub function: Option<FunctionIndex>,
    /// Its page faults in that time.
    pub page_faults: u64,
    /// The system call in which it was seen blocked for longest.
    pub system_call: Option<SystemCall<'log>>,
    /// The cgroup's CPU quota was throttling for most of the time that it was preempted.
    pub is_throttled: bool,
    /// What held up the longest of these waits, then what held that up, and so on. It is empty if
    /// the log shows no culprit, and `None` if none was looked for.
    pub holdups: Option<Vec<Holdup<'log>>>,
}

impl Cause<'_> {
    pub(super) fn new(kind: CauseKind, function: Option<FunctionIndex>, time: u64) -> Self {
        Self {
            kind,
            time,
            function,
            page_faults: 0,
            system_call: None,
            is_throttled: false,
            holdups: None,
        }
    }

    /// The function at fault: the last traced one in the chain of holdups.
    pub fn by(&self) -> Option<FunctionIndex> {
        self.holdups.iter().flatten().rev().find_map(|holdup| holdup.function)
    }
}

/// A thread or task that held something up, and what it did for most of that time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holdup<'log> {
    /// The thread; for a task, the one that polled it last.
    pub thread: ThreadIndex,
    /// The outermost traced function of the task, if it is one.
    pub task: Option<FunctionIndex>,
    /// The call of that function.
    pub(crate) task_call: Option<AsyncCall>,
    /// The innermost function in which it spent most of the time, or `None` for untraced code.
    pub function: Option<FunctionIndex>,
    /// What it was doing there.
    pub kind: CauseKind,
    /// The system call in which it was seen blocked.
    pub system_call: Option<SystemCall<'log>>,
}
