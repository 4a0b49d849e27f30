/*
 * Frees the captured and symbolised stacks that nothing refers to. BPF sends a stack once and then
 * only its id, so we must keep the stack of every id that BPF may still send. To free those stacks,
 * this file makes BPF issue new ids.
 */
#include "collect/stack_eviction.h"

#include "base/clock.h"

#define PERIOD_NS (30 * NS_PER_S)
/*
 * The most memory that all address spaces together may use for stacks whose ids BPF may still send.
 */
#define MAX_ID_BYTES (16 * MIB)

/*
 * Returns the address space whose stack ids use the most memory if the total is over the limit, or
 * NULL.
 */
static struct image *fullest_image(const struct members *members)
{
	struct image *fullest = NULL;
	size_t total_bytes = 0;

	for_each_watched(process, members->all) {
		total_bytes += process->image->ids.bytes;
		if (!fullest || process->image->ids.bytes > fullest->ids.bytes)
			fullest = process->image;
	}
	return total_bytes > MAX_ID_BYTES ? fullest : NULL;
}

/*
 * Limits the depth of new stacks while too many are held, so that similar ones merge. At three
 * times the limit, new stacks keep only their innermost frame.
 */
static void limit_depth(struct traces *traces)
{
	struct trace_count held = traces_count_held(traces);
	double load = MAX((double)held.count / MAX_HELD_STACKS,
			  (double)held.bytes / MAX_HELD_STACK_BYTES);

	if (load > 1)
		traces_limit_depth(traces, load > 3 ? 1 : MERGED_DEPTH);
	else if (load < 0.5)
		traces_limit_depth(traces, 0);
}

void stack_eviction_run(const struct members *members, u64 *due_ns)
{
	const struct resources *resources = members->resources;
	struct image *full = fullest_image(members);
	u64 now_ns = monotonic_ns();

	if (!full && now_ns < *due_ns)
		return;
	*due_ns = now_ns + PERIOD_NS;
	tracker_evict_stacks(resources->tracker);
	limit_depth(resources->context.traces);
	for_each_watched(process, members->all)
		stack_ids_forget_unheld(&process->image->ids);
	for_each_watched(process, members->all)
		stack_ids_mark(&process->image->ids);
	traces_sweep(resources->context.traces);
	catalog_sweep(resources->context.catalog);
	for (; full; full = fullest_image(members))
		image_renew_ids(full);
}
