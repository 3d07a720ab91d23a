//! Matches one pattern against the names of functions; [`crate::choose_functions`] has the rules.

use wildmatch::WildMatch;

pub(crate) struct NamePattern<'a> {
    globs: [WildMatch; 3],
    /// A name that matches in any of its forms has them all, and looking for them is quick.
    words: Vec<&'a str>,
}

impl<'a> NamePattern<'a> {
    pub fn new(pattern: &'a str) -> Self {
        // A space comes before the name of a C++ function that has its return type.
        let globs = ["", "*::", "* "].map(|prefix| WildMatch::new(&format!("{prefix}{pattern}")));
        Self { globs, words: Self::words(pattern).collect() }
    }

    /// The identifiers in a name or a pattern.
    pub fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|character| !is_in_word(character)).filter(|word| !word.is_empty())
    }

    pub fn matches(&self, name: &str) -> bool {
        let matches = |name: &str| self.globs.iter().any(|glob| glob.matches(name));
        let by_other_names = |bare: String| {
            matches(&bare)
                || by_type_and_trait(&bare).is_some_and(|it| it.iter().any(|it| matches(it)))
        };
        self.words.iter().all(|word| name.contains(word))
            && (matches(name) || name.contains(['<', '(']) && by_other_names(bare(name)))
    }
}

fn is_in_word(character: char) -> bool {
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
