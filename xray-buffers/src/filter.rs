//! What a recorder leaves out. The API, the environment and `xray record` all come here.

use std::time::Duration;

use xray_fmt::NamePattern;

/// Which calls to record.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Name patterns, separated by commas. One that begins with `!` excludes. Empty for all.
    pub functions: String,
    /// Calls that are shorter than this are dropped as they end.
    pub threshold: Duration,
}

impl Filter {
    /// Reads a threshold such as `5us` or `1.5 ms`.
    pub fn parse_threshold(text: &str) -> Result<Duration, &'static str> {
        humantime::parse_duration(text.trim())
            .or(Err("expected a number and a unit, such as 250us, 10ms or 1.5s"))
    }

    /// For each of `names`, whether [`Filter::functions`] chooses it. Fails with a pattern that
    /// should choose some and matches none, which is most likely mistyped.
    pub fn choose<'a>(patterns: &'a str, names: &[String]) -> Result<Vec<bool>, &'a str> {
        let patterns = split(patterns).map(str::trim).filter(|pattern| !pattern.is_empty());
        let (excluding, including): (Vec<_>, Vec<_>) = patterns.partition(|it| it.starts_with('!'));
        let mut chosen = vec![including.is_empty(); names.len()];
        for written in including.into_iter().chain(excluding) {
            let excluded = written.strip_prefix('!');
            let pattern = NamePattern::new(excluded.unwrap_or(written).trim_start());
            let matching = names.iter().zip(&mut chosen).filter(|(name, _)| pattern.matches(name));
            if matching.map(|(_, chosen)| *chosen = excluded.is_none()).count() == 0
                && excluded.is_none()
            {
                return Err(written);
            }
        }
        Ok(chosen)
    }
}

/// Splits at the commas that are not between generic arguments.
fn split(patterns: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    patterns.split(move |character| {
        depth =
            (depth + usize::from(character == '<')).saturating_sub(usize::from(character == '>'));
        character == ',' && depth == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_choose_by_any_end_of_a_path_and_exclusions_win() {
        let names =
            ["app::get", "app::Map<_, _>::get", "app::forget", "db::open"].map(String::from);
        for (patterns, expected) in [
            ("", Ok([true, true, true, true])),
            ("get", Ok([true, true, false, false])),
            (" Map::get , db::*,", Ok([false, true, false, true])),
            ("app::Map<_, _>::get", Ok([false, true, false, false])),
            ("!*get, *", Ok([false, false, false, true])),
            ("! open, !gone", Ok([true, true, true, false])),
            ("get,opne", Err("opne")),
        ] {
            assert_eq!(Filter::choose(patterns, &names), expected.map(Vec::from), "{patterns}");
        }
    }
}
