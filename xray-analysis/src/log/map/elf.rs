//! Reads the `xray_instr_map` section, and the symbols and source lines of its functions.
//!
//! An entry is four words: the sled's address, its function's, then a byte each for its kind, for
//! whether it is always instrumented, and for its version. From version 2 on, each address is
//! relative to its own place.

use std::borrow::Cow;

use addr2line::gimli;
use foldhash::HashMap;
use object::{Endian, Object, ObjectSection, ObjectSymbol, SymbolKind};
use xray_fmt::instr_map_ids;

use super::sled::{MapSled, SledKind, Symbol};

const SECTION: &str = "xray_instr_map";
const FIRST_RELATIVE_VERSION: u8 = 2;

pub(crate) fn is_elf(bytes: &[u8]) -> bool {
    bytes.starts_with(&object::elf::ELFMAG)
}

/// A position-independent program has the same type of file as a library, but it has an entry point.
/// Older linkers give libraries one too, so the function by which clang's register is looked for.
pub(super) fn is_library(bytes: &[u8]) -> bool {
    let Ok(file) = object::File::parse(bytes) else { return false };
    let mut imports = file.dynamic_symbols().filter(|symbol| symbol.is_undefined());
    file.kind() == object::ObjectKind::Dynamic
        && (file.entry() == 0 || imports.any(|symbol| symbol.name() == Ok("__xray_register_dso")))
}

pub(super) fn sleds(bytes: &[u8]) -> Result<Vec<MapSled>, String> {
    let file = object::File::parse(bytes).map_err(|error| error.to_string())?;
    if file.kind() == object::ObjectKind::Relocatable {
        return Err("it is not linked yet; give the program or the shared library".to_owned());
    }
    let section = file.section_by_name(SECTION).ok_or(
        "it has no xray_instr_map section; give the program that was built with -fxray-instrument",
    )?;
    let data = section.data().map_err(|error| error.to_string())?;
    let word = if file.is_64() { 8 } else { 4 };
    if data.len() % (4 * word) != 0 || data.len() as u64 != section.size() {
        return Err(format!("its {SECTION} section is cut short or stripped"));
    }
    // A position-independent file leaves absolute addresses for the loader to fill in.
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let addends: HashMap<_, _> = relocations
        .filter(|(place, _)| place.wrapping_sub(section.address()) < section.size())
        .map(|(place, relocation)| (place, relocation.addend() as u64))
        .collect();

    let mut sleds = Vec::<MapSled>::new();
    for (index, entry) in data.chunks_exact(4 * word).enumerate() {
        let [kind, always, version] = [0, 1, 2].map(|byte| entry[2 * word + byte]);
        let [address, function] = [0, word].map(|at| {
            let place = section.address().wrapping_add((index * entry.len() + at) as u64);
            let value = read_word(&entry[at..at + word], file.endianness());
            match (version, value) {
                (FIRST_RELATIVE_VERSION.., _) => {
                    place.wrapping_add(value) & (u64::MAX >> (64 - 8 * word))
                }
                (_, 0) => addends.get(&place).copied().unwrap_or(0),
                _ => value,
            }
        });
        let &(kind, _) = SledKind::ALL
            .get(usize::from(kind))
            .ok_or_else(|| format!("entry {index} of its {SECTION} has the unknown kind {kind}"))?;
        let (id, always_instrument, function_name) = (0, always != 0, None);
        sleds.push(MapSled {
            id,
            address,
            function,
            kind,
            always_instrument,
            version,
            function_name,
        });
    }
    let ids = Vec::from_iter(instr_map_ids(sleds.iter().map(|sled| sled.function)));
    Ok(sleds.into_iter().zip(ids).map(|(sled, id)| MapSled { id, ..sled }).collect())
}

fn read_word(bytes: &[u8], endian: object::Endianness) -> u64 {
    let push = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
    if endian.is_big_endian() { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
}

/// What is known of the function at each of `addresses`, or `None` if `bytes` is not ELF.
pub(super) fn symbols(bytes: &[u8], addresses: impl Iterator<Item = u64>) -> Option<Vec<Symbol>> {
    let file = object::File::parse(bytes).ok()?;
    let mut table: Vec<_> = (file.symbols().chain(file.dynamic_symbols()))
        .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition())
        .map(|symbol| (symbol.address(), symbol.size(), symbol.name().unwrap_or_default()))
        .collect();
    table.sort_unstable();

    let load = |id: gimli::SectionId| {
        let section = file.section_by_name(id.name()).filter(is_of_plausible_size);
        Ok::<_, ()>(
            section.and_then(|section| section.uncompressed_data().ok()).unwrap_or_default(),
        )
    };
    let sections: gimli::DwarfSections<Cow<'_, [u8]>> = gimli::DwarfSections::load(load).ok()?;
    let endian = match file.is_little_endian() {
        true => gimli::RunTimeEndian::Little,
        false => gimli::RunTimeEndian::Big,
    };
    let dwarf = sections.borrow(|section| gimli::EndianSlice::new(section, endian));
    let lines = addr2line::Context::from_dwarf(dwarf).ok();

    let symbol = |address: u64| {
        let candidate = table[..table.partition_point(|symbol| symbol.0 <= address)].last();
        let name = candidate.filter(|&&(start, size, _)| address - start < size.max(1));
        // addr2line adds 1 to the address.
        let location = lines
            .as_ref()
            .filter(|_| address < u64::MAX)
            .and_then(|lines| lines.find_location(address).ok()?);
        let (file, line, column) =
            location.map_or((None, None, None), |at| (at.file, at.line, at.column));
        Symbol {
            name: name.map(|symbol| symbol.2.to_owned()),
            file: file.unwrap_or_default().to_owned(),
            line: line.unwrap_or(0),
            column: column.unwrap_or(0),
        }
    };
    Some(addresses.map(symbol).collect())
}

/// A damaged section can claim to unpack to any size.
fn is_of_plausible_size(section: &object::Section<'_, '_>) -> bool {
    const GREATEST_RATIO: u64 = 100;
    let data = section.compressed_data();
    data.is_ok_and(|data| data.uncompressed_size <= GREATEST_RATIO * data.data.len() as u64)
}
