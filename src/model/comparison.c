/* Compares two snapshots: matches their groups of rows, and sorts the changes. */
#include "model/comparison.h"

#include "base/hash_table.h"
#include "model/censuses.h"

struct matched_row {
	u64 key;
	u32 index;
};

static u64 mix_text(u64 key, const char *text)
{
	for (; text && *text; text++)
		key = hash_mix(key, (u8)*text);
	return hash_mix(key, 0x100);
}

static u64 mix_frame(u64 key, const struct frame *frame, bool with_line, bool loose)
{
	const char *slash = loose && frame->file ? strrchr(frame->file, '/') : NULL;

	key = hash_mix(hash_mix(key, (uintptr_t)frame->function), (uintptr_t)frame->module);
	key = loose ? mix_text(key, slash ? slash + 1 : frame->file)
		    : hash_mix(key, (uintptr_t)frame->file);
	if (frame->function && !with_line)
		return key;
	if (loose && frame->source)
		return hash_mix(key, (uintptr_t)frame->source);
	return hash_mix(hash_mix(key, frame->line), loose && frame->function ? 0 : frame->offset);
}

static u64 match_key(const struct snapshot *snapshot, const struct row *row, enum grouping by,
		     bool loose)
{
	const struct process *process =
		by >= BY_PROCESS ? snapshot_process(snapshot, row->pid) : NULL;
	u64 key = hash_mix(hash_mix(~0ULL, row->layer << 2 | row->on_device << 1 | row->windowed),
			   row->device);

	if (by == BY_STACK) {
		key = hash_mix(key, row->kind);
		for (u32 i = 0; i < row->stack->depth; i++)
			key = mix_frame(key, row->stack->frames[i], true, loose);
	} else if (by == BY_PROCESS) {
		key = mix_text(hash_mix(key, loose ? 0 : row->pid),
			       process ? process_name(process) : NULL);
	} else if (by == BY_CGROUP) {
		const char *path = process ? process->cgroup : NULL;
		const struct cgroup *cgroup = loose ? snapshot_cgroup(snapshot, path) : NULL;

		key = mix_text(key, cgroup && cgroup->name ? cgroup->name : path);
	} else if (row->stack->lead) {
		key = mix_frame(key, row->stack->lead, by == BY_LINE, loose);
	}
	return key | 1;
}

static bool is_one_sided(const struct change *change)
{
	return !change->held[!change->side].bytes && !change->held[!change->side].count;
}

static void absorb(struct change *into, const struct change *change)
{
	bool estimated = into->group.row.estimated || change->group.row.estimated;

	if (change->side > into->side) {
		into->group = change->group;
		into->side = change->side;
	}
	into->group.row.estimated = estimated;
	for (enum side side = OLD; side < SIDE_COUNT; side++) {
		into->held[side].bytes = view_add(into->held[side].bytes, change->held[side].bytes);
		into->held[side].count = view_add(into->held[side].count, change->held[side].count);
	}
}

/* Merges changes that have the same key. A loose match merges only an old change with a new one. */
static void join(GArray *changes, const struct comparison *comparison, enum grouping by, bool loose)
{
	struct table places = TABLE_OF(struct matched_row);
	struct change *all = (void *)changes->data;
	u32 kept = 0;

	for (u32 i = 0; i < changes->len; i++) {
		const struct change change = all[i];
		struct matched_row *place = NULL;
		bool added = true;

		if (!loose || is_one_sided(&change))
			place = table_put(&places,
					  match_key(comparison->snapshots[change.side],
						    &change.group.row, by, loose),
					  &added);
		if (!added && (!loose || all[place->index].side != change.side)) {
			absorb(&all[place->index], &change);
			continue;
		}
		if (place && added)
			place->index = kept;
		all[kept++] = change;
	}
	table_clear(&places);
	g_array_set_size(changes, kept);
}

static int compare_changes(const void *left, const void *right, void *context)
{
	const struct change *a = left, *b = right;
	struct total by_a = total_difference(a->held), by_b = total_difference(b->held);
	const struct view_options *options = context;
	int order = COMPARE(a->group.row.layer, b->group.row.layer);

	if (!order && options->sort == SORT_COUNT)
		order = COMPARE(ABS(by_b.count), ABS(by_a.count));
	if (!order && options->sort == SORT_GROWTH)
		order = COMPARE(by_b.bytes, by_a.bytes);
	return order ?: COMPARE(ABS(by_b.bytes), ABS(by_a.bytes));
}

GArray *comparison_changes(const struct comparison *comparison, const struct view_options *options)
{
	GArray *changes = array_new(struct change);
	struct view_options every_row = *options;
	u32 seen[LAYER_COUNT] = {0}, kept = 0;

	every_row.top = 0;
	for (enum side side = OLD; side < SIDE_COUNT; side++) {
		g_autoptr(GArray) groups = view_groups(comparison->snapshots[side], &every_row);

		array_for_each(const struct view_group, group, groups) {
			struct change change = {.group = *group, .side = side};

			change.held[side] = (struct total){group->row.bytes, group->row.count};
			g_array_append_val(changes, change);
		}
	}
	join(changes, comparison, options->by, false);
	if (!g_str_equal(comparison->paths[OLD], comparison->paths[NEW])) {
		join(changes, comparison, options->by, true);
		/* Another version of a library gives the same line of the user's another stack. */
		if (options->by == BY_STACK)
			join(changes, comparison, BY_LINE, true);
	}
	g_array_sort_with_data(changes, compare_changes, &every_row);
	array_for_each(const struct change, change, changes) {
		struct total difference = total_difference(change->held);

		if ((difference.bytes || difference.count) &&
		    (!options->top || seen[change->group.row.layer]++ < options->top))
			g_array_index(changes, struct change, kept++) = *change;
	}
	return g_array_set_size(changes, kept);
}

static bool was_windowed_once(const struct process *old, const struct process *new,
			      enum layer layer)
{
	return (old->layers[layer].mode == MODE_WINDOWED) !=
	       (new->layers[layer].mode == MODE_WINDOWED);
}

bool layer_was_recounted(const struct process *old, const struct process *new, enum layer layer)
{
	return old && new && old->serial == new->serial &&
	       (was_windowed_once(old, new, layer) ||
		old->layers[layer].generation != new->layers[layer].generation);
}

/*
 * Returns the LAYER_BIT of each layer that cannot be compared. Pids differ between two runs, so
 * processes are then matched by name.
 */
static u32 recounted_layers(const struct process *process, const struct snapshot *other_side,
			    bool is_one_watch)
{
	u32 layers = 0;

	array_for_each(const struct process, other, other_side->processes)
		for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
			if (is_one_watch ? other->pid == process->pid &&
						   layer_was_recounted(process, other, layer)
					 : !g_strcmp0(other->comm, process->comm) &&
						   was_windowed_once(process, other, layer))
				layers |= LAYER_BIT(layer);
	return layers;
}

static u32 drop_recounted(struct snapshot *side, const struct snapshot *other_side,
			  bool is_one_watch)
{
	g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
	u32 dropped_layers = 0, kept = 0;

	array_for_each(const struct process, process, side->processes)
		g_hash_table_insert(
			by_pid, GINT_TO_POINTER(process->pid),
			GUINT_TO_POINTER(recounted_layers(process, other_side, is_one_watch)));
	array_for_each(const struct row, row, side->rows) {
		u32 layers =
			GPOINTER_TO_UINT(g_hash_table_lookup(by_pid, GINT_TO_POINTER(row->pid)));

		if (layers & LAYER_BIT(row->layer))
			dropped_layers |= LAYER_BIT(row->layer);
		else
			g_array_index(side->rows, struct row, kept++) = *row;
	}
	g_array_set_size(side->rows, kept);
	/* Drop the blocks: they refer to rows by index, and a comparison does not show them. */
	g_array_set_size(side->blocks, 0);
	return dropped_layers;
}

u32 comparison_drop_recounted(struct snapshot *old, struct snapshot *new, bool is_one_watch)
{
	return drop_recounted(old, new, is_one_watch) | drop_recounted(new, old, is_one_watch);
}

static int by_owner_change(const void *left, const void *right)
{
	return COMPARE(ABS(owner_change_bytes(right)), ABS(owner_change_bytes(left)));
}

static bool has_brief_census(const struct snapshot *snapshot)
{
	array_for_each(const struct census, census, snapshot->censuses)
		if (census->is_brief)
			return true;
	return false;
}

GArray *comparison_owners(const struct comparison *comparison, const struct view_options *options)
{
	struct table places = TABLE_OF(struct matched_row);
	GArray *changes = array_new(struct owner_change);
	bool only_one_is_brief = has_brief_census(comparison->snapshots[OLD]) !=
				 has_brief_census(comparison->snapshots[NEW]);
	u32 count = 0;

	if (!comparison->snapshots[OLD]->censuses->len ||
	    !comparison->snapshots[NEW]->censuses->len)
		return changes;
	for (enum side side = OLD; side < SIDE_COUNT; side++) {
		array_for_each(const struct census_owner, owner,
			       comparison->snapshots[side]->owners) {
			if (only_one_is_brief && !owner_is_in_every_census(owner))
				continue;
			bool added;
			struct matched_row *place =
				table_put(&places, mix_text(owner->kind, owner->name) | 1, &added);

			if (added) {
				place->index = changes->len;
				g_array_set_size(changes, changes->len + 1);
			}
			struct owner_change *change =
				&g_array_index(changes, struct owner_change, place->index);

			change->owner = owner;
			change->host_bytes[side] =
				view_add(change->host_bytes[side], owner->host_bytes);
			change->device_bytes[side] =
				view_add(change->device_bytes[side], owner->device_bytes);
		}
	}
	table_clear(&places);
	g_array_sort(changes, by_owner_change);
	array_for_each(const struct owner_change, change, changes)
		count += owner_change_bytes(change) && (!options->top || count < options->top);
	return g_array_set_size(changes, count);
}
