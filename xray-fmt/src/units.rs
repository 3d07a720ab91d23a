//! Durations and sizes as users type them, on the command line or in the environment.

use std::time::Duration;

/// Why text is not a duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a number and a unit, such as 250us, 10ms or 1.5s")]
pub struct DurationError;

/// Why text is not a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a number of bytes, such as 65536, 64MB or 1GiB")]
pub struct SizeError;

/// Reads a duration as users type it, and as reports print it.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    humantime::parse_duration(text.trim()).or(Err(DurationError))
}

/// Reads a number of bytes: bare digits, or a number with a unit such as `MB` or `GiB`.
pub fn parse_size(text: &str) -> Result<u64, SizeError> {
    text.trim().parse().map(|bytesize::ByteSize(bytes)| bytes).or(Err(SizeError))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_reports_print_them() {
        for (text, nanos) in [("0.015037403s", 15_037_403), ("1.16 µs", 1_160), ("0 ns", 0)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_nanos(nanos)));
        }
        assert_eq!(parse_duration("10"), Err(DurationError));
    }

    #[test]
    fn sizes_have_a_decimal_or_a_binary_unit_or_none() {
        for (text, bytes) in [("4096", 4096), ("64MB", 64_000_000), ("1.5 gib\n", 3 << 29)] {
            assert_eq!(parse_size(text), Ok(bytes));
        }
        for text in ["", "-1", "MB", "64 potatoes"] {
            assert_eq!(parse_size(text), Err(SizeError), "{text}");
        }
    }
}
