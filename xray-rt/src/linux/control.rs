//! Decides which sleds are patched, and which arena the threads record into.
//!
//! Recorders are counted. The first brings an arena and the others share it. A function stays
//! patched while any recorder wants it, but the program's own `patch` and `unpatch` come first.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use fixedbitset::FixedBitSet;
use xray_buffers::{Arena, Catalog, Clock, MAX_READERS};
use xray_fmt::choose_functions;

use super::gate::{Epoch, GATE};
use super::patcher::Patcher;
use super::process::Process;
use super::sled_table::{self, Table};
use super::{handlers, record_link, thread, warn};
use crate::api::Choice;
use crate::{Error, Function, PatchingStatus};

/// Functions, by id. The id 0 stands for all events.
pub type Set = FixedBitSet;

static STATUS: AtomicU8 = AtomicU8::new(PatchingStatus::NotInitialized as u8);

pub fn patching_status() -> PatchingStatus {
    use PatchingStatus::*;
    [NotInitialized, Success, Ongoing, Failed][usize::from(STATUS.load(Relaxed))]
}

pub struct Control {
    process: &'static Process,
    table: Table,
    patcher: Option<Patcher>,
    catalog: Option<Arc<Catalog>>,
    patched: Set,
    /// The last rewrite failed, so some sleds may not be as `patched` says.
    has_failed: bool,
    /// Patched with no recorder running, so the end of one does not undo it.
    kept: Set,
    /// What each recorder asks for.
    claims: Vec<Arc<Set>>,
    /// Arenas that threads still hold. Those must not free them: they may be inside the allocator.
    retired: Vec<Arc<Arena>>,
}

/// One recorder's part in keeping sleds patched.
pub struct Claim {
    pub process: &'static Process,
    functions: Arc<Set>,
    pub arena: Arc<Arena>,
    pub catalog: Arc<Catalog>,
}

/// Returns how many functions were chosen.
pub fn set_patched(choice: Choice<'_>, on: bool) -> Result<usize, Error> {
    Process::get()?.control(|control| {
        let chosen = control.choose(choice, on)?;
        let mut patched = control.patched.clone();
        turn(&mut patched, &chosen, on);
        if let Some(arena) = control.process.arena().filter(|_| !on && patched != control.patched) {
            arena.count_pause();
        }
        control.apply(patched)?;
        if control.claims.is_empty() || !on {
            turn(&mut control.kept, &chosen, on);
        }
        Ok(count(&chosen))
    })
}

/// Puts the `chosen` functions in `set`, or takes them out.
pub fn turn(set: &mut Set, chosen: &Set, on: bool) {
    if on { set.union_with(chosen) } else { set.difference_with(chosen) }
}

/// The functions in `set`, without its events.
pub fn count(set: &Set) -> usize {
    set.count_ones(1..)
}

pub fn functions() -> Result<Vec<Function>, Error> {
    Process::get()?.control(|control| Ok(control.table.list(&control.patched)))
}

impl Control {
    pub fn new(process: &'static Process) -> Result<Self, Error> {
        let table = sled_table::read()?;
        thread::prepare()?;
        // Only a forked child under `xray record` has an arena by now.
        let inherited = record_link::claim().filter(|_| process.arena().is_some());
        Ok(Self {
            process,
            patcher: None,
            catalog: None,
            patched: uniform(&table, inherited.is_some()),
            has_failed: false,
            kept: uniform(&table, false),
            claims: inherited.map(|claim| claim.functions.clone()).into_iter().collect(),
            retired: Vec::new(),
            table,
        })
    }

    /// Starts a recorder of these `functions` and of events, but does not patch them yet.
    /// `join` adds it to the arena: the one in use, or else `shared` or a new private one.
    pub fn start<R>(
        &mut self,
        functions: Set,
        shared: Option<Arena>,
        join: impl FnOnce(Arc<Arena>) -> Option<R>,
    ) -> Result<(R, Claim), Error> {
        let arena = self.arena_or(shared)?;
        let most = MAX_READERS as u64;
        let too_many =
            || Error::Limit { what: "the number of recorders", least: 1, most, found: most + 1 };
        let reader = join(arena.clone()).ok_or_else(too_many)?;
        Ok((reader, self.claim(functions, arena)))
    }

    fn arena_or(&self, shared: Option<Arena>) -> Result<Arc<Arena>, Error> {
        match self.process.arena() {
            Some(arena) => Ok(arena),
            None => shared.map_or_else(private_arena, Ok).map(Arc::new),
        }
    }

    fn claim(&mut self, mut functions: Set, arena: Arc<Arena>) -> Claim {
        functions.insert(0);
        if self.claims.is_empty() {
            GATE.settings.set_clock(arena.clock());
            self.process.replace_arena(Some(arena.clone()));
        }
        let functions = Arc::new(functions);
        self.claims.push(functions.clone());
        self.announce_patched(&self.patched);
        Claim { process: self.process, functions, arena, catalog: self.catalog() }
    }

    pub fn catalog(&mut self) -> Arc<Catalog> {
        self.catalog.get_or_insert_with(|| Arc::new(self.table.catalog())).clone()
    }

    pub fn is_recording(&self) -> bool {
        !self.claims.is_empty()
    }

    /// The set with no function.
    pub fn nothing(&self) -> Set {
        uniform(&self.table, false)
    }

    fn stop(&mut self, functions: &Arc<Set>) -> Result<(), Error> {
        self.claims.retain(|claim| !Arc::ptr_eq(claim, functions));
        if !self.claims.is_empty() {
            let unwanted = without(functions, &(&self.claimed() | &self.kept));
            return self.apply(without(&self.patched, &unwanted));
        }
        self.announce();
        if let Some(arena) = self.process.replace_arena(None) {
            // At worst the memory stays until the last thread lets go of the arena.
            let _ = arena.discard_records();
            self.retired.push(arena);
        }
        self.retired.retain(|arena| Arc::strong_count(arena) > 1);
        if self.patched == self.kept && !self.has_failed {
            Ok(())
        } else {
            self.apply(self.kept.clone())
        }
    }

    /// The functions that match `patterns`.
    pub fn matching(&self, patterns: &str) -> Result<Set, Error> {
        let (mut set, chosen) = (self.nothing(), choose_functions([patterns], self.table.named())?);
        self.table.ids().zip(chosen).for_each(|(id, chosen)| set.set(id.get() as usize, chosen));
        Ok(set)
    }

    fn choose(&self, choice: Choice<'_>, on: bool) -> Result<Set, Error> {
        Ok(match choice {
            // To resume recorders is not to widen them.
            Choice::All if on && !self.claims.is_empty() => self.claimed(),
            Choice::All => uniform(&self.table, true),
            Choice::Matching(patterns) => self.matching(patterns)?,
            Choice::One(id) if self.table.has(id) => {
                let mut set = self.nothing();
                set.insert(id.get() as usize);
                set
            }
            Choice::One(id) => return Err(Error::NoSuchFunction(id)),
        })
    }

    fn claimed(&self) -> Set {
        self.claims.iter().fold(self.nothing(), |set, claim| &set | claim)
    }

    /// Makes the sleds of `wanted` the patched ones. If that fails, those that were not stay nops.
    fn apply(&mut self, wanted: Set) -> Result<(), Error> {
        // Without a patcher, the sleds may be as a parent process has left them.
        let is_in_step = self.patcher.is_some() && !self.has_failed;
        if wanted == self.patched && is_in_step {
            self.announce();
            return Ok(());
        }
        STATUS.store(PatchingStatus::Ongoing as u8, Relaxed);
        let (coming, going) = (without(&wanted, &self.patched), without(&self.patched, &wanted));
        let changing = if is_in_step { &coming | &going } else { uniform(&self.table, true) };
        // A function counts as patched only while every copy of its sleds is, and threads hear of
        // that through the gate before they can miss one.
        self.patched.difference_with(&going);
        let rewriting = Epoch::next(self.flags() | Epoch::REWRITING);
        if let Some(arena) = self.process.arena() {
            arena.mark_unpatched(going.ones(), rewriting.0);
        }
        GATE.set(rewriting);
        let result = self.rewrite(&changing, &wanted);
        self.has_failed = result.is_err();
        if result.is_ok() {
            self.patched = wanted;
            self.announce_patched(&coming);
        } else {
            // The first error says what is wrong.
            let _ = self.rewrite(&changing, &self.patched.clone());
            self.announce();
        }
        let status = if result.is_ok() { PatchingStatus::Success } else { PatchingStatus::Failed };
        STATUS.store(status as u8, Relaxed);
        result
    }

    fn rewrite(&mut self, changing: &Set, wanted: &Set) -> Result<(), Error> {
        let patcher = match &mut self.patcher {
            Some(patcher) => patcher,
            empty => empty.insert(Patcher::new(&self.table.sleds)?),
        };
        patcher.rewrite(changing, wanted)
    }

    /// Has every thread take note of the present recorders and handlers.
    pub fn announce(&self) {
        self.announce_patched(&Set::new());
    }

    /// The same, and of some functions that are now patched.
    fn announce_patched(&self, functions: &Set) {
        let epoch = Epoch::next(self.flags());
        if let Some(arena) = self.process.arena().filter(|_| epoch.has(Epoch::RECORDING)) {
            arena.mark_patched(functions.ones(), epoch.0);
        }
        GATE.set(epoch);
    }

    fn flags(&self) -> u64 {
        let recording = if self.claims.is_empty() { 0 } else { Epoch::RECORDING };
        // Only the slow path passes over a sled that should be a nop and is not.
        handlers::flag() | recording | if self.has_failed { Epoch::REWRITING } else { 0 }
    }
}

/// The set with all of `table`, or with none.
fn uniform(table: &Table, has_all: bool) -> Set {
    let mut set = Set::with_capacity(table.id_limit());
    set.set_range(.., has_all);
    set
}

fn without(set: &Set, others: &Set) -> Set {
    let mut rest = set.clone();
    rest.difference_with(others);
    rest
}

fn private_arena() -> Result<Arena, Error> {
    Arena::private(Clock::detect()).map_err(|source| Error::System {
        action: "reserve addresses for the buffers",
        source,
        remedy: "allow the process 2.5 GiB more of virtual memory, little of which is ever used",
    })
}

impl Claim {
    pub fn functions(&self) -> &Set {
        &self.functions
    }

    /// Patches the functions that the recorder asks for.
    pub fn patch(&self) -> Result<(), Error> {
        self.process.control(|control| control.apply(&control.patched | &self.functions))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.process.check_not_forked().is_ok()
            && let Err(error) = self.process.control(|control| control.stop(&self.functions))
        {
            warn(error);
        }
    }
}
