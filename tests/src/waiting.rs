//! Waits for conditions, so that no test depends on the speed of the machine.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Returns once `condition` holds. `what` names the condition if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
    while !condition() {
        assert!(start.elapsed() < TIMEOUT, "timed out waiting until {what}");
        std::thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_millis(50));
    }
}

/// The directories in `/proc` of the threads of process `pid` that have this name.
pub fn threads_named(pid: u32, name: &str) -> Vec<PathBuf> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let has_name = |thread: &PathBuf| read(thread, "comm").trim_end() == name;
    threads.map(|entry| entry.path()).filter(has_name).collect()
}

/// Waits until process `pid` has a thread with this name that is asleep in the kernel, and returns
/// the thread's directory in `/proc`.
#[track_caller]
pub fn wait_until_asleep(pid: u32, name: &str) -> PathBuf {
    let mut asleep = None;
    wait_until(&format!("the thread {name} is asleep"), || {
        let is_asleep = |thread: &PathBuf| read(thread, "status").contains("State:\tS");
        asleep = threads_named(pid, name).into_iter().find(is_asleep);
        asleep.is_some()
    });
    asleep.unwrap()
}

/// How long the calling thread sleeps during `work`. Time spent waiting for a CPU does not count.
pub fn time_asleep(work: impl FnOnce()) -> Duration {
    let runnable = || {
        let schedstat = read(Path::new("/proc/thread-self"), "schedstat");
        let [running, queued] = [0, 1].map(|field| schedstat.split(' ').nth(field).unwrap());
        Duration::from_nanos(running.parse::<u64>().unwrap() + queued.parse::<u64>().unwrap())
    };
    let (runnable_before, start) = (runnable(), Instant::now());
    work();
    start.elapsed().saturating_sub(runnable() - runnable_before)
}

/// Empty if the thread has ended.
fn read(thread: &Path, file: &str) -> String {
    std::fs::read_to_string(thread.join(file)).unwrap_or_default()
}
