//! Finds the sleds and functions that the linker has collected.
//!
//! Inlining and generics copy a sled, so the assembly of each copy adds its own entry to
//! [`XRAY_SLEDS_1`]. Each function also has one entry in LLVM's `xray_instr_map`. Its place there
//! is its id, which is how `llvm-xray -m` arrives at the same ids.

use linkme::distributed_slice;
use xray_fmt::FunctionId;

use super::arch;

/// The value of [`Entry::target`] for a sled at a function's entry.
pub const ENTRY_SLED: i32 = 0;
/// Its value for a sled at an exit.
pub const EXIT_SLED: i32 = 1;

/// Each offset counts from its own field, so the table needs no relocation.
#[repr(C)]
struct Entry {
    site: i32,
    /// To the function that returns the traced function's [`Description`], or 0 for an event.
    describe: i32,
    /// [`ENTRY_SLED`], [`EXIT_SLED`], or to the code that the sled jumps to.
    target: i32,
}

/// The number is the version of [`Entry`]. [`crate::__sled`] names this slice's section.
#[distributed_slice]
static XRAY_SLEDS_1: [Entry];

/// An entry of `xray_instr_map`, version 2. Clang does not align the section.
#[repr(C, packed)]
pub struct MapEntry {
    sled: i64,
    function: i64,
    rest: [u8; 16],
}

/// What the attribute knows of a function.
#[doc(hidden)]
pub struct Description {
    /// The path of the item that returns this, which is nested in the traced function.
    pub path: &'static str,
    pub file: &'static str,
    pub line: u32,
    pub map_entry: *const MapEntry,
}

pub struct Function {
    pub id: FunctionId,
    pub name: &'static str,
    pub file: &'static str,
    pub line: u32,
}

#[derive(Clone, Copy)]
pub enum Edge {
    Entry,
    Exit,
}

/// Where a patched sled goes.
#[derive(Clone, Copy)]
pub enum Target {
    Trampoline(FunctionId, Edge),
    Code(usize),
}

pub struct Sled {
    pub site: usize,
    /// `None` for an event.
    pub function: Option<FunctionId>,
    pub target: Target,
}

pub fn has_sleds() -> bool {
    !XRAY_SLEDS_1.is_empty()
}

/// All the sleds of this module by address, and its functions by id.
pub fn read() -> (Vec<Sled>, Vec<Function>) {
    let map = arch::instrumentation_map();
    let ids = llvm_ids(map);
    let (mut sleds, mut functions) = (Vec::with_capacity(XRAY_SLEDS_1.len()), Vec::new());
    for entry in XRAY_SLEDS_1 {
        let mut function = None;
        if entry.describe != 0 {
            let address = std::ptr::with_exposed_provenance::<()>(resolve(&entry.describe));
            // SAFETY: `__sled!` is only ever given a function of this type.
            let describe: fn() -> Description = unsafe { std::mem::transmute(address) };
            let Description { path, file, line, map_entry } = describe();
            let index = map_entry.addr().wrapping_sub(map.as_ptr().addr()) / size_of::<MapEntry>();
            let Some(&Some(id)) = ids.get(index) else { continue };
            let name = path.rsplit_once("::").map_or(path, |(name, _)| name);
            functions.push(Function { id, name, file, line });
            function = Some(id);
        }
        let target = match (entry.target, function) {
            (ENTRY_SLED, Some(id)) => Target::Trampoline(id, Edge::Entry),
            (EXIT_SLED, Some(id)) => Target::Trampoline(id, Edge::Exit),
            _ => Target::Code(resolve(&entry.target)),
        };
        sleds.push(Sled { site: resolve(&entry.site), function, target });
    }
    sleds.sort_unstable_by_key(|sled| sled.site);
    functions.sort_unstable_by_key(|function| function.id);
    functions.dedup_by_key(|function| function.id);
    (sleds, functions)
}

/// LLVM counts up whenever an entry is of another function than the one before. C++ that clang has
/// instrumented has several entries for a function.
fn llvm_ids(map: &[MapEntry]) -> Vec<Option<FunctionId>> {
    let (mut id, mut previous) = (0, 0);
    let ids = map.iter().map(|entry| {
        let function =
            (&raw const entry.function).addr().wrapping_add_signed(entry.function as isize);
        id += u32::from(std::mem::replace(&mut previous, function) != function);
        FunctionId::new(id)
    });
    ids.collect()
}

fn resolve(offset: &i32) -> usize {
    std::ptr::from_ref(offset).addr().wrapping_add_signed(*offset as isize)
}
