//! Values that the flags of several subcommands take.

use clap::ValueEnum;
use xray_analysis::Statistic;

/// A statistic, by `llvm-xray`'s name for it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Stat {
    Count,
    Min,
    #[value(alias = "median")]
    Med,
    #[value(name = "90p", alias = "p90")]
    P90,
    #[value(name = "99p", alias = "p99")]
    P99,
    Max,
    Sum,
}

impl From<Stat> for Statistic {
    fn from(stat: Stat) -> Self {
        match stat {
            Stat::Count => Self::Count,
            Stat::Min => Self::Min,
            Stat::Med => Self::Median,
            Stat::P90 => Self::P90,
            Stat::P99 => Self::P99,
            Stat::Max => Self::Max,
            Stat::Sum => Self::Sum,
        }
    }
}

/// Parses a [`Stat`], or one of `others`, into a `T`.
pub fn stat_or<T: Clone + Send + Sync + 'static>(
    others: &'static [(&'static str, T)],
    of_statistic: fn(Statistic) -> T,
) -> impl clap::builder::TypedValueParser<Value = T> {
    use clap::builder::{PossibleValuesParser, TypedValueParser};
    let stats = Stat::value_variants().iter().filter_map(Stat::to_possible_value);
    PossibleValuesParser::new(others.iter().map(|other| other.0.into()).chain(stats)).try_map(
        move |name| {
            let other = others.iter().find(|other| other.0 == name).map(|other| other.1.clone());
            other.map_or_else(
                || Stat::from_str(&name, false).map(|stat| of_statistic(stat.into())),
                Ok,
            )
        },
    )
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}
