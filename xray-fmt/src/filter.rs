//! How users say which calls they want. The API, the environment and all commands come here.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use crate::FunctionId;
use crate::pattern::NamePattern;

/// Names that [`NoMatch`] offers.
const NEAREST: usize = 3;

/// Which calls a recorder asks for. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Patterns for [`choose_functions`].
    pub functions: String,
    /// Calls that are shorter than this are dropped as they end.
    pub threshold: Duration,
}

/// A pattern matches no function, so it is most likely mistyped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct NoMatch {
    /// The pattern.
    pub pattern: String,
    /// The few names that are most like it.
    pub nearest: Vec<String>,
}

impl fmt::Display for NoMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no traced function matches `{}`; ", self.pattern)?;
        match &self.nearest[..] {
            [] => f.write_str("the program has none"),
            names => write!(f, "the nearest names are `{}`", names.join("`, `")),
        }
    }
}

/// For each of `functions`, whether the `lists` of patterns choose it.
///
/// Patterns are separated by commas, and have `*` and `?`. Each matches a whole name or its end
/// from any `::` on, with or without generic arguments and parameters: `get`, `Cache::get` and
/// `app::*` all match `app::Cache<_>::get`. A trait's method, `<app::Cache as Drop>::drop`, also
/// goes by `app::Cache::drop` and `Drop::drop`. A number is also an id. A pattern that begins with
/// `!` excludes, and if there is no other kind, all the rest are chosen.
///
/// # Errors
///
/// Fails if a pattern that does not exclude matches nothing.
pub fn choose_functions<'a, 'b>(
    lists: impl IntoIterator<Item = &'a str>,
    functions: impl IntoIterator<Item = (FunctionId, &'b str)>,
) -> Result<Vec<bool>, NoMatch> {
    choose(Vec::from_iter(lists), &Vec::from_iter(functions))
}

fn choose(lists: Vec<&str>, functions: &[(FunctionId, &str)]) -> Result<Vec<bool>, NoMatch> {
    let patterns = lists.into_iter().flat_map(split).map(str::trim).filter(|it| !it.is_empty());
    let (excluding, including): (Vec<_>, Vec<_>) = patterns.partition(|it| it.starts_with('!'));
    let mut chosen = vec![including.is_empty(); functions.len()];
    for written in including.into_iter().chain(excluding) {
        let excluded = written.strip_prefix('!').map(str::trim_start);
        let text = excluded.unwrap_or(written);
        let (pattern, number) = (NamePattern::new(text), text.trim_start_matches('#').parse().ok());
        let mut is_mistyped = excluded.is_none();
        for (&(id, name), chosen) in functions.iter().zip(&mut chosen) {
            if number == Some(id.get()) || pattern.matches(name) {
                (*chosen, is_mistyped) = (excluded.is_none(), false);
            }
        }
        if is_mistyped {
            return Err(NoMatch { pattern: text.into(), nearest: nearest(text, functions) });
        }
    }
    Ok(chosen)
}

/// Splits at the commas that are not between generic arguments or parameters.
fn split(patterns: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    patterns.split(move |character| {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0
    })
}

/// Each word of the pattern counts by the word of the name that is most like it.
fn nearest(pattern: &str, functions: &[(FunctionId, &str)]) -> Vec<String> {
    let wanted = pattern.to_ascii_lowercase();
    let likeness = |name: &str| {
        let name = name.to_ascii_lowercase();
        let best = |word| {
            NamePattern::words(&name).map(|it| strsim::jaro_winkler(word, it)).fold(0.0, f64::max)
        };
        // The bits of positive floats are in their order.
        NamePattern::words(&wanted).map(best).sum::<f64>().to_bits()
    };
    let mut best = Vec::new();
    for &(_, name) in functions {
        let key = (Reverse(likeness(name)), name.len(), name);
        best.insert(best.partition_point(|it| *it < key), key);
        best.truncate(NEAREST);
    }
    best.into_iter().map(|(.., name)| name.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 4] = ["app::get", "app::Map<_, _>::get", "forget(int, int)", "db::open"];

    fn choose(patterns: &str) -> Result<Vec<bool>, NoMatch> {
        choose_functions([patterns], (1..).filter_map(FunctionId::new).zip(NAMES))
    }

    #[test]
    fn patterns_choose_by_any_end_of_a_path_and_exclusions_win() {
        for (patterns, expected) in [
            ("", [true, true, true, true]),
            ("get", [true, true, false, false]),
            (" Map::get , db::*,", [false, true, false, true]),
            ("app::Map<_, _>::get,forget(int, int)", [false, true, true, false]),
            ("!*get, *", [false, false, false, true]),
            ("! open, !gone", [true, true, true, false]),
            ("#1, 3", [true, false, true, false]),
        ] {
            assert_eq!(choose(patterns), Ok(expected.into()), "{patterns}");
        }
    }

    #[test]
    fn a_mistyped_pattern_gets_the_name_that_was_meant() {
        for (patterns, meant) in
            [("get,opne", "db::open"), ("map::got", NAMES[1]), ("forg", NAMES[2])]
        {
            assert_eq!(choose(patterns).unwrap_err().nearest[0], meant);
        }
    }
}
