//! Checks the hand-over of blocks between threads and readers under every interleaving, with loom.
//!
//! Run with `RUSTFLAGS="--cfg loom" cargo test --release -p xray-buffers --lib`. A block holds two
//! records here. Each is its thread's mark and a rising number, so that a reader can tell one that
//! is stale, torn or another thread's.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::thread;
use xray_fmt::{Action, FunctionId, Record};

use crate::arena::Arena;
use crate::arena::checkpoint::Checkpoint;
use crate::arena::layout::{BLOCK_BYTES, BLOCK_WORDS, BLOCKS, Frame, mode};
use crate::clock::Clock;
use crate::read::pass::Pass;
use crate::read::reader::BlockReader;
use crate::write::chain::Chain;

fn model(test: impl Fn(Arc<Arena>) + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(2), 10_000);
    model.check(move || test(Arc::new(Arena::private(Clock::MONOTONIC, 1).unwrap())));
}

fn join(arena: &Arc<Arena>, mode: u32, capacity: usize, history: usize) -> BlockReader {
    BlockReader::join(
        arena.clone(),
        mode,
        capacity * BLOCK_BYTES,
        history * BLOCK_BYTES,
        Duration::ZERO,
    )
    .unwrap()
}

fn write(chain: &mut Chain, mark: u32, numbers: std::ops::Range<u32>) {
    for delta in numbers {
        assert!(chain.reserve(1, &[]));
        let function = FunctionId::new(mark).unwrap();
        chain.put(&Record::Function { action: Action::Entry, function, delta });
        chain.commit(1);
    }
}

/// The marks and numbers that are in `slot` from position `from` on, and where they end.
fn read(reader: &BlockReader, slot: usize, from: u64) -> (Vec<(u32, u32)>, u64) {
    let (mut pass, mut scratch) = (Pass::new(reader.arena.clone()), [[0; 8]; BLOCK_WORDS]);
    pass.plan(false, &|it| if it == slot { from } else { u64::MAX }).unwrap();
    let mut records = Vec::new();
    while let Some(chunk) = pass.next_chunk(slot, &mut scratch) {
        reader.release(slot, chunk.end());
        let block = chunk.opens_block().then(|| Checkpoint::decode(chunk.words).unwrap().1.rest);
        records.extend(block.unwrap_or(chunk.words).iter().map(|word| {
            match Record::decode(word) {
                Ok(Record::Function { function, delta, .. }) => (function.get(), delta),
                other => panic!("read {other:?}"),
            }
        }));
    }
    (records, pass.slots.iter().find(|plan| plan.slot == slot).map_or(0, |plan| plan.mark.position))
}

fn assert_rising(records: &[(u32, u32)], mark: u32) {
    assert!(
        records.iter().all(|it| it.0 == mark) && records.is_sorted_by(|a, b| a < b),
        "{records:?}"
    );
}

/// When all is quiet, each block is held by one chain or by none.
fn assert_no_block_is_lost(arena: &Arena) {
    let holders = arena.parts.block_headers.iter(BLOCKS).map(|header| header.holders.load(Relaxed));
    assert!(holders.clone().all(|holders| holders <= 1));
    assert_eq!(holders.sum::<u32>(), arena.header().blocks_held.load(Relaxed));
}

#[test]
fn a_snapshot_reads_no_block_that_its_thread_is_reusing() {
    model(|arena| {
        let reader = join(&arena, mode::LOSSY, 2, 2);
        let mut chain = Chain::begin(arena.clone()).unwrap();
        write(&mut chain, 1, 0..4);
        let snapshot = thread::spawn(move || (read(&reader, 0, 0).0, reader));
        write(&mut chain, 1, 4..7);
        let (records, _reader) = snapshot.join().unwrap();
        assert_rising(&records, 1);
        assert_no_block_is_lost(&arena);
    });
}

#[test]
fn a_stream_reads_every_record_once_though_the_thread_must_wait_for_it() {
    model(|arena| {
        let reader = join(&arena, mode::LOSSLESS, 2, 0);
        let mut chain = Chain::begin(arena.clone()).unwrap();
        write(&mut chain, 1, 0..4);
        let stream = thread::spawn(move || {
            let first = read(&reader, 0, 0);
            reader.arena.trim();
            (first, reader)
        });
        write(&mut chain, 1, 4..5);
        let ((mut records, position), reader) = stream.join().unwrap();
        records.extend(read(&reader, 0, position).0);
        assert_eq!(records, Vec::from_iter((0..5).map(|number| (1, number))));
        assert_no_block_is_lost(&arena);
    });
}

#[test]
fn a_thread_takes_blocks_from_one_that_is_running_or_ending() {
    model(|arena| {
        let reader = join(&arena, mode::LOSSY, 3, 3);
        let mut first = Chain::begin(arena.clone()).unwrap();
        write(&mut first, 1, 0..6);
        let shared = arena.clone();
        let second = thread::spawn(move || write(&mut Chain::begin(shared).unwrap(), 2, 0..1));
        write(&mut first, 1, 6..7);
        first.end();
        second.join().unwrap();
        let (firsts, seconds): (Vec<_>, Vec<_>) =
            (0..2).flat_map(|slot| read(&reader, slot, 0).0).partition(|it| it.0 == 1);
        assert_rising(&firsts, 1);
        assert_eq!(seconds, [(2, 0)]);
        assert_no_block_is_lost(&arena);
    });
}

#[test]
fn two_readers_pin_and_free_the_same_blocks_while_the_thread_reuses_them() {
    model(|arena| {
        let [first, second] = [(); 2].map(|()| join(&arena, mode::LOSSY, 2, 2));
        let mut chain = Chain::begin(arena.clone()).unwrap();
        write(&mut chain, 1, 0..4);
        // The thread evicts a block that one reader has pinned, while the other reader comes.
        let mut pinned = Pass::new(first.arena.clone());
        pinned.plan(false, &|_| 0).unwrap();
        let snapshot = thread::spawn(move || (read(&second, 0, 0).0, second));
        write(&mut chain, 1, 4..5);
        drop(pinned);
        write(&mut chain, 1, 5..7);
        let (records, _reader) = snapshot.join().unwrap();
        assert_rising(&records, 1);
        assert_no_block_is_lost(&arena);
    });
}

#[test]
fn a_copy_of_uncommitted_entries_never_mixes_those_before_and_after_they_are_taken_back() {
    /// Offers two nested entries with this mark.
    fn offer(chain: &mut Chain, mark: u32) -> [Frame; 2] {
        [(); 2].map(|()| {
            let (frame, function) = (Frame::default(), FunctionId::new(mark).unwrap());
            frame.position.store(chain.position as u32, Relaxed);
            chain.put(&Record::Function { action: Action::Entry, function, delta: 0 });
            chain.offer();
            frame
        })
    }
    model(|arena| {
        let reader = join(&arena, mode::LOSSY, 2, 2);
        let mut chain = Chain::begin(arena.clone()).unwrap();
        chain.slot().threshold.store(1, Relaxed);
        let frames = offer(&mut chain, 1);
        let snapshot = thread::spawn(move || {
            let mut pass = Pass::new(reader.arena.clone());
            pass.plan(true, &|_| 0).unwrap();
            (pass.uncommitted(&pass.slots[0]).words.to_vec(), reader)
        });
        assert!(frames.iter().rev().all(|frame| chain.take_back(frame)));
        offer(&mut chain, 2);
        let (words, _reader) = snapshot.join().unwrap();
        assert!(words.windows(2).all(|pair| pair[0] == pair[1]), "{words:?}");
    });
}
