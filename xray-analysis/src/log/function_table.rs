//! Joins the functions of several logs by name and file, since each build has its own ids.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use xray_fmt::{FunctionId, Note, qualifiers};

use super::functions::{Function, FunctionIndex};
use crate::sparse::SparseTable;

/// The functions that a log's own notes name.
#[derive(Debug, Default)]
pub(super) struct Catalog {
    pub(super) has: SparseTable<bool>,
    /// The index in the table for each id.
    pub(super) indexes: SparseTable<u32>,
}

#[derive(Debug, Default)]
pub(super) struct FunctionTable {
    functions: Vec<Function>,
    /// The indexes of the first `indexed` functions, by name and file. One log needs none.
    by_name: HashMap<(String, String), Vec<usize>>,
    indexed: usize,
    /// By their notes. The thousands of logs of a test run are those of a few programs.
    catalogs: HashMap<Vec<u8>, Rc<Catalog>>,
    id_is_taken: SparseTable<bool>,
    last_spare_id: u32,
}

impl FunctionTable {
    /// Adds the functions that the `function` notes of one log name.
    pub(super) fn add_catalog(&mut self, payloads: &[&[u8]]) -> Rc<Catalog> {
        // No note has this byte, which is not UTF-8.
        let key = payloads.join(&u8::MAX);
        if let Some(known) = self.catalogs.get(&key) {
            return Rc::clone(known);
        }
        let functions =
            payloads.iter().filter_map(|payload| Function::noted(Note::parse(payload).ok()?));
        let functions = BTreeMap::from_iter(functions.map(|function| (function.id, function)));
        let mut catalog = Catalog::default();
        functions.keys().for_each(|&id| catalog.has.set(id, true));
        self.add(functions.into_values().collect(), &mut catalog.indexes);
        Rc::clone(self.catalogs.entry(key).or_insert(Rc::new(catalog)))
    }

    /// Adds functions of one log, and sets the index for each of their ids.
    pub(super) fn add(&mut self, functions: Vec<Function>, indexes: &mut SparseTable<u32>) {
        for (same, mut function) in self.find(&functions).into_iter().zip(functions) {
            indexes.set(function.id, same.unwrap_or(self.functions.len()) as u32);
            if same.is_none() {
                while self.id_is_taken.get(function.id) {
                    self.last_spare_id += 1;
                    function.id = FunctionId::new(self.last_spare_id)
                        .expect("there are more ids than MAX_FUNCTIONS");
                }
                self.id_is_taken.set(function.id, true);
                self.functions.push(function);
            }
        }
    }

    /// The index that each of `functions` already has. Those of one name and file are matched by
    /// their lines, and the rest in the order of their ids, since an edit can have moved them.
    fn find(&mut self, functions: &[Function]) -> Vec<Option<usize>> {
        let mut found = vec![None; functions.len()];
        if self.functions.is_empty() || functions.is_empty() {
            return found;
        }
        let key = |function: &Function| (function.name.clone(), function.file.clone());
        for (index, function) in self.functions.iter().enumerate().skip(self.indexed) {
            self.by_name.entry(key(function)).or_default().push(index);
        }
        self.indexed = self.functions.len();

        let mut namesakes = HashMap::<_, Vec<usize>>::default();
        for (place, function) in functions.iter().enumerate() {
            namesakes.entry(key(function)).or_default().push(place);
        }
        for (key, mut places) in namesakes {
            let mut by_line = BTreeMap::<u32, Vec<usize>>::new();
            for &index in self.by_name.get(&key).into_iter().flatten().rev() {
                by_line.entry(self.functions[index].line).or_default().push(index);
            }
            places.retain(|&place| {
                found[place] = by_line.get_mut(&functions[place].line).and_then(Vec::pop);
                found[place].is_none()
            });
            let mut rest = Vec::from_iter(by_line.into_values().flatten());
            rest.sort_unstable();
            places.into_iter().zip(rest).for_each(|(place, index)| found[place] = Some(index));
        }
        found
    }

    /// Takes in what the `notes` of one log say of its functions beside their names.
    pub(super) fn note_origins(
        &mut self,
        notes: &[&[u8]],
        called: impl Iterator<Item = FunctionId>,
        index_of: impl Fn(FunctionId) -> Option<FunctionIndex>,
    ) {
        let mut annotated = None;
        for note in notes.iter().filter_map(|note| Note::parse(note).ok()) {
            match note {
                Note::Crate { function, name } if let Some(index) = index_of(function) => {
                    self.functions[index.get()].noted_crate = Some(name.into());
                }
                Note::Compiled { except } => {
                    annotated =
                        Some(HashSet::<u32>::from_iter(except.split(' ').flat_map(str::parse)));
                }
                _ => {}
            }
        }
        let is_compiled =
            |id: &FunctionId| annotated.as_ref().is_some_and(|it| !it.contains(&id.get()));
        for index in called.filter(is_compiled).filter_map(index_of) {
            self.functions[index.get()].is_compiled = true;
        }
    }

    pub(super) fn mark_called(&mut self, index: u32) {
        self.functions[index as usize].is_called = true;
    }

    pub(super) fn len(&self) -> usize {
        self.functions.len()
    }

    /// The functions, with a qualifier after each name that several have.
    pub(super) fn into_functions(self) -> Vec<Function> {
        let mut functions = self.functions;
        let mut first_of_name = HashMap::default();
        first_of_name.reserve(functions.len());
        let mut groups = HashMap::<usize, Vec<usize>>::default();
        for (index, function) in functions.iter().enumerate() {
            let first = *first_of_name.entry(function.name.as_str()).or_insert(index);
            if first != index {
                groups.entry(first).or_insert_with(|| vec![first]).push(index);
            }
        }
        for mut group in groups.into_values() {
            group.sort_by_key(|&index| (&functions[index].file, functions[index].line));
            let identities = Vec::from_iter(group.iter().map(|&index| functions[index].identity()));
            for (rank, (qualifier, index)) in qualifiers(&identities).iter().zip(group).enumerate()
            {
                functions[index].qualify(qualifier, rank);
            }
        }
        functions
    }
}
