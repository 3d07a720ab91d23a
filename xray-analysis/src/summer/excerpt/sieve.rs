//! One round: the visitor that keeps what the plan asks for.

use std::collections::BTreeMap;

use xray_fmt::{Cut, Note, Readiness, Record};

use super::items::{Item, ThreadItems};
use super::plan::{EVENT_BYTES, OTHER_BYTES, OWN_BYTES, Plan, Spent, Tie};
use crate::summer::worst::Subject;
use crate::walk::{Call, Callers, Cancellation, Entry, Event, LiveThread, LiveVisitor, Visitor};

/// About what a note takes.
const NOTE_BYTES: usize = 56;

struct OpenCall {
    /// The index of the item that is to be its entry.
    item: usize,
    tie: Tie,
    has_kept_callee: bool,
    /// It is, or has inside it, a call whose wakes matter.
    is_followed: bool,
}

#[derive(Default)]
struct ThreadSieve {
    kept: ThreadItems,
    open: Vec<OpenCall>,
    /// The end of the latest call whose tie is [`Tie::Own`].
    own_until: u64,
}

pub(super) struct Sieve<'a, 'call> {
    plan: &'a mut Plan<'call>,
    spent: Spent,
    /// The current thread, and its serial.
    thread: ThreadSieve,
    serial: u64,
    others: BTreeMap<u64, ThreadSieve>,
}

impl<'a, 'call> Sieve<'a, 'call> {
    pub(super) fn new(plan: &'a mut Plan<'call>) -> Self {
        let (spent, thread, serial, others) = Default::default();
        Self { plan, spent, thread, serial, others }
    }

    /// A task is followed past the end of the window.
    pub(super) fn wants_records_from(&self, time: u64) -> bool {
        time <= self.plan.window.end || !self.plan.unfinished.is_empty()
    }

    pub(super) fn finish(self) -> (Vec<ThreadItems>, Spent) {
        (self.others.into_values().map(|thread| thread.kept).collect(), self.spent)
    }

    fn tie(&self) -> Tie {
        self.thread.open.last().map_or(Tie::None, |call| call.tie)
    }

    #[inline]
    fn pass(&mut self, time: u64) {
        if time < self.plan.window.start {
            self.thread.kept.known_from = time;
        }
    }

    fn push_note(&mut self, time: u64, note: Note<'_>) {
        self.thread.kept.items.push((time, Item::Note(note.to_string())));
    }

    /// `is_outermost` says that its caller has a weaker tie.
    fn keeps(&mut self, call: &Call<'_>, open: &OpenCall, is_outermost: bool) -> bool {
        let (plan, spent) = (&*self.plan, &mut self.spent);
        // A short poll of a long call shows what that call was waiting in.
        let age = call.end.saturating_sub(call.poll().map_or(call.start, |(id, _)| id.started));
        let is_wanted = match open.tie {
            Tie::Own | Tie::Waker => is_outermost || age >= plan.own_threshold,
            Tie::Peer => true,
            Tie::None => {
                let is_open = call.cut == Some(Cut::End);
                (is_open || age >= plan.threshold && call.end >= plan.window.start)
                    && call.start <= plan.window.end
            }
        };
        let is_needed =
            open.has_kept_callee || open.is_followed && (is_outermost || open.tie == Tie::None);
        if !is_wanted && !is_needed {
            return false;
        }
        let (spent, budget) = match open.tie {
            Tie::Own | Tie::Waker => (&mut spent.own, OWN_BYTES),
            _ => (&mut spent.other, OTHER_BYTES),
        };
        *spent += Record::METADATA_SIZE * (1 + call.link_and_arguments().len());
        is_needed || *spent <= 8 * budget
    }

    fn keep(&mut self, call: &Call<'_>, item: usize) {
        let mut arguments =
            Vec::from_iter(call.link_and_arguments().iter().map(|it| it.to_record()));
        if let Some((id, number)) = call.poll() {
            arguments.splice(1..1, call.readiness().map(Readiness::to_record));
            if let Subject::Async(own, logged) = &self.plan.call.subject
                && (*own, call.is_tail_exit) == (id, false)
                && number > 0
                && call.arguments().is_empty()
            {
                arguments.extend(logged.iter().map(|it| it.to_record()));
            }
        }
        self.thread.kept.items[item].1 = Item::Entry(call.function, arguments);
        if let Some(result) = call.result() {
            self.push_note(call.end, Note::Result { kind: result.kind, text: &result.text });
        }
        let exit = match call.cut {
            Some(Cut::End) if !call.has_exit_record => Item::StillOpen(call.function),
            cut => Item::Exit { function: call.function, cut, is_tail_exit: call.is_tail_exit },
        };
        self.thread.kept.items.push((call.end, exit));
    }
}

impl Visitor<'_> for Sieve<'_, '_> {
    #[inline]
    fn enter(&mut self, entry: &Entry<'_>) {
        self.pass(entry.start);
        let tie = self.plan.tie(entry, self.serial).max(self.tie());
        let ThreadSieve { kept, open, .. } = &mut self.thread;
        let (item, is_followed) = (kept.items.len(), tie >= Tie::Waker);
        open.push(OpenCall { item, tie, has_kept_callee: false, is_followed });
        kept.items.push((entry.start, Item::Nothing));
    }

    #[inline]
    fn exit(&mut self, call: &Call<'_>) {
        if call.has_exit_record {
            self.pass(call.end);
        }
        let Some(mut open) = self.thread.open.pop() else { return };
        let (id, is_outermost) = (self.thread.kept.id, self.tie() < open.tie);
        if open.tie == Tie::Own && is_outermost {
            self.plan.add_stretch(id, call.start, call.end);
            self.thread.own_until = call.end;
        }
        if open.tie < Tie::Waker && self.plan.has_wake(id, call.start, call.end) {
            open.is_followed = true;
            call.poll().inspect(|&(task, _)| self.plan.add_waker(task));
        }
        if open.is_followed {
            call.readiness().inspect(|&wake| self.plan.add_wake(wake));
            if let Some((task, _)) = call.poll().filter(|_| !call.is_tail_exit) {
                self.plan.unfinished.remove(&task);
            }
        }
        if self.keeps(call, &open, is_outermost) {
            self.keep(call, open.item);
            if let Some(caller) = self.thread.open.last_mut() {
                caller.has_kept_callee = true;
                caller.is_followed |= open.is_followed;
            }
        } else if open.item + 1 == self.thread.kept.items.len() {
            self.thread.kept.items.pop();
        }
    }

    fn event(&mut self, event: &Event<'_>, _: Callers<'_>) {
        self.pass(event.time);
        if self.tie() != Tie::Own {
            return;
        }
        self.spent.events += Record::METADATA_SIZE + event.payload.len();
        if self.spent.events <= EVENT_BYTES {
            if event.size != event.payload.len() as u64 || event.size == 0 {
                self.push_note(event.time, Note::PayloadSize(event.size));
            }
            let item = Item::Event(event.event_type, event.payload.to_vec());
            self.thread.kept.items.push((event.time, item));
        }
    }

    fn cancel(&mut self, cancellation: &Cancellation, _: Callers<'_>) {
        let &Cancellation { function, time, call, next_poll, .. } = cancellation;
        if self.plan.tie_of_task(call).max(self.tie()) > Tie::None {
            self.plan.unfinished.remove(&call);
            self.thread.kept.items.push((time, Item::Cancelled(function, call, next_poll)));
        }
    }

    fn note(&mut self, note: &Note<'_>, time: u64) {
        let (plan, is_own) = (&*self.plan, self.tie() == Tie::Own);
        let is_kept = match *note {
            _ if time < plan.window.start => false,
            Note::Unknown | Note::Known => true,
            Note::Seen { ticks, .. } => is_own || ticks <= plan.window.end,
            Note::Stall(length) => is_own || length >= plan.threshold && time <= plan.window.end,
            Note::Usage(usage) if is_own || usage.since < self.thread.own_until => true,
            Note::Usage(usage) => {
                let off_cpu = time
                    .saturating_sub(usage.since)
                    .saturating_sub(plan.clock.ticks(usage.cpu_nanos));
                let is_kept = usage.since <= plan.window.end && off_cpu >= plan.threshold;
                self.spent.other += usize::from(is_kept) * NOTE_BYTES;
                is_kept
            }
            _ => false,
        };
        if is_kept {
            self.push_note(time, *note);
        }
    }
}

impl LiveVisitor for Sieve<'_, '_> {
    fn resume(&mut self, thread: &LiveThread, open: Callers<'_>) {
        let known = self.others.remove(&thread.serial);
        let is_new = known.is_none();
        (self.serial, self.thread) = (thread.serial, known.unwrap_or_default());
        (self.thread.kept.id, self.thread.kept.name) = (thread.id, thread.name.clone());
        if is_new {
            open.iter().for_each(|entry| self.enter(&entry));
            self.thread.kept.known_from = thread.latest();
        }
    }

    fn pause(&mut self) {
        self.others.insert(self.serial, std::mem::take(&mut self.thread));
    }
}
