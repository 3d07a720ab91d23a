//! Turns a filter into a view of one log.

use std::sync::Arc;

use foldhash::HashSet;
use memchr::memmem::Finder;

use super::argument::WantedArgument;
use super::marks::{Marks, Search};
use super::options::ViewFilter;
use super::pattern;
use super::roots::Roots;
use super::selection::Selection;
use crate::Error;
use crate::log::Log;
use crate::walk::pairing::Rules;
use crate::walk::view::View;
use crate::walk::work::Work;

impl Log {
    /// The calls and events that pass `filter`. Some filters take a pass over the log.
    pub fn filter(&self, filter: &ViewFilter) -> Result<View<'_>, Error> {
        self.filter_among(filter, None)
    }

    /// The same of the calls that `roots` shows.
    pub(crate) fn filter_among(
        &self,
        filter: &ViewFilter,
        roots: Option<Roots>,
    ) -> Result<View<'_>, Error> {
        let clock = self.clock();
        let mut selection = Selection {
            functions: pattern::functions(self, &filter.functions)?,
            within: pattern::functions(self, &filter.within)?,
            from: filter.from.map_or(Ok(0), |when| when.time(clock))?,
            to: filter.to.map_or(Ok(u64::MAX), |when| when.last_time(clock))?,
            min_duration: filter.min_duration.map_or(0, |least| clock.ticks_in(least)),
            depth: filter.depth.unwrap_or(usize::MAX),
            recursive_only: filter.recursive_only,
            search: Search {
                arguments: filter
                    .arguments
                    .iter()
                    .map(|text| WantedArgument::parse(text))
                    .collect(),
                events: filter.events.iter().map(|text| Finder::new(text).into_owned()).collect(),
            },
            marks: Arc::default(),
            roots: roots.map(Arc::new),
        };
        if selection.from > selection.to {
            return Err(Error::EmptyWindow);
        }
        let rules = Rules {
            selection: None,
            counts_polls: filter.polls,
            deduces_exits: filter.deduce_exits,
        };
        let view = View::new(self, pattern::threads(self, &filter.threads)?, rules);
        if selection.limits_ends() || selection.recursive_only || !selection.search.is_empty() {
            // A request can log its id on one thread, and go on in another.
            let searched = if selection.search.is_empty() { &view } else { &view.unfiltered() };
            selection.marks = Arc::new(Marks::find(searched, &selection)?);
        }
        if selection.has_scopes() {
            let spawned = spawned_in_scope(&view, &selection)?;
            Arc::make_mut(&mut selection.marks).spawned = spawned;
        }
        let limits_time = selection.from > 0 || selection.to < u64::MAX;
        let selection = (limits_time || selection.limits_calls()).then(|| Arc::new(selection));
        Ok(View::new(self, view.threads().to_vec(), Rules { selection, ..view.rules }))
    }
}

/// The work that the scopes of `selection` spawned or awaited, and that of this work in turn.
fn spawned_in_scope(view: &View<'_>, selection: &Selection) -> Result<HashSet<Work>, Error> {
    let rules = Rules { selection: Some(Arc::new(selection.clone())), ..view.rules };
    let mut spawned = HashSet::default();
    // A task is made before any that it spawns, so one pass in the order of time finds them all.
    for spawn in View::new(view.log(), view.threads().to_vec(), rules).spawned_and_awaited()? {
        if spawn.is_in_scope || spawned.contains(&spawn.inside) {
            spawned.insert(spawn.work);
        }
    }
    Ok(spawned)
}
