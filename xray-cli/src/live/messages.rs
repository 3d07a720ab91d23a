//! What these commands tell their user.

use std::fmt::Display;

/// Standard output may be the traced program's.
pub fn say(line: impl Display) {
    crate::output::tell("xray", line);
}
