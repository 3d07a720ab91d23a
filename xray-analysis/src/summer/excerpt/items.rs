//! What a round has kept of each thread, and its writing as a log.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use xray_fmt::{Action, AsyncCall, Cut, Framer, Note, Record};

use crate::log::{FunctionIndex, Log};
use crate::summer::notes::LogNotes;

pub(super) enum Item {
    /// The place of an entry that was not kept.
    Nothing,
    Entry(FunctionIndex, Vec<Record<'static>>),
    Exit {
        function: FunctionIndex,
        cut: Option<Cut>,
        is_tail_exit: bool,
    },
    /// The exit of a call that outlasts the excerpt.
    StillOpen(FunctionIndex),
    Cancelled(FunctionIndex, AsyncCall, u16),
    Event(Option<u16>, Vec<u8>),
    Note(String),
}

#[derive(Default)]
pub(super) struct ThreadItems {
    pub(super) id: u32,
    pub(super) name: Arc<str>,
    /// Of the records before this time, only the entries of open calls are here.
    pub(super) known_from: u64,
    pub(super) items: Vec<(u64, Item)>,
}

/// A log of `threads`, which are of `log` and cover the time `during`.
pub(super) fn write(
    log: &Log,
    notes: &LogNotes,
    threads: &[ThreadItems],
    during: Range<u64>,
    remarks: &[String],
) -> Vec<u8> {
    let (source, mut out) = (&log.sources()[0], Framer::default());
    let items = threads.iter().flat_map(|thread| &thread.items);
    let end = items.clone().map(|&(time, _)| time).fold(during.end, u64::max);
    out.begin_log(&source.header, notes.pid);
    if let Some(recording) = &source.recording {
        let (host, program) = (&*recording.host, &*recording.program);
        out.log_note(Note::Log { start: notes.moment(log.clock(), during.start), host, program });
        recording.sampling_period.inspect(|&period| out.log_note(Note::Sampled(period)));
        recording
            .event_types
            .iter()
            .for_each(|(&id, name)| out.log_note(Note::EventType { id, name }));
    }
    let functions = items.filter_map(|(_, item)| match *item {
        Item::Entry(function, _) | Item::Cancelled(function, ..) => Some(function),
        _ => None,
    });
    for function in BTreeSet::from_iter(functions).into_iter().map(|it| log.function(it)) {
        let (identity, arguments) = (function.identity(), &function.argument_names.join(","));
        let xray_fmt::Identity { id, name, file, line, .. } = identity;
        out.log_note(Note::Function {
            id,
            is_async: function.is_async,
            arguments,
            line,
            file,
            name,
        });
        function
            .noted_crate
            .as_ref()
            .inspect(|name| out.log_note(Note::Crate { function: id, name }));
        if let Some(&(from, until)) = notes.dropped.get(&id) {
            out.log_note(Note::Dropped { function: id, from, until });
        }
    }
    notes.annotated.as_ref().inspect(|except| out.log_note(Note::Compiled { except }));
    remarks.iter().for_each(|remark| out.log_note(Note::Remark(remark)));
    threads.iter().for_each(|thread| thread.write(log, end, &mut out));
    let is_during = |note: &&Note<'_>| matches!(**note, Note::Throttled { from, to, .. } if from <= end && to >= during.start);
    notes.throttled.iter().filter(is_during).for_each(|note| out.log_note(note));
    out.log_note(Note::End(notes.moment(log.clock(), end)));
    out.into_bytes()
}

/// Writes one thread's records, and follows its running time.
struct Pen<'a> {
    out: &'a mut Framer,
    time: u64,
}

impl Pen<'_> {
    /// The delta of a record at `time`.
    fn delta(&mut self, time: u64) -> u32 {
        if time.saturating_sub(self.time) > Record::MAX_DELTA {
            self.out.record(Record::TscWrap { ticks: time });
            self.time = time;
        }
        let delta = time.saturating_sub(self.time);
        self.time += delta;
        delta as u32
    }

    fn event(&mut self, time: u64, event_type: Option<u16>, payload: &[u8]) {
        // A note before an empty event says that its byte is a filler.
        let (delta, payload) =
            (self.delta(time) as i32, if payload.is_empty() { &[0] } else { payload });
        self.out.record(match event_type {
            Some(event_type) => Record::TypedEvent { delta, event_type, payload },
            None => Record::CustomEvent { delta, payload },
        });
    }

    fn note(&mut self, time: u64, note: impl ToString) {
        self.event(time, Some(Note::EVENT_TYPE), note.to_string().as_bytes());
    }

    fn function(&mut self, time: u64, action: Action, log: &Log, function: FunctionIndex) {
        let (delta, function) = (self.delta(time), log.function(function).id);
        self.out.record(Record::Function { action, function, delta });
    }

    fn exit(
        &mut self,
        time: u64,
        cut: Option<Cut>,
        action: Action,
        log: &Log,
        function: FunctionIndex,
    ) {
        cut.inspect(|&cause| self.note(time, Note::Cut { cause, calls: 1 }));
        self.function(time, action, log, function);
    }

    fn item(&mut self, log: &Log, &(time, ref item): &(u64, Item), end: u64) {
        match *item {
            Item::Nothing => {}
            Item::Entry(function, ref arguments) => {
                let action =
                    if arguments.is_empty() { Action::Entry } else { Action::EntryWithArguments };
                self.function(time, action, log, function);
                arguments.iter().for_each(|&argument| self.out.record(argument));
            }
            Item::Exit { function, cut, is_tail_exit } => {
                let action = if is_tail_exit { Action::TailExit } else { Action::Exit };
                self.exit(time, cut, action, log, function);
            }
            Item::StillOpen(function) => {
                self.exit(end, Some(Cut::End), Action::Exit, log, function)
            }
            Item::Cancelled(function, call, next_poll) => {
                self.note(
                    time,
                    Note::Cancelled { function: log.function(function).id, call, next_poll },
                );
            }
            Item::Event(event_type, ref payload) => self.event(time, event_type, payload),
            Item::Note(ref note) => self.note(time, note),
        }
    }
}

impl ThreadItems {
    fn write(&self, log: &Log, end: u64, out: &mut Framer) {
        let mut items =
            self.items.iter().filter(|(_, item)| !matches!(item, Item::Nothing)).peekable();
        let Some(&&(first, _)) = items.peek() else { return };
        // A sample can reach back to the thread's last record before the excerpt.
        let start = if self.known_from > 0 { first.min(self.known_from) } else { first };
        out.begin_thread(self.id, &self.name, 0, start);
        let mut pen = Pen { out, time: start };
        if self.known_from > 0 {
            pen.note(start, Note::Unknown);
            let was_open =
                |(time, item): &&_| *time <= self.known_from && matches!(item, Item::Entry(..));
            while let Some(entry) = items.next_if(was_open) {
                pen.item(log, entry, end);
            }
            pen.note(self.known_from, Note::Known);
        }
        items.for_each(|item| pen.item(log, item, end));
    }
}
