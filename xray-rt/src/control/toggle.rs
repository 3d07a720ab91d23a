//! The right to change sleds and the epoch. The controller waits for it; a traced thread only tries.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::probe::{Epoch, GATE};
use crate::sleds::Patcher;

/// A forked child has the same sleds, so it inherits this.
pub(super) static PATCHER: OnceLock<Patcher> = OnceLock::new();

pub(super) struct Toggling(());

impl Toggling {
    pub fn try_begin() -> Option<Self> {
        (!GATE.wiped.is_toggling.swap(true, Acquire)).then(|| Self(()))
    }

    /// A traced thread keeps it for microseconds.
    pub fn begin() -> Self {
        loop {
            match Self::try_begin() {
                Some(toggling) => return toggling,
                None => std::thread::sleep(std::time::Duration::from_micros(20)),
            }
        }
    }
}

impl Drop for Toggling {
    fn drop(&mut self) {
        GATE.wiped.is_toggling.store(false, Release);
    }
}

/// Must come before a rewrite. A function counts as patched only while every copy of its sleds is,
/// so threads hear of those that are `going` before they can miss a sled.
pub(super) fn announce_rewrite(flags: Epoch, going: impl Iterator<Item = usize>) {
    let epoch = Epoch::next(flags | Epoch::REWRITING);
    GATE.with_arena(|arena| arena.mark_unpatched(going, epoch.0));
    GATE.set(epoch);
}

/// Begins a new epoch, from which `functions` count as patched.
pub(super) fn announce_patched(flags: Epoch, functions: impl Iterator<Item = usize>) {
    let epoch = Epoch::next(flags);
    if epoch.has(Epoch::RECORDING) {
        GATE.with_arena(|arena| arena.mark_patched(functions, epoch.0));
    }
    GATE.set(epoch);
}
