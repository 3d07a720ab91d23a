//! Takes the samples, reviews the spending, and drops and restores functions.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use xray_buffers::{Arena, CallSample, Clock, with_signals_blocked};
use xray_fmt::FunctionId;

use super::ledger::Ledger;
use super::tally::{self, ROUND, Tally};
use crate::control::toggle::{self, PATCHER, Toggling};
use crate::error::Error;
use crate::os::cpu_time;
use crate::probe::{Epoch, GATE, hooks};
use crate::sleds::FunctionSet;

/// What a burst of calls may cost before any function is dropped.
const RESERVE: Duration = Duration::from_millis(5);
/// With its cache misses and the writing of the log, a call costs up to so many reads of the clock.
const CLOCK_READS_PER_CALL: u64 = 7;
/// A dropped function is tried again after so many seconds, which double each time, up to an hour.
const FIRST_RETRY_SECONDS: u64 = 8;
const LONGEST_RETRY_SECONDS: u64 = 3600;
/// Each trial can slow a few requests, so a second has only so many...
const TRIALS_IN_SECOND: usize = 8;
/// ...and each ends if its function makes so many calls.
const CALLS_IN_TRIAL: u64 = 8192;

/// A forked child inherits this along with the sleds.
static KEEPER: OnceLock<Keeper> = OnceLock::new();

struct Keeper {
    /// By function id.
    tallies: Box<[Tally]>,
    ledger: Ledger,
    clock: Clock,
    ticks_per_call: u64,
    ticks_per_second: u64,
    /// The calls that the ledger has yet to hear of.
    unsettled_calls: AtomicU64,
    /// A ring of the functions of the latest samples, and a count of all samples.
    recent: [AtomicUsize; ROUND],
    samples: AtomicUsize,
    next_second: AtomicU64,
}

/// From now on the `droppable` functions may cost `share`. The caller must be toggling, and must
/// then patch the dropped functions that are not among them, and begin an epoch.
pub fn set(share: f32, droppable: &FunctionSet, arena: Option<&Arena>) {
    let active = arena.filter(|_| !droppable.is_clear());
    hooks::ON_CALL_SAMPLE.set(active.map(|_| take_sample as _));
    let keeper = active.map(|it| KEEPER.get_or_init(|| Keeper::new(droppable.len(), it.clock())));
    let Some(keeper) = keeper.or(KEEPER.get()) else { return };
    match active {
        Some(_) => {
            let [reserve, cpu_time] = [RESERVE, cpu_time()].map(|it| keeper.clock.ticks_in(it));
            keeper.ledger.open(share, reserve, cpu_time, keeper.clock.now());
        }
        None => keeper.ledger.close(),
    }
    for (id, tally) in keeper.tallies.iter().enumerate() {
        tally.is_droppable.store(droppable[id], Relaxed);
        if !droppable[id] {
            tally.forget();
        }
        if tally.is_dropped.load(Relaxed) {
            tally.is_dropped.store(droppable[id], Relaxed);
            arena.map(|arena| arena.set_dropped(id, droppable[id]));
        }
    }
}

/// The ids of the functions that are dropped now.
pub fn dropped() -> impl Iterator<Item = usize> + Clone {
    let tallies = KEEPER.get().map_or(&[][..], |keeper| &keeper.tallies);
    (0..tallies.len()).filter(|&id| tallies[id].is_dropped.load(Relaxed))
}

/// Tells the new arena of a forked child what the parent had dropped, before `epoch` begins.
pub fn inherit(arena: &Arena, epoch: Epoch) {
    arena.mark_unpatched(dropped(), epoch.0 - 1);
    dropped().for_each(|id| _ = arena.set_dropped(id, true));
}

fn take_sample(function: FunctionId, sample: CallSample) -> Option<u64> {
    let (keeper, id) = (KEEPER.get()?, function.get() as usize);
    let (tally, now) = (keeper.tallies.get(id)?, keeper.clock.now());
    let mut is_due = now >= keeper.next_second.load(Relaxed);
    let mut failed_trial = None;
    if tally.is_candidate() {
        tally.add(sample);
        if sample.calls > 0 {
            let unsettled = keeper.unsettled_calls.fetch_add(sample.calls, Relaxed);
            let place = keeper.samples.fetch_add(1, Relaxed) % ROUND;
            keeper.recent[place].store(id, Relaxed);
            is_due |= place == 0 && unsettled * keeper.ticks_per_call > keeper.ledger.balance();
        }
        let has_failed =
            tally.is_on_trial.load(Relaxed) && tally.calls.load(Relaxed) > CALLS_IN_TRIAL;
        failed_trial = has_failed.then_some(id);
    }
    // A signal handler that left by `longjmp` would keep the right to toggle for ever.
    let review = || {
        let _toggling = Toggling::try_begin()?;
        let flags = GATE.epoch() & Epoch::all();
        let is_steady = flags - Epoch::HANDLERS == Epoch::RECORDING;
        GATE.with_arena(|arena| is_steady && keeper.review(arena, now, failed_trial))
    };
    let has_toggled = (is_due || failed_trial.is_some()) && with_signals_blocked(review)?;
    has_toggled.then(|| keeper.clock.now().saturating_sub(now))
}

impl Keeper {
    fn new(id_limit: usize, clock: Clock) -> Self {
        const READS: u64 = 16;
        let time_reads = |_| {
            let start = clock.now();
            (0..READS).fold(start, |_, _| std::hint::black_box(clock.now())).saturating_sub(start)
        };
        let quickest = (0..8).map(time_reads).min().unwrap_or(0);
        Self {
            tallies: (0..id_limit).map(|_| Tally::default()).collect(),
            ledger: Ledger::default(),
            clock,
            ticks_per_call: (CLOCK_READS_PER_CALL * quickest / READS).max(1),
            ticks_per_second: clock.ticks_in(Duration::from_secs(1)),
            unsettled_calls: AtomicU64::new(0),
            recent: Default::default(),
            samples: AtomicUsize::new(0),
            next_second: AtomicU64::new(0),
        }
    }

    /// Returns whether it has changed any sleds.
    fn review(&self, arena: &Arena, now: u64, failed_trial: Option<usize>) -> bool {
        if let Some(id) = failed_trial {
            return self.tallies[id].is_candidate() && self.toggle(arena, &[id], false);
        }
        let spent = self.unsettled_calls.swap(0, Relaxed) * self.ticks_per_call;
        let excess = self.ledger.settle(spent, self.clock.ticks_in(cpu_time()), now);
        let mut recent = self.recent.each_ref().map(|id| id.load(Relaxed));
        let going =
            tally::choose(&mut recent, &self.tallies, self.ticks_per_call, excess.unwrap_or(0.0));
        self.toggle(arena, going, false) | self.begin_second(arena, now)
    }

    /// If a second has passed, ages the tallies. With budget to spare it also restores a few
    /// functions, since the load may have changed.
    fn begin_second(&self, arena: &Arena, now: u64) -> bool {
        let Some(late) = now.checked_sub(self.next_second.load(Relaxed)) else { return false };
        self.next_second.store(now + self.ticks_per_second, Relaxed);
        let seconds = 1 + (late / self.ticks_per_second).min(u64::BITS.into()) as u32;
        let has_spare = self.ledger.balance() == self.ledger.reserve();
        let (mut trials, mut count) = ([0; TRIALS_IN_SECOND], 0);
        for (id, tally) in self.tallies.iter().enumerate() {
            let is_due = tally.is_dropped.load(Relaxed) && tally.retry_at.load(Relaxed) <= now;
            let is_tried = is_due && has_spare && count < TRIALS_IN_SECOND;
            tally.age(if is_tried { u64::BITS } else { seconds });
            tally.is_on_trial.store(is_tried, Relaxed);
            if is_tried {
                trials[count] = id;
                count += 1;
            }
        }
        self.toggle(arena, &trials[..count], true)
    }

    fn toggle(&self, arena: &Arena, functions: &[usize], patched: bool) -> bool {
        let (ids, flags) = (functions.iter().copied(), GATE.epoch() & Epoch::all());
        let mark = |is_dropped| {
            ids.clone().all(|id| {
                let is_noted = arena.set_dropped(id, is_dropped);
                self.tallies[id].is_dropped.store(is_dropped && is_noted, Relaxed);
                is_noted
            })
        };
        // A log must not lack calls before it says so.
        let Some(patcher) = PATCHER.get().filter(|_| !functions.is_empty() && mark(true)) else {
            return false;
        };
        toggle::announce_rewrite(flags, ids.clone());
        // After an error some sleds may be off, so the functions count as dropped.
        let result = patcher.rewrite_few(functions, patched);
        if matches!(result, Err(Error::PatchingForbidden(_))) {
            hooks::ON_CALL_SAMPLE.set(None);
        }
        let is_patched = patched && result.is_ok();
        toggle::announce_patched(flags, ids.clone().filter(|_| is_patched));
        mark(!is_patched);
        for tally in ids.map(|id| &self.tallies[id]).filter(|_| !is_patched) {
            let doublings = tally.times_dropped.fetch_add(1, Relaxed).min(16);
            let seconds = (FIRST_RETRY_SECONDS << doublings).min(LONGEST_RETRY_SECONDS);
            tally.retry_at.store(self.clock.now() + seconds * self.ticks_per_second, Relaxed);
        }
        true
    }
}
