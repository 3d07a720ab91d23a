//! The first pass: finds the slowest calls, and counts the calls of each function.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use xray_fmt::{AsyncCall, Cut};

use super::slow_call::{Ending, Rank, Typical};
use crate::Error;
use crate::log::{FunctionIndex, Log, ThreadIndex};
use crate::reports::account::Account;
use crate::reports::stats::DroppedCalls;
use crate::walk::{
    AsyncSpan, Call, Entry, Outcome, PartVisitor, ShortCalls, View, Visitor, call_hash,
};

/// Tells one call from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum CallId {
    /// Its thread, and its number there.
    Plain(ThreadIndex, u64),
    Async(FunctionIndex, AsyncCall),
}

impl CallId {
    /// The id of `entry`, and that of its async call if it is a poll.
    pub(super) fn all_of(entry: &Entry<'_>) -> impl Iterator<Item = Self> + use<> {
        let whole = entry.poll().map(|(call, _)| Self::Async(entry.function, call));
        std::iter::once(Self::Plain(entry.thread, entry.number)).chain(whole)
    }

    /// Breaks ties, so that results do not depend on the number of cores.
    pub(super) fn order(self) -> (u32, u64) {
        match self {
            Self::Plain(thread, number) => (thread.0, number),
            Self::Async(_, call) => (call.origin, call.started),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) score: u64,
    pub(super) id: CallId,
    pub(super) function: FunctionIndex,
    pub(super) thread: Option<ThreadIndex>,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) stalled: u64,
    pub(super) ending: Ending,
    pub(super) span: Option<Box<AsyncSpan>>,
}

impl Candidate {
    pub(super) fn of_call(call: &Call<'_>, log: &Log, score: u64) -> Self {
        let Entry { function, thread, start, number, .. } = **call;
        let (id, end, stalled) =
            (CallId::Plain(thread, number), latest_end(call, log), call.stalled());
        let ending = call.cut.map_or(Ending::Complete, Ending::Cut);
        Self { score, id, function, thread: Some(thread), start, end, stalled, ending, span: None }
    }

    pub(super) fn of_span(span: &AsyncSpan, score: u64) -> Self {
        let ending = match span.outcome {
            Outcome::Cancelled => Ending::Cancelled,
            _ => span.cut().map_or(Ending::Complete, Ending::Cut),
        };
        let &AsyncSpan { function, thread, start, end, id, .. } = span;
        let stalled = (end - start).saturating_sub(span.elapsed());
        let start = start - span.queued();
        let (id, span) = (CallId::Async(function, id), Some(Box::new(span.clone())));
        Self { score, id, function, thread, start, end, stalled, ending, span }
    }

    pub(super) fn duration(&self) -> u64 {
        self.end - self.start - self.stalled
    }

    /// The time that it has in common with a call from `start` to `end`.
    #[inline]
    pub(super) fn overlap(&self, start: u64, end: u64) -> u64 {
        end.min(self.end).saturating_sub(start.max(self.start))
    }
}

/// For each function, the time that is taken off the durations of its calls to rank them.
pub(super) struct Baselines(Vec<u64>);

impl Baselines {
    pub(super) fn of(view: &View<'_>, rank: Rank) -> Result<Self, Error> {
        let account = if rank == Rank::Excess {
            Account::of(&view.unfiltered())?
        } else {
            Account::default()
        };
        Ok(Self::medians(view.log(), &account))
    }

    pub(super) fn medians(log: &Log, account: &Account) -> Self {
        let mut medians = vec![0; log.functions().len()];
        account.rows.iter().for_each(|row| medians[row.function.get()] = row.complete.median);
        Self(medians)
    }

    pub(super) fn excess(&self, call: &Candidate) -> u64 {
        call.duration().saturating_sub(self.0[call.function.get()])
    }
}

pub(super) struct Ranking {
    /// The slowest first.
    pub(super) slowest: Vec<Candidate>,
    /// For each function, its complete calls or polls on the threads in view.
    pub(super) counts: Vec<u64>,
    /// Their calls that a threshold dropped.
    pub(super) dropped: DroppedCalls,
    pub(super) async_samples: AsyncSamples,
}

type AsyncSamples = BTreeMap<FunctionIndex, AsyncSample>;

/// The calls of an async function that are not cut.
#[derive(Default)]
pub(super) struct AsyncSample {
    pub(super) calls: u64,
    /// A deterministic sample: the calls with the smallest hashes.
    pub(super) spans: BTreeMap<u64, AsyncSpan>,
}

impl AsyncSample {
    fn offer(&mut self, span: &AsyncSpan) {
        let hash = call_hash(span.id.origin, span.id.started);
        if self.spans.len() < Typical::SAMPLE as usize
            || self.spans.keys().next_back() > Some(&hash)
        {
            self.spans.insert(hash, span.clone());
        }
        if self.spans.len() > Typical::SAMPLE as usize {
            self.spans.pop_last();
        }
    }
}

fn sample(samples: &mut AsyncSamples, span: &AsyncSpan) {
    if span.cut().is_none() {
        let sample = samples.entry(span.function).or_default();
        sample.calls += 1;
        sample.offer(span);
    }
}

impl Ranking {
    pub(super) fn of(
        view: &View<'_>,
        Baselines(baselines): &Baselines,
        count: usize,
        rank: Rank,
    ) -> Result<Self, Error> {
        let log = view.log();
        let start = || Ranker {
            log,
            rank,
            baselines,
            best: Best::new(count),
            counts: vec![0; baselines.len()],
            counts_polls: view.counts_polls(),
            dropped: DroppedCalls::default(),
        };
        let mut all = start();
        for part in view.visit_in_parallel(start)? {
            part.best.candidates.into_iter().for_each(|candidate| all.best.offer(candidate));
            all.dropped.merge(part.dropped, view);
            all.counts.iter_mut().zip(part.counts).for_each(|(sum, calls)| *sum += calls);
        }

        let rank_each = |(ranker, samples): &mut (Ranker<'_>, AsyncSamples), span: &AsyncSpan| {
            ranker.offer_async(span);
            if !view.is_filtered() {
                sample(samples, span);
            }
        };
        let mut parts = Vec::new();
        for (ranker, samples) in
            view.async_calls_in_parallel(|| (start(), AsyncSamples::new()), rank_each)?
        {
            ranker.best.candidates.into_iter().for_each(|candidate| all.best.offer(candidate));
            parts.push(samples);
        }
        if view.is_filtered() {
            parts = view.unfiltered().async_calls_in_parallel(AsyncSamples::new, sample)?;
        }
        let mut async_samples = AsyncSamples::new();
        for (function, part) in parts.into_iter().flatten() {
            let whole = async_samples.entry(function).or_default();
            whole.calls += part.calls;
            part.spans.values().for_each(|span| whole.offer(span));
        }
        all.best.trim();
        Ok(Self {
            slowest: all.best.candidates,
            counts: all.counts,
            dropped: all.dropped,
            async_samples,
        })
    }
}

/// The end of `call`, or of the log if the call is open there. A thread that is stuck writes no
/// record, so its last one says nothing of how long it was stuck.
#[inline(always)]
pub(super) fn latest_end(call: &Call<'_>, log: &Log) -> u64 {
    if call.cut == Some(Cut::End) && !call.has_exit_record {
        log.end_for(call.thread).max(call.end)
    } else {
        call.end
    }
}

struct Best {
    count: usize,
    candidates: Vec<Candidate>,
    /// No call with a lower score can be among the best.
    least_score: u64,
}

impl Best {
    fn new(count: usize) -> Self {
        Self { count, candidates: Vec::new(), least_score: 0 }
    }

    #[inline(never)]
    fn offer(&mut self, candidate: Candidate) {
        self.candidates.push(candidate);
        if self.candidates.len() / 2 > self.count {
            self.trim();
        }
    }

    fn trim(&mut self) {
        self.candidates.sort_by_key(|slow| (Reverse(slow.score), slow.start, slow.id.order()));
        if let Some(beaten) = self.candidates.get(self.count) {
            self.least_score = beaten.score;
        }
        self.candidates.truncate(self.count);
    }
}

struct Ranker<'a> {
    log: &'a Log,
    rank: Rank,
    baselines: &'a [u64],
    counts_polls: bool,
    best: Best,
    counts: Vec<u64>,
    dropped: DroppedCalls,
}

impl Ranker<'_> {
    fn offer_async(&mut self, span: &AsyncSpan) {
        let score = match self.rank {
            Rank::SelfTime => span.times.own,
            _ => span.since_made().saturating_sub(self.baselines[span.function.get()]),
        };
        if score >= self.best.least_score {
            self.best.offer(Candidate::of_span(span, score));
        }
    }

    #[inline(never)]
    fn consider(&mut self, call: &Call<'_>) {
        let (end, stalled) = (latest_end(call, self.log), call.stalled());
        let score = match self.rank {
            _ if call.poll().is_some() && !self.counts_polls => return,
            Rank::SelfTime => call.times.own,
            _ => (end - call.start - stalled).saturating_sub(self.baselines[call.function.get()]),
        };
        if score >= self.best.least_score {
            self.best.offer(Candidate::of_call(call, self.log, score));
        }
    }
}

impl Visitor<'_> for Ranker<'_> {
    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        self.exit_hidden(call);
        // No score is more than the duration, but for that of an open call.
        if call.duration() >= self.best.least_score || !call.has_exit_record {
            self.consider(call);
        }
    }

    #[inline(always)]
    fn exit_hidden(&mut self, call: &Call<'_>) {
        self.counts[call.function.get()] += u64::from(call.cut.is_none());
    }

    fn short_calls(&mut self, short: &ShortCalls) {
        self.dropped.add(&ShortCalls { are_shown: Some(true), ..*short });
    }
}

impl PartVisitor<'_> for Ranker<'_> {}
