//! The calls of the open interval that may yet be kept.

use std::collections::BTreeMap;

use xray_fmt::{Argument, AsyncCall, NoMatch, ResultKind, choose_functions};

use crate::log::{Function, FunctionIndex};
use crate::sums::{Claim, Places, Root};
use crate::walk::CallResult;

/// Up to this many named functions each have all their places. More share as many.
const MOST_NAMED: u32 = 4;

/// Which calls a [`crate::Summer`] keeps whole.
#[derive(Clone, Debug, Default)]
pub struct Keeping {
    /// Patterns for the functions whose slowest calls are kept. With none, those calls of any
    /// function are kept that are furthest beyond its median.
    pub worst: Vec<String>,
    /// How many calls in an interval: of each named function, and of those that failed.
    pub places: u32,
}

pub(super) enum Subject {
    /// It is on the thread with this serial.
    Plain(u64),
    /// The arguments are those of its first poll, which may be gone.
    Async(AsyncCall, Vec<Argument>),
}

pub(super) struct Candidate {
    pub(super) function: FunctionIndex,
    pub(super) subject: Subject,
    /// In ticks. A task begins when its future is made.
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) duration: u64,
    pub(super) excerpt: Option<Excerpt>,
}

/// A log of one call.
pub(super) struct Excerpt {
    pub(super) log: Vec<u8>,
    pub(super) roots: Vec<Root>,
}

pub(super) struct Worst {
    pub(super) places: Places,
    /// For each function, whether it was named. It is empty if none was.
    named: Vec<bool>,
    /// For each function, the duration that a call must reach to be offered.
    floors: Vec<u64>,
    /// By function and whether they failed, the slowest first.
    candidates: BTreeMap<(FunctionIndex, bool), Vec<Candidate>>,
}

impl Worst {
    /// If a pattern matches nothing, it keeps calls as if there were no patterns.
    pub(super) fn new(keeping: &Keeping, functions: &[Function]) -> (Self, Option<NoMatch>) {
        let patterns = keeping.worst.iter().map(String::as_str);
        let (named, mistake) =
            match choose_functions(patterns, functions.iter().map(Function::identity)) {
                Ok(named) if !keeping.worst.is_empty() => (named, None),
                chosen => (Vec::new(), chosen.err()),
            };
        let shares = (named.iter().filter(|it| **it).count() as u32).clamp(1, MOST_NAMED);
        let places = Places { each: keeping.places, slow: keeping.places.saturating_mul(shares) };
        (Self { places, named, floors: Vec::new(), candidates: BTreeMap::new() }, mistake)
    }

    pub(super) fn names(&self, function: FunctionIndex) -> bool {
        self.named.get(function.get()) == Some(&true)
    }

    /// Makes room for this many functions.
    pub(super) fn grow(&mut self, functions: usize) {
        for index in self.floors.len()..functions {
            let is_open = self.named.is_empty() || self.names(FunctionIndex(index as u32));
            self.floors.push(if is_open && self.places.each > 0 { 0 } else { u64::MAX });
        }
    }

    /// Whether a call is worth offering. One that is cut has no median to be beyond.
    #[inline(always)]
    pub(super) fn wants(
        &self,
        function: FunctionIndex,
        duration: u64,
        is_cut: bool,
        result: Option<&CallResult>,
    ) -> bool {
        duration >= self.floors[function.get()] && !(is_cut && self.named.is_empty())
            || result.is_some_and(|it| it.kind != ResultKind::Value)
    }

    /// A failed call competes for both kinds of place.
    #[cold]
    pub(super) fn offer(
        &mut self,
        function: FunctionIndex,
        duration: u64,
        result: Option<&CallResult>,
        candidate: impl Fn() -> Candidate,
    ) {
        let is_slow = duration >= self.floors[function.get()];
        let has_failed = result.is_some_and(|it| it.kind != ResultKind::Value);
        for is_failed in
            [is_slow.then_some(false), has_failed.then_some(true)].into_iter().flatten()
        {
            let rivals = self.candidates.entry((function, is_failed)).or_default();
            let rank = rivals.partition_point(|rival| rival.duration >= duration);
            if rank < self.places.each as usize {
                rivals.insert(rank, candidate());
                rivals.truncate(self.places.each as usize);
            }
            if let Some(last) = rivals.get((self.places.each as usize).wrapping_sub(1))
                && !is_failed
            {
                self.floors[function.get()] = last.duration.saturating_add(1);
            }
        }
    }

    /// Settles the candidates that began before `time` and have no excerpt: those that have a place
    /// now get one from `cut_out`, and the others are dropped. `median` is in ticks.
    pub(super) fn settle_before<E>(
        &mut self,
        time: u64,
        median: impl FnMut(FunctionIndex) -> u64,
        mut cut_out: impl FnMut(&Candidate) -> Result<Excerpt, E>,
    ) -> Result<(), E> {
        let is_due = |it: &Candidate| it.start < time && it.excerpt.is_none();
        if !self.candidates.values().flatten().any(is_due) {
            return Ok(());
        }
        let has_place = self.places.award(&self.claims(median));
        for (candidate, has_place) in self.candidates.values_mut().flatten().zip(has_place) {
            if !has_place {
                candidate.excerpt = None;
            } else if is_due(candidate) {
                candidate.excerpt = Some(cut_out(candidate)?);
            }
        }
        self.candidates.values_mut().for_each(|rivals| rivals.retain(|it| !is_due(it)));
        Ok(())
    }

    /// Ends the interval, and returns its candidates with their claims.
    pub(super) fn take(
        &mut self,
        median: impl FnMut(FunctionIndex) -> u64,
    ) -> impl Iterator<Item = (Claim, Candidate)> {
        let (claims, functions) = (self.claims(median), std::mem::take(&mut self.floors).len());
        self.grow(functions);
        claims.into_iter().zip(std::mem::take(&mut self.candidates).into_values().flatten())
    }

    fn claims(&self, mut median: impl FnMut(FunctionIndex) -> u64) -> Vec<Claim> {
        let mut claims = Vec::new();
        for (&(function, is_failed), rivals) in self.candidates.iter().filter(|it| !it.1.is_empty())
        {
            let median = median(function);
            claims.extend(rivals.iter().map(|&Candidate { duration, .. }| Claim {
                function: function.0,
                is_failed,
                duration,
                excess: duration.saturating_sub(median),
            }));
        }
        claims
    }
}
