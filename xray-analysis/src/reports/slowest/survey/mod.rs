//! The calls that a report keeps out of all in a log, so that each of its figures leads to one.
//!
//! `incidents` chooses the worst outliers, and `exemplars` the slowest call behind each figure. The
//! first of those are explained as `xray slowest` would. `tracks` then reads what their timelines
//! need, and `lanes` and `strip` lay that out.

mod exemplars;
mod incidents;
mod lanes;
mod strip;
mod tracks;

use std::cmp::Reverse;

use foldhash::HashSet;

use self::exemplars::{Exemplar, Exemplars};
pub(crate) use self::exemplars::{Slot, Slots};
pub(crate) use self::incidents::Standing;
pub(crate) use self::lanes::{Lane, Owner, Timeline};
use super::explain;
use super::ranking::{Baselines, Candidate, Ranking};
use super::slow_call::{CallSite, Ending, Rank, SlowCall};
use crate::Error;
use crate::log::{FunctionIndex, ThreadIndex};
use crate::reports::account::Account;
use crate::walk::{CallResult, View};

/// Incidents are sought among this many calls, many of which are inside each other.
const RANKED_CALLS: usize = 4096;
const CHARTED_FUNCTIONS: usize = 24;
/// Besides the incidents, this many calls of each list of exemplars are explained.
const EXPLAINED: usize = 96;
/// The most calls in the timeline of an incident, and in that of another call.
const DRAWN_CALLS: [usize; 2] = [600, 150];

/// The kept calls, and the course of some functions' latency.
pub(crate) struct Survey<'log> {
    /// The incidents come first, and the calls that matter least come last.
    pub(crate) calls: Vec<KeptCall<'log>>,
    pub(crate) slots: Slots,
    pub(crate) charts: Vec<(FunctionIndex, Vec<Slot>)>,
}

pub(crate) struct KeptCall<'log> {
    pub(crate) site: CallSite,
    pub(crate) thread: Option<ThreadIndex>,
    pub(crate) start: u64,
    pub(crate) duration: u64,
    /// The part of its duration before its first poll, which an account leaves out.
    pub(crate) queued: u64,
    pub(crate) ending: Ending,
    pub(crate) result: Option<Box<CallResult>>,
    pub(crate) standing: Standing,
    pub(crate) explanation: Option<Box<(SlowCall<'log>, Timeline<'log>)>>,
}

impl<'log> Survey<'log> {
    /// `account` must be that of `view`.
    pub(crate) fn of(view: &View<'log>, account: &Account) -> Result<Self, Error> {
        let of_all = view.is_filtered().then(|| Account::of(&view.unfiltered())).transpose()?;
        Self::beside(view, account, of_all.as_ref().unwrap_or(account))
    }

    /// The same, if the functions' medians are those in `usual`.
    pub(crate) fn beside(
        view: &View<'log>,
        account: &Account,
        usual: &Account,
    ) -> Result<Self, Error> {
        let baselines = Baselines::medians(view.log(), usual);
        let mut ranking = Ranking::of(view, &baselines, RANKED_CALLS, Rank::Excess)?;
        let incidents = incidents::among(view, usual, std::mem::take(&mut ranking.slowest))?;

        let mut by_cost = Vec::from_iter(&account.rows);
        by_cost.sort_by_key(|row| Reverse(row.times.total));
        let repeated = by_cost.iter().filter(|row| row.complete.count > 1).map(|row| row.function);
        let of_incidents = incidents.iter().map(|(call, _)| call.function);
        let mut seen = HashSet::default();
        let charted =
            of_incidents.take(CHARTED_FUNCTIONS / 2).chain(repeated).filter(|&it| seen.insert(it));
        let charted = Vec::from_iter(charted.take(CHARTED_FUNCTIONS));
        let Exemplars { slowest, mut notable, mut others, slots, charts } =
            Exemplars::of(view, &by_cost, &charted)?;
        for exemplars in [&mut notable, &mut others] {
            exemplars.sort_by_key(|Exemplar { call, .. }| {
                (Reverse(baselines.excess(call)), call.start, call.id.order())
            });
        }

        let mut seen = HashSet::from_iter(incidents.iter().map(|(call, _)| call.id));
        let (mut explained, mut brief) = (Vec::new(), Vec::new());
        let standings = [Standing::Slowest, Standing::Other, Standing::Other];
        for (exemplars, standing) in [slowest, notable, others].into_iter().zip(standings) {
            let mut new = exemplars.into_iter().filter(|it| seen.insert(it.call.id));
            explained.extend(new.by_ref().take(EXPLAINED).map(|it| (it.call, standing)));
            brief.extend(new.map(|Exemplar { call, site, result }| {
                KeptCall::new(&call, site, result, standing)
            }));
        }

        // Calls that are explained together share a budget, of which the incidents must not go short.
        let mut slow_calls = Vec::new();
        for batch in [&incidents, &explained].into_iter().filter(|batch| !batch.is_empty()) {
            ranking.slowest = batch.iter().map(|(call, _)| call.clone()).collect();
            slow_calls.extend(explain::all(view, &ranking)?);
        }
        let chosen = || incidents.iter().chain(&explained);
        let wanted = chosen().zip(&slow_calls).enumerate().map(|(index, ((call, _), slow))| {
            (call, slow, DRAWN_CALLS[usize::from(index >= incidents.len())])
        });
        let timelines = Timeline::of_all(view, &Vec::from_iter(wanted))?;
        let whole = chosen().zip(slow_calls.into_iter().zip(timelines));
        let whole = whole.map(|((call, standing), (slow, timeline))| {
            let kept = KeptCall::new(call, slow.site.clone(), slow.result.clone(), *standing);
            KeptCall { explanation: Some(Box::new((slow, timeline))), ..kept }
        });
        Ok(Self { calls: whole.chain(brief).collect(), slots, charts })
    }
}

impl KeptCall<'_> {
    fn new(
        call: &Candidate,
        site: CallSite,
        result: Option<Box<CallResult>>,
        standing: Standing,
    ) -> Self {
        let &Candidate { thread, start, ending, .. } = call;
        let (duration, queued) = (call.duration(), call.span.as_ref().map_or(0, |it| it.queued()));
        Self { site, thread, start, duration, queued, ending, result, standing, explanation: None }
    }
}
