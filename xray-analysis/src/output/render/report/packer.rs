//! Counts the bytes of a page's JSON as it is made, and stores each name once.

use foldhash::HashMap;
use serde_json::Value;

use super::data::Name;
use crate::output::json;

pub(super) struct Packer {
    /// The bytes that are not yet spent.
    left: usize,
    names: Vec<Name>,
    indexes: HashMap<Name, usize>,
}

impl Packer {
    pub(super) fn new(bytes: usize) -> Self {
        Self { left: bytes, names: Vec::new(), indexes: HashMap::default() }
    }

    /// The index of `name` in [`Packer::into_names`].
    pub(super) fn name(&mut self, name: &Name) -> usize {
        *self.indexes.entry(Name::clone(name)).or_insert_with(|| {
            self.names.push(Name::clone(name));
            self.names.len() - 1
        })
    }

    pub(super) fn optional_name(&mut self, name: &Option<Name>) -> Option<usize> {
        name.as_ref().map(|name| self.name(name))
    }

    /// A part that may spend this many hundredths of the bytes that are left.
    pub(super) fn part(&mut self, percent: usize) -> Part<'_> {
        Part { allowance: self.left / 100 * percent, packer: self }
    }

    pub(super) fn into_names(self) -> Value {
        self.names.iter().map(|name| &**name).collect()
    }
}

pub(super) struct Part<'a> {
    packer: &'a mut Packer,
    allowance: usize,
}

impl Part<'_> {
    /// What `pack` gives, if there is room for it and its new names.
    pub(super) fn add(&mut self, pack: impl FnOnce(&mut Packer) -> Value) -> Option<Value> {
        let (known, packer) = (self.packer.names.len(), &mut *self.packer);
        let value = pack(packer);
        let names = packer.names[known..].iter().map(|name| json::string(name).len() + 1);
        let bytes = json::to_bytes(&value).len() + 1 + names.sum::<usize>();
        if bytes > self.allowance {
            packer.names.drain(known..).for_each(|name| _ = packer.indexes.remove(&name));
            return None;
        }
        (self.allowance, packer.left) = (self.allowance - bytes, packer.left - bytes);
        Some(value)
    }

    /// The first of `items`, as far as there is room.
    pub(super) fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        pack: impl Fn(&mut Packer, T) -> Value,
    ) -> Vec<Value> {
        items.into_iter().map_while(|item| self.add(|packer| pack(packer, item))).collect()
    }
}
