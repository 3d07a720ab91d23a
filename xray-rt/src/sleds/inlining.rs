//! Which traced functions the compiler has put into one machine function.

use std::sync::OnceLock;

use xray_fmt::FunctionId;

use super::table::{SledEntry, Target};
use crate::arch::Edge;
use crate::os::module;
use crate::probe::hooks;

/// The address and the function of each sled at which a call can begin, sorted by address.
static ENTRIES: OnceLock<Box<[(usize, FunctionId)]>> = OnceLock::new();

/// Sets [`hooks::SHARES_FRAME`] for `sleds`, which are sorted by address.
pub fn publish(sleds: &[SledEntry]) {
    let entries = sleds.iter().filter(|it| !matches!(it.target, Target::Trampoline(_, Edge::Exit)));
    ENTRIES.get_or_init(|| entries.filter_map(|it| Some((it.address, it.function?))).collect());
    hooks::SHARES_FRAME.set(Some(shares_frame));
}

fn shares_frame(sled: usize, function: FunctionId) -> bool {
    let (Some(entries), Some(code)) = (ENTRIES.get(), module::function_around(sled)) else {
        return true;
    };
    let from_start = &entries[entries.partition_point(|entry| entry.0 < code.start)..];
    let mut within = from_start.iter().take_while(|entry| entry.0 < code.end);
    within.any(|&(address, other)| other == function && address != sled)
}
