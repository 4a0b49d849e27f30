/* Reads a cgroup's use and limit, and its headroom under every ancestor. */
#include "target/cgroup_memory.h"

#include "target/textfile.h"

/* One cgroup's own figures. Each may be UNKNOWN. */
struct level {
	s64 limit_bytes;
	bool usage_was_read;
	s64 usage_bytes, unreclaimable_bytes;
	s64 inherited_limit_bytes; /* v1 also tells of ancestors that are not mounted here */
};

static char *read_control(const struct hierarchy *hierarchy, const char *path, const char *name)
{
	g_autofree char *folder = hierarchy_folder(hierarchy, path);
	g_autofree char *file = folder ? g_build_filename(folder, name, NULL) : NULL;

	return file ? textfile_read(file, NULL) : NULL;
}

/* No limit is "max" in v2, and a huge number in v1. */
static s64 parse_limit(const char *text)
{
	s64 bytes = textfile_number(text, UNKNOWN);

	return bytes == TEXTFILE_MAX_NUMBER ? UNKNOWN : bytes;
}

static struct level *level_of(const struct hierarchy *hierarchy, GHashTable *round,
			      const char *path)
{
	struct level *level = g_hash_table_lookup(round, path);

	if (level)
		return level;
	g_autofree char *limit =
		read_control(hierarchy, path,
			     hierarchy_is_v2(hierarchy) ? "memory.max" : "memory.limit_in_bytes");

	level = g_new0(struct level, 1);
	level->limit_bytes = parse_limit(limit);
	g_hash_table_insert(round, g_strdup(path), level);
	return level;
}

static s64 statistic(const char *text, const char *key)
{
	return textfile_number(textfile_field(text, key), 0);
}

static void read_usage(const struct hierarchy *hierarchy, const char *path, struct level *level)
{
	if (level->usage_was_read)
		return;
	bool v2 = hierarchy_is_v2(hierarchy);
	g_autofree char *usage =
		read_control(hierarchy, path, v2 ? "memory.current" : "memory.usage_in_bytes");
	g_autofree char *stat = usage ? read_control(hierarchy, path, "memory.stat") : NULL;
	/* "file" and "cache" would also count shared memory, which cannot be dropped. */
	s64 cache_bytes = statistic(stat, v2 ? "active_file" : "total_active_file") +
			  statistic(stat, v2 ? "inactive_file" : "total_inactive_file") +
			  statistic(stat, "slab_reclaimable");

	level->usage_was_read = true;
	level->usage_bytes = textfile_number(usage, UNKNOWN);
	level->unreclaimable_bytes =
		level->usage_bytes == UNKNOWN ? UNKNOWN : MAX(level->usage_bytes - cache_bytes, 0);
	level->inherited_limit_bytes =
		parse_limit(textfile_field(stat, "hierarchical_memory_limit"));
}

static void tighten(s64 *least, s64 bytes)
{
	if (*least == UNKNOWN || bytes < *least)
		*least = bytes;
}

static void apply_limit(struct cgroup *cgroup, s64 limit_bytes, s64 unreclaimable_bytes)
{
	if (limit_bytes == UNKNOWN)
		return;
	tighten(&cgroup->limit_bytes, limit_bytes);
	if (unreclaimable_bytes != UNKNOWN)
		tighten(&cgroup->headroom_bytes, MAX(limit_bytes - unreclaimable_bytes, 0));
}

GHashTable *cgroup_memory_round(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void cgroup_memory_read(const struct hierarchy *hierarchy, GHashTable *round, struct cgroup *cgroup)
{
	struct level *own = level_of(hierarchy, round, cgroup->path);
	g_autofree char *path = g_strdup(cgroup->path);

	read_usage(hierarchy, path, own);
	cgroup->usage_bytes = own->usage_bytes;
	cgroup->unreclaimable_bytes = own->unreclaimable_bytes;
	cgroup->limit_bytes = cgroup->headroom_bytes = UNKNOWN;
	apply_limit(cgroup, own->inherited_limit_bytes, own->unreclaimable_bytes);

	/* A looser limit higher up may still be the nearer one, as siblings fill it too. */
	for (char *slash; (slash = strrchr(path, '/')); slash[slash == path] = '\0') {
		struct level *level = level_of(hierarchy, round, path);

		if (level->limit_bytes != UNKNOWN) {
			read_usage(hierarchy, path, level);
			apply_limit(cgroup, level->limit_bytes, level->unreclaimable_bytes);
		}
		if (!strcmp(path, "/"))
			break;
	}
}
