/* Sums a snapshot's rows into groups, and ranks them. */
#include "model/filter_and_sort.h"

#include <math.h>

#include "base/hash_table.h"

const char *const grouping_names[] = {"stack", "line", "function", "process", "cgroup"};
const char *const sort_order_names[] = {"size", "count", "growth"};

struct view_slot {
	u64 key;
	u64 value;
	s64 largest_bytes;
};

/* Catalog strings are interned, so hashing their addresses is enough. */
static u64 place_key(const struct frame *lead, enum grouping by)
{
	if (!lead)
		return 0;
	if (by == BY_LINE && lead->line)
		return hash_mix(hash_mix(1, (uintptr_t)lead->file), lead->line);

	u64 key = hash_mix(hash_mix(2, (uintptr_t)lead->function), (uintptr_t)lead->module);

	key = hash_mix(key, (uintptr_t)lead->file);
	return by == BY_LINE || !lead->function ? hash_mix(key, lead->offset) : key;
}

static u64 user_frames_key(const struct stack *stack)
{
	u64 key = 0;

	for (u32 i = 0; i < stack->depth; i++)
		if (stack->frames[i]->origin == ORIGIN_USER)
			key = hash_mix(key, place_key(stack->frames[i], BY_LINE));
	return key ?: (uintptr_t)stack;
}

u64 view_key(const struct row *row, enum grouping by, u64 cgroup_key)
{
	u64 key = hash_mix(~0ULL, row->layer << 2 | row->on_device << 1 | row->windowed);

	key = hash_mix(key, row->device);
	switch (by) {
	case BY_STACK:
		key = hash_mix(hash_mix(key, row->kind), (uintptr_t)row->stack);
		return hash_mix(key, row->pid) | 1;
	case BY_PROCESS:
		return hash_mix(key, row->pid) | 1;
	case BY_CGROUP:
		return hash_mix(key, cgroup_key) | 1;
	case BY_USER_FRAMES:
		key = hash_mix(hash_mix(key, row->kind), place_key(row->stack->lead, BY_LINE));
		return hash_mix(hash_mix(key, cgroup_key), user_frames_key(row->stack)) | 1;
	default:
		/* The same path in two containers may be two different programs. */
		return hash_mix(hash_mix(key, cgroup_key), place_key(row->stack->lead, by)) | 1;
	}
}

static u64 pid_key(pid_t pid)
{
	return (u64)(u32)pid + 1;
}

u64 *view_keys(const struct snapshot *snapshot, enum grouping by)
{
	struct table cgroups = TABLE_OF(struct view_slot);
	u64 *keys = g_new(u64, snapshot->rows->len + 1), *next = keys;

	array_for_each(const struct process, process, snapshot->processes) {
		struct view_slot *slot = table_put(&cgroups, pid_key(process->pid), NULL);

		slot->value = 0;
		for (const char *at = process->cgroup; at && *at; at++)
			slot->value = hash_mix(slot->value, (u8)*at);
	}
	array_for_each(const struct row, row, snapshot->rows) {
		const struct view_slot *slot = table_find(&cgroups, pid_key(row->pid));

		*next++ = view_key(row, by, slot ? slot->value : 0);
	}
	table_clear(&cgroups);
	return keys;
}

static struct row as_shown(const struct row *row, const struct view_options *options)
{
	struct row shown = *row;

	/* Round as a recording does, so that a replay gives the same sums and order. */
	shown.growth_bytes_per_s = round(row->growth_bytes_per_s);
	if (options->peak) {
		shown.bytes = row->peak_bytes;
		shown.count = row->peak_count;
	} else if (!options->keep_young) {
		shown.bytes -= row->young_bytes;
		shown.count -= row->young_count;
	}
	if (options->peak || !options->keep_young)
		shown.young_bytes = shown.young_count = 0;
	return shown;
}

static int compare_frames(const struct frame *a, const struct frame *b)
{
	int order = g_strcmp0(a->function, b->function) ?: g_strcmp0(a->file, b->file);

	order = order ?: COMPARE(a->line, b->line) ?: g_strcmp0(a->module, b->module);
	return order ?: COMPARE(a->offset, b->offset) ?: COMPARE(a->inferred, b->inferred);
}

/* Breaks ties by content, so that a recording is listed in the same order as the live report. */
static int compare_identities(const struct row *a, const struct row *b)
{
	int order = COMPARE(a->pid, b->pid) ?: COMPARE(a->stack->depth, b->stack->depth);

	for (u32 i = 0; !order && i < a->stack->depth; i++)
		if (a->stack->frames[i] != b->stack->frames[i])
			order = compare_frames(a->stack->frames[i], b->stack->frames[i]);
	return order ?: COMPARE(a->stack->truncated, b->stack->truncated);
}

static int compare_groups(const void *left, const void *right, void *context)
{
	const struct row *a = left, *b = right;
	const struct view_options *options = context;
	int order = COMPARE(a->layer, b->layer);

	if (!order && options->sort == SORT_COUNT)
		order = COMPARE(b->count, a->count);
	if (!order && options->sort == SORT_GROWTH)
		order = COMPARE(b->growth_bytes_per_s, a->growth_bytes_per_s);
	order = order ?: COMPARE(b->bytes, a->bytes) ?: compare_identities(a, b);
	order = order ?: COMPARE(a->device, b->device) ?: COMPARE(a->kind, b->kind);
	return order ?: COMPARE(a->windowed, b->windowed);
}

void view_merge_row(struct row *sum, const struct row *row)
{
	if (row->kind != sum->kind)
		sum->kind = MEMORY_PLAIN;
	sum->estimated |= row->estimated;
	sum->bytes = view_add(sum->bytes, row->bytes);
	sum->count = view_add(sum->count, row->count);
	sum->young_bytes = view_add(sum->young_bytes, row->young_bytes);
	sum->young_count = view_add(sum->young_count, row->young_count);
	sum->floor_bytes = view_add(sum->floor_bytes, row->floor_bytes);
	sum->peak_bytes = view_add(sum->peak_bytes, row->peak_bytes);
	sum->peak_count = view_add(sum->peak_count, row->peak_count);
	sum->error_bytes =
		llround(error_of_sum((double)sum->error_bytes, (double)row->error_bytes));
	sum->growth_bytes_per_s += row->growth_bytes_per_s;
}

static void merge(struct view_group *group, struct view_slot *slot, const struct row *row)
{
	struct row *sum = &group->row;

	group->members++;
	group->one_pid &= row->pid == sum->pid;
	if (row->bytes > slot->largest_bytes ||
	    (row->bytes == slot->largest_bytes && compare_identities(row, sum) < 0)) {
		slot->largest_bytes = row->bytes;
		sum->stack = row->stack;
		sum->pid = row->pid;
	}
	view_merge_row(sum, row);
}

static void keep_top(GArray *groups, u32 top)
{
	u32 seen[LAYER_COUNT] = {0}, kept = 0;

	array_for_each(const struct view_group, group, groups)
		if (!top || seen[group->row.layer]++ < top)
			g_array_index(groups, struct view_group, kept++) = *group;
	g_array_set_size(groups, kept);
}

GArray *view_groups(const struct snapshot *snapshot, const struct view_options *options)
{
	g_autofree u64 *keys = view_keys(snapshot, options->by);
	struct table slots = TABLE_OF(struct view_slot);
	GArray *groups = array_new(struct view_group);

	for (u32 i = 0; i < snapshot->rows->len; i++) {
		struct row row = as_shown(&g_array_index(snapshot->rows, struct row, i), options);
		bool added;

		if (!(options->layers & LAYER_BIT(row.layer)) || (row.bytes <= 0 && row.count <= 0))
			continue;
		if (row.pid == UNKNOWN)
			continue;
		struct view_slot *slot = table_put(&slots, keys[i], &added);

		if (added) {
			*slot = (struct view_slot){keys[i], groups->len, row.bytes};
			g_array_append_vals(groups, &(struct view_group){row, keys[i], 1, true}, 1);
		} else {
			merge(&g_array_index(groups, struct view_group, slot->value), slot, &row);
		}
	}
	table_clear(&slots);
	g_array_sort_with_data(groups, compare_groups, (void *)options);
	keep_top(groups, options->top);
	return groups;
}

GArray *view_rows(const struct snapshot *snapshot, const struct view_options *options)
{
	g_autoptr(GArray) groups = view_groups(snapshot, options);
	GArray *rows = array_new(struct row);

	array_for_each(const struct view_group, group, groups)
		g_array_append_val(rows, group->row);
	return rows;
}

static int compare_blocks(const void *left, const void *right)
{
	const struct block *a = left, *b = right;

	return COMPARE(a->row, b->row) ?: COMPARE(b->size_bytes, a->size_bytes) ?:
					  COMPARE(a->address, b->address);
}

GArray *view_blocks(const struct snapshot *snapshot, const GArray *groups, enum grouping by)
{
	g_autofree u64 *keys = view_keys(snapshot, by);
	struct table slots = TABLE_OF(struct view_slot);
	GArray *blocks = array_new(struct block);

	for (u32 i = 0; i < groups->len; i++) {
		u64 key = g_array_index(groups, struct view_group, i).key;

		((struct view_slot *)table_put(&slots, key, NULL))->value = i;
	}
	array_for_each(const struct block, block, snapshot->blocks) {
		const struct view_slot *slot = block->row < snapshot->rows->len
						       ? table_find(&slots, keys[block->row])
						       : NULL;
		struct block shown = *block;

		if (!slot)
			continue;
		shown.row = slot->value;
		g_array_append_val(blocks, shown);
	}
	table_clear(&slots);
	g_array_sort(blocks, compare_blocks);
	return blocks;
}

struct total view_total(const struct snapshot *snapshot, enum layer layer,
			const struct view_options *options)
{
	struct total total = {0};

	array_for_each(const struct row, row, snapshot->rows) {
		if (row->layer != layer)
			continue;
		total.bytes = view_add(total.bytes, options->peak ? row->peak_bytes : row->bytes);
		total.count = view_add(total.count, options->peak ? row->peak_count : row->count);
	}
	return total;
}
