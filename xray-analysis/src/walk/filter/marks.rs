//! What a filter cannot know at a call's entry, found by a walk ahead of the report's.
//!
//! It takes a bit for each call. In return every report knows at the entry whether a call is shown.

use foldhash::HashSet;
use memchr::memmem::Finder;
use xray_fmt::AsyncCall;

use super::argument::WantedArgument;
use crate::log::ThreadIndex;
use crate::walk::visitor::{Entry, Event};
use crate::walk::work::Work;

/// A set of calls.
#[derive(Clone, Debug, Default)]
pub(super) struct CallSet {
    threads: Vec<Bits>,
}

#[derive(Clone, Debug, Default)]
struct Bits(Vec<u64>);

impl CallSet {
    #[inline]
    pub(super) fn contains(&self, entry: &Entry<'_>) -> bool {
        let words = self.threads.get(entry.thread.get()).map_or(&[][..], |bits| &bits.0);
        words
            .get((entry.number / 64) as usize)
            .is_some_and(|word| word >> (entry.number % 64) & 1 != 0)
    }

    #[inline]
    pub(super) fn insert(&mut self, thread: ThreadIndex, number: u64) {
        *grown(&mut grown(&mut self.threads, thread.get()).0, (number / 64) as usize) |=
            1 << (number % 64);
    }

    pub(super) fn extend(&mut self, other: Self) {
        for (thread, bits) in other.threads.into_iter().enumerate() {
            let own = grown(&mut self.threads, thread);
            let mut bits = bits.0;
            if bits.len() > own.0.len() {
                std::mem::swap(&mut bits, &mut own.0);
            }
            own.0.iter_mut().zip(bits).for_each(|(own, word)| *own |= word);
        }
    }
}

#[inline]
fn grown<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if index >= items.len() {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}

#[derive(Clone, Debug, Default)]
pub(super) struct Marks {
    /// Calls that are long enough and end late enough.
    pub(super) timely: CallSet,
    pub(super) recursive: CallSet,
    /// Calls that a wanted argument or event points to.
    pub(super) wanted: CallSet,
    /// The same for async calls, all of whose polls count.
    pub(super) wanted_async: HashSet<AsyncCall>,
    /// Work that was spawned or awaited inside a call that is taken with all its insides, or by such work.
    pub(super) spawned: HashSet<Work>,
}

/// What is searched for.
#[derive(Clone, Debug, Default)]
pub(super) struct Search {
    pub(super) arguments: Vec<WantedArgument>,
    pub(super) events: Vec<Finder<'static>>,
}

impl Search {
    pub(super) fn is_empty(&self) -> bool {
        self.arguments.is_empty() && self.events.is_empty()
    }

    pub(super) fn finds(&self, event: &Event<'_>) -> bool {
        self.events.iter().any(|text| text.find(event.payload).is_some())
    }
}
