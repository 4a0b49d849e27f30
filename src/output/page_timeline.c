/* The HTML page's data for the timeline. */
#include "output/page_data.h"

#define MAX_CHARTED_CGROUPS 8
#define MAX_EVENTS 200

static void add_bytes(json_object *object, const char *key, s64 bytes)
{
	s64 before = json_object_get_int64(json_object_object_get(object, key));

	if (bytes != UNKNOWN)
		page_put_integer(object, key, view_add(before, bytes));
}

/*
 * Adds the memory limit that the watched processes would reach first, and the room left under it.
 * That is their cgroup's limit if they share one and it is tighter, or else the machine's.
 */
static void put_host_limit(json_object *host, const struct snapshot *snapshot)
{
	s64 limit_bytes = snapshot->machine.total_bytes;
	s64 room_bytes = snapshot->machine.available_bytes;
	const struct cgroup *only =
		snapshot->cgroups->len == 1 ? (const void *)snapshot->cgroups->data : NULL;
	bool cgroup_first = only && only->limit_bytes != UNKNOWN &&
			    only->headroom_bytes != UNKNOWN &&
			    (room_bytes == UNKNOWN || only->headroom_bytes < room_bytes);

	page_put_known(host, "limit", cgroup_first ? only->limit_bytes : limit_bytes);
	page_put_known(host, "room", cgroup_first ? only->headroom_bytes : room_bytes);
	page_put_flag(host, "cgroup", cgroup_first);
}

static void put_host(json_object *point, const struct snapshot *snapshot)
{
	struct export_part parts[ACCOUNT_PART_COUNT];

	if (!snapshot->account.known)
		return;

	json_object *host = page_put(point, "host", json_object_new_object());

	export_account_parts(&snapshot->account, parts);
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		page_put_integer(host, parts[i].name, parts[i].bytes);
	page_put_integer(host, "growth", snapshot->account.growth_bytes);
	put_host_limit(host, snapshot);
}

static void put_gpus(json_object *point, const struct snapshot *snapshot)
{
	json_object *gpus = page_put(point, "gpus", json_object_new_object());

	/* In merged recordings, GPU numbers are ambiguous: each machine has its own GPU 0. */
	if (snapshot->merged_count)
		return;
	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts) {
		g_autofree char *key = g_strdup_printf("%d", account->device);
		json_object *gpu = json_object_object_get(gpus, key);
		struct export_part parts[GPU_PART_COUNT];

		if (!gpu)
			gpu = page_put(gpus, key, json_object_new_object());
		export_gpu_parts(account, parts);
		for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
			add_bytes(gpu, parts[i].name, parts[i].bytes);
		page_put_known(gpu, "limit", account->device_total_bytes);
		page_put_known(gpu, "used", account->device_used_bytes);
	}
}

static void put_cgroups(json_object *point, const struct snapshot *snapshot, const GPtrArray *paths)
{
	json_object *cgroups = page_put(point, "cgroups", json_object_new_array());

	for (u32 i = 0; i < paths->len; i++) {
		const struct cgroup *cgroup = snapshot_cgroup(snapshot, paths->pdata[i]);

		if (!cgroup)
			continue;

		json_object *object = page_append_object(cgroups);

		page_put_text(object, "path", cgroup->path);
		page_put_text(object, "name", cgroup->name);
		page_put_known(object, "usage", cgroup->usage_bytes);
		page_put_known(object, "unreclaimable", cgroup->unreclaimable_bytes);
		page_put_known(object, "limit", cgroup->limit_bytes);
	}
}

static void add_path(GPtrArray *paths, const char *path)
{
	if (path && paths->len < MAX_CHARTED_CGROUPS &&
	    !g_ptr_array_find_with_equal_func(paths, path, g_str_equal, NULL))
		g_ptr_array_add(paths, (void *)path);
}

/*
 * Chooses the cgroups to chart. Those with a finding come first, and are taken from the findings
 * because a cgroup whose job was killed is no longer listed in the latest report.
 */
static GPtrArray *charted_cgroups(const struct snapshot *latest)
{
	g_autoptr(GPtrArray) cgroups = export_cgroups(latest);
	GPtrArray *paths = g_ptr_array_new();

	if (!latest->by_container && cgroups->len < 2)
		return paths;
	array_for_each(const struct finding, finding, latest->findings)
		add_path(paths, finding->cgroup);
	for (u32 i = 0; i < cgroups->len; i++)
		add_path(paths, ((const struct cgroup *)cgroups->pdata[i])->path);
	return paths;
}

/*
 * Collects OOM events from all reports, since the latest may no longer have them. Each is written
 * once, and the newest are kept if there are too many.
 */
static void put_events(json_object *page, const GPtrArray *series)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	json_object *events = page_put(page, "events", json_object_new_array());

	for (u32 i = series->len; i--;) {
		const struct snapshot *snapshot = series->pdata[i];

		array_for_each(const struct finding, finding, snapshot->findings) {
			if ((finding->kind != FINDING_OOM_KILL &&
			     finding->kind != FINDING_GPU_OOM) ||
			    g_hash_table_size(seen) == MAX_EVENTS ||
			    !g_hash_table_add(seen,
					      g_strdup_printf("%d %d %a", finding->kind,
							      finding->pid, finding->elapsed_s)))
				continue;

			json_object *event = page_append_object(events);

			page_put_text(event, "kind", finding_kind_names[finding->kind]);
			page_put_real(event, "t", finding->elapsed_s);
			page_put_text(event, "cgroup", finding->cgroup);
			page_put_known(event, "device", finding->device);
			page_put_text(event, "message", finding->message);
		}
	}
}

void page_put_timeline(json_object *page, const GPtrArray *series,
		       const struct view_options *options)
{
	g_autoptr(GPtrArray) paths = charted_cgroups(series_latest(series));
	json_object *points = page_put(page, "timeline", json_object_new_array());
	struct view_options then = *options;

	then.peak = false;
	for (u32 i = 0; i < series->len; i++) {
		const struct snapshot *snapshot = series->pdata[i];
		json_object *point = page_append_object(points);
		json_object *layers = page_put(point, "layers", json_object_new_object());

		page_put_real(point, "t", snapshot->elapsed_s);
		for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
			if (export_layers(snapshot, options) & LAYER_BIT(layer))
				page_put_integer(layers, layer_names[layer],
						 view_total(snapshot, layer, &then).bytes);
		put_host(point, snapshot);
		put_gpus(point, snapshot);
		put_cgroups(point, snapshot, paths);
	}
	put_events(page, series);
}

static bool is_at_line(const struct row *row, const struct finding *finding)
{
	const struct frame *lead = row->stack->lead, *wanted = finding->stack->lead;

	return row->layer == finding->layer && row->pid == finding->pid && !row->windowed && lead &&
	       (lead == wanted ||
		(lead->line && lead->line == wanted->line && lead->file == wanted->file));
}

json_object *page_history_new(const GPtrArray *series, const struct finding *finding)
{
	json_object *history = json_object_new_array();

	for (u32 i = 0; i < series->len; i++) {
		const struct snapshot *snapshot = series->pdata[i];
		s64 bytes = 0;

		array_for_each(const struct row, row, snapshot->rows)
			if (is_at_line(row, finding))
				bytes = view_add(bytes, row->bytes);
		json_object_array_add(history, json_object_new_int64(bytes));
	}
	return history;
}
