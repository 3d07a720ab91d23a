//! Instrumentation maps: the sleds of a binary, from which the ids in clang's logs get names.

mod elf;
mod sled;

use std::collections::BTreeMap;

use xray_fmt::FunctionId;

pub use self::sled::{MapSled, SledKind, Symbol};
use super::input::Input;
use crate::Error;
use crate::log::yaml;

/// The first line of a library's map in YAML, which is otherwise like that of a program.
pub(crate) const LIBRARY_COMMENT: &str = "# The map of a shared library";

/// The `xray_instr_map` section of an ELF file, or a YAML file made from one.
#[derive(Debug)]
pub struct InstrumentationMap {
    input: Input,
    sleds: Vec<MapSled>,
    demangles: bool,
    is_library: bool,
    object: Option<u32>,
}

impl InstrumentationMap {
    /// Reads an ELF or a YAML file.
    pub fn read(input: Input) -> Result<Self, Error> {
        let as_yaml = |error| format!("it is not ELF, and as YAML: {error}");
        let sleds = if elf::is_elf(&input) {
            elf::sleds(&input)
        } else {
            yaml::parse(&input).map_err(as_yaml)
        };
        let is_library = elf::is_library(&input) || input.starts_with(LIBRARY_COMMENT.as_bytes());
        match sleds
            .and_then(|it| if it.is_empty() { Err("it has no sleds".into()) } else { Ok(it) })
        {
            Ok(sleds) => Ok(Self { input, sleds, demangles: true, is_library, object: None }),
            Err(reason) => Err(Error::NotAMap { file: input.name().to_owned(), reason }),
        }
    }

    /// Leaves names as the linker sees them.
    pub fn mangled(self) -> Self {
        Self { demangles: false, ..self }
    }

    /// Makes it the map of the object that has this number in the logs: 0 for the program, and
    /// from 1 on for the libraries that were built with `-fxray-shared`, in the order of their
    /// initialisation. Without this, a log's ids must show which object is the map's.
    pub fn of_object(self, number: u32) -> Self {
        Self { object: Some(number), ..self }
    }

    pub(super) fn object(&self) -> Option<u32> {
        self.object
    }

    /// Whether it is that of a shared library, and not of a program.
    pub fn is_library(&self) -> bool {
        self.is_library
    }

    /// The file's path or name.
    pub fn name(&self) -> &str {
        self.input.name()
    }

    /// The sleds, in the order of the file.
    pub fn sleds(&self) -> &[MapSled] {
        &self.sleds
    }

    /// The name and source of each function that `is_wanted`. Only those are looked up, since a
    /// large binary has far more functions than a log calls.
    pub fn symbols(&self, is_wanted: impl Fn(FunctionId) -> bool) -> BTreeMap<FunctionId, Symbol> {
        let mut first_sleds = BTreeMap::new();
        for sled in &self.sleds {
            if let Some(id) = FunctionId::new(sled.id).filter(|&id| is_wanted(id)) {
                first_sleds.entry(id).or_insert(sled);
            }
        }
        let mut symbols = elf::symbols(&self.input, first_sleds.values().map(|sled| sled.function))
            .unwrap_or_else(|| {
                let named = |sled: &&MapSled| Symbol {
                    name: sled.function_name.clone(),
                    ..Symbol::default()
                };
                first_sleds.values().map(named).collect()
            });
        for symbol in &mut symbols {
            let name = symbol.name.take().filter(|name| !name.is_empty());
            symbol.name =
                name.map(|name| demangled(&name).filter(|_| self.demangles).unwrap_or(name));
        }
        first_sleds.into_keys().zip(symbols).collect()
    }
}

/// The name that a symbol of Rust or C++ stands for.
pub fn demangled(name: &str) -> Option<String> {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return Some(format!("{rust:#}"));
    }
    // Without the prefix, a C function named `f` would pass for the type `float`.
    name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()?.demangle().ok())?
}
