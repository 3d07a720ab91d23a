//! Calls summed by their whole stack.

mod build;
mod cpu;
mod growing;
mod tree;
mod wall;

pub(crate) use self::growing::GrowingTree;
pub use self::tree::{CpuSide, StackNode, StackTree};
