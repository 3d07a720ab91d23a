//! Keeps a call that jumps to another traced function open until that function returns, as it
//! would be without the optimisation.

use std::sync::atomic::Ordering::Relaxed;

use xray_fmt::FunctionId;

use super::producer::Producer;

/// Tail calls can loop for ever without using the stack. Past so many, each ends at its jump.
const LONGEST_CHAIN: usize = 16;

impl Producer {
    /// The innermost call, of `function`, is about to jump to `callee`. Returns whether it stays open.
    pub fn begin_tail_call(
        &mut self,
        function: FunctionId,
        callee: FunctionId,
        stack_pointer: usize,
    ) -> bool {
        let callers = self.calls.frames().iter().rev().skip(1).take(LONGEST_CHAIN);
        let has_room = callers.take_while(|call| call.is_in_tail_call()).count() < LONGEST_CHAIN;
        let call = self.innermost_of(function).filter(|_| has_room && self.is_patched(callee));
        let Some(call) = call else { return false };
        call.mark_in_tail_call();
        // A visit to another stack has made the call forget this.
        call.stack_pointer.store(stack_pointer as u64, Relaxed);
        true
    }

    /// The function of the innermost call, if that has jumped away with this stack pointer.
    #[inline]
    pub fn tail_caller(&self, stack_pointer: usize) -> Option<FunctionId> {
        let call = self.calls.innermost();
        let has_jumped = call.is_in_tail_call() && !call.is_stale();
        call.function()
            .filter(|_| has_jumped && call.stack_pointer.load(Relaxed) == stack_pointer as u64)
    }

    /// Records the start of a call that the [`Producer::tail_caller`] has jumped to. Its exit goes to
    /// Rust, which must end that caller too.
    pub fn enter_by_jump(&mut self, function: FunctionId, stack_pointer: usize) {
        self.enter(function, &[], stack_pointer);
        self.calls.innermost().watch();
    }
}
