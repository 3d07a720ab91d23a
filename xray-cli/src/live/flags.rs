//! The flags of all commands that record.

use std::time::Duration;

use bytesize::ByteSize;
use xray_buffers::StreamReader;
use xray_fmt::{Budget, Filter, parse_duration};

#[derive(clap::Args)]
pub struct FilterArgs {
    /// Trace only the functions that match; * and ? are wildcards, and a leading ! excludes
    #[arg(short = 'F', long = "function", alias = "functions", value_name = "PATTERNS")]
    functions: Vec<String>,
    /// Drop the calls that are shorter than this, such as 50us
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    threshold: Option<Duration>,
    /// What the sleds of `cargo xray` may cost before functions are dropped: 3% unless given, or
    /// `off`; with `3%,annotated`, #[xray] functions can be dropped too
    #[arg(long, value_name = "SHARE")]
    budget: Option<Budget>,
}

impl FilterArgs {
    pub fn to_filter(&self) -> Filter {
        Filter {
            functions: self.functions.join(","),
            threshold: self.threshold.unwrap_or_default(),
            budget: self.budget.unwrap_or_default(),
        }
    }
}

#[derive(clap::Args)]
pub struct MaxSizeArgs {
    /// Stop a log before it passes this size; a call takes 16 bytes
    #[arg(long, value_name = "SIZE", value_parser = max_size, default_value_t = ByteSize(StreamReader::DEFAULT_MAX_SIZE))]
    pub max_size: ByteSize,
}

fn max_size(text: &str) -> Result<ByteSize, String> {
    let (size, least) = (text.parse()?, ByteSize(StreamReader::LEAST_MAX_SIZE));
    if size >= least { Ok(size) } else { Err(format!("it must be at least {least}")) }
}
