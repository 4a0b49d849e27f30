/* A block from cuMemCreate lives until every handle is released and every mapping is gone. */
#include "track/gpu_state.h"

/* Handles are opaque, so their keys are kept apart from addresses. */
#define PHYSICAL_TAG (1ULL << 63)
/* Beyond this many, the oldest holes are forgotten. */
#define MAX_HOLES 4096

struct handle {
	u64 value;
	u64 block; /* the key */
	u64 time_ns;
	u32 count;
};

static int compare_starts(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	return COMPARE(*(const u64 *)a, *(const u64 *)b);
}

void gpu_virtual_open(struct gpu_tracker *tracker)
{
	tracker->handles = TABLE_OF(struct handle);
	tracker->mappings = g_tree_new_full(compare_starts, NULL, NULL, g_free);
	tracker->holes = array_new(struct address_range);
}

void gpu_virtual_forget(struct gpu_tracker *tracker)
{
	table_clear(&tracker->handles);
	g_tree_remove_all(tracker->mappings);
	g_array_set_size(tracker->holes, 0);
}

static void add_reference(struct gpu_tracker *tracker, u64 key)
{
	struct gpu_block *block = table_find(&tracker->blocks, key);

	if (block)
		block->references++;
}

static void drop_references(struct gpu_tracker *tracker, u64 key, u32 count, u64 time_ns)
{
	struct gpu_block *block = table_find(&tracker->blocks, key);

	if (block && block->references > count)
		block->references -= count;
	else
		gpu_block_remove(tracker, key, time_ns);
}

static void add_handle(struct gpu_tracker *tracker, const struct driver_call *call, u64 block)
{
	struct handle *handle = table_put(&tracker->handles, call->outputs[0], NULL);

	if (!handle->count++) {
		handle->block = block;
		handle->time_ns = call->return_ns;
	}
	add_reference(tracker, handle->block);
}

void gpu_virtual_create(struct gpu_tracker *tracker, const struct driver_call *call,
			struct gpu_request *request)
{
	struct handle *reused = table_find(&tracker->handles, call->outputs[0]);
	u64 key = call->outputs[0] | PHYSICAL_TAG;

	if (reused) {
		drop_references(tracker, reused->block, reused->count, call->return_ns);
		table_remove(&tracker->handles, reused);
	}
	/* A block that is still mapped may once have had this handle. */
	if (table_find(&tracker->blocks, key))
		key = call->return_ns | PHYSICAL_TAG;
	while (table_find(&tracker->blocks, key))
		key = (key + 1) | PHYSICAL_TAG;
	request->block.key = key;
	gpu_block_add(tracker, call, request->place, request->block);
	add_handle(tracker, call, key);
}

/* The first mapping that ends after `address`, or NULL. */
static struct gpu_mapping *mapping_from(GTree *mappings, u64 address)
{
	GTreeNode *after = g_tree_upper_bound(mappings, &address);
	GTreeNode *before = after ? g_tree_node_previous(after) : g_tree_node_last(mappings);
	struct gpu_mapping *mapping = before ? g_tree_node_value(before) : NULL;

	if (mapping && mapping->end > address)
		return mapping;
	return after ? g_tree_node_value(after) : NULL;
}

/* Removes the mappings in the call's range that are older than `before_ns`; returns their bytes. */
static u64 unmap(struct gpu_tracker *tracker, const struct driver_call *call, u64 before_ns)
{
	u64 at = call->arguments[0], end = at + call->arguments[1];
	struct gpu_mapping *mapping;
	u64 bytes = 0;

	while ((mapping = mapping_from(tracker->mappings, at)) && mapping->start < end) {
		at = mapping->end;
		if (mapping->time_ns > before_ns)
			continue;
		bytes += mapping->end - mapping->start;
		drop_references(tracker, mapping->block, 1, call->return_ns);
		g_tree_remove(tracker->mappings, &mapping->start);
	}
	return bytes;
}

static void fill_holes(GArray *holes, u64 start, u64 end)
{
	for (u32 i = holes->len; i-- > 0;) {
		struct address_range hole = g_array_index(holes, struct address_range, i);
		struct address_range rests[] = {{hole.start, start}, {end, hole.end}};

		if (hole.start >= end || hole.end <= start)
			continue;
		g_array_remove_index(holes, i);
		for (size_t side = 0; side < G_N_ELEMENTS(rests); side++)
			if (rests[side].start < rests[side].end)
				g_array_append_val(holes, rests[side]);
	}
}

/* A server that sleeps unmaps a framework's segments, and the framework goes on counting them. */
static void dig_hole(GArray *holes, u64 start, u64 end)
{
	struct address_range hole = {start, end};

	fill_holes(holes, start, end);
	if (start < end)
		g_array_append_val(holes, hole);
	if (holes->len > MAX_HOLES)
		g_array_remove_range(holes, 0, holes->len - MAX_HOLES);
}

/* A handle that we do not know is from before attach, or imported: its exporter holds it. */
static void map(struct gpu_tracker *tracker, const struct driver_call *call)
{
	const struct handle *handle = table_find(&tracker->handles, call->arguments[3]);
	struct gpu_mapping mapping = {
		.start = call->arguments[0],
		.end = call->arguments[0] + call->arguments[1],
		.time_ns = call->return_ns,
	};

	/* The unmap that made room for this one may not have returned yet. */
	unmap(tracker, call, call->return_ns);
	fill_holes(tracker->holes, mapping.start, mapping.end);
	if (!handle || mapping.end <= mapping.start)
		return;
	mapping.block = handle->block;
	add_reference(tracker, mapping.block);
	struct gpu_mapping *kept = g_memdup2(&mapping, sizeof(mapping));

	g_tree_replace(tracker->mappings, &kept->start, kept);
}

static void retain(struct gpu_tracker *tracker, const struct driver_call *call)
{
	const struct gpu_mapping *mapping = mapping_from(tracker->mappings, call->arguments[1]);

	if (call->outputs[0] && mapping && mapping->start <= call->arguments[1])
		add_handle(tracker, call, mapping->block);
}

static void release(struct gpu_tracker *tracker, const struct driver_call *call)
{
	struct handle *handle = table_find(&tracker->handles, call->arguments[0]);

	if (!handle || handle->time_ns > call->entry_ns)
		return;
	drop_references(tracker, handle->block, 1, call->return_ns);
	if (!--handle->count)
		table_remove(&tracker->handles, handle);
}

static void take_unmap(struct gpu_tracker *tracker, const struct driver_call *call,
		       struct trace *trace)
{
	if (unmap(tracker, call, call->entry_ns) < call->arguments[1])
		gpu_block_missed(tracker, call, trace);
	if (gpu_framework_of(trace) == FRAMEWORK_NONE)
		dig_hole(tracker->holes, call->arguments[0],
			 call->arguments[0] + call->arguments[1]);
}

void gpu_virtual_call(struct gpu_tracker *tracker, const struct driver_call *call,
		      struct trace *trace)
{
	if (call->operation == DRIVER_MAP)
		map(tracker, call);
	else if (call->operation == DRIVER_PHYSICAL_RETAIN)
		retain(tracker, call);
	else if (call->operation == DRIVER_PHYSICAL_RELEASE)
		release(tracker, call);
	else
		take_unmap(tracker, call, trace);
}
