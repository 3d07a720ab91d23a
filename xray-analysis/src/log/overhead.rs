//! What the recorder's own work did to a log's times and counts.

/// Sums of the notes in one file. Times are on the file's own clock.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Overhead {
    /// The time for which the tracer held threads.
    pub(crate) stalled: u64,
    /// The calls that a threshold dropped.
    pub(crate) short_calls: u64,
    /// The greatest threshold that dropped any.
    pub(crate) threshold: u64,
}

impl Overhead {
    pub(super) fn add(&mut self, other: Self) {
        self.stalled = self.stalled.saturating_add(other.stalled);
        self.short_calls = self.short_calls.saturating_add(other.short_calls);
        self.threshold = self.threshold.max(other.threshold);
    }
}
