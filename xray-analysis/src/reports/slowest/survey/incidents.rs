//! Chooses one call for each incident. A slow call makes its callers slow too, and the outermost of
//! them stands for all.

use foldhash::HashMap;
use xray_fmt::Cut;

use super::super::ranking::{CallId, Candidate};
use super::super::slow_call::Ending;
use crate::Error;
use crate::reports::account::Account;
use crate::walk::{Entry, Seeker, View, Visitor};

const MOST_OUTLIERS: usize = 60;
const MOST_UNFINISHED: usize = 4;
/// An outlier is an incident of its own if its excess is under one part in this many of its
/// caller's, as that of a request is in a connection that stayed open for long.
const LEAST_PART: u64 = 64;

/// Why a call is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It outlasted its function's median by this much, which is half of the median or more.
    Outlier(u64),
    /// It is open at the end of the log, and its function has no complete call to compare it with.
    Unfinished,
    /// It is its function's slowest call.
    Slowest,
    Other,
}

/// The incidents among the calls that are `ranked` by excess, the worst first. `usual` has the medians.
pub(super) fn among(
    view: &View<'_>,
    usual: &Account,
    ranked: Vec<Candidate>,
) -> Result<Vec<(Candidate, Standing)>, Error> {
    let called = usual.rows.iter().filter(|row| row.complete.count > 0);
    let medians = HashMap::from_iter(called.map(|row| (row.function, row.complete.median)));
    let (mut outliers, mut unfinished) = (Vec::new(), Vec::new());
    for call in ranked {
        match medians.get(&call.function) {
            Some(&median) if call.score >= (median / 2).max(1) => outliers.push(call),
            None if call.ending == Ending::Cut(Cut::End) => unfinished.push(call),
            _ => {}
        }
    }
    let mut seeker = Seeker::new(view);
    let outliers = outermost(&mut seeker, outliers, MOST_OUTLIERS)?.into_iter();
    let unfinished = outermost(&mut seeker, unfinished, MOST_UNFINISHED)?.into_iter();
    let outliers = outliers.map(|call| (call.clone(), Standing::Outlier(call.score)));
    Ok(outliers.chain(unfinished.map(|call| (call, Standing::Unfinished))).collect())
}

/// The first `most` of `calls` that are not a part of another.
fn outermost(
    seeker: &mut Seeker<'_>,
    calls: Vec<Candidate>,
    most: usize,
) -> Result<Vec<Candidate>, Error> {
    let scores = HashMap::from_iter(calls.iter().map(|call| (call.id, call.score)));
    let mut chosen = Vec::new();
    for call in calls {
        let start = call.span.as_ref().map_or(call.start, |span| span.start);
        let mut search = CallerSearch { call: &call, start, scores: &scores, is_part: None };
        if let Some(thread) = call.thread {
            seeker.visit_from(thread, start, &mut search)?;
        }
        if search.is_part != Some(true) {
            chosen.push(call);
        }
        if chosen.len() == most {
            break;
        }
    }
    Ok(chosen)
}

/// Finds the first entry of a call, and looks among its callers for one that it is a part of.
struct CallerSearch<'a> {
    call: &'a Candidate,
    start: u64,
    scores: &'a HashMap<CallId, u64>,
    is_part: Option<bool>,
}

impl Visitor<'_> for CallerSearch<'_> {
    fn enter(&mut self, entry: &Entry<'_>) {
        if CallId::all_of(entry).any(|id| id == self.call.id) {
            let callers = entry.callers().iter().rev().flat_map(|it| CallId::all_of(&it));
            let mut scores = callers.filter_map(|id| self.scores.get(&id));
            self.is_part = Some(scores.any(|score| score / LEAST_PART <= self.call.score));
        } else if entry.start > self.start {
            self.is_part.get_or_insert(false);
        }
    }

    fn has_enough(&self) -> bool {
        self.is_part.is_some()
    }
}
