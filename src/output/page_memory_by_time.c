/*
 * The HTML page's data on what each source line and each census owner held at each point of the
 * timeline, and on the changes between two reports.
 */
#include "model/censuses.h"
#include "output/page_data.h"

/*
 * At most this many lines and stacks are followed. Each has a size at every point of the timeline,
 * so that any two points can be compared.
 */
#define MAX_LINES 160
#define MAX_STACKS 320

struct line_history {
	struct row row; /* its entry from the report in which it was largest */
	s64 bytes[SERIES_CAPACITY];
};

static int by_largest(const void *left, const void *right)
{
	return COMPARE((*(struct line_history *const *)right)->row.bytes,
		       (*(struct line_history *const *)left)->row.bytes);
}

/* Returns the size over time of the largest source lines (BY_LINE) or stacks (BY_STACK). */
static GPtrArray *follow_rows(const GPtrArray *series, const struct view_options *options,
			      enum grouping by)
{
	u32 most = by == BY_LINE ? MAX_LINES : MAX_STACKS;
	struct view_options view = {
		.layers = options->layers, .top = most, .by = by, .keep_young = true};
	g_autoptr(GHashTable) by_key = g_hash_table_new(NULL, NULL);
	GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);

	for (u32 i = 0; i < MIN(series->len, SERIES_CAPACITY); i++) {
		g_autoptr(GArray) groups = view_groups(series->pdata[i], &view);

		array_for_each(const struct view_group, group, groups) {
			void *key = GSIZE_TO_POINTER(group->key ^
						     (by == BY_STACK && group->row.is_folded));
			struct line_history *line = g_hash_table_lookup(by_key, key);

			/* Older reports merge their smallest rows into one with no stack. */
			if (!group->row.stack->lead)
				continue;
			if (!line) {
				g_hash_table_insert(by_key, key,
						    line = g_new0(struct line_history, 1));
				g_ptr_array_add(lines, line);
			}
			line->bytes[i] = group->row.bytes;
			if (group->row.bytes >= line->row.bytes)
				line->row = group->row;
		}
	}
	g_ptr_array_sort(lines, by_largest);
	g_ptr_array_set_size(lines, (int)MIN(lines->len, most));
	return lines;
}

static json_object *append_line(json_object *list, struct page_stacks *stacks,
				const struct row *row)
{
	json_object *object = page_append_object(list);

	page_put_place(stacks, object, row);
	return object;
}

/*
 * Lists the points of the timeline at which the tracing mode changed. The size there cannot be
 * compared with the size at the previous point.
 */
static void put_recounts(json_object *line, const GPtrArray *series, const struct row *row)
{
	json_object *points = page_put(line, "recounts", json_object_new_array());

	for (u32 i = 1; i < MIN(series->len, SERIES_CAPACITY); i++)
		if (layer_was_recounted(snapshot_process(series->pdata[i - 1], row->pid),
					snapshot_process(series->pdata[i], row->pid), row->layer))
			json_object_array_add(points, json_object_new_int64(i));
}

static void put_lines(json_object *page, struct page_stacks *stacks, const GPtrArray *series,
		      const struct view_options *options, enum grouping by)
{
	g_autoptr(GPtrArray) lines = follow_rows(series, options, by);
	json_object *list =
		page_put(page, by == BY_LINE ? "lines" : "past_stacks", json_object_new_array());

	pointers_for_each(const struct line_history, line, lines) {
		json_object *object = append_line(list, stacks, &line->row);
		json_object *sizes = page_put(object, "sizes", json_object_new_array());

		if (by == BY_LINE) {
			put_recounts(object, series, &line->row);
		} else {
			page_put_integer(object, "pid", line->row.pid);
			page_put_flag(object, "folded", line->row.is_folded);
		}
		for (u32 i = 0; i < MIN(series->len, SERIES_CAPACITY); i++)
			json_object_array_add(sizes, json_object_new_int64(line->bytes[i]));
	}
}

/* The same census appears in many reports, but is written only once. */
static void put_past_censuses(json_object *page, const GPtrArray *series)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	json_object *list = page_put(page, "past_censuses", json_object_new_array());

	page_put_integer(page, "past_owners", SERIES_OWNERS);
	pointers_for_each(const struct snapshot, snapshot, series) {
		for (u32 i = 0; i < MIN(snapshot->censuses->len, SERIES_CENSUSES); i++) {
			const struct census *census =
				&g_array_index(snapshot->censuses, struct census, i);

			if (g_hash_table_add(
				    seen, g_strdup_printf("%d %a", census->pid, census->elapsed_s)))
				page_append_census(list, snapshot, census, SERIES_OWNERS);
		}
	}
}

void page_put_moments(json_object *page, struct page_stacks *stacks, const GPtrArray *series,
		      const struct view_options *options)
{
	put_lines(page, stacks, series, options, BY_LINE);
	put_lines(page, stacks, series, options, BY_STACK);
	put_past_censuses(page, series);
}

void page_put_comparison(json_object *page, struct page_stacks *stacks,
			 const struct comparison *comparison, const struct view_options *options)
{
	struct view_options by_line = *options;

	by_line.by = BY_LINE;
	by_line.top = MAX_LINES;
	g_autoptr(GArray) changes = comparison_changes(comparison, &by_line);
	g_autoptr(GArray) owners = comparison_owners(comparison, &by_line);
	json_object *object = page_put(page, "comparison", json_object_new_object());
	json_object *sides = page_put(object, "sides", json_object_new_array());
	json_object *line_list = page_put(object, "lines", json_object_new_array());
	json_object *owner_list = page_put(object, "owners", json_object_new_array());

	page_put_flag(object, "recounted", comparison->recounted_layers);
	for (enum side side = OLD; side < SIDE_COUNT; side++) {
		json_object *each = page_append_object(sides);

		page_put_text(each, "path", comparison->paths[side]);
		page_put_integer(each, "time_ms", comparison->snapshots[side]->unix_time_ms);
	}
	array_for_each(const struct change, change, changes) {
		json_object *line = append_line(line_list, stacks, &change->group.row);

		page_put_integer(line, "before", change->held[OLD].bytes);
		page_put_integer(line, "after", change->held[NEW].bytes);
	}
	array_for_each(const struct owner_change, change, owners) {
		json_object *owner = page_append_object(owner_list);

		page_put_text(owner, "name", change->owner->name);
		page_put_integer(owner, "before",
				 change->host_bytes[OLD] + change->device_bytes[OLD]);
		page_put_integer(owner, "after",
				 change->host_bytes[NEW] + change->device_bytes[NEW]);
	}
}
