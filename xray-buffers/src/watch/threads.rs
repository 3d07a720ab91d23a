//! Finds the threads that have stopped writing records, and looks at what they are doing.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use super::files::TaskFiles;
use super::quota;
use crate::arena::Arena;
use crate::arena::layout::{SightingSlot, ThreadSlot};

/// How often [`watch`] should be called. More often does no harm.
pub const WATCH_PERIOD: Duration = Duration::from_millis(5);
/// So many looks take about 2 ms. Any other threads wait for the next round.
const LOOKS_IN_ROUND: usize = 128;

/// Looks at each thread of process `pid` that has written nothing into `arena` since the round
/// before, and again each time that its silence has doubled.
pub fn watch(arena: &Arena, pid: u32) {
    let (now, period) = (arena.clock().now(), arena.clock().ticks_in(WATCH_PERIOD));
    let is_due = |last| (now.abs_diff(last) >= period / 2).then_some(now);
    if arena.header().last_watched.fetch_update(Relaxed, Relaxed, is_due).is_err() {
        return;
    }
    quota::watch(arena, pid, now);
    let sightings = arena.parts.sightings.iter(usize::MAX);
    let silent = arena.slots().zip(sightings).filter(|(slot, seen)| is_look_due(slot, seen, now));
    for (slot, seen) in silent.take(LOOKS_IN_ROUND) {
        let (since, thread) = (seen.silent_since.load(Relaxed), slot.thread_id.load(Relaxed));
        seen.next_look.store(now + now.saturating_sub(since), Relaxed);
        // What a thread slept in says more than that it has since woken.
        if let Some(sighting) = (TaskFiles { pid, thread }).look(arena.clock().now())
            && progress(slot) == seen.progress.load(Relaxed)
            && !(sighting.is_running() && seen.load(since).is_some())
        {
            seen.store(&sighting);
        }
    }
}

fn is_look_due(slot: &ThreadSlot, seen: &SightingSlot, now: u64) -> bool {
    if slot.state.load(Acquire) != ThreadSlot::LIVE {
        return false;
    }
    let progress = progress(slot);
    if seen.progress.swap(progress, Relaxed) != progress {
        seen.silent_since.store(now, Relaxed);
        seen.next_look.store(0, Relaxed);
        return false;
    }
    now >= seen.next_look.load(Relaxed)
}

/// A number that changes with each record, also with one that is taken back.
fn progress(slot: &ThreadSlot) -> u64 {
    slot.written.records.load(Relaxed).wrapping_add(2 * slot.written.taken_back.load(Relaxed))
}
