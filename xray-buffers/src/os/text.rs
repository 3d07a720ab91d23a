//! Formatting without the allocator, which may itself be traced or be what crashed, and with little
//! stack, of which a signal handler may have only a few KiB.

use std::cell::UnsafeCell;
use std::fmt::{self, Write};
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Bytes of an event's payload that are kept.
pub const MAX_PAYLOAD: usize = 8 << 10;
/// Enough for most events, and for any note that a thread writes.
const ON_STACK: usize = 256;
const SPARES: usize = 256;

/// Room for longer text. It takes no memory until it is used.
static SPARE: [Spare; SPARES] = [const {
    Spare {
        taken: AtomicBool::new(false),
        bytes: UnsafeCell::new([MaybeUninit::new(0); MAX_PAYLOAD]),
    }
}; SPARES];

struct Spare {
    taken: AtomicBool,
    bytes: UnsafeCell<[MaybeUninit<u8>; MAX_PAYLOAD]>,
}

// SAFETY: only the `Text` that has set `taken` uses the bytes.
unsafe impl Sync for Spare {}

/// The start of some text, in whole characters, and the size of all of it. That start has up to
/// [`MAX_PAYLOAD`] bytes, unless hundreds of threads are formatting long text at once.
pub struct Text {
    on_stack: [MaybeUninit<u8>; ON_STACK],
    spare: Option<&'static Spare>,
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
            self.spare.map_or(&self.on_stack[..], |it| &*it.bytes.get())[..self.kept]
                .assume_init_ref()
        }
    }

    /// Bytes in the whole text.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: a spare is ours alone.
        self.spare.map_or(&mut self.on_stack[..], |it| unsafe { &mut *it.bytes.get() })
    }

    #[cold]
    fn move_to_a_spare(&mut self) {
        // Each thread starts at its own, by its stack, so that they do not all contend for the first.
        let start = (std::ptr::from_ref(self).addr() >> 16).wrapping_mul(0x9E37_79B9) >> 8;
        let mut spares = (0..SPARES).map(|step| &SPARE[(start + step) % SPARES]);
        self.spare = spares.find(|it| !it.taken.load(Relaxed) && !it.taken.swap(true, Acquire));
        let written = self.on_stack;
        self.room()[..ON_STACK].copy_from_slice(&written);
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
        self.spare.inspect(|spare| spare.taken.store(false, Release));
    }
}
