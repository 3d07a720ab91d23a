//! The entries, exits and events of all threads as one stream, which the exports write out.

use xray_fmt::{Argument, Cut};

use super::merge::{Collector, Queue};
use super::view::View;
use super::visitor::{Call, Callers, Entry, Event, Visitor};
use crate::Error;
use crate::log::{FunctionIndex, ThreadIndex};

/// Something that happened on a thread.
pub(crate) struct TimelineItem<'log> {
    pub(crate) thread: ThreadIndex,
    pub(crate) cpu: u16,
    /// The log has a record of it. Otherwise it was inferred, to balance a cut call.
    pub(crate) is_recorded: bool,
    pub(crate) kind: ItemKind<'log>,
}

pub(crate) enum ItemKind<'log> {
    /// The arguments of a poll begin with its link.
    Entry(FunctionIndex, Box<[Argument]>),
    Exit {
        function: FunctionIndex,
        is_tail: bool,
        cut: Option<Cut>,
        has_entry_record: bool,
    },
    Event(Event<'log>),
}

impl<'log> ItemKind<'log> {
    #[inline(always)]
    pub(crate) fn of_entry(entry: &Entry<'_>) -> Self {
        Self::Entry(entry.function, entry.link_and_arguments().into())
    }

    #[inline(always)]
    pub(crate) fn of_exit(call: &Call<'_>) -> Self {
        let Entry { function, has_entry_record, .. } = **call;
        Self::Exit { function, is_tail: call.is_tail_exit, cut: call.cut, has_entry_record }
    }

    #[inline(always)]
    pub(crate) fn payload(&self) -> &'log [u8] {
        if let Self::Event(event) = self { event.payload } else { &[] }
    }
}

struct TimelineItems<'log>(Queue<TimelineItem<'log>>);

impl<'log> TimelineItems<'log> {
    #[inline(always)]
    fn push(&mut self, time: u64, entry: &Entry<'_>, is_recorded: bool, kind: ItemKind<'log>) {
        let (thread, cpu) = (entry.thread, entry.callers().cpu());
        self.0.push(time, TimelineItem { thread, cpu, is_recorded, kind });
    }
}

impl<'log> Visitor<'log> for TimelineItems<'log> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        self.push(entry.start, entry, entry.has_entry_record, ItemKind::of_entry(entry));
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        self.push(call.end, call, call.has_exit_record, ItemKind::of_exit(call));
    }

    fn event(&mut self, event: &Event<'log>, callers: Callers<'_>) {
        let (thread, cpu, kind) = (event.thread, callers.cpu(), ItemKind::Event(*event));
        self.0.push(event.time, TimelineItem { thread, cpu, is_recorded: true, kind });
    }

    #[inline(always)]
    fn has_enough(&self) -> bool {
        self.0.is_full()
    }
}

impl<'log> Collector<'log> for TimelineItems<'log> {
    type Item = TimelineItem<'log>;

    fn queue(&mut self) -> &mut Queue<TimelineItem<'log>> {
        &mut self.0
    }
}

struct Events<'log>(Queue<(Event<'log>, Option<FunctionIndex>)>);

impl<'log> Visitor<'log> for Events<'log> {
    fn event(&mut self, event: &Event<'log>, callers: Callers<'_>) {
        self.0.push(event.time, (*event, callers.innermost().map(|call| call.function)));
    }

    fn has_enough(&self) -> bool {
        self.0.is_full()
    }
}

impl<'log> Collector<'log> for Events<'log> {
    type Item = (Event<'log>, Option<FunctionIndex>);

    fn queue(&mut self) -> &mut Queue<Self::Item> {
        &mut self.0
    }
}

impl<'log> View<'log> {
    /// Gives `each` the events of all threads in the order of time, each with the function of the
    /// innermost call around it.
    pub fn events_by_time(
        &self,
        mut each: impl FnMut(&Event<'log>, Option<FunctionIndex>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut threads = self.threads().to_vec();
        threads.retain(|&thread| self.log().thread(thread).events > 0);
        self.log().progress.begin_pass(self.bytes());
        self.merge(&threads, Events, |_, (event, function)| each(&event, function))
    }

    /// Gives `each` all that happened, with its time: in the order of time, or else thread by
    /// thread. A thread's own order is kept either way, even where its clock steps back.
    pub(crate) fn timeline(
        &self,
        by_time: bool,
        mut each: impl FnMut(u64, TimelineItem<'log>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.log().progress.begin_pass(self.bytes());
        if by_time {
            return self.merge(self.threads(), TimelineItems, each);
        }
        self.threads()
            .iter()
            .try_for_each(|&thread| self.merge(&[thread], TimelineItems, &mut each))
    }
}
