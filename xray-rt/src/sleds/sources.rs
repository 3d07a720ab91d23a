//! The list of all that can put sleds into a program.

use super::attribute::AttributeSleds;
use super::compiler::CompilerSleds;
use super::table::{SledSource, Table};
use crate::error::Error;

const SOURCES: [&dyn SledSource; 2] = [&AttributeSleds, &CompilerSleds];

/// Whether there is anything to trace. This is quick.
pub fn has_sleds() -> bool {
    SOURCES.iter().any(|source| source.has_sleds())
}

pub fn read_table() -> Result<Table, Error> {
    Table::of(&SOURCES)
}
