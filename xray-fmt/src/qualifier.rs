//! Tells functions of one name apart. Reports put a qualifier after such a name, and patterns take it.

use std::collections::HashMap;
use std::iter;

use crate::FunctionId;

/// The most parts of a path that a qualifier has.
const LONGEST_PATH: usize = 8;

/// Follows the name of an async function where a report has its polls. Patterns pass over it.
pub const POLLS_SUFFIX: &str = " (polls)";

/// Follows the name of a function that the budget dropped for a time. Patterns pass over it too.
pub const PARTIAL_SUFFIX: &str = " (partial)";

/// What a pattern can know a function by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity<'a> {
    /// Its id.
    pub id: FunctionId,
    /// Its name, with no qualifier.
    pub name: &'a str,
    /// Its source file, or nothing.
    pub file: &'a str,
    /// Its line there.
    pub line: u32,
}

/// For each of `namesakes`, the text after their common name that chooses only it. That is its
/// place, as in `@main.rs:12`, with no more of the path than it needs; or else its id, as in `#7`.
pub fn qualifiers(namesakes: &[Identity<'_>]) -> Vec<String> {
    let mut functions_at = HashMap::<_, usize>::new();
    for function in namesakes {
        for path in path_ends(function.file) {
            *functions_at.entry((path, function.line)).or_default() += 1;
        }
    }
    let qualifier = |&Identity { id, file, line, .. }: &Identity<'_>| {
        let path = path_ends(file).find(|&path| functions_at[&(path, line)] == 1);
        path.map_or_else(|| format!("#{id}"), |path| format!("@{path}:{line}"))
    };
    namesakes.iter().map(qualifier).collect()
}

/// The ends of `file`, the shortest first, while they have nothing that is special in a pattern.
fn path_ends(file: &str) -> impl Iterator<Item = &str> {
    let is_plain = |character: char| character.is_alphanumeric() || "/._-+".contains(character);
    let ends = file.rmatch_indices('/').map(|(slash, _)| &file[slash + 1..]);
    let ends = ends.chain(iter::once(file)).take(LONGEST_PATH);
    ends.take_while(move |end| !end.is_empty() && end.chars().all(is_plain))
}

/// The end of a pattern, where that chooses among the functions that the rest matches.
#[derive(Clone, Copy)]
pub(crate) enum Qualifier<'a> {
    Place { path: &'a str, line: u32 },
    Id(u32),
}

impl<'a> Qualifier<'a> {
    /// The text before the qualifier, and the qualifier, if `pattern` ends with one.
    pub fn split_off(pattern: &'a str) -> Option<(&'a str, Self)> {
        let (name, qualifier) = pattern.split_at(pattern.rfind(['@', '#'])?);
        let Some(place) = qualifier.strip_prefix('@') else {
            return Some((name, Self::Id(qualifier[1..].parse().ok()?)));
        };
        let (path, line) = place.rsplit_once(':')?;
        Some((name, Self::Place { path, line: line.parse().ok()? }))
    }

    pub fn matches(self, function: &Identity<'_>) -> bool {
        match self {
            Self::Id(id) => function.id.get() == id,
            Self::Place { path, line } => {
                let folder = function.file.strip_suffix(path);
                function.line == line && folder.is_some_and(|it| it.is_empty() || it.ends_with('/'))
            }
        }
    }
}
