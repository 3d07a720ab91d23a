//! Makes an ordinary log of one call: all of the call and of the tasks that it spawned, and as much
//! of the other threads as its causes need.
//!
//! A walk over the recent records learns of tasks and wakes that an earlier part of the same walk
//! needed, and may keep too much. So it is repeated until it learns nothing new, and fits.

mod items;
mod plan;
mod sieve;

use self::plan::Plan;
use self::sieve::Sieve;
use super::notes::LogNotes;
use super::recent::Recent;
use super::worst::{Candidate, Excerpt};
use crate::Error;
use crate::log::Clock;
use crate::walk::LiveLog;

/// Each of the first rounds can follow spawns and wakes one step further.
const LEARNING_ROUNDS: usize = 4;
const MOST_ROUNDS: usize = 8;

/// How long before a call its excerpt begins, in ticks.
pub(super) fn lead(clock: &Clock) -> u64 {
    clock.ticks(plan::LEAD_NANOS)
}

pub(super) fn cut_out(
    candidate: &Candidate,
    live: &mut LiveLog,
    recent: &Recent,
    notes: &LogNotes,
) -> Result<Excerpt, Error> {
    let has_tasks = live.log.functions().iter().any(|function| function.is_async);
    let (mut plan, mut round) = (Plan::new(candidate, live.log.clock()), 0);
    loop {
        round += 1;
        let (start, mut sieve) = (plan.window.start, Sieve::new(&mut plan));
        let end = recent.walk_from(live, start, &mut sieve, Sieve::wants_records_from)?;
        let (threads, spent) = sieve.finish();
        let has_learnt = plan.end_round() && has_tasks && round < LEARNING_ROUNDS;
        if round == MOST_ROUNDS || !(plan.tighten(&spent) || has_learnt) {
            let remarks = plan.remarks(&live.log, &spent);
            let log = items::write(&live.log, notes, &threads, start..end, &remarks);
            return Ok(Excerpt { log, roots: plan.roots(&live.log) });
        }
    }
}
