//! The producer's slow work between records: making room, and sampling the use of the CPU. It notes
//! the time that this takes, so that no call is charged for it.

use std::sync::atomic::Ordering::Relaxed;

use xray_fmt::Note;

use super::chain::NOTE_WORDS;
use super::producer::Producer;
use crate::arena::layout::SAMPLE_PERIOD_NANOS;
use crate::clock::Timestamp;

/// The most that a sample of the CPU use takes, and a new block with all its page faults.
const LONGEST_SAMPLE_NANOS: u64 = 20_000;
const LONGEST_REFILL_NANOS: u64 = 500_000;

impl Producer {
    /// This takes a page fault, a new block, or a wait for a stream. A note says how long that took,
    /// so that reports can leave the time out of the open calls.
    #[cold]
    #[inline(never)]
    pub(super) fn stall_for_room(&mut self, words: usize) -> bool {
        let start = self.chain.now();
        self.chain.has_waited = false;
        let has_room = self.chain.reserve(words + 2 * NOTE_WORDS, self.calls.frames());
        if has_room {
            self.check_name();
            if self.chain.has_waited {
                let now = self.chain.now();
                self.noted(now, Note::Stall(now.ticks.saturating_sub(start.ticks)), &[]);
            } else {
                self.note_stall(start, LONGEST_REFILL_NANOS);
            }
        }
        has_room
    }

    /// The thread has just spent so many ticks on other work for the tracer.
    pub fn note_own_work(&mut self, ticks: u64) {
        let now = self.chain.now();
        let start = Timestamp { ticks: now.ticks.saturating_sub(ticks), ..now };
        self.note_stall(start, LONGEST_REFILL_NANOS);
    }

    pub(super) fn note_sample_stall(&mut self, start: Timestamp) {
        self.note_stall(start, LONGEST_SAMPLE_NANOS);
    }

    /// A stall that is longer than the work could take was spent preempted, which the tracer's system
    /// calls make likely. That would have happened anyway, so it stays the open calls' time.
    fn note_stall(&mut self, start: Timestamp, longest_nanos: u64) {
        let now = self.chain.now();
        let ticks = now.ticks.saturating_sub(start.ticks);
        if ticks <= self.sampler.ticks_in(longest_nanos) {
            self.sampler.own_work += ticks;
            self.noted(now, Note::Stall(ticks), &[]);
        }
    }

    /// Makes room for `words`, takes any sample that is due, and reads the clock last, so that a call
    /// that begins now is charged for none of it. Returns whether there is room, and the time.
    #[inline(always)]
    pub(super) fn prepare(&mut self, words: usize) -> (bool, Timestamp) {
        let (has_room, now) = (self.reserve(words), self.chain.now());
        if now.ticks < self.sampler.deadline {
            (has_room, now)
        } else {
            self.prepare_again(words, now)
        }
    }

    #[cold]
    #[inline(never)]
    fn prepare_again(&mut self, words: usize, now: Timestamp) -> (bool, Timestamp) {
        if self.sample(now) {
            self.note_sample_stall(now);
        }
        (self.reserve(words), self.chain.now())
    }

    /// Measures the thread's use of the CPU, and notes it unless the thread has simply been running.
    /// Returns whether the time that this took should be noted too.
    #[cold]
    #[inline(never)]
    pub(super) fn sample(&mut self, now: Timestamp) -> bool {
        let (arena, threshold) = (&self.chain.arena, self.chain.short_counts.threshold);
        let Some(sample) = self.sampler.sample(arena, now.ticks, self.chain.own_faults) else {
            return false;
        };
        let (innermost, is_idle) = (self.calls.innermost(), self.calls.frames().is_empty());
        let is_noted = sample.is_notable && !(is_idle && sample.absence < threshold);
        // A note would keep a call that the threshold may yet drop, so the stretch goes on.
        let may_be_dropped = !is_idle && self.chain.is_uncommitted(innermost);
        if is_noted && may_be_dropped && self.is_short(innermost.entered.load(Relaxed), now) {
            return false;
        }
        self.sampler.begin_stretch(&sample);
        if is_noted {
            let since = sample.usage.since.wrapping_sub(self.chain.skew);
            let seen =
                arena.parts.sightings.get(self.chain.slot_index).and_then(|it| it.load(since));
            seen.inspect(|sighting| self.noted(now, sighting.note(), &[]));
            self.noted(now, Note::Usage(sample.usage), &[]);
        }
        is_noted || threshold == 0
    }

    /// Asking for the CPU time makes the kernel notice that a time slice is used up. If the innermost
    /// call was long enough to have done that, the wait for a CPU is its time, and not its caller's.
    #[cold]
    pub(super) fn end_after_sample(&mut self, sampled: Timestamp) -> Timestamp {
        let (now, entered) = (self.chain.now(), self.calls.innermost().entered.load(Relaxed));
        let lasted =
            |from: u64, to: u64, nanos| to.saturating_sub(from) > self.sampler.ticks_in(nanos);
        if lasted(entered, sampled.ticks, SAMPLE_PERIOD_NANOS)
            && lasted(sampled.ticks, now.ticks, SAMPLE_PERIOD_NANOS)
        {
            self.sample(now);
            return now;
        }
        sampled
    }
}
