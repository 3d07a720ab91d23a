//! Adds calls to the sums of their functions and stacks, by the rules of [`crate::Account`] and
//! [`crate::StackTree`]. Times stay in ticks until `convert`, but for those in sketches.

use super::interval::{FunctionSums, StackSums, ThreadSums, TimeSums};
use crate::log::Function;
use crate::walk::{AsyncSpan, Call, CallResult, Failures, Outcome, Role, StateTimes, Times};

impl FunctionSums {
    /// Gives them the name and the place of `function`.
    pub(crate) fn named(self, function: &Function) -> Self {
        let ((name, rank), file) = (function.match_key(), function.file.clone());
        let &Function { line, is_async, .. } = function;
        let noted_crate = function.noted_crate.as_deref().map(str::to_owned);
        Self { name: name.to_owned(), rank: rank as u32, file, line, is_async, noted_crate, ..self }
    }

    /// Adds a call that is no poll. `in_sketch` converts its duration for that.
    #[inline(always)]
    pub(crate) fn add_call(
        &mut self,
        call: &Call<'_>,
        role: Role,
        is_recursive: bool,
        in_sketch: impl Fn(u64) -> u64,
    ) {
        match role {
            Role::Complete => self.durations.add(in_sketch(call.duration())),
            _ => self.cut += 1,
        }
        self.add_result(call.result());
        let total = if is_recursive { 0 } else { call.duration() };
        self.times.add(Times { total, ..call.times });
        self.on_thread.add(total, call.states().filter(|_| !is_recursive));
    }

    pub(crate) fn add_async(&mut self, span: &AsyncSpan, in_sketch: impl Fn(u64) -> u64) {
        if span.cut().is_some() {
            self.cut += 1;
        } else {
            self.cancelled += u64::from(span.outcome == Outcome::Cancelled);
            self.durations.add(in_sketch(span.elapsed()));
            self.busy.add(in_sketch(span.busy));
        }
        self.add_result(span.result.as_deref());
        if span.position.is_recursive {
            self.times.add(Times { total: 0, ..span.times });
        } else {
            self.times.add(span.times);
            self.on_thread.add(span.busy, Some(span.states));
        }
        self.polls += span.polls;
        self.lacking_polls += u64::from(span.lacks_polls);
    }

    #[inline(always)]
    fn add_result(&mut self, result: Option<&CallResult>) {
        if result.is_some() {
            let mut failures = Failures { errors: self.errors, panics: self.panics };
            failures.count(result);
            (self.errors, self.panics) = (failures.errors, failures.panics);
        }
    }

    /// Adds calls that this threshold dropped.
    pub(crate) fn add_short(&mut self, calls: u64, threshold: u64) {
        self.short_calls = self.short_calls.saturating_add(calls);
        self.threshold = self.threshold.max(threshold);
    }

    /// Adds what `BriefSleeps` found.
    pub(crate) fn add_brief_sleeps(&mut self, sleeps: StateTimes, is_async: bool) {
        let (sure, unsure) = match is_async {
            true => (None, sleeps.unknown.saturating_add(sleeps.off_cpu())),
            false => (Some(StateTimes { unknown: 0, ..sleeps }), sleeps.unknown),
        };
        self.on_thread.add(0, sure);
        self.perhaps_off_cpu = self.perhaps_off_cpu.saturating_add(unsure);
    }

    pub(crate) fn convert(&mut self, is_sampled: bool, nanos: impl Fn(u64) -> u64 + Copy) {
        self.times.convert(nanos);
        self.on_thread.convert(is_sampled, nanos);
        (self.perhaps_off_cpu, self.threshold) =
            (nanos(self.perhaps_off_cpu), nanos(self.threshold));
    }

    /// Whether any call is in them.
    pub(crate) fn has_calls(&self) -> bool {
        self.durations.count > 0 || self.cut > 0 || self.short_calls > 0
    }
}

impl StackSums {
    #[inline(always)]
    pub(crate) fn add_call(&mut self, call: &Call<'_>, role: Role) {
        if role != Role::Poll {
            self.count(role == Role::Cut, call.times);
        }
        self.on_thread.add(call.times.outside_callees(), call.own_states());
    }

    pub(crate) fn add_async(&mut self, span: &AsyncSpan) {
        self.count(span.cut().is_some(), span.times);
        self.between_polls.add(span.between_polls);
    }

    #[inline(always)]
    fn count(&mut self, is_cut: bool, times: Times) {
        *if is_cut { &mut self.cut } else { &mut self.calls } += 1;
        self.times.add(times);
    }

    pub(crate) fn convert(&mut self, is_sampled: bool, nanos: impl Fn(u64) -> u64 + Copy) {
        self.times.convert(nanos);
        self.between_polls.convert(nanos);
        self.on_thread.convert(is_sampled, nanos);
        self.awaited = nanos(self.awaited);
    }
}

impl TimeSums {
    #[inline(always)]
    pub(super) fn get(self) -> Times {
        Times { total: self.total, own: self.own, unknown: self.unknown }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, mut times: Times) {
        times += self.get();
        *self = Self { total: times.total, own: times.own, unknown: times.unknown };
    }

    fn convert(&mut self, nanos: impl Fn(u64) -> u64) {
        [self.total, self.own, self.unknown] = [self.total, self.own, self.unknown].map(nanos);
    }
}

impl ThreadSums {
    pub(super) fn states(self) -> StateTimes {
        let Self { preempted, blocked, unknown, page_faults, .. } = self;
        StateTimes { preempted, blocked, unknown, page_faults }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, time: u64, states: Option<StateTimes>) {
        self.total = self.total.saturating_add(time);
        if let Some(mut states) = states {
            states += self.states();
            let StateTimes { preempted, blocked, unknown, page_faults } = states;
            *self = Self { total: self.total, preempted, blocked, unknown, page_faults };
        }
    }

    fn convert(&mut self, is_sampled: bool, nanos: impl Fn(u64) -> u64) {
        if !is_sampled {
            *self = Self { total: self.total, unknown: self.total, ..Self::default() };
        }
        [self.total, self.preempted, self.blocked, self.unknown] =
            [self.total, self.preempted, self.blocked, self.unknown].map(nanos);
    }
}
