//! Publishes the earliest deadline among a thread's open calls, for a watchdog to see.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::chain::Chain;
use crate::arena::Overdue;
use crate::arena::layout::Frame;

impl Chain {
    #[cold]
    pub(crate) fn watch(&self, call: &Frame) {
        call.watch();
        let head = self.head();
        let current = head.deadline.load(Relaxed);
        let has_none = current <= head.reported.load(Relaxed);
        if let Some(new) = self.deadline_of(call).filter(|it| has_none || it.deadline < current) {
            self.publish_deadline(new);
        }
    }

    /// For after calls have ended.
    pub(crate) fn renew_deadline(&self, frames: &[Frame]) {
        let head = self.head();
        let current = head.deadline.load(Relaxed);
        // A deep recursion has its deadline at the bottom, so this does not go through all of it.
        let deadlines = frames.iter().filter_map(|frame| self.deadline_of(frame));
        if current != 0 && !deadlines.clone().any(|it| it.deadline == current) {
            match deadlines.min_by_key(|it| it.deadline) {
                Some(earliest) => self.publish_deadline(earliest),
                None => head.deadline.store(0, Release),
            }
        }
    }

    fn deadline_of(&self, call: &Frame) -> Option<Overdue> {
        let function = call.function().filter(|_| call.is_watched())?;
        let limit = Some(self.arena.limit(function)).filter(|&limit| limit != 0)?;
        let deadline = (call.entered.load(Relaxed) + limit).wrapping_sub(self.skew);
        (deadline > self.head().reported.load(Relaxed)).then_some(Overdue { function, deadline })
    }

    fn publish_deadline(&self, Overdue { function, deadline }: Overdue) {
        self.head().deadline_function.store(function.get(), Relaxed);
        self.head().deadline.store(deadline, Release);
    }
}
