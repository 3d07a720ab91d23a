//! The thread that writes the folder. Intervals that the disk has not taken are merged in memory,
//! and are written with the next.

use std::io;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread::{Builder, JoinHandle};

use xray_analysis::render::Text;
use xray_analysis::{FolderWriter, Interval, Merger};

use super::metrics::Counters;
use crate::live::messages::say;

const QUEUED_INTERVALS: usize = 2;

pub struct Store {
    queue: SyncSender<Interval>,
    /// What the queue had no room for.
    held: Option<Interval>,
    thread: JoinHandle<bool>,
}

impl Store {
    pub fn start(folder: FolderWriter, counters: Option<Counters>) -> io::Result<Self> {
        let (queue, intervals) = mpsc::sync_channel(QUEUED_INTERVALS);
        let thread = Builder::new().spawn(move || write(folder, &intervals, counters.as_ref()))?;
        Ok(Self { queue, held: None, thread })
    }

    /// This never waits.
    pub fn add(&mut self, interval: Interval) {
        let sent = self.queue.try_send(joined(self.held.take(), interval));
        self.held = sent.err().map(|(TrySendError::Full(it) | TrySendError::Disconnected(it))| it);
    }

    /// Returns whether every interval has been written.
    pub fn finish(self) -> bool {
        let is_sent = self.held.is_none_or(|interval| self.queue.send(interval).is_ok());
        drop(self.queue);
        self.thread.join().unwrap_or(false) && is_sent
    }
}

fn joined(earlier: Option<Interval>, later: Interval) -> Interval {
    let Some(earlier) = earlier else { return later };
    let mut merger = Merger::default();
    merger.add(earlier);
    merger.add(later);
    merger.keep_the_worst();
    merger.finish()
}

fn write(
    mut folder: FolderWriter,
    intervals: &Receiver<Interval>,
    counters: Option<&Counters>,
) -> bool {
    let mut unwritten = None;
    for interval in intervals {
        let has_failed_before = unwritten.is_some();
        let mut interval = joined(unwritten.take(), interval);
        match folder.add(&mut interval) {
            Ok(()) => {
                counters.inspect(|counters| counters.add_exemplars(&interval));
                if has_failed_before {
                    say(
                        "the folder can be written again, and has the time in between as one interval",
                    );
                }
            }
            Err(error) => {
                if !has_failed_before {
                    let error = format!("{:#}", anyhow::Error::from(error));
                    say(format_args!(
                        "error: {}; the sums stay in memory until it can",
                        Text(&error)
                    ));
                }
                unwritten = Some(interval);
            }
        }
    }
    if unwritten.is_some() {
        say("error: the sums since the folder could last be written are lost");
    }
    unwritten.is_none()
}
