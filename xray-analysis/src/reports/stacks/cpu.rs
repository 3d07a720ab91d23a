//! Stacks with only their time on the CPU, or off it.

use super::build::{self, Measure};
use super::growing::GrowingTree;
use super::tree::{CpuSide, StackTree};
use crate::Error;
use crate::log::{Log, ThreadIndex};
use crate::reports::brief_sleeps::BriefSleeps;
use crate::walk::{AsyncSpan, Call, StateSpan, StateTimes, Times, View};

impl StackTree {
    /// The stacks in `view` with only the time on one side of the CPU, as self time and unknown time.
    pub fn of_cpu(view: &View<'_>, side: CpuSide) -> Result<Self, Error> {
        let log = view.log();
        if !log.has_cpu_times() {
            return Err(Error::NoCpuTimes);
        }
        let measure = || CpuTime { log, side, nodes: Vec::new(), sleeps: BriefSleeps::new(log) };
        let waits: fn(&AsyncSpan) -> Times = |span| Times { total: 0, ..span.between_polls };
        // Each worker numbers nodes in its own way, so their brief sleeps could not be merged.
        let view = view.clone().with_cores(1);
        let tree = build::tree(&view, measure, (side == CpuSide::Off).then_some(waits))?;
        Ok(Self { side: Some(side), ..tree })
    }
}

struct CpuTime<'log> {
    log: &'log Log,
    side: CpuSide,
    /// For each node, the time of its calls outside their callees, and the parts of that.
    nodes: Vec<(u64, StateTimes)>,
    sleeps: BriefSleeps<u32>,
}

impl Measure for CpuTime<'_> {
    #[inline]
    fn add_call(&mut self, _: &mut GrowingTree, index: u32, call: &Call<'_>) {
        if index as usize >= self.nodes.len() {
            self.nodes.resize(index as usize + 1, Default::default());
        }
        let ((sum, states), time) = (&mut self.nodes[index as usize], call.times.outside_callees());
        *sum = sum.saturating_add(time);
        if !self.log.is_sampled(call.thread) {
            *states += StateTimes::all_unknown(time);
        } else if let Some(own) = call.own_states() {
            *states += own;
        }
        if self.sleeps.could_hold_one(time) {
            self.sleeps.add_call(index, call.start..call.end, time);
        }
    }

    fn add_span(&mut self, span: &StateSpan<'_>) {
        self.sleeps.add_span(span);
    }

    fn end_part(&mut self, thread: ThreadIndex, is_whole_thread: bool) {
        self.sleeps.end_part(thread, is_whole_thread);
    }

    fn finish(mut self, tree: &mut GrowingTree) {
        for (index, sleeps) in self.sleeps.finish() {
            self.nodes[index as usize].1 += sleeps;
        }
        for (index, (time, states)) in (0..).zip(self.nodes) {
            let states = states.at_most(time);
            let own = match self.side {
                CpuSide::On => states.on_cpu(time),
                CpuSide::Off => states.off_cpu(),
            };
            tree.add(index, 0, 0, Times { total: 0, own, unknown: states.unknown });
        }
    }
}
