//! Names a log's functions from maps, and notices a map of another build.
//!
//! clang numbers the *objects* of a process: the program is 0, and its shared libraries count from 1.
//! A function's id in a log is its object's number, then its id in that object's map. Nothing says
//! which library has which number, so a map is used only where the ids leave no other choice.

use std::collections::BTreeMap;

use xray_fmt::{Action, FunctionId};

use super::functions::Function;
use super::map::{InstrumentationMap, SledKind};
use crate::sparse::SparseTable;

/// The bits of an id below the number of its object.
const FUNCTION_BITS: u32 = 24;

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

/// Why the maps did not name all of a log's functions for certain.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NamingProblem {
    /// A map seems to be of another build.
    OtherBuild(MapMismatch),
    /// No map was given for the object with this number: 0 for the program, or else a library.
    NoMap(u32),
    /// The log does not show which of these maps, if any, is that of the object with this number.
    WhichMap(u32, Vec<String>),
}

/// A set of [`Action`]s.
#[inline(always)]
pub(super) fn action_bit(action: Action) -> u8 {
    1 << action as u8
}

/// The unnamed functions of one object, each under its id in the object's map.
#[derive(Default)]
struct Object<'a> {
    number: u32,
    functions: BTreeMap<u32, &'a mut Function>,
}

/// Fills in what `maps` know of the unnamed ones among `functions`, of which the log has `actions`.
pub(super) fn name_from_maps(
    functions: &mut [Function],
    actions: &SparseTable<u8>,
    maps: &[InstrumentationMap],
) -> Vec<NamingProblem> {
    if maps.is_empty() {
        return Vec::new();
    }
    let mut objects = BTreeMap::<u32, Object<'_>>::new();
    for function in functions.iter_mut().filter(|function| !function.is_named()) {
        let (number, id) = (function.id.get() >> FUNCTION_BITS, function.id.get());
        let object =
            objects.entry(number).or_insert_with(|| Object { number, ..Object::default() });
        object.functions.insert(id & ((1 << FUNCTION_BITS) - 1), function);
    }
    let mut problems = Vec::new();
    for map in maps {
        if let Some(object) = map.object().and_then(|number| objects.remove(&number)) {
            problems.extend(object.name_from(map, actions));
        }
    }
    let (libraries, program) = objects.into_values().partition(|object| object.number > 0);
    for (objects, are_libraries) in [(program, false), (libraries, true)] {
        let maps =
            maps.iter().filter(|it| it.object().is_none() && it.is_library() == are_libraries);
        pair_off(objects, maps.collect(), actions, &mut problems);
    }
    problems
}

/// Names each of `objects` from the one of `maps` that must be its own.
fn pair_off(
    mut objects: Vec<Object<'_>>,
    mut maps: Vec<&InstrumentationMap>,
    actions: &SparseTable<u8>,
    problems: &mut Vec<NamingProblem>,
) {
    loop {
        let fits =
            |object: usize, map: usize| objects[object].mismatch(maps[map], actions).is_none();
        let (mut each_object, mut each_map) = (0..objects.len(), 0..maps.len());
        // Whichever side is the smaller is taken to have all its partners on the other.
        let pair = match (objects.len(), maps.len()) {
            (1, 1) => Some((0, 0)),
            (fewer, more) if fewer <= more => each_object.find_map(|object| {
                Some((object, only(each_map.clone().filter(|&map| fits(object, map)))?))
            }),
            _ => each_map.find_map(|map| {
                Some((only(each_object.clone().filter(|&object| fits(object, map)))?, map))
            }),
        };
        let Some((object, map)) = pair else { break };
        problems.extend(objects.remove(object).name_from(maps.remove(map), actions));
    }
    problems.extend(objects.iter().map(|object| match &maps[..] {
        [] => NamingProblem::NoMap(object.number),
        maps => {
            NamingProblem::WhichMap(object.number, maps.iter().map(|it| it.name().into()).collect())
        }
    }));
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

impl Object<'_> {
    fn mismatch(&self, map: &InstrumentationMap, actions: &SparseTable<u8>) -> Option<MapMismatch> {
        let mut possible = BTreeMap::<u32, u8>::new();
        for sled in map.sleds().iter().filter(|sled| self.functions.contains_key(&sled.id)) {
            *possible.entry(sled.id).or_default() |= match sled.kind {
                SledKind::TailExit => action_bit(Action::TailExit),
                SledKind::LogArgsEnter => action_bit(Action::EntryWithArguments),
                _ => 0,
            };
        }
        let problem = |id_in_map: &u32, id: FunctionId| {
            let Some(&possible) = possible.get(id_in_map) else { return Some("is not in the map") };
            let is_impossible = |action| actions.get(id) & !possible & action_bit(action) != 0;
            let tail =
                is_impossible(Action::TailExit).then_some("has a tail call that the map lacks");
            tail.or(is_impossible(Action::EntryWithArguments)
                .then_some("logs an argument that the map lacks"))
        };
        self.functions.iter().find_map(|(id_in_map, function)| {
            let problem = problem(id_in_map, function.id)?;
            Some(MapMismatch { problem, map: map.name().to_owned(), function: function.id })
        })
    }

    fn name_from(
        mut self,
        map: &InstrumentationMap,
        actions: &SparseTable<u8>,
    ) -> Option<NamingProblem> {
        let mismatch = self.mismatch(map, actions);
        for (id, symbol) in map.symbols(|id| self.functions.contains_key(&id.get())) {
            if let Some(function) = self.functions.get_mut(&id.get()) {
                function.name = symbol.name.unwrap_or_else(|| std::mem::take(&mut function.name));
                (function.file, function.line, function.column) =
                    (symbol.file, symbol.line, symbol.column);
            }
        }
        mismatch.map(NamingProblem::OtherBuild)
    }
}
