//! A thread's stack of open calls, which outlives the records of their entries.
//!
//! It begins in the arena. Deep recursion moves it, once, to a mapping of its own.

use std::sync::atomic::Ordering::Relaxed;

use memmap2::{MmapMut, MmapOptions};
use xray_fmt::FunctionId;

use crate::arena::layout::{Frame, MAX_DEPTH, Stack};

/// The function was unpatched during the call, so its exit may have been missed.
const STALE: u32 = 1 << 31;
/// There is more to do at its exit than the fast path does.
const WATCHED: u32 = 1 << 30;

#[repr(C)]
pub(crate) struct OpenCalls {
    /// The innermost call, or `floor`.
    pub top: *const Frame,
    /// The last frame that there is room for.
    pub last: *const Frame,
    /// A zero frame under the outermost call.
    floor: *const Frame,
    deep: Option<MmapMut>,
}

impl OpenCalls {
    /// # Safety
    ///
    /// `stack` must outlive the result.
    pub unsafe fn new(stack: &Stack) -> Self {
        let frames = stack.0.as_ptr_range();
        Self {
            top: frames.start,
            last: frames.end.wrapping_sub(1),
            floor: frames.start,
            deep: None,
        }
    }

    /// From the outermost call to the innermost.
    #[inline(always)]
    pub fn frames(&self) -> &[Frame] {
        // SAFETY: `floor..=top` lies in the stack given to `new` or in `deep`, and both are alive.
        unsafe {
            std::slice::from_raw_parts(self.floor.add(1), self.top.offset_from_unsigned(self.floor))
        }
    }

    /// Makes room for one more call, unless there are [`MAX_DEPTH`].
    #[inline(always)]
    pub fn reserve(&mut self) -> bool {
        self.top != self.last || self.deepen()
    }

    #[cold]
    fn deepen(&mut self) -> bool {
        if self.deep.is_some() {
            return false;
        }
        let size = (MAX_DEPTH + 1) * size_of::<Frame>();
        let Ok(mut deep) = MmapOptions::new().len(size).no_reserve_swap().map_anon() else {
            return false;
        };
        let (floor, depth) = (deep.as_mut_ptr().cast::<Frame>(), self.frames().len());
        // SAFETY: the new mapping has room for the floor and `MAX_DEPTH` frames, and is zeroed.
        // Only this thread writes the old frames.
        unsafe {
            floor.add(1).copy_from_nonoverlapping(self.frames().as_ptr(), depth);
            *self =
                Self { top: floor.add(depth), last: floor.add(MAX_DEPTH), floor, deep: Some(deep) };
        }
        true
    }

    /// Adds a call for which [`OpenCalls::reserve`] has made room.
    #[inline(always)]
    pub fn push(&mut self, function: FunctionId, entered: u64, position: u64) {
        assert!(self.top != self.last);
        // SAFETY: `top` is before `last`, so the next frame is in bounds.
        let frame = unsafe {
            self.top = self.top.add(1);
            &*self.top
        };
        frame.key.store(function.get(), Relaxed);
        frame.position.store(position as u32, Relaxed);
        frame.entered.store(entered, Relaxed);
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

    /// The innermost call, or the zero frame.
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
        let mut inside_stale = false;
        for frame in self.frames() {
            if frame.function().is_some_and(&toggled) {
                frame.flag(STALE);
            } else if inside_stale {
                frame.watch();
            }
            inside_stale = frame.is_stale();
        }
    }
}

impl Frame {
    pub fn function(&self) -> Option<FunctionId> {
        FunctionId::new(self.key.load(Relaxed) & !(STALE | WATCHED))
    }

    pub fn is_stale(&self) -> bool {
        self.key.load(Relaxed) & STALE != 0
    }

    pub fn is_watched(&self) -> bool {
        self.key.load(Relaxed) & WATCHED != 0
    }

    /// Sends every exit to the slow path while this call is the innermost.
    pub fn watch(&self) {
        self.flag(WATCHED);
    }

    fn flag(&self, flag: u32) {
        self.key.store(self.key.load(Relaxed) | flag, Relaxed);
    }
}
