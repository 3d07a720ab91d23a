//! Works out when a thread was off its CPU, and why, from its `usage` and `seen` notes.
//!
//! A `usage` note covers a stretch of dense records, at most one sampling period long, and then one
//! last gap between two records, which can be of any length. Time off the CPU belongs to that gap
//! as far as it fits, and the rest to the dense part. Page faults go by time on the CPU.

use std::collections::VecDeque;
use std::ops::Range;

use crate::log::ThreadIndex;

/// What a thread was doing, as the scheduler saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState<'log> {
    /// It was on a CPU.
    Running,
    /// It could run, and had no CPU.
    Preempted,
    /// It was asleep in the kernel, in this system call if a watcher saw that.
    Blocked(Option<SystemCall<'log>>),
    /// The log does not say.
    Unknown,
}

/// The system call in which a watcher saw a thread asleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SystemCall<'log> {
    /// Its name, or `fault` for a page fault.
    pub name: &'log str,
    /// Its file, the address of its futex, or nothing.
    pub detail: &'log str,
}

/// A stretch of a thread's time in one state. The spans of a thread come in order and never overlap.
///
/// Between them, the thread was running if [`crate::Log::is_sampled`], and else its state is unknown.
/// A running span is reported only for its page faults.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateSpan<'log> {
    /// The thread.
    pub thread: ThreadIndex,
    /// Its state.
    pub state: ThreadState<'log>,
    /// The length is measured; the position is only known to be inside `bounds`.
    pub during: Range<u64>,
    /// Either the gap between the thread's latest record and its next one, or the dense records
    /// before that gap. In the second case the span can start before the calls that are now open.
    pub bounds: Range<u64>,
    /// Its page faults.
    pub page_faults: u64,
    /// How often the thread was preempted in the sample that the span is a part of.
    pub preemptions: u64,
    /// A sample measured it. Otherwise records are missing, or it lasts to the end of the log.
    pub is_measured: bool,
}

/// A `usage` note on the clock of the whole log.
pub(super) struct Sample {
    pub(super) stretch: Range<u64>,
    pub(super) cpu: u64,
    pub(super) usage: xray_fmt::Usage,
}

/// The notes of one thread that are not yet part of a [`StateSpan`].
#[derive(Clone, Debug, Default)]
pub(super) struct StateNotes<'log> {
    /// The time of each look by a watcher, and the system call unless the thread could run.
    looks: Vec<(u64, Option<SystemCall<'log>>)>,
    /// The time and the length of the tracer's latest stalls.
    stalls: VecDeque<(u64, u64)>,
    /// The end of the latest span.
    reported_until: u64,
}

impl<'log> StateNotes<'log> {
    /// A watcher's intervals double, so only a damaged log has more looks in one gap.
    const MOST_LOOKS: usize = 64;
    /// A stall takes a page fault, so no sampling period has room for more.
    const MOST_STALLS: usize = 1024;

    pub(super) fn add_look(&mut self, time: u64, name: &'log str, detail: &'log str) {
        if self.looks.len() == Self::MOST_LOOKS {
            self.looks.remove(0);
        }
        self.looks.push((time, (name != "running").then_some(SystemCall { name, detail })));
    }

    /// Durations leave out the tracer's stalls, so these must not count as blocked.
    pub(super) fn add_stall(&mut self, time: u64, length: u64) {
        if self.stalls.len() == Self::MOST_STALLS {
            self.stalls.pop_front();
        }
        self.stalls.push_back((time, length));
    }

    /// The spans of `sample`, before which the thread's latest record was at `latest`.
    pub(super) fn sampled(
        &mut self,
        thread: ThreadIndex,
        Sample { stretch, cpu, usage }: Sample,
        latest: u64,
    ) -> impl Iterator<Item = StateSpan<'log>> + use<'log> {
        // Earlier stalls are of stretches that got no note.
        let stalls = self.stalls.drain(..).rev().take_while(|&(time, _)| time > stretch.start);
        let stalled = stalls.fold(0, |sum: u64, (_, length)| sum.saturating_add(length));
        let off = length(&stretch).saturating_sub(cpu).saturating_sub(stalled);
        let since = stretch.start.max(self.reported_until).min(stretch.end);
        let gap = latest.clamp(since, stretch.end)..stretch.end;
        let dense = since..gap.start;
        let off_in_gap = off.min(length(&gap));
        let off_in_dense = (off - off_in_gap).min(length(&dense));
        let (cpu_in_gap, cpu_in_dense) = (length(&gap) - off_in_gap, length(&dense) - off_in_dense);
        let faults_in_dense = (u128::from(usage.page_faults) * u128::from(cpu_in_dense))
            .checked_div(u128::from(cpu_in_gap + cpu_in_dense))
            .unwrap_or(0) as u64;

        self.looks.retain(|(time, _)| gap.contains(time));
        let (dense_state, preempted) = match usage.sleeps {
            0 => (ThreadState::Preempted, off_in_gap),
            _ => {
                let seen = self.seen_preempted(&gap, cpu_in_gap, usage.preemptions > 0);
                (ThreadState::Blocked(None), seen.min(off_in_gap))
            }
        };
        let parts = [
            (ThreadState::Running, cpu_in_dense, &dense, faults_in_dense),
            (dense_state, off_in_dense, &dense, 0),
            (ThreadState::Running, cpu_in_gap, &gap, usage.page_faults - faults_in_dense),
            (ThreadState::Blocked(self.system_call()), off_in_gap - preempted, &gap, 0),
            (ThreadState::Preempted, preempted, &gap, 0),
        ];
        self.looks.clear();
        self.reported_until = self.reported_until.max(stretch.end);
        let mut time = since;
        let spans = parts.map(|(state, length, bounds, page_faults)| {
            time += length;
            let (during, bounds) = (time - length..time, bounds.clone());
            let preemptions = usage.preemptions;
            StateSpan { thread, state, during, bounds, page_faults, preemptions, is_measured: true }
        });
        spans.into_iter().filter(|span| match span.state {
            ThreadState::Running => span.page_faults > 0,
            _ => !span.during.is_empty(),
        })
    }

    /// The span of a `gap` that no sample covers: records are missing there, or the log ends.
    pub(super) fn unsampled(
        &mut self,
        thread: ThreadIndex,
        gap: Range<u64>,
    ) -> Option<StateSpan<'log>> {
        self.looks.retain(|&(time, _)| time >= gap.start);
        let state =
            self.system_call().map_or(ThreadState::Unknown, |it| ThreadState::Blocked(Some(it)));
        self.looks.clear();
        let during = gap.start.max(self.reported_until)..gap.end;
        self.reported_until = self.reported_until.max(gap.end);
        (!during.is_empty()).then(|| StateSpan {
            thread,
            state,
            bounds: during.clone(),
            during,
            page_faults: 0,
            preemptions: 0,
            is_measured: false,
        })
    }

    /// A look is noted together with the sample that it is for, so few are lost by this.
    pub(super) fn without_looks(self) -> StateNotes<'static> {
        StateNotes { looks: Vec::new(), stalls: self.stalls, reported_until: self.reported_until }
    }

    pub(super) fn has_looks(&self) -> bool {
        !self.looks.is_empty()
    }

    fn system_call(&self) -> Option<SystemCall<'log>> {
        self.looks.iter().rev().find_map(|&(_, call)| call)
    }

    /// The time in `gap` for which looks found the thread able to run, beyond the `cpu` that it had.
    /// A look stands for the time since the one before it.
    fn seen_preempted(&self, gap: &Range<u64>, cpu: u64, was_preempted: bool) -> u64 {
        let (mut runnable, mut previous) = (0u64, gap.start);
        for &(time, call) in &self.looks {
            runnable += if call.is_none() { time.saturating_sub(previous) } else { 0 };
            previous = previous.max(time);
        }
        // The log may have only the first of the looks that found it able to run. Their intervals
        // double, so if none found it asleep, that holds for half of the gap or more.
        let was_never_asleep = self.has_looks() && self.system_call().is_none();
        if was_never_asleep && was_preempted && runnable.max(length(gap) / 2) > cpu {
            runnable = length(gap);
        }
        runnable.saturating_sub(cpu)
    }
}

fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}
