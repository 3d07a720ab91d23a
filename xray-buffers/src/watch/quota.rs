//! Finds the times when the cgroup's CPU quota has held the process back.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use xray_fmt::Note;

use super::files::{process_directory, read_file};
use crate::arena::Arena;
use crate::arena::layout::THROTTLINGS;

const PERIOD: Duration = Duration::from_millis(20);
/// For a cgroup that has no quota, but may get one.
const PERIOD_WITHOUT_QUOTA: Duration = Duration::from_secs(1);

/// Reads the cgroup's total if that is due, and keeps any rise in the arena.
pub(super) fn watch(arena: &Arena, pid: u32, now: u64) {
    let quota = &arena.header().quota;
    if now < quota.next_reading.load(Relaxed) {
        return;
    }
    let reading = read_total(pid);
    let period = if matches!(reading, Some((_, true))) { PERIOD } else { PERIOD_WITHOUT_QUOTA };
    quota.next_reading.store(now + arena.clock().ticks_in(period), Relaxed);
    let Some((total, _)) = reading else { return };
    let (from, before) = (quota.read_at.swap(now, Relaxed), quota.total.swap(total, Relaxed));
    if from != 0 && total > before {
        let count = quota.count.load(Relaxed);
        // The kernel adds a time to the total when it ends, so it began that much earlier.
        let from =
            from.saturating_sub(arena.clock().ticks_in(Duration::from_nanos(total - before)));
        let entry = &quota.throttlings[count as usize % THROTTLINGS];
        entry.iter().zip([from, now, total - before]).for_each(|(to, it)| to.store(it, Relaxed));
        quota.count.store(count + 1, Release);
    }
}

/// Notes of the throttlings from number `*next` on, as far as they are still kept.
pub(crate) fn notes<'a>(
    arena: &'a Arena,
    next: &mut u64,
) -> impl Iterator<Item = Note<'static>> + use<'a> {
    let quota = &arena.header().quota;
    let count = quota.count.load(Acquire);
    // The oldest entry may be being overwritten.
    let first = std::mem::replace(next, count).max(count.saturating_sub(THROTTLINGS as u64 - 1));
    (first..count).map(|number| {
        let entry = &quota.throttlings[number as usize % THROTTLINGS];
        let [from, to, nanos] = entry.each_ref().map(|it| it.load(Relaxed));
        Note::Throttled { from, to, nanos }
    })
}

/// The nanoseconds for which the cgroup has been throttled, and whether it has a quota.
fn read_total(pid: u32) -> Option<(u64, bool)> {
    let (mut groups, mut statistics) = ([0; 4096], [0; 1024]);
    let groups = read_file(format_args!("{}/cgroup", process_directory(pid)), &mut groups)?;
    // A line is `ID:CONTROLLERS:PATH`. Version 1 names its controllers, and version 2 does not.
    let group_with = |wanted| {
        let mut groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        groups.find(|group| group.0.split(',').any(|controller| controller == wanted))
    };
    let (controllers, path) = group_with("cpu").or_else(|| group_with(""))?;
    // A container without a cgroup namespace has its own group mounted as the root.
    [path, ""].into_iter().find_map(|path| {
        let file = format_args!("/sys/fs/cgroup/{controllers}{path}/cpu.stat");
        let text = read_file(file, &mut statistics)?;
        let field = |name| text.lines().find_map(|it| it.strip_prefix(name)?.parse::<u64>().ok());
        let nanos = field("throttled_time ").or(field("throttled_usec ").map(|it| it * 1_000));
        Some((nanos.unwrap_or(0), field("nr_periods ").unwrap_or(0) > 0))
    })
}
