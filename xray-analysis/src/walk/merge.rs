//! Puts what happened on many threads in one order of time.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};

use super::pairing::Walk;
use super::view::View;
use super::visitor::Visitor;
use crate::Error;
use crate::log::ThreadIndex;

impl<'log> View<'log> {
    /// Walks `threads` side by side, each with a collector of its own, and gives `each` what they
    /// collect in the order of its times.
    pub(crate) fn merge<C: Collector<'log>>(
        &self,
        threads: &[ThreadIndex],
        start: impl Fn() -> C,
        mut each: impl FnMut(u64, C::Item) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // A thread is walked only from its start to its end, so that dead ones take no memory.
        let mut walks: Vec<Option<Box<(Walk<'log>, C)>>> = Vec::new();
        walks.resize_with(threads.len(), || None);
        let starts = threads.iter().map(|&thread| self.log().thread(thread).start);
        let mut due: BinaryHeap<_> = starts.zip(0..).map(Reverse).collect();
        while let Some(mut first) = due.peek_mut() {
            let Reverse((turn, index)) = *first;
            let (walk, collector) = &mut **walks[index]
                .get_or_insert_with(|| Box::new((Walk::new(self.log(), threads[index]), start())));
            if let Some((time, item)) = collector.queue().pop_front_if(|next| next.0 <= turn) {
                each(time, item)?;
            }
            if collector.queue().is_empty() {
                walk.run(&self.rules, collector)?;
            }
            match collector.queue().front() {
                Some(&(time, _)) => first.0.0 = time,
                None => {
                    PeekMut::pop(first);
                    walks[index] = None;
                }
            }
        }
        Ok(())
    }
}

/// A visitor that queues items with their times, and has enough at [`Collector::BATCH`] of them.
pub(crate) trait Collector<'log>: Visitor<'log> {
    const BATCH: usize = 64;
    type Item;

    fn queue(&mut self) -> &mut VecDeque<(u64, Self::Item)>;
}
