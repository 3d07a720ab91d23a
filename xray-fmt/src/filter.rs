//! How users say which calls they want. The API, the environment and all commands come here.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use crate::budget::Budget;
use crate::pattern::{NamePattern, Pattern, normalized};
use crate::qualifier::Identity;

/// Names that [`NoMatch`] offers.
const NEAREST: usize = 3;

/// Which calls a recorder asks for. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Patterns for [`choose_functions`].
    pub functions: String,
    /// Calls that are shorter than this are dropped as they end.
    pub threshold: Duration,
    /// What the calls may cost.
    pub budget: Budget,
}

/// How a list of patterns chooses a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    /// It does not.
    No,
    /// By a wildcard, or by not excluding it.
    Broadly,
    /// By its name or its id.
    ByName,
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
/// goes by `app::Cache::drop` and `Drop::drop`, and `app::get (polls)` by `get`.
/// A number is also an id. A pattern that begins with
/// `!` excludes, and if there is no other kind, all the rest are chosen.
///
/// Any name that a report shows is a pattern for its function: text that spells a name stands for
/// itself, commas and all, and may end with one of the [`crate::qualifiers`].
///
/// # Errors
///
/// Fails if a pattern that does not exclude matches nothing.
pub fn choose_functions<'a, 'b>(
    lists: impl IntoIterator<Item = &'a str>,
    functions: impl IntoIterator<Item = Identity<'b>>,
) -> Result<Vec<bool>, NoMatch> {
    let matches = match_functions(lists, functions)?;
    Ok(matches.into_iter().map(|it| it != Match::No).collect())
}

/// The same as [`choose_functions`], but says how each function is chosen.
pub fn match_functions<'a, 'b>(
    lists: impl IntoIterator<Item = &'a str>,
    functions: impl IntoIterator<Item = Identity<'b>>,
) -> Result<Vec<Match>, NoMatch> {
    choose(Vec::from_iter(lists.into_iter().map(normalized)), &Vec::from_iter(functions))
}

fn choose(lists: Vec<Cow<'_, str>>, functions: &[Identity<'_>]) -> Result<Vec<Match>, NoMatch> {
    if lists.iter().all(|list| list.is_empty()) {
        return Ok(vec![Match::Broadly; functions.len()]);
    }
    let names = Vec::from_iter(functions.iter().map(|function| normalized(function.name)));
    let patterns = lists.iter().flat_map(|list| Pattern::list(list, &names));
    let (excluding, including): (Vec<_>, Vec<_>) = patterns.partition(|it| it.excludes);
    let unmatched = if including.is_empty() { Match::Broadly } else { Match::No };
    let mut chosen = vec![unmatched; functions.len()];
    for pattern in including.into_iter().chain(excluding) {
        let mut is_mistyped = !pattern.excludes;
        let how = if pattern.has_wildcard() { Match::Broadly } else { Match::ByName };
        for ((function, name), chosen) in functions.iter().zip(&names).zip(&mut chosen) {
            if pattern.matches(function, name) {
                *chosen = if pattern.excludes { Match::No } else { how.max(*chosen) };
                is_mistyped = false;
            }
        }
        if is_mistyped {
            let nearest = nearest(pattern.text, functions);
            return Err(NoMatch { pattern: pattern.text.into(), nearest });
        }
    }
    Ok(chosen)
}

/// Each word of the pattern counts by the word of the name that is most like it.
fn nearest(pattern: &str, functions: &[Identity<'_>]) -> Vec<String> {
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
    for &Identity { name, .. } in functions {
        let key = (Reverse(likeness(name)), name.len(), name);
        if let Err(place) = best.binary_search(&key) {
            best.insert(place, key);
            best.truncate(NEAREST);
        }
    }
    best.into_iter().map(|(.., name)| name.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{FunctionId, qualifiers};

    const NAMES: [&str; 4] = ["app::get", "app::Map<_, _>::get", "forget(int, int)", "db::open"];

    fn named<'a>(names: &[&'a str]) -> Vec<Identity<'a>> {
        let ids = (1..).filter_map(FunctionId::new);
        ids.zip(names).map(|(id, name)| Identity { id, name, file: "", line: 0 }).collect()
    }

    fn choose(patterns: &str) -> Result<Vec<bool>, NoMatch> {
        choose_functions([patterns], named(&NAMES))
    }

    fn chosen_indexes(patterns: &str, functions: &[Identity<'_>]) -> Vec<usize> {
        let chosen = choose_functions([patterns], functions.iter().copied()).unwrap();
        (0..chosen.len()).filter(|&index| chosen[index]).collect()
    }

    #[test]
    fn a_name_as_it_is_written_or_shown_chooses_just_its_function_anywhere_in_a_list() {
        let spellings = [
            ("first", "first"),
            ("load", "load"),
            ("app::run::load, then save", "load, then save"),
            ("app::r#type", "type"),
            ("app::match", "r#match"),
            ("app::fetch", "app::fetch (polls)"),
            ("app::send (polls)", "send"),
            ("<app::Map<_, _> as Store>::put (polls)", "Map::put"),
            ("app::hash", "app::hash (partial)"),
            ("app::wait (polls)", "app::wait (polls) (partial)"),
            ("!important", "!important"),
            ("2", "2"),
            ("#1", "#1"),
            ("GET /*", "GET /*"),
            ("GET /items", "GET /items"),
            ("operator<(A, B)", "operator<(A, B)"),
            ("Map<fn() -> u8, _>::get", "Map<fn() -> u8, _>::get"),
            ("<[u8; 4] as Hash>::hash", "<[u8, 4] as Hash>::hash"),
            ("a :( b", "a :( b"),
            (" two\nlines\u{202e}", r" two\nlines\u{202e}"),
            ("mail@host:25", "mail@host:25"),
        ];
        let functions = named(&spellings.map(|(name, _)| name));
        for (index, (name, shown)) in spellings.into_iter().enumerate().skip(1) {
            for name in [name, shown] {
                assert_eq!(chosen_indexes(name, &functions), [index], "{name}");
                let list = format!("first,{name} , first");
                assert_eq!(chosen_indexes(&list, &functions), [0, index], "{name}");
                let others = Vec::from_iter((0..functions.len()).filter(|&it| it != index));
                assert_eq!(chosen_indexes(&format!("!{name}"), &functions), others, "{name}");
            }
        }
    }

    #[test]
    fn a_qualifier_is_short_and_chooses_one_of_the_functions_of_a_name() {
        let places = [
            ("src/main.rs", 10, "@main.rs:10"),
            ("src/main.rs", 20, "@main.rs:20"),
            ("/crates/db-1.0/src/lib.rs", 5, "@db-1.0/src/lib.rs:5"),
            ("/crates/db-2.0/src/lib.rs", 5, "@db-2.0/src/lib.rs:5"),
            ("src/lib.rs", 5, "#5"),
            ("src/macro.rs", 1, "#6"),
            ("src/macro.rs", 1, "#7"),
            ("a, b.rs", 1, "#8"),
            ("", 0, "#9"),
        ];
        for name in ["app::helper", "load, then save"] {
            let mut functions = named(&[name; 9]);
            for (function, (file, line, _)) in functions.iter_mut().zip(places) {
                (function.file, function.line) = (file, line);
            }
            assert_eq!(qualifiers(&functions), places.map(|place| place.2));
            for (index, (.., qualifier)) in places.into_iter().enumerate() {
                assert_eq!(chosen_indexes(&format!("{name}{qualifier},"), &functions), [index]);
            }
            assert_eq!(chosen_indexes(name, &functions).len(), places.len());
            assert_eq!(chosen_indexes("*@main.rs:20", &functions), [1]);
        }
    }

    #[test]
    fn a_name_chooses_the_polls_of_its_function_too_and_theirs_chooses_only_them() {
        let functions = named(&["app::get", "app::get (polls)", "db::get (polls)"]);
        assert_eq!(chosen_indexes("app::get", &functions), [0, 1]);
        assert_eq!(chosen_indexes("get (polls)", &functions), [1, 2]);
        assert_eq!(chosen_indexes("get (polls)#3", &functions), [2]);
        assert_eq!(chosen_indexes("!db::get", &functions), [0, 1]);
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
    fn only_a_pattern_without_a_wildcard_names_a_function() {
        let matches = match_functions(["Map::get, *get, db::*, !forget"], named(&NAMES));
        assert_eq!(matches, Ok(vec![Match::Broadly, Match::ByName, Match::No, Match::Broadly]));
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
