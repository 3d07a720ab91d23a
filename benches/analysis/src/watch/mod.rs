//! Measures `xray watch`: what it costs, how well it agrees with a full log, and how fast its
//! folder is read.

mod agreement;
mod cost;
mod shop;
mod week;

use std::path::Path;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Part {
    /// Its counts, percentiles and worst calls beside those of a full log of the same requests
    Agreement,
    /// The service's throughput and p99, with and without it
    Service,
    /// Its CPU time and memory, under programs that do little but make calls
    Rates,
    /// Its memory, CPU time and disk space over time
    Soak {
        #[arg(default_value_t = 30)]
        minutes: u64,
    },
    /// Questions about a week of intervals
    Week,
    /// The program that `rates` watches
    #[command(hide = true)]
    Calls { millions_a_second: u64 },
}

impl Part {
    pub fn print(self, xray: impl FnOnce() -> Result<std::path::PathBuf>) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let scratch: &Path = scratch.path();
        match self {
            Self::Agreement => agreement::print(&xray()?, scratch),
            Self::Service => cost::print_service(&xray()?, scratch),
            Self::Rates => cost::print_rates(&xray()?, scratch),
            Self::Soak { minutes } => cost::print_soak(&xray()?, scratch, minutes),
            Self::Week => week::print(&xray()?, scratch),
            Self::Calls { millions_a_second } => cost::make_calls(millions_a_second),
        }
    }
}
