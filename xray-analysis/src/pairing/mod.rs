//! Pairs entries with exits. Every report and export stands on this one walk.
//!
//! Whatever a log lacks, a [`Visitor`] sees balanced calls:
//!
//! | the log has | the visitor sees |
//! |---|---|
//! | an exit of a function that is not open | a call cut at its start, with no length |
//! | an exit of a function below the innermost | the calls above it lost, as by a C++ exception |
//! | a gap, by damage or by clang's miscount | the calls that may have ended in it lost |
//! | calls open after a thread's last record | calls cut at their end |

mod cursor;
mod stack;
mod visitor;

use xray_fmt::{Action, Argument, Cut, FunctionId, Note};

use self::cursor::{Cursor, Step};
pub use self::stack::MAX_DEPTH;
use self::stack::{Frame, Stack};
pub use self::visitor::{Call, Callers, Cancellation, Entry, Event, Visitor};
use crate::{Error, FunctionIndex, Source, ThreadIndex, View};

/// How a call ends.
#[derive(Clone, Copy)]
struct Ending {
    time: u64,
    cut: Option<Cut>,
    is_tail_exit: bool,
    has_entry_record: bool,
    has_exit_record: bool,
}

impl Ending {
    fn inferred(time: u64, cut: Option<Cut>) -> Self {
        Self { time, cut, is_tail_exit: false, has_entry_record: true, has_exit_record: false }
    }
}

/// A walk over one thread, which can be paused.
#[derive(Clone, Debug)]
pub(crate) struct Walk<'view, 'log> {
    view: &'view View<'log>,
    source: &'log Source,
    thread: ThreadIndex,
    cursor: Cursor<'log>,
    stack: Stack,
    calls_begun: u64,
    /// The time of the latest entry, exit or event.
    latest: u64,
    /// The next exits, this many, are cut for this cause.
    cut: Option<(Cut, u32)>,
    /// The time since `latest` is unknown.
    is_unknown: bool,
    /// The true size of the next event.
    payload_size: Option<u64>,
}

impl<'view, 'log> Walk<'view, 'log> {
    pub(crate) fn new(view: &'view View<'log>, thread: ThreadIndex) -> Self {
        let log = view.log();
        let source = &log.sources()[log.thread(thread).source];
        Self {
            view,
            source,
            thread,
            cursor: Cursor::new(source, log.thread(thread)),
            stack: Stack::default(),
            calls_begun: 0,
            latest: 0,
            cut: None,
            is_unknown: false,
            payload_size: None,
        }
    }

    /// Goes on until the visitor has enough, or to the end of the thread: then it returns true.
    pub(crate) fn run(&mut self, visitor: &mut impl Visitor<'log>) -> Result<bool, Error> {
        while !visitor.has_enough() {
            let (action, id) = match self.cursor.next_function() {
                Some(record) => record,
                None => match self.cursor.next() {
                    Some(Step::Function(action, id)) => (action, id),
                    Some(other) => {
                        self.other_step(other, visitor);
                        continue;
                    }
                    None => {
                        self.close(
                            usize::MAX,
                            Ending::inferred(self.latest, Some(Cut::End)),
                            visitor,
                        );
                        return Ok(true);
                    }
                },
            };
            let before = self.latest;
            self.advance(self.cursor.time);
            if action.is_entry() {
                self.enter(id, visitor)?;
            } else {
                self.exit(id, action, before, visitor)?;
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn advance(&mut self, time: u64) {
        let now = self.source.shared_time(time);
        if self.is_unknown
            && let Some(innermost) = self.stack.frames.last_mut()
        {
            let unknown = now.saturating_sub(self.latest);
            innermost.unknown_time = innermost.unknown_time.saturating_add(unknown);
        }
        self.latest = now;
    }

    #[inline(always)]
    fn enter(&mut self, id: FunctionId, visitor: &mut impl Visitor<'log>) -> Result<(), Error> {
        let depth = self.stack.frames.len();
        if depth == MAX_DEPTH {
            return Err(Error::TooDeep { thread: self.view.log().thread(self.thread).id });
        }
        let frame = Frame {
            start: self.latest,
            number: self.calls_begun,
            callee_time: 0,
            unknown_time: 0,
            id,
            function: FunctionIndex(self.source.function_indexes.get(id)),
            first_argument: self.stack.arguments.len() as u32,
            is_shown: true,
            is_counted: false,
        };
        self.calls_begun += 1;
        self.stack.frames.push(frame);
        if self.cursor.may_have_argument() {
            self.read_arguments();
        }
        let entry = frame.entry(&self.stack, self.thread, depth);
        if frame.is_shown {
            visitor.enter(&entry)
        } else {
            visitor.enter_hidden(&entry)
        }
        Ok(())
    }

    #[inline(never)]
    fn read_arguments(&mut self) {
        while let Some(mut argument) = self.cursor.next_argument() {
            if let Argument::Poll { call, .. } = &mut argument {
                call.started = self.source.shared_time(call.started);
            }
            self.stack.arguments.push(argument);
        }
    }

    /// `before` is the time of the record before this exit.
    #[inline(always)]
    fn exit(
        &mut self,
        id: FunctionId,
        action: Action,
        before: u64,
        visitor: &mut impl Visitor<'log>,
    ) -> Result<(), Error> {
        let mut ending = Ending {
            time: self.latest,
            cut: None,
            is_tail_exit: action == Action::TailExit,
            has_entry_record: true,
            has_exit_record: true,
        };
        if self.cut.is_some() || self.stack.frames.last().is_none_or(|frame| frame.id != id) {
            ending = self.prepare_unusual_exit(id, ending, before, visitor)?;
        }
        self.pop(ending, visitor);
        Ok(())
    }

    /// Makes a call of `id` the innermost, and says how it ends.
    #[cold]
    fn prepare_unusual_exit(
        &mut self,
        id: FunctionId,
        mut ending: Ending,
        before: u64,
        visitor: &mut impl Visitor<'log>,
    ) -> Result<Ending, Error> {
        if let Some((cause, calls)) = self.cut {
            ending.cut = Some(cause);
            self.cut = (calls > 1).then(|| (cause, calls - 1));
        }
        if !self.stack.holds(id) {
            self.enter(id, visitor)?;
            return Ok(Ending { cut: Some(Cut::Start), has_entry_record: false, ..ending });
        }
        let above = self.stack.frames.iter().rev().take_while(|frame| frame.id != id).count();
        let lost = match self.view.deduces_exits() {
            true => Ending::inferred(ending.time, None),
            false => Ending::inferred(before, Some(Cut::Lost)),
        };
        self.close(above, lost, visitor);
        Ok(ending)
    }

    #[inline(never)]
    fn close(&mut self, calls: usize, ending: Ending, visitor: &mut impl Visitor<'log>) {
        for _ in 0..calls.min(self.stack.frames.len()) {
            self.pop(ending, visitor);
        }
    }

    #[inline(always)]
    fn pop(&mut self, ending: Ending, visitor: &mut impl Visitor<'log>) {
        let Some(&frame) = self.stack.frames.last() else { return };
        let depth = self.stack.frames.len() - 1;
        let end = ending.time.max(frame.start);
        let duration = end - frame.start;
        let call = Call {
            entry: frame.entry(&self.stack, self.thread, depth),
            end,
            self_time: duration.saturating_sub(frame.callee_time.wrapping_add(frame.unknown_time)),
            unknown_time: frame.unknown_time,
            cut: ending.cut,
            is_tail_exit: ending.is_tail_exit,
            has_entry_record: ending.has_entry_record,
            has_exit_record: ending.has_exit_record,
        };
        if frame.is_shown {
            visitor.exit(&call)
        } else {
            visitor.exit_hidden(&call)
        }
        self.stack.frames.truncate(depth);
        self.stack.arguments.truncate(frame.first_argument as usize);
        if let Some(caller) = self.stack.frames.last_mut() {
            caller.callee_time = caller.callee_time.wrapping_add(duration);
        }
    }

    #[inline(never)]
    fn other_step(&mut self, step: Step<'log>, visitor: &mut impl Visitor<'log>) {
        let thread = self.thread;
        match step {
            Step::Event(event_type, payload, time) => {
                self.advance(time);
                let size = self.payload_size.take().unwrap_or(payload.len() as u64);
                let payload = &payload[..size.min(payload.len() as u64) as usize];
                let event = Event { thread, time: self.latest, event_type, payload, size };
                let depth = self.stack.frames.len();
                visitor.event(&event, Callers { stack: &self.stack, thread, depth });
            }
            Step::Gap(records) => {
                self.close(
                    records as usize,
                    Ending::inferred(self.latest, Some(Cut::Lost)),
                    visitor,
                );
                (self.cut, self.is_unknown, self.payload_size) = (None, false, None);
            }
            Step::Note(note @ (Note::Unknown | Note::Known)) => {
                self.advance(self.cursor.time);
                self.is_unknown = note == Note::Unknown;
            }
            Step::Note(Note::Cut { cause, calls }) => {
                self.cut = (calls > 0).then_some((cause, calls))
            }
            Step::Note(Note::PayloadSize(size)) => self.payload_size = Some(size),
            Step::Note(Note::Cancelled { function, mut call, next_poll }) => {
                self.advance(self.cursor.time);
                call.started = self.source.shared_time(call.started);
                let function = FunctionIndex(self.source.function_indexes.get(function));
                visitor.cancel(&Cancellation {
                    function,
                    thread,
                    time: self.latest,
                    call,
                    next_poll,
                });
            }
            Step::Note(_) | Step::Function(..) => {}
        }
    }
}
