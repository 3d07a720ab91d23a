//! A thread's stack of open calls, which outlives the records of their entries.
//!
//! It begins in the arena. Deep recursion moves it to pages of its own.

use std::sync::atomic::Ordering::Relaxed;

use xray_fmt::FunctionId;

use crate::arena::layout::{Frame, MAX_DEPTH};
use crate::os::PageVec;

#[repr(C)]
pub(crate) struct OpenCalls {
    /// The innermost call, or `floor`.
    pub top: *const Frame,
    /// The last frame that there is room for.
    pub last: *const Frame,
    /// A frame under the outermost call. It matches no exit, and is never abandoned.
    floor: *const Frame,
    deep: PageVec<Frame>,
}

impl OpenCalls {
    /// # Safety
    ///
    /// `frames` must outlive the result, and not be empty.
    pub unsafe fn new(frames: &[Frame]) -> Self {
        frames[0].key.store(0, Relaxed);
        frames[0].stack_pointer.store(u64::MAX, Relaxed);
        let (floor, last) = (frames.as_ptr(), frames.as_ptr_range().end.wrapping_sub(1));
        Self { top: floor, last, floor, deep: PageVec::default() }
    }

    /// From the outermost call to the innermost.
    #[inline(always)]
    pub fn frames(&self) -> &[Frame] {
        // SAFETY: `floor..=top` lies in the frames given to `new` or in `deep`, and both are alive.
        unsafe {
            std::slice::from_raw_parts(self.floor.add(1), self.top.offset_from_unsigned(self.floor))
        }
    }

    /// Makes room for one more call, unless there are [`MAX_DEPTH`] or there is no more memory.
    #[inline(always)]
    pub fn reserve(&mut self) -> bool {
        self.top != self.last || self.deepen()
    }

    #[cold]
    fn deepen(&mut self) -> bool {
        let (depth, was_in_arena) = (self.frames().len(), self.deep.is_empty());
        while self.deep.len() <= (2 * depth).min(MAX_DEPTH)
            && self.deep.push(Frame::default()).is_ok()
        {}
        if self.deep.len() <= depth {
            self.deep.truncate(0);
            return false;
        }
        let floor = self.deep.as_mut_ptr();
        // SAFETY: `deep` has more than `depth` frames, and only this thread writes the old ones.
        unsafe {
            if was_in_arena {
                floor.copy_from_nonoverlapping(self.floor, depth + 1);
            }
            (self.floor, self.top) = (floor, floor.add(depth));
            self.last = floor.add(self.deep.len() - 1);
        }
        self.top != self.last
    }

    /// Adds a call for which [`OpenCalls::reserve`] has made room.
    #[inline(always)]
    pub fn push(&mut self, function: FunctionId, entered: u64, position: u64, stack_pointer: u64) {
        assert!(self.top != self.last);
        // SAFETY: `top` is before `last`, so the next frame is in bounds.
        let frame = unsafe {
            self.top = self.top.add(1);
            &*self.top
        };
        frame.key.store(function.get(), Relaxed);
        frame.position.store(position as u32, Relaxed);
        frame.entered.store(entered, Relaxed);
        frame.stack_pointer.store(stack_pointer, Relaxed);
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        if self.top != self.floor {
            self.top = self.top.wrapping_sub(1);
        }
    }

    /// Whether an exit of `function` ends the innermost call, with nothing else to be done.
    #[inline(always)]
    pub fn is_plain_exit(&self, function: FunctionId) -> bool {
        self.innermost().key.load(Relaxed) == function.get()
    }

    /// The innermost call, or the floor.
    #[inline(always)]
    pub fn innermost(&self) -> &Frame {
        // SAFETY: `top` is always a live frame; see `frames`.
        unsafe { &*self.top }
    }

    /// The number of calls outside the innermost one of `function` that an exit can end.
    pub fn find(&self, function: FunctionId) -> Option<usize> {
        self.frames()
            .iter()
            .rposition(|frame| !frame.is_stale() && frame.function() == Some(function))
    }

    /// Marks the calls whose functions were `toggled`. One that has open calls inside it must
    /// stay until they end, so their exits are watched.
    pub fn mark_stale(&self, toggled: impl Fn(FunctionId) -> bool) {
        // A tail call ends only with its callee's exit, so it is stale with that callee, or without one.
        let mut is_callee_stale = true;
        for frame in self.frames().iter().rev() {
            if frame.function().is_some_and(&toggled) || frame.is_in_tail_call() && is_callee_stale
            {
                frame.mark_stale();
            }
            is_callee_stale = frame.is_stale();
        }
        let inside_stale = self.frames().array_windows().filter(|[caller, _]| caller.is_stale());
        inside_stale.for_each(|[_, callee]| callee.watch());
    }
}
