//! The functions of a log, numbered densely so that reports can keep them in plain vectors.

use crate::sparse::SparseTable;
use foldhash::HashMap;
use xray_fmt::FunctionId;

/// A function's index in [`crate::Log::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionIndex(pub(crate) u32);

impl FunctionIndex {
    /// The index as a number.
    #[inline(always)]
    pub const fn get(self) -> usize {
        self.0 as usize
    }
}

/// A function that a log names or calls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function {
    /// Its id in the log. Where several logs disagree, it is one that no other function has.
    pub id: FunctionId,
    /// Its qualified name, or `#id` if nothing names it.
    pub name: String,
    /// Its source file, or nothing.
    pub file: String,
    /// Its line there, or 0.
    pub line: u32,
    /// Its column there, or 0.
    pub column: u32,
    /// Each of its calls in the log is one poll.
    pub is_async: bool,
    /// The names of its logged arguments.
    pub argument_names: Vec<String>,
    /// The log has a call of it, or counts some that a threshold dropped.
    pub is_called: bool,
}

impl Function {
    pub(crate) fn unnamed(id: FunctionId) -> Self {
        let (file, line, column, is_async, argument_names, is_called) = Default::default();
        Self { id, name: format!("#{id}"), file, line, column, is_async, argument_names, is_called }
    }

    /// Whether the log or a map gave it a name.
    pub fn is_named(&self) -> bool {
        !self.name.starts_with('#')
    }
}

/// Joins the functions of several logs by name and file, since each build has its own ids.
#[derive(Debug, Default)]
pub(crate) struct FunctionTable {
    functions: Vec<Function>,
    id_is_taken: SparseTable<bool>,
    last_spare_id: u32,
}

impl FunctionTable {
    /// Adds the functions of one log, and returns the index for each of its ids.
    pub(crate) fn add(&mut self, functions: Vec<Function>) -> SparseTable<u32> {
        let key = |function: &Function| (function.name.clone(), function.file.clone());
        // Functions of one name, such as C++ constructors, are matched in the order of their ids.
        let mut earlier = HashMap::<_, Vec<usize>>::default();
        for (index, function) in self.functions.iter().enumerate().rev() {
            earlier.entry(key(function)).or_default().push(index);
        }
        let mut indexes = SparseTable::default();
        for mut function in functions {
            let id = function.id;
            let same = if earlier.is_empty() { None } else { earlier.get_mut(&key(&function)) };
            let index = same.and_then(Vec::pop).unwrap_or(self.functions.len());
            if let Some(same) = self.functions.get_mut(index) {
                same.is_called |= function.is_called;
            } else {
                while self.id_is_taken.get(function.id) {
                    self.last_spare_id += 1;
                    function.id = FunctionId::new(self.last_spare_id)
                        .expect("there are more ids than MAX_FUNCTIONS");
                }
                self.id_is_taken.set(function.id, true);
                self.functions.push(function);
            }
            indexes.set(id, index as u32);
        }
        indexes
    }

    pub(crate) fn len(&self) -> usize {
        self.functions.len()
    }

    pub(crate) fn into_functions(self) -> Vec<Function> {
        self.functions
    }
}
