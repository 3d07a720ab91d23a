//! What an excerpt is to have, as far as the rounds so far have found.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use xray_fmt::{AsyncCall, Readiness};

use crate::log::{Clock, FunctionIndex, Log};
use crate::summer::worst::{Candidate, Subject};
use crate::sums::{KEPT_FOR, Root};
use crate::walk::Entry;

/// An excerpt begins this long before its call...
pub(super) const LEAD_NANOS: u64 = 1_000_000;
/// ...and goes on for this long after it, in which whoever held it up has ended its own call.
const TAIL_NANOS: u64 = 10_000_000;
/// Bytes for the calls inside the call, for their events, and for all else.
pub(super) const OWN_BYTES: usize = 128 << 10;
pub(super) const EVENT_BYTES: usize = 64 << 10;
pub(super) const OTHER_BYTES: usize = 16 << 10;
/// Other calls of the same function, to compare it with.
const MOST_PEERS: usize = 8;
const MOST_TASKS: usize = 1024;
const MOST_WAKES: usize = 256;

/// What a call has to do with the kept one. Its callees have the same tie.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tie {
    None,
    /// It is another call of the same function.
    Peer,
    /// It is a poll of a task that woke the kept call, or woke such a task.
    Waker,
    /// It is the kept call, or a task that was spawned inside it.
    Own,
}

/// The bytes that a round has wanted to keep.
#[derive(Default)]
pub(super) struct Spent {
    pub(super) own: usize,
    pub(super) events: usize,
    pub(super) other: usize,
}

pub(super) struct Plan<'a> {
    pub(super) call: &'a Candidate,
    pub(super) clock: Clock,
    pub(super) window: Range<u64>,
    /// Shorter calls are left out: inside the kept one, and elsewhere.
    pub(super) own_threshold: u64,
    pub(super) threshold: u64,
    tasks: HashMap<AsyncCall, Tie>,
    spawned: Vec<(FunctionIndex, AsyncCall)>,
    /// Those of `spawned` whose end this round has not met.
    pub(super) unfinished: HashSet<AsyncCall>,
    /// The thread id, start and end of each outermost call or poll whose tie is [`Tie::Own`].
    stretches: BTreeSet<(u32, u64, u64)>,
    /// The thread id and the time of each wake that matters.
    wakes: BTreeSet<(u32, u64)>,
    /// The starts of the peers.
    peers: Vec<u64>,
    has_peers: bool,
    known_before_round: usize,
}

impl<'a> Plan<'a> {
    pub(super) fn new(call: &'a Candidate, clock: &Clock) -> Self {
        let (spawned, unfinished, stretches, wakes, peers) = Default::default();
        let [lead, tail] = [LEAD_NANOS, TAIL_NANOS].map(|nanos| clock.ticks(nanos));
        let window = call.start.saturating_sub(lead)..call.end.saturating_add(tail);
        Self {
            call,
            clock: clock.clone(),
            threshold: (window.end - window.start) / 256,
            window,
            own_threshold: 0,
            tasks: match call.subject {
                Subject::Async(id, _) => HashMap::from_iter([(id, Tie::Own)]),
                Subject::Plain(_) => HashMap::default(),
            },
            spawned,
            unfinished,
            stretches,
            wakes,
            peers,
            has_peers: true,
            known_before_round: 0,
        }
    }

    /// The tie of a call on the thread with this `serial`, apart from that of its callers.
    #[inline]
    pub(super) fn tie(&mut self, entry: &Entry<'_>, serial: u64) -> Tie {
        let is_namesake = entry.function == self.call.function;
        let Some((id, number)) = entry.poll() else {
            return match self.call.subject {
                _ if !is_namesake => Tie::None,
                Subject::Plain(own) if (own, self.call.start) == (serial, entry.start) => Tie::Own,
                _ => self.as_peer(entry.start, true),
            };
        };
        let tie = self.tie_of_task(id);
        let is_spawned = entry.readiness().is_some_and(|it| it.is_new && self.was_running(it));
        if tie != Tie::Own && is_spawned && self.spawned.len() < MOST_TASKS {
            self.tasks.insert(id, Tie::Own);
            self.spawned.push((entry.function, id));
            self.unfinished.insert(id);
            return Tie::Own;
        }
        if is_namesake { tie.max(self.as_peer(id.started, number == 0)) } else { tie }
    }

    pub(super) fn tie_of_task(&self, id: AsyncCall) -> Tie {
        self.tasks.get(&id).copied().unwrap_or(Tie::None)
    }

    fn as_peer(&mut self, start: u64, is_new: bool) -> Tie {
        let has_room = self.has_peers && self.peers.len() < MOST_PEERS;
        if is_new && has_room && self.window.contains(&start) && !self.peers.contains(&start) {
            self.peers.push(start);
        }
        if self.peers.contains(&start) { Tie::Peer } else { Tie::None }
    }

    /// Whether the kept call or one of its tasks was on that thread at that time.
    fn was_running(&self, Readiness { thread, ticks, .. }: Readiness) -> bool {
        let before = self.stretches.range(..=(thread, ticks, u64::MAX)).next_back();
        before.is_some_and(|&(id, _, end)| id == thread && ticks <= end)
    }

    pub(super) fn add_stretch(&mut self, thread: u32, start: u64, end: u64) {
        self.stretches.insert((thread, start, end));
    }

    pub(super) fn add_wake(&mut self, wake: Readiness) {
        if self.wakes.len() < MOST_WAKES {
            self.wakes.insert((wake.thread, wake.ticks));
        }
    }

    /// Whether a wake that matters came from this thread between two times.
    #[inline]
    pub(super) fn has_wake(&self, thread: u32, start: u64, end: u64) -> bool {
        !self.wakes.is_empty() && self.wakes.range((thread, start)..=(thread, end)).next().is_some()
    }

    pub(super) fn add_waker(&mut self, task: AsyncCall) {
        self.tasks.entry(task).or_insert(Tie::Waker);
    }

    /// Returns whether the round has found anything new.
    pub(super) fn end_round(&mut self) -> bool {
        self.unfinished = self.spawned.iter().map(|&(_, id)| id).collect();
        let known = self.tasks.len() + self.stretches.len() + self.wakes.len();
        std::mem::replace(&mut self.known_before_round, known) < known
    }

    /// Raises the thresholds if the round has kept too much, and returns whether it has.
    pub(super) fn tighten(&mut self, spent: &Spent) -> bool {
        if spent.own > OWN_BYTES {
            self.own_threshold = (self.own_threshold * 4).max(self.call.duration / 2048 + 1);
        }
        // Large peers go first. Long calls stay, however many threads are in one.
        let is_reducible = self.has_peers || self.threshold < self.call.duration / 8;
        if spent.other > OTHER_BYTES && is_reducible {
            self.threshold *= if self.has_peers { 1 } else { 4 };
            (self.has_peers, self.peers) = (false, Vec::new());
        }
        spent.own > OWN_BYTES || spent.other > OTHER_BYTES && is_reducible
    }

    /// What the excerpt lacks.
    pub(super) fn remarks(&self, log: &Log, spent: &Spent) -> Vec<String> {
        let micros = |ticks| log.clock().nanos(ticks).div_ceil(1000);
        let (name, around) = (&log.function(self.call.function).name, micros(self.threshold));
        let mut remarks = vec![format!(
            "{KEPT_FOR} {name}; of the calls around that one, most that took under {around} µs are left out"
        )];
        if let inside @ 1.. = micros(self.own_threshold) {
            remarks.push(format!(
                "inside the kept call, those under {inside} µs are left out, and count as their callers' self time"
            ));
        }
        if spent.events > EVENT_BYTES {
            remarks.push("the kept call has more events than these".to_owned());
        }
        remarks
    }

    pub(super) fn roots(&self, log: &Log) -> Vec<Root> {
        let start = match self.call.subject {
            Subject::Async(id, _) => id.started,
            Subject::Plain(_) => self.call.start,
        };
        let tasks = self.spawned.iter().map(|&(function, id)| (function, id.started));
        let root = |(function, start)| Root { function: log.function(function).id.get(), start };
        [(self.call.function, start)].into_iter().chain(tasks).map(root).collect()
    }
}
