//! The calls and events of a log that a report is about, and the ways to walk them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::pairing::Walk;
use crate::{Call, Callers, Error, Event, Log, ThreadIndex, Visitor, parallel};

/// The calls and events of a [`Log`] that a report is about.
#[derive(Clone, Debug)]
pub struct View<'log> {
    log: &'log Log,
    threads: Vec<ThreadIndex>,
    deduces_exits: bool,
}

impl<'log> View<'log> {
    pub(crate) fn all(log: &'log Log) -> Self {
        let threads = (0..log.threads().len() as u32).map(ThreadIndex).collect();
        Self { log, threads, deduces_exits: false }
    }

    /// The log that this is a view of.
    #[inline]
    pub fn log(&self) -> &'log Log {
        self.log
    }

    /// The threads in view.
    pub fn threads(&self) -> &[ThreadIndex] {
        &self.threads
    }

    pub(crate) fn deduces_exits(&self) -> bool {
        self.deduces_exits
    }

    /// Shows `visitor` one thread after another, until it has enough.
    pub fn visit(&self, visitor: &mut impl Visitor<'log>) -> Result<(), Error> {
        self.threads.iter().try_for_each(|&thread| self.visit_thread(thread, visitor))
    }

    /// Shows `visitor` one thread, until it has enough.
    pub fn visit_thread(
        &self,
        thread: ThreadIndex,
        visitor: &mut impl Visitor<'log>,
    ) -> Result<(), Error> {
        Walk::new(self, thread).run(visitor).map(drop)
    }

    /// Gives `each` every call, thread by thread, in the order in which they ended.
    pub fn calls(&self, each: impl FnMut(&Call<'_>)) -> Result<(), Error> {
        struct Calls<F>(F);
        impl<F: FnMut(&Call<'_>)> Visitor<'_> for Calls<F> {
            #[inline(always)]
            fn exit(&mut self, call: &Call<'_>) {
                self.0(call);
            }
        }
        self.visit(&mut Calls(each))
    }

    /// Gives `each` every event, thread by thread, with the calls that it is inside.
    pub fn events(&self, each: impl FnMut(&Event<'log>, Callers<'_>)) -> Result<(), Error> {
        struct Events<F>(F);
        impl<'log, F: FnMut(&Event<'log>, Callers<'_>)> Visitor<'log> for Events<F> {
            fn event(&mut self, event: &Event<'log>, callers: Callers<'_>) {
                self.0(event, callers);
            }
        }
        self.visit(&mut Events(each))
    }

    /// Shares the threads among several visitors, one for each core that is worth using.
    pub(crate) fn visit_in_parallel<V: Visitor<'log> + Send>(
        &self,
        start: impl Fn() -> V + Sync,
    ) -> Result<Vec<V>, Error> {
        let mut threads = self.threads.clone();
        threads.sort_by_cached_key(|&thread| Reverse(self.log.thread(thread).bytes()));
        parallel::share(&threads, self.workers(), start, |visitor, &thread| {
            self.visit_thread(thread, visitor)
        })
    }

    /// How many visitors [`View::visit_in_parallel`] uses.
    pub(crate) fn workers(&self) -> usize {
        let bytes = self.threads.iter().map(|&thread| self.log.thread(thread).bytes()).sum();
        parallel::workers_for(bytes).min(self.threads.len()).max(1)
    }

    /// Walks all threads side by side, each with a collector of its own, and gives `each` what
    /// they collect in the order of its times.
    pub(crate) fn merge<C: Collector<'log>>(
        &self,
        start: impl Fn() -> C,
        mut each: impl FnMut(u64, C::Item) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // A thread is walked only from its start to its end, so that dead ones take no memory.
        let mut walks: Vec<Option<Box<(Walk<'_, 'log>, C)>>> = Vec::new();
        walks.resize_with(self.threads.len(), || None);
        let starts = self.threads.iter().map(|&thread| self.log.thread(thread).start);
        let mut due: BinaryHeap<_> = starts.zip(0..).map(Reverse).collect();
        while let Some(Reverse((_, place))) = due.pop() {
            let limit = due.peek().map_or((u64::MAX, usize::MAX), |next| next.0);
            let (walk, collector) = &mut **walks[place]
                .get_or_insert_with(|| Box::new((Walk::new(self, self.threads[place]), start())));
            loop {
                if collector.queue().is_empty() {
                    walk.run(collector)?;
                }
                let queue = collector.queue();
                if let Some((time, item)) = queue.pop_front_if(|next| (next.0, place) < limit) {
                    each(time, item)?;
                    continue;
                }
                match queue.front() {
                    Some(&(time, _)) => due.push(Reverse((time, place))),
                    None => walks[place] = None,
                }
                break;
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
