/* The HTML page's data for the map of each GPU's allocator segments. */
#include "output/page_data.h"

#define MAX_SEGMENTS 4000

/*
 * Writes alternating sizes in bytes: used, free, used and so on. Adjacent blocks in the same state
 * are merged.
 */
static void put_runs(json_object *object, const struct segment_block *blocks, u32 count)
{
	json_object *runs = page_put(object, "runs", json_object_new_array());
	bool is_used = true;
	s64 run_bytes = 0;

	for (u32 i = 0; i < count; i++) {
		if (blocks[i].active != is_used) {
			json_object_array_add(runs, json_object_new_int64(run_bytes));
			is_used = !is_used;
			run_bytes = 0;
		}
		run_bytes = view_add(run_bytes, blocks[i].size_bytes);
	}
	json_object_array_add(runs, json_object_new_int64(run_bytes));
}

void page_put_segments(json_object *page, const struct snapshot *snapshot)
{
	json_object *list = page_put(page, "segments", json_object_new_array());
	u32 next = 0, listed = 0;

	array_for_each(const struct gpu_segment, segment, snapshot->gpu_segments) {
		u32 count;
		const struct segment_block *blocks =
			export_blocks_of(snapshot, segment, &next, &count);

		if (!count || listed++ >= MAX_SEGMENTS)
			continue;
		json_object *object = page_append_object(list);

		page_put_integer(object, "pid", segment->pid);
		page_put_integer(object, "device", segment->device);
		page_put_integer(object, "bytes", segment->size_bytes);
		put_runs(object, blocks, count);
	}
	if (listed > MAX_SEGMENTS)
		page_put_integer(json_object_object_get(page, "omitted"), "segments",
				 listed - MAX_SEGMENTS);
}
