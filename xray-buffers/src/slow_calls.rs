//! Limits on how long calls may take.
//!
//! A call that ends is checked by its own thread. For one that does not, the thread publishes the
//! earliest deadline among its open calls, where a watchdog can see it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use xray_fmt::FunctionId;

use crate::layout::Frame;
use crate::{Arena, Producer};

/// A call that is still open after its limit.
///
/// ```
/// # use std::time::Duration;
/// # use std::sync::Arc;
/// # use xray_buffers::{Arena, Clock, Flight, Producer};
/// # use xray_fmt::{Filter, FunctionId};
/// # let arena = Arc::new(Arena::private(Clock::detect())?);
/// # let _flight = Flight::join(arena.clone(), 1 << 20, Filter::default()).unwrap();
/// # let function = FunctionId::new(1).unwrap();
/// # arena.mark_patched(1..2, 1);
/// # let mut producer = Producer::attach(arena.clone()).unwrap();
/// # producer.catch_up(1);
/// let clock = arena.clock();
/// arena.set_limit(function, clock.ticks_in(Duration::from_millis(50)));
/// producer.enter(function, &[]);
///
/// let in_a_minute = clock.now() + clock.ticks_in(Duration::from_secs(60));
/// assert_eq!(Vec::from_iter(arena.overdue(in_a_minute).map(|it| it.function)), [function]);
/// assert_eq!(arena.overdue(in_a_minute).count(), 0); // Each is listed once.
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Overdue {
    /// Its function.
    pub function: FunctionId,
    /// When it passed the limit.
    pub deadline: u64,
}

impl Arena {
    /// The ticks after which a call of `function` is slow, or 0 if none is.
    #[inline(always)]
    pub fn limit(&self, function: FunctionId) -> u64 {
        self.layout().limits.get(function.get() as usize).map_or(0, |limit| limit.load(Relaxed))
    }

    /// Sets that for the calls that begin from now on.
    ///
    /// See [`Overdue`] for an example.
    pub fn set_limit(&self, function: FunctionId, ticks: u64) {
        if self.limit(function) != ticks {
            self.layout().limits[function.get() as usize].store(ticks, Relaxed);
        }
    }

    /// The open calls that passed their limit before the time `before`, and have not been listed.
    ///
    /// See [`Overdue`] for an example.
    pub fn overdue(&self, before: u64) -> impl Iterator<Item = Overdue> {
        self.slots().iter().zip(&self.layout().heads).filter_map(move |(slot, head)| {
            let deadline = head.deadline.load(Acquire);
            let function = FunctionId::new(head.deadline_function.load(Relaxed))?;
            let is_new = (1..before).contains(&deadline)
                && head.reported.fetch_max(deadline, Relaxed) < deadline;
            // After a toggle the call may have ended unseen.
            let is_open = self.patched_throughout(function, slot.epoch.load(Acquire));
            (is_new && is_open).then_some(Overdue { function, deadline })
        })
    }
}

impl Producer {
    #[cold]
    pub(crate) fn watch_innermost(&self) {
        self.calls.innermost().watch();
        let head = self.chain.head();
        let current = head.deadline.load(Relaxed);
        let has_none = current <= head.reported.load(Relaxed);
        if let Some(new) =
            self.deadline_of(self.calls.innermost()).filter(|it| has_none || it.deadline < current)
        {
            self.publish_deadline(new);
        }
    }

    /// For after calls have ended.
    pub(crate) fn renew_deadline(&self) {
        let (head, frames) = (self.chain.head(), self.calls.frames());
        let current = head.deadline.load(Relaxed);
        // A deep recursion has its deadline at the bottom, so this does not go through all of it.
        let deadlines = frames.iter().filter_map(|frame| self.deadline_of(frame));
        if current != 0 && !deadlines.clone().any(|it| it.deadline == current) {
            match deadlines.min_by_key(|it| it.deadline) {
                Some(earliest) => self.publish_deadline(earliest),
                None => head.deadline.store(0, Release),
            }
        }
    }

    fn deadline_of(&self, call: &Frame) -> Option<Overdue> {
        let function = call.function().filter(|_| call.is_watched())?;
        let limit = Some(self.chain.arena.limit(function)).filter(|&limit| limit != 0)?;
        let deadline = (call.entered.load(Relaxed) + limit).wrapping_sub(self.chain.skew);
        (deadline > self.chain.head().reported.load(Relaxed))
            .then_some(Overdue { function, deadline })
    }

    fn publish_deadline(&self, Overdue { function, deadline }: Overdue) {
        self.chain.head().deadline_function.store(function.get(), Relaxed);
        self.chain.head().deadline.store(deadline, Release);
    }
}
