/* The heap and tensor layers: block events and the BPF map behind them. */
#include "base/log.h"
#include "probe/budget.h"
#include "collect/watched.h"

/* Device ordinals are below this, and allocator instances above. */
#define FIRST_INSTANCE 256
#define DELETE_BATCH 4096

G_STATIC_ASSERT((int)SOURCE_HEAP == POOL_HEAP && (int)SOURCE_HOST_TENSORS == POOL_HOST_TENSORS &&
		(int)SOURCE_DEVICE_TENSORS == POOL_DEVICE_TENSORS);

struct gpu_tracker *blocks_gpu(struct tracker *tracker, struct tracked *process)
{
	if (!process->gpu)
		process->gpu = gpu_tracker_open(tracker->gpus, process->pid, process->ledger);
	return process->gpu;
}

void blocks_place(struct tracker *tracker, struct tracked *process, u64 place, struct owner *owner)
{
	if (place >= FIRST_INSTANCE) {
		gpu_tracker_place_bfc(blocks_gpu(tracker, process), place, owner);
		return;
	}
	owner->on_device = true;
	owner->device = gpu_tracker_device(blocks_gpu(tracker, process), place);
}

static void add_block(struct tracker *tracker, struct tracked *process, enum source source,
		      u64 address, const struct block_value *value)
{
	u32 shift = value->detail >> DETAIL_SHIFT_AT;
	struct owner owner = {
		.trace = image_trace(process->image, value->stack_id),
		.layer = source == SOURCE_HEAP ? LAYER_HEAP : LAYER_TENSOR,
		.device = UNKNOWN,
		.windowed = process->sources[source].windowed,
		.on_trial = process->sources[source].windowed,
	};

	if (source == SOURCE_DEVICE_TENSORS)
		blocks_place(tracker, process, value->detail & ((1ULL << DETAIL_SHIFT_AT) - 1),
			     &owner);
	struct live_block block = {address, value->size_bytes, value->time_ns,
				   ledger_group(process->ledger, &owner), shift ? 1U << shift : 0};

	ledger_add(process->ledger, (enum pool)source, &block);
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

void blocks_handle(struct tracker *tracker, struct tracked *process,
		   const struct block_event *event)
{
	enum source source = event->event.source;

	if (!process || process->sources[source].generation != event->key.generation) {
		/* It was under way as its probes were given up. */
		if (event->event.type == EVENT_ALLOC)
			kernel_delete_blocks(tracker->context.kernel, &event->key, 1);
		return;
	}
	if (tracker->options.trace)
		trace_event(event);
	if (event->event.type == EVENT_ALLOC) {
		add_block(tracker, process, source, event->key.address, &event->value);
	} else if (event->event.flags & FLAG_MOVING) {
		/* A buffer that grows by realloc() is never gone, so its floor must not drop. */
		ledger_begin_batch(process->ledger);
		ledger_remove(process->ledger, (enum pool)source, event->key.address);
		ledger_end_batch(process->ledger, 0);
	} else {
		ledger_remove(process->ledger, (enum pool)source, event->key.address);
	}
}

static void release_source(struct tracker *tracker, struct tracked *process, enum source source)
{
	struct block_key keys[DELETE_BATCH];
	u32 count = 0;

	table_for_each(const struct live_block, block,
		       ledger_blocks(process->ledger, (enum pool)source)) {
		keys[count++] =
			(struct block_key){block->address, process->sources[source].generation};
		if (count == DELETE_BATCH) {
			kernel_delete_blocks(tracker->context.kernel, keys, count);
			count = 0;
		}
	}
	kernel_delete_blocks(tracker->context.kernel, keys, count);
}

void blocks_release(struct tracker *tracker, struct tracked *process)
{
	for (int source = 0; source < BLOCK_SOURCE_COUNT; source++)
		release_source(tracker, process, source);
}

void blocks_forget_driver(struct tracked *process)
{
	if (!process->gpu)
		return;
	gpu_tracker_forget(process->gpu);
	process->gpu_restarts++;
}

void blocks_notice(struct tracker *tracker, struct tracked *process, const struct notice *notice)
{
	enum source source = notice->event.source;
	struct source_status *status = &process->sources[source];

	if (source == SOURCE_DRIVER) {
		status->without_extras = notice->without_extras;
		gpu_tracker_follow_contexts(blocks_gpu(tracker, process), !notice->without_extras);
		if (status->generation && !notice->generation)
			blocks_forget_driver(process);
	} else if (status->generation) {
		windows_keep_survivors(process, source,
				       status->windowed ? MAX(notice->recorded_ns, 1) : 0);
		release_source(tracker, process, source);
		ledger_remove_all(process->ledger, (enum pool)source);
	}
	windows_note(process, notice);
	status->error = notice->error == -ESRCH ? 0 : notice->error;
}

struct generation_entry {
	u64 generation;
	struct tracked *process;
	enum source source;
};

struct resync {
	struct tracker *tracker;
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
		add_block(resync->tracker, entry->process, entry->source, key->address, value);
	else if (key->generation < resync->newest_generation)
		g_array_append_vals(resync->orphans, key, 1);
}

/* Events that are sent while we read the map are applied afterwards, which does no harm. */
void blocks_resynchronise(struct tracker *tracker, u64 now_ns)
{
	g_autoptr(GArray) orphans = array_new(struct block_key);
	struct resync resync = {tracker, TABLE_OF(struct generation_entry), 0, orphans};

	for_each_tracked(process, tracker) {
		ledger_begin_batch(process->ledger);
		for (int source = 0; source < BLOCK_SOURCE_COUNT; source++) {
			struct generation_entry entry = {process->sources[source].generation,
							 process, source};

			if (!entry.generation)
				continue;
			*(struct generation_entry *)table_put(&resync.generations, entry.generation,
							      NULL) = entry;
			resync.newest_generation = MAX(resync.newest_generation, entry.generation);
			ledger_remove_all(process->ledger, (enum pool)source);
		}
	}
	kernel_each_block(tracker->context.kernel, restore_block, &resync);
	for_each_tracked(process, tracker)
		ledger_end_batch(process->ledger, now_ns);
	kernel_delete_blocks(tracker->context.kernel, (const void *)orphans->data, orphans->len);
	table_clear(&resync.generations);
}

void blocks_enforce_limit(struct tracker *tracker)
{
	u64 blocks = 0, limit = tracker->options.max_blocks;
	u8 shift = tracker->least_shift;

	for_each_tracked(process, tracker)
		for (int source = 0; source < BLOCK_SOURCE_COUNT; source++)
			blocks += ledger_blocks(process->ledger, (enum pool)source)->count;
	/* The map is a quarter larger than the limit. Each quarter of that is filled more slowly.
	 */
	if (blocks >= MAX(tracker->next_limit_blocks, limit)) {
		shift = shift ? MIN(shift + 3, 30) : SAMPLED_SHIFT;
		tracker->next_limit_blocks = blocks + limit / 16;
	} else if (blocks < limit / 2) {
		shift = 0;
		tracker->next_limit_blocks = 0;
	}
	if (shift != tracker->least_shift)
		governor_set_least_shift(tracker->governor, tracker->least_shift = shift);
}
