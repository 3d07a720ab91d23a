//! Accounts for what is in a log and what is not, and says so in the notes that end it.

use std::fmt::{self, Display};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use xray_fmt::{Loss, Note};

use crate::arena::Arena;
use crate::arena::layout::MAX_WAITING;
use crate::output::Sink;

/// What went into a log, and what did not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LogCounts {
    /// The size of the log.
    pub bytes: u64,
    /// The entries, exits and events in it.
    pub records: u64,
    /// The calls that were dropped for being under the threshold.
    pub short_calls: u64,
    lost: ByCause,
    /// How many of the lost records the log has notes of.
    noted: ByCause,
}

type ByCause = [u64; Loss::ALL.len()];

impl LogCounts {
    /// The entries, exits and events that are missing.
    pub fn lost(&self) -> u64 {
        self.lost.iter().sum()
    }

    /// The entries, exits and events that are missing, for each cause that there was.
    pub fn losses(&self) -> impl Iterator<Item = (Loss, u64)> {
        Loss::ALL.iter().copied().zip(self.lost).filter(|&(_, records)| records > 0)
    }

    pub(crate) fn add_lost(&mut self, cause: Loss, records: u64) {
        self.lost[cause as usize] += records;
    }

    /// Notes what the drain has lost, and what the threads have between `start` and `now`, as far as
    /// the log does not say so yet.
    pub(crate) fn note_losses(&mut self, [start, now]: [ByCause; 2], log: &mut dyn Sink) {
        for (index, &cause) in Loss::ALL.iter().enumerate() {
            let lost = self.lost[index].saturating_add(now[index].saturating_sub(start[index]));
            if let records @ 1.. = lost.saturating_sub(self.noted[index]) {
                log.log_note(&Note::Loss { cause, records });
                self.noted[index] = lost;
            }
        }
    }

    /// Adds what the threads have counted between `start` and `now`, and notes all that is missing.
    pub(crate) fn conclude(
        &mut self,
        [start, now]: [ArenaCounts; 2],
        threshold: Duration,
        log: &mut dyn Sink,
    ) {
        for (index, &cause) in Loss::ALL.iter().enumerate() {
            self.add_lost(cause, now.losses[index].saturating_sub(start.losses[index]));
        }
        let short_calls = now.short_calls.saturating_sub(start.short_calls);
        self.short_calls = short_calls;
        if !threshold.is_zero() || short_calls > 0 {
            let whose = fmt::from_fn(|f| match threshold {
                Duration::ZERO => f.write_str("another recorder's threshold"),
                _ => write!(f, "the threshold of {threshold:?}"),
            });
            remark(
                log,
                format_args!(
                    "{whose} left out {short_calls} shorter calls, whose time counts as their callers' own"
                ),
            );
        }
        if let pauses @ 1.. = now.pauses.saturating_sub(start.pauses) {
            remark(
                log,
                format_args!(
                    "the program unpatched sleds while this was recorded (times: {pauses}); calls that were not patched are missing"
                ),
            );
        }
        if let steps @ 1.. = now.clock_steps.saturating_sub(start.clock_steps) {
            remark(
                log,
                format_args!(
                    "a thread's clock jumped back (times: {steps}); each jump counts as no time, and threads may be out of step after it"
                ),
            );
        }
        if let waits @ 1.. = now.unlisted_waits.saturating_sub(start.unlisted_waits) {
            remark(
                log,
                format_args!(
                    "more async calls were waiting than the {MAX_WAITING} that can be listed (polls: {waits}); those calls show only where their polls are in the log"
                ),
            );
        }
        if let threads @ 1.. = now.unsampled_threads {
            remark(
                log,
                format_args!(
                    "the system refused `getrusage` or the thread's CPU clock (threads: {threads}), so their time asleep or preempted is not known; allow both"
                ),
            );
        }
        self.note_losses(Default::default(), log);
    }
}

/// What the threads of an arena have counted since it was made.
#[derive(Clone, Copy, Default)]
pub(crate) struct ArenaCounts {
    pub losses: ByCause,
    short_calls: u64,
    clock_steps: u64,
    pauses: u64,
    unlisted_waits: u64,
    unsampled_threads: u64,
}

impl ArenaCounts {
    pub fn losses(arena: &Arena) -> ByCause {
        arena.header().losses.each_ref().map(|count| count.load(Relaxed))
    }

    pub fn of(arena: &Arena) -> Self {
        let short_calls = arena.slots().map(|slot| {
            slot.written
                .taken_back
                .load(Relaxed)
                .wrapping_sub(slot.written.polls_taken_back.load(Relaxed))
        });
        let header = arena.header();
        Self {
            losses: Self::losses(arena),
            // A call's polls can be counted on one thread and its end on another.
            short_calls: (short_calls.fold(0, u64::wrapping_add) as i64).max(0) as u64,
            pauses: header.pauses.load(Relaxed),
            clock_steps: header.clock_steps.load(Relaxed),
            unsampled_threads: header.unsampled_threads.load(Relaxed),
            unlisted_waits: header.unlisted_waits.load(Relaxed),
        }
    }
}

/// Adds a remark, which each report passes on.
pub(crate) fn remark(log: &mut dyn Sink, text: impl Display) {
    log.log_note(&format_args!("{}{text}", Note::Remark("")));
}
