//! Moves a walk past calls that nobody wants to see, several times faster than showing them.
//!
//! This is what lets all cores share one busy thread: a skim finds the exact state of the walk at
//! the places where the others start. It follows only entries and the exits that match them, with
//! no branch on which of the two a record is, and leaves all else to the walk.

use std::hint::select_unpredictable;

use xray_fmt::{FunctionId, Record};

use super::Walk;
use crate::{Error, View, Visitor};

/// A call that began during the skim.
#[derive(Clone, Copy, Default)]
struct Open {
    id: Option<FunctionId>,
    start: u64,
    /// Calls that began before it during the skim.
    number: u64,
    callee_time: u64,
}

/// Level 0 stands for the walk's innermost call. A `u8` indexes this with no bounds check.
pub(super) struct Levels([Open; 256]);

impl Levels {
    pub(super) fn new() -> Self {
        Self([Open::default(); 256])
    }
}

impl<'log> Walk<'log> {
    pub(super) fn skim(
        &mut self,
        Levels(levels): &mut Levels,
        view: &View<'log>,
        visitor: &mut impl Visitor<'log>,
    ) -> Result<(), Error> {
        if self.source.rebase.is_some() {
            return Ok(());
        }
        let bytes = self.cursor.fdr;
        let (mut rest, mut now, mut calls, mut level) = (bytes, self.cursor.time, 0, 0_u8);
        levels[0] = Open::default();
        while let Some((action, id, delta)) = Record::decode_function(rest) {
            let is_entry = action.is_entry();
            let innermost = levels[usize::from(level)];
            let expected = select_unpredictable(is_entry, Some(id), innermost.id);
            if expected != Some(id) || level == u8::MAX {
                break;
            }
            rest = &rest[Record::FUNCTION_SIZE..];
            now = now.wrapping_add(delta.into());
            let ended = select_unpredictable(is_entry, 0, now.wrapping_sub(innermost.start));
            let caller = &mut levels[usize::from(level.wrapping_sub(1))];
            caller.callee_time = caller.callee_time.wrapping_add(ended);
            levels[usize::from(level + 1)] =
                Open { id: Some(id), start: now, number: calls, callee_time: 0 };
            calls += u64::from(is_entry);
            level = level.wrapping_add(select_unpredictable(is_entry, 1, u8::MAX));
        }
        if rest.len() == bytes.len() {
            return Ok(());
        }

        let calls_before = self.calls_begun;
        for (depth, open) in levels[..=level.into()].iter().enumerate() {
            if let Some(id) = open.id {
                let records = 2 * (open.number as usize + 1) - depth;
                self.cursor.fdr = &bytes[records * Record::FUNCTION_SIZE..];
                (self.latest, self.calls_begun) = (open.start, calls_before + open.number);
                self.enter(id, view, visitor)?;
            }
            if let Some(frame) = self.stack.frames.last_mut() {
                frame.callee_time = frame.callee_time.wrapping_add(open.callee_time);
            }
        }
        // The last entry may have taken arguments from `rest`.
        self.cursor.fdr = &rest[rest.len().saturating_sub(self.cursor.fdr.len())..];
        (self.cursor.time, self.latest, self.calls_begun) = (now, now, calls_before + calls);
        Ok(())
    }
}
