/* A comparison of two reports, as text. */
#include "base/text.h"
#include "model/peak_diff.h"
#include "output/diff_output.h"
#include "output/display_names.h"
#include "output/text_sections.h"

#define SIZE_COLUMNS 11
#define MOST_FINDINGS 3
#define MOST_PEAK_CHANGES 3

static void write_difference(struct screen *screen, s64 bytes, bool estimated, int columns)
{
	g_autofree char *text = g_strconcat(estimated ? "~" : "", bytes > 0 ? "+" : "",
					    format_size(bytes).text, NULL);

	screen_styled(screen, bytes > 0 ? STYLE_CAUTION : STYLE_GOOD, "%*s", columns, text);
}

static void write_side(struct screen *screen, const struct comparison *comparison, enum side side)
{
	const struct snapshot *snapshot = comparison->snapshots[side];

	screen_styled(screen, STYLE_BOLD, "%s: %s", side_name(side), comparison->paths[side]);
	screen_printf(screen, " at ");
	describe_time(screen->line, snapshot->unix_time_ms);
	if (!snapshot->is_census)
		screen_printf(screen, ", %s since attach",
			      format_duration(snapshot->elapsed_s).text);
	screen_wrap(screen, 5);
	for (u32 i = 0; i < MIN(snapshot->findings->len, MOST_FINDINGS); i++) {
		screen_pad(screen, 5);
		text_verdict(screen, snapshot,
			     &g_array_index(snapshot->findings, struct finding, i));
		screen_wrap(screen, 7);
	}
	if (!snapshot->findings->len && !snapshot->is_census) {
		screen_printf(screen, "     %s",
			      snapshot->still_watching ? "still watching" : "no leak found");
		screen_end(screen);
	}
}

static void write_summary(struct screen *screen, const char *name, s64 old_bytes, s64 new_bytes)
{
	screen_end(screen);
	screen_styled(screen, STYLE_BOLD, "%s", name);
	screen_printf(screen, ": ");
	write_difference(screen, new_bytes - old_bytes, false, 0);
	screen_printf(screen, ", from %s to %s", format_size(old_bytes).text,
		      format_size(new_bytes).text);
	screen_wrap(screen, 2);
}

static void write_change(struct screen *screen, const struct comparison *comparison,
			 const struct change *change)
{
	const struct view_options *options = screen->options;
	const struct row *row = &change->group.row;
	struct total difference = total_difference(change->held);

	write_difference(screen, difference.bytes, row->estimated, SIZE_COLUMNS);
	screen_printf(screen, "%*s ->%*s  ", SIZE_COLUMNS,
		      format_size(change->held[OLD].bytes).text, SIZE_COLUMNS - 2,
		      format_size(change->held[NEW].bytes).text);

	u32 place_column = screen_width(screen->line->str);

	screen_style(screen, STYLE_PLACE);
	describe_group(screen->line, comparison->snapshots[change->side], &change->group, options);
	screen_style(screen, STYLE_DIM);
	screen_printf(screen, "  (");
	describe_traits(screen->line, row);
	screen_printf(screen, "count %+" PRId64 ")", difference.count);
	screen_wrap(screen, options->columns > 2 * place_column ? place_column : SIZE_COLUMNS + 2);
	if (options->by <= BY_LINE)
		text_source(screen, row->stack->lead, SIZE_COLUMNS + 2);
	if (options->by == BY_STACK && (options->lines || options->folds))
		text_callers(screen, row->stack, SIZE_COLUMNS + 2);
	else if (options->by == BY_STACK)
		text_frames(screen, row->stack, SIZE_COLUMNS + 4);
}

/* In a shortened report, changes below 1% of the layer's largest are summed into one line. */
static void write_changes(struct screen *screen, const struct comparison *comparison,
			  const GArray *changes, enum layer layer)
{
	bool folds = (screen->options->lines || screen->options->folds) &&
		     screen->options->sort == SORT_SIZE;
	s64 largest_bytes = 0;
	bool folded = false;

	array_for_each(const struct change, change, changes) {
		s64 bytes = ABS(total_difference(change->held).bytes);

		if (change->group.row.layer != layer)
			continue;
		largest_bytes = MAX(largest_bytes, bytes);
		if (folds && bytes < largest_bytes / 100)
			folded = true;
		else
			write_change(screen, comparison, change);
	}
	if (folded) {
		screen_pad(screen, SIZE_COLUMNS + 2);
		screen_styled(screen, STYLE_DIM, "and far smaller changes; --top shows them");
		screen_end(screen);
	}
}

static void write_peak_change(struct screen *screen, const struct peak_change *change,
			      const char *label)
{
	const s64 *bytes = change->bytes;

	write_difference(screen, MAX(bytes[NEW], 0) - MAX(bytes[OLD], 0),
			 bytes[OLD] == UNKNOWN || bytes[NEW] == UNKNOWN, SIZE_COLUMNS);
	screen_printf(
		screen, "%*s ->%*s  %s%s", SIZE_COLUMNS,
		bytes[OLD] == UNKNOWN ? "less" : format_size(bytes[OLD]).text, SIZE_COLUMNS - 2,
		bytes[NEW] == UNKNOWN ? "less" : format_size(bytes[NEW]).text, label, change->name);
	screen_end(screen);
}

static void write_peak(struct screen *screen, const struct comparison *comparison)
{
	static const char *const labels[PEAK_ASPECT_COUNT] = {"", "module ", "line "};
	const struct peak *old = comparison_peak(comparison, OLD),
			  *new = comparison_peak(comparison, NEW);

	if (!old || !new)
		return;
	write_summary(screen, "Peak of tensors on a GPU", old->bytes, new->bytes);
	for (enum peak_aspect aspect = 0; aspect < PEAK_ASPECT_COUNT; aspect++) {
		g_autoptr(GArray) changes = comparison_peak_changes(comparison, aspect);

		for (u32 i = 0; i < MIN(changes->len, MOST_PEAK_CHANGES); i++)
			write_peak_change(screen, &g_array_index(changes, struct peak_change, i),
					  labels[aspect]);
	}
}

/* A census may be much older than its report, so its own time is given. */
static double census_time_s(const struct snapshot *snapshot)
{
	return g_array_index(snapshot->censuses, struct census, 0).elapsed_s;
}

static bool write_owners(struct screen *screen, const struct comparison *comparison)
{
	g_autoptr(GArray) changes = comparison_owners(comparison, screen->options);

	if (!changes->len)
		return false;
	screen_end(screen);
	screen_styled(screen, STYLE_BOLD, "Owners");
	screen_printf(screen, ", from the census at %s to the one at %s:",
		      format_duration(census_time_s(comparison->snapshots[OLD])).text,
		      format_duration(census_time_s(comparison->snapshots[NEW])).text);
	screen_wrap(screen, 2);
	array_for_each(const struct owner_change, change, changes) {
		write_difference(screen, owner_change_bytes(change), false, SIZE_COLUMNS);
		screen_printf(
			screen, "%*s ->%*s  ", SIZE_COLUMNS,
			format_size(change->host_bytes[OLD] + change->device_bytes[OLD]).text,
			SIZE_COLUMNS - 2,
			format_size(change->host_bytes[NEW] + change->device_bytes[NEW]).text);
		text_owner(screen, change->owner);
		screen_wrap(screen, SIZE_COLUMNS + 2);
	}
	return true;
}

static void write_largest(struct screen *screen, const struct comparison *comparison)
{
	struct view_options by_line = *screen->options;
	const struct change *largest = NULL;

	by_line.by = BY_LINE;
	by_line.sort = SORT_SIZE;
	g_autoptr(GArray) changes = comparison_changes(comparison, &by_line);

	/*
	 * Find the largest change. The mmap layer is only address space, so any other layer wins.
	 */
	array_for_each(const struct change, change, changes)
		if (!largest || (change->group.row.layer != LAYER_MMAP &&
				 (largest->group.row.layer == LAYER_MMAP ||
				  ABS(total_difference(change->held).bytes) * 0.9 >
					  ABS(total_difference(largest->held).bytes))))
			largest = change;
	if (!largest)
		return;
	screen_styled(screen, STYLE_BOLD, "Largest change: ");
	write_difference(screen, total_difference(largest->held).bytes,
			 largest->group.row.estimated, 0);
	screen_printf(screen, " in the %s layer, at ", layer_names[largest->group.row.layer]);
	screen_style(screen, STYLE_PLACE);
	describe_group(screen->line, comparison->snapshots[largest->side], &largest->group,
		       &by_line);
	screen_wrap(screen, 2);
	screen_end(screen);
}

static void write_recounted(struct screen *screen, enum layer layer)
{
	screen_end(screen);
	screen_printf(screen,
		      "The %s layer is left out for a process whose tracking mode changed, since "
		      "its sizes cannot be compared.",
		      layer_names[layer]);
	screen_wrap(screen, 2);
}

static bool has_restarted(const struct snapshot *snapshot, enum layer layer)
{
	array_for_each(const struct process, process, snapshot->processes)
		if (process->layers[layer].generation)
			return true;
	return false;
}

void diff_text(GString *out, const struct comparison *comparison,
	       const struct view_options *options)
{
	const struct snapshot *old = comparison->snapshots[OLD], *new = comparison->snapshots[NEW];
	g_autoptr(GArray) changes = comparison_changes(comparison, options);
	struct screen screen = screen_of(out, options);

	write_largest(&screen, comparison);
	write_side(&screen, comparison, OLD);
	write_side(&screen, comparison, NEW);
	if (old->account.known && new->account.known)
		write_summary(&screen, "Host memory grown since attach", old->account.growth_bytes,
			      new->account.growth_bytes);
	write_peak(&screen, comparison);
	bool has_owners = write_owners(&screen, comparison);

	for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
		s64 old_bytes = view_total(old, layer, options).bytes;
		s64 new_bytes = view_total(new, layer, options).bytes;

		if (!(options->layers & LAYER_BIT(layer)))
			continue;
		if (comparison->recounted_layers & LAYER_BIT(layer))
			write_recounted(&screen, layer);
		if (!old_bytes && !new_bytes)
			continue;
		write_summary(&screen, layer_names[layer], old_bytes, new_bytes);
		if ((old->layers ^ new->layers) & LAYER_BIT(layer)) {
			screen_printf(&screen, "  (only one of the two tracked this layer)");
			screen_end(&screen);
		}
		if (!g_str_equal(comparison->paths[OLD], comparison->paths[NEW]) &&
		    (has_restarted(old, layer) || has_restarted(new, layer))) {
			screen_printf(&screen, "  (this layer restarted during a run, so it lacks "
					       "that run's earlier blocks)");
			screen_end(&screen);
		}
		write_changes(&screen, comparison, changes, layer);
	}
	if (!changes->len && !has_owners) {
		screen_end(&screen);
		screen_printf(&screen, "No listed %s changed.", grouping_names[options->by]);
		screen_end(&screen);
	}
	screen_clear(&screen);
}
