/* Keeps a tree of a process's mappings up to date with the calls that map, move and unmap them. */
#include "tracker/mappings.h"

#include <sys/mman.h>

#include "tracker/mapping_kind.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

struct mappings {
	GTree *ranges; /* struct mapping as keys, ordered by end address */
	struct allocations *allocations;
	const struct mapping *last_found;
	u64 program_break;
	u64 synchronised_ns; /* `program_break` was valid at this time or later */
	bool windowed;
	/* By log2 of the size: the kind of the last sampled call, assumed for unsampled calls. */
	enum memory_kind kind_by_size[64];
};

static int compare_ends(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	return COMPARE(((const struct mapping *)a)->end, ((const struct mapping *)b)->end);
}

static u64 page_ceiling(u64 address)
{
	return (address + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1);
}

const struct mapping *mappings_first_after(const struct mappings *mappings, u64 address)
{
	struct mapping key = {.end = address};
	GTreeNode *node = g_tree_upper_bound(mappings->ranges, &key);

	return node ? g_tree_node_key(node) : NULL;
}

static void insert(struct mappings *mappings, struct mapping range)
{
	if (range.start >= range.end)
		return;
	g_tree_insert(mappings->ranges, g_memdup2(&range, sizeof(range)), NULL);
	if (!range.trace || !mappings->allocations)
		return;
	struct owner owner = {range.trace,
			      LAYER_MMAP,
			      range.kind,
			      .device = UNKNOWN,
			      .windowed = mappings->windowed,
			      .on_trial = mappings->windowed};
	struct live_block block = {range.start, range.end - range.start, range.time_ns,
				   allocations_holding(mappings->allocations, &owner),
				   range.interval_bytes};

	allocations_add(mappings->allocations, POOL_MAPPINGS, &block);
}

static struct mapping take(struct mappings *mappings, const struct mapping *range)
{
	struct mapping copy = *range;

	if (copy.trace && mappings->allocations)
		allocations_remove(mappings->allocations, POOL_MAPPINGS, copy.start);
	g_tree_remove(mappings->ranges, &copy);
	mappings->last_found = NULL;
	return copy;
}

static struct mapping part_of(struct mapping range, u64 start, u64 end)
{
	range.start = MAX(range.start, start);
	range.end = MIN(range.end, end);
	return range;
}

/* Removes a range, and appends what was there to `removed` unless that is NULL. */
static void cut(struct mappings *mappings, u64 start, u64 end, GArray *removed)
{
	for (const struct mapping *next;
	     start < end && (next = mappings_first_after(mappings, start)) && next->start < end;) {
		struct mapping range = take(mappings, next), middle = part_of(range, start, end);

		insert(mappings, part_of(range, 0, start));
		insert(mappings, part_of(range, end, UINT64_MAX));
		if (removed)
			g_array_append_val(removed, middle);
	}
}

/* Growth by brk() or mremap() extends the previous block if the same stack requested both. */
static void extend(struct mappings *mappings, struct mapping range)
{
	const struct mapping *before = mappings_find(mappings, range.start - 1);

	if (before && (!range.trace || range.trace == before->trace))
		range.touch_trace = before->touch_trace;
	if (before && before->end == range.start && before->trace == range.trace &&
	    before->kind == range.kind && !before->interval_bytes && !range.interval_bytes) {
		range.time_ns = before->time_ns;
		range.start = take(mappings, before).start;
	}
	insert(mappings, range);
}

static gboolean inherit(void *key, void *value G_GNUC_UNUSED, void *context)
{
	struct mapping range = *(const struct mapping *)key;

	range.trace = range.touch_trace = NULL;
	insert(context, range);
	return FALSE;
}

struct mappings *mappings_open(struct allocations *allocations, const struct mappings *parent)
{
	struct mappings *mappings =
		parent ? g_memdup2(parent, sizeof(*parent)) : g_new0(struct mappings, 1);

	mappings->ranges = g_tree_new_full(compare_ends, NULL, g_free, NULL);
	mappings->allocations = allocations;
	mappings->windowed = false;
	mappings->last_found = NULL;
	if (parent)
		g_tree_foreach(parent->ranges, inherit, mappings);
	return mappings;
}

void mappings_close(struct mappings *mappings)
{
	if (!mappings)
		return;
	g_tree_unref(mappings->ranges);
	g_free(mappings);
}

void mappings_drop(struct mappings *mappings, u64 start, u64 end)
{
	cut(mappings, start, end, NULL);
}

void mappings_add_seen(struct mappings *mappings, const struct range_fact *seen, u64 time_ns)
{
	struct mapping range = {seen->start, seen->end, seen->kind, .time_ns = time_ns};

	if (seen->extends)
		extend(mappings, range);
	else
		insert(mappings, range);
}

void mappings_set_break(struct mappings *mappings, u64 program_break, u64 time_ns)
{
	mappings->synchronised_ns = time_ns;
	mappings->program_break = program_break ?: mappings->program_break;
}

void mappings_set_windowed(struct mappings *mappings, bool windowed)
{
	mappings->windowed = windowed;
	/* The break may have moved while calls were not traced. The next brk() call sets it. */
	mappings->program_break = 0;
}

bool mappings_are_windowed(const struct mappings *mappings)
{
	return mappings->windowed;
}

void mappings_disown(struct mappings *mappings, u64 since_ns)
{
	for (GTreeNode *node = g_tree_node_first(mappings->ranges); node;
	     node = g_tree_node_next(node)) {
		struct mapping *range = g_tree_node_key(node);

		if (!range->trace || range->time_ns < since_ns)
			continue;
		if (mappings->allocations)
			allocations_remove(mappings->allocations, POOL_MAPPINGS, range->start);
		range->trace = NULL;
		range->interval_bytes = 0;
	}
}

static bool complete_brk(struct mappings *mappings, struct mapping_event *event)
{
	u64 before = mappings->program_break, now = page_ceiling(event->address);

	if (event->time_ns < mappings->synchronised_ns && before)
		return false;
	mappings->program_break = now;
	event->address = MIN(before, now);
	event->size_bytes = MAX(before, now) - event->address;
	if (now < before)
		event->call = CALL_MUNMAP;
	return before && event->size_bytes;
}

bool mappings_complete(struct mappings *mappings, struct mapping_event *event)
{
	const struct mapping *attached;

	switch (event->call) {
	case CALL_BRK:
		return complete_brk(mappings, event);
	case CALL_SHMDT:
		attached = mappings_find(mappings, event->address);
		event->call = CALL_MUNMAP;
		event->size_bytes = attached ? attached->end - event->address : 0;
		return event->size_bytes;
	default:
		event->size_bytes = page_ceiling(event->size_bytes + event->address % PAGE_BYTES);
		event->address -= event->address % PAGE_BYTES;
		event->old_size_bytes = page_ceiling(event->old_size_bytes);
		/* munmap() is reported before the kernel has checked it. */
		return event->address + event->size_bytes > event->address &&
		       event->address + event->size_bytes <= 1ULL << 56;
	}
}

static enum memory_kind kind_of(struct mappings *mappings, const struct mapping_event *event,
				struct trace *trace)
{
	enum memory_kind kind = memory_kind_of_call(event, trace ? trace->stack : NULL);
	enum memory_kind *last = &mappings->kind_by_size[g_bit_storage(event->size_bytes) % 64];

	if (event->backing != BACKING_NONE || event->call == CALL_BRK)
		return kind;
	if (trace)
		*last = kind;
	return *last == MEMORY_PLAIN ? kind : *last;
}

/* Memory that mremap() moves keeps its stack. Only the added part is attributed to the caller. */
static void remap(struct mappings *mappings, const struct mapping_event *event,
		  struct mapping whole)
{
	g_autoptr(GArray) moved = array_new(struct mapping);
	u64 kept_end = whole.start + MIN(event->old_size_bytes, event->size_bytes);
	u64 shift = whole.start - event->old_address;

	cut(mappings, event->old_address, event->old_address + event->old_size_bytes, moved);
	cut(mappings, whole.start, whole.end, NULL);
	array_for_each(struct mapping, part, moved) {
		if (event->flags & MREMAP_DONTUNMAP)
			insert(mappings,
			       (struct mapping){part->start, part->end, .kind = part->kind});
		/* Memory that the allocator moves is heap memory, whatever its earlier kind. */
		part->kind = whole.kind = whole.kind == MEMORY_HEAP ? MEMORY_HEAP : part->kind;
		part->start += shift;
		part->end += shift;
		insert(mappings, part_of(*part, whole.start, kept_end));
	}
	if (kept_end < whole.end)
		extend(mappings, part_of(whole, kept_end, whole.end));
}

void mappings_apply(struct mappings *mappings, const struct mapping_event *event,
		    struct trace *trace)
{
	struct mapping range = {
		.start = event->address,
		.end = event->address + event->size_bytes,
		.trace = trace,
		.time_ns = event->time_ns,
		.interval_bytes = event->interval_shift ? 1U << event->interval_shift : 0,
	};

	if (event->call == CALL_DISCARD || event->call == CALL_POPULATE)
		return;
	if (event->call != CALL_MUNMAP)
		range.kind = kind_of(mappings, event, trace);
	if (event->call == CALL_MREMAP) {
		remap(mappings, event, range);
		return;
	}
	cut(mappings, range.start, range.end, NULL);
	if (event->call == CALL_BRK)
		extend(mappings, range);
	else if (event->call == CALL_MMAP)
		insert(mappings, range);
}

const struct mapping *mappings_find(struct mappings *mappings, u64 address)
{
	const struct mapping *found = mappings->last_found;

	if (!found || address < found->start || address >= found->end)
		found = mappings->last_found = mappings_first_after(mappings, address);
	return found && found->start <= address ? found : NULL;
}

void mappings_note_touch(struct mappings *mappings, u64 address, struct trace *trace)
{
	struct mapping *mapping = (struct mapping *)mappings_find(mappings, address);

	if (mapping)
		mapping->touch_trace = trace;
}

void mappings_mark_traces(const struct mappings *mappings)
{
	for (GTreeNode *node = g_tree_node_first(mappings->ranges); node;
	     node = g_tree_node_next(node)) {
		const struct mapping *range = g_tree_node_key(node);

		trace_mark(range->trace);
		trace_mark(range->touch_trace);
	}
}
