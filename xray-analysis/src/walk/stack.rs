//! The open calls of a thread.

use foldhash::HashMap;
use xray_fmt::{Argument, FunctionId, Readiness};

use super::result::CallResult;
use super::state_times::StateSums;
use crate::log::FunctionIndex;

#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub(super) start: u64,
    pub(super) number: u64,
    /// Time in the calls that it made.
    pub(super) callee_time: u64,
    pub(super) id: FunctionId,
    pub(super) function: FunctionIndex,
    /// Where its arguments start in [`Stack::arguments`].
    pub(super) first_argument: u32,
    pub(super) has_entry_record: bool,
    pub(super) is_shown: bool,
    /// It is, or is inside, a call that the filter takes with all its insides.
    pub(super) is_in_scope: bool,
    /// [`Stack::open_counts`] has it.
    pub(super) is_counted: bool,
}

/// The times that few calls have. They are kept beside the frames, so that the others pay nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RareTimes {
    pub(super) unknown: u64,
    /// With the stalls in its callees that have ended.
    pub(super) stalled: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Stack {
    pub(super) frames: Vec<Frame>,
    /// Outermost first, each with the number of frames up to and including its call's.
    rare: Vec<(usize, RareTimes)>,
    pub(super) arguments: Vec<Argument>,
    /// The depth and number of each poll that has a [`Readiness`], outermost first. Those that have
    /// ended are dropped only when another is added, so that other calls pay nothing.
    readiness: Vec<(usize, u64, Readiness)>,
    pub(super) state_sums: StateSums,
    /// The same for the calls that have a result.
    results: Vec<(usize, u64, CallResult)>,
    /// Where the thread runs now.
    pub(super) cpu: u16,
    /// The ids on the stack when [`Stack::holds`] was last asked, and how often each is among them.
    counted: Vec<FunctionId>,
    open_counts: HashMap<FunctionId, u32>,
}

impl Stack {
    #[inline(always)]
    pub(super) fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// No frame after this many has rare times.
    #[inline(always)]
    pub(super) fn rare_frames(&self) -> usize {
        self.rare.last().map_or(0, |last| last.0)
    }

    /// Adds to the rare times of the innermost call, if there is one.
    pub(super) fn add_rare(&mut self, unknown: u64, stalled: u64) {
        if self.rare_frames() < self.frames.len() && (unknown, stalled) != (0, 0) {
            self.rare.push((self.frames.len(), RareTimes::default()));
        }
        if let Some((_, times)) = self.rare.last_mut() {
            times.unknown = times.unknown.saturating_add(unknown);
            times.stalled = times.stalled.saturating_add(stalled);
        }
    }

    /// Takes those of the innermost call, which is ending.
    pub(super) fn take_rare(&mut self) -> RareTimes {
        self.rare.pop_if(|last| last.0 == self.frames.len()).unwrap_or_default().1
    }

    /// The arguments of the call at `depth`.
    #[inline]
    pub(super) fn arguments(&self, depth: usize) -> &[Argument] {
        let first = |frame: &Frame| frame.first_argument as usize;
        let end = self.frames.get(depth + 1).map_or(self.arguments.len(), first);
        &self.arguments[first(&self.frames[depth])..end]
    }

    /// Keeps the readiness of the call `number`, whose frame is about to be pushed.
    pub(super) fn add_readiness(&mut self, number: u64, readiness: Readiness) {
        let depth = self.frames.len();
        while self.readiness.pop_if(|last| last.0 >= depth).is_some() {}
        self.readiness.push((depth, number, readiness));
    }

    /// The readiness of the open call `number`.
    #[inline]
    pub(super) fn readiness(&self, number: u64) -> Option<Readiness> {
        let index = self.readiness.binary_search_by_key(&number, |entry| entry.1).ok()?;
        Some(self.readiness[index].2)
    }

    /// Gives the innermost call its result.
    pub(super) fn set_result(&mut self, result: CallResult) {
        let Some(&Frame { number, .. }) = self.frames.last() else { return };
        let depth = self.frames.len();
        while self.results.pop_if(|last| last.0 >= depth || last.1 >= number).is_some() {}
        self.results.push((depth, number, result));
    }

    /// The result of the open call `number`.
    #[inline(always)]
    pub(super) fn result(&self, number: u64) -> Option<&CallResult> {
        if self.results.last()?.1 < number {
            return None;
        }
        let index = self.results.binary_search_by_key(&number, |entry| entry.1).ok()?;
        Some(&self.results[index].2)
    }

    /// Whether a call of `id` is open. Each frame is counted once, and only when this is asked: so
    /// a balanced log pays nothing, and stray exits under a deep stack do not take quadratic time.
    pub(super) fn holds(&mut self, id: FunctionId) -> bool {
        if self.frames.last().is_some_and(|frame| frame.id == id) {
            return true;
        }
        let unchanged =
            self.frames.iter().rposition(|frame| frame.is_counted).map_or(0, |at| at + 1);
        for closed in self.counted.drain(unchanged..) {
            self.open_counts.entry(closed).and_modify(|count| *count -= 1);
        }
        for frame in &mut self.frames[unchanged..] {
            frame.is_counted = true;
            self.counted.push(frame.id);
            *self.open_counts.entry(frame.id).or_default() += 1;
        }
        self.open_counts.get(&id).is_some_and(|&count| count > 0)
    }
}
