//! Rewrites sleds while other threads run them.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::Ordering::{Acquire, Release};

use super::entries;
use super::table::{FunctionSet, SledEntry, Target};
use crate::arch::{self, CompiledSled, Jump, STUB_SIZE};
use crate::error::Error;
use crate::os::{code, module};

/// Once it is made, it does not allocate.
pub struct Patcher {
    segments: Vec<Segment>,
    has_compiled_sleds: bool,
}

/// The sleds in one segment of code.
struct Segment {
    /// Sorted by function.
    sites: Vec<Site>,
    /// The [`span`] of them all.
    span: Range<usize>,
}

struct Site {
    sled: Sled,
    /// The function's id, or 0 for an event.
    function: u32,
}

enum Sled {
    Attribute(Jump),
    Compiled(CompiledSled),
}

impl Site {
    fn addresses(&self) -> Range<usize> {
        match &self.sled {
            Sled::Attribute(jump) => jump.sled..jump.sled + 1,
            Sled::Compiled(sled) => sled.address..sled.address + CompiledSled::SIZE,
        }
    }
}

impl Segment {
    fn sites_of(&self, functions: RangeInclusive<usize>) -> &[Site] {
        let before = |id| self.sites.partition_point(|site| (site.function as usize) < id);
        &self.sites[before(*functions.start())..before(functions.end() + 1)]
    }
}

/// The addresses from the first of `sites` to the last.
fn span<'a>(sites: impl IntoIterator<Item = &'a Site>) -> Range<usize> {
    let ranges = sites.into_iter().map(Site::addresses);
    ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

impl Patcher {
    /// Writes the stubs for `sleds`, which must be all that this module has.
    pub fn new(sleds: &[SledEntry]) -> Result<Self, Error> {
        let room = arch::stub_room();
        let count = sleds.iter().filter(|it| matches!(it.target, Target::Trampoline(..))).count();
        let stubs = room.start..room.start + count * STUB_SIZE;
        assert!(stubs.end <= room.end, "each sled reserves room for its stub");
        let code = module::code();
        let mut segments: Vec<Vec<Site>> = code.iter().map(|_| Vec::new()).collect();
        let mut make_sites = || {
            let mut next_stub = stubs.start;
            for &SledEntry { address, function, target } in sleds {
                let sled = match target {
                    Target::Code(code) => Sled::Attribute(Jump::new(address, code)),
                    Target::Compiled(id, role) => {
                        Sled::Compiled(CompiledSled::new(address, id, role))
                    }
                    Target::Trampoline(function, edge) => {
                        let stub = next_stub;
                        next_stub += STUB_SIZE;
                        let place = std::ptr::with_exposed_provenance_mut::<[u8; STUB_SIZE]>(stub);
                        // SAFETY: the room is reserved for this, and writable now. No thread runs
                        // there yet, unless this is a forked child, which writes the same bytes.
                        unsafe { place.write(arch::stub(stub, address, function, edge)) };
                        Sled::Attribute(Jump::new(address, stub))
                    }
                };
                if let Some(segment) = code.iter().position(|code| code.contains(&address)) {
                    segments[segment]
                        .push(Site { sled, function: function.map_or(0, |id| id.get()) });
                }
            }
        };
        if stubs.is_empty() {
            make_sites();
        } else {
            // SAFETY: the room is whole pages that hold nothing but stubs.
            unsafe { write_code(stubs.clone(), make_sites) }?;
        }
        let segment = |mut sites: Vec<Site>| {
            sites.sort_unstable_by_key(|site| site.function);
            Segment { span: span(&sites), sites }
        };
        code::prepare_to_synchronise();
        entries::publish(sleds);
        Ok(Self {
            segments: segments.into_iter().map(segment).collect(),
            has_compiled_sleds: sleds.iter().any(|it| matches!(it.target, Target::Compiled(..))),
        })
    }

    /// Rewrites the sleds of the functions that are `changing`: to jumps if they are `wanted`, and
    /// to nops otherwise. A sled that something else has changed is left alone, and reported.
    pub fn rewrite(&self, changing: &FunctionSet, wanted: &FunctionSet) -> Result<(), Error> {
        let (Some(least), Some(most)) = (changing.minimum(), changing.maximum()) else {
            return Ok(());
        };
        let has_no_gap = changing.contains_all_in_range(least..most);
        self.rewrite_segments(|segment| {
            let sites = segment.sites_of(least..=most);
            let span =
                if sites.len() == segment.sites.len() { segment.span.clone() } else { span(sites) };
            let sites =
                sites.iter().filter(move |site| has_no_gap || changing[site.function as usize]);
            (span, sites.map(|site| (site, wanted[site.function as usize])))
        })
    }

    /// The same for a few functions, which all change the same way.
    pub fn rewrite_few(&self, functions: &[usize], patched: bool) -> Result<(), Error> {
        self.rewrite_segments(|segment| {
            let sites = functions.iter().flat_map(|&id| segment.sites_of(id..=id));
            (span(sites.clone()), sites.map(move |site| (site, patched)))
        })
    }

    /// `choose` gives the sites to change, each with whether to patch it, and a range that has them.
    fn rewrite_segments<'a, Sites: Iterator<Item = (&'a Site, bool)> + Clone>(
        &'a self,
        choose: impl Fn(&'a Segment) -> (Range<usize>, Sites),
    ) -> Result<(), Error> {
        let mut foreign = None;
        for (span, sites) in self.segments.iter().map(choose).filter(|(span, _)| !span.is_empty()) {
            let rewrite_sites = || {
                let prepare = |(site, patched): &(&Site, bool)| match &site.sled {
                    // SAFETY: this runs in `write_code`, for a range that has the sled.
                    Sled::Compiled(sled) => *patched && unsafe { sled.prepare() },
                    Sled::Attribute(_) => false,
                };
                if self.has_compiled_sleds && sites.clone().filter(prepare).count() > 0 {
                    code::synchronise_cores();
                }
                for (site, patched) in sites {
                    // SAFETY: as above, and a sled of the compiler's has been prepared.
                    let is_ours = unsafe {
                        match &site.sled {
                            Sled::Attribute(jump) => jump.set(patched),
                            Sled::Compiled(sled) => sled.set(patched),
                        }
                    };
                    if !is_ours {
                        foreign = Some(site.addresses().start);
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
