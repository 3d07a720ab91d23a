//! The sleds that `#[xray]` and the event macros put into a program.
//!
//! Inlining and generics copy a sled, so the assembly of each copy adds its own entry to a linkme
//! slice. Each function also has one entry in LLVM's `xray_instr_map`. Its place there is its id,
//! which is how `llvm-xray -m` arrives at the same ids.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use xray_fmt::{FunctionId, instr_map_ids};

use super::map::{MapEntry, instrumentation_map};
use super::table::{FunctionEntry, SledEntry, SledSource, Table, Target};
use crate::arch::{self, Edge};
use crate::error::Error;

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

// `SLEDS`, a distributed slice of entries, with `arch::COPY` in the name of its section.
include!(concat!(env!("OUT_DIR"), "/table.rs"));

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

impl Description {
    fn full_name(&self) -> String {
        let Self { path, name, .. } = *self;
        let outer = path.rsplit_once(':').map_or("", |(outer, _)| outer.trim_end_matches(':'));
        let separator = if outer.is_empty() || name.is_empty() { "" } else { "::" };
        let whole = [outer, separator, name].concat();
        // Few names have a closure in them, and looking for a brace is much quicker.
        if outer.contains('{') { whole.replace("::{{closure}}", "") } else { whole }
    }
}

pub struct AttributeSleds;

impl SledSource for AttributeSleds {
    fn has_sleds(&self) -> bool {
        arch::copies() > 1 || !SLEDS.is_empty()
    }

    fn add_to(&self, table: &mut Table) -> Result<(), Error> {
        if arch::copies() > 1 {
            return Err(Error::LinkedTwice);
        }
        let map = instrumentation_map();
        let ids = Vec::from_iter(instr_map_ids(map.iter().map(MapEntry::function_address)));
        let mut is_listed = vec![false; map.len()];
        for entry in SLEDS {
            let (description, mut function) = (entry.describe(), None);
            let Description { file, line, is_async, arguments, .. } = description;
            if !description.map_entry.is_null() {
                let offset = description.map_entry.addr().wrapping_sub(map.as_ptr().addr());
                let index = offset / size_of::<MapEntry>();
                function = ids.get(index).and_then(|&id| FunctionId::new(id));
                let id = function.ok_or(Error::SplitAcrossLibraries { file })?;
                description.id.inspect(|cell| cell.store(id.get(), Relaxed));
                if !std::mem::replace(&mut is_listed[index], true) {
                    let name = description.full_name().into();
                    table.functions.push(FunctionEntry {
                        id,
                        name,
                        file,
                        line,
                        is_async,
                        arguments,
                    });
                }
            } else if let Some(cell) = description.id {
                cell.store(table.event_type(description.name)?, Relaxed);
            }
            let target = match (entry.target, function) {
                (ENTRY_SLED, Some(id)) => Target::Trampoline(id, Edge::Entry),
                (EXIT_SLED, Some(id)) => Target::Trampoline(id, Edge::Exit),
                _ => Target::Code(resolve(&entry.target)),
            };
            table.sleds.push(SledEntry { address: resolve(&entry.site), function, target });
        }
        Ok(())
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

fn resolve(offset: &i32) -> usize {
    std::ptr::from_ref(offset).addr().wrapping_add_signed(*offset as isize)
}
