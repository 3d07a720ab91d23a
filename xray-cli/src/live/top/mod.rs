//! `xray top`: sums a program's calls as `xray watch` does, and shows the account of each interval.

mod sample;
mod screen;

use std::io::{self, IsTerminal};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::{Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use xray_buffers::protocol::Request;
use xray_fmt::parse_duration;

use self::sample::Sample;
use self::screen::Screen;
use super::connection::Connection;
use super::flags::FilterArgs;
use super::saving::LogArgs;

/// The screen is drawn this often.
const LEAST_INTERVAL: Duration = Duration::from_millis(50);

/// A live table of the functions of a running program that listens
///
/// Each table is the account of the latest interval. Tracing is on for as long as this runs.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray top 4711
  xray top 4711 -F 'db::*' --interval 3s")]
pub struct Args {
    /// The process; `xray ps` lists those that listen
    #[arg(value_parser = super::connection::parse_pid)]
    pid: u32,
    /// How long each table covers
    #[arg(short = 'd', long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    interval: Duration,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        ensure!(self.interval >= LEAST_INTERVAL, "--interval must be at least 50ms");
        ensure!(
            io::stdout().is_terminal(),
            "`xray top` needs a terminal; use `xray attach {} record 5s`, and then `xray account`",
            self.pid
        );
        let request = Request::Record { filter: self.filter.to_filter(), max_size: u64::MAX };
        let mut connection = Connection::open(self.pid, &request)?;
        connection.begun()?;
        let samples = sample::every(self.interval, connection)?;
        let result = self.show(&samples, &mut ratatui::try_init()?);
        ratatui::restore();
        result
    }

    fn show(
        &self,
        samples: &Receiver<Result<Sample>>,
        terminal: &mut DefaultTerminal,
    ) -> Result<()> {
        let mut screen = Screen::new(self.pid);
        loop {
            samples.try_iter().try_for_each(|sample| sample.map(|it| screen.show(it)))?;
            terminal.draw(|frame| screen.draw(frame))?;
            if event::poll(LEAST_INTERVAL)?
                && let Event::Key(KeyEvent { code, modifiers, .. }) = event::read()?
            {
                match code {
                    KeyCode::Char('c') if modifiers == KeyModifiers::CONTROL => return Ok(()),
                    KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                    KeyCode::Char('s') => screen.say(self.snapshot()),
                    code => screen.press(code),
                }
            }
        }
    }

    fn snapshot(&self) -> String {
        match LogArgs::default().snapshot(self.pid) {
            Ok(saved) => saved.map(|it| it.to_string()).unwrap_or_default(),
            Err(error) => format!("{error:#}"),
        }
    }
}
