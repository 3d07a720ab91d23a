//! Options in LLVM XRay's form: `name=value`, separated by white space or colons.

use std::str::FromStr;

use crate::error::Error;
use crate::os;

/// One option.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setting<'a> {
    pub name: &'a str,
    pub(super) value: &'a str,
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
        Self::each_in(variable, &mut set, os::warn);
        Setting::split(given).try_for_each(set)
    }

    pub(super) fn each_in(
        variable: &str,
        set: impl FnMut(Setting<'_>) -> Result<(), Error>,
        report: impl Fn(String),
    ) {
        let text = os::variable(variable).unwrap_or_default();
        for error in Setting::split(&text.to_string_lossy()).map(set).filter_map(Result::err) {
            report(format!("{variable}: {error}"));
        }
    }

    pub fn parse<T: FromStr>(self, expected: &str) -> Result<T, Error> {
        self.value.parse().map_err(|_| self.wrong(expected))
    }

    pub fn size(self) -> Result<u64, Error> {
        xray_fmt::parse_size(self.value).map_err(|_| self.wrong("a size such as 64MB"))
    }

    pub fn flag(self) -> Result<bool, Error> {
        match &*self.value.to_ascii_lowercase() {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            _ => Err(self.wrong("true or false")),
        }
    }

    pub(super) fn wrong(self, expected: &str) -> Error {
        Error::Option {
            name: self.name.into(),
            problem: format!("must be {expected}, not {:?}", self.value),
        }
    }

    pub(super) fn unknown(self, known: &str) -> Error {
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
            // A pattern can have `::`, and a line number.
            ':' => !before.ends_with(':') && !after.starts_with(|c| matches!(c, ':' | '0'..='9')),
            ',' => next_is_option(),
            _ => c.is_whitespace() && !before.trim_end().ends_with(','),
        }
    };
    text.split_at(text.char_indices().find(ends_at).map_or(text.len(), |(at, _)| at))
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
            ("f=get@main.rs:12:a=1", "f:get@main.rs:12|a:1"),
            ("f=get, put a=1", "f:get, put|a:1"),
            ("p='my logs/a:b' q=\"é", "p:my logs/a:b|q:é"),
            ("", ""),
        ] {
            let settings = Setting::split(text).map(|it| format!("{}:{}", it.name, it.value));
            assert_eq!(Vec::from_iter(settings).join("|"), expected, "{text}");
        }
    }
}
