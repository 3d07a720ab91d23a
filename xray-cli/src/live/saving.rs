//! Saves a log that a listening program sends.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xray_analysis::render::{Count, Text};
use xray_buffers::LogFile;
use xray_buffers::protocol::{LogSent, Reply, Request};

use super::connection::Connection;
use super::log_output::LogOutput;
use super::messages::say;

#[derive(clap::Args, Default)]
pub struct LogArgs {
    /// The log to write [default: a new file, attach.PID.xray]
    #[arg(short, long, value_name = "LOG")]
    output: Option<PathBuf>,
}

pub struct Saved {
    pub path: PathBuf,
    log: LogSent,
}

impl LogArgs {
    pub fn snapshot(&self, pid: u32) -> Result<Option<Saved>> {
        self.save(pid, |file| Connection::open(pid, &Request::Snapshot)?.answer(file))
    }

    /// Has `receive` fill the log. `None` if the answer was that there is none.
    pub fn save(
        &self,
        pid: u32,
        receive: impl FnOnce(&mut LogFile) -> Result<Reply>,
    ) -> Result<Option<Saved>> {
        let LogOutput { path, mut file } = match &self.output {
            Some(path) => LogOutput::named(path)?,
            None => LogOutput::beside(Path::new("attach.xray"), pid)?,
        };
        let answer = receive(&mut file);
        if answer.is_err() && file.written() > 0 {
            say(format_args!("{} has what came until then", path.display()));
        }
        let Reply::Log(log) = answer? else { return Ok(None) };
        Ok(Some(Saved { path, log }))
    }
}

impl Saved {
    pub fn tell(&self) {
        self.log.reason.as_ref().inspect(|reason| say(Text(reason)));
        say(self);
    }
}

impl fmt::Display for Saved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "wrote {}: {}", self.path.display(), Count(self.log.records, "record"))?;
        if self.log.lost > 0 {
            write!(f, "; it lacks {}, as `xray info` explains", Count(self.log.lost, "other"))?;
        }
        Ok(())
    }
}
