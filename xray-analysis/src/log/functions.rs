//! The functions of a log, numbered densely so that reports can keep them in plain vectors.

use foldhash::HashMap;
use xray_fmt::FunctionId;

/// The most functions that a [`crate::Log`] can have.
pub const MAX_FUNCTIONS: usize = 1 << 20;

/// A function's place in [`crate::Log::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionIndex(pub(crate) u32);

impl FunctionIndex {
    /// The place as a number.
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
    /// The log has an entry or an exit of it.
    pub is_called: bool,
}

impl Function {
    pub(crate) fn unnamed(id: FunctionId) -> Self {
        Self {
            id,
            name: format!("#{id}"),
            file: String::new(),
            line: 0,
            column: 0,
            is_async: false,
            argument_names: Vec::new(),
            is_called: false,
        }
    }

    /// Whether the log or a map gave it a name.
    pub fn is_named(&self) -> bool {
        !self.name.starts_with('#')
    }
}

/// A value for each function id. Ids are mostly small and dense, but a library's have high bits
/// set, and a damaged log's can be anything.
#[derive(Clone, Debug, Default)]
pub(crate) struct IdTable<T> {
    low: Vec<T>,
    high: HashMap<FunctionId, T>,
}

impl<T: Copy + Default + PartialEq> IdTable<T> {
    const LOW_IDS: usize = 1 << 18;

    #[inline(always)]
    pub(crate) fn get(&self, id: FunctionId) -> T {
        match self.low.get(id.get() as usize) {
            Some(&value) => value,
            None => self.get_high(id),
        }
    }

    #[inline(never)]
    fn get_high(&self, id: FunctionId) -> T {
        self.high.get(&id).copied().unwrap_or_default()
    }

    #[inline(never)]
    pub(crate) fn set(&mut self, id: FunctionId, value: T) {
        let index = id.get() as usize;
        if index < Self::LOW_IDS {
            self.low.resize(self.low.len().max(index + 1), T::default());
            self.low[index] = value;
        } else {
            self.high.insert(id, value);
        }
    }

    /// The ids whose value is not the default, in no order.
    pub(crate) fn ids(&self) -> impl Iterator<Item = FunctionId> {
        let low = (0..).zip(&self.low).filter(|(_, value)| **value != T::default());
        low.filter_map(|(id, _)| FunctionId::new(id)).chain(self.high.keys().copied())
    }
}

/// Joins the functions of several logs by name and place, since each build has its own ids.
#[derive(Debug, Default)]
pub(crate) struct FunctionTable {
    functions: Vec<Function>,
    id_is_taken: IdTable<bool>,
    last_spare_id: u32,
}

impl FunctionTable {
    /// Adds the functions of one log, and returns the index for each of its ids.
    pub(crate) fn add(&mut self, functions: Vec<Function>) -> IdTable<u32> {
        let key = |function: &Function| (function.name.clone(), function.file.clone());
        // Functions of one name, such as C++ constructors, are matched in the order of their ids.
        let mut earlier = HashMap::<_, Vec<usize>>::default();
        for (index, function) in self.functions.iter().enumerate().rev() {
            earlier.entry(key(function)).or_default().push(index);
        }
        let mut indexes = IdTable::default();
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
