/*
 * Finds the mappings of a library's own allocator. The allocator keeps the start address of each
 * region that it has mapped in the library's global variables.
 */
#include "census/library_pools.h"

#include "runtime/range_kind.h"

const struct library_pool library_pools[] = {
	{"/libarrow.so", "pyarrow", "free in Arrow's pool",
	 "import pyarrow; pyarrow.default_memory_pool().release_unused()"},
	{0},
};

static void mark_regions(const struct census_subject *subject, const struct proc_mapping *globals,
			 bool *is_region)
{
	const struct proc_mapping *all = (const void *)subject->maps.mappings->data;
	u64 words[SMALL_PAGE_BYTES / sizeof(u64)];

	for (u64 at = globals->start;
	     (at = resident_map_next(&subject->resident, at, globals->end)) < globals->end;
	     at += SMALL_PAGE_BYTES) {
		if (!remote_read(&subject->memory, at, words, sizeof(words)))
			continue;
		for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
			const struct proc_mapping *mapping =
				words[i] && words[i] % SMALL_PAGE_BYTES == 0
					? proc_maps_find(&subject->maps, words[i])
					: NULL;

			if (mapping && mapping->start == words[i] && mapping->writable &&
			    !mapping->inode && !mapping->shared && !*mapping->path)
				is_region[mapping - all] = true;
		}
	}
}

GArray *census_find_pool(const struct census_subject *subject, const struct library_pool *pool)
{
	const struct proc_mapping *all = (const void *)subject->maps.mappings->data;
	u32 count = subject->maps.mappings->len;
	g_autofree bool *is_region = g_new0(bool, count + 1);
	GArray *regions = array_new(u32);

	for (u32 i = 1; i < count; i++)
		if (strstr(all[all[i].inode ? i : i - 1].path, pool->library) &&
		    mapping_use_of(&subject->memory, &all[i], &all[i - 1]) == USE_GLOBALS)
			mark_regions(subject, &all[i], is_region);
	for (u32 i = 0; i < count; i++)
		if (is_region[i] &&
		    mapping_use_of(&subject->memory, &all[i], i ? &all[i - 1] : NULL) == USE_OTHER)
			g_array_append_val(regions, i);
	return regions;
}
