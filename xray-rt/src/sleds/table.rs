//! The sleds, functions and types of event of this executable or library, whatever made them.

use xray_buffers::{Catalog, MAX_FUNCTIONS};
use xray_fmt::{FunctionId, Identity, Note, choose_functions};

use crate::arch::Edge;
use crate::config::Function;
use crate::error::Error;

/// A bit for each function id. Bit 0 stands for all events.
pub type FunctionSet = fixedbitset::FixedBitSet;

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
}

pub struct FunctionEntry {
    pub id: FunctionId,
    pub name: String,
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

    pub fn only(&self, id: FunctionId) -> Result<FunctionSet, Error> {
        let found = self.functions.binary_search_by_key(&id, |function| function.id);
        let mut set = found.map(|_| self.no_functions()).or(Err(Error::NoSuchFunction(id)))?;
        set.insert(id.get() as usize);
        Ok(set)
    }

    pub fn matching(&self, patterns: &str) -> Result<FunctionSet, Error> {
        let names =
            self.functions.iter().map(|&FunctionEntry { id, ref name, file, line, .. }| Identity {
                id,
                name,
                file,
                line,
            });
        let mut set = self.no_functions();
        for (function, chosen) in self.functions.iter().zip(choose_functions([patterns], names)?) {
            set.set(function.id.get() as usize, chosen);
        }
        Ok(set)
    }

    /// The functions as users see them.
    pub fn list(&self, patched: &FunctionSet) -> Vec<Function> {
        let function = |&FunctionEntry { id, ref name, file, line, is_async, .. }| {
            let is_patched = patched[id.get() as usize];
            Function { id, name: name.clone(), file, line, is_async, is_patched }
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
