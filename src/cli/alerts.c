/*
 * Implements --alert. It remembers which groups are over the threshold, so that each crossing warns
 * once.
 */
#include "cli/alerts.h"

#include "base/log.h"
#include "base/text.h"
#include "output/display_names.h"

/* A group must fall below this fraction of the threshold before it can warn again. */
#define REARM_SHARE 0.9

struct alerts {
	s64 threshold_bytes;
	struct view_options view;
	/* Keyed by code location, so growth seen in several layers warns once. */
	GHashTable *raised;
};

static GHashTable *place_set(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct alerts *alerts_open(s64 threshold_bytes, const struct view_options *view)
{
	struct alerts *alerts = g_new0(struct alerts, 1);

	alerts->threshold_bytes = threshold_bytes;
	alerts->view = (struct view_options){view->layers, .by = view->by, .keep_young = true};
	alerts->raised = place_set();
	return alerts;
}

void alerts_close(struct alerts *alerts)
{
	if (!alerts)
		return;
	g_hash_table_unref(alerts->raised);
	g_free(alerts);
}

/*
 * File cache does not count as growth, nor does address space that is only reserved for a heap or a
 * thread stack.
 */
static bool is_growth(const struct row *row)
{
	bool set_aside = row->kind == MEMORY_HEAP || row->kind == MEMORY_THREAD_STACK;

	return !row->windowed && row->kind != MEMORY_FILE &&
	       !(row->layer == LAYER_MMAP && set_aside);
}

static char *place_of(const struct snapshot *snapshot, const struct view_group *group,
		      enum grouping by)
{
	GString *place = g_string_new(NULL);

	describe_group(place, snapshot, group, &(struct view_options){.by = by});
	if (by == BY_STACK) {
		describe_process_briefly(g_string_append(place, " ("), snapshot, group->row.pid);
		g_string_append_c(place, ')');
	}
	if (group->row.on_device) {
		g_string_append(place, " on ");
		describe_device(place, group->row.device);
	}
	return g_string_free(place, FALSE);
}

u32 alerts_check(struct alerts *alerts, const struct snapshot *snapshot)
{
	g_autoptr(GArray) groups = view_groups(snapshot, &alerts->view);
	GHashTable *raised = place_set();
	u32 crossed = 0;

	array_for_each(const struct view_group, group, groups) {
		const struct row *row = &group->row;

		if (!is_growth(row) ||
		    (double)row->bytes < REARM_SHARE * (double)alerts->threshold_bytes)
			continue;

		g_autofree char *place = place_of(snapshot, group, alerts->view.by);

		if (!g_hash_table_contains(alerts->raised, place) &&
		    !g_hash_table_contains(raised, place)) {
			if (row->bytes < alerts->threshold_bytes)
				continue;
			log_warning(
				"alert: %s has grown by %s%s of %s memory in %s, past --alert %s",
				place, row->estimated ? "about " : "", format_size(row->bytes).text,
				layer_names[row->layer], format_duration(snapshot->elapsed_s).text,
				format_size(alerts->threshold_bytes).text);
			crossed++;
		}
		g_hash_table_add(raised, g_steal_pointer(&place));
	}
	g_hash_table_unref(alerts->raised);
	alerts->raised = raised;
	return crossed;
}
