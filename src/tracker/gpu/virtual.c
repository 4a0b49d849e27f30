/*
 * Tracks the GPU driver's virtual memory calls. A physical block lives until all of its handles are
 * released and all of its mappings are unmapped.
 */
#include "tracker/gpu/state.h"

/* Set in the key of a physical block, because an opaque handle could equal an address. */
#define PHYSICAL_TAG (1ULL << 63)
/* Only this many unmapped ranges (holes) are remembered; the oldest are dropped first. */
#define MAX_HOLES 4096

struct handle {
	u64 value;
	u64 block; /* the block's key */
	u64 time_ns;
	u32 count;
};

static int compare_starts(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	return COMPARE(*(const u64 *)a, *(const u64 *)b);
}

void gpu_virtual_open(struct gpu_tracker *gpu)
{
	gpu->handles = TABLE_OF(struct handle);
	gpu->mappings = g_tree_new_full(compare_starts, NULL, NULL, g_free);
	gpu->holes = array_new(struct address_range);
}

void gpu_virtual_forget(struct gpu_tracker *gpu)
{
	table_clear(&gpu->handles);
	g_tree_remove_all(gpu->mappings);
	g_array_set_size(gpu->holes, 0);
}

static void add_reference(struct gpu_tracker *gpu, u64 key)
{
	struct gpu_block *block = table_find(&gpu->blocks, key);

	if (block)
		block->references++;
}

static void drop_references(struct gpu_tracker *gpu, u64 key, u32 count, u64 time_ns)
{
	struct gpu_block *block = table_find(&gpu->blocks, key);

	if (block && block->references > count)
		block->references -= count;
	else
		gpu_block_remove(gpu, key, time_ns);
}

static void add_handle(struct gpu_tracker *gpu, u64 value, u64 block, u64 time_ns)
{
	struct handle *handle = table_put(&gpu->handles, value, NULL);

	if (!handle->count++) {
		handle->block = block;
		handle->time_ns = time_ns;
	}
	add_reference(gpu, handle->block);
}

static void create(struct gpu_tracker *gpu, struct gpu_block block)
{
	u64 value = block.key;
	struct handle *reused = table_find(&gpu->handles, value);

	if (reused) {
		drop_references(gpu, reused->block, reused->count, block.time_ns);
		table_remove(&gpu->handles, reused);
	}
	block.key |= PHYSICAL_TAG;
	/* A block that is still mapped may once have had this handle. */
	if (table_find(&gpu->blocks, block.key))
		block.key = block.time_ns | PHYSICAL_TAG;
	while (table_find(&gpu->blocks, block.key))
		block.key = (block.key + 1) | PHYSICAL_TAG;
	gpu_block_add(gpu, block);
	add_handle(gpu, value, block.key, block.time_ns);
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
static u64 unmap(struct gpu_tracker *gpu, const struct driver_fact *call, u64 before_ns,
		 u64 return_ns)
{
	u64 at = call->address, end = at + call->size_bytes;
	struct gpu_mapping *mapping;
	u64 bytes = 0;

	while ((mapping = mapping_from(gpu->mappings, at)) && mapping->start < end) {
		at = mapping->end;
		if (mapping->time_ns > before_ns)
			continue;
		bytes += mapping->end - mapping->start;
		drop_references(gpu, mapping->block, 1, return_ns);
		g_tree_remove(gpu->mappings, &mapping->start);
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

/*
 * Records a *hole*: a range that code outside any framework unmapped. A server in sleep mode unmaps
 * a framework's segments, and the framework goes on counting them.
 */
static void dig_hole(GArray *holes, u64 start, u64 end)
{
	struct address_range hole = {start, end};

	fill_holes(holes, start, end);
	if (start < end)
		g_array_append_val(holes, hole);
	if (holes->len > MAX_HOLES)
		g_array_remove_range(holes, 0, holes->len - MAX_HOLES);
}

/*
 * An unknown handle is not counted: it is from before attach, or imported from a process that owns
 * the memory.
 */
static void map(struct gpu_tracker *gpu, const struct driver_fact *call, u64 return_ns)
{
	const struct handle *handle = table_find(&gpu->handles, call->handle);
	struct gpu_mapping mapping = {
		.start = call->address,
		.end = call->address + call->size_bytes,
		.time_ns = return_ns,
	};

	/* The call that unmapped this range before may not have returned yet. */
	unmap(gpu, call, return_ns, return_ns);
	fill_holes(gpu->holes, mapping.start, mapping.end);
	if (!handle || mapping.end <= mapping.start)
		return;
	mapping.block = handle->block;
	add_reference(gpu, mapping.block);
	struct gpu_mapping *kept = g_memdup2(&mapping, sizeof(mapping));

	g_tree_replace(gpu->mappings, &kept->start, kept);
}

static void retain(struct gpu_tracker *gpu, const struct driver_fact *call, u64 return_ns)
{
	const struct gpu_mapping *mapping = mapping_from(gpu->mappings, call->address);

	if (call->handle && mapping && mapping->start <= call->address)
		add_handle(gpu, call->handle, mapping->block, return_ns);
}

static void release(struct gpu_tracker *gpu, const struct driver_fact *call, u64 return_ns)
{
	struct handle *handle = table_find(&gpu->handles, call->handle);

	if (!handle || handle->time_ns > call->entry_ns)
		return;
	drop_references(gpu, handle->block, 1, return_ns);
	if (!--handle->count)
		table_remove(&gpu->handles, handle);
}

static void take_unmap(struct gpu_tracker *gpu, const struct driver_fact *call, u64 return_ns)
{
	if (unmap(gpu, call, call->entry_ns, return_ns) < call->size_bytes)
		gpu_block_missed(gpu, call->caller, return_ns);
	if (call->caller == FRAMEWORK_NONE)
		dig_hole(gpu->holes, call->address, call->address + call->size_bytes);
}

void gpu_virtual_call(struct gpu_tracker *gpu, const struct driver_fact *call, u64 return_ns)
{
	if (call->act == ACT_ALLOCATE)
		create(gpu, call->block);
	else if (call->act == ACT_MAP)
		map(gpu, call, return_ns);
	else if (call->act == ACT_RETAIN)
		retain(gpu, call, return_ns);
	else if (call->act == ACT_RELEASE)
		release(gpu, call, return_ns);
	else if (call->act == ACT_UNMAP)
		take_unmap(gpu, call, return_ns);
}
