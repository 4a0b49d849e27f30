/* The HTML page's data for the chart of ranks, and for the table of processes on each GPU. */
#include "model/ranks.h"
#include "output/page_data.h"

#define MAX_CHARTED_RANKS 2048
#define MAX_LISTED_TENANTS 2048

static const char *const place_keys[MEMORY_PLACE_COUNT] = {"host", "gpu"};

static json_object *append_rank(json_object *list, const struct process *process)
{
	json_object *object = page_append_object(list);

	page_put_text(object, "job", process->job);
	page_put_integer(object, "rank", process->rank);
	for (enum memory_place place = 0; place < MEMORY_PLACE_COUNT; place++)
		page_put(object, place_keys[place], json_object_new_array());
	return object;
}

static void put_findings(json_object *object, const struct snapshot *latest,
			 const struct process *process)
{
	json_object *kinds = page_put(object, "findings", json_object_new_array());
	u32 seen = 0;

	array_for_each(const struct finding, finding, latest->findings) {
		if (!finding_needs_action(finding) || !finding_applies_to(finding, process) ||
		    seen & 1U << finding->kind)
			continue;
		seen |= 1U << finding->kind;
		json_object_array_add(kinds,
				      json_object_new_string(finding_kind_names[finding->kind]));
	}
}

/*
 * Each rank gets its size in MiB at each point of the timeline, or null where it was not running.
 */
void page_put_ranks(json_object *page, const GPtrArray *series)
{
	json_object *list = page_put(page, "ranks", json_object_new_array());
	g_autoptr(GHashTable) by_name =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (u32 i = series->len; i-- > 0;) {
		g_autoptr(GArray) ranks = ranks_list(series->pdata[i]);

		array_for_each(const struct rank, rank, ranks) {
			const struct process *process = rank->process;
			g_autofree char *name =
				g_strdup_printf("%d %s", process->rank, process->job);
			json_object *object = g_hash_table_lookup(by_name, name);

			if (!object && g_hash_table_size(by_name) < MAX_CHARTED_RANKS) {
				object = append_rank(list, process);
				page_put_integer(object, "pid", process->pid);
				put_findings(object, series_latest(series), process);
				g_hash_table_insert(by_name, g_steal_pointer(&name), object);
			}
			for (enum memory_place place = 0;
			     object && !process->exited && place < MEMORY_PLACE_COUNT; place++)
				json_object_array_put_idx(
					json_object_object_get(object, place_keys[place]), i,
					json_object_new_int64((rank->bytes[place] + MIB / 2) /
							      MIB));
		}
	}
}

void page_put_tenants(json_object *page, const struct snapshot *snapshot)
{
	json_object *gpus = page_put(page, "gpus", json_object_new_array());
	u32 count = 0;

	array_for_each(const struct gpu, gpu, snapshot->gpus) {
		json_object *object = page_append_object(gpus);

		page_put_text(object, "host", snapshot->merged_count ? gpu->host : NULL);
		page_put_integer(object, "device", gpu->device);
		page_put_known(object, "total", gpu->total_bytes);
		page_put_known(object, "used", gpu->used_bytes);
		page_put_known(object, "unlisted", gpu->unlisted_bytes);
		page_put(object, "tenants", json_object_new_array());
	}
	array_for_each(const struct gpu_tenant, tenant, snapshot->gpu_tenants) {
		if (tenant->gpu >= snapshot->gpus->len || count++ >= MAX_LISTED_TENANTS)
			continue;
		json_object *object = page_append_object(json_object_object_get(
			json_object_array_get_idx(gpus, tenant->gpu), "tenants"));

		page_put_integer(object, "pid", tenant->host_pid);
		page_put_text(object, "name", tenant->name);
		page_put_text(object, "user", tenant->user);
		page_put_text(object, "job", tenant->job);
		page_put_flag(object, "watched", tenant->is_watched);
		page_put_known(object, "bytes", tenant->bytes);
		page_put_known(object, "peak", tenant->peak_bytes);
	}
	if (count > MAX_LISTED_TENANTS)
		page_put_integer(json_object_object_get(page, "omitted"), "GPU tenants",
				 count - MAX_LISTED_TENANTS);
}
