//! What `XRAY_OPTIONS` says, and the names of the logs that modes write.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use super::options::Setting;

pub struct Startup {
    pub patch: bool,
    pub listen: bool,
    pub mode: Option<String>,
    log_base: String,
}

impl Startup {
    pub fn from_environment(report: impl Fn(String)) -> Self {
        let mut startup = Self { patch: false, listen: false, mode: None, log_base: String::new() };
        let mut base = None;
        let set = |setting: Setting<'_>| {
            match setting.name {
                "patch_premain" => startup.patch = setting.flag()?,
                "listen" => startup.listen = setting.flag()?,
                "xray_mode" => {
                    startup.mode = Some(setting.value.into()).filter(|it: &String| !it.is_empty())
                }
                "xray_logfile_base" => base = Some(setting.value.into()),
                // LLVM's own, which is often set.
                "verbosity" => {}
                _ => {
                    return Err(
                        setting.unknown("patch_premain, xray_mode, xray_logfile_base, listen")
                    );
                }
            }
            Ok(())
        };
        Setting::each_in("XRAY_OPTIONS", set, report);
        startup.log_base = base.unwrap_or_else(|| "xray-log.".into());
        startup
    }

    /// Where a mode's log goes unless its own options say otherwise.
    pub fn new_log_path() -> PathBuf {
        // Wrong options were reported before `main`.
        log_path(&Self::from_environment(drop).log_base)
    }
}

/// As LLVM names it: the base, the program, a dot and six random characters.
pub(super) fn log_path(base: &str) -> PathBuf {
    const CHARACTERS: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
    let (program, random) = (
        std::env::current_exe().unwrap_or_default(),
        RandomState::new().hash_one(std::process::id()),
    );
    let random = String::from_iter(
        (0..6).map(|index| char::from(CHARACTERS[(random >> (5 * index)) as usize % 32])),
    );
    format!("{base}{}.{random}", program.file_name().unwrap_or_default().display()).into()
}
