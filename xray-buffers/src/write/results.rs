//! Notes how calls end. Each note keeps its call from being dropped by a threshold.

use std::sync::atomic::Ordering::Relaxed;

use xray_fmt::{FunctionId, Note, ResultKind};

use super::chain::NOTE_WORDS;
use super::polls::link_in;
use super::producer::Producer;
use crate::arena::layout::Frame;

impl Producer {
    /// The most bytes in the text of a result, which must fit in a note.
    pub const MAX_RESULT_SIZE: usize = 200;

    /// Follows an entry of `function` on a panicking thread. Such a call is in a destructor or in
    /// the panic hook, and that panic does not end it.
    #[cold]
    pub fn entered_in_panic(&mut self, function: FunctionId) {
        self.innermost_of(function).inspect(|call| call.mark_begun_in_panic());
    }

    /// Comes before an exit of `function` on a panicking thread.
    #[cold]
    pub fn exiting_in_panic(&mut self, function: FunctionId) {
        if self.innermost_of(function).is_some_and(|call| !call.began_in_panic()) {
            self.result(function, ResultKind::Panic, "");
        }
    }

    /// The thread begins to unwind. That passes none of the compiler's sleds, so the calls that it
    /// leaves are found only at later records, and then end as panicked.
    pub fn begin_unwinding(&mut self) {
        self.unwinding_since = Some(self.chain.now().ticks);
    }

    /// Follows a record on a thread that is not panicking.
    #[inline(always)]
    pub fn end_unwinding(&mut self) {
        self.unwinding_since = None;
    }

    /// Notes how the innermost call, which is of `function`, is about to end. A mere value is left
    /// out if a threshold is going to drop the call.
    pub fn result(&mut self, function: FunctionId, kind: ResultKind, text: &str) {
        let Some(call) = self.innermost_of(function) else { return };
        if kind == ResultKind::Value && self.chain.is_uncommitted(call) {
            let link = link_in(self.chain.arguments_of(call));
            let started = link.map_or(call.entered.load(Relaxed), |link| link.started);
            if self.is_short(started, self.chain.now()) {
                return;
            }
        }
        let text = &text[..text.floor_char_boundary(Self::MAX_RESULT_SIZE + '…'.len_utf8())];
        let (_, now) = self.prepare(NOTE_WORDS);
        self.noted(now, Note::Result { kind, text }, &[]);
    }

    /// The innermost call, if the next exit of `function` will end it.
    pub(super) fn innermost_of(&self, function: FunctionId) -> Option<&Frame> {
        let call = self.calls.innermost();
        let is_current = self.too_deep == 0 && self.is_patched(function) && !call.is_stale();
        (is_current && call.function() == Some(function)).then_some(call)
    }
}
