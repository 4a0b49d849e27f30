/* Reads a cgroup's use and limit, and its headroom under every ancestor. */
#include "target/cgroup_memory.h"

#include "model/field_tables.h"
#include "target/dentry_cache_estimate.h"
#include "target/read_text_file.h"

/* One cgroup's own figures. Each may be UNKNOWN. */
struct level {
	bool limit_was_read, usage_was_read; /* in this pass over the cgroups */
	s64 limit_bytes;
	s64 inherited_limit_bytes;      /* v1 only: the limit including unmounted ancestors */
	struct cgroup sizes;            /* only the usage figures are set */
	struct cache_estimate estimate; /* v1 only: the cache part of its kernel memory */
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

	if (!level) {
		level = g_new0(struct level, 1);
		g_hash_table_insert(round, g_strdup(path), level);
	}
	if (level->limit_was_read)
		return level;
	g_autofree char *limit =
		read_control(hierarchy, path,
			     hierarchy_is_v2(hierarchy) ? "memory.max" : "memory.limit_in_bytes");

	level->limit_was_read = true;
	level->limit_bytes = parse_limit(limit);
	return level;
}

static s64 statistic(const char *text, const char *key)
{
	return textfile_number(textfile_field(text, key), 0);
}

static void parse_kernel_v2(const char *stat, struct cgroup *sizes)
{
	static const char *const keys[KERNEL_PART_COUNT] = {"sock", "pagetables", "kernel_stack",
							    "slab_unreclaimable"};
	s64 parts_bytes = 0;

	for (int part = 0; part < KERNEL_PART_COUNT; part++)
		parts_bytes += sizes->kernel_part_bytes[part] = statistic(stat, keys[part]);
	sizes->kernel_cache_bytes = statistic(stat, "slab_reclaimable");
	/* memory.stat has "kernel" from Linux 5.18. It includes pipe buffers, but not sockets. */
	sizes->kernel_bytes = MAX(parts_bytes, statistic(stat, "kernel") + statistic(stat, "sock") -
						       sizes->kernel_cache_bytes);
}

static void read_kernel_v1(const struct hierarchy *hierarchy, const char *path, struct level *level)
{
	g_autofree char *kernel = read_control(hierarchy, path, "memory.kmem.usage_in_bytes");
	g_autofree char *sockets = read_control(hierarchy, path, "memory.kmem.tcp.usage_in_bytes");
	g_autofree char *meminfo = kernel ? textfile_read("/proc/meminfo", NULL) : NULL;
	s64 kernel_bytes = textfile_number(kernel, 0);
	s64 cache_bytes = MIN(statistic(meminfo, "SReclaimable:"), TEXTFILE_MAX_NUMBER / KIB) * KIB;
	struct cgroup *sizes = &level->sizes;

	if (!kernel)
		return;
	sizes->kernel_cache_bytes = cache_estimate_add(&level->estimate, kernel_bytes, cache_bytes);
	sizes->kernel_part_bytes[KERNEL_SOCKETS] = textfile_number(sockets, UNKNOWN);
	sizes->kernel_bytes =
		kernel_bytes - sizes->kernel_cache_bytes + textfile_number(sockets, 0);
}

static void read_usage(const struct hierarchy *hierarchy, const char *path, struct level *level)
{
	if (level->usage_was_read)
		return;
	bool v2 = hierarchy_is_v2(hierarchy);
	g_autofree char *usage =
		read_control(hierarchy, path, v2 ? "memory.current" : "memory.usage_in_bytes");
	g_autofree char *stat = usage ? read_control(hierarchy, path, "memory.stat") : NULL;
	struct cgroup *sizes = &level->sizes;

	level->usage_was_read = true;
	level->inherited_limit_bytes =
		parse_limit(textfile_field(stat, "hierarchical_memory_limit"));
	shape_reset(&cgroup_shape, sizes);
	sizes->usage_bytes = textfile_number(usage, UNKNOWN);
	if (sizes->usage_bytes == UNKNOWN)
		return;
	if (v2)
		parse_kernel_v2(stat, sizes);
	else
		read_kernel_v1(hierarchy, path, level);
	/* memory.stat's "file" and "cache" would include shared memory, which cannot be dropped. */
	s64 cache_bytes = statistic(stat, v2 ? "active_file" : "total_active_file") +
			  statistic(stat, v2 ? "inactive_file" : "total_inactive_file") +
			  MAX(sizes->kernel_cache_bytes, 0);

	sizes->unreclaimable_bytes = MAX(sizes->usage_bytes - cache_bytes, 0);
	sizes->shmem_bytes = statistic(stat, v2 ? "shmem" : "total_shmem");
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

GHashTable *cgroup_memory_open(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static gboolean was_passed_over(void *path G_GNUC_UNUSED, void *data, void *unused G_GNUC_UNUSED)
{
	struct level *level = data;
	bool was_read = level->limit_was_read;

	level->limit_was_read = level->usage_was_read = false;
	return !was_read;
}

void cgroup_memory_next_round(GHashTable *round)
{
	g_hash_table_foreach_remove(round, was_passed_over, NULL);
}

void cgroup_memory_read(const struct hierarchy *hierarchy, GHashTable *round, struct cgroup *cgroup)
{
	struct level *own = level_of(hierarchy, round, cgroup->path);
	g_autofree char *path = g_strdup(cgroup->path);

	read_usage(hierarchy, path, own);
	cgroup->usage_bytes = own->sizes.usage_bytes;
	cgroup->unreclaimable_bytes = own->sizes.unreclaimable_bytes;
	cgroup->shmem_bytes = own->sizes.shmem_bytes;
	cgroup->kernel_cache_bytes = own->sizes.kernel_cache_bytes;
	cgroup->kernel_bytes = own->sizes.kernel_bytes;
	memcpy(cgroup->kernel_part_bytes, own->sizes.kernel_part_bytes,
	       sizeof(cgroup->kernel_part_bytes));
	cgroup->limit_bytes = cgroup->headroom_bytes = UNKNOWN;
	apply_limit(cgroup, own->inherited_limit_bytes, own->sizes.unreclaimable_bytes);
	u32 levels = cgroup->limit_levels = 0;

	/*
	 * An ancestor's higher limit may still leave less headroom, as siblings count against it.
	 */
	for (char *slash; (slash = strrchr(path, '/')); slash[slash == path] = '\0', levels++) {
		struct level *level = level_of(hierarchy, round, path);
		s64 headroom_bytes = cgroup->headroom_bytes;

		if (level->limit_bytes != UNKNOWN) {
			read_usage(hierarchy, path, level);
			apply_limit(cgroup, level->limit_bytes, level->sizes.unreclaimable_bytes);
		}
		if (cgroup->headroom_bytes != headroom_bytes)
			cgroup->limit_levels = levels;
		if (!strcmp(path, "/"))
			break;
	}
}
