//! The table that `cargo xray` links into a program. It tells the runtime which of the compiler's
//! sleds to use, and names their functions, so the program needs no symbols.
//!
//! | bytes | content |
//! |---|---|
//! | some | Zeroes from the runtime, since GNU ld drops an empty section |
//! | 1 | 1 |
//! | 4 | The number of entries in `xray_instr_map` |
//! | 4 for each | The function's id times 4 plus the [`SledRole`], or 0 for a sled that is not used |
//! | the rest | [`Note`]s, each ended by a zero byte |

use crate::{FunctionId, Note};

/// What a sled of the compiler's stands before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SledRole {
    /// A function's first instruction.
    Entry,
    /// Its return.
    Exit,
    /// A tail call.
    Tail,
    /// A tail call of the standard library or the C library, which have no sleds.
    TailToLibrary,
}

/// The table, as the runtime reads it.
#[derive(Clone, Copy)]
pub struct CompiledTable<'a> {
    sleds: &'a [[u8; 4]],
    notes: &'a str,
}

impl<'a> CompiledTable<'a> {
    /// The table's section, whose name changes with its layout. A runtime that can read the table
    /// makes the section exist.
    pub const SECTION: &'static str = "xray_compiled_1";

    /// The bytes of a table. `sleds` has an item for each entry of `xray_instr_map`.
    pub fn encode(
        sleds: &[Option<(FunctionId, SledRole)>],
        notes: impl IntoIterator<Item = Note<'a>>,
    ) -> Vec<u8> {
        let words = sleds.iter().map(|it| it.map_or(0, |(id, role)| id.get() << 2 | role as u32));
        let words = std::iter::once(sleds.len() as u32).chain(words).flat_map(u32::to_le_bytes);
        let notes = notes.into_iter().map(|note| note.to_string().replace('\0', " ") + "\0");
        [1].into_iter().chain(words).chain(notes.flat_map(String::into_bytes)).collect()
    }

    /// `None` if `section` has no table.
    pub fn decode(section: &'a [u8]) -> Option<Self> {
        let start = section.iter().position(|&byte| byte != 0)?;
        let (count, rest) = section[start + 1..].split_first_chunk()?;
        let (sleds, notes) = rest.split_at_checked(4 * u32::from_le_bytes(*count) as usize)?;
        Some(Self { sleds: sleds.as_chunks().0, notes: str::from_utf8(notes).ok()? })
    }

    /// An item for each entry of `xray_instr_map`.
    pub fn sleds(self) -> impl ExactSizeIterator<Item = Option<(FunctionId, SledRole)>> {
        use SledRole::*;
        self.sleds.iter().map(|&word| u32::from_le_bytes(word)).map(|word| {
            Some((
                FunctionId::new(word >> 2)?,
                [Entry, Exit, Tail, TailToLibrary][word as usize & 3],
            ))
        })
    }

    /// A [`Note::Function`] for each function, and other notes for logs to open with.
    pub fn notes(self) -> impl Iterator<Item = Note<'a>> {
        self.notes.split_terminator('\0').filter_map(|note| Note::parse(note.as_bytes()).ok())
    }
}

#[test]
fn a_table_reads_back_as_it_was_written() {
    let function = FunctionId::new(70_000).unwrap();
    let sleds =
        [Some((function, SledRole::Entry)), None, Some((function, SledRole::TailToLibrary))];
    let notes = [Note::Crate { function, name: "größe" }, Note::Remark("two")];
    let bytes = [vec![0], CompiledTable::encode(&sleds, notes)].concat();
    let table = CompiledTable::decode(&bytes).unwrap();
    assert!(table.sleds().eq(sleds) && table.notes().eq(notes));
    assert!(CompiledTable::decode(&[0, 0]).is_none());
}
