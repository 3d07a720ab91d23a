//! Starts a walk in the middle of a thread.

use foldhash::HashMap;

use super::pairing::{Rules, Walk};
use super::view::View;
use super::visitor::{Entry, Visitor};
use crate::Error;
use crate::log::{Log, ThreadIndex};

/// About the most checkpoints in a log. Each takes a kilobyte or so.
const MOST_CHECKPOINTS: u64 = 1 << 13;
/// The fewest calls between two checkpoints.
const LEAST_SPACING: u64 = 128;
/// A checkpoint copies the stack, so each time that this many more calls are open, it counts as one more.
const FRAMES_PER_CHECKPOINT: u64 = 16;

/// Keeps paused walks as checkpoints. A thread is skimmed for them once, and only as far as needed.
pub(crate) struct Seeker<'log> {
    log: &'log Log,
    rules: Rules,
    spacing: u64,
    threads: HashMap<ThreadIndex, Checkpoints<'log>>,
}

#[derive(Default)]
struct Checkpoints<'log> {
    walks: Vec<Walk<'log>>,
    are_complete: bool,
}

/// Pauses a walk after this many more calls.
struct Countdown(u64);

impl Visitor<'_> for Countdown {
    #[inline(always)]
    fn enter(&mut self, _: &Entry<'_>) {
        self.0 = self.0.saturating_sub(1);
    }

    #[inline(always)]
    fn has_enough(&self) -> bool {
        self.0 == 0
    }
}

impl<'log> Seeker<'log> {
    /// It sees every call of the log, whatever `view` hides.
    pub(crate) fn new(view: &View<'log>) -> Self {
        let all = view.unfiltered();
        let spacing = (all.most_calls() / MOST_CHECKPOINTS).max(LEAST_SPACING);
        Self { log: all.log(), rules: all.rules, spacing, threads: HashMap::default() }
    }

    /// Shows `visitor` the calls that are open at some moment before `time`, and then the rest of
    /// `thread` until it has enough.
    pub(crate) fn visit_from(
        &mut self,
        thread: ThreadIndex,
        time: u64,
        visitor: &mut impl Visitor<'log>,
    ) -> Result<(), Error> {
        let Checkpoints { walks, are_complete } = self.threads.entry(thread).or_default();
        let resume = |walk: Option<&Walk<'log>>| {
            walk.cloned().unwrap_or_else(|| Walk::new(self.log, thread))
        };
        while !*are_complete && walks.last().is_none_or(|last| last.latest < time) {
            let mut walk = resume(walks.last());
            let weight = 1 + walk.stack.frames.len() as u64 / FRAMES_PER_CHECKPOINT;
            let mut countdown = Countdown(self.spacing * weight);
            walk.run(&self.rules, &mut countdown)?;
            *are_complete = !countdown.has_enough();
            walks.extend(countdown.has_enough().then_some(walk));
        }
        let mut walk = resume(walks[..walks.partition_point(|walk| walk.latest < time)].last());
        for (depth, frame) in walk.stack.frames.iter().enumerate() {
            visitor.enter(&frame.entry(&walk.stack, thread, depth));
        }
        walk.run(&self.rules, visitor)
    }
}
