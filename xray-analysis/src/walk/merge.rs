//! Puts what happened on many threads in one order of time.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};

use super::pairing::Walk;
use super::view::View;
use super::visitor::Visitor;
use crate::Error;
use crate::log::ThreadIndex;

/// Long queues are faster, but with many threads they must share this.
const QUEUED_ITEMS: usize = 1 << 15;

impl<'log> View<'log> {
    /// Walks `threads` side by side, each with a collector of its own, and gives `each` what they
    /// collect in the order of its times.
    pub(crate) fn merge<C: Collector<'log>>(
        &self,
        threads: &[ThreadIndex],
        start: impl Fn(Queue<C::Item>) -> C,
        mut each: impl FnMut(u64, C::Item) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let size = (QUEUED_ITEMS / threads.len().max(1)).clamp(4, 64);
        // A thread is walked only from its start to its end, so that dead ones take no memory.
        let mut walks: Vec<Option<Box<(Walk<'log>, C)>>> = Vec::new();
        walks.resize_with(threads.len(), || None);
        let starts = threads.iter().map(|&thread| self.log().thread(thread).start);
        let mut due: BinaryHeap<_> = starts.zip(0..).map(Reverse).collect();
        while let Some(mut first) = due.peek_mut() {
            let Reverse((turn, index)) = *first;
            let (walk, collector) = &mut **walks[index].get_or_insert_with(|| {
                Box::new((
                    Walk::new(self.log(), threads[index]),
                    start(Queue { items: VecDeque::new(), size }),
                ))
            });
            if let Some((time, item)) = collector.queue().items.pop_front_if(|next| next.0 <= turn)
            {
                each(time, item)?;
            }
            if collector.queue().items.is_empty() {
                walk.run(&self.rules, collector)?;
            }
            match collector.queue().items.front() {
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

/// A visitor that queues items, and has enough when its queue is full.
pub(crate) trait Collector<'log>: Visitor<'log> {
    type Item;

    fn queue(&mut self) -> &mut Queue<Self::Item>;
}

/// One thread's next items, with their times.
pub(crate) struct Queue<T> {
    items: VecDeque<(u64, T)>,
    size: usize,
}

/// One that is never full.
impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), size: usize::MAX }
    }
}

impl<T> Queue<T> {
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(u64, T)> {
        self.items.pop_front()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, time: u64, item: T) {
        self.items.push_back((time, item));
    }

    #[inline(always)]
    pub(crate) fn is_full(&self) -> bool {
        self.items.len() >= self.size
    }
}
