//! Walks a log as it is written. Each thread's walk pauses at the end of a batch of buffers, and
//! resumes in the next. A batch can be walked again for as long as it is held.

use std::sync::Arc;

use foldhash::HashMap;
use xray_fmt::Cut;

use super::pairing::{Rules, Walk};
use super::stack::Stack;
use super::states::StateNotes;
use super::visitor::{Callers, Visitor};
use crate::Error;
use crate::log::growing::NewRun;
use crate::log::{FunctionIndex, Input, Log, Piece, ThreadIndex};

/// A log does not say when a thread ends. Of more threads than this that have no open call, the
/// half that has been silent longest is forgotten, which costs only their names.
const MOST_IDLE_THREADS: usize = 2048;

/// A visitor that is shown the threads by turns.
pub(crate) trait LiveVisitor: for<'log> Visitor<'log> {
    /// A turn of `thread` begins, inside these calls.
    fn resume(&mut self, thread: &LiveThread, open: Callers<'_>);

    /// The turn ends.
    fn pause(&mut self) {}
}

/// A thread, with its walk as it stood between two batches.
#[derive(Clone)]
pub(crate) struct LiveThread {
    /// No other thread of the log has this number.
    pub(crate) serial: u64,
    pub(crate) id: u32,
    pub(crate) name: Arc<str>,
    /// A later thread can have it too.
    pub(crate) index: ThreadIndex,
    walk: PausedWalk,
}

#[derive(Clone, Default)]
struct PausedWalk {
    stack: Stack,
    calls_begun: u64,
    latest: u64,
    cut: Option<(Cut, u32)>,
    is_unknown: bool,
    payload_size: Option<u64>,
    states: StateNotes<'static>,
}

/// Buffers that came together.
pub(crate) struct Batch {
    input: Input,
    turns: Vec<Turn>,
    /// The times of its first and last records.
    pub(crate) start: u64,
    pub(crate) end: u64,
}

/// One thread's records in a batch.
struct Turn {
    /// As it was before them.
    thread: LiveThread,
    pieces: Vec<Piece>,
    ends_thread: bool,
}

/// A log that is being written, and its threads.
pub(crate) struct LiveLog {
    pub(crate) log: Log,
    threads: HashMap<u32, LiveThread>,
    vacant: Vec<ThreadIndex>,
    serials: u64,
}

impl LiveThread {
    /// The time of its latest entry, exit or event.
    pub(crate) fn latest(&self) -> u64 {
        self.walk.latest
    }

    /// The function and the start of its innermost open call.
    pub(crate) fn innermost(&self) -> Option<(FunctionIndex, u64)> {
        self.walk.stack.frames.last().map(|frame| (frame.function, frame.start))
    }

    pub(crate) fn has_open_calls(&self) -> bool {
        !self.walk.stack.frames.is_empty()
    }
}

impl Batch {
    /// About the memory that it takes.
    pub(crate) fn bytes(&self) -> usize {
        let turn = |turn: &Turn| {
            size_of::<Turn>()
                + size_of_val(&*turn.pieces)
                + size_of_val(turn.thread.walk.stack.frames())
        };
        self.input.len() + self.turns.iter().map(turn).sum::<usize>()
    }

    /// The threads that have records in it, as they were before those.
    pub(crate) fn threads(&self) -> impl Iterator<Item = &LiveThread> {
        self.turns.iter().map(|turn| &turn.thread)
    }
}

impl LiveLog {
    /// `log` has the notes that the log begins with.
    pub(crate) fn new(log: Log) -> Self {
        Self { log, threads: HashMap::default(), vacant: Vec::new(), serials: 0 }
    }

    pub(crate) fn threads(&self) -> impl Iterator<Item = &LiveThread> {
        self.threads.values()
    }

    /// Shows `visitor` the next batch, whose `runs` [`Log::scan_batch`] has found.
    pub(crate) fn walk_next(
        &mut self,
        input: Input,
        runs: Vec<NewRun>,
        visitor: &mut impl LiveVisitor,
    ) -> Result<Batch, Error> {
        let spans = runs.iter().filter_map(|run| run.span);
        let (start, end) = spans.fold((u64::MAX, 0), |all, it| (it.0.min(all.0), it.1.max(all.1)));
        let turns = self.turns(runs);
        for turn in &turns {
            let after = self.walk(&input, turn, visitor)?;
            if turn.ends_thread {
                self.vacant.push(after.index);
            } else {
                self.threads.insert(after.id, after);
            }
        }
        self.forget_idle_threads();
        Ok(Batch { input, turns, start, end })
    }

    /// Shows `visitor` an earlier batch again, and gives `after` each thread as it then was.
    pub(crate) fn walk_again(
        &mut self,
        batch: &Batch,
        visitor: &mut impl LiveVisitor,
        mut after: impl FnMut(LiveThread),
    ) -> Result<(), Error> {
        batch
            .turns
            .iter()
            .try_for_each(|turn| self.walk(&batch.input, turn, visitor).map(&mut after))
    }

    /// Shows `visitor` the open calls of `thread` being cut, as at the end of a log.
    pub(crate) fn cut_open_calls(
        &mut self,
        thread: LiveThread,
        visitor: &mut impl LiveVisitor,
    ) -> Result<(), Error> {
        let turn = Turn { thread, pieces: Vec::new(), ends_thread: true };
        self.walk(&Input::from_bytes("", []), &turn, visitor).map(drop)
    }

    /// Ends the log, and cuts the calls that are open.
    pub(crate) fn end(&mut self, visitor: &mut impl LiveVisitor) -> Result<(), Error> {
        let mut threads = std::mem::take(&mut self.threads).into_values();
        threads.try_for_each(|thread| self.cut_open_calls(thread, visitor))
    }

    fn turns(&mut self, runs: Vec<NewRun>) -> Vec<Turn> {
        let (mut turns, mut current) = (Vec::<Turn>::new(), HashMap::<u32, usize>::default());
        let turn = |thread| Turn { thread, pieces: Vec::new(), ends_thread: false };
        for NewRun { thread: id, opens_thread, name, piece, .. } in runs {
            if let Some(known) = self.threads.remove(&id) {
                current.insert(id, turns.len());
                turns.push(turn(known));
            }
            if opens_thread && let Some(earlier) = current.remove(&id) {
                turns[earlier].ends_thread = true;
            }
            let index = *current.entry(id).or_insert(turns.len());
            if index == turns.len() {
                self.serials += 1;
                let unused = self.threads.len() + turns.len();
                let index = self.vacant.pop().unwrap_or(ThreadIndex(unused as u32));
                let (serial, name, walk) = (self.serials, "".into(), PausedWalk::default());
                turns.push(turn(LiveThread { serial, id, name, index, walk }));
            }
            if let Some(name) = name {
                turns[index].thread.name = name.into();
            }
            turns[index].pieces.push(piece);
        }
        turns
    }

    fn walk(
        &mut self,
        input: &Input,
        Turn { thread, pieces, ends_thread }: &Turn,
        visitor: &mut impl LiveVisitor,
    ) -> Result<LiveThread, Error> {
        self.log.load_batch(input, thread.index, pieces);
        let mut after = thread.clone();
        let PausedWalk { stack, calls_begun, latest, cut, is_unknown, payload_size, states } =
            after.walk;
        let mut walk = Walk::new(&self.log, thread.index);
        (walk.stack, walk.calls_begun, walk.latest) = (stack, calls_begun, latest);
        (walk.cut, walk.is_unknown, walk.payload_size) = (cut, is_unknown, payload_size);
        (walk.states, walk.ends_thread) = (states, *ends_thread);
        visitor.resume(thread, walk.open_calls());
        walk.run(&Rules::default(), visitor)?;
        visitor.pause();
        let Walk { stack, calls_begun, latest, cut, is_unknown, payload_size, states, .. } = walk;
        let states = states.without_looks();
        after.walk =
            PausedWalk { stack, calls_begun, latest, cut, is_unknown, payload_size, states };
        Ok(after)
    }

    fn forget_idle_threads(&mut self) {
        if self.threads.len() <= MOST_IDLE_THREADS {
            return;
        }
        let idle = self.threads().filter(|thread| !thread.has_open_calls());
        let mut idle = Vec::from_iter(idle.map(|thread| (thread.latest(), thread.id)));
        if idle.len() > MOST_IDLE_THREADS {
            idle.sort_unstable();
            let oldest =
                idle[..idle.len() / 2].iter().filter_map(|(_, id)| self.threads.remove(id));
            self.vacant.extend(oldest.map(|thread| thread.index));
        }
    }
}
