//! Gathers many small writes, which a `dyn Write` or `format!` would make slow.

use std::fmt;
use std::io::{self, Write};

#[derive(Default)]
pub(crate) struct OutBuffer {
    pub(crate) bytes: Vec<u8>,
}

impl OutBuffer {
    const SPILL_AT: usize = 1 << 16;

    #[inline(always)]
    pub(crate) fn put(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.bytes.extend_from_slice(bytes.as_ref());
        self
    }

    #[inline(always)]
    pub(crate) fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.put(itoa::Buffer::new().format(number))
    }

    #[inline]
    pub(crate) fn spaces(&mut self, count: usize) -> &mut Self {
        self.bytes.resize(self.bytes.len() + count, b' ');
        self
    }

    #[inline]
    pub(crate) fn right_aligned(&mut self, text: &str, width: usize) -> &mut Self {
        self.spaces(width.saturating_sub(text.chars().count())).put(text)
    }

    /// What `write!` calls. Writing to memory cannot fail.
    pub(crate) fn write_fmt(&mut self, text: fmt::Arguments<'_>) {
        _ = self.bytes.write_fmt(text);
    }

    /// Moves its bytes to `out` if they are many.
    #[inline(always)]
    pub(crate) fn spill_into(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.bytes.len() >= Self::SPILL_AT { self.drain_into(out) } else { Ok(()) }
    }

    pub(crate) fn drain_into(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.bytes)?;
        self.bytes.clear();
        Ok(())
    }
}
