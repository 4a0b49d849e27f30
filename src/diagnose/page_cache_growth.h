/* Adds a note when a cgroup's usage grows only because of its page cache. */
#pragma once

#include "model/snapshot.h"

/*
 * Returns a new table of each cgroup's usage when its cache was smallest. The caller unreferences
 * it.
 */
GHashTable *page_cache_growth_new(void);
/*
 * Adds a note for each cgroup whose growth is only page cache. Call it once for each snapshot of
 * the diagnosis.
 */
void page_cache_growth_note(GHashTable *lows, struct snapshot *sample);
