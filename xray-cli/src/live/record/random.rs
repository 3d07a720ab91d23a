//! Names and secrets that nobody can guess.

use std::io;

use rustix::rand::{GetRandomFlags, getrandom};

/// The kernel gives up to 256 bytes whole.
pub fn random<const BYTES: usize>() -> io::Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(bytes)
}
