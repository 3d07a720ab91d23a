//! The blocks that nobody holds, as a lock-free stack, and the count of holders of the others.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::layout::BLOCKS;
use super::mapping::Arena;

impl Arena {
    /// A block with one holder, unless chains have `limit` blocks already or none is left. One
    /// that has never been used gets its memory at once if `populates`.
    pub(crate) fn allocate(&self, limit: u32, populates: bool) -> Option<u32> {
        let header = self.header();
        let below = |limit| move |count| (count < limit).then_some(count + 1);
        header.blocks_held.fetch_update(Relaxed, Relaxed, below(limit)).ok()?;
        let fresh = || header.blocks_used.fetch_update(Relaxed, Relaxed, below(BLOCKS as u32)).ok();
        let block = self.pop_free().or_else(|| {
            let block = fresh()?;
            if populates {
                self.populate(block);
            }
            Some(block)
        });
        match block {
            Some(block) => self.block_header(block).holders.store(1, Release),
            None => _ = header.blocks_held.fetch_sub(1, Relaxed),
        }
        block
    }

    /// Becomes a holder of `block`, unless it is free.
    pub(crate) fn hold(&self, block: u32) -> bool {
        let one_more = |holders| (holders > 0).then_some(holders + 1);
        self.block_header(block).holders.fetch_update(AcqRel, Acquire, one_more).is_ok()
    }

    /// Stops being a holder of `block`. The last one frees it.
    pub(crate) fn let_go(&self, block: u32) {
        if self.block_header(block).holders.fetch_sub(1, AcqRel) == 1 {
            let _ = self.header().free.fetch_update(Release, Relaxed, |top| {
                self.block_header(block).next.store(top as u32, Relaxed);
                Some(replace_top(top, block + 1))
            });
        }
    }

    fn pop_free(&self) -> Option<u32> {
        let rest =
            |top| Some(replace_top(top, self.block_header(top_block(top)?).next.load(Relaxed)));
        top_block(self.header().free.fetch_update(Acquire, Acquire, rest).ok()?)
    }
}

/// The top is a block's index plus 1, or 0, under a count of changes that fails a stale exchange.
fn top_block(top: u64) -> Option<u32> {
    (top as u32).checked_sub(1)
}

fn replace_top(top: u64, index_plus_1: u32) -> u64 {
    (top >> 32).wrapping_add(1) << 32 | u64::from(index_plus_1)
}
