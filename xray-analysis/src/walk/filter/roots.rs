//! Limits a view to some calls that are known beforehand, as those that a folder has kept are.

use foldhash::HashSet;
use xray_fmt::FunctionId;

use crate::log::{FunctionIndex, Log};
use crate::walk::visitor::Entry;

#[derive(Clone, Debug)]
pub(crate) struct Roots {
    /// For each thread, the index of its log.
    sources: Vec<usize>,
    /// The log, function and start of each call.
    calls: HashSet<(usize, FunctionIndex, u64)>,
    /// The calls inside them are shown too.
    has_insides: bool,
}

impl Roots {
    /// Each call is given by the index of its log, and by its function and start in that log.
    pub(crate) fn new(
        log: &Log,
        calls: impl Iterator<Item = (usize, FunctionId, u64)>,
        has_insides: bool,
    ) -> Self {
        let calls = calls.filter_map(|(index, function, start)| {
            let source = log.sources().get(index)?;
            let function = FunctionIndex(source.function_indexes.get(function));
            Some((index, function, source.shared_time(start)))
        });
        let sources = log.threads().iter().map(|thread| thread.source).collect();
        Self { sources, calls: calls.collect(), has_insides }
    }

    pub(super) fn shows(&self, entry: &Entry<'_>) -> bool {
        let is_root = |entry: Entry<'_>| {
            let start = entry.poll().map_or(entry.start, |(call, _)| call.started);
            self.calls.contains(&(self.sources[entry.thread.get()], entry.function, start))
        };
        is_root(*entry) || self.has_insides && entry.callers().iter().any(is_root)
    }
}
