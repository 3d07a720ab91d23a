//! Finds the work that a task awaited, where the log does not show who spawned that work.
//!
//! A closure in `spawn_blocking` has no future, and in `spawn(async { store().await })` the future of
//! `store` is made only when the task runs. But a thread that finishes such work then wakes whoever
//! awaits it, and the log has that wake. So an outermost call was awaited by a task if it began after
//! that task's latest poll did, and its thread woke that task, and no other, just after it.
//!
//! An executor also fires timers and I/O between tasks. So on an executor's thread, that must happen
//! after most calls of the function, and seldom after polls that have no result to hand over.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use xray_fmt::{Argument, AsyncCall};

use super::pairing::Walk;
use super::parts::PartVisitor;
use super::spawns::{Parent, Parents, Spawn, Tasks, parents_in};
use super::view::View;
use super::visitor::{Call, Entry, Visitor};
use super::work::Work;
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::{Error, parallel};

/// A wake that comes later than this after a call does not hand over its result.
const LONGEST_HANDOVER_NANOS: u64 = 200_000;
/// The greatest share of pending polls that such a wake may follow by coincidence.
const MOST_COINCIDENCES: f64 = 0.125;
/// The greatest chance that all the wakes after one function are coincidences.
const ACCEPTED_CHANCE: f64 = 0.02;

/// The index of a log, a task in it, and the number of one of its polls.
type PollKey = (usize, AsyncCall, u16);

#[derive(Clone, Copy)]
struct Wake {
    by: ThreadIndex,
    time: u64,
    /// The poll that followed.
    poll: PollKey,
}

/// An outermost call or poll, and the only wake that its thread made just after it.
struct Handover {
    function: FunctionIndex,
    thread: ThreadIndex,
    /// It is `None` for a poll that left its future pending.
    finished: Option<Work>,
    began: u64,
    wake: Wake,
}

/// Where a task was left pending.
#[derive(Clone, Copy)]
struct Waiter {
    parent: Parent,
    is_in_scope: bool,
    poll_start: u64,
}

impl View<'_> {
    /// The spawns of all threads and the work that tasks awaited, whatever the filter, in the order of time.
    pub(super) fn spawned_and_awaited(&self) -> Result<Vec<Spawn>, Error> {
        let log = self.log();
        if !log.has_async_calls() {
            return Ok(Vec::new());
        }
        let (mut tasks, mut wakes, mut executors) = (Vec::new(), Vec::new(), HashSet::default());
        let start =
            || Wakes { log, tasks: Tasks::new(log), found: Vec::new(), executors: Vec::new() };
        for part in self.unfiltered().visit_in_parallel(start)? {
            tasks.push(part.tasks);
            wakes.extend(part.found);
            executors.extend(part.executors);
        }
        let mut all = self.spawns_of(tasks)?;
        all.extend(self.awaited_work(wakes, &executors, &all)?);
        all.sort_by_key(|spawn| spawn.made);
        Ok(all)
    }

    /// [`View::parents`], with those of the work that tasks awaited.
    pub(crate) fn parents_and_waiters(&self) -> Result<Parents, Error> {
        Ok(parents_in(self.log(), self.spawned_and_awaited()?))
    }

    /// The work that `wakes` handed over, but for the tasks among `spawns`.
    fn awaited_work(
        &self,
        wakes: Vec<Wake>,
        executors: &HashSet<ThreadIndex>,
        spawns: &[Spawn],
    ) -> Result<Vec<Spawn>, Error> {
        let spawned = spawns.iter().map(|spawn| spawn.work).collect();
        let (handovers, ends) = self.handovers(wakes, executors, &spawned)?;
        // Finding the waiters takes another pass, which is of no use if no handover can be accepted.
        let mut counts = HashMap::<_, u64>::default();
        let may_be_accepted = |&Handover { function, thread, .. }: &Handover| {
            let count = counts.entry(function).and_modify(|count| *count += 1).or_insert(1);
            !executors.contains(&thread) || *count > ends[&Some(function)] / 2
        };
        if !handovers.iter().filter(|handover| handover.finished.is_some()).any(may_be_accepted) {
            return Ok(Vec::new());
        }
        let waiters = self.waiters(&handovers, executors)?;
        let pairs = handovers.iter().filter_map(|handover| {
            let waiter = waiters.get(&handover.wake.poll)?;
            (waiter.poll_start < handover.began).then_some((handover, waiter))
        });

        // By the function that finished, if one did, and the function that waited.
        let mut counts = HashMap::<_, u64>::default();
        for (handover, waiter) in pairs.clone().filter(|it| executors.contains(&it.0.thread)) {
            let finished = handover.finished.map(|_| handover.function);
            *counts.entry((finished, waiter.parent.function)).or_default() += 1;
        }
        let is_habit = |finished: FunctionIndex, waiting: FunctionIndex| {
            let count = |finished| counts.get(&(finished, waiting)).copied().unwrap_or(0);
            let coincidences = count(None) as f64 / ends.get(&None).map_or(1.0, |&it| it as f64);
            count(Some(finished)) > ends[&Some(finished)] / 2
                && coincidences <= MOST_COINCIDENCES
                && coincidences.powf(count(Some(finished)) as f64) <= ACCEPTED_CHANCE
        };
        let spawn = |(handover, &Waiter { parent, is_in_scope, .. }): (&Handover, &Waiter)| {
            let (work, (_, task, _)) = (handover.finished?, handover.wake.poll);
            // Calls of one function that wake each other are in a queue for a lock.
            let is_sure = !executors.contains(&handover.thread)
                || handover.function != parent.function
                    && is_habit(handover.function, parent.function);
            let (made, inside, parent) = (handover.began, Work::Task(task), Some(parent));
            is_sure.then_some(Spawn { work, made, parent, inside, is_in_scope })
        };
        Ok(pairs.filter_map(spawn).collect())
    }

    /// The handovers, and the [`HandoverFinder::ends`] of all `executors` that wake any task.
    fn handovers(
        &self,
        mut wakes: Vec<Wake>,
        executors: &HashSet<ThreadIndex>,
        spawned: &HashSet<Work>,
    ) -> Result<(Vec<Handover>, Ends), Error> {
        let (log, all) = (self.log(), self.unfiltered());
        wakes.sort_unstable_by_key(|wake| (wake.by, wake.time));
        let by_thread = Vec::from_iter(wakes.chunk_by(|a, b| a.by == b.by));
        log.progress.begin_pass(by_thread.iter().map(|it| log.thread(it[0].by).bytes()).sum());
        let start = <(Vec<Handover>, Ends)>::default;
        let parts = parallel::share(by_thread.into_iter(), all.workers(), start, |part, wakes| {
            let (thread, longest) = (wakes[0].by, log.clock().ticks(LONGEST_HANDOVER_NANOS));
            let (found, ends) = (&mut part.0, executors.contains(&thread).then_some(&mut part.1));
            let mut finder = HandoverFinder { wakes, spawned, longest, latest: None, found, ends };
            Walk::new(log, thread).run(&all.rules, &mut finder)?;
            finder.take_wakes_before(u64::MAX);
            Ok::<_, Error>(())
        })?;
        let (mut handovers, mut ends) = start();
        for part in parts {
            handovers.extend(part.0);
            part.1
                .into_iter()
                .for_each(|(function, count)| *ends.entry(function).or_default() += count);
        }
        Ok((handovers, ends))
    }

    /// Where the task of each of `handovers` waited, if the log has the poll that left it there.
    fn waiters(
        &self,
        handovers: &[Handover],
        executors: &HashSet<ThreadIndex>,
    ) -> Result<HashMap<PollKey, Waiter>, Error> {
        let log = self.log();
        let wanted = &handovers.iter().map(|it| (it.wake.poll, it.wake.time)).collect();
        log.progress.begin_pass(executors.iter().map(|&it| log.thread(it).bytes()).sum());
        let lists =
            parallel::share(executors.iter(), self.workers(), Vec::new, |found, &thread| {
                let source = log.thread(thread).source;
                Walk::new(log, thread)
                    .run(&self.rules, &mut WaiterFinder { source, wanted, open: Vec::new(), found })
            })?;
        // The numbers of polls wrap around, and the latest poll with the number is meant.
        let mut waiters = lists.concat();
        waiters.sort_unstable_by_key(|(_, waiter)| waiter.poll_start);
        Ok(waiters.into_iter().collect())
    }
}

/// Lists the wakes by threads that have records, and the threads that poll.
struct Wakes<'log> {
    log: &'log Log,
    /// They are listed in the same pass.
    tasks: Tasks<'log>,
    found: Vec<Wake>,
    executors: Vec<ThreadIndex>,
}

impl Visitor<'_> for Wakes<'_> {
    #[inline(always)]
    fn exit(&mut self, poll: &Call<'_>) {
        let Some((task, number)) = poll.poll() else { return };
        self.tasks.exit(poll);
        if self.executors.last() != Some(&poll.thread) {
            self.executors.push(poll.thread);
        }
        if let Some(wake) = poll.readiness().filter(|it| !it.is_new)
            && let Some(by) = self.log.thread_of(wake, poll.thread)
        {
            let poll = (self.log.thread(by).source, task, number);
            self.found.push(Wake { by, time: wake.ticks, poll });
        }
    }
}

impl PartVisitor<'_> for Wakes<'_> {}

/// How many outermost calls without a parent finished, by function; and under `None`, how many
/// outermost polls left their futures pending.
type Ends = HashMap<Option<FunctionIndex>, u64>;

/// An outermost call or poll.
struct Ended {
    function: FunctionIndex,
    finished: Option<Work>,
    /// For a poll, it begins with the first poll of its call.
    during: Range<u64>,
}

/// Walks a thread that woke tasks.
struct HandoverFinder<'a> {
    /// Those after the start of the latest outermost call, in the order of time.
    wakes: &'a [Wake],
    spawned: &'a HashSet<Work>,
    longest: u64,
    latest: Option<Ended>,
    found: &'a mut Vec<Handover>,
    /// They are counted only for an executor.
    ends: Option<&'a mut Ends>,
}

impl HandoverFinder<'_> {
    fn take_wakes_before(&mut self, time: u64) {
        let (wakes, later) =
            self.wakes.split_at(self.wakes.iter().take_while(|it| it.time < time).count());
        self.wakes = later;
        let Some(Ended { function, finished, during }) = self.latest.take() else { return };
        let is_just_after =
            |wake: &&Wake| wake.time.checked_sub(during.end).is_some_and(|gap| gap <= self.longest);
        let mut just_after = wakes.iter().filter(is_just_after);
        if let (Some(&wake), None) = (just_after.next(), just_after.next()) {
            self.found.push(Handover {
                function,
                thread: wake.by,
                finished,
                began: during.start,
                wake,
            });
        }
    }
}

impl Visitor<'_> for HandoverFinder<'_> {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        if call.depth > 0 {
            return;
        }
        self.take_wakes_before(call.start);
        let is_pending = call.is_tail_exit && call.poll().is_some();
        let finished = (!is_pending).then(|| Work::of(call));
        if call.cut.is_some() || finished.is_some_and(|work| self.spawned.contains(&work)) {
            return;
        }
        if let Some(ends) = &mut self.ends {
            *ends.entry(finished.map(|_| call.function)).or_default() += 1;
        }
        let began =
            call.poll().filter(|_| !is_pending).map_or(call.start, |(task, _)| task.started);
        self.latest = Some(Ended { function: call.function, finished, during: began..call.end });
    }
}

/// Walks a thread that polls.
struct WaiterFinder<'a> {
    source: usize,
    /// The time of the wake before each of these polls.
    wanted: &'a HashMap<PollKey, u64>,
    /// For each open poll, how many callees it has left pending, and where the latest one waits.
    open: Vec<(u32, Option<Waiter>)>,
    found: &'a mut Vec<(PollKey, Waiter)>,
}

impl Visitor<'_> for WaiterFinder<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        self.open.extend(entry.poll().map(|_| (0, None)));
    }

    #[inline(always)]
    fn enter_hidden(&mut self, entry: &Entry<'_>) {
        self.enter(entry);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        let Some((task, number)) = call.poll() else { return };
        let Some((pending, callee)) = self.open.pop().filter(|_| call.is_tail_exit) else { return };
        // Of callees that are pending together, the log does not say which one a wake was for.
        let (parent, is_in_scope) = match callee.filter(|_| pending == 1) {
            Some(callee) => (callee.parent, callee.is_in_scope),
            None => (
                Parent { has_awaited: true, ..Parent::of(call) },
                call.stack.frames()[call.depth].is_in_scope,
            ),
        };
        let waiter = Waiter { parent, is_in_scope, poll_start: call.start };
        if let Some(outer) = self.open.last_mut() {
            *outer = (outer.0 + 1, Some(waiter));
        }
        let next = (self.source, task, Argument::next_poll(number));
        if self.wanted.get(&next).is_some_and(|&woken| call.start <= woken) {
            self.found.push((next, waiter));
        }
    }

    #[inline(always)]
    fn exit_hidden(&mut self, call: &Call<'_>) {
        self.exit(call);
    }
}
