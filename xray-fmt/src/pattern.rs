//! Patterns for the names of functions, the same for recording and for reading.

use wildmatch::WildMatch;

/// A pattern with `*` and `?`. It matches a whole name or its end from any `::` on, with or
/// without generic arguments: `get`, `Cache::get` and `app::*` all match `app::Cache<_>::get`.
#[derive(Clone, Debug)]
pub struct NamePattern([WildMatch; 3]);

impl NamePattern {
    /// Any text is a pattern.
    pub fn new(pattern: &str) -> Self {
        // A space comes before the name of a C++ function that has its return type.
        Self(["", "*::", "* "].map(|prefix| WildMatch::new(&format!("{prefix}{pattern}"))))
    }

    /// Whether it matches the function of this name.
    pub fn matches(&self, name: &str) -> bool {
        let matches = |name: &str| self.0.iter().any(|glob| glob.matches(name));
        matches(name) || name.contains(['<', '(']) && matches(&bare(name))
    }
}

/// `name` without its generic arguments and parameters.
fn bare(name: &str) -> String {
    let (mut bare, mut depth) = (String::new(), 0_usize);
    for character in name.chars() {
        let follows_name = bare.ends_with(|last: char| last.is_alphanumeric() || last == '_');
        match character {
            '<' | '(' if depth > 0 || follows_name => depth += 1,
            '>' | ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => bare.push(character),
            _ => {}
        }
    }
    bare.trim_end_matches(" const").to_owned()
}
