//! The entries, exits and events of all threads as one stream, which the exports write out.

use std::collections::VecDeque;
use std::io::Write;

use xray_fmt::{Argument, Cut};

use crate::merge::Collector;
use crate::output::Output;
use crate::pipeline::Pipe;
use crate::{Call, Callers, Entry, Error, Event, FunctionIndex, ThreadIndex, View, Visitor};

/// Something that happened on a thread.
pub(crate) struct Happening<'log> {
    pub(crate) thread: ThreadIndex,
    pub(crate) cpu: u16,
    /// The log has a record of it. Otherwise it was inferred, to balance a cut call.
    pub(crate) is_recorded: bool,
    pub(crate) what: What<'log>,
}

pub(crate) enum What<'log> {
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

impl<'log> What<'log> {
    #[inline(always)]
    pub(crate) fn payload(&self) -> &'log [u8] {
        if let Self::Event(event) = self { event.payload } else { &[] }
    }
}

#[derive(Default)]
struct Happenings<'log>(VecDeque<(u64, Happening<'log>)>);

impl<'log> Happenings<'log> {
    #[inline(always)]
    fn push(&mut self, time: u64, entry: &Entry<'_>, is_recorded: bool, what: What<'log>) {
        let (thread, cpu) = (entry.thread, entry.callers().cpu());
        self.0.push_back((time, Happening { thread, cpu, is_recorded, what }));
    }
}

impl<'log> Visitor<'log> for Happenings<'log> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        let what = What::Entry(entry.function, entry.link_and_arguments().into());
        self.push(entry.start, entry, entry.has_entry_record, what);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let Entry { function, has_entry_record, .. } = **call;
        let what =
            What::Exit { function, is_tail: call.is_tail_exit, cut: call.cut, has_entry_record };
        self.push(call.end, call, call.has_exit_record, what);
    }

    fn event(&mut self, event: &Event<'log>, callers: Callers<'_>) {
        let (thread, cpu, what) = (event.thread, callers.cpu(), What::Event(*event));
        self.0.push_back((event.time, Happening { thread, cpu, is_recorded: true, what }));
    }

    #[inline(always)]
    fn has_enough(&self) -> bool {
        self.0.len() >= Self::BATCH
    }
}

impl<'log> Collector<'log> for Happenings<'log> {
    type Item = Happening<'log>;

    fn queue(&mut self) -> &mut VecDeque<(u64, Happening<'log>)> {
        &mut self.0
    }
}

#[derive(Default)]
struct Events<'log>(VecDeque<(u64, (Event<'log>, Option<FunctionIndex>))>);

impl<'log> Visitor<'log> for Events<'log> {
    fn event(&mut self, event: &Event<'log>, callers: Callers<'_>) {
        self.0.push_back((event.time, (*event, callers.innermost().map(|call| call.function))));
    }

    fn has_enough(&self) -> bool {
        self.0.len() >= Self::BATCH
    }
}

impl<'log> Collector<'log> for Events<'log> {
    type Item = (Event<'log>, Option<FunctionIndex>);

    fn queue(&mut self) -> &mut VecDeque<(u64, Self::Item)> {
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
        self.merge(&threads, Events::default, |_, (event, function)| each(&event, function))
    }

    /// Has `format` write all that the log has a record of, in the order of [`View::timeline`].
    pub(crate) fn write_records(
        &self,
        out: &mut dyn Write,
        by_time: bool,
        format: impl Fn(&mut Output, u64, &Happening<'log>) + Sync,
    ) -> Result<(), Error> {
        let produce = |pipe: &mut Pipe<'_, _, _>| {
            self.timeline(by_time, |time, happening| {
                let payload = happening.what.payload();
                if happening.is_recorded { pipe.push((time, happening), payload) } else { Ok(()) }
            })
        };
        self.write_each(out, produce, |text, (time, happening)| format(text, *time, happening))
    }

    /// Gives `each` all that happened, with its time: in the order of time, or else thread by
    /// thread. A thread's own order is kept either way, even where its clock steps back.
    pub(crate) fn timeline(
        &self,
        by_time: bool,
        mut each: impl FnMut(u64, Happening<'log>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.log().progress.begin_pass(self.bytes());
        if by_time {
            return self.merge(self.threads(), Happenings::default, each);
        }
        self.threads()
            .iter()
            .try_for_each(|&thread| self.merge(&[thread], Happenings::default, &mut each))
    }
}
