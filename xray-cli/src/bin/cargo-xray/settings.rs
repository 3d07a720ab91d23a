//! What the subcommand tells its stand-ins for `rustc` and the linker, through the environment.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Cargo builds a crate again when a variable that the crate depends on changes.
pub const COMPILING: &str = "XRAY_CARGO_COMPILING";
pub const LINKING: &str = "XRAY_CARGO_LINKING";

/// `xray-rt`, and its dependencies that are ours.
pub const RUNTIME_CRATES: [&str; 3] = ["xray_rt", "xray_buffers", "xray_fmt"];

pub struct Settings {
    pub compiling: Compiling,
    pub linking: Linking,
}

/// What every crate depends on.
#[derive(Serialize, Deserialize)]
pub struct Compiling {
    /// Crates that are built elsewhere are left alone, such as those of a `cargo` that a test runs.
    pub target_directory: PathBuf,
    /// The user's own wrapper of `rustc`.
    pub wrapper: Option<PathBuf>,
    /// The flags that have this compiler put in sleds.
    pub sled_flags: Vec<String>,
    pub is_stable: bool,
}

/// What only programs and shared libraries depend on.
#[derive(Serialize, Deserialize)]
pub struct Linking {
    /// The runtime for programs that have none, and the directories of its dependencies.
    pub runtime: PathBuf,
    pub runtime_dependencies: [PathBuf; 2],
    pub naming: Naming,
}

/// Which functions get into the table, and under which names.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Naming {
    /// Patterns of crates.
    pub crates: Vec<String>,
    /// Each instance of a generic function is a function of its own.
    pub instances: bool,
}

impl Settings {
    pub fn from_environment() -> Option<Self> {
        fn read<T: DeserializeOwned>(variable: &str) -> Option<T> {
            serde_json::from_str(&std::env::var(variable).ok()?).ok()
        }
        Some(Self { compiling: read(COMPILING)?, linking: read(LINKING)? })
    }

    pub fn pass_to(&self, command: &mut Command) -> Result<()> {
        command.env(COMPILING, serde_json::to_string(&self.compiling)?);
        command.env(LINKING, serde_json::to_string(&self.linking)?);
        Ok(())
    }
}
