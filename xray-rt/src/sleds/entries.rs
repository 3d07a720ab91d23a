//! Tells traced threads, by address, where calls can begin.

use std::sync::OnceLock;

use xray_fmt::{FunctionId, SledRole};

use super::table::{SledEntry, Target};
use crate::arch::Edge;
use crate::os::module;
use crate::probe::hooks;

/// The address and the function of each sled at which a call can begin, sorted by address.
type Entries = OnceLock<Box<[(usize, FunctionId)]>>;

static ENTRIES: Entries = OnceLock::new();
/// Only the compiler's.
static COMPILED_ENTRIES: Entries = OnceLock::new();

/// Sets [`hooks::SHARES_FRAME`] and [`hooks::FUNCTION_AT`] for `sleds`, which are sorted by address.
pub fn publish(sleds: &[SledEntry]) {
    let list = |is_listed: fn(Target) -> bool| {
        let listed = sleds.iter().filter(|it| is_listed(it.target));
        listed.filter_map(|it| Some((it.address, it.function?))).collect()
    };
    ENTRIES.get_or_init(|| list(|it| !matches!(it, Target::Trampoline(_, Edge::Exit))));
    COMPILED_ENTRIES.get_or_init(|| list(|it| matches!(it, Target::Compiled(_, SledRole::Entry))));
    hooks::SHARES_FRAME.set(Some(shares_frame));
    hooks::FUNCTION_AT.set(Some(function_at));
}

fn function_at(address: usize) -> Option<FunctionId> {
    let entries = COMPILED_ENTRIES.get()?;
    Some(entries[entries.binary_search_by_key(&address, |entry| entry.0).ok()?].1)
}

fn shares_frame(sled: usize, function: FunctionId) -> bool {
    let (Some(entries), Some(code)) = (ENTRIES.get(), module::function_around(sled)) else {
        return true;
    };
    let from_start = &entries[entries.partition_point(|entry| entry.0 < code.start)..];
    let mut within = from_start.iter().take_while(|entry| entry.0 < code.end);
    within.any(|&(address, other)| other == function && address != sled)
}
