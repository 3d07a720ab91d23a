//! The sleds, functions and types of event of this executable or library, whatever made them.

use std::borrow::Cow;

use xray_buffers::{Catalog, MAX_FUNCTIONS};
use xray_fmt::{FunctionId, Identity, Match, Note, SledRole, match_functions};

use crate::arch::Edge;
use crate::config::Function;
use crate::error::Error;

/// A bit for each function id. Bit 0 stands for all events.
pub type FunctionSet = fixedbitset::FixedBitSet;

/// The functions that a user has asked for.
#[derive(Clone)]
pub struct Chosen {
    pub functions: FunctionSet,
    /// Those that were asked for by name, which no budget drops.
    pub named: FunctionSet,
}

impl Chosen {
    pub fn add(&mut self, other: &Self) {
        self.functions.union_with(&other.functions);
        self.named.union_with(&other.named);
    }
}

impl From<FunctionSet> for Chosen {
    fn from(functions: FunctionSet) -> Self {
        Self { named: FunctionSet::with_capacity(functions.len()), functions }
    }
}

/// One way in which sleds get into a program.
pub trait SledSource {
    fn has_sleds(&self) -> bool;

    /// Adds its sleds and their functions, in any order. Repeats do no harm.
    fn add_to(&self, table: &mut Table) -> Result<(), Error>;
}

#[derive(Default)]
pub struct Table {
    /// Sorted by address.
    pub sleds: Vec<SledEntry>,
    /// Sorted by id.
    pub functions: Vec<FunctionEntry>,
    /// More notes for logs to open with.
    pub notes: Vec<Note<'static>>,
    /// The names of the event types, from type 1 on.
    event_types: Vec<&'static str>,
    has_folded_code: bool,
}

pub struct SledEntry {
    pub address: usize,
    /// `None` for an event.
    pub function: Option<FunctionId>,
    pub target: Target,
}

/// Where a patched sled jumps to.
#[derive(Clone, Copy)]
pub enum Target {
    /// A stub that calls the trampoline for this function's entry or exit.
    Trampoline(FunctionId, Edge),
    /// Compiled Rust at this address.
    Code(usize),
    /// It is the compiler's, and calls a trampoline itself.
    Compiled(FunctionId, SledRole),
}

pub struct FunctionEntry {
    pub id: FunctionId,
    pub name: Cow<'static, str>,
    pub file: &'static str,
    pub line: u32,
    pub is_async: bool,
    /// The names of its logged arguments, separated by commas.
    pub arguments: &'static str,
}

impl Table {
    pub(super) fn of(sources: &[&dyn SledSource]) -> Result<Self, Error> {
        let mut table = Self::default();
        sources.iter().try_for_each(|source| source.add_to(&mut table))?;
        table.sleds.sort_unstable_by_key(|sled| (sled.address, sled.function));
        table.has_folded_code = table
            .sleds
            .windows(2)
            .any(|it| it[0].address == it[1].address && it[0].function != it[1].function);
        table.sleds.dedup_by_key(|sled| sled.address);
        table.functions.sort_unstable_by_key(|function| function.id);
        table.functions.dedup_by_key(|function| function.id);
        let highest_id = table.id_limit() as u64 - 1;
        Error::check_limit("the number of traced functions", highest_id, 0..=MAX_FUNCTIONS as u64)?;
        Ok(table)
    }

    /// The number of the event type with this name, which is added if it is new.
    pub(super) fn event_type(&mut self, name: &'static str) -> Result<u32, Error> {
        let index = self.event_types.iter().position(|&it| it == name).unwrap_or_else(|| {
            self.event_types.push(name);
            self.event_types.len() - 1
        });
        Error::check_limit("the number of event types", index as u64 + 1, 0..=u16::MAX.into())?;
        Ok(index as u32 + 1)
    }

    /// One more than the highest id.
    pub fn id_limit(&self) -> usize {
        self.functions.last().map_or(0, |function| function.id.get() as usize) + 1
    }

    pub fn no_functions(&self) -> FunctionSet {
        FunctionSet::with_capacity(self.id_limit())
    }

    pub fn all_functions(&self) -> FunctionSet {
        let mut set = self.no_functions();
        set.insert_range(..);
        set
    }

    /// The functions whose sleds are the compiler's.
    pub fn compiled_functions(&self) -> FunctionSet {
        let mut set = self.no_functions();
        set.extend(self.sleds.iter().filter_map(|sled| match sled.target {
            Target::Compiled(id, _) => Some(id.get() as usize),
            _ => None,
        }));
        set
    }

    pub fn only(&self, id: FunctionId) -> Result<Chosen, Error> {
        let found = self.functions.binary_search_by_key(&id, |function| function.id);
        let mut set = found.map(|_| self.no_functions()).or(Err(Error::NoSuchFunction(id)))?;
        set.insert(id.get() as usize);
        Ok(Chosen { named: set.clone(), functions: set })
    }

    pub fn matching(&self, patterns: &str) -> Result<Chosen, Error> {
        let names =
            self.functions.iter().map(|&FunctionEntry { id, ref name, file, line, .. }| Identity {
                id,
                name,
                file,
                line,
            });
        let mut chosen = Chosen::from(self.no_functions());
        for (function, how) in self.functions.iter().zip(match_functions([patterns], names)?) {
            chosen.functions.set(function.id.get() as usize, how != Match::No);
            chosen.named.set(function.id.get() as usize, how == Match::ByName);
        }
        Ok(chosen)
    }

    /// The functions as users see them.
    pub fn list(&self, patched: &FunctionSet) -> Vec<Function> {
        let function = |&FunctionEntry { id, ref name, file, line, is_async, .. }| {
            let is_patched = patched[id.get() as usize];
            Function { id, name: name.to_string(), file, line, is_async, is_patched }
        };
        self.functions.iter().map(function).collect()
    }

    /// The names that each log of this process opens with.
    pub fn catalog(&self) -> Catalog {
        let mut catalog = empty_catalog();
        for &FunctionEntry { id, ref name, file, line, is_async, arguments } in &self.functions {
            catalog.add(Note::Function { id, is_async, arguments, line, file, name });
        }
        for (&name, id) in self.event_types.iter().zip(1..=u16::MAX) {
            catalog.add(Note::EventType { id, name });
        }
        self.notes.iter().for_each(|&note| catalog.add(note));
        if self.has_folded_code {
            catalog.add(Note::Remark("the linker folded functions with equal code (--icf), so their calls are under one name"));
        }
        catalog
    }
}

/// A catalog of this process with no notes.
pub fn empty_catalog() -> Catalog {
    let program = std::env::current_exe().unwrap_or_default();
    Catalog::new(std::process::id(), program.to_string_lossy().into_owned())
}
