//! Turns the symbols of machine functions into the names that users know.

use xray_analysis::demangled;
use xray_fmt::crate_in_name;

/// The crate of `__rust_alloc` and the like. They count as a part of `std`, and are not traced.
pub const ALLOCATOR_SHIMS: &str = "__rustc";

/// A machine function, by its symbol.
#[derive(Debug, Default, PartialEq)]
pub struct Name {
    /// With all generic arguments.
    pub instance: String,
    /// Without them, as in `app::Cache<_>::get`.
    pub plain: String,
    /// Its generic arguments, each without its own.
    pub arguments: Vec<String>,
    /// The crate that defines it. Empty unless it is Rust.
    pub krate: String,
    /// The start of the symbol, which tells one `impl` or one version of a crate from another.
    origin: String,
}

impl Name {
    pub fn of(symbol: &str) -> Self {
        let Some(instance) = demangled(symbol) else {
            return Self { instance: symbol.into(), plain: symbol.into(), ..Self::default() };
        };
        if !symbol.starts_with("_R") {
            return Self { plain: instance.clone(), instance, ..Self::default() };
        }
        let mut arguments = Vec::new();
        let mut plain = without_arguments(&instance, &mut arguments);
        // Drop glue has a body of its own for each type.
        if let ("core::ptr::drop_in_place", [dropped]) = (&*plain, &arguments[..]) {
            plain = format!("{plain}<{dropped}>");
        }
        // A trait's provided method has no `impl`, and belongs to the trait.
        let (origin, krate) = origin(symbol).unwrap_or_else(|| {
            ("", crate_in_name(split_at_trait(&plain).unwrap_or(&plain)).unwrap_or_default())
        });
        Self { krate: krate.into(), origin: origin.into(), instance, plain, arguments }
    }

    /// The same for all instances of one function. They differ in the type of a blanket `impl`.
    pub fn key(&self) -> (String, String) {
        (self.origin.clone(), self.for_any_type())
    }

    /// The key of the function that this one is nested in.
    pub fn outer_key(&self) -> (String, String) {
        let (origin, name) = self.key();
        (origin, name.rsplit_once("::").map_or("", |it| it.0).into())
    }

    /// As in `<_ as Trait>::method`.
    pub fn for_any_type(&self) -> String {
        split_at_trait(&self.plain)
            .map_or_else(|| self.plain.clone(), |rest| format!("<_ as {rest}"))
    }
}

/// Whether this is the symbol of an untraced function of the standard library. Instances of its
/// generics have sleds, and are traced.
pub fn is_untraced_std(symbol: &str, has_sled: bool) -> bool {
    match origin(symbol) {
        Some((_, ALLOCATOR_SHIMS)) => true,
        Some((_, krate)) => !has_sled && matches!(krate, "std" | "core" | "alloc"),
        None => {
            !has_sled
                && ["_ZN3std", "_ZN4core", "_ZN5alloc"].iter().any(|it| symbol.starts_with(it))
        }
    }
}

/// The part of a v0 symbol that names its crate, or its `impl` if it has one, and that crate's name.
///
/// A path's tags come first, from the innermost item outwards, and then the crate and the items'
/// names. So all of this comes before any type.
fn origin(symbol: &str) -> Option<(&str, &str)> {
    let mut rest = symbol.strip_prefix("_R")?;
    let (mut start, mut modules) = (None, 0);
    let krate = loop {
        let (before, tag) = (rest, rest.as_bytes().first()?);
        rest = rest.get(1..)?;
        match tag {
            b'N' => (rest, modules) = (rest.get(1..)?, modules + 1),
            b'I' => modules = 0,
            b'M' | b'X' => {
                (rest, modules, _) = (after_disambiguator(rest)?, 0, start.get_or_insert(before))
            }
            b'C' => {
                modules *= usize::from(start.is_some());
                start.get_or_insert(before);
                break identifier(&mut rest)?;
            }
            _ => return None,
        }
    };
    (0..modules).try_for_each(|_| identifier(&mut rest).map(drop))?;
    start.map(|start| (&start[..start.len() - rest.len()], krate))
}

fn after_disambiguator(text: &str) -> Option<&str> {
    if text.starts_with('s') { Some(text.split_once('_')?.1) } else { Some(text) }
}

fn identifier<'a>(text: &mut &'a str) -> Option<&'a str> {
    let rest = after_disambiguator(text)?.trim_start_matches('u');
    let digits =
        if rest.starts_with('0') { 1 } else { rest.find(|it: char| !it.is_ascii_digit())? };
    let (length, rest) = rest.split_at(digits);
    let name;
    (name, *text) =
        rest.strip_prefix('_').unwrap_or(rest).split_at_checked(length.parse().ok()?)?;
    Some(name)
}

/// The characters of `text` that are outside all brackets, with their places.
fn outermost(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let mut depth = 0;
    text.bytes().enumerate().filter(move |&(at, byte)| {
        let was_outside = depth == 0;
        match byte {
            b'<' | b'(' | b'[' => depth += 1,
            b'>' if text[..at].ends_with('-') => return false,
            b'>' | b')' | b']' if depth > 0 => depth -= 1,
            _ => {}
        }
        was_outside
    })
}

/// What is inside the `<` that `text` follows, and what comes after its `>`.
fn bracketed(text: &str) -> (&str, &str) {
    let end = outermost(text).find(|it| it.1 == b'>');
    end.map_or((text, ""), |(end, _)| (&text[..end], &text[end + 1..]))
}

/// For `<Type as Trait>::rest`, all from `Trait` on.
fn split_at_trait(name: &str) -> Option<&str> {
    let inside = bracketed(name.strip_prefix('<')?).0;
    let (at, _) =
        outermost(inside).find(|&(at, byte)| byte == b' ' && inside[at..].starts_with(" as "))?;
    Some(&name[1 + at + " as ".len()..])
}

/// Takes the generic arguments out of `name`, and adds them to `arguments`.
fn without_arguments(mut name: &str, arguments: &mut Vec<String>) -> String {
    let mut plain = String::with_capacity(name.len());
    while let Some((before, rest)) = name.split_once('<') {
        let is_qualified = !before.ends_with(|it: char| it.is_alphanumeric() || "_:".contains(it));
        let (inside, after) = bracketed(rest);
        plain.push_str(before.strip_suffix("::").unwrap_or(before));
        if is_qualified {
            let qualified = format!("<{}>", without_arguments(inside, arguments));
            let is_path = inside.starts_with(char::is_alphabetic) && !qualified.contains(' ');
            plain.push_str(if is_path { &qualified[1..qualified.len() - 1] } else { &qualified });
        } else {
            let commas = outermost(inside).filter(|it| it.1 == b',').map(|it| it.0);
            let mut start = 0;
            for end in commas.chain([inside.len()]) {
                arguments.push(without_nested(inside[start..end].trim()));
                start = end + 1;
            }
            plain.push_str(if before.ends_with("::") { "" } else { "<_>" });
        }
        name = after;
    }
    plain + name
}

fn without_nested(argument: &str) -> String {
    without_arguments(argument, &mut Vec::new())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_its_generic_arguments_and_keeps_its_shape() {
        for (instance, plain, arguments) in [
            ("app::load::<u8, fn(u8) -> (u8, u8)>", "app::load", &["u8", "fn(u8) -> (u8, u8)"][..]),
            (
                "<app::Map<u8, Vec<u8>>>::get::<str>::{closure#0}",
                "app::Map<_>::get::{closure#0}",
                &["u8", "Vec<_>", "str"],
            ),
            (
                "<&app::Map<u8> as core::From<u8>>::from",
                "<&app::Map<_> as core::From<_>>::from",
                &["u8", "u8"],
            ),
            ("<[u8]>::sort", "<[u8]>::sort", &[]),
            (
                "<rt::Task<<app::Shop>::sell::{closure#0}>>::poll",
                "rt::Task<_>::poll",
                &["app::Shop::sell::{closure#0}"],
            ),
        ] {
            let mut found = Vec::new();
            assert_eq!(without_arguments(instance, &mut found), plain);
            assert_eq!(found, arguments);
        }
    }

    #[test]
    fn instances_share_a_key_only_if_they_are_of_one_impl() {
        let [blanket_u8, blanket_u16, other_impl] = [
            "_RNvXs_NtCs1a_3app5cachehNtCs2_5serde4Save4save",
            "_RNvXs_NtCs1a_3app5cachetNtCs2_5serde4Save4save",
            "_RNvXs0_NtCs1a_3app5cachemNtCs2_5serde4Save4save",
        ]
        .map(Name::of);
        assert_eq!((&*blanket_u8.plain, &*blanket_u8.krate), ("<u8 as serde::Save>::save", "app"));
        assert_eq!(blanket_u8.key(), blanket_u16.key());
        assert_eq!(blanket_u8.for_any_type(), "<_ as serde::Save>::save");
        assert_ne!(blanket_u8.key(), other_impl.key());
    }

    #[test]
    fn a_provided_method_belongs_to_the_crate_of_its_trait() {
        let name = Name::of("_RNvYNtCs1a_3app3MapNtCs2_5serde4Save4save");
        assert_eq!((&*name.plain, &*name.krate), ("<app::Map as serde::Save>::save", "serde"));
    }
}
