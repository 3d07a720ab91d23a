//! An argument's value as a user writes it, read as every type that it could be.

use xray_fmt::Argument;

use crate::log::Function;

#[derive(Clone, Debug)]
pub(super) struct WantedArgument {
    name: Option<String>,
    integer: Option<i128>,
    float: Option<f64>,
    bool: Option<bool>,
    char: Option<char>,
}

impl WantedArgument {
    /// `None` if no argument can have the value.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (name, value) = match text.split_once('=') {
            Some((name, value)) if !name.is_empty() => (Some(name.to_owned()), value),
            _ => (None, text),
        };
        let integer = match value.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok(),
            None => value.parse().ok(),
        };
        let (float, bool, char) = (value.parse().ok(), value.parse().ok(), value.parse().ok());
        let is_value = integer.is_some() || float.is_some() || bool.is_some() || char.is_some();
        is_value.then_some(Self { name, integer, float, bool, char })
    }

    pub(super) fn is_among(&self, arguments: &[Argument], function: &Function) -> bool {
        arguments.iter().enumerate().any(|(index, &argument)| {
            self.has_value(argument)
                && (self.name.is_none() || function.argument_names.get(index) == self.name.as_ref())
        })
    }

    fn has_value(&self, argument: Argument) -> bool {
        match argument {
            Argument::Unsigned(value) | Argument::Pointer(value) | Argument::Length(value) => {
                self.integer == Some(value.into())
            }
            Argument::Signed(value) => self.integer == Some(value.into()),
            // An `f32` is logged widened, so 0.1 comes back as 0.10000000149011612.
            Argument::Float(value) => {
                self.float.is_some_and(|float| value == float || value == f64::from(float as f32))
            }
            Argument::Bool(value) => self.bool == Some(value),
            Argument::Char(value) => self.char == Some(value),
            Argument::Poll { .. } => false,
        }
    }
}
