//! The latest batches of a log, from which its worst calls are cut out.

use std::collections::{BTreeMap, VecDeque};

use crate::Error;
use crate::walk::{Batch, LiveLog, LiveThread, LiveVisitor};

#[derive(Default)]
pub(super) struct Recent {
    batches: VecDeque<Batch>,
    bytes: usize,
    /// The time of the log's last record.
    pub(super) end: u64,
}

impl Recent {
    pub(super) fn push(&mut self, batch: Batch) {
        (self.bytes, self.end) = (self.bytes + batch.bytes(), self.end.max(batch.end));
        self.batches.push_back(batch);
    }

    /// If they take more than `memory`: how many batches should go, and when the last of them ends.
    /// A quarter goes at once, since the worst calls are ranked each time.
    pub(super) fn surplus(&self, memory: usize) -> Option<(usize, u64)> {
        let (mut bytes, mut count, mut end) = (self.bytes, 0, 0);
        for batch in self.batches.iter().filter(|_| self.bytes > memory) {
            if bytes <= memory / 4 * 3 {
                break;
            }
            (bytes, count, end) = (bytes - batch.bytes(), count + 1, end.max(batch.end));
        }
        (count > 0).then_some((count, end))
    }

    pub(super) fn drop_oldest(&mut self, count: usize) {
        self.bytes -= self.batches.drain(..count).map(|batch| batch.bytes()).sum::<usize>();
    }

    /// Shows `visitor` every thread from some time before `start`, for as long as it `wants` the
    /// batch that holds records from a given time on. The calls that are then open are cut.
    /// Returns the time of the last record.
    pub(super) fn walk_from<V: LiveVisitor>(
        &self,
        log: &mut LiveLog,
        start: u64,
        visitor: &mut V,
        wants: impl Fn(&V, u64) -> bool,
    ) -> Result<u64, Error> {
        let (mut threads, mut end) = (BTreeMap::<u64, LiveThread>::new(), 0);
        let mut batches = self.batches.iter().skip_while(|batch| batch.end < start);
        // Threads are read one after another, so a later batch can have earlier records. Its start
        // is the earliest time from which it or any later batch has records.
        let mut starts = Vec::from_iter(batches.clone().map(|batch| batch.start));
        (1..starts.len()).rev().for_each(|at| starts[at - 1] = starts[at - 1].min(starts[at]));
        for time in starts {
            let Some(batch) = wants(visitor, time).then(|| batches.next()).flatten() else { break };
            log.walk_again(batch, visitor, |after| drop(threads.insert(after.serial, after)))?;
            end = end.max(batch.end);
        }
        let later = batches.flat_map(Batch::threads);
        // A thread that was silent throughout may be inside the call that held the others up.
        for silent in later.chain(log.threads()) {
            if silent.has_open_calls() && silent.latest() <= end {
                threads.entry(silent.serial).or_insert_with(|| silent.clone());
            }
        }
        threads.into_values().try_for_each(|thread| log.cut_open_calls(thread, visitor))?;
        Ok(end)
    }
}
