//! What a log says about its process. It is put together before recording, because a log may have
//! to be written when the allocator cannot be used.

use std::io::{self, Read, Write};

use xray_fmt::Note;

/// Ends each part of a catalog. No path or name from the system can contain it.
const END: char = '\0';

/// A process, and the notes that each log of it opens with.
#[derive(Clone, Debug)]
pub struct Catalog {
    /// The process.
    pub pid: u32,
    /// The path of its executable.
    pub program: String,
    pub(crate) host: String,
    notes: String,
}

impl Catalog {
    /// A catalog of a process on this host, with no notes yet.
    pub fn new(pid: u32, program: String) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        Self { pid, program, host: host.trim_end().to_owned(), notes: String::new() }
    }

    /// Adds a note, such as a function's name.
    pub fn add(&mut self, note: Note<'_>) {
        self.notes.push_str(&note.to_string().replace(END, " "));
        self.notes.push(END);
    }

    /// Adds a note before the others, where a reader finds it without going through all the names.
    pub fn add_first(&mut self, note: Note<'_>) {
        let others = std::mem::take(&mut self.notes);
        self.add(note);
        self.notes.push_str(&others);
    }

    /// The notes added so far.
    pub fn notes(&self) -> impl Iterator<Item = Note<'_>> {
        self.payloads().filter_map(|payload| Note::parse(payload.as_bytes()).ok())
    }

    pub(crate) fn payloads(&self) -> impl Iterator<Item = &str> {
        self.notes.split(END).filter(|payload| !payload.is_empty())
    }

    /// Writes the catalog for [`Catalog::receive`].
    pub fn send(&self, mut to: impl Write) -> io::Result<()> {
        write!(to, "{}{END}{}", self.program, self.notes)
    }

    /// Reads the catalog that process `pid` sends, to the end of the stream.
    pub fn receive(pid: u32, from: impl Read) -> io::Result<Self> {
        let text = io::read_to_string(from)?;
        let (program, notes) = text.split_once(END).ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Self { notes: notes.to_owned(), ..Self::new(pid, program.to_owned()) })
    }
}
