//! Instrumentation maps: the sleds of a binary, from which the ids in clang's logs get names.

mod elf;
mod sled;

use std::collections::BTreeMap;

use xray_fmt::FunctionId;

use self::sled::Symbol;
pub use self::sled::{MapSled, SledKind};
use super::input::Input;
use crate::Error;
use crate::log::yaml;

/// The `xray_instr_map` section of an ELF file, or a YAML file made from one.
#[derive(Debug)]
pub struct InstrumentationMap {
    input: Input,
    sleds: Vec<MapSled>,
    demangles: bool,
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
        match sleds
            .and_then(|it| if it.is_empty() { Err("it has no sleds".into()) } else { Ok(it) })
        {
            Ok(sleds) => Ok(Self { input, sleds, demangles: true }),
            Err(reason) => Err(Error::NotAMap { file: input.name().to_owned(), reason }),
        }
    }

    /// Leaves names as the linker sees them.
    pub fn mangled(self) -> Self {
        Self { demangles: false, ..self }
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
    pub(crate) fn symbols(
        &self,
        is_wanted: impl Fn(FunctionId) -> bool,
    ) -> BTreeMap<FunctionId, Symbol> {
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

fn demangled(name: &str) -> Option<String> {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return Some(format!("{rust:#}"));
    }
    // Without the prefix, a C function named `f` would pass for the type `float`.
    name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()?.demangle().ok())?
}
