//! Rewrites sleds while other threads run them.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::inlining;
use super::table::{FunctionSet, SledEntry, Target};
use crate::arch::{self, Jump, STUB_SIZE};
use crate::error::Error;
use crate::os::{code, module};

pub struct Patcher {
    segments: Vec<Segment>,
}

/// The sleds in one segment of code.
struct Segment {
    /// Sorted by function.
    sites: Vec<Site>,
    /// The [`span`] of them all.
    span: Range<usize>,
}

struct Site {
    jump: Jump,
    /// The function's id, or 0 for an event.
    function: u32,
}

/// The addresses from the first of `sites` to the last.
fn span(sites: &[Site]) -> Range<usize> {
    let addresses = || sites.iter().map(|site| site.jump.sled);
    addresses().min().unwrap_or(0)..addresses().max().map_or(0, |last| last + 1)
}

impl Patcher {
    /// Writes the stubs for `sleds`, which must be all that this module has.
    pub fn new(sleds: &[SledEntry]) -> Result<Self, Error> {
        let room = arch::stub_room();
        let stubs = room.start..room.start + sleds.len() * STUB_SIZE;
        assert!(stubs.end <= room.end, "each sled reserves room for its stub");
        let code = module::code();
        let mut segments: Vec<Vec<Site>> = code.iter().map(|_| Vec::new()).collect();
        let write_stubs = || {
            for (sled, stub) in sleds.iter().zip(stubs.clone().step_by(STUB_SIZE)) {
                let destination = match sled.target {
                    Target::Code(address) => address,
                    Target::Trampoline(function, edge) => {
                        let bytes = arch::stub(stub, sled.address, function, edge);
                        let place = std::ptr::with_exposed_provenance_mut::<[u8; STUB_SIZE]>(stub);
                        // SAFETY: the room is reserved for this, and writable now. No thread runs
                        // there yet, unless this is a forked child, which writes the same bytes.
                        unsafe { place.write(bytes) };
                        stub
                    }
                };
                if let Some(segment) = code.iter().position(|code| code.contains(&sled.address)) {
                    segments[segment].push(Site {
                        jump: Jump::new(sled.address, destination),
                        function: sled.function.map_or(0, |id| id.get()),
                    });
                }
            }
        };
        if !stubs.is_empty() {
            // SAFETY: the room is whole pages that hold nothing but stubs.
            unsafe { write_code(stubs.clone(), write_stubs) }?;
        }
        let segment = |mut sites: Vec<Site>| {
            sites.sort_unstable_by_key(|site| site.function);
            Segment { span: span(&sites), sites }
        };
        code::prepare_to_synchronise();
        inlining::publish(sleds);
        Ok(Self { segments: segments.into_iter().map(segment).collect() })
    }

    /// Rewrites the sleds of the functions that are `changing`: to jumps if they are `wanted`, and
    /// to nops otherwise. A sled that something else has changed is left alone, and reported.
    pub fn rewrite(&self, changing: &FunctionSet, wanted: &FunctionSet) -> Result<(), Error> {
        let (Some(least), Some(most)) = (changing.minimum(), changing.maximum()) else {
            return Ok(());
        };
        let mut foreign = None;
        let has_no_gap = changing.contains_all_in_range(least..most);
        for Segment { sites: all, span: whole } in &self.segments {
            let before = |id| all.partition_point(|site| (site.function as usize) < id);
            let sites = &all[before(least)..before(most + 1)];
            if sites.is_empty() {
                continue;
            }
            let span = if sites.len() == all.len() { whole.clone() } else { span(sites) };
            let rewrite_sites = || {
                for Site { jump, function } in sites {
                    let function = *function as usize;
                    // SAFETY: this runs in `write_code`, for a range that has the sled.
                    if (has_no_gap || changing[function]) && !unsafe { jump.set(wanted[function]) }
                    {
                        foreign = Some(jump.sled);
                    }
                }
            };
            // One change of protection for each sled would take a thousand times as long.
            // SAFETY: the range lies in one segment of code.
            unsafe { write_code(span, rewrite_sites) }?;
        }
        // If this is refused, the interrupts for the change of protection and the coherent cache
        // have done the same.
        code::synchronise_cores();
        foreign.map_or(Ok(()), |address| Err(Error::SledChanged { address }))
    }
}

/// Runs `write` while `range` is writable, and keeps other versions of this crate from taking
/// that permission away meanwhile.
///
/// # Safety
///
/// As for [`code::while_writable`].
unsafe fn write_code(range: Range<usize>, write: impl FnOnce()) -> Result<(), Error> {
    // The lock holds a pid, so that a forked child can tell that the holder is not there.
    let (lock, pid) = (arch::patch_lock(), std::process::id());
    while lock.swap(pid, Acquire) == pid {
        std::thread::yield_now();
    }
    // SAFETY: passed on to the caller.
    let result = unsafe { code::while_writable(range, write) };
    lock.store(0, Release);
    result.map_err(Error::PatchingForbidden)
}
