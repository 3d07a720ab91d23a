//! A table for keys that are mostly small and dense, but can be anything.

use foldhash::HashMap;

const SMALL_KEYS: u64 = 1 << 18;

/// A value for each key, which is the default until it is set. A small key needs no hashing.
#[derive(Clone, Debug, Default)]
pub(crate) struct SparseTable<T> {
    small: Vec<T>,
    large: HashMap<u64, T>,
}

impl<T: Copy + Default + PartialEq> SparseTable<T> {
    #[inline(always)]
    pub(crate) fn get(&self, key: impl Into<u64>) -> T {
        let key = key.into();
        if key < self.small.len() as u64 { self.small[key as usize] } else { self.get_large(key) }
    }

    #[inline(never)]
    fn get_large(&self, key: u64) -> T {
        self.large.get(&key).copied().unwrap_or_default()
    }

    #[inline(never)]
    pub(crate) fn set(&mut self, key: impl Into<u64>, value: T) {
        match key.into() {
            key @ SMALL_KEYS.. => drop(self.large.insert(key, value)),
            key => {
                self.small.resize(self.small.len().max(key as usize + 1), T::default());
                self.small[key as usize] = value;
            }
        }
    }

    /// The keys whose value is not the default, in no order.
    pub(crate) fn keys(&self) -> impl Iterator<Item = u64> {
        let small = (0..).zip(&self.small).filter(|(_, value)| **value != T::default());
        small.map(|(key, _)| key).chain(self.large.keys().copied())
    }
}
