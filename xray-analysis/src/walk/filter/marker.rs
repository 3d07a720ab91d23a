//! The walk that finds a filter's [`Marks`].

use super::marks::Marks;
use super::selection::Selection;
use crate::Error;
use crate::log::Log;
use crate::walk::parts::PartVisitor;
use crate::walk::view::View;
use crate::walk::visitor::{Call, Callers, Entry, Event, Visitor};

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
    /// Whether `event` is from the runtime's `TracingLayer`, and has an argument that is searched for.
    fn has_wanted_field(&self, event: &Event<'_>) -> bool {
        let arguments = &self.selection.search.arguments;
        let is_from_tracing =
            |id| matches!(self.log.event_type_name(event.thread, id), Some("log" | "span"));
        !arguments.is_empty() && event.event_type.is_some_and(is_from_tracing) && {
            let line = String::from_utf8_lossy(event.payload);
            arguments.iter().any(|wanted| wanted.is_field_in(&line))
        }
    }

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
        if self.selection.limits_ends()
            && self.selection.is_timely(call.start, call.end, call.duration())
        {
            self.marks.timely.insert(call.thread, call.number);
        }
    }

    fn event(&mut self, event: &Event<'_>, callers: Callers<'_>) {
        if let Some(innermost) = callers.innermost()
            && (self.selection.search.finds(event) || self.has_wanted_field(event))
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
