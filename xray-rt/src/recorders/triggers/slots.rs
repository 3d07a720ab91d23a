//! A small set that signal handlers and traced threads read, without waiting, while it changes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use xray_buffers::MAX_READERS;

use crate::sync::lock;

const ONE_CHANGE: u64 = 1 << MAX_READERS;

/// Has room for a member for each reader of the arena. Each slot has its own lock, so adding or
/// removing a member never hides another.
pub struct Slots<T> {
    members: [RwLock<Option<Arc<T>>>; MAX_READERS],
    /// A bit for each slot in use, below a count of changes.
    state: AtomicU64,
    editing: Mutex<()>,
}

/// The right to change the members, which one thread has at a time.
pub struct Editor<'a, T> {
    slots: &'a Slots<T>,
    _editing: MutexGuard<'a, ()>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        let members = [const { RwLock::new(None) }; MAX_READERS];
        Self { members, state: AtomicU64::new(0), editing: Mutex::new(()) }
    }
}

impl<T> Slots<T> {
    /// Offers something to each member, and returns whether any took it. If none did while members
    /// came and went, this tries again: one may have handed over to another behind its back.
    pub fn offer(&self, mut takes: impl FnMut(&T) -> bool) -> bool {
        loop {
            let (state, mut is_taken) = (self.state.load(SeqCst), false);
            let mut unvisited = state % ONE_CHANGE;
            while unvisited != 0 {
                if let Ok(member) = self.members[unvisited.trailing_zeros() as usize].try_read() {
                    is_taken |= member.as_deref().is_some_and(&mut takes);
                }
                unvisited &= unvisited - 1;
            }
            if is_taken || self.state.load(SeqCst) == state {
                return is_taken;
            }
        }
    }

    pub fn edit(&self) -> Editor<'_, T> {
        Editor { slots: self, _editing: lock(&self.editing) }
    }
}

impl<T> Editor<'_, T> {
    pub fn members(&self) -> Vec<Arc<T>> {
        (0..MAX_READERS).filter_map(|index| self.member(index)).collect()
    }

    pub fn insert(&mut self, member: Arc<T>) {
        let index = self.slots.state.load(SeqCst).trailing_ones() as usize;
        self.store(index, Some(member));
        self.slots.state.fetch_add(ONE_CHANGE + (1 << index), SeqCst);
    }

    /// Returns once no thread is visiting `member`.
    pub fn remove(&mut self, member: &Arc<T>) {
        let holds_it =
            |&index: &usize| self.member(index).is_some_and(|it| Arc::ptr_eq(&it, member));
        if let Some(index) = (0..MAX_READERS).find(holds_it) {
            self.slots.state.fetch_add(ONE_CHANGE - (1 << index), SeqCst);
            self.store(index, None);
        }
    }

    fn member(&self, index: usize) -> Option<Arc<T>> {
        self.slots.members[index].read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn store(&self, index: usize, member: Option<Arc<T>>) {
        *self.slots.members[index].write().unwrap_or_else(PoisonError::into_inner) = member;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_replaces_another_during_an_offer_gets_the_offer() {
        let (slots, [old, bystander, new]) =
            (Slots::default(), ["old", "bystander", "new"].map(Arc::new));
        slots.edit().insert(bystander);
        slots.edit().insert(old.clone());
        let mut replacement = Some(new);
        assert!(slots.offer(|&member| {
            if let Some(new) = replacement.take() {
                slots.edit().insert(new);
                slots.edit().remove(&old);
            }
            member != "bystander"
        }));
        assert!(!slots.offer(|&member| member == "old"));
    }
}
