//! Calls summed by their whole stack.

mod build;
mod by_crate;
mod cpu;
mod growing;
mod tree;
mod wall;

pub use self::by_crate::CrateRow;
pub(crate) use self::growing::GrowingTree;
pub use self::tree::{CpuSide, StackNode, StackTree};
