/* Turns block events into facts, and keeps the BPF map of live blocks in step with the tracker. */
#include "collect/blocks.h"

#include "base/log.h"

/* A `place` below this is a CUDA device ordinal. Any other is the address of a BFC allocator. */
#define FIRST_INSTANCE 256
#define DELETE_BATCH 4096

void blocks_place(struct watched *process, u64 place, struct block_fact *block)
{
	struct gpu_watch *gpu = watched_gpu(process);

	if (place >= FIRST_INSTANCE) {
		gpu_caches_place_bfc(&gpu->caches, place, block);
		return;
	}
	block->on_device = true;
	block->device = gpu_devices_use(&gpu->devices, place);
}

static void add_block(struct watched *process, enum source source, u64 address,
		      const struct block_value *value)
{
	u32 shift = value->detail >> DETAIL_SHIFT_AT;
	struct block_fact block = {
		.source = source,
		.address = address,
		.size_bytes = value->size_bytes,
		.interval_bytes = shift ? 1U << shift : 0,
		.trace = image_trace(process->image, value->stack_id),
	};

	if (source == SOURCE_DEVICE_TENSORS)
		blocks_place(process, value->detail & ((1ULL << DETAIL_SHIFT_AT) - 1), &block);
	watched_tell(process, (struct fact){FACT_BLOCK, .time_ns = value->time_ns, .block = block});
}

static void trace_event(const struct block_event *event)
{
	const char *layer =
		layer_names[event->event.source == SOURCE_HEAP ? LAYER_HEAP : LAYER_TENSOR];

	if (event->event.type == EVENT_ALLOC)
		log_raw("%u %s alloc size=%llu address=0x%llx\n", event->event.pid, layer,
			event->value.size_bytes, event->key.address);
	else
		log_raw("%u %s free address=0x%llx\n", event->event.pid, layer, event->key.address);
}

void blocks_handle(const struct resources *resources, struct watched *process,
		   const struct block_event *event)
{
	enum source source = event->event.source;

	if (!process || process->tracker->sources[source].generation != event->key.generation) {
		/* The event was still in flight when its probes were detached. */
		if (event->event.type == EVENT_ALLOC)
			kernel_delete_blocks(resources->context.kernel, &event->key, 1);
		return;
	}
	if (resources->options.trace)
		trace_event(event);
	if (event->event.type == EVENT_ALLOC)
		add_block(process, source, event->key.address, &event->value);
	else
		watched_tell(process, (struct fact){FACT_BLOCK_FREED,
						    .block = {source, event->key.address,
							      .is_moving = event->event.flags &
									   FLAG_MOVING}});
}

void blocks_release(const struct watched *process, enum source source)
{
	struct kernel *kernel = process->resources->context.kernel;
	u32 generation = process->tracker->sources[source].generation, count = 0;
	struct block_key keys[DELETE_BATCH];

	table_for_each(const struct live_block, block,
		       allocations_blocks(process->tracker->allocations, pool_of_source(source))) {
		keys[count++] = (struct block_key){block->address, generation};
		if (count == DELETE_BATCH) {
			kernel_delete_blocks(kernel, keys, count);
			count = 0;
		}
	}
	kernel_delete_blocks(kernel, keys, count);
}

struct generation_entry {
	u64 generation;
	struct watched *process;
	enum source source;
};

struct resync {
	struct table generations;
	u64 newest_generation;
	GArray *orphans;
};

static void restore_block(const struct block_key *key, const struct block_value *value,
			  void *context)
{
	struct resync *resync = context;
	const struct generation_entry *entry = table_find(&resync->generations, key->generation);

	if (entry)
		add_block(entry->process, entry->source, key->address, value);
	else if (key->generation < resync->newest_generation)
		g_array_append_vals(resync->orphans, key, 1);
}

/* Events that are sent while we read the map are applied afterwards, which does no harm. */
void blocks_resynchronise(const struct resources *resources, const GPtrArray *all, u64 now_ns)
{
	struct kernel *kernel = resources->context.kernel;
	g_autoptr(GArray) orphans = array_new(struct block_key);
	struct resync resync = {TABLE_OF(struct generation_entry), 0, orphans};

	for_each_watched(process, all) {
		for (int source = 0; source < BLOCK_SOURCE_COUNT; source++) {
			struct generation_entry entry = {
				process->tracker->sources[source].generation, process, source};

			if (!entry.generation)
				continue;
			*(struct generation_entry *)table_put(&resync.generations, entry.generation,
							      NULL) = entry;
			resync.newest_generation = MAX(resync.newest_generation, entry.generation);
		}
	}
	tracker_apply(resources->tracker, &(struct fact){.kind = FACT_BLOCKS_LOST});
	kernel_each_block(kernel, restore_block, &resync);
	tracker_apply(resources->tracker, &(struct fact){FACT_BLOCKS_RESTORED, .time_ns = now_ns});
	kernel_delete_blocks(kernel, (const void *)orphans->data, orphans->len);
	table_clear(&resync.generations);
}

void blocks_enforce_limit(const struct resources *resources, struct block_limit *limit)
{
	u64 blocks = 0, most = resources->max_blocks;
	u8 shift = limit->shift;

	for_each_process(process, resources->tracker->processes)
		for (int source = 0; source < BLOCK_SOURCE_COUNT; source++)
			blocks += allocations_blocks(process->allocations, pool_of_source(source))
					  ->count;
	kernel_count_blocks(resources->context.kernel, blocks);
	/*
	 * The BPF map holds 25% more blocks than the limit. Each time a quarter of that reserve
	 * fills, the sampling interval grows eightfold.
	 */
	if (blocks >= MAX(limit->next_blocks, most)) {
		shift = shift ? MIN(shift + 3, 30) : SAMPLED_SHIFT;
		limit->next_blocks = blocks + most / 16;
	} else if (blocks < most / 2) {
		shift = 0;
		limit->next_blocks = 0;
	}
	if (shift != limit->shift)
		governor_set_least_shift(resources->governor, limit->shift = shift);
}
