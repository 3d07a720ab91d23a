//! The stacks that are wide enough to see in a flame graph.

use std::cmp::Reverse;

use super::stacks::StackTree;
use crate::log::{FunctionIndex, Log};

/// A box in a flame graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flame {
    pub(crate) depth: usize,
    /// It is `None` for its caller's unknown time.
    pub(crate) function: Option<FunctionIndex>,
    /// The self and unknown time of its calls, and of all inside them.
    pub(crate) width: u64,
    /// The part of that which is in no callee, whether or not that is drawn.
    pub(crate) own: u64,
    pub(crate) calls: u64,
}

impl StackTree {
    /// About the `most` widest boxes, with each one's callees after it in the order of names.
    pub(crate) fn flames(&self, log: &Log, most: usize) -> Vec<Flame> {
        let nodes = self.nodes();
        let mut widths = vec![0_u64; nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev() {
            widths[index] =
                widths[index].saturating_add(node.own_width()).saturating_add(node.times.unknown);
            if let Some(caller) = node.caller() {
                widths[caller] = widths[caller].saturating_add(widths[index]);
            }
        }
        // A caller is at least as wide as its callee and comes before it, so none is left out.
        let mut order: Vec<_> = (0..nodes.len()).filter(|&index| widths[index] > 0).collect();
        if order.len() > most {
            order.select_nth_unstable_by_key(most, |&index| (Reverse(widths[index]), index));
            order.truncate(most);
        }
        let mut flames = Vec::new();
        for (depth, index) in self.depth_first_among(log, order) {
            let node = &nodes[index];
            let (function, calls) = (Some(node.function), node.calls + node.cut);
            flames.push(Flame {
                depth,
                function,
                width: widths[index],
                own: node.own_width(),
                calls,
            });
            let (depth, width) = (depth + 1, node.times.unknown);
            let unknown = Flame { depth, function: None, width, own: width, calls: 0 };
            flames.extend((width > 0).then_some(unknown));
        }
        flames
    }

    /// The width of all boxes together, with those that are too narrow to draw.
    pub(crate) fn width(&self) -> u64 {
        let widths = self.nodes().iter().flat_map(|node| [node.own_width(), node.times.unknown]);
        widths.fold(0, u64::saturating_add)
    }
}
