/*
 * Detects growth that is only page cache. `docker stats` and most dashboards count that cache, so
 * it is easily mistaken for a leak.
 */
#include "diagnose/page_cache_growth.h"

#include "base/text.h"
#include "diagnose/thresholds.h"

struct cache_low {
	s64 cache_bytes, unreclaimable_bytes;
	double seen_s;
};

GHashTable *page_cache_growth_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static void follow(GHashTable *lows, const struct cgroup *cgroup, struct snapshot *sample)
{
	struct cache_low *low = g_hash_table_lookup(lows, cgroup->path);
	s64 cache_bytes = cgroup->usage_bytes - cgroup->unreclaimable_bytes;

	if (!low) {
		g_hash_table_insert(lows, g_strdup(cgroup->path), low = g_new(struct cache_low, 1));
		low->cache_bytes = INT64_MAX;
	}
	if (cache_bytes <= low->cache_bytes)
		*low = (struct cache_low){cache_bytes,
					  .unreclaimable_bytes = cgroup->unreclaimable_bytes};
	low->seen_s = sample->elapsed_s;
	s64 gain_bytes = cache_bytes - low->cache_bytes;

	if (gain_bytes >= MAX(LEAST_CACHED_BYTES, cgroup->usage_bytes / MINOR_PARTS) &&
	    cgroup->unreclaimable_bytes - low->unreclaimable_bytes < gain_bytes / MINOR_PARTS)
		snapshot_add_verdict_note(
			sample,
			snapshot_printf(sample,
					"the usage of %s has grown by %s, but that is only page "
					"cache, which the kernel drops when it needs the memory",
					cgroup->name ?: cgroup->path,
					format_size(gain_bytes).text));
}

static gboolean is_gone(void *path G_GNUC_UNUSED, void *low, void *sample)
{
	return ((struct cache_low *)low)->seen_s != ((struct snapshot *)sample)->elapsed_s;
}

void page_cache_growth_note(GHashTable *lows, struct snapshot *sample)
{
	/* With -p, the cgroup may be a whole login session, which is not what the user asks about.
	 */
	array_for_each(const struct cgroup, cgroup, sample->cgroups)
		if ((sample->by_container || cgroup->container || cgroup_has_limit(cgroup)) &&
		    cgroup->usage_bytes != UNKNOWN && cgroup->unreclaimable_bytes != UNKNOWN)
			follow(lows, cgroup, sample);
	g_hash_table_foreach_remove(lows, is_gone, sample);
}
