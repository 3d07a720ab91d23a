//! Reads the little of a program's x86-64 machine code that the table depends on.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use object::{
    Object, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolKind,
};
use xray_analysis::{MapSled, SledKind};
use xray_fmt::SledRole;

use super::names;

const SLED_SIZE: u64 = 11;
const CALL: u8 = 0xE8;
const JUMP: u8 = 0xE9;
/// These follow `FF`, for a call or a jump through a word at an offset from the instruction.
const CALL_THROUGH: u8 = 0x15;
const JUMP_THROUGH: u8 = 0x25;
/// These return twice, or to another stack, so they must see the stack as the function leaves it.
const NEVER_CALLED: [&str; 4] = ["setjmp", "context", "vfork", "clone"];

pub struct Code<'a> {
    /// The address and the bytes of each segment.
    segments: Vec<(u64, &'a [u8])>,
    /// The symbol and the size of each function, by its address.
    functions: HashMap<u64, (&'a str, u64)>,
    /// What the loader puts in a word, by the word's address.
    pointers: HashMap<u64, Destination>,
    /// What an async body calls if it is polled after its end.
    resumed_panics: Vec<u64>,
    pub has_clangs_runtime: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Destination {
    Address(u64),
    Glibc,
    Unknown,
}

impl<'a> Code<'a> {
    pub fn new(file: &object::File<'a>) -> Result<Self> {
        let segments =
            file.segments().map(|it| Ok((it.address(), it.data()?))).collect::<Result<_>>()?;
        let symbols = Vec::from_iter(
            file.symbols().filter(|it| it.kind() == SymbolKind::Text && it.is_definition()),
        );
        let named = || symbols.iter().map(|it| (it.name().unwrap_or_default(), it.address()));
        let mut glibc = HashSet::new();
        for import in file
            .imports()?
            .flatten()
            .filter(|it| matches!(it.library(), b"libc.so.6" | b"libm.so.6"))
        {
            glibc.extend(import.name().into_name());
        }
        let is_glibc = |index| {
            let name = file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()?;
            Some(
                glibc.contains(name.as_bytes()) && !NEVER_CALLED.iter().any(|it| name.contains(it)),
            )
        };
        let pointers =
            file.dynamic_relocations().into_iter().flatten().map(|(place, relocation)| {
                let destination = match relocation.target() {
                    RelocationTarget::Symbol(index) if is_glibc(index) == Some(true) => {
                        Destination::Glibc
                    }
                    RelocationTarget::Absolute => Destination::Address(relocation.addend() as u64),
                    _ => Destination::Unknown,
                };
                (place, destination)
            });
        Ok(Self {
            segments,
            pointers: pointers.collect(),
            resumed_panics: named()
                .filter(|it| it.0.contains("panic_const_async_fn_resumed"))
                .map(|it| it.1)
                .collect(),
            has_clangs_runtime: named().any(|it| it.0 == "__xray_patch"),
            functions: symbols
                .iter()
                .map(|it| (it.address(), (it.name().unwrap_or_default(), it.size())))
                .collect(),
        })
    }

    /// Whether this entry of the map is one that `#[xray]` has made. Its sled is a dummy.
    pub fn is_attributes(&self, sled: &MapSled) -> bool {
        self.at(sled.address).starts_with(&[0; SLED_SIZE as usize])
    }

    /// `None` for a sled that is not of a shape that the runtime knows.
    pub fn role(&self, sled: &MapSled) -> Option<SledRole> {
        match (sled.kind, self.at(sled.address)) {
            _ if !sled.address.is_multiple_of(2) => None,
            (SledKind::FunctionEnter | SledKind::LogArgsEnter, [0xEB, 9, ..]) => {
                Some(SledRole::Entry)
            }
            (SledKind::FunctionExit, [0xC3, ..]) => Some(SledRole::Exit),
            (SledKind::TailExit, [0xEB, 9, ..])
                if self.jumps_to_library(sled.address + SLED_SIZE) =>
            {
                Some(SledRole::TailToLibrary)
            }
            (SledKind::TailExit, [0xEB, 9, ..]) => Some(SledRole::Tail),
            _ => None,
        }
    }

    /// Whether the function at `address` has the body of an async function or block in it.
    pub fn has_async_body(&self, address: u64) -> bool {
        let size = self.functions.get(&address).map_or(0, |it| it.1);
        let calls_panic = |at| match self.destination(at, [CALL, CALL_THROUGH]) {
            Destination::Address(callee) => self.resumed_panics.contains(&callee),
            _ => false,
        };
        let starts = (address..address + size).zip(self.at(address));
        !self.resumed_panics.is_empty()
            && starts.filter(|it| matches!(*it.1, CALL | 0xFF)).any(|it| calls_panic(it.0))
    }

    fn jumps_to_library(&self, jump: u64) -> bool {
        match self.destination(jump, [JUMP, JUMP_THROUGH]) {
            Destination::Address(callee) if let Some((symbol, _)) = self.functions.get(&callee) => {
                names::is_untraced_std(symbol, self.at(callee).starts_with(&[0xEB, 9]))
            }
            // An entry of the PLT has no symbol.
            Destination::Address(entry) => {
                self.destination(entry, [JUMP, JUMP_THROUGH]) == Destination::Glibc
            }
            destination => destination == Destination::Glibc,
        }
    }

    /// Where the instruction at `address` leads, if it is the `direct` one or the one `through` a word.
    fn destination(&self, address: u64, [direct, through]: [u8; 2]) -> Destination {
        let relative = |size: u64, offset| {
            (address + size).wrapping_add_signed(i32::from_le_bytes(offset).into())
        };
        match *self.at(address) {
            [opcode, a, b, c, d, ..] if opcode == direct => {
                Destination::Address(relative(5, [a, b, c, d]))
            }
            [0xFF, form, a, b, c, d, ..] if form == through => {
                let word = relative(6, [a, b, c, d]);
                let in_file = self
                    .at(word)
                    .first_chunk()
                    .map(|it| Destination::Address(u64::from_le_bytes(*it)));
                self.pointers.get(&word).copied().or(in_file).unwrap_or(Destination::Unknown)
            }
            _ => Destination::Unknown,
        }
    }

    /// The bytes from `address` to the end of its segment.
    fn at(&self, address: u64) -> &'a [u8] {
        let within = |&(start, bytes): &(u64, &'a [u8])| {
            bytes.get(address.checked_sub(start)? as usize..).filter(|it| !it.is_empty())
        };
        self.segments.iter().find_map(within).unwrap_or_default()
    }
}
