/* Leaves out of a census the GPU memory that vLLM has returned while it sleeps. */
#pragma once

#include "census/graph.h"
#include "census/target_process.h"

/*
 * Empties the nodes of tensors in such memory, and moves its bytes from PyTorch's counters to each
 * cache's `unmapped`. Call it before the nodes are weighed.
 */
void census_leave_out_unmapped(struct census_subject *subject, struct graph *graph);
