//! Finds the functions and threads that a user names.

use wildmatch::WildMatch;
use xray_fmt::NamePattern;

use crate::{Error, Function, Log, ThreadIndex};

/// For each function, whether one of `patterns` matches it; or `None` if there are no patterns.
pub(super) fn functions(log: &Log, patterns: &[String]) -> Result<Option<Vec<bool>>, Error> {
    if patterns.is_empty() {
        return Ok(None);
    }
    let mut chosen = vec![false; log.functions().len()];
    for pattern in patterns {
        let (names, id) = (NamePattern::new(pattern), pattern.trim_start_matches('#').parse().ok());
        let mut has_match = false;
        for (function, chosen) in log.functions().iter().zip(&mut chosen) {
            let is_match = Some(function.id.get()) == id || names.matches(&function.name);
            *chosen |= is_match;
            has_match |= is_match;
        }
        if !has_match {
            let similar = similar(log.functions(), pattern);
            return Err(Error::NoSuchFunction { pattern: pattern.clone(), similar });
        }
    }
    Ok(Some(chosen))
}

fn similar(functions: &[Function], pattern: &str) -> Option<String> {
    let wanted = pattern.trim_matches('*').to_lowercase();
    let names = functions.iter().map(|function| &function.name);
    names
        .filter(|name| name.to_lowercase().contains(&wanted))
        .min_by_key(|name| name.len())
        .cloned()
}

/// The threads that one of `patterns` matches; or all, if there are no patterns.
pub(super) fn threads(log: &Log, patterns: &[String]) -> Result<Vec<ThreadIndex>, Error> {
    let mut chosen = vec![patterns.is_empty(); log.threads().len()];
    for pattern in patterns {
        let (id, glob) = (pattern.parse().ok(), WildMatch::new(pattern));
        let mut has_match = false;
        for (thread, chosen) in log.threads().iter().zip(&mut chosen) {
            let is_match = Some(thread.id) == id || glob.matches(&thread.name);
            *chosen |= is_match;
            has_match |= is_match;
        }
        if !has_match {
            return Err(Error::NoSuchThread { pattern: pattern.clone() });
        }
    }
    Ok((0..)
        .zip(chosen)
        .filter(|&(_, chosen)| chosen)
        .map(|(index, _)| ThreadIndex(index))
        .collect())
}
