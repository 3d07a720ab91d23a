//! Random logs, each with the calls that it was made from.

#![allow(dead_code, reason = "the tests of two crates share this, and each uses a part")]

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use xray_fmt::{Action, Argument};

use crate::builder::Builder;

pub const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const THREADS: usize = 3;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Enter(usize, Option<u64>),
    Exit(Action),
    Event(u8),
    Switch(usize),
}

/// A call as it was made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Made {
    pub thread: u32,
    /// Its callers' names and its own.
    pub stack: Vec<&'static str>,
    pub start: u64,
    pub end: u64,
    pub self_time: u64,
    pub argument: Option<u64>,
    /// It, or a call around it, has the argument 1.
    pub is_in_request: bool,
    /// The buffers of its entry and exit, and the size of the latter up to the end of the exit.
    pub buffers: (usize, usize, usize),
}

impl Made {
    pub fn name(&self) -> &'static str {
        self.stack.last().unwrap()
    }

    pub fn duration(&self) -> u64 {
        self.end - self.start
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    pub bytes: Vec<u8>,
    /// Where each buffer's records start, after its extents.
    pub buffer_offsets: Vec<usize>,
    pub calls: Vec<Made>,
    pub events: usize,
}

/// One of our logs with balanced calls, on threads that take turns to write buffers.
pub fn models() -> impl Strategy<Value = Model> {
    let step = prop_oneof![
        9 => (0..NAMES.len(), prop::option::weighted(0.2, 0..3_u64)).prop_map(|(name, argument)| Step::Enter(name, argument)),
        8 => Just(Step::Exit(Action::Exit)),
        2 => Just(Step::Exit(Action::TailExit)),
        1 => (b'a'..b'd').prop_map(Step::Event),
        2 => (0..THREADS).prop_map(Step::Switch),
    ];
    let delta =
        prop_oneof![2 => Just(0), 40 => 1..50_u64, 4 => 1..100_000_u64, 1 => 1..1_u64 << 34];
    prop::collection::vec((step, delta), 1..300).prop_map(|steps| build(&steps))
}

fn build(steps: &[(Step, u64)]) -> Model {
    let mut log = Builder::ours(&NAMES);
    (1..=THREADS as u32).for_each(|thread| _ = log.thread(thread, "worker"));
    let (mut thread, mut time, mut events) = (THREADS - 1, 1000, 0);
    let (mut open, mut calls) = (vec![Vec::<Made>::new(); THREADS], Vec::new());
    let opening = [(Step::Enter(0, None), 1), (Step::Exit(Action::Exit), 1)];
    let exits = std::iter::repeat_n((Step::Exit(Action::Exit), 1), steps.len());
    let closing = (0..THREADS)
        .flat_map(|thread| [(Step::Switch(thread), 0)].into_iter().chain(exits.clone()));
    for (step, delta) in opening.into_iter().chain(steps.iter().copied()).chain(closing) {
        time += delta;
        match step {
            Step::Switch(next) => {
                thread = next;
                log.buffer(thread as u32 + 1, time);
            }
            Step::Event(letter) => {
                events += 1;
                log.event(time, [letter]);
            }
            Step::Enter(name, argument) => {
                match argument {
                    Some(value) => log.enter_with(time, NAMES[name], &[Argument::Unsigned(value)]),
                    None => log.enter(time, NAMES[name]),
                };
                let caller = open[thread].last();
                let call = Made {
                    thread: thread as u32 + 1,
                    stack: [caller.map_or(&[][..], |caller| &caller.stack), &[NAMES[name]]]
                        .concat(),
                    start: time,
                    end: 0,
                    self_time: 0,
                    argument,
                    is_in_request: argument == Some(1)
                        || caller.is_some_and(|caller| caller.is_in_request),
                    buffers: (log.buffers.len() - 1, 0, 0),
                };
                open[thread].push(call);
            }
            Step::Exit(action) => {
                let Some(mut call) = open[thread].pop() else { continue };
                log.function(time, action, call.name());
                call.end = time;
                call.self_time = call.self_time.wrapping_add(call.duration());
                call.buffers =
                    (call.buffers.0, log.buffers.len() - 1, log.buffers.last().unwrap().len());
                if let Some(caller) = open[thread].last_mut() {
                    caller.self_time = caller.self_time.wrapping_sub(call.duration());
                }
                calls.push(call);
            }
        }
    }
    let bytes = log.bytes();
    let mut offset = 32;
    let buffer_offsets = log.buffers.iter().map(|buffer| {
        offset += 16 + buffer.len();
        offset - buffer.len()
    });
    Model { bytes, buffer_offsets: buffer_offsets.collect(), calls, events }
}
