//! `xray top`: asks a program for a short log again and again, and shows its account.

mod sample;
mod screen;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use xray_buffers::protocol::{PATIENCE, Request};
use xray_fmt::parse_duration;

use self::sample::Sample;
use self::screen::Screen;
use super::connection::Connection;
use super::flags::FilterArgs;
use super::saving::LogArgs;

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
        ensure!(self.interval >= Duration::from_millis(50), "--interval must be at least 50ms");
        ensure!(
            io::stdout().is_terminal(),
            "`xray top` needs a terminal; use `xray attach {} record 5s`, and then `xray account`",
            self.pid
        );
        let mut connection =
            Connection::open(self.pid, &Request::Sample { filter: self.filter.to_filter() })?;
        connection.begun()?;
        let result = self.watch(&mut connection, &mut ratatui::try_init()?);
        ratatui::restore();
        result
    }

    fn watch(&self, connection: &mut Connection, terminal: &mut DefaultTerminal) -> Result<()> {
        let (mut screen, mut sampled) = (Screen::new(self.pid), Instant::now());
        loop {
            if sampled.elapsed() >= self.interval {
                sampled = Instant::now();
                let mut log = Vec::new();
                connection.prompt(&Request::NextSample);
                connection.answer(&mut log)?;
                screen.show(Sample::of(log)?);
            }
            terminal.draw(|frame| screen.draw(frame))?;
            connection.prompt(&Request::KeepAlive);
            if event::poll(self.interval.saturating_sub(sampled.elapsed()).min(PATIENCE / 10))?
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
