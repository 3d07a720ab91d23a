//! What a walk does with the notes among a thread's records.

use xray_fmt::{Cut, Note, Usage};

use super::pairing::{Rules, Walk};
use super::result::CallResult;
use super::states::{Sample, StateSpan};
use super::visitor::{Callers, Cancellation, ShortCalls, Visitor};
use crate::log::FunctionIndex;

impl<'log> Walk<'log> {
    pub(super) fn note(
        &mut self,
        note: Note<'log>,
        rules: &Rules,
        visitor: &mut impl Visitor<'log>,
    ) {
        visitor.note(&note, self.now());
        match note {
            Note::Unknown | Note::Known => {
                self.advance(self.cursor.time, visitor);
                self.is_unknown = note == Note::Unknown;
            }
            Note::Cut { cause, calls } => {
                if cause == Cut::End {
                    self.unsampled_until(self.now(), visitor);
                }
                self.cut = (calls > 0).then_some((cause, calls));
            }
            Note::PayloadSize(size) => self.payload_size = Some(size),
            Note::Cancelled { function, mut call, next_poll } => {
                self.advance(self.cursor.time, visitor);
                call.started = self.source.shared_time(call.started);
                let function = FunctionIndex(self.source.function_indexes.get(function));
                let (thread, time) = (self.thread, self.latest);
                let is_shown =
                    self.stack.frames.last().map_or(rules.selection.is_none(), |it| it.is_shown);
                visitor.cancel(
                    &Cancellation { function, thread, time, call, next_poll, is_shown },
                    self.open_calls(),
                );
            }
            Note::Result { kind, text } => {
                self.stack.set_result(CallResult { kind, text: text.to_owned() });
            }
            Note::Stall(ticks) => {
                let length = self.shared_length(ticks);
                self.stack.add_rare(0, length);
                self.states.add_stall(self.now(), length);
            }
            Note::Seen { ticks, call, detail } => {
                self.states.add_look(self.source.shared_time(ticks), call, detail);
            }
            Note::Usage(usage) if !self.is_unknown => self.usage(usage, visitor),
            Note::Short { threshold, counts } => {
                self.short_calls(threshold, counts, rules, visitor)
            }
            _ => {}
        }
    }

    fn usage(&mut self, usage: Usage, visitor: &mut impl Visitor<'log>) {
        let stretch = self.source.shared_time(usage.since)..self.now();
        let sample = Sample { stretch, cpu: self.log.clock().ticks(usage.cpu_nanos), usage };
        for span in self.states.sampled(self.thread, sample, self.latest) {
            self.state(&span, visitor);
        }
    }

    /// Reports the time from the latest record to `end`, which no sample covers.
    #[cold]
    pub(super) fn unsampled_until(&mut self, end: u64, visitor: &mut impl Visitor<'log>) {
        if let Some(span) = self.unsampled(end) {
            self.state(&span, visitor);
        }
    }

    /// Reports the rest of the log. Calls that are still open end before it, and have no share of it.
    #[cold]
    pub(super) fn after_last_record(&mut self, visitor: &mut impl Visitor<'log>) {
        if let Some(span) = self.unsampled(self.log.end_for(self.thread)) {
            visitor.state(&span, self.open_calls());
        }
    }

    fn unsampled(&mut self, end: u64) -> Option<StateSpan<'log>> {
        let start = self.latest.max(self.log.thread(self.thread).start);
        self.states.unsampled(self.thread, start..end)
    }

    fn state(&mut self, span: &StateSpan<'log>, visitor: &mut impl Visitor<'log>) {
        self.stack.state_sums.add(span, &self.stack.frames, |frame| (frame.number, frame.start));
        visitor.state(span, self.open_calls());
    }

    pub(super) fn open_calls(&self) -> Callers<'_> {
        Callers { stack: &self.stack, thread: self.thread, depth: self.stack.frames.len() }
    }

    /// The time of the note that is being read.
    fn now(&self) -> u64 {
        self.source.shared_time(self.cursor.time)
    }

    fn short_calls(
        &mut self,
        threshold: u64,
        counts: &str,
        rules: &Rules,
        visitor: &mut impl Visitor<'log>,
    ) {
        let (now, threshold) = (self.now(), self.shared_length(threshold));
        let during = std::mem::replace(&mut self.short_since, now)..=now;
        for (id, calls) in Note::short_counts(counts) {
            let function = FunctionIndex(self.source.function_indexes.get(id));
            let selection = rules.selection.as_ref();
            let are_shown =
                selection.map_or(Some(true), |it| it.shows_short(function, threshold, &during));
            let (thread, since) = (self.thread, *during.start());
            visitor.short_calls(&ShortCalls {
                function,
                thread,
                calls,
                threshold,
                since,
                are_shown,
            });
        }
    }

    /// A duration of this file on the clock of the whole log.
    fn shared_length(&self, ticks: u64) -> u64 {
        let now = self.cursor.time;
        self.source.shared_time(now.saturating_add(ticks)) - self.source.shared_time(now)
    }
}
