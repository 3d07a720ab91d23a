//! Formatting without the allocator, which may itself be traced or be what crashed, and with little
//! stack, of which a signal handler may have only a few KiB.

use std::fmt::{self, Write};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::pages;

/// Bytes of an event's payload that are kept.
pub const MAX_PAYLOAD: usize = 8 << 10;
/// Enough for most events, and for any note that a thread writes.
const ON_STACK: usize = 256;
const SPARES: usize = 64;

/// Room for longer text. Each is null or [`MAX_PAYLOAD`] bytes, which whoever uses them takes out.
static SPARE: [AtomicPtr<u8>; SPARES] = [const { AtomicPtr::new(std::ptr::null_mut()) }; SPARES];

/// The start of some text, in whole characters, and the size of all of it. That start has up to
/// [`MAX_PAYLOAD`] bytes, unless the system has no memory for that.
pub struct Text {
    on_stack: [MaybeUninit<u8>; ON_STACK],
    spare: Option<NonNull<[MaybeUninit<u8>; MAX_PAYLOAD]>>,
    kept: usize,
    size: usize,
}

impl Text {
    /// Formats `text` and lends the result to `then`, which saves moving the buffer.
    #[inline]
    pub fn with<R>(text: fmt::Arguments<'_>, then: impl FnOnce(&Self) -> R) -> R {
        let mut this = Self {
            on_stack: [const { MaybeUninit::uninit() }; ON_STACK],
            spare: None,
            kept: 0,
            size: 0,
        };
        // Only the user's own `Display` can fail, and what it wrote until then is worth keeping.
        let _ = this.write_fmt(text);
        then(&this)
    }

    /// The bytes that fitted.
    #[inline]
    pub fn kept(&self) -> &[u8] {
        // SAFETY: a spare is ours alone, and `write_str` has initialised the first `kept` bytes.
        unsafe {
            self.spare.map_or(&self.on_stack[..], |it| it.as_ref())[..self.kept].assume_init_ref()
        }
    }

    /// Bytes in the whole text.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: a spare is ours alone.
        self.spare.map_or(&mut self.on_stack[..], |mut it| unsafe { it.as_mut() })
    }

    /// Each thread has its own place among the spares, by its stack, so that few contend for one.
    fn home(&self) -> &'static AtomicPtr<u8> {
        &SPARE[((std::ptr::from_ref(self).addr() >> 16).wrapping_mul(0x9E37_79B9) >> 16) % SPARES]
    }

    #[cold]
    fn move_to_a_spare(&mut self) {
        let kept = NonNull::new(self.home().swap(std::ptr::null_mut(), Acquire));
        self.spare =
            kept.or_else(|| NonNull::new(pages::map(MAX_PAYLOAD).ok()?)).map(NonNull::cast);
        let written = self.on_stack;
        self.room()[..ON_STACK].copy_from_slice(&written);
    }

    #[cold]
    fn give_back(&self, spare: *mut u8) {
        if let Some(surplus) = NonNull::new(self.home().swap(spare, AcqRel)) {
            // SAFETY: it came from `pages::map` with this size, and has just been taken out.
            let _ = unsafe { rustix::mm::munmap(surplus.as_ptr().cast(), MAX_PAYLOAD) };
        }
    }
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.kept == self.size {
            if self.spare.is_none() && self.kept + text.len() > ON_STACK {
                self.move_to_a_spare();
            }
            let kept = self.kept;
            let room = &mut self.room()[kept..];
            let fits = text.floor_char_boundary(room.len());
            room[..fits].write_copy_of_slice(&text.as_bytes()[..fits]);
            self.kept += fits;
        }
        self.size += text.len();
        Ok(())
    }
}

impl Drop for Text {
    #[inline]
    fn drop(&mut self) {
        self.spare.inspect(|spare| self.give_back(spare.as_ptr().cast()));
    }
}
