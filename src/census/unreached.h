/* Reads the blocks that no root reaches: garbage, lost blocks, and items that sampling skipped. */
#pragma once

#include "census/walk_private.h"

/* Reads all unreached blocks. If `has_samples` is set or there are too many, reads a sample. */
void read_unreached(struct graph_walk *walk, bool has_samples);
