//! Names a log's functions from a map, and notices a map of another build.

use std::collections::BTreeMap;

use xray_fmt::{Action, FunctionId};

use super::functions::Function;
use super::map::{InstrumentationMap, SledKind};
use crate::sparse::SparseTable;

/// clang gives the functions of shared libraries ids from here on. A program's map lacks them.
const FIRST_LIBRARY_ID: u32 = 1 << 24;

/// Evidence that a map is not that of the program that wrote a log. clang's logs carry no build
/// id, so a build with much the same functions can go unnoticed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapMismatch {
    /// The map's path or name.
    pub map: String,
    /// A function in the log.
    pub function: FunctionId,
    /// What is wrong with it.
    pub problem: &'static str,
}

/// A set of [`Action`]s.
#[inline(always)]
pub(super) fn action_bit(action: Action) -> u8 {
    1 << action as u8
}

/// Fills in what `map` knows of the unnamed ones among `functions`, of which the log has `actions`.
pub(super) fn name_from_map(
    functions: &mut BTreeMap<FunctionId, Function>,
    actions: &SparseTable<u8>,
    map: &InstrumentationMap,
) -> Option<MapMismatch> {
    let unnamed = |id| functions.get(&id).is_some_and(|function| !function.is_named());
    let mut possible = BTreeMap::<u32, u8>::new();
    for sled in map.sleds().iter().filter(|sled| FunctionId::new(sled.id).is_some_and(unnamed)) {
        *possible.entry(sled.id).or_default() |= match sled.kind {
            SledKind::TailExit => action_bit(Action::TailExit),
            SledKind::LogArgsEnter => action_bit(Action::EntryWithArguments),
            _ => 0,
        };
    }
    let problem = |id: FunctionId| {
        let Some(&possible) = possible.get(&id.get()) else { return Some("is not in the map") };
        let is_impossible = |action| actions.get(id) & !possible & action_bit(action) != 0;
        let tail = is_impossible(Action::TailExit).then_some("has a tail call that the map lacks");
        tail.or(is_impossible(Action::EntryWithArguments)
            .then_some("logs an argument that the map lacks"))
    };
    let mut checked =
        functions.keys().copied().filter(|&id| unnamed(id) && id.get() < FIRST_LIBRARY_ID);
    let mismatch = checked.find_map(|function| {
        Some(MapMismatch { problem: problem(function)?, map: map.name().to_owned(), function })
    });

    for (id, symbol) in map.symbols(unnamed) {
        if let Some(function) = functions.get_mut(&id) {
            function.name = symbol.name.unwrap_or_else(|| std::mem::take(&mut function.name));
            (function.file, function.line, function.column) =
                (symbol.file, symbol.line, symbol.column);
        }
    }
    mismatch
}
