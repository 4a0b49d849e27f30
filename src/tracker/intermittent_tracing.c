/*
 * Keeps the blocks that were still live after each recent brief tracing period (window), for events
 * that are too frequent to trace continuously.
 */
#include "tracker/intermittent_tracing.h"

#define KEPT_WINDOWS 8
/*
 * For each tracing window, about this many of the blocks still live at its end are kept with their
 * addresses.
 */
#define KEPT_BLOCKS 256
/*
 * If continuous tracing of GPU tensors stops in mid-step, tensors younger than this are assumed to
 * be activations.
 */
#define ACTIVATION_NS (2 * NS_PER_S)

/* What one per-stack sum (holding) held at the end of a tracing window. */
struct survivor {
	u64 holding;
	struct amount amount;
};

struct window {
	struct table survivors;
	/*
	 * struct live_block: a sample of the blocks still live at the window's end. Each refers to
	 * a sum (holding) that is marked `windowed`.
	 */
	GArray *blocks;
	u64 recorded_ns;       /* 0 for the blocks that were live when continuous tracing stopped */
	double requests_per_s; /* as in struct source_fact */
};

void windows_forget(struct source_tracker *source, struct allocations *allocations, u32 keep)
{
	for (GQueue *windows = &source->windows; windows->length > keep;) {
		g_autofree struct window *window = g_queue_pop_head(windows);

		table_for_each(const struct survivor, survivor, &window->survivors)
			allocations_change(allocations, survivor->holding,
					   amount_negated(survivor->amount), 0);
		table_clear(&window->survivors);
		g_array_unref(window->blocks);
	}
}

double windows_recorded_s(const struct source_tracker *source)
{
	double seconds = 0;

	for (const GList *link = source->windows.head; link; link = link->next) {
		const struct window *window = link->data;
		bool is_counted = window->requests_per_s > 0 && source->requests_per_s > 0;

		seconds += (double)window->recorded_ns / NS_PER_S *
			   (is_counted ? window->requests_per_s / source->requests_per_s : 1);
	}
	return seconds;
}

struct window_result windows_recorded(const struct source_tracker *source)
{
	double seconds = windows_recorded_s(source);
	struct window_result window_result = {0};

	for (const GList *link = source->windows.head; link && seconds > 0; link = link->next)
		table_for_each(const struct survivor, survivor,
			       &((const struct window *)link->data)->survivors) {
			window_result.bytes_per_s += (double)survivor->amount.bytes / seconds;
			window_result.blocks += (double)survivor->amount.milli_count / 1000;
		}
	return window_result;
}

void windows_list_blocks(const struct source_tracker *source, GArray *blocks)
{
	for (const GList *link = source->windows.head; link; link = link->next) {
		const GArray *kept = ((const struct window *)link->data)->blocks;

		g_array_append_vals(blocks, kept->data, kept->len);
	}
}

/* Later frees of these blocks will be missed, so we know only that they were live until now. */
void windows_keep_survivors(struct source_tracker *source, struct allocations *allocations,
			    enum pool pool, u64 recorded_ns, double requests_per_s, u64 now_ns)
{
	struct window window = {TABLE_OF(struct survivor), array_new(struct live_block),
				recorded_ns, requests_per_s};
	size_t stride = allocations_blocks(allocations, pool)->count / KEPT_BLOCKS + 1, seen = 0;
	u64 until_ns =
		pool == POOL_DEVICE_TENSORS && !recorded_ns ? now_ns - ACTIVATION_NS : UINT64_MAX;

	/* The blocks that were live when continuous tracing stopped give no rate, so drop them. */
	if (windows_recorded_s(source) == 0)
		windows_forget(source, allocations, 0);

	table_for_each(const struct live_block, block, allocations_blocks(allocations, pool)) {
		struct owner owner = *allocations_owner(allocations, block->holding);
		struct amount amount = allocations_weigh(allocations, pool, block);

		if (block->time_ns > until_ns)
			continue;
		owner.windowed = true;
		owner.on_trial = false;
		struct survivor *sum = table_put(&window.survivors,
						 allocations_holding(allocations, &owner), NULL);

		sum->amount.bytes += amount.bytes;
		sum->amount.milli_count += amount.milli_count;
		sum->amount.variance += amount.variance;
		if (!recorded_ns || seen++ % stride)
			continue;
		struct live_block kept = *block;

		kept.holding = sum->holding;
		g_array_append_val(window.blocks, kept);
	}
	table_for_each(const struct survivor, sum, &window.survivors)
		allocations_change(allocations, sum->holding, sum->amount, 0);
	source->timed_windows += recorded_ns > 0;
	g_queue_push_tail(&source->windows, g_memdup2(&window, sizeof(window)));
}

void windows_follow(struct source_tracker *source, struct allocations *allocations,
		    const struct source_fact *change, u64 time_ns)
{
	bool is_continuous = change->generation && !change->windowed;

	windows_forget(source, allocations, is_continuous ? 0 : KEPT_WINDOWS);
	if (source->generation && !change->generation && !change->windowed && !source->windowed) {
		windows_forget(source, allocations, 0);
		source->restarts++;
		source->was_reattached = true;
		source->since_ns = time_ns;
	} else if (source->windowed != change->windowed) {
		source->restarts++;
		source->was_reattached = false;
	}
	if (is_continuous)
		source->since_ns = time_ns;
	source->changed_ns = time_ns;
	source->generation = change->generation;
	source->windowed = change->windowed;
}
