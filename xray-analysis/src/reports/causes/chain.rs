//! Follows a wait to the thread or task that held it up, and that one's wait in turn.

use std::ops::Range;

use xray_fmt::Readiness;

use super::activity::{Activity, Excerpt, Glance, Scope, Task, is_idle_sleep};
use super::cause::{CauseKind, Holdup};
use super::landmarks::Landmarks;
use super::release::Search;
use super::wait::{Poll, Until, Wait, length, overlap};
use crate::Error;
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::walk::{Seeker, View};

/// The most steps of a chain, and the most times that a lock changes hands in one wait.
const MOST_STEPS: usize = 256;
/// All chains together read at most this many calls, or a quarter of the log if that is more.
const LEAST_BUDGET: u64 = 1 << 23;
/// The most calls that one step reads, and what a step costs besides.
const LONGEST_EXCERPT: u64 = 1 << 21;
const COST_OF_SEEKING: u64 = 16;
/// An executor that slept this long before a wake had no timer overdue.
const LEAST_IDLE_NANOS: u64 = 200_000;
/// The greatest chance that an unrelated task ended just before a wake.
const ACCEPTED_CHANCE: f64 = 0.02;

/// Why a chain was not followed to its end.
enum Stop {
    OverBudget,
    Failed(Error),
}

/// One step of a chain.
struct Step<'log> {
    holdup: Holdup<'log>,
    /// The wait in which it spent most of the time, if there is one.
    next: Option<Wait<'log>>,
}

pub(super) struct Tracer<'a, 'log> {
    log: &'log Log,
    landmarks: &'a Landmarks<'log>,
    seeker: Seeker<'log>,
    /// How many more calls it may read.
    budget: u64,
}

impl<'a, 'log> Tracer<'a, 'log> {
    pub(super) fn new(view: &View<'log>, landmarks: &'a Landmarks<'log>) -> Self {
        let budget = (view.unfiltered().most_calls() / 4).max(LEAST_BUDGET);
        Self { log: view.log(), landmarks, seeker: Seeker::new(view), budget }
    }

    /// See [`super::Cause::holdups`].
    pub(super) fn follow(&mut self, wait: &Wait<'log>) -> Result<Option<Vec<Holdup<'log>>>, Error> {
        let mut chain = Vec::<Holdup<'log>>::new();
        let mut wait = wait.clone();
        // A task that waits in the same function as the one that it woke, and then woke it.
        let mut fellow = None;
        for _ in 0..MOST_STEPS {
            let Step { holdup, next } = match self.step(&wait) {
                Ok(Some(step)) => step,
                Ok(None) => {
                    // It did not queue behind another: it held the lock while a timer or I/O woke it.
                    chain.extend(fellow.filter(|_| self.was_woken_by_executor(&wait)));
                    break;
                }
                Err(Stop::OverBudget) => return Ok(Some(chain).filter(|it| !it.is_empty())),
                Err(Stop::Failed(error)) => return Err(error),
            };
            let is_fellow =
                holdup.kind == CauseKind::Waiting && holdup.function == Some(wait.function);
            fellow = is_fellow.then_some(holdup);
            chain.extend((!is_fellow).then_some(holdup));
            match next.filter(|next| next.during.end < wait.latest_end()) {
                Some(next) => wait = next,
                None => break,
            }
        }
        Ok(Some(chain))
    }

    fn step(&mut self, wait: &Wait<'log>) -> Result<Option<Step<'log>>, Stop> {
        match &wait.until {
            Until::Release { .. } => self.releaser(wait),
            Until::Wake { by, previous } => self.waker(wait, *by, previous.as_ref()),
            Until::Poll => {
                let around = self.glance(wait.thread, wait.during.end)?.open;
                let around = Vec::from_iter(around.into_iter().map(|(number, _)| number));
                let activity = self
                    .read(wait.thread, wait.during.clone(), Scope::Outside(&around), u64::MAX)?
                    .0;
                Ok(traced_step(&activity, wait, None)
                    .filter(|_| activity.idle_in_calls <= wait.length() / 2)
                    .or_else(|| self.untraced_step(&activity, wait, wait.thread)))
            }
        }
    }

    /// Goes back through the threads that had the lock during a sleep, and sums what they did.
    fn releaser(&mut self, wait: &Wait<'log>) -> Result<Option<Step<'log>>, Stop> {
        let search = Search { log: self.log, landmarks: self.landmarks, wait };
        let (mut woken, mut all, mut task) = (wait, Activity::default(), None);
        for _ in (0..MOST_STEPS).take_while(|_| search.is_worthwhile()) {
            self.spend(search.suspects(woken).len() as u64)?;
            let Some(release) = search.release_of(woken) else { break };
            let since = release.own_wait.map_or(wait.during.start, |own| own.during.end);
            let (call, mut held) = (release.call, since..woken.latest_end());
            held.end = held.end.min(call.during.end);
            all.merge(match call.task {
                Some(id) => {
                    task = Some((call.function, id));
                    self.read_task((call.function, id), call.thread, held)?.0
                }
                None => self.read(call.thread, held, Scope::Outside(&[]), u64::MAX)?.0,
            });
            let Some(own_wait) = release.own_wait else { break };
            woken = own_wait;
        }
        Ok(traced_step(&all, wait, task))
    }

    fn waker(
        &mut self,
        wait: &Wait<'log>,
        wake: Readiness,
        previous: Option<&(ThreadIndex, Range<u64>)>,
    ) -> Result<Option<Step<'log>>, Stop> {
        let Some(thread) = self.log.thread_of(wake, wait.thread) else { return Ok(None) };
        let glance = self.glance(thread, wake.ticks)?;
        if let Some((task, _)) = glance.task {
            let activity = self.read_task(task, thread, wait.during.clone())?.0;
            return Ok(traced_step(&activity, wait, Some(task)));
        }

        // An executor fires timers between tasks that have nothing to do with the wait. It is at
        // fault only if one call kept it from them, and it has not slept since.
        let is_executor = self.was_woken_by_executor(wait);
        let loops =
            glance.open.iter().filter(|&&(_, start)| is_executor && start < wait.during.start);
        let loops = Vec::from_iter(loops.map(|&(number, _)| number));
        let least_idle =
            if is_executor { self.log.clock().ticks(LEAST_IDLE_NANOS) } else { wait.length() / 4 };
        let mut activity =
            self.read(thread, wait.during.clone(), Scope::Outside(&loops), least_idle)?.0;
        let busy = wait.during.start.max(activity.idle_until)..wait.during.end;
        let was_busy = length(&busy) > wait.length() / 2;
        if was_busy && busy != wait.during {
            activity = self.read(thread, busy.clone(), Scope::Outside(&loops), u64::MAX)?.0;
        }
        if was_busy
            && activity.idle_in_calls <= wait.length() / 2
            && (!is_executor || activity.longest_call > wait.length() / 2)
            && let Some(step) = traced_step(&activity, wait, None)
        {
            return Ok(Some(step));
        }

        // A task wakes whoever awaits its result just after its last poll.
        if let Some((task, last_poll)) = glance.finished {
            let (activity, polls) = self.read_task(task, thread, wait.during.clone())?;
            let made = polls.first().and_then(|poll| poll.readiness).filter(|it| it.is_new);
            let is_child = made.zip(previous).is_some_and(|(made, (poller, during))| {
                during.contains(&made.ticks) && self.log.thread(*poller).id == made.thread
            });
            let life = overlap(&(task.1.started..last_poll), &wait.during);
            let chance = wake.ticks.saturating_sub(last_poll) as f64
                * self.landmarks.rate(self.log, task.0, life);
            if (is_child || busy.start <= last_poll && chance <= ACCEPTED_CHANCE)
                && let Some(step) = traced_step(&activity, wait, Some(task))
                && (is_child || step.holdup.function != Some(wait.function))
            {
                return Ok(Some(step));
            }
        }
        Ok(self.untraced_step(&activity, wait, thread).filter(|_| was_busy))
    }

    fn was_woken_by_executor(&self, wait: &Wait<'_>) -> bool {
        let Until::Wake { by, .. } = wait.until else { return false };
        self.log.thread_of(by, wait.thread).is_some_and(|thread| {
            let polls = self.landmarks.executors.get(&thread);
            thread == wait.thread || polls.is_some_and(|polls| polls.start < by.ticks)
        })
    }

    /// Blames untraced code on `thread`, if that and not idleness took most of `wait`.
    fn untraced_step(
        &self,
        activity: &Activity<'log>,
        wait: &Wait<'_>,
        thread: ThreadIndex,
    ) -> Option<Step<'log>> {
        let recorded = self.log.thread(thread).start..self.log.thread(thread).end;
        let time = overlap(&recorded, &wait.during).saturating_sub(activity.traced);
        let (kind, system_call) = activity.untraced_state(time);
        let is_known = kind != CauseKind::Unknown && !is_idle_sleep((kind, system_call));
        let holdup =
            Holdup { thread, task: None, task_call: None, function: None, kind, system_call };
        (is_known && time > wait.length() / 2).then_some(Step { holdup, next: None })
    }

    /// What `task` did in `range`, and its polls. The last of those was on `thread`.
    fn read_task(
        &mut self,
        task: Task,
        thread: ThreadIndex,
        range: Range<u64>,
    ) -> Result<(Activity<'log>, Vec<Poll>), Stop> {
        let (log, executors) = (self.log, &self.landmarks.executors);
        self.spend(executors.len() as u64 / COST_OF_SEEKING)?;
        let life = range.start.max(task.1.started)..range.end;
        let is_other = |(&other, polls): (&ThreadIndex, &Range<u64>)| {
            let is_near =
                log.thread(other).source == log.thread(thread).source && overlap(polls, &life) > 0;
            (is_near && other != thread).then_some(other)
        };
        let mut others = Vec::from_iter(executors.iter().filter_map(is_other));
        others.sort_unstable();
        let (mut activity, mut polls) =
            self.read(thread, life.clone(), Scope::Task(task), u64::MAX)?;
        for other in others {
            if polls
                .iter()
                .map(|(poll, _)| usize::from(poll.number))
                .max()
                .is_some_and(|last| last < polls.len())
            {
                break;
            }
            let (more, more_polls) = self.read(other, life.clone(), Scope::Task(task), u64::MAX)?;
            activity.merge(more);
            polls.extend(more_polls);
        }
        polls.retain(|(poll, _)| poll.during.end >= life.start);
        polls.sort_by_key(|(poll, _)| poll.during.start);
        for (index, (poll, resumed)) in polls.iter().enumerate() {
            let previous = polls[..index].last().map(|(previous, _)| previous);
            let since = if poll.number == 0 { range.start } else { life.start };
            poll.waits_before(previous, since, *resumed)
                .for_each(|wait| activity.add_wait(task.0, wait));
        }
        Ok((activity, polls.into_iter().map(|(poll, _)| poll).collect()))
    }

    fn read(
        &mut self,
        thread: ThreadIndex,
        range: Range<u64>,
        scope: Scope<'_>,
        least_idle: u64,
    ) -> Result<(Activity<'log>, Vec<(Poll, FunctionIndex)>), Stop> {
        self.spend(COST_OF_SEEKING)?;
        let (start, allowance) = (range.start, self.budget.min(LONGEST_EXCERPT));
        let mut excerpt = Excerpt::new(self.log, range, scope, least_idle, allowance);
        self.seeker.visit_from(thread, start, &mut excerpt).map_err(Stop::Failed)?;
        self.spend(allowance - excerpt.allowance)?;
        if excerpt.allowance == 0 { Err(Stop::OverBudget) } else { Ok(excerpt.finish()) }
    }

    fn glance(&mut self, thread: ThreadIndex, time: u64) -> Result<Glance<'log>, Stop> {
        self.spend(COST_OF_SEEKING)?;
        let mut glance = Glance::at(self.log, time);
        self.seeker.visit_from(thread, time, &mut glance).map_err(Stop::Failed)?;
        self.spend(glance.calls).map(|()| glance)
    }

    fn spend(&mut self, calls: u64) -> Result<(), Stop> {
        self.budget = self.budget.saturating_sub(calls);
        if self.budget == 0 { Err(Stop::OverBudget) } else { Ok(()) }
    }
}

/// Blames the main function of `activity`, if traced calls took most of `wait`.
fn traced_step<'log>(
    activity: &Activity<'log>,
    wait: &Wait<'_>,
    task: Option<Task>,
) -> Option<Step<'log>> {
    let half = wait.length() / 2;
    let (function, thread, (kind, system_call)) =
        activity.main_function().filter(|_| activity.traced > half)?;
    let (task, task_call) = task.unzip();
    let holdup = Holdup { thread, task, task_call, function: Some(function), kind, system_call };
    Some(Step { holdup, next: activity.longest_wait.clone().filter(|next| next.length() > half) })
}
