//! How much of a program's time tracing may take.

use std::str::FromStr;

/// The runtime holds a budget by unpatching the functions that cost the most and tell the least.
///
/// As text it is `off`, or a share such as `3%`. `3%,annotated` applies to `#[xray]` functions too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    /// Of the program's CPU time. At 1 no function is dropped.
    pub share: f32,
    /// Otherwise it applies only to the compiler's sleds.
    pub includes_annotated: bool,
}

/// Why text is not a budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "expected `off`, or a percentage such as `3%`; `3%,annotated` can drop #[xray] functions too"
)]
pub struct BudgetError;

impl Budget {
    /// Every call is recorded, whatever that costs.
    pub const OFF: Self = Self { share: 1.0, includes_annotated: false };
}

impl Default for Budget {
    fn default() -> Self {
        Self { share: 0.03, includes_annotated: false }
    }
}

impl FromStr for Budget {
    type Err = BudgetError;

    fn from_str(text: &str) -> Result<Self, BudgetError> {
        let text = text.to_ascii_lowercase();
        let (share, includes_annotated) = match *Vec::from_iter(text.split(',').map(str::trim)) {
            ["off"] => return Ok(Self::OFF),
            ["annotated"] => return Ok(Self { includes_annotated: true, ..Self::default() }),
            [share] => (share, false),
            [share, "annotated"] => (share, true),
            _ => return Err(BudgetError),
        };
        let percent = share.strip_suffix('%').and_then(|it| it.trim_end().parse::<f32>().ok());
        let percent = percent.filter(|&it| it > 0.0 && it <= 100.0).ok_or(BudgetError)?;
        Ok(Self { share: percent / 100.0, includes_annotated })
    }
}

#[test]
fn a_budget_is_off_or_a_percentage_that_may_include_annotated_functions() {
    for (text, share, includes_annotated) in [
        ("Off", 1.0, false),
        (" 0.5 %\n", 0.005, false),
        ("10%, annotated", 0.1, true),
        ("annotated", 0.03, true),
    ] {
        assert_eq!(text.parse(), Ok(Budget { share, includes_annotated }), "{text}");
    }
    // `0.5` could mean a half, or half a percent.
    for text in ["", "0.5", "0%", "101%", "nan%", "1,5%", "off,annotated"] {
        assert_eq!(text.parse::<Budget>(), Err(BudgetError), "{text}");
    }
}
