//! Measures a thread's own use of the CPU.
//!
//! A thread takes a sample at its first record after each period. So any long absence ends in a
//! sample, and many short ones are not charged to the next long computation. The two system calls
//! need no privilege and no descriptor.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use xray_fmt::Usage;

use crate::arena::Arena;
use crate::arena::layout::SAMPLE_PERIOD_NANOS;

/// A period with less time off the CPU than this, and fewer faults, counts as running.
const LEAST_ABSENCE_NANOS: u64 = 10_000;
const LEAST_PAGE_FAULTS: u64 = 4;

#[repr(C)]
pub(crate) struct Sampler {
    /// The time from which the thread's next record must be preceded by a sample.
    pub deadline: u64,
    /// In ticks.
    pub period: u64,
    /// The totals at the start of the present stretch.
    start: Usage,
    /// The ticks of the stretch's noted stalls that were work on the CPU, and not waits.
    pub own_work: u64,
}

/// What a thread has used since the start of the stretch.
pub(crate) struct Sample {
    pub usage: Usage,
    /// The ticks that the thread was off the CPU.
    pub absence: u64,
    /// It differs enough from plain running for a log to say so.
    pub is_notable: bool,
    totals: Usage,
}

impl Sampler {
    pub fn new(arena: &Arena, now: u64, own_faults: u64) -> Self {
        let period = arena.header().sample_period.load(Relaxed).max(1);
        let start = Usage { since: now, cpu_nanos: 0, sleeps: 0, preemptions: 0, page_faults: 0 };
        let mut sampler = Self { deadline: 0, period, start, own_work: 0 };
        sampler.sample(arena, now, own_faults).inspect(|first| sampler.begin_stretch(first));
        sampler
    }

    /// `own_faults` counts those that the tracer has taken on this thread. If the system refuses to
    /// answer, the thread takes no more samples.
    pub fn sample(&mut self, arena: &Arena, now: u64, own_faults: u64) -> Option<Sample> {
        let Some(mut totals) = totals(now) else {
            self.deadline = u64::MAX;
            arena.header().unsampled_threads.fetch_add(1, Relaxed);
            return None;
        };
        self.deadline = now.saturating_add(self.period);
        totals.page_faults = totals.page_faults.saturating_sub(own_faults);
        let cpu_nanos = totals.cpu_nanos.saturating_sub(self.start.cpu_nanos);
        let own_nanos = self.own_work as f64 * SAMPLE_PERIOD_NANOS as f64 / self.period as f64;
        let usage = Usage {
            since: self.start.since,
            cpu_nanos: cpu_nanos.saturating_sub(own_nanos as u64),
            sleeps: totals.sleeps.saturating_sub(self.start.sleeps),
            preemptions: totals.preemptions.saturating_sub(self.start.preemptions),
            page_faults: totals.page_faults.saturating_sub(self.start.page_faults),
        };
        let absence = now.saturating_sub(usage.since).saturating_sub(self.ticks_in(cpu_nanos));
        let is_notable =
            absence >= self.ticks_in(LEAST_ABSENCE_NANOS) || usage.page_faults >= LEAST_PAGE_FAULTS;
        Some(Sample { usage, absence, is_notable, totals })
    }

    pub fn ticks_in(&self, nanos: u64) -> u64 {
        (nanos as f64 * self.period as f64 / SAMPLE_PERIOD_NANOS as f64) as u64
    }

    pub fn begin_stretch(&mut self, at: &Sample) {
        (self.start, self.own_work) = (at.totals, 0);
    }
}

/// What the calling thread has used since it began.
fn totals(now: u64) -> Option<Usage> {
    let (mut time, mut counts) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: both calls fill in their structure when they succeed. `getrusage` has CPU times too,
    // but those move only at scheduler ticks.
    let (time, counts) = unsafe {
        let failed = libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, time.as_mut_ptr()) != 0
            || libc::getrusage(libc::RUSAGE_THREAD, counts.as_mut_ptr()) != 0;
        (!failed).then(|| (time.assume_init(), counts.assume_init()))?
    };
    Some(Usage {
        since: now,
        cpu_nanos: (time.tv_sec as u64)
            .wrapping_mul(1_000_000_000)
            .wrapping_add(time.tv_nsec as u64),
        sleeps: counts.ru_nvcsw as u64,
        preemptions: counts.ru_nivcsw as u64,
        page_faults: (counts.ru_minflt + counts.ru_majflt) as u64,
    })
}
