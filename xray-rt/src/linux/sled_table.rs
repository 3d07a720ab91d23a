//! Finds the sleds and functions that the linker has collected.
//!
//! Inlining and generics copy a sled, so the assembly of each copy adds its own entry to
//! a linkme slice. Each function also has one entry in LLVM's `xray_instr_map`. Its place there
//! is its id, which is how `llvm-xray -m` arrives at the same ids.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use xray_buffers::{Catalog, MAX_FUNCTIONS};
use xray_fmt::{FunctionId, Note};

use super::control::Set;
use super::{arch, check_limit};
use crate::Error;

/// The value of `Entry::target` for a sled at a function's entry.
pub const ENTRY_SLED: i32 = 0;
/// Its value for a sled at an exit.
pub const EXIT_SLED: i32 = 1;

/// Each offset counts from its own field, so the table needs no relocation.
#[repr(C)]
struct Entry {
    site: i32,
    /// To the function that fills in the sled's [`Description`], or 0 for a custom event.
    describe: i32,
    /// [`ENTRY_SLED`], [`EXIT_SLED`], or to the code that the sled jumps to.
    target: i32,
}

// `SLEDS`, a distributed slice of entries, and `COPY`, which is in the name of its section.
include!(concat!(env!("OUT_DIR"), "/table.rs"));

/// An entry of `xray_instr_map`, version 2. Clang does not align the section.
#[repr(C, packed)]
pub struct MapEntry {
    sled: i64,
    function: i64,
    rest: [u8; 16],
}

/// What the macros know of a function, a block or a type of event. Each sets only what it needs,
/// to keep binaries small.
#[doc(hidden)]
#[derive(Default)]
pub struct Description {
    /// Of the item that fills this in, which is nested in the traced function.
    pub path: &'static str,
    /// Follows the function's path, or stands alone if there is none.
    pub name: &'static str,
    pub file: &'static str,
    pub line: u32,
    pub is_async: bool,
    pub arguments: &'static str,
    /// Null for a type of event.
    pub map_entry: *const MapEntry,
    /// Where code after a sled looks for its id.
    pub id: Option<&'static AtomicU32>,
}

struct Function {
    id: FunctionId,
    description: Description,
}

// SAFETY: the one pointer is to a read-only section.
unsafe impl Send for Function {}

impl Function {
    fn name(&self) -> String {
        let Description { path, name, .. } = self.description;
        let outer = path.rsplit_once(':').map_or("", |(outer, _)| outer.trim_end_matches(':'));
        let separator = if outer.is_empty() || name.is_empty() { "" } else { "::" };
        let whole = [outer, separator, name].concat();
        // Few have one, and looking for a brace is much quicker.
        if outer.contains('{') { whole.replace("::{{closure}}", "") } else { whole }
    }
}

/// All that this module has.
#[derive(Default)]
pub struct Table {
    /// By address.
    pub sleds: Vec<Sled>,
    /// By id.
    functions: Vec<Function>,
    /// Of `functions`.
    names: Vec<String>,
    /// The names of the event types, from type 1 on.
    event_types: Vec<&'static str>,
    has_folded_code: bool,
}

#[derive(Clone, Copy)]
pub enum Edge {
    Entry,
    Exit,
}

/// Where a patched sled goes.
#[derive(Clone, Copy)]
pub enum Target {
    Trampoline(FunctionId, Edge),
    Code(usize),
}

pub struct Sled {
    pub site: usize,
    /// `None` for an event.
    pub function: Option<FunctionId>,
    pub target: Target,
}

pub fn has_sleds() -> bool {
    arch::copies() > 1 || !SLEDS.is_empty()
}

pub fn read() -> Result<Table, Error> {
    if arch::copies() > 1 {
        return Err(Error::LinkedTwice);
    }
    let map = arch::instrumentation_map();
    let (ids, mut table) = (llvm_ids(map), Table::default());
    for entry in SLEDS {
        let (description, mut function) = (entry.describe(), None);
        if description.map_entry.is_null() {
            if let Some(id) = description.id {
                id.store(table.event_type(description.name)?, Relaxed);
            }
        } else {
            let offset = description.map_entry.addr().wrapping_sub(map.as_ptr().addr());
            let id = ids.get(offset / size_of::<MapEntry>()).copied().flatten();
            let id = id.ok_or(Error::SplitAcrossLibraries { file: description.file })?;
            description.id.inspect(|cell| cell.store(id.get(), Relaxed));
            table.functions.push(Function { id, description });
            function = Some(id);
        }
        let target = match (entry.target, function) {
            (ENTRY_SLED, Some(id)) => Target::Trampoline(id, Edge::Entry),
            (EXIT_SLED, Some(id)) => Target::Trampoline(id, Edge::Exit),
            _ => Target::Code(resolve(&entry.target)),
        };
        table.sleds.push(Sled { site: resolve(&entry.site), function, target });
    }
    table.sleds.sort_unstable_by_key(|sled| (sled.site, sled.function));
    table.has_folded_code = table
        .sleds
        .windows(2)
        .any(|it| it[0].site == it[1].site && it[0].function != it[1].function);
    table.sleds.dedup_by_key(|sled| sled.site);
    table.functions.sort_unstable_by_key(|function| function.id);
    table.functions.dedup_by_key(|function| function.id);
    table.names = table.functions.iter().map(Function::name).collect();
    let highest_id = table.id_limit() as u64 - 1;
    check_limit("the number of traced functions", highest_id, 0, MAX_FUNCTIONS as u64)?;
    Ok(table)
}

/// A catalog of this process with no notes.
pub fn empty_catalog() -> Catalog {
    let program = std::env::current_exe().unwrap_or_default();
    Catalog::new(std::process::id(), program.to_string_lossy().into_owned())
}

impl Table {
    pub fn ids(&self) -> impl Iterator<Item = FunctionId> {
        self.functions.iter().map(|function| function.id)
    }

    /// One more than the highest id.
    pub fn id_limit(&self) -> usize {
        self.functions.last().map_or(0, |function| function.id.get() as usize) + 1
    }

    pub fn catalog(&self) -> Catalog {
        let mut catalog = empty_catalog();
        for (&Function { id, ref description }, name) in self.functions.iter().zip(&self.names) {
            let Description { is_async, arguments, line, file, .. } = *description;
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

    /// The ids and names of its functions.
    pub fn named(&self) -> impl Iterator<Item = (FunctionId, &str)> {
        self.ids().zip(self.names.iter().map(String::as_str))
    }

    pub fn has(&self, id: FunctionId) -> bool {
        self.functions.binary_search_by_key(&id, |function| function.id).is_ok()
    }

    /// The functions as users see them.
    pub fn list(&self, patched: &Set) -> Vec<crate::Function> {
        let function = |(&Function { id, ref description }, name): (_, &String)| {
            let Description { file, line, is_async, .. } = *description;
            let is_patched = patched[id.get() as usize];
            crate::Function { id, name: name.clone(), file, line, is_async, is_patched }
        };
        self.functions.iter().zip(&self.names).map(function).collect()
    }

    fn event_type(&mut self, name: &'static str) -> Result<u32, Error> {
        let index = self.event_types.iter().position(|&it| it == name).unwrap_or_else(|| {
            self.event_types.push(name);
            self.event_types.len() - 1
        });
        check_limit("the number of event types", index as u64 + 1, 0, u16::MAX.into())?;
        Ok(index as u32 + 1)
    }
}

impl Entry {
    fn describe(&self) -> Description {
        let mut description = Description::default();
        if self.describe != 0 {
            let address = std::ptr::with_exposed_provenance::<()>(resolve(&self.describe));
            // SAFETY: `__sled!` is only ever given a function of this type.
            let describe: fn(&mut Description) = unsafe { std::mem::transmute(address) };
            describe(&mut description);
        }
        description
    }
}

/// LLVM counts up whenever an entry is of another function than the one before. C++ that clang has
/// instrumented has several entries for a function.
fn llvm_ids(map: &[MapEntry]) -> Vec<Option<FunctionId>> {
    let (mut id, mut previous) = (0, 0);
    let ids = map.iter().map(|entry| {
        let function =
            (&raw const entry.function).addr().wrapping_add_signed(entry.function as isize);
        id += u32::from(std::mem::replace(&mut previous, function) != function);
        FunctionId::new(id)
    });
    ids.collect()
}

fn resolve(offset: &i32) -> usize {
    std::ptr::from_ref(offset).addr().wrapping_add_signed(*offset as isize)
}
