//! The stacks that are wide enough to see in a flame graph.

use std::cmp::Reverse;

use crate::{FunctionIndex, Log, StackTree};

/// A deeper frame is left out, like one that is too narrow.
const DEEPEST: usize = 200;

/// A box in a flame graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flame {
    pub(crate) depth: usize,
    /// It is `None` for its caller's unknown time.
    pub(crate) function: Option<FunctionIndex>,
    /// The self and unknown time of its calls, and of all inside them.
    pub(crate) width: u64,
    pub(crate) calls: u64,
}

impl StackTree {
    /// About the `most` widest boxes, with each one's callees after it in the order of names.
    pub(crate) fn flames(&self, log: &Log, most: usize) -> Vec<Flame> {
        let nodes = self.nodes();
        let mut widths = vec![0_u64; nodes.len()];
        for (place, node) in nodes.iter().enumerate().rev() {
            widths[place] =
                widths[place].saturating_add(node.self_time).saturating_add(node.unknown_time);
            if let Some(caller) = node.caller() {
                widths[caller] = widths[caller].saturating_add(widths[place]);
            }
        }
        // A caller is at least as wide as its callee and comes before it, so none is left out.
        let mut order: Vec<_> = (0..nodes.len()).filter(|&place| widths[place] > 0).collect();
        if order.len() > most {
            order.select_nth_unstable_by_key(most, |&place| (Reverse(widths[place]), place));
            order.truncate(most);
        }
        let mut flames = Vec::new();
        for (depth, place) in
            self.depth_first_among(log, order).into_iter().filter(|&(depth, _)| depth < DEEPEST)
        {
            let node = &nodes[place];
            flames.push(Flame {
                depth,
                function: Some(node.function),
                width: widths[place],
                calls: node.calls + node.cut,
            });
            if node.unknown_time > 0 {
                flames.push(Flame {
                    depth: depth + 1,
                    function: None,
                    width: node.unknown_time,
                    calls: 0,
                });
            }
        }
        flames
    }
}
