//! Finds the thread that let a sleeping thread go.
//!
//! The kernel does not tell a thread who woke it. But a lock's holder, a sender or a joined thread
//! ends a long call just as the sleeper wakes. A bystander's call can end there too, so the call
//! counts only if such calls are too rare in the log to have done that by chance.

use super::landmarks::{LONGEST_LAG_NANOS, Landmarks, LongCall};
use super::wait::{Wait, length, overlap};
use crate::log::{Log, ThreadIndex};

/// A thread that finds an idle CPU runs within this time of its wake.
const PROMPT_NANOS: u64 = 300_000;
/// The time that it takes to wake a thread, and the least that two threads' times are apart.
const WAKING_NANOS: u64 = 50_000;

/// The greatest chance of a coincidence that is accepted, for a call that ended...
mod chance {
    /// ...on a thread that is known to sleep in the same place, and so to use the same lock.
    pub(super) const SHARES_LOCK: f64 = 0.5;
    /// ...promptly before a sleep ended that is known to have waited for some thread.
    pub(super) const PROMPT: f64 = 0.1;
    /// ...with less to show for it.
    pub(super) const OTHER: f64 = 0.02;
}

/// The call whose end released a sleeper.
pub(super) struct Release<'a, 'log> {
    pub(super) call: &'a LongCall,
    /// Its thread had itself waited for the same thing, and can be blamed only from then on.
    pub(super) own_wait: Option<&'a Wait<'log>>,
}

pub(super) struct Search<'a, 'log> {
    pub(super) log: &'a Log,
    pub(super) landmarks: &'a Landmarks<'log>,
    /// The sleep to explain.
    pub(super) wait: &'a Wait<'log>,
}

impl<'a, 'log> Search<'a, 'log> {
    /// Whether the sleep can have been a wait for a thread.
    pub(super) fn is_worthwhile(&self) -> bool {
        self.waits_for_a_thread() != Some(false)
    }

    fn waits_for_a_thread(&self) -> Option<bool> {
        let Wait { function, .. } = *self.wait;
        self.wait.system_call().map(|_| true).or_else(|| self.landmarks.waits_for_threads(function))
    }

    /// The calls that ended near enough to the end of `woken`: the sleep itself, or a fellow waiter's.
    pub(super) fn suspects(&self, woken: &Wait<'_>) -> &'a [LongCall] {
        let ticks = |nanos| self.log.clock().ticks(nanos);
        let lag = (self.wait.length() / 4).clamp(ticks(PROMPT_NANOS), ticks(LONGEST_LAG_NANOS));
        let earliest = woken.during.end.saturating_sub(lag).max(self.wait.during.start);
        self.landmarks.ended_in(earliest..woken.latest_end().saturating_add(lag))
    }

    /// The suspect that is least likely to be there by chance, if that is unlikely enough.
    pub(super) fn release_of(&self, woken: &Wait<'_>) -> Option<Release<'a, 'log>> {
        let judged = self.suspects(woken).iter().filter_map(|call| self.judge(call, woken));
        judged.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, release)| release)
    }

    fn judge(&self, call: &'a LongCall, woken: &Wait<'_>) -> Option<(f64, Release<'a, 'log>)> {
        let Self { log, landmarks, wait } = *self;
        let (end, waking) = (call.during.end, log.clock().ticks(WAKING_NANOS));
        let is_too_late = end > woken.latest_end().saturating_add(waking) && !call.may_be_late;
        if is_too_late
            || call.thread == woken.thread
            || call.thread == wait.thread
            || !self.is_same_process(call.thread)
        {
            return None;
        }
        let sleeps = || landmarks.sleeps_before(call.thread, end.min(woken.latest_end()));
        let woke_later = |sleep: &Wait<'_>| {
            sleep.during.end >= woken.during.end
                && (sleep.system_call().is_some() || self.is_fellow(sleep))
        };
        if sleeps().next().is_some_and(woke_later) {
            return None;
        }
        let mut recent = sleeps().take_while(|sleep| sleep.during.end > wait.during.start);
        let own_wait =
            recent.find(|sleep| self.is_fellow(sleep) && sleep.during.end < woken.during.end);

        let lag = end.abs_diff(woken.during.end).min(end.abs_diff(woken.latest_end()));
        let is_prompt = lag <= log.clock().ticks(PROMPT_NANOS);
        let covered = overlap(&call.during, &wait.during);
        let shares_lock = own_wait.is_some() || landmarks.has_slept(call.thread, wait.function);
        let accepted = match self.waits_for_a_thread() {
            Some(_) if shares_lock => chance::SHARES_LOCK,
            Some(_) if covered < wait.length() / 16 => return None,
            Some(_) if is_prompt => chance::PROMPT,
            Some(_) => chance::OTHER,
            None if is_prompt && covered > wait.length() / 2 => chance::OTHER,
            None => return None,
        };
        let rate = landmarks.rate(log, call.function, length(&call.during).min(wait.length()));
        let chance = lag.max(waking) as f64 * rate;
        let is_same_futex = own_wait.is_some_and(|own| self.is_on_same_object(own));
        (chance <= accepted || is_same_futex).then_some((chance, Release { call, own_wait }))
    }

    fn is_same_process(&self, thread: ThreadIndex) -> bool {
        let [a, b] = [thread, self.wait.thread].map(|it| self.log.thread(it));
        (a.source, a.pid) == (b.source, b.pid)
    }

    fn is_on_same_object(&self, other: &Wait<'_>) -> bool {
        self.wait
            .system_call()
            .is_some_and(|it| !it.detail.is_empty() && other.system_call() == Some(it))
    }

    /// Short sleeps have no address, and some locks give each waiter a futex of its own.
    fn is_fellow(&self, other: &Wait<'_>) -> bool {
        self.is_on_same_object(other) || other.function == self.wait.function
    }
}
