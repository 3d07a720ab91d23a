//! Values as people read them.

use std::fmt::{self, Display, Write};

use crate::log::Clock;
use crate::reports::{Bound, Figure};

/// Text from a log, safe to show in a terminal: characters that would move the cursor or reorder
/// the line are written as Rust escapes.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_plain(self.0) {
            return f.write_str(self.0);
        }
        for part in self.0.split_inclusive(is_unsafe) {
            let safe = part.trim_end_matches(is_unsafe);
            f.write_str(safe)?;
            part[safe.len()..].escape_default().try_for_each(|escape| f.write_char(escape))?;
        }
        Ok(())
    }
}

/// Nearly all text is printable ASCII. With no early exit, this is vectorised.
pub(crate) fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte))
}

/// Controls, line and paragraph separators, marks that set the direction of text, and the
/// characters that YAML and XML forbid.
pub(crate) fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` without its middle, if it has more than `most` bytes.
pub(super) fn clip(text: String, most: usize) -> String {
    if text.len() <= most {
        return text;
    }
    let (head, tail) =
        (text.floor_char_boundary(most / 2), text.ceil_char_boundary(text.len() - most / 2));
    format!("{}…{}", &text[..head], &text[tail..])
}

/// A number of things, such as `1,024 bytes`. With no noun, it is just the number.
#[derive(Clone, Copy, Debug)]
pub struct Count(pub u64, pub &'static str);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1000 => write!(f, "{}", self.0)?,
            number => write!(f, "{},{:03}", Self(number / 1000, ""), number % 1000)?,
        }
        match self {
            Self(_, "") => Ok(()),
            Self(1, noun) => write!(f, " {noun}"),
            Self(_, noun) => write!(f, " {noun}s"),
        }
    }
}

impl Figure {
    /// The value as `show` writes it, after the sign of its bound if it is not exact.
    pub fn text(self, show: impl FnOnce(u64) -> String) -> String {
        let sign = match self.bound {
            Bound::Exact => return show(self.value),
            Bound::Below => "< ",
            Bound::AtMost => "≤ ",
            Bound::AtLeast => "≥ ",
            Bound::Partial => "~ ",
        };
        sign.to_owned() + &show(self.value)
    }

    /// The same figure of ticks in nanoseconds.
    pub(crate) fn in_nanos(self, clock: &Clock) -> Self {
        Self { value: clock.nanos(self.value), ..self }
    }
}

impl Clock {
    /// `ticks` to three digits, in the unit that suits them. Without a frequency they stay ticks.
    pub fn readable(&self, ticks: u64) -> String {
        if self.frequency == 0 {
            return Count(ticks, "").to_string();
        }
        readable_nanos(self.seconds(ticks) * 1e9)
    }
}

pub(super) fn readable_nanos(mut value: f64) -> String {
    let mut units = ["ns", "µs", "ms", "s"].as_slice();
    while value >= 999.5 && units.len() > 1 {
        (value, units) = (value / 1000.0, &units[1..]);
    }
    let decimals = match value {
        _ if units[0] == "ns" => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    let scaled = value * [1.0, 10.0, 100.0][decimals];
    decimal((scaled + 0.5) as u64, decimals) + " " + units[0]
}

/// `number` with a point before its last `decimals` digits, and room for a unit. A replay has two on
/// each line, which `format!` would make slow.
pub(super) fn decimal(number: u64, decimals: usize) -> String {
    let (mut text, mut buffer) = (String::with_capacity(24), itoa::Buffer::new());
    let digits = buffer.format(number);
    text.extend(std::iter::repeat_n('0', (decimals + 1).saturating_sub(digits.len())));
    text += digits;
    if decimals > 0 {
        text.insert(text.len() - decimals, '.');
    }
    text
}

/// A number as C's `%e` writes it, which is how `llvm-xray` does.
pub(super) fn scientific(value: f64) -> String {
    let text = format!("{value:.6e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

/// Text from a log for a CSV field. A spreadsheet would run it if it began like a formula.
pub(super) fn cell(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", Text(text))
}
