//! Tells which functions the budget dropped, and when.

use foldhash::HashSet;

use super::text::{Count, clip};
use crate::log::{BudgetDrop, Log};
use crate::walk::View;

/// The notice names this many functions, each in this many bytes.
const NAMED: usize = 3;
const LONGEST_NAME: usize = 44;

impl View<'_> {
    /// A sentence on the functions that the budget dropped in this view, if it dropped any. It first
    /// names those that the filter chooses.
    pub(super) fn budget_notice(&self) -> Option<String> {
        let (log, mut drops, mut seen) = (self.log(), self.budget_drops(), HashSet::default());
        let from = drops.iter().map(|drop| drop.from).min()?;
        let until = drops.iter().try_fold(0, |last, drop| Some(drop.until?.max(last)));
        drops.sort_by_key(|drop| (!self.chooses(drop.function), drop.from));
        drops.retain(|drop| seen.insert(drop.function));
        let name = |drop: &BudgetDrop| clip(log.function_label(drop.function), LONGEST_NAME);
        let mut names = Vec::from_iter(drops.iter().take(NAMED).map(name)).join(", ");
        if drops.len() > NAMED {
            names += &format!(" and {} more", Count((drops.len() - NAMED) as u64, ""));
        }
        let [from, until] = log.drop_labels(from, until);
        Some(format!(
            "the budget dropped {names} between {from} and {until} (see `xray info`); the time of the \
             missing calls is with their callers; to keep one, record with --function '*, NAME' \
             or --budget off"
        ))
    }
}

impl Log {
    /// The two ends of a stretch for which functions were dropped.
    pub(super) fn drop_labels(&self, from: u64, until: Option<u64>) -> [String; 2] {
        let from = (from > self.clock().start).then(|| self.time_label(from));
        let until = until.map(|until| self.time_label(until));
        [from.unwrap_or_else(|| "the start".into()), until.unwrap_or_else(|| "the end".into())]
    }
}
