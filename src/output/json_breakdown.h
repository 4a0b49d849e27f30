/*
 * The `ledger` of a JSON report: an account of each process's memory on the host and on each GPU,
 * in which every byte is counted once.
 */
#pragma once

#include "model/filter_and_sort.h"

/* `top` is the most owners to list for each process and device; 0 for all. */
void json_ledger(GString *out, GHashTable *frame_cache, const struct snapshot *snapshot, u32 top);
