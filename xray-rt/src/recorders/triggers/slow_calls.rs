//! Hands a slow call from its own thread to the triggers' thread, with the past that it ended.
//!
//! Busy threads can overwrite the call before the triggers' thread gets a CPU. So the call's thread
//! freezes the buffers itself, and never waits to do that.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use xray_buffers::{Freezer, MAX_FUNCTIONS};
use xray_fmt::FunctionId;

use crate::sync::lock;

/// A call that has ended late.
#[derive(Clone, Copy)]
pub struct SlowCall {
    pub function: FunctionId,
    pub ticks: u64,
}

impl SlowCall {
    const ID_BITS: u32 = MAX_FUNCTIONS.count_ones();
    /// Keeps the duration to 16 ticks, and up to a day.
    const TICKS_SHIFT: u32 = 4;

    /// One word, which is not 0 and is ordered by the duration.
    fn pack(self) -> u64 {
        let duration = (self.ticks >> Self::TICKS_SHIFT).min(u64::MAX >> Self::ID_BITS);
        duration << Self::ID_BITS | u64::from(self.function.get())
    }

    fn unpack(word: u64) -> Option<Self> {
        let function = FunctionId::new(word as u32 & MAX_FUNCTIONS as u32)?;
        Some(Self { function, ticks: word >> Self::ID_BITS << Self::TICKS_SHIFT })
    }
}

/// Holds the slowest call that awaits its snapshot. The buffers are frozen only while it has one.
pub struct Slowest {
    /// Packed, or 0.
    call: AtomicU64,
    frozen: Mutex<Frozen>,
}

struct Frozen {
    freezer: Freezer,
    /// The packed call that had ended when the buffers were frozen, or 0.
    call: u64,
}

impl Slowest {
    pub fn new(freezer: Freezer) -> Self {
        Self { call: AtomicU64::new(0), frozen: Mutex::new(Frozen { freezer, call: 0 }) }
    }

    /// Returns whether another call was waiting. Only the slower of the two stays.
    pub fn put(&self, call: SlowCall) -> bool {
        let waiting = self.call.fetch_max(call.pack(), AcqRel);
        if waiting < call.pack()
            && let Ok(mut frozen) = self.frozen.try_lock()
        {
            // The call may have been taken by now.
            frozen.keep(self.call.load(Acquire));
        }
        waiting != 0
    }

    pub fn is_empty(&self) -> bool {
        self.call.load(Acquire) == 0
    }

    /// Takes the call, and swaps its past into `empty`.
    pub fn take(&self, empty: &mut Freezer) -> Option<SlowCall> {
        let mut frozen = lock(&self.frozen);
        let call = self.call.swap(0, AcqRel);
        // Its own thread may have found the lock taken.
        frozen.keep(call);
        std::mem::swap(&mut frozen.freezer, empty);
        frozen.call = 0;
        SlowCall::unpack(call)
    }
}

impl Frozen {
    fn keep(&mut self, call: u64) {
        if std::mem::replace(&mut self.call, call) != call {
            self.freezer.freeze();
        }
    }
}
