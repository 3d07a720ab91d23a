//! Finds the functions and threads that a user names.

use wildmatch::WildMatch;
use xray_fmt::choose_functions;

use crate::Error;
use crate::log::{Function, Log, ThreadIndex};

/// For each function, whether `patterns` choose it; or `None` if there are no patterns.
pub(crate) fn functions(log: &Log, patterns: &[String]) -> Result<Option<Vec<bool>>, Error> {
    let functions = log.functions().iter().map(Function::identity);
    let choose = || choose_functions(patterns.iter().map(String::as_str), functions);
    Ok((!patterns.is_empty()).then(choose).transpose()?)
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
    Ok(log.thread_indexes().filter(|thread| chosen[thread.get()]).collect())
}
