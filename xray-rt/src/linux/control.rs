//! Decides which sleds are patched, and which arena the threads record into.
//!
//! Recorders are counted. The first brings an arena and the others share it. A function stays
//! patched while any recorder wants it, but the program's own `patch` and `unpatch` come first.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use xray_buffers::{Arena, Catalog, Clock, Filter, MAX_READERS};

use super::gate::{Epoch, GATE};
use super::patcher::Patcher;
use super::process::Process;
use super::sled_table::{self, Table};
use super::{handlers, record_link, thread, warn};
use crate::api::Choice;
use crate::{Error, Function, PatchingStatus};

/// By function id, whether it is in some set. Index 0 stands for all events.
type Set = Arc<[bool]>;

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
    patched: Vec<bool>,
    /// Patched with no recorder running, so the end of one does not undo it.
    kept: Vec<bool>,
    /// What each recorder asks for.
    claims: Vec<Set>,
    /// Arenas that threads still hold. Those must not free them: they may be inside the allocator.
    retired: Vec<Arc<Arena>>,
}

/// One recorder's part in keeping sleds patched.
pub struct Claim {
    pub process: &'static Process,
    functions: Set,
    pub arena: Arc<Arena>,
    pub catalog: Arc<Catalog>,
}

/// Returns how many functions were chosen.
pub fn set_patched(choice: Choice<'_>, on: bool) -> Result<usize, Error> {
    Process::get()?.control(|control| {
        let chosen = control.choose(choice, on)?;
        let is_alone = control.claims.is_empty();
        let set = |of: &[bool]| {
            Vec::from_iter(of.iter().zip(&chosen).map(|(&was, &it)| was & !it | on & it))
        };
        let (patched, kept) = (set(&control.patched), set(&control.kept));
        if let Some(arena) = control.process.arena().filter(|_| !on && patched != control.patched) {
            arena.count_pause();
        }
        control.apply(patched)?;
        if is_alone || !on {
            control.kept = kept;
        }
        Ok(chosen[1..].iter().filter(|&&it| it).count())
    })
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
            patched: vec![inherited.is_some(); table.id_limit()],
            kept: vec![false; table.id_limit()],
            claims: inherited.map(|claim| claim.functions.clone()).into_iter().collect(),
            retired: Vec::new(),
            table,
        })
    }

    /// Starts a recorder of these `functions` and of events, but does not patch them yet.
    /// `join` adds it to the arena: the one in use, or else `shared` or a new private one.
    pub fn start<R>(
        &mut self,
        mut functions: Vec<bool>,
        shared: Option<Arena>,
        join: impl FnOnce(Arc<Arena>) -> Option<R>,
    ) -> Result<(R, Claim), Error> {
        functions[0] = true;
        let arena = match self.process.arena() {
            Some(arena) => arena,
            None => Arc::new(shared.map_or_else(private_arena, Ok)?),
        };
        let most = MAX_READERS as u64;
        let too_many =
            Error::Limit { what: "the number of recorders", least: 1, most, found: most + 1 };
        let reader = join(arena.clone()).ok_or(too_many)?;
        if self.claims.is_empty() {
            GATE.settings.set_clock(arena.clock());
            self.process.replace_arena(Some(arena.clone()));
        }
        let functions = Set::from(functions);
        self.claims.push(functions.clone());
        self.announce();
        Ok((reader, Claim { process: self.process, functions, arena, catalog: self.catalog() }))
    }

    pub fn catalog(&mut self) -> Arc<Catalog> {
        self.catalog.get_or_insert_with(|| Arc::new(self.table.catalog())).clone()
    }

    pub fn is_recording(&self) -> bool {
        !self.claims.is_empty()
    }

    /// The set with no function.
    pub fn nothing(&self) -> Vec<bool> {
        vec![false; self.table.id_limit()]
    }

    fn stop(&mut self, functions: &Set) -> Result<(), Error> {
        self.claims.retain(|claim| !Arc::ptr_eq(claim, functions));
        if !self.claims.is_empty() {
            let (needed, mut patched) = (self.claimed(), self.patched.clone());
            (0..patched.len())
                .for_each(|id| patched[id] &= !functions[id] | needed[id] | self.kept[id]);
            return self.apply(patched);
        }
        self.announce();
        if let Some(arena) = self.process.replace_arena(None) {
            // At worst the memory stays until the last thread lets go of the arena.
            let _ = arena.discard_records();
            self.retired.push(arena);
        }
        self.retired.retain(|arena| Arc::strong_count(arena) > 1);
        if self.patched == self.kept { Ok(()) } else { self.apply(self.kept.clone()) }
    }

    /// By id, whether a function matches `patterns`.
    pub fn matching(&self, patterns: &str) -> Result<Vec<bool>, Error> {
        let mut set = self.nothing();
        let chosen = Filter::choose(patterns, &self.table.names)
            .map_err(|pattern| self.table.no_match(pattern))?;
        self.table.ids().zip(chosen).for_each(|(id, chosen)| set[id.get() as usize] = chosen);
        Ok(set)
    }

    fn choose(&self, choice: Choice<'_>, on: bool) -> Result<Vec<bool>, Error> {
        Ok(match choice {
            // To resume recorders is not to widen them.
            Choice::All if on && !self.claims.is_empty() => self.claimed(),
            Choice::All => vec![true; self.table.id_limit()],
            Choice::Matching(patterns) => self.matching(patterns)?,
            Choice::One(id) if self.table.ids().any(|it| it == id) => {
                Vec::from_iter((0..self.table.id_limit()).map(|it| it == id.get() as usize))
            }
            Choice::One(id) => {
                return Err(Error::NoSuchFunction(format!(
                    "has the id {id}; `xray_rt::functions` lists them"
                )));
            }
        })
    }

    fn claimed(&self) -> Vec<bool> {
        self.claims.iter().fold(self.nothing(), |set, claim| union(&set, claim))
    }

    /// Makes the sleds of `wanted` the patched ones. If that fails, those that were not stay nops.
    fn apply(&mut self, wanted: Vec<bool>) -> Result<(), Error> {
        // Without a patcher, the sleds may be as a parent process has left them.
        if wanted == self.patched && self.patcher.is_some() {
            self.announce();
            return Ok(());
        }
        STATUS.store(PatchingStatus::Ongoing as u8, Relaxed);
        let common = Vec::from_iter(self.patched.iter().zip(&wanted).map(|(&was, &is)| was & is));
        let before = std::mem::replace(&mut self.patched, common);
        // A function counts as patched only while every copy of its sleds is, and threads hear of
        // that through the gate before they can miss one.
        let rewriting = Epoch::next(self.flags() | Epoch::REWRITING);
        if let Some(arena) = self.process.arena() {
            arena.mark_unpatched(
                before.iter().zip(&wanted).map(|(&was, &is)| was & !is),
                rewriting.0,
            );
        }
        GATE.set(rewriting);
        let result = self.rewrite(&wanted);
        if result.is_ok() {
            self.patched = wanted;
        } else {
            // The first error says what is wrong.
            let _ = self.rewrite(&self.patched.clone());
        }
        self.announce();
        let status = if result.is_ok() { PatchingStatus::Success } else { PatchingStatus::Failed };
        STATUS.store(status as u8, Relaxed);
        result
    }

    fn rewrite(&mut self, wanted: &[bool]) -> Result<(), Error> {
        match &mut self.patcher {
            Some(patcher) => patcher.rewrite(wanted),
            empty => empty.insert(Patcher::new(&self.table.sleds)?).rewrite(wanted),
        }
    }

    /// Has every thread take note of the present recorders, handlers and sleds.
    pub fn announce(&self) {
        let epoch = Epoch::next(self.flags());
        if let Some(arena) = self.process.arena().filter(|_| epoch.has(Epoch::RECORDING)) {
            arena.mark_patched(self.patched.iter().copied(), epoch.0);
        }
        GATE.set(epoch);
    }

    fn flags(&self) -> u64 {
        handlers::flag() | if self.claims.is_empty() { 0 } else { Epoch::RECORDING }
    }
}

fn union(a: &[bool], b: &[bool]) -> Vec<bool> {
    a.iter().zip(b).map(|(&a, &b)| a | b).collect()
}

fn private_arena() -> Result<Arena, Error> {
    Arena::private(Clock::detect()).map_err(|source| Error::System {
        action: "reserve addresses for the buffers",
        source,
        remedy: "allow the process 2.5 GiB more of virtual memory, little of which is ever used",
    })
}

impl Claim {
    pub fn functions(&self) -> &[bool] {
        &self.functions
    }

    /// Patches the functions that the recorder asks for.
    pub fn patch(&self) -> Result<(), Error> {
        self.process.control(|control| control.apply(union(&control.patched, &self.functions)))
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
