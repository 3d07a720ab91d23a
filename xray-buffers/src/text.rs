//! Formatting without the allocator, which may itself be traced or be what crashed.

use std::fmt::{self, Write};
use std::mem::MaybeUninit;

/// The first `N` bytes of some text, in whole characters, and the size of all of it.
pub struct Text<const N: usize> {
    bytes: [MaybeUninit<u8>; N],
    kept: usize,
    size: usize,
}

impl<const N: usize> Text<N> {
    /// Formats `text` and lends the result to `then`, which saves moving the buffer.
    #[inline]
    pub fn with<R>(text: fmt::Arguments<'_>, then: impl FnOnce(&Self) -> R) -> R {
        let mut this = Self { bytes: [const { MaybeUninit::uninit() }; N], kept: 0, size: 0 };
        // Only the user's own `Display` can fail, and what it wrote until then is worth keeping.
        let _ = this.write_fmt(text);
        then(&this)
    }

    /// The bytes that fitted.
    #[inline]
    pub fn kept(&self) -> &[u8] {
        // SAFETY: `write_str` has initialised the first `kept` bytes.
        unsafe { self.bytes[..self.kept].assume_init_ref() }
    }

    /// Bytes in the whole text.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }
}

impl<const N: usize> Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.kept == self.size {
            let fits = text.floor_char_boundary(N - self.kept);
            self.bytes[self.kept..][..fits].write_copy_of_slice(&text.as_bytes()[..fits]);
            self.kept += fits;
        }
        self.size += text.len();
        Ok(())
    }
}
