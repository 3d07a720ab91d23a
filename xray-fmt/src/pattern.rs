//! Reads patterns, and matches them against functions; [`crate::choose_functions`] has the rules.

use std::borrow::Cow;
use std::iter;

use wildmatch::WildMatch;

use crate::qualifier::{Identity, PARTIAL_SUFFIX, POLLS_SUFFIX, Qualifier};

/// One pattern of a list.
pub(crate) struct Pattern<'a> {
    /// Without the `!` that makes it exclude.
    pub text: &'a str,
    pub excludes: bool,
    name: NamePattern<'a>,
    id: Option<u32>,
    qualifier: Option<Qualifier<'a>>,
}

impl<'a> Pattern<'a> {
    /// The patterns in `list`. Both it and the `names` of the functions are [`normalized`].
    pub fn list(mut list: &'a str, names: &[Cow<'_, str>]) -> Vec<Self> {
        let mut patterns = Vec::new();
        loop {
            list = list.trim_start_matches(|it: char| it == ',' || it.is_whitespace());
            if list.is_empty() {
                return patterns;
            }
            let mut pattern = Self::spelled_name(list, names);
            let excluded = list.strip_prefix('!').filter(|_| pattern.is_none());
            if let Some(excluded) = excluded {
                list = excluded.trim_start();
                pattern = Self::spelled_name(list, names);
            }
            let pattern = pattern.unwrap_or_else(|| Self::glob(before_comma(list).trim_end()));
            list = &list[pattern.text.len()..];
            patterns.push(Self { excludes: excluded.is_some(), ..pattern });
        }
    }

    /// The first pattern of `list`, if it is one of `names` or its end, with or without a qualifier.
    fn spelled_name(list: &'a str, names: &[Cow<'_, str>]) -> Option<Self> {
        let with_qualifier = |length: usize| {
            let after = list[length..].split(',').next()?.trim_end();
            let written = without(without(after, PARTIAL_SUFFIX), POLLS_SUFFIX);
            let qualifier = match Qualifier::split_off(written) {
                Some(("", qualifier)) => Some(qualifier),
                _ if written.is_empty() => None,
                _ => return None,
            };
            Some((length, length + after.len(), qualifier))
        };
        // Looking for a word is much quicker than taking each name apart.
        let word = NamePattern::words(list).next().filter(|word| list.starts_with(word));
        let spelled = names.iter().filter(|name| word.is_none_or(|word| name.contains(word)));
        let spelled = spelled.flat_map(|name| ends(name));
        let spelled = spelled.filter(|end| !end.is_empty() && list.starts_with(end));
        let (length, end, qualifier) =
            spelled.filter_map(|end| with_qualifier(end.len())).max_by_key(|it| it.0)?;
        let name = NamePattern::literal(&list[..length]);
        Some(Self { text: &list[..end], excludes: false, name, id: None, qualifier })
    }

    fn glob(text: &'a str) -> Self {
        let id = text.trim_start_matches('#').parse().ok();
        let (name, qualifier) = Qualifier::split_off(text).unzip();
        Self { text, excludes: false, name: NamePattern::new(name.unwrap_or(text)), id, qualifier }
    }

    pub fn has_wildcard(&self) -> bool {
        self.name.literal.is_none() && self.text.contains(['*', '?'])
    }

    /// `name` is that of `function`, [`normalized`].
    pub fn matches(&self, function: &Identity<'_>, name: &str) -> bool {
        // The compiler's sleds give the polls of an async function a name of their own.
        let matches_polls =
            || name.strip_suffix(POLLS_SUFFIX).is_some_and(|it| self.name.matches(it));
        self.id == Some(function.id.get())
            || self.qualifier.is_none_or(|it| it.matches(function))
                && (self.name.matches(name) || matches_polls())
    }
}

fn without<'a>(text: &'a str, suffix: &str) -> &'a str {
    text.strip_suffix(suffix).unwrap_or(text)
}

/// The text up to the first comma that is not between generic arguments or parameters.
fn before_comma(list: &str) -> &str {
    let mut depth = 0_usize;
    let comma = list.find(|character| {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0
    });
    &list[..comma.unwrap_or(list.len())]
}

/// `name`, and what follows each `::` in it.
fn ends(name: &str) -> impl Iterator<Item = &str> {
    iter::successors(Some(name), |name| Some(name.split_once("::")?.1))
}

/// One spelling for a name however the source writes it and reports show it. They escape the
/// characters that cannot be printed, and folded stacks have `,` for `;`.
pub(crate) fn normalized(text: &str) -> Cow<'_, str> {
    let is_plain = |byte| matches!(byte, b' '..=b'~') && !b"#;\\".contains(&byte);
    if text.bytes().all(is_plain) {
        return text.trim().into();
    }
    let (mut normal, mut rest) = (String::with_capacity(text.len()), text.chars());
    while let Some(character) = rest.next() {
        let after = rest.as_str();
        let starts_raw_identifier = || {
            let name = after.strip_prefix('#').unwrap_or_default();
            name.starts_with(|it: char| it.is_alphabetic()) && !normal.ends_with(is_in_word)
        };
        match character {
            'r' if starts_raw_identifier() => drop(rest.next()),
            '\\' if after.starts_with(['t', 'n', 'r']) => {
                rest.next();
                normal.push(' ');
            }
            '\t' | '\n' | '\r' => normal.push(' '),
            ';' => normal.push(','),
            ' '..='~' => normal.push(character),
            _ if character.escape_debug().len() > 1 => normal.extend(character.escape_default()),
            _ => normal.push(character),
        }
    }
    normal.trim().to_owned().into()
}

pub(crate) struct NamePattern<'a> {
    globs: [WildMatch; 3],
    /// The text that a name must end with, if its `*` and `?` are no wildcards.
    literal: Option<&'a str>,
    /// A name that matches in any of its forms has them all, and looking for them is quick.
    words: Vec<&'a str>,
}

impl<'a> NamePattern<'a> {
    pub fn new(pattern: &'a str) -> Self {
        // A space comes before the name of a C++ function that has its return type.
        let globs = ["", "*::", "* "].map(|prefix| WildMatch::new(&format!("{prefix}{pattern}")));
        Self { globs, literal: None, words: Self::words(pattern).collect() }
    }

    fn literal(name: &'a str) -> Self {
        Self { literal: Some(name), ..Self::new(name) }
    }

    /// The identifiers in a name or a pattern.
    pub fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|character| !is_in_word(character)).filter(|word| !word.is_empty())
    }

    pub fn matches(&self, name: &str) -> bool {
        let matches = |name: &str| {
            self.literal.is_none_or(|literal| name.ends_with(literal))
                && self.globs.iter().any(|glob| glob.matches(name))
        };
        let by_other_names = |bare: String| {
            matches(&bare)
                || by_type_and_trait(&bare).is_some_and(|it| it.iter().any(|it| matches(it)))
        };
        self.words.iter().all(|word| name.contains(word))
            && (matches(name) || name.contains(['<', '(']) && by_other_names(bare(name)))
    }
}

pub(crate) fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// For `<Type as Trait>::rest` and `module::<impl Trait for Type>::rest`, `rest` under each.
fn by_type_and_trait(bare: &str) -> Option<[String; 2]> {
    let (qualified, rest) = bare.split_once('<')?.1.split_once(">::")?;
    let (first, second) = match qualified.strip_prefix("impl ") {
        Some(inside) => inside.split_once(" for ").unwrap_or((inside, inside)),
        None => qualified.split_once(" as ")?,
    };
    let referent = |path: &str| path.trim_start_matches('&').trim_start_matches("mut ").to_owned();
    Some([first, second].map(|path| format!("{}::{rest}", referent(path))))
}

/// `name` without its generic arguments and parameters.
fn bare(name: &str) -> String {
    let (mut bare, mut depth) = (String::with_capacity(name.len()), 0_usize);
    for character in name.chars() {
        match character {
            '<' | '(' if depth > 0 || bare.ends_with(is_in_word) => depth += 1,
            '>' | ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => bare.push(character),
            _ => {}
        }
    }
    bare.trim_end_matches(" const").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_traits_method_goes_by_its_type_and_by_its_trait() {
        for name in [
            "<app::Map<_, _> as core::ops::Drop>::drop",
            "<&mut app::Map<_, _> as core::ops::Drop<u8>>::drop",
            "other::<impl core::ops::Drop for app::Map<_, _>>::drop",
        ] {
            for pattern in ["drop", "app::*", "Map::*", "Map::drop", "Drop::drop", name] {
                assert!(NamePattern::new(pattern).matches(name), "{pattern} misses {name}");
            }
            assert!(
                !NamePattern::new("ap::drop").matches(name)
                    && !NamePattern::new("Map").matches(name)
            );
        }
    }
}
