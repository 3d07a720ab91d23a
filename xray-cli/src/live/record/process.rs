//! Notices the end of a traced process, without a descriptor for each.

use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

/// A process, up to its end or its next `exec`.
pub struct Process {
    pub pid: u32,
    at_first: Option<Status>,
}

/// Some fields of `/proc/PID/stat`.
struct Status {
    /// Only its exit status is left. A zombie with other threads is a live process whose main
    /// thread has ended.
    is_dead: bool,
    /// Differs if the pid has been reused.
    start_time: u64,
    /// Differs after `exec`, since stacks are placed at random. 0 if it is hidden from us.
    stack_address: u64,
}

impl Process {
    pub fn new(pid: u32) -> Self {
        Self { pid, at_first: Status::of(pid) }
    }

    pub fn has_ended(&self) -> bool {
        let Some((first, now)) =
            self.at_first.as_ref().and_then(|it| Some((it, Status::of(self.pid)?)))
        else {
            return Pid::from_raw(self.pid as i32).map(test_kill_process) == Some(Err(Errno::SRCH));
        };
        let stacks = [first.stack_address, now.stack_address];
        now.is_dead
            || now.start_time != first.start_time
            || !stacks.contains(&0) && stacks[0] != stacks[1]
    }
}

/// The processes that have a memfd of this name mapped: those that were recorded, and their forks.
pub fn with_memfd(name: &str) -> Vec<u32> {
    let own_pid = std::process::id();
    let Some(own) = Status::of(own_pid) else { return Vec::new() };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // Reading the maps of a process can delay it, so older ones are left alone.
    let is_younger = |pid| Status::of(pid).is_some_and(|it| it.start_time >= own.start_time);
    let has_memfd = |pid| {
        let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        String::from_utf8_lossy(&maps).contains(&format!("/memfd:{name}"))
    };
    pids.filter(|&pid| pid != own_pid && is_younger(pid) && has_memfd(pid)).collect()
}

impl Status {
    fn of(pid: u32) -> Option<Self> {
        // It may have been mounted for another pid namespace.
        static IS_PROC_OURS: LazyLock<bool> = LazyLock::new(|| {
            std::fs::read_link("/proc/self").is_ok_and(|it| it == *std::process::id().to_string())
        });
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok().filter(|_| *IS_PROC_OURS)?;
        let stat = String::from_utf8_lossy(&stat);
        let fields = Vec::from_iter(stat.rsplit_once(") ")?.1.split(' '));
        // proc_pid_stat(5) numbers the fields from 1, and the first two end at the parenthesis.
        let field = |number: usize| fields.get(number - 3).copied();
        Some(Self {
            is_dead: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
            start_time: field(22)?.parse().ok()?,
            stack_address: field(28)?.parse().ok()?,
        })
    }
}
