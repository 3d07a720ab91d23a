//! The slow paths of the compiler's sleds.
//!
//! Such a sled is at the very edge of a machine function, where the stack pointer points to the
//! return address. So a call has one stack pointer at both ends, and every call inside it has a
//! lower one. That finds the calls which a panic or `longjmp` has left without passing a sled.

use xray_buffers::{Ended, Producer};
use xray_fmt::FunctionId;

use super::dispatch::{check_limit, cut_abandoned, enter, leave};
use super::gate::GATE;
use super::hooks;
use super::thread::with_state;
use crate::config::EntryKind;

pub fn entry(function: u32, stack_pointer: usize) {
    enter(function, &[], |producer, function| {
        if producer.tail_caller(stack_pointer).is_some() {
            return producer.enter_by_jump(function, stack_pointer);
        }
        close_calls_from(producer, stack_pointer);
        producer.enter(function, &[], stack_pointer);
    });
}

pub fn exit(function: u32, stack_pointer: usize) {
    leave(function, EntryKind::Exit, |producer, function| {
        close_calls_from(producer, stack_pointer - 1);
        end_with_tail_callers(producer, function, stack_pointer)
    });
}

/// `function` is about to jump to `destination`. Unless a sled there will say when the callee has
/// returned, the call ends now.
pub fn tail_call(function: u32, stack_pointer: usize, destination: Option<usize>) {
    let callee = destination.zip(hooks::FUNCTION_AT.get()).and_then(|(it, find)| find(it));
    leave(function, EntryKind::TailExit, |producer, function| {
        close_calls_from(producer, stack_pointer - 1);
        if callee.is_some_and(|callee| producer.begin_tail_call(function, callee, stack_pointer)) {
            return None;
        }
        end_with_tail_callers(producer, function, stack_pointer)
    });
}

/// The calling thread is about to unwind.
pub extern "C" fn before_unwinding() {
    if std::thread::panicking() && GATE.epoch().is_open() {
        with_state(|state| state.record(Producer::begin_unwinding));
    }
}

/// Closes the calls whose stack pointer is this one or lower.
fn close_calls_from(producer: &mut Producer, stack_pointer: usize) {
    if producer.innermost_stack_pointer() <= stack_pointer {
        cut_abandoned(producer, stack_pointer, None);
    }
}

fn end_with_tail_callers(
    producer: &mut Producer,
    function: FunctionId,
    stack_pointer: usize,
) -> Option<Ended> {
    let ended = producer.exit(function);
    while let Some(caller) = producer.tail_caller(stack_pointer)
        && let ended @ Some(_) = producer.exit(caller)
    {
        check_limit(producer, caller, ended);
    }
    ended
}
