//! The trampolines write the same records as the Rust that they stand in for.

use std::arch::asm;
use std::fmt::Display;
use std::io;
use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use xray_buffers::{Arena, Catalog, Clock, FlightReader, Sink, Timestamp, offsets};
use xray_fmt::{Action, Filter, Moment, Note, Record};

use super::trampoline::{self, thread_pointer};
use crate::control::{Claim, Owner, with_controller};
use crate::probe::{self, GATE, State, hooks};

/// Far longer than a thread waits for its turn on a busy machine, and short enough to be a delta.
const JUMP: Duration = Duration::from_millis(400);

/// Tracing is global to the process, so tests take turns. This also links functions 1 to 3.
pub(super) fn turn_to_trace() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    #[crate::xray(crate = crate)]
    mod functions {
        pub fn first() {}
        pub fn second() {}
        pub fn third() {}
    }
    std::hint::black_box([functions::first as fn(), functions::second, functions::third]);
    crate::sync::lock(&TURN)
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Enter(u32),
    /// Of the innermost call, if there is one.
    Exit,
    /// Of any function, open or not.
    StrayExit(u32),
    Event,
    /// The thread's clock moves on by [`JUMP`].
    Jump,
}

/// An entry or exit of a function, or `None` for an event, with the number of jumps before it.
type Listed = (Option<(Action, u32)>, u64);

/// Lists records in a form that is the same in every run.
#[derive(Default)]
struct Listing {
    records: Vec<Listed>,
    /// By function, the calls that the threshold dropped.
    short: [u64; 4],
    time: u64,
    jumps: u64,
    jump_ticks: u64,
}

impl Sink for Listing {
    fn begin_log(&mut self, _: u64, _: Moment, _: &Catalog) -> io::Result<()> {
        Ok(())
    }

    fn log_note(&mut self, _: &dyn Display) {}

    fn begin_stretch(&mut self, _: u32, _: Option<&str>, at: Timestamp) {
        self.time = at.ticks;
    }

    fn record(&mut self, record: Record<'_>) {
        let now = record.advance(self.time);
        self.jumps += (now - std::mem::replace(&mut self.time, now)) / self.jump_ticks;
        match record {
            Record::Function { action, function, .. } => {
                self.records.push((Some((action, function.get())), self.jumps));
            }
            Record::CustomEvent { .. } => self.records.push((None, self.jumps)),
            Record::TypedEvent { payload, .. } => {
                if let Ok(Note::Short { counts, .. }) = Note::parse(payload) {
                    Note::short_counts(counts)
                        .for_each(|(id, n)| self.short[id.get() as usize] += n);
                }
            }
            _ => {}
        }
    }

    fn encoded(&mut self, mut records: &[u8]) {
        while let Ok(record) = Record::decode(records) {
            self.record(record);
            records = &records[record.size()..];
        }
    }

    fn note(&mut self, note: &dyn Display) {
        self.record(Record::TypedEvent {
            delta: 0,
            event_type: 0,
            payload: note.to_string().as_bytes(),
        });
    }

    fn end_stretch(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn size(&self) -> u64 {
        0
    }
}

fn state() -> *mut State {
    let address = thread_pointer().wrapping_add(GATE.state_offset.load(Relaxed));
    // SAFETY: that is the thread-local that the trampolines read.
    unsafe { *std::ptr::with_exposed_provenance(address) }
}

/// Records an entry or an exit, by a trampoline or by Rust alone.
fn report(by_trampoline: bool, action: Action, function: u32) {
    let trampoline = if action.is_entry() { trampoline::entry } else { trampoline::exit };
    if by_trampoline {
        // SAFETY: this is what a stub does, and a trampoline changes no register but the flags.
        unsafe {
            asm!("lea rsp, [rsp - 128]; push {:r}; call {}", in(reg) u64::from(function), in(reg) trampoline)
        };
    } else if action.is_entry() {
        probe::entry(function, 0, 0);
    } else {
        probe::exit(function);
    }
}

/// What a snapshot has after `steps`: its records, and its counts of dropped calls.
fn run(
    steps: &[Step],
    clock: Clock,
    threshold: Duration,
    by_trampoline: bool,
) -> (Vec<Listed>, [u64; 4]) {
    let all = with_controller(|controller| Ok(controller.table.all_functions())).unwrap();
    let arena = Arena::private(clock, all.len()).unwrap();
    let claim = Claim::new(Owner::Program, all.into(), Default::default(), Some(arena)).unwrap();
    let filter = Filter { threshold, ..Filter::default() };
    let mut reader = claim.add_reader(|it| FlightReader::join(it, 1 << 20, filter)).unwrap();
    claim.patch().unwrap();
    // These calls all have one stack pointer, as if `longjmp` had left each.
    hooks::SHARES_FRAME.set(None);
    probe::log_bytes(None, b"the thread now has a producer");
    // SAFETY: this is the calling thread's state.
    assert_eq!(unsafe { (*state()).fast_epoch.load(Relaxed) }, GATE.epoch().0);

    let (mut open, jump_ticks) = (Vec::new(), clock.ticks_in(JUMP));
    for &step in steps {
        match step {
            Step::Enter(function) => {
                open.push(function);
                report(by_trampoline, Action::Entry, function);
            }
            Step::Exit => {
                open.pop().into_iter().for_each(|it| report(by_trampoline, Action::Exit, it))
            }
            Step::StrayExit(function) => report(by_trampoline, Action::Exit, function),
            Step::Event => probe::log_bytes(None, b"event"),
            // SAFETY: the producer is initialised, and nothing else is using it.
            Step::Jump => unsafe {
                *state().byte_add(offset_of!(State, producer) + offsets::SKEW).cast::<u64>() +=
                    jump_ticks;
            },
        }
    }
    let mut listing = Listing { jump_ticks, ..Listing::default() };
    let counts = reader.snapshot_into(&claim.catalog, None, &mut listing).unwrap();
    assert_eq!(counts.short_calls, listing.short.iter().sum());
    (listing.records, listing.short)
}

#[test]
fn the_trampolines_and_rust_write_the_same_records_with_each_way_to_read_the_clock() {
    let _turn = turn_to_trace();
    let step = prop_oneof![
        12 => (1..=3_u32).prop_map(Step::Enter),
        12 => Just(Step::Exit),
        2 => Just(Step::Jump),
        1 => Just(Step::Event),
        1 => (1..=3_u32).prop_map(Step::StrayExit),
    ];
    assert!(Clock::counters().count() > 0, "the trampolines need an invariant TSC");
    let compare = |steps: Vec<Step>| {
        for clock in Clock::counters() {
            // A change of blocks keeps short calls, and the two ways need not make it at the same
            // record. So only the runs without a threshold fill several blocks.
            for (threshold, repeats) in [(Duration::ZERO, 40), (JUMP, 1)] {
                let [assembly, rust] =
                    [true, false].map(|way| run(&steps.repeat(repeats), clock, threshold, way));
                prop_assert_eq!(assembly, rust, "{:?}, {:?}", clock, threshold);
            }
        }
        Ok(())
    };
    let seeded = TestRunner::deterministic().new_rng();
    let mut runner = TestRunner::new_with_rng(ProptestConfig::with_cases(48), seeded);
    runner.run(&prop::collection::vec(step, 0..150), compare).unwrap();
}
