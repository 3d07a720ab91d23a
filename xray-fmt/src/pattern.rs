//! Patterns for the names of functions, the same for recording and for reading.

use wildmatch::WildMatch;

/// A pattern with `*` and `?`. It matches a whole name or its end from any `::` on, with or
/// without generic arguments: `get`, `Cache::get` and `app::*` all match `app::Cache<_>::get`.
/// A trait's method, `<app::Cache as Drop>::drop`, also goes by `app::Cache::drop` and `Drop::drop`.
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
        let by_other_names = |bare: String| {
            matches(&bare)
                || by_type_and_trait(&bare).is_some_and(|it| it.iter().any(|it| matches(it)))
        };
        matches(name) || name.contains(['<', '(']) && by_other_names(bare(name))
    }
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
