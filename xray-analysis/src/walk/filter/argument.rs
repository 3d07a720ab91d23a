//! An argument's value as a user writes it, read as every type that it could be.

use xray_fmt::{Argument, ShortText, Value};

use crate::log::Function;

#[derive(Clone, Debug)]
pub(super) struct WantedArgument {
    name: Option<String>,
    value: WantedValue,
    /// All of `name=value`, since a text can have `=` in it.
    whole: WantedValue,
}

#[derive(Clone, Debug)]
struct WantedValue {
    unsigned: Option<u128>,
    signed: Option<i128>,
    float: Option<f64>,
    bool: Option<bool>,
    char: Option<char>,
    /// As `Display` and as `Debug` write a string.
    texts: [String; 2],
    logged_texts: [ShortText; 2],
}

impl WantedArgument {
    pub(super) fn parse(text: &str) -> Self {
        let (name, value) = match text.split_once('=') {
            Some((name, value)) if !name.is_empty() => (Some(name.to_owned()), value),
            _ => (None, text),
        };
        Self { name, value: WantedValue::parse(value), whole: WantedValue::parse(text) }
    }

    pub(super) fn is_among(&self, arguments: &[Argument], function: &Function) -> bool {
        Value::all_in(arguments).enumerate().any(|(index, value)| {
            self.whole.is(&value)
                || self.name.is_some()
                    && self.value.is(&value)
                    && function.argument_names.get(index) == self.name.as_ref()
        })
    }

    /// Whether it is a field in a line from `tracing`, such as `request{id=7 user="ann"}`.
    pub(super) fn is_field_in(&self, line: &str) -> bool {
        line.match_indices('=').any(|(at, _)| {
            let (name, after) = (line[..at].rsplit([' ', '{']).next(), &line[at + 1..]);
            self.whole.begins(after) || name == self.name.as_deref() && self.value.begins(after)
        })
    }
}

impl WantedValue {
    fn parse(text: &str) -> Self {
        let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
        let texts = [text.to_owned(), format!("{text:?}")];
        Self {
            unsigned: u128::from_str_radix(digits, radix).ok(),
            signed: i128::from_str_radix(digits, radix).ok(),
            float: text.parse().ok(),
            bool: text.parse().ok(),
            char: text.parse().ok(),
            logged_texts: texts.each_ref().map(ShortText::new),
            texts,
        }
    }

    /// Whether it is the whole value of the field at the start of `fields`.
    fn begins(&self, fields: &str) -> bool {
        let mut rests = self.texts.iter().filter_map(|text| fields.strip_prefix(text));
        rests.any(|rest| rest.is_empty() || rest.starts_with([' ', '}']))
    }

    fn is(&self, value: &Value) -> bool {
        match value {
            Value::Plain(argument) => self.is_plain(*argument),
            Value::WideUnsigned(number) => self.unsigned == Some(*number),
            Value::WideSigned(number) => self.signed == Some(*number),
            // Truncated text can also be pasted as reports show it.
            Value::Text(text) => {
                self.logged_texts.contains(text)
                    || text.is_truncated() && self.texts[0].strip_suffix('…') == Some(text.kept())
            }
        }
    }

    fn is_plain(&self, argument: Argument) -> bool {
        match argument {
            Argument::Unsigned(value) | Argument::Pointer(value) | Argument::Length(value) => {
                self.signed == Some(value.into())
            }
            Argument::Signed(value) => self.signed == Some(value.into()),
            // An `f32` is logged widened, so 0.1 comes back as 0.10000000149011612.
            Argument::Float(value) => {
                self.float.is_some_and(|float| value == float || value == f64::from(float as f32))
            }
            Argument::Bool(value) => self.bool == Some(value),
            Argument::Char(value) => self.char == Some(value),
            Argument::Part(_) | Argument::Poll { .. } => false,
        }
    }
}
