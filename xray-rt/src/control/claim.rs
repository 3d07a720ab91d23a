//! A recorder's hold on the arena and on the functions that it selected.

use std::sync::Arc;

use xray_buffers::{Arena, Catalog, MAX_READERS};
use xray_fmt::{Budget, Filter};

use super::controller::{INHERITED, with_controller};
use super::selection::{ClaimId, Owner};
use crate::error::Error;
use crate::os::warn;
use crate::probe::Generation;
use crate::sleds::Chosen;

/// While any claim lives, threads record. Dropping one undoes all that it has turned on.
pub struct Claim {
    id: ClaimId,
    /// The process that made it.
    pub generation: Generation,
    /// What it selected. Events are always among them.
    pub chosen: Chosen,
    budget: Budget,
    pub arena: Arc<Arena>,
    pub catalog: Arc<Catalog>,
}

impl Claim {
    /// Claims the `chosen` functions, but does not patch them yet. The first claim brings the arena, which
    /// is a private one unless it is given as `shared`, and later ones use the same.
    pub fn new(
        owner: Owner,
        mut chosen: Chosen,
        budget: Budget,
        shared: Option<Arena>,
    ) -> Result<Self, Error> {
        let generation = Generation::current()?;
        chosen.functions.insert(0);
        with_controller(|controller| {
            let arena = match shared.filter(|_| !controller.selection.has_claims()) {
                Some(arena) => Arc::new(arena),
                None => controller.arena()?,
            };
            let id = controller.claim(owner, chosen.clone(), budget, &arena);
            Ok(Self { id, generation, chosen, budget, arena, catalog: controller.catalog() })
        })
    }

    /// Claims what `filter` asks for, and the functions that match the `watched` lists of patterns.
    /// A trigger needs all their calls, so they count as named.
    pub fn matching<'a>(
        owner: Owner,
        filter: &Filter,
        watched: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, Error> {
        let chosen = with_controller(|controller| {
            let mut chosen = controller.table.matching(&filter.functions)?;
            for patterns in watched {
                let functions = controller.table.matching(patterns)?.functions;
                chosen.add(&Chosen { named: functions.clone(), functions });
            }
            Ok(chosen)
        })?;
        Self::new(owner, chosen, filter.budget, None)
    }

    /// Has `join` add a reader to the arena, and tells the threads of it.
    pub fn add_reader<R>(&self, join: impl FnOnce(Arc<Arena>) -> Option<R>) -> Result<R, Error> {
        let most = MAX_READERS as u64;
        let full =
            Error::Limit { what: "the number of recorders", least: 1, most, found: most + 1 };
        let reader = join(self.arena.clone()).ok_or(full)?;
        self.announce().map(|()| reader)
    }

    /// Begins a new epoch, so that each thread takes the slow path at its next record.
    pub fn announce(&self) -> Result<(), Error> {
        with_controller(|controller| {
            controller.announce();
            Ok(())
        })
    }

    /// Patches the functions that it selected.
    pub fn patch(&self) -> Result<(), Error> {
        with_controller(|controller| controller.patch(|selection| selection.activate(self.id)))
    }

    /// Makes it hold in forked children too. Each then runs [`crate::probe::hooks::ON_NEW_CHILD`].
    pub fn pass_to_children(&self) {
        INHERITED.get_or_init(|| (self.chosen.clone(), self.budget));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.generation.check().is_ok()
            && let Err(error) = with_controller(|controller| controller.release(self.id))
        {
            warn(error);
        }
    }
}
