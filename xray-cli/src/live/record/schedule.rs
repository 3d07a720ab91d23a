//! Shares a few threads between any number of recordings.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Instant;

use super::recording::{Recording, Turn};

/// While this many recordings have yet to take their first step, processes wait in the socket's
/// queue. That keeps memory flat when they come faster than logs can be written.
const MAX_NEW: usize = 64;

#[derive(Default)]
pub struct Schedule {
    state: Mutex<State>,
    has_work: Condvar,
    has_room: Condvar,
}

#[derive(Default)]
struct State {
    /// By the time of the next step, and then by number.
    waiting: BTreeMap<(Instant, u64), Box<Recording>>,
    new: usize,
    is_closed: bool,
}

impl Schedule {
    pub fn add(&self, recording: Recording) {
        let state = self.has_room.wait_while(self.lock(), |it| it.new >= MAX_NEW);
        let mut state = state.expect("nothing panics with the lock");
        state.new += 1;
        state.waiting.insert((Instant::now(), recording.number), Box::new(recording));
        self.has_work.notify_one();
    }

    /// Gives each recording its last turn.
    pub fn close(&self) {
        self.lock().is_closed = true;
        self.has_work.notify_all();
    }

    /// Takes turns until the schedule is closed and empty. `step` gives a recording back, with the
    /// time of its next step, unless it is complete.
    pub fn work(&self, step: impl Fn(Box<Recording>, Turn) -> Option<(Box<Recording>, Instant)>) {
        let mut state = self.lock();
        loop {
            let due = state.waiting.first_key_value().map(|((due, _), _)| *due);
            let wait = due.map(|due| due.saturating_duration_since(Instant::now()));
            state = match wait {
                None if state.is_closed => return,
                None => self.has_work.wait(state).expect("nothing panics with the lock"),
                Some(wait) if !wait.is_zero() && !state.is_closed => {
                    self.has_work.wait_timeout(state, wait).expect("nothing panics with the lock").0
                }
                Some(_) => self.take_turn(state, &step),
            };
        }
    }

    fn take_turn<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        step: impl Fn(Box<Recording>, Turn) -> Option<(Box<Recording>, Instant)>,
    ) -> MutexGuard<'a, State> {
        let (_, recording) = state.waiting.pop_first().expect("one is due");
        if recording.is_new() {
            state.new -= 1;
            self.has_room.notify_one();
        }
        // This step may be long, so another thread takes over the wait for the next.
        if !state.waiting.is_empty() {
            self.has_work.notify_one();
        }
        let turn = Turn { others: state.waiting.len() as u32, is_last: state.is_closed };
        drop(state);
        let next = step(recording, turn);
        let mut state = self.lock();
        state.waiting.extend(next.map(|(recording, due)| ((due, recording.number), recording)));
        state
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics with the lock")
    }
}
