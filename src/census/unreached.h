/* The blocks that no root has led to: garbage, lost blocks, and items that a sample left out. */
#pragma once

#include "census/walk_private.h"

/* Reads them all if it can. With `has_samples`, or too many of them, it reads a sample. */
void read_unreached(struct graph_walk *walk, bool has_samples);
