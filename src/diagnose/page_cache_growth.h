/* Says so when a cgroup's usage climbs only because of its page cache. */
#pragma once

#include "model/snapshot.h"

/* A new table of what each cgroup had when its cache was smallest, to be unreferenced. */
GHashTable *page_cache_growth_new(void);
/* Call it once for each sample. It adds a note for each such cgroup. */
void page_cache_growth_note(GHashTable *lows, struct snapshot *sample);
