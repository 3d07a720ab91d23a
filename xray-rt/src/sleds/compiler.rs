//! The sleds that the compiler puts into a program that `cargo xray` builds.

use xray_fmt::{CompiledTable, Note};

use super::map::instrumentation_map;
use super::table::{FunctionEntry, SledEntry, SledSource, Table, Target};
use crate::arch;
use crate::error::Error;

pub struct CompilerSleds;

impl SledSource for CompilerSleds {
    fn has_sleds(&self) -> bool {
        section().iter().any(|&byte| byte != 0)
    }

    fn add_to(&self, table: &mut Table) -> Result<(), Error> {
        let Some(compiled) = CompiledTable::decode(section()) else { return Ok(()) };
        let map = instrumentation_map();
        if map.len() != compiled.sleds().len() {
            return Err(Error::StaleTable);
        }
        table.sleds.extend(map.iter().zip(compiled.sleds()).filter_map(|(entry, sled)| {
            let ((id, role), address) = (sled?, entry.sled_address());
            Some(SledEntry { address, function: Some(id), target: Target::Compiled(id, role) })
        }));
        for note in compiled.notes() {
            match note {
                Note::Function { id, is_async, arguments, line, file, name } => {
                    let name = name.into();
                    table.functions.push(FunctionEntry {
                        id,
                        name,
                        file,
                        line,
                        is_async,
                        arguments,
                    });
                }
                other => table.notes.push(other),
            }
        }
        Ok(())
    }
}

fn section() -> &'static [u8] {
    let section = arch::compiled_table();
    let start = std::ptr::with_exposed_provenance(section.start);
    // SAFETY: the section is read-only, and stays mapped for as long as this code does.
    unsafe { std::slice::from_raw_parts(start, section.len()) }
}
