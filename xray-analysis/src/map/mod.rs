//! Instrumentation maps: the sleds of a binary, from which the ids in clang's logs get names.

mod elf;

use std::collections::BTreeMap;

use serde::Deserialize;
use xray_fmt::FunctionId;

use crate::log::yaml;
use crate::{Error, Input};

/// What a sled logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the names are those of the format")]
pub enum SledKind {
    FunctionEnter,
    FunctionExit,
    TailExit,
    LogArgsEnter,
    CustomEvent,
    TypedEvent,
}

impl SledKind {
    /// Each kind and its name in YAML, at the index that stands for it in an ELF file.
    pub(crate) const ALL: [(Self, &str); 6] = [
        (Self::FunctionEnter, "function-enter"),
        (Self::FunctionExit, "function-exit"),
        (Self::TailExit, "tail-exit"),
        (Self::LogArgsEnter, "log-args-enter"),
        (Self::CustomEvent, "custom-event"),
        (Self::TypedEvent, "typed-event"),
    ];
}

/// One entry of a map.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub struct Sled {
    /// The id of its function.
    pub id: u32,
    /// Its address.
    pub address: u64,
    /// The address of its function.
    pub function: u64,
    /// What it logs.
    pub kind: SledKind,
    /// Its function was instrumented by an attribute, and not for its size.
    pub always_instrument: bool,
    /// The version of its entry.
    #[serde(default)]
    pub version: u8,
    #[serde(default)]
    function_name: Option<String>,
}

/// What a map knows of a function.
#[derive(Clone, Debug, Default)]
pub(crate) struct Symbol {
    pub(crate) name: Option<String>,
    pub(crate) file: String,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

/// The `xray_instr_map` section of an ELF file, or a YAML file made from one.
#[derive(Debug)]
pub struct InstrumentationMap {
    input: Input,
    sleds: Vec<Sled>,
    demangles: bool,
}

impl InstrumentationMap {
    /// Reads an ELF or a YAML file.
    pub fn read(input: Input) -> Result<Self, Error> {
        let sleds = match elf::is_elf(&input) {
            true => elf::sleds(&input),
            false => {
                yaml::parse(&input).map_err(|error| format!("it is not ELF, and as YAML: {error}"))
            }
        };
        match sleds.and_then(|sleds: Vec<Sled>| {
            if sleds.is_empty() { Err("it has no sleds".to_owned()) } else { Ok(sleds) }
        }) {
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
    pub fn sleds(&self) -> &[Sled] {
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
                let named =
                    |sled: &&Sled| Symbol { name: sled.function_name.clone(), ..Symbol::default() };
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
