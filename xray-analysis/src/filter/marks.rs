//! What a filter cannot know at a call's entry, found by a walk ahead of the report's.
//!
//! It takes a bit for each call. In return every report knows at the entry whether a call is shown.

use foldhash::HashSet;
use memchr::memmem::Finder;
use xray_fmt::AsyncCall;

use super::Selection;
use super::argument::WantedArgument;
use crate::pairing::PartVisitor;
use crate::{Call, Callers, Entry, Error, Event, Log, ThreadIndex, View, Visitor};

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
    fn insert(&mut self, thread: ThreadIndex, number: u64) {
        *grown(&mut grown(&mut self.threads, thread.get()).0, (number / 64) as usize) |=
            1 << (number % 64);
    }

    fn extend(&mut self, other: Self) {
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
}

impl Marks {
    pub(super) fn find(view: &View<'_>, selection: &Selection) -> Result<Self, Error> {
        let log = view.log();
        let markers = view.visit_in_parallel(|| Marker {
            log,
            selection,
            marks: Self::default(),
            open: vec![None; if selection.recursive_only { log.functions().len() } else { 0 }],
            shadowed: Vec::new(),
            scopes: Vec::new(),
        })?;
        let mut all = Self::default();
        for Marker { marks, .. } in markers {
            all.timely.extend(marks.timely);
            all.recursive.extend(marks.recursive);
            all.wanted.extend(marks.wanted);
            all.wanted_async.extend(marks.wanted_async);
        }
        Ok(all)
    }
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

struct Marker<'a> {
    log: &'a Log,
    selection: &'a Selection,
    marks: Marks,
    /// For each function, the number of its innermost open call; and what each open call replaced.
    open: Vec<Option<u64>>,
    shadowed: Vec<Option<u64>>,
    /// The depths of the open calls that `within` names.
    scopes: Vec<usize>,
}

impl Marker<'_> {
    /// Marks `entry`, which has something that is searched for, or the scope around it.
    fn want(&mut self, entry: Entry<'_>) {
        let entry = match self.scopes.last() {
            Some(&depth) => entry.callers().at(depth).unwrap_or(entry),
            None if self.selection.within.is_some() => return,
            None => entry,
        };
        self.marks.wanted.insert(entry.thread, entry.number);
        self.marks.wanted_async.extend(entry.poll().map(|(call, _)| call));
    }
}

impl Visitor<'_> for Marker<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>) {
        if let Some(open) = self.open.get_mut(entry.function.get()) {
            let outer = open.replace(entry.number);
            self.shadowed.push(outer);
            for number in outer.into_iter().flat_map(|outer| [outer, entry.number]) {
                self.marks.recursive.insert(entry.thread, number);
            }
        }
        let Selection { search, within, .. } = self.selection;
        if search.is_empty() {
            return;
        }
        if within.as_ref().is_some_and(|within| within[entry.function.get()]) {
            self.scopes.push(entry.depth);
        }
        let function = self.log.function(entry.function);
        if search.arguments.iter().any(|wanted| wanted.is_among(entry.arguments(), function)) {
            self.want(*entry);
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call<'_>) {
        if let Some(open) = self.open.get_mut(call.function.get()) {
            *open = self.shadowed.pop().flatten();
        }
        self.scopes.pop_if(|depth| *depth == call.depth);
        if self.selection.limits_ends() && self.selection.is_timely(call.start, call.end) {
            self.marks.timely.insert(call.thread, call.number);
        }
    }

    fn event(&mut self, event: &Event<'_>, callers: Callers<'_>) {
        if let Some(innermost) = callers.innermost()
            && self.selection.search.finds(event)
        {
            self.want(innermost);
        }
    }
}

impl PartVisitor<'_> for Marker<'_> {
    fn forget_open_calls(&mut self, _: u64, _: Callers<'_>) {
        self.open.fill(None);
        self.shadowed.clear();
        self.scopes.clear();
    }
}
