/* Finds what changed between two peaks, by matching their parts by name. */
#include "model/peak_diff.h"

const char *const peak_aspect_names[] = {"roles", "modules", "lines"};

const struct peak *comparison_peak(const struct comparison *comparison, enum side side)
{
	const struct peak *highest = NULL;

	array_for_each(const struct peak, peak, comparison->snapshots[side]->peaks)
		if (!peak->on_host && (!highest || peak->bytes > highest->bytes))
			highest = peak;
	return highest;
}

static void add(GArray *changes, const char *name, enum side side, s64 bytes)
{
	struct peak_change fresh = {NULL, {UNKNOWN, UNKNOWN}};

	array_for_each(struct peak_change, change, changes) {
		if (g_str_equal(change->name, name)) {
			change->bytes[side] = view_add(MAX(change->bytes[side], 0), bytes);
			return;
		}
	}
	fresh.name = g_strdup(name);
	fresh.bytes[side] = bytes;
	g_array_append_val(changes, fresh);
}

/* Names a line by its source text if known, so that it still matches when its number changes. */
static char *name_line(const struct frame *frame)
{
	g_autofree char *file = g_path_get_basename(frame->file ?: frame->module ?: "");

	return frame->source ? g_strdup_printf("%s: %s", file, frame->source)
			     : g_strdup_printf("%s:%u", file, frame->line);
}

static void add_side(GArray *changes, const struct comparison *comparison, enum side side,
		     enum peak_aspect aspect)
{
	const struct snapshot *snapshot = comparison->snapshots[side];
	const struct peak *peak = comparison_peak(comparison, side);

	for (int role = 0; aspect == PEAK_BY_ROLE && role < TENSOR_ROLE_COUNT; role++)
		add(changes, tensor_role_names[role], side, peak->role_bytes[role]);
	array_for_each(const struct peak_part, part, snapshot->peak_parts) {
		const struct frame *frame = model_line(part->stack);

		if (part->peak != peak_index(snapshot, peak))
			continue;
		if (aspect == PEAK_BY_MODULE && part->kind == PEAK_MODULE && part->name) {
			add(changes, part->name, side, part->bytes);
		} else if (aspect == PEAK_BY_LINE && frame) {
			g_autofree char *name = name_line(frame);

			add(changes, name, side, part->bytes);
		}
	}
}

static s64 size_of(const struct peak_change *change)
{
	return ABS(MAX(change->bytes[NEW], 0) - MAX(change->bytes[OLD], 0));
}

static int largest_first(const void *left, const void *right)
{
	return COMPARE(size_of(right), size_of(left));
}

static void clear_change(void *change)
{
	g_free(((struct peak_change *)change)->name);
}

GArray *comparison_peak_changes(const struct comparison *comparison, enum peak_aspect aspect)
{
	GArray *changes = array_new(struct peak_change);

	g_array_set_clear_func(changes, clear_change);
	if (!comparison_peak(comparison, OLD)->is_traced ||
	    !comparison_peak(comparison, NEW)->is_traced)
		return changes;
	add_side(changes, comparison, OLD, aspect);
	add_side(changes, comparison, NEW, aspect);
	g_array_sort(changes, largest_first);
	while (changes->len &&
	       !size_of(&g_array_index(changes, struct peak_change, changes->len - 1)))
		g_array_set_size(changes, changes->len - 1);
	return changes;
}
