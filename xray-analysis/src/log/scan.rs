//! What one reading of a file finds, whatever its format.
//!
//! Every record is decoded once when a log is opened. That finds all damage, functions and threads
//! up front, so that the walks which follow cannot fail on bad bytes and can size their tables.

use std::ops::Range;

use foldhash::HashMap;
use xray_fmt::{Action, Fault, FunctionId};

use super::naming::action_bit;
use super::overhead::Overhead;
use super::threads::{Piece, Thread};
use crate::sparse::SparseTable;

/// Bytes of a log that were skipped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// Where they are. It is empty where a log just stops.
    pub bytes: Range<usize>,
    /// What is wrong at the first of them.
    pub fault: Fault,
}

/// A [`Piece`], with what it takes to find its place among the others.
#[derive(Clone, Debug, Default)]
pub(super) struct Run<'a> {
    pub(super) pid: u32,
    pub(super) thread: u32,
    pub(super) piece: Piece,
    /// It opens a new thread of this name.
    pub(super) opens: Option<&'a str>,
    /// The last name that the thread gives itself in it.
    pub(super) renamed: Option<&'a str>,
    /// The times of its first and last entry, exit or event.
    pub(super) span: Option<(u64, u64)>,
    /// Records are missing before its first entry, exit or event.
    pub(super) opens_with_gap: bool,
    /// The time at which the first gap in it ends.
    pub(super) first_gap_end: Option<u64>,
    pub(super) function_records: u64,
    pub(super) events: u64,
}

impl Run<'_> {
    #[inline]
    pub(super) fn cover(&mut self, time: u64) {
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));
    }
}

#[derive(Debug, Default)]
pub(super) struct Scan<'a> {
    /// The offset at which another log begins, and this one ends.
    pub(super) next_log: Option<usize>,
    /// Those of each thread are in the order in which they were recorded.
    pub(super) runs: Vec<Run<'a>>,
    /// For each function, the set of its [`action_bit`]s.
    pub(super) actions: SparseTable<u8>,
    pub(super) damage: Vec<Damage>,
    /// The payloads of the notes about the whole log.
    pub(super) notes: Vec<&'a [u8]>,
    pub(super) repeated_buffers: u64,
    pub(super) short_buffers: u64,
    pub(super) steps_back: u64,
    pub(super) whole_from: u64,
    pub(super) overhead: Overhead,
    pub(super) entries_with_arguments: u64,
}

impl Scan<'_> {
    #[inline(always)]
    pub(super) fn note_action(&mut self, function: FunctionId, action: Action) {
        self.note_actions(function, action_bit(action));
    }

    #[inline(always)]
    pub(super) fn note_actions(&mut self, function: FunctionId, actions: u8) {
        let known = self.actions.get(function);
        if known | actions != known {
            self.actions.set(function, known | actions);
        }
    }

    pub(super) fn note_next_log(&mut self, offset: Option<usize>) {
        self.next_log = self.next_log.into_iter().chain(offset).min();
    }

    /// The functions that have a record.
    pub(super) fn called(&self) -> impl Iterator<Item = FunctionId> {
        self.actions.keys().filter_map(|id| FunctionId::new(id as u32))
    }

    pub(super) fn skip(&mut self, bytes: Range<usize>, fault: Fault) {
        match self.damage.last_mut() {
            Some(last) if last.bytes.end == bytes.start => last.bytes.end = bytes.end,
            _ => self.damage.push(Damage { bytes, fault }),
        }
    }

    /// Joins the runs into threads, in the order of their first records. `lost` has the offsets,
    /// in rising order, of damage that may have held records of any thread.
    pub(super) fn threads(&self, source: usize, lost: &[usize]) -> Vec<Thread> {
        let mut threads = Vec::<Thread>::new();
        let mut latest = HashMap::default();
        for run in &self.runs {
            let index = latest.entry((run.pid, run.thread)).or_insert(threads.len());
            if run.opens.is_some() {
                *index = threads.len();
            }
            if *index == threads.len() {
                let (id, pid, name) = (run.thread, run.pid, run.opens.unwrap_or_default().into());
                threads.push(Thread {
                    id,
                    pid,
                    name,
                    source,
                    start: u64::MAX,
                    ..Thread::default()
                });
            }
            let thread = &mut threads[*index];
            if let Some((first, last)) = run.span {
                (thread.start, thread.end) = (thread.start.min(first), thread.end.max(last));
            }
            if let Some(name) = run.renamed {
                thread.name = name.to_owned();
            }
            if run.opens.is_some() && run.opens_with_gap {
                (thread.opens_with_gap, thread.covered_from) =
                    (true, run.first_gap_end.unwrap_or(0));
            }
            thread.function_records += run.function_records;
            thread.events += run.events;
            if let Some(before) = thread.pieces.last_mut() {
                let lost_before = |offset| lost.partition_point(|&lost| lost < offset);
                if lost_before(before.range.end) != lost_before(run.piece.range.start) {
                    before.missing_after = Piece::ANY_NUMBER;
                }
            }
            thread.pieces.push(run.piece.clone());
        }
        threads.retain(|thread| thread.start <= thread.end);
        threads.iter_mut().for_each(|it| it.covered_from = it.covered_from.max(it.start));
        threads.sort_by_key(|thread| (thread.start, thread.id));
        threads
    }
}
