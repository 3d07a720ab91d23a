//! Cuts the threads of a view into parts of like size, which can be walked at the same time.

use std::cmp::Reverse;

use super::pairing::{Rules, Walk};
use super::visitor::{Callers, Visitor};
use crate::Error;
use crate::log::{Log, ThreadIndex};

/// Each part has a copy of the stack, so a thread is not cut where it is deeper than this.
const DEEPEST_CUT: usize = 1 << 16;

/// A visitor that can be shown parts of threads in any order. At the start of a part, it gets the
/// entries of the calls that are open there once more; each call still has only one exit.
pub(crate) trait PartVisitor<'log>: Visitor<'log> + Send {
    /// A part begins at this time.
    fn begin_part(&mut self, _: u64) {}

    /// The part is over at this time, and another has the exits of these calls.
    fn forget_open_calls(&mut self, _: u64, _: Callers<'_>) {}

    /// A part of this thread is over, and was all of the thread or not.
    fn end_part(&mut self, _: ThreadIndex, _is_whole_thread: bool) {}
}

/// Sees nothing, and so gets a walk to the start of the next part in half the time of a report.
struct Skim;

impl Visitor<'_> for Skim {}

/// A walk that has a stretch of its thread before it.
#[derive(Clone, Debug)]
pub(crate) struct Part<'log> {
    walk: Walk<'log>,
    bytes: u64,
}

impl<'log> Part<'log> {
    /// The parts of `threads`, the largest first. None is much longer than `share` bytes.
    pub(crate) fn all(
        log: &'log Log,
        threads: &[ThreadIndex],
        rules: &Rules,
        share: u64,
    ) -> Result<Vec<Self>, Error> {
        let mut parts = Vec::new();
        for &thread in threads {
            let mut walk = Walk::new(log, thread);
            let mut left = log.thread(thread).bytes();
            // A thread that is a little over its share is not worth a skim.
            while left > share + share / 4 && walk.stack.frames.len() <= DEEPEST_CUT {
                let size = left / left.div_ceil(share);
                let mut bytes = 0;
                let pieces = walk.cursor.pieces.iter().take_while(|piece| {
                    let is_needed = bytes < size;
                    bytes += if is_needed { piece.range.len() as u64 } else { 0 };
                    is_needed
                });
                let (own, later) = walk.cursor.pieces.split_at(pieces.count());
                (walk.cursor.pieces, walk.ends_thread) = (own, false);
                parts.push(Self { walk: walk.clone(), bytes });
                walk.run(rules, &mut Skim)?;
                (walk.cursor.pieces, walk.ends_thread) = (later, true);
                left -= bytes;
            }
            parts.push(Self { walk, bytes: left });
        }
        parts.sort_by_key(|part| Reverse(part.bytes));
        Ok(parts)
    }

    pub(crate) fn visit(
        &self,
        rules: &Rules,
        visitor: &mut impl PartVisitor<'log>,
    ) -> Result<(), Error> {
        let mut walk = self.walk.clone();
        visitor.begin_part(walk.latest.max(walk.log.thread(walk.thread).start));
        for (depth, frame) in walk.stack.frames.iter().enumerate() {
            let entry = frame.entry(&walk.stack, walk.thread, depth);
            if frame.is_shown { visitor.enter(&entry) } else { visitor.enter_hidden(&entry) }
        }
        walk.run(rules, visitor)?;
        let (stack, depth) = (&walk.stack, walk.stack.frames.len());
        if depth > 0 {
            visitor.forget_open_calls(walk.latest, Callers { stack, thread: walk.thread, depth });
        }
        visitor.end_part(walk.thread, self.bytes == walk.log.thread(walk.thread).bytes());
        Ok(())
    }
}
