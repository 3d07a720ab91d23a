//! Tells a function's crate from its name.

use crate::pattern::is_in_word;

const STANDARD: [&str; 3] = ["core", "alloc", "std"];

/// The crate that `name` suggests: the first that it mentions, or in `<Vec<_> as serde::Serialize>`
/// the first that is not of the standard library. `None` for a name that has no path.
pub fn crate_in_name(name: &str) -> Option<&str> {
    let roots = name.match_indices("::").filter_map(|(end, _)| {
        let before = name[..end].trim_end_matches(is_in_word);
        (before.len() < end && !before.ends_with(':')).then(|| &name[before.len()..end])
    });
    let own = roots.clone().find(|root| name.starts_with('<') && !STANDARD.contains(root));
    own.or(roots.clone().next())
}

#[test]
fn a_name_suggests_the_crate_of_its_path_its_type_or_its_trait() {
    for (name, expected) in [
        ("app::cache::get", Some("app")),
        ("app::Map<_, _>::get::{closure#0}", Some("app")),
        ("<&mut app::Map<_> as serde::Serialize>::serialize", Some("app")),
        ("<alloc::vec::Vec<_> as serde::Serialize>::serialize", Some("serde")),
        ("<[_] as core::fmt::Debug>::fmt", Some("core")),
        ("core::ptr::drop_in_place<app::Map>", Some("core")),
        ("GET /items", None),
    ] {
        assert_eq!(crate_in_name(name), expected, "{name}");
    }
}
