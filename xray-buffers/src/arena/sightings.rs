//! Where a watcher leaves what it has seen a thread do, for the thread to put among its records.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use xray_fmt::Note;

use super::atomic::fence;
use super::layout::{SIGHTING_WORDS, SightingSlot};

/// One look at a thread.
pub(crate) struct Sighting {
    pub ticks: u64,
    /// The name of its system call, a tab and the detail, cut to fit. Then zeroes.
    text: [[u8; 8]; SIGHTING_WORDS],
}

impl Sighting {
    /// Stands for the system call of a thread that is in none, and not asleep.
    pub const RUNNING: &str = "running";

    /// `text` has the name of the call, a tab, and the detail.
    pub fn new(ticks: u64, text: &[u8]) -> Self {
        let mut sighting = Self { ticks, text: [[0; 8]; SIGHTING_WORDS] };
        sighting.text.as_flattened_mut().iter_mut().zip(text).for_each(|(to, &byte)| *to = byte);
        sighting
    }

    pub fn is_running(&self) -> bool {
        matches!(self.note(), Note::Seen { call: Self::RUNNING, .. })
    }

    pub fn note(&self) -> Note<'_> {
        let text = self.text.as_flattened().utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let text = text.trim_end_matches('\0');
        let (call, detail) = text.split_once('\t').unwrap_or((text, ""));
        Note::Seen { ticks: self.ticks, call, detail }
    }
}

/// `ticks` is also the version of a sequence lock.
impl SightingSlot {
    const BEING_WRITTEN: u64 = u64::MAX;

    /// This does nothing while another watcher is writing.
    pub fn store(&self, sighting: &Sighting) {
        if self.ticks.swap(Self::BEING_WRITTEN, Acquire) != Self::BEING_WRITTEN {
            fence(Release);
            for (word, bytes) in self.text.iter().zip(sighting.text) {
                word.store(u64::from_le_bytes(bytes), Relaxed);
            }
            self.ticks.store(sighting.ticks, Release);
        }
    }

    /// The latest sighting, if that was after the time `since`.
    pub fn load(&self, since: u64) -> Option<Sighting> {
        let ticks = Some(self.ticks.load(Acquire))
            .filter(|it| (since..Self::BEING_WRITTEN).contains(it))?;
        let text = self.text.each_ref().map(|word| word.load(Relaxed).to_le_bytes());
        fence(Acquire);
        (self.ticks.load(Relaxed) == ticks).then_some(Sighting { ticks, text })
    }
}
