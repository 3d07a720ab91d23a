//! The stretches for which a recorder's budget dropped functions, so that the log lacks their calls.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use xray_fmt::{FunctionId, Note};

use super::functions::FunctionIndex;

/// A stretch for which the budget unpatched a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BudgetDrop {
    /// The function.
    pub function: FunctionIndex,
    /// The index of its log in [`crate::Log::sources`].
    pub source: usize,
    /// When it began, which can be before the log did.
    pub from: u64,
    /// When it ended, unless it lasted to the end of the log.
    pub until: Option<u64>,
}

impl BudgetDrop {
    pub(crate) fn overlaps(&self, during: &RangeInclusive<u64>) -> bool {
        self.from <= *during.end() && self.until.is_none_or(|until| until > *during.start())
    }
}

/// The drops among the `notes` of one log that overlap the time that it has `kept`, by function and
/// then by time, on its own clock.
pub(super) fn budget_drops(
    notes: &[&[u8]],
    source: usize,
    kept: &RangeInclusive<u64>,
    index_of: impl Fn(FunctionId) -> Option<FunctionIndex>,
) -> Vec<BudgetDrop> {
    let mut latest = BTreeMap::new();
    for note in notes {
        if let Ok(Note::Dropped { function, from, until }) = Note::parse(note)
            && let Some(function) = index_of(function)
        {
            latest.insert((function, from), BudgetDrop { function, source, from, until });
        }
    }
    latest.into_values().filter(|drop| drop.overlaps(kept)).collect()
}
