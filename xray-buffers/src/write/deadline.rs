//! Publishes the earliest deadline among a thread's open calls, for a watchdog to see.

use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::arena::Overdue;
use crate::arena::layout::WritePosition;

const CAPACITY: usize = 8;

/// The open calls that have been the earliest, each with its depth, from the outermost inwards.
/// Most calls begin later than their caller, and so never get here.
#[derive(Default)]
pub(crate) struct Deadlines {
    calls: [Option<(usize, Overdue)>; CAPACITY],
    len: usize,
}

impl Deadlines {
    /// Takes note of a call that has begun, and is the innermost of `depth`.
    pub fn begin(&mut self, depth: usize, call: Overdue, written: &WritePosition) {
        let reported = written.reported.load(Relaxed);
        if self
            .last()
            .is_none_or(|(_, last)| last.deadline <= reported || call.deadline < last.deadline)
        {
            self.len = CAPACITY.min(self.len + 1);
            self.calls[self.len - 1] = Some((depth, call));
            self.publish(written);
        }
    }

    /// Forgets the calls that have ended, now that `depth` are open.
    pub fn end(&mut self, depth: usize, written: &WritePosition) {
        while self.last().is_some_and(|(its_depth, _)| its_depth > depth) {
            self.len -= 1;
            self.publish(written);
        }
    }

    fn last(&self) -> Option<(usize, Overdue)> {
        self.calls[self.len.checked_sub(1)?]
    }

    fn publish(&self, written: &WritePosition) {
        let call = self.last().map(|(_, call)| call);
        written.deadline_function.store(call.map_or(0, |call| call.function.get()), Relaxed);
        written.deadline.store(call.map_or(0, |call| call.deadline), Release);
    }
}
