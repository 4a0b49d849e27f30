/* A sample of the blocks that a process has lately allocated, for a census to find their owners. */
#pragma once

#include "tracker/process.h"

/* A new array of struct probed_block, which holds their stacks for as long as it lives. */
GArray *recent_blocks_list(const struct tracked_process *process, u64 since_ns);
/* Returns true unless the block was seen to be freed since it was listed. */
bool recent_block_is_live(const struct tracked_process *process, const struct probed_block *block);
