//! The blocks that nobody holds, as a lock-free stack, and the count of holders of the others.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::layout::BlockHeader;
use super::mapping::Arena;
use crate::os::populate;

impl Arena {
    /// A block with one holder, unless chains have `limit` blocks already or no more can be mapped.
    /// A block that has never been used gets all its memory at once if `populates`.
    pub(crate) fn allocate(&self, limit: u32, populates: bool) -> Option<u32> {
        let held = &self.header().blocks_held;
        held.fetch_update(Relaxed, Relaxed, |count| (count < limit).then_some(count + 1)).ok()?;
        let block = self.pop_free().or_else(|| self.new_block(populates));
        match block.and_then(|block| self.block_header(block)) {
            Some(header) => header.holders.store(1, Release),
            None => _ = held.fetch_sub(1, Relaxed),
        }
        block
    }

    /// Becomes a holder of `block`, unless it is free.
    pub(crate) fn hold(&self, block: u32) -> bool {
        let one_more = |holders| (holders > 0).then_some(holders + 1);
        self.block_header(block)
            .is_some_and(|header| header.holders.fetch_update(AcqRel, Acquire, one_more).is_ok())
    }

    /// Stops being a holder of `block`. The last holder frees it.
    pub(crate) fn let_go(&self, block: u32) {
        if let Some(header) = self.block_header(block)
            && header.holders.fetch_sub(1, AcqRel) == 1
        {
            let _ = self.header().free.fetch_update(Release, Relaxed, |top| {
                header.next.store(top as u32, Relaxed);
                Some(replace_top(top, block + 1))
            });
        }
    }

    fn pop_free(&self) -> Option<u32> {
        let below = |top| Some(self.block_header(top_block(top)?)?.next.load(Relaxed));
        let pop = |top| Some(replace_top(top, below(top)?));
        top_block(self.header().free.fetch_update(Acquire, Acquire, pop).ok()?)
    }

    fn new_block(&self, populates: bool) -> Option<u32> {
        let one_more = |count: u32| {
            self.parts.block_headers.provide(count as usize)?;
            self.parts.blocks.provide(count as usize).map(|_| count + 1)
        };
        let block = self.header().blocks_used.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        let words = self.parts.blocks.row(block as usize)?;
        if self.is_shared() || populates && populate(words).is_ok() {
            self.block_header(block)?.resident.store(BlockHeader::JUST_POPULATED, Relaxed);
        }
        Some(block)
    }
}

/// The top is a block's index plus 1, or 0. A count of changes above it fails a stale exchange.
fn top_block(top: u64) -> Option<u32> {
    (top as u32).checked_sub(1)
}

fn replace_top(top: u64, index_plus_1: u32) -> u64 {
    (top >> 32).wrapping_add(1) << 32 | u64::from(index_plus_1)
}
