//! Makes the table of functions for a program that has been linked with the compiler's sleds.

mod code;
mod functions;
mod names;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::write::Object as NewObject;
use object::{
    Architecture, BinaryFormat, Endianness, FileFlags, Object, SectionFlags, SectionKind, elf,
};
use xray_analysis::{Input, InstrumentationMap};
use xray_fmt::CompiledTable;

use self::code::Code;
use crate::settings::Naming;

/// An object file with the table for `program`.
pub fn object_for(program: &Path, naming: &Naming) -> Result<Vec<u8>> {
    let input = Input::open(program)?;
    let file = object::File::parse(&*input).context("the linker's output is not ELF")?;
    ensure!(
        file.section_by_name(CompiledTable::SECTION).is_some(),
        "the program's own xray-rt cannot trace the compiler's sleds; give it the version of \
         `cargo xray`, {}, and leave its feature `compile-out` off",
        env!("CARGO_PKG_VERSION")
    );
    let map = InstrumentationMap::read(Input::open(program)?)?.mangled();
    let table = functions::table(&map, &Code::new(&file)?, naming)?;

    let mut object = NewObject::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    // With any other ABI, GNU ld takes no notice of the flag that keeps the section.
    object.flags =
        FileFlags::Elf { os_abi: elf::ELFOSABI_GNU, abi_version: 0, e_flags: Default::default() };
    let section =
        object.add_section(Vec::new(), CompiledTable::SECTION.into(), SectionKind::ReadOnlyData);
    object.section_mut(section).flags = SectionFlags::Elf {
        sh_type: elf::SHT_PROGBITS,
        sh_flags: elf::SHF_ALLOC | elf::SHF_GNU_RETAIN,
    };
    object.set_section_data(section, table, 1);
    // An object without this section gives the program an executable stack.
    object.add_section(Vec::new(), ".note.GNU-stack".into(), SectionKind::Other);
    Ok(object.write()?)
}
