//! Options in LLVM XRay's form: `name=value`, separated by white space or colons.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::str::FromStr;

use crate::api::Selection;
use crate::{Error, system};

const SHARED_NAMES: &str =
    "func_duration_threshold_us, threshold, functions, xray_logfile_base, path";

/// One option.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setting<'a> {
    pub name: &'a str,
    value: &'a str,
}

impl<'a> Setting<'a> {
    /// A value can be quoted. The `::` of a Rust path separates nothing, and neither does a space
    /// beside `=` or after a comma.
    fn split(mut text: &'a str) -> impl Iterator<Item = Self> {
        let separates = |c: char| c.is_whitespace() || c == ':';
        std::iter::from_fn(move || {
            text = Some(text.trim_start_matches(|c| separates(c) || c == ','))
                .filter(|it| !it.is_empty())?;
            let (name, rest) =
                text.split_at(text.find(|c| separates(c) || c == '=').unwrap_or(text.len()));
            let value;
            (value, text) = match rest.trim_start().strip_prefix('=') {
                None => ("", rest),
                // The `=` of `a= b=1` has an empty value, and that of `a = 1` does not.
                Some(after) if rest.starts_with('=') => split_value(after),
                Some(after) => split_value(after.trim_start()),
            };
            Some(Self { name, value })
        })
    }

    /// Gives `set` the options in the environment's `variable`, where a wrong one is only reported,
    /// and then those in `given`.
    pub fn each_of(
        variable: &str,
        given: &str,
        mut set: impl FnMut(Setting<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        Self::each_in(variable, &mut set, system::warn);
        Setting::split(given).try_for_each(set)
    }

    fn each_in(
        variable: &str,
        set: impl FnMut(Setting<'_>) -> Result<(), Error>,
        report: impl Fn(String),
    ) {
        let text = system::variable(variable).unwrap_or_default();
        for error in Setting::split(&text.to_string_lossy()).map(set).filter_map(Result::err) {
            report(format!("{variable}: {error}"));
        }
    }

    pub fn parse<T: FromStr>(self, expected: &str) -> Result<T, Error> {
        self.value.parse().map_err(|_| self.wrong(expected))
    }

    pub fn flag(self) -> Result<bool, Error> {
        match &*self.value.to_ascii_lowercase() {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            _ => Err(self.wrong("true or false")),
        }
    }

    /// Takes an option that all built-in modes have. The mode's `own` are for the error.
    pub fn for_any_mode(
        self,
        selection: &mut Selection,
        path: &mut Option<PathBuf>,
        own: &str,
    ) -> Result<(), Error> {
        let threshold = |unit, expected| {
            system::parse_threshold(&format!("{}{unit}", self.value))
                .ok_or_else(|| self.wrong(expected))
        };
        match self.name {
            "func_duration_threshold_us" => selection.threshold = threshold("us", "a number")?,
            "threshold" => selection.threshold = threshold("", "a time such as 50us")?,
            "functions" => selection.functions = self.value.into(),
            "xray_logfile_base" => *path = Some(log_path(self.value)),
            "path" => *path = Some(self.value.into()),
            _ => return Err(self.unknown(&format!("{own}, {SHARED_NAMES}"))),
        }
        Ok(())
    }

    fn wrong(self, expected: &str) -> Error {
        Error::Option {
            name: self.name.into(),
            problem: format!("must be {expected}, not {:?}", self.value),
        }
    }

    fn unknown(self, known: &str) -> Error {
        Error::Option {
            name: self.name.into(),
            problem: format!("is unknown; the options are {known}"),
        }
    }
}

/// The value at the start of `text`, and what follows it.
fn split_value(text: &str) -> (&str, &str) {
    if let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) {
        return text[1..].split_once(quote).unwrap_or((&text[1..], ""));
    }
    let ends_at = |&(at, c): &(usize, char)| {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let next_is_option = || {
            after
                .split([' ', ':', ','])
                .find(|it| !it.is_empty())
                .is_some_and(|it| it.contains('='))
        };
        match c {
            ':' => !before.ends_with(':') && !after.starts_with(':'),
            ',' => next_is_option(),
            _ => c.is_whitespace() && !before.trim_end().ends_with(','),
        }
    };
    text.split_at(text.char_indices().find(ends_at).map_or(text.len(), |(at, _)| at))
}

/// What `XRAY_OPTIONS` says.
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
fn log_path(base: &str) -> PathBuf {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_as_people_type_them() {
        for (text, expected) in [
            ("a=1 b=2", "a:1|b:2"),
            (" a=1:b=/tmp/x-\r\n", "a:1|b:/tmp/x-"),
            ("a=1,b=2, c=3", "a:1|b:2|c:3"),
            ("a = 1\tb= c", "a:1|b:|c:"),
            ("f=app::*,!db::ping:a=1", "f:app::*,!db::ping|a:1"),
            ("f=get, put a=1", "f:get, put|a:1"),
            ("p='my logs/a:b' q=\"é", "p:my logs/a:b|q:é"),
            ("", ""),
        ] {
            let settings = Setting::split(text).map(|it| format!("{}:{}", it.name, it.value));
            assert_eq!(Vec::from_iter(settings).join("|"), expected, "{text}");
        }
    }
}
