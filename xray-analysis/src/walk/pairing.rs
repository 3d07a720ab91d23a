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

use std::sync::Arc;

use xray_fmt::{Action, Argument, Cut, Format, FunctionId, Readiness};

use super::cursor::{Cursor, Step};
use super::encoding::{Basic, Encoding, Fdr, FunctionRecord};
use super::filter::Selection;
use super::stack::{Frame, RareTimes, Stack};
use super::states::StateNotes;
use super::times::Times;
use super::visitor::{Call, Callers, Event, Visitor};
use crate::Error;
use crate::limits::MAX_DEPTH;
use crate::log::{FunctionIndex, Log, Source, ThreadIndex};

/// No writer logs nearly this many arguments of one call. Any further ones are passed over.
const MAX_ARGUMENTS: usize = 256;

/// What a walk shows, and how it pairs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    /// The filter, if it can hide anything.
    pub(crate) selection: Option<Arc<Selection>>,
    /// See [`crate::ViewFilter::polls`].
    pub(crate) counts_polls: bool,
    /// See [`crate::ViewFilter::deduce_exits`].
    pub(crate) deduces_exits: bool,
}

/// How a call ends.
#[derive(Clone, Copy)]
struct CallEnd {
    time: u64,
    cut: Option<Cut>,
    is_tail_exit: bool,
    has_exit_record: bool,
}

impl CallEnd {
    #[inline(always)]
    fn recorded(time: u64, action: Action) -> Self {
        let is_tail_exit = action == Action::TailExit;
        Self { time, cut: None, is_tail_exit, has_exit_record: true }
    }

    fn inferred(time: u64, cut: Option<Cut>) -> Self {
        Self { time, cut, is_tail_exit: false, has_exit_record: false }
    }
}

/// A walk over one thread, which can be paused.
#[derive(Clone, Debug)]
pub(crate) struct Walk<'log> {
    pub(super) log: &'log Log,
    pub(super) source: &'log Source,
    pub(super) thread: ThreadIndex,
    pub(super) cursor: Cursor<'log>,
    pub(super) stack: Stack,
    /// The cursor's pieces are the last of the thread.
    pub(super) ends_thread: bool,
    pub(super) calls_begun: u64,
    /// The time of the latest entry, exit or event.
    pub(super) latest: u64,
    /// The next exits, this many, are cut for this cause.
    pub(super) cut: Option<(Cut, u32)>,
    /// The time since `latest` is unknown.
    pub(super) is_unknown: bool,
    /// The true size of the next event.
    pub(super) payload_size: Option<u64>,
    /// The time of the latest note that counted short calls.
    pub(super) short_since: u64,
    pub(super) states: StateNotes<'log>,
}

impl<'log> Walk<'log> {
    pub(crate) fn new(log: &'log Log, thread: ThreadIndex) -> Self {
        let source = &log.sources()[log.thread(thread).source];
        Self {
            log,
            source,
            thread,
            cursor: Cursor::new(source, log.thread(thread), &log.progress),
            stack: Stack::default(),
            ends_thread: true,
            calls_begun: 0,
            latest: 0,
            cut: None,
            is_unknown: false,
            payload_size: None,
            short_since: log.thread(thread).start,
            states: StateNotes::default(),
        }
    }

    /// Goes on until the visitor has enough, or the records end.
    #[inline(never)]
    pub(crate) fn run(
        &mut self,
        rules: &Rules,
        visitor: &mut impl Visitor<'log>,
    ) -> Result<(), Error> {
        let is_simple = rules.selection.is_none() && self.source.rebase.is_none();
        while !visitor.has_enough() {
            match self.source.format {
                _ if self.cut.is_some() || self.is_unknown => {}
                Format::Fdr { .. } if is_simple => self.plain_calls::<true>(Fdr, rules, visitor),
                Format::Fdr { .. } => self.plain_calls::<false>(Fdr, rules, visitor),
                Format::Basic { version, order } => {
                    self.plain_calls::<false>(Basic(version, order), rules, visitor);
                }
            }
            let Some((action, id)) = self.other_steps(rules, visitor) else { break };
            let before = self.latest;
            self.advance(self.cursor.time, visitor);
            if action.is_entry() {
                self.enter(id, rules, visitor)?;
            } else {
                self.exit(id, action, before, rules, visitor);
            }
        }
        Ok(())
    }

    /// Takes the records that need no decision, which are nearly all: entries, and exits of the
    /// innermost call if it has no rare times.
    /// `IS_SIMPLE` says that there is no filter and one clock.
    #[inline(never)]
    fn plain_calls<const IS_SIMPLE: bool>(
        &mut self,
        encoding: impl Encoding,
        rules: &Rules,
        visitor: &mut impl Visitor<'log>,
    ) {
        let selection = rules.selection.as_deref().filter(|_| !IS_SIMPLE);
        let (mut rest, mut time, mut now) = (self.cursor.rest, self.cursor.time, self.latest);
        let rare_frames = self.stack.rare_frames();
        while let Some((record, mut after)) = encoding.function(rest, time) {
            let FunctionRecord { action, id, time: next_time, cpu } = record;
            if let Some(cpu) = cpu {
                (self.cursor.cpu, self.stack.cpu) = (cpu, cpu);
            }
            let next_now = if IS_SIMPLE { next_time } else { self.source.shared_time(next_time) };
            if action.is_entry() {
                if self.stack.frames.len() == MAX_DEPTH {
                    break;
                }
                let first_argument = self.stack.arguments.len();
                if encoding.argument(after).is_some() {
                    after = self.take_arguments(encoding, after);
                }
                let frame = self.push(id, next_now, first_argument, true);
                self.announce(frame, selection, visitor);
            } else {
                let open = &self.stack.frames;
                if open.len() <= rare_frames || open[open.len() - 1].id != id {
                    break;
                }
                self.pop(CallEnd::recorded(next_now, action), RareTimes::default(), visitor);
            }
            (rest, time, now) = (after, next_time, next_now);
            if visitor.has_enough() {
                break;
            }
        }
        (self.cursor.rest, self.cursor.time, self.latest) = (rest, time, now);
    }

    /// Takes the steps up to the next entry or exit, and returns that.
    #[inline(always)]
    fn other_steps(
        &mut self,
        rules: &Rules,
        visitor: &mut impl Visitor<'log>,
    ) -> Option<(Action, FunctionId)> {
        while !visitor.has_enough() {
            let step = self.cursor.next();
            self.stack.cpu = self.cursor.cpu;
            match step {
                Some(Step::Function(action, id)) => return Some((action, id)),
                Some(Step::Event(event_type, payload, time)) => {
                    self.advance(time, visitor);
                    self.event(event_type, payload, rules, visitor);
                }
                Some(Step::Note(note)) => self.note(note, rules, visitor),
                Some(Step::Gap(records)) => {
                    let lost = CallEnd::inferred(self.latest, Some(Cut::Lost));
                    self.close(records as usize, lost, visitor);
                    (self.cut, self.is_unknown, self.payload_size) = (None, false, None);
                }
                None => {
                    let open = if self.ends_thread { usize::MAX } else { 0 };
                    if self.ends_thread
                        && (self.states.has_looks() || !self.stack.frames.is_empty())
                    {
                        self.after_last_record(visitor);
                    }
                    self.close(open, CallEnd::inferred(self.latest, Some(Cut::End)), visitor);
                    break;
                }
            }
        }
        None
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, time: u64, visitor: &mut impl Visitor<'log>) {
        let now = self.source.shared_time(time);
        if self.is_unknown {
            self.unsampled_until(now, visitor);
            self.stack.add_rare(now.saturating_sub(self.latest), 0);
        }
        self.latest = now;
    }

    fn enter(
        &mut self,
        id: FunctionId,
        rules: &Rules,
        visitor: &mut impl Visitor<'log>,
    ) -> Result<(), Error> {
        if self.stack.frames.len() >= MAX_DEPTH {
            return Err(Error::TooDeep { thread: self.log.thread(self.thread).id });
        }
        let first_argument = self.stack.arguments.len();
        self.cursor.rest = match self.source.format {
            Format::Fdr { .. } => self.take_arguments(Fdr, self.cursor.rest),
            Format::Basic { version, order } => {
                self.take_arguments(Basic(version, order), self.cursor.rest)
            }
        };
        let frame = self.push(id, self.latest, first_argument, true);
        self.announce(frame, rules.selection.as_deref(), visitor);
        Ok(())
    }

    /// Takes the arguments at the start of `bytes`, and returns the rest. Old logs have them after
    /// plain entries too.
    #[inline(never)]
    fn take_arguments(&mut self, encoding: impl Encoding, mut bytes: &'log [u8]) -> &'log [u8] {
        let has_tags = self.source.recording.is_some();
        for _ in 0..MAX_ARGUMENTS {
            let Some((value, tag, rest)) = encoding.argument(bytes) else { break };
            bytes = rest;
            if has_tags && let Some(readiness) = Readiness::from_fields(value, tag) {
                let ticks = self.source.shared_time(readiness.ticks);
                self.stack.add_readiness(self.calls_begun, Readiness { ticks, ..readiness });
                continue;
            }
            let mut argument = if has_tags {
                Argument::from_fields(value, tag)
            } else {
                Argument::Unsigned(value)
            };
            if let Argument::Poll { call, .. } = &mut argument {
                call.started = self.source.shared_time(call.started);
            }
            self.stack.arguments.push(argument);
        }
        bytes
    }

    #[inline(always)]
    fn push(
        &mut self,
        id: FunctionId,
        start: u64,
        first_argument: usize,
        has_entry_record: bool,
    ) -> Frame {
        let frame = Frame {
            start,
            number: self.calls_begun,
            callee_time: 0,
            id,
            function: FunctionIndex(self.source.function_indexes.get(id)),
            first_argument: first_argument as u32,
            has_entry_record,
            is_shown: true,
            is_in_scope: false,
            is_counted: false,
        };
        self.calls_begun += 1;
        self.stack.frames.push(frame);
        frame
    }

    /// Shows the visitor the call that has just begun.
    #[inline(always)]
    fn announce(
        &mut self,
        frame: Frame,
        selection: Option<&Selection>,
        visitor: &mut impl Visitor<'log>,
    ) {
        let is_shown = selection.is_none_or(|selection| self.select(selection));
        let entry = frame.entry(&self.stack, self.thread, self.stack.frames.len() - 1);
        if is_shown { visitor.enter(&entry) } else { visitor.enter_hidden(&entry) }
    }

    /// Decides whether the call that has just begun is shown.
    #[inline(never)]
    fn select(&mut self, selection: &Selection) -> bool {
        let [callers @ .., frame] = self.stack.frames() else { return false };
        let depth = callers.len();
        let entry = frame.entry(&self.stack, self.thread, depth);
        let is_in_scope = callers.last().is_some_and(|caller| caller.is_in_scope)
            || selection.opens_scope(&entry);
        let is_shown = is_in_scope && selection.shows(&entry);
        let frame = &mut self.stack.frames[depth];
        (frame.is_in_scope, frame.is_shown) = (is_in_scope, is_shown);
        is_shown
    }

    /// `before` is the time of the record before this exit.
    fn exit(
        &mut self,
        id: FunctionId,
        action: Action,
        before: u64,
        rules: &Rules,
        visitor: &mut impl Visitor<'log>,
    ) {
        let mut ending = CallEnd::recorded(self.latest, action);
        if let Some((cause, calls)) = self.cut {
            ending.cut = Some(cause);
            self.cut = (calls > 1).then(|| (cause, calls - 1));
        }
        if self.stack.holds(id) {
            let above = self.stack.frames.iter().rev().take_while(|frame| frame.id != id).count();
            let lost = match rules.deduces_exits {
                true => CallEnd::inferred(ending.time, None),
                false => CallEnd::inferred(before, Some(Cut::Lost)),
            };
            self.close(above, lost, visitor);
        } else {
            let frame = self.push(id, self.latest, self.stack.arguments.len(), false);
            self.announce(frame, rules.selection.as_deref(), visitor);
            ending.cut = Some(Cut::Start);
        }
        self.close(1, ending, visitor);
    }

    #[inline(never)]
    fn close(&mut self, calls: usize, ending: CallEnd, visitor: &mut impl Visitor<'log>) {
        for _ in 0..calls.min(self.stack.frames.len()) {
            let rare = self.stack.take_rare();
            self.pop(ending, rare, visitor);
            self.stack.add_rare(0, rare.stalled);
        }
    }

    #[inline(always)]
    fn pop(&mut self, ending: CallEnd, rare: RareTimes, visitor: &mut impl Visitor<'log>) {
        let Some(&frame) = self.stack.frames.last() else { return };
        let depth = self.stack.frames.len() - 1;
        let end = ending.time.max(frame.start);
        let duration = (end - frame.start).saturating_sub(rare.stalled);
        let call = Call {
            entry: frame.entry(&self.stack, self.thread, depth),
            end,
            times: Times {
                total: duration,
                own: duration.saturating_sub(frame.callee_time.wrapping_add(rare.unknown)),
                unknown: rare.unknown,
            },
            cut: ending.cut,
            is_tail_exit: ending.is_tail_exit,
            has_exit_record: ending.has_exit_record,
        };
        if frame.is_shown {
            visitor.exit(&call)
        } else {
            visitor.exit_hidden(&call)
        };
        self.stack.frames.truncate(depth);
        self.stack.arguments.truncate(frame.first_argument as usize);
        if let Some(caller) = self.stack.frames.last_mut() {
            caller.callee_time = caller.callee_time.wrapping_add(duration);
        }
    }

    fn event(
        &mut self,
        event_type: Option<u16>,
        payload: &'log [u8],
        rules: &Rules,
        visitor: &mut impl Visitor<'log>,
    ) {
        let (thread, stack) = (self.thread, &self.stack);
        let size = self.payload_size.take().unwrap_or(payload.len() as u64);
        let payload = &payload[..size.min(payload.len() as u64) as usize];
        let event = Event { thread, time: self.latest, event_type, payload, size };
        let call_is_shown = stack.frames.last().map(|frame| frame.is_shown);
        let selection = rules.selection.as_ref();
        if selection.is_none_or(|selection| selection.shows_event(&event, call_is_shown)) {
            visitor.event(&event, Callers { stack, thread, depth: stack.frames.len() });
        }
    }
}
