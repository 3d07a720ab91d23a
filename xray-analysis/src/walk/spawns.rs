//! Finds the parent of each task: the traced call that was open on a thread when it made the future.
//!
//! Nothing is recorded on that thread. A task's first poll says when and where its future was made,
//! so one walk lists the tasks, and a second looks up those moments on the threads that made them.

use foldhash::HashMap;
use xray_fmt::{AsyncCall, Cut};

use super::pairing::Walk;
use super::parts::PartVisitor;
use super::states::{StateSpan, ThreadState};
use super::view::View;
use super::visitor::{Call, Callers, Entry, Visitor};
use super::work::Work;
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::{Error, parallel};

/// Work that a traced call had done outside itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spawn {
    pub(crate) work: Work,
    /// When its future was made, or else when it began.
    pub(crate) made: u64,
    /// The innermost call that was open then, unless records are missing there.
    pub(crate) parent: Option<Parent>,
    /// The outermost async call that was being polled then, or else the outermost call.
    pub(super) inside: Work,
    /// The view's filter takes an open call with all its insides.
    pub(super) is_in_scope: bool,
}

/// The call or poll in which a task's future was made, or which awaited some work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Parent {
    pub(crate) function: FunctionIndex,
    pub(crate) thread: ThreadIndex,
    /// See [`Entry::number`].
    pub(crate) number: u64,
    pub(crate) depth: usize,
    /// It is known only by having awaited the work.
    pub(crate) has_awaited: bool,
}

impl Parent {
    pub(super) fn of(&Entry { function, thread, number, depth, .. }: &Entry<'_>) -> Self {
        Self { function, thread, number, depth, has_awaited: false }
    }

    /// Whether it polls the future itself, as `block_on` does.
    pub(crate) fn is_around(&self, poll: &Entry<'_>) -> bool {
        self.thread == poll.thread
            && poll.callers().at(self.depth).is_some_and(|caller| caller.number == self.number)
    }
}

/// The parent of each piece of work that has one, by the index of its log and the work.
pub(crate) type Parents = HashMap<(usize, Work), Parent>;

pub(super) fn parents_in(log: &Log, spawns: Vec<Spawn>) -> Parents {
    let entry = |Spawn { work, parent, .. }| {
        parent.map(|parent| ((log.thread(parent.thread).source, work), parent))
    };
    spawns.into_iter().filter_map(entry).collect()
}

impl View<'_> {
    /// The spawns of all threads, whatever the filter, in the order of time.
    fn spawns(&self) -> Result<Vec<Spawn>, Error> {
        let log = self.log();
        if !log.has_async_calls() {
            return Ok(Vec::new());
        }
        self.spawns_of(self.unfiltered().visit_in_parallel(|| Tasks::new(log))?)
    }

    /// The same, given the lists of all tasks.
    pub(super) fn spawns_of(&self, lists: Vec<Tasks<'_>>) -> Result<Vec<Spawn>, Error> {
        let log = self.log();
        let mut tasks = Vec::from_iter(lists.into_iter().flat_map(|list| list.found));
        tasks.sort_unstable_by_key(|task| (task.maker, task.made));

        let by_maker = Vec::from_iter(tasks.chunk_by(|a, b| a.maker == b.maker));
        log.progress.begin_pass(by_maker.iter().map(|it| log.thread(it[0].maker).bytes()).sum());
        let lists =
            parallel::share(by_maker.into_iter(), self.workers(), Vec::new, |found, tasks| {
                let (maker, outermost_poll) = (tasks[0].maker, None);
                let mut finder = ParentFinder { log, tasks, outermost_poll, found };
                Walk::new(log, maker).run(&self.rules, &mut finder)
            })?;
        let mut spawns = lists.concat();
        spawns.sort_unstable_by_key(|spawn| spawn.made);
        Ok(spawns)
    }

    pub(crate) fn parents(&self) -> Result<Parents, Error> {
        Ok(parents_in(self.log(), self.spawns()?))
    }
}

struct Task {
    call: AsyncCall,
    maker: ThreadIndex,
    made: u64,
}

/// Lists the tasks whose makers have records.
pub(super) struct Tasks<'log> {
    log: &'log Log,
    found: Vec<Task>,
}

impl<'log> Tasks<'log> {
    pub(super) fn new(log: &'log Log) -> Self {
        Self { log, found: Vec::new() }
    }
}

impl Visitor<'_> for Tasks<'_> {
    #[inline(always)]
    fn exit(&mut self, poll: &Call<'_>) {
        if let Some((call, _)) = poll.poll()
            && let Some(readiness) = poll.readiness().filter(|it| it.is_new)
            && let Some(maker) = self.log.thread_of(readiness, poll.thread)
        {
            self.found.push(Task { call, maker, made: readiness.ticks });
        }
    }
}

impl PartVisitor<'_> for Tasks<'_> {}

/// Walks a thread that made futures.
struct ParentFinder<'a> {
    log: &'a Log,
    /// Those that were made after the latest record, in the order of time.
    tasks: &'a [Task],
    /// Its depth and its call.
    outermost_poll: Option<(usize, AsyncCall)>,
    found: &'a mut Vec<Spawn>,
}

impl ParentFinder<'_> {
    /// Takes the tasks made before `time`, when `innermost` was the innermost call in the log.
    #[inline(always)]
    fn take_before(&mut self, time: u64, innermost: Option<Entry<'_>>, is_parent: bool) {
        while let Some(&Task { call, made, .. }) = self.tasks.first().filter(|it| it.made < time) {
            self.tasks = &self.tasks[1..];
            let Some(entry) = innermost else {
                continue;
            };
            let outermost = || Work::of(&entry.callers().at(0).unwrap_or(entry));
            self.found.push(Spawn {
                work: Work::Task(call),
                made,
                parent: is_parent.then(|| Parent::of(&entry)),
                inside: self.outermost_poll.map_or_else(outermost, |(_, call)| Work::Task(call)),
                is_in_scope: entry.stack.frames()[entry.depth].is_in_scope,
            });
        }
    }
}

impl<'log> Visitor<'log> for ParentFinder<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        self.take_before(entry.start, entry.callers().innermost(), true);
        if self.outermost_poll.is_none() {
            self.outermost_poll = entry.poll().map(|(call, _)| (entry.depth, call));
        }
    }

    #[inline(always)]
    fn enter_hidden(&mut self, entry: &Entry<'_>) {
        self.enter(entry);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let outlasts_records = call.cut == Some(Cut::End) && !call.has_exit_record;
        let end = if outlasts_records { u64::MAX } else { call.end.saturating_add(1) };
        self.take_before(end, Some(**call), true);
        self.outermost_poll.take_if(|(depth, _)| *depth == call.depth);
    }

    #[inline(always)]
    fn exit_hidden(&mut self, call: &Call<'_>) {
        self.exit(call);
    }

    /// Where records are missing, the parent may be a call that the log lacks.
    fn state(&mut self, span: &StateSpan<'log>, callers: Callers<'_>) {
        let is_last = span.during.end >= self.log.thread(span.thread).end;
        if span.state == ThreadState::Unknown && !is_last {
            self.take_before(span.during.start, callers.innermost(), true);
            self.take_before(span.during.end, callers.innermost(), false);
        }
    }

    #[inline(always)]
    fn has_enough(&self) -> bool {
        self.tasks.is_empty()
    }
}
