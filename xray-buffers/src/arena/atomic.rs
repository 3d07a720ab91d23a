//! The standard atomics and regions, or the model checker's in its tests.

#[cfg(not(all(test, loom)))]
pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};

#[cfg(all(test, loom))]
pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};

#[cfg(not(all(test, loom)))]
pub use crate::os::Region;
#[cfg(all(test, loom))]
pub use model::Region;

#[cfg(all(test, loom))]
mod model {
    use crate::os::{Backing, Shape};

    /// The model checker's atomics cannot be made of zeroes.
    pub struct Region<T>(Vec<T>, usize);

    impl<T: Default> Region<T> {
        pub fn new(shape: Shape, _: Backing) -> Self {
            Self((0..shape.max_rows * shape.row_len).map(|_| T::default()).collect(), shape.row_len)
        }

        pub fn file_size(&self) -> u64 {
            0
        }

        pub unsafe fn map_file(&self, _: &std::fs::File) -> rustix::io::Result<()> {
            Err(rustix::io::Errno::NOSYS)
        }

        pub fn row(&self, index: usize) -> Option<&[T]> {
            self.0.chunks(self.1).nth(index)
        }

        pub fn get(&self, index: usize) -> Option<&T> {
            self.row(index)?.first()
        }

        pub fn provide(&self, index: usize) -> Option<&[T]> {
            self.row(index)
        }

        pub fn iter(&self, rows: usize) -> impl Iterator<Item = &T> + Clone {
            self.0.iter().take(rows * self.1)
        }

        pub fn discard(&self) {}
    }
}
