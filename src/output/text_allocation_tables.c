/* The text report's table for each layer. */
#include <math.h>

#include "base/text.h"
#include "output/display_names.h"
#include "output/text_sections.h"

/* On a terminal, a table row with less than this share of its layer is not listed separately. */
#define SIGNIFICANT_SHARE 0.01
/* In a pipe, a row below this share of the largest row of any layer is not listed separately. */
#define FOLDED_SHARE 0.05
#define RANKED_ROWS 5
#define SHORTEST_PLACE 16
#define WRAPPER_RATIO 50
#define EARLY_S 600
#define LAYER_COLUMNS 6
#define SIZE_COLUMNS 10
#define RATE_COLUMNS 14
#define ROOMY_COLUMNS 72

static const char *const count_nouns[LAYER_COUNT] = {"block", "mapping", "page", "block",
						     "block", "tensor",  "block"};

static bool is_roomy(const struct view_options *options)
{
	return !options->columns || options->columns >= ROOMY_COLUMNS;
}

static bool names_layers(const struct text_report *report)
{
	return !report->detail->headings && !report->options->is_short;
}

static u32 size_end_column(const struct text_report *report)
{
	return (names_layers(report) ? LAYER_COLUMNS : 0) + SIZE_COLUMNS;
}

/* Returns the screen column at which a table row's description starts. */
static u32 place_column(const struct text_report *report)
{
	return size_end_column(report) + (is_roomy(report->options) ? RATE_COLUMNS : 0) +
	       (report->options->columns ? SPARKLINE_CELLS + 2 : 2);
}

static void describe_count(GString *out, s64 count, enum layer layer)
{
	g_string_append_printf(out, "%" PRId64 " %s%s", count, count_nouns[layer],
			       count == 1 ? "" : "s");
}

/*
 * For the first EARLY_S, all rates are per second, so that they are easy to compare. Slow leaks
 * show later, and need a unit such as per hour.
 */
static char *rate_text(const struct text_report *report, const struct row *row)
{
	double rate = CLAMP(row->growth_bytes_per_s, -1e18, 1e18);
	const char *sign = rate > 0 ? "+" : "";

	if (fabs(rate) < 1 || row->windowed || report->options->peak)
		return g_strdup("");
	if (report->snapshot->elapsed_s < EARLY_S)
		return g_strconcat(sign, format_size(llround(rate)).text, "/s", NULL);
	return g_strconcat(sign, format_rate(rate).text, NULL);
}

static void write_measures(struct text_report *report, const struct row *row, const char *sparkline)
{
	struct screen *screen = &report->screen;
	g_autofree char *size =
		g_strconcat(row->estimated ? "~" : "", format_size(row->bytes).text, NULL);
	g_autofree char *rate = rate_text(report, row);

	if (names_layers(report))
		screen_printf(screen, "%-*s", LAYER_COLUMNS, layer_names[row->layer]);
	screen_styled(screen, STYLE_BOLD, "%*s", SIZE_COLUMNS, size);
	if (is_roomy(report->options))
		screen_printf(screen, "%*s", RATE_COLUMNS, rate);
	if (sparkline)
		screen_styled(screen, STYLE_PLACE, " %s", sparkline);
	screen_pad(screen, place_column(report));
}

/*
 * Writes the notes in parentheses after a table row, such as its GPU and process. Without
 * `with_numbers`, the count and the error are left out, and the result may be empty.
 */
static void describe_tags(GString *out, const struct text_report *report,
			  const struct view_group *group, bool with_numbers)
{
	const struct row *row = &group->row;

	describe_traits(g_string_assign(out, " ("), row);
	if (report->options->is_short && row->layer == LAYER_PAGES && row->stack->lead)
		g_string_append(out, "first touched here, ");
	if (report->names_pids) {
		if (group->one_pid) {
			describe_process_briefly(out, report->snapshot, row->pid);
			g_string_append(out, ", ");
		} else if (with_numbers || report->options->is_short) {
			g_string_append(out, "several processes, ");
		}
	}
	if (with_numbers && row->estimated && row->error_bytes)
		g_string_append_printf(out, "%s%s, ", report->options->columns ? "±" : "+/-",
				       format_size(row->error_bytes).text);
	if (with_numbers)
		describe_count(out, row->count, row->layer);
	else
		g_string_truncate(out, out->len - strlen(", "));
	if (out->len)
		g_string_append_c(out, ')');
}

static bool fits_after(const struct screen *screen, const GString *text)
{
	return !screen->options->columns ||
	       screen_width(screen->line->str) + screen_width(text->str) <=
		       screen->options->columns;
}

/*
 * Writes a table row's notes in parentheses, on a line of their own if they do not fit. If the
 * report has no room for that line, they lose their numbers and the code location is shortened.
 */
static void write_tags(struct text_report *report, const struct view_group *group)
{
	struct screen *screen = &report->screen;
	g_autoptr(GString) tags = g_string_new(NULL);

	describe_tags(tags, report, group, !report->options->is_short);
	if (!fits_after(screen, tags) && report->detail->callers) {
		screen_end(screen);
		screen_pad(screen, SIZE_COLUMNS + 1);
	} else if (!fits_after(screen, tags)) {
		describe_tags(tags, report, group, false);
		if (screen_width(tags->str) + place_column(report) + SHORTEST_PLACE <=
		    report->options->columns)
			screen_cut(screen->line,
				   report->options->columns - screen_width(tags->str));
	}
	screen_style(screen, STYLE_DIM);
	g_string_append(screen->line, tags->str);
}

static void write_stack(struct text_report *report, const struct stack *stack)
{
	const struct view_options *options = report->options;
	u32 indent = size_end_column(report) + 2;

	if (options->by == BY_STACK || options->by == BY_LINE)
		text_quote(report, stack->lead, indent);
	if (options->by != BY_STACK)
		return;
	if (options->folds) {
		report->marks |= stack->depth > 1 ? MARK_FOLDED_FRAMES : 0;
		return;
	}
	if (!options->lines)
		report->marks |= text_frames(&report->screen, stack, indent + 2);
	else if (report->detail->callers)
		text_callers(&report->screen, stack, indent);
	if (options->lines && stack->depth > 1)
		report->marks |= MARK_FOLDED_FRAMES;
}

static void write_row(struct text_report *report, u32 index)
{
	const struct view_group *group = &g_array_index(report->groups, struct view_group, index);
	const struct row *row = &group->row;
	struct screen *screen = &report->screen;

	write_measures(report, row, report->history->pdata[index]);
	screen_style(screen, STYLE_PLACE);
	describe_group(screen->line, report->snapshot, group, report->options);
	write_tags(report, group);
	screen_end(screen);
	write_stack(report, row->stack);
	report->marks |=
		(row->estimated ? MARK_ESTIMATED : 0) | (row->windowed ? MARK_WINDOWED : 0);
	if (row->stack->lead && row->stack->lead->inferred && report->options->by < BY_PROCESS)
		report->marks |= MARK_INFERRED;
}

static void write_blocks(struct screen *screen, const GArray *blocks, u32 *next, u32 index)
{
	for (; *next < blocks->len; ++*next) {
		const struct block *block = &g_array_index(blocks, struct block, *next);

		if (block->row > index)
			break;
		if (block->row < index)
			continue;
		screen_printf(screen, "%*s  addr = 0x%" PRIx64 " size = %" PRId64 " age = %s",
			      SIZE_COLUMNS, format_size(block->size_bytes).text, block->address,
			      block->size_bytes, format_duration(block->age_s).text);
		screen_end(screen);
	}
}

/* Ignores the mmap layer, since much of its address space is never touched. */
static s64 largest_row_bytes(const struct text_report *report)
{
	s64 bytes = 0;

	array_for_each(const struct view_group, group, report->groups)
		if (group->row.layer != LAYER_MMAP)
			bytes = MAX(bytes, group->row.bytes);
	return bytes;
}

/* How many of the layer's `count` groups, which start at `groups`, to show. */
static u32 rows_to_show(const struct text_report *report, const struct view_group *groups,
			u32 count, struct total total)
{
	const struct view_options *options = report->options;
	u32 most = MIN(MIN(count, options->top ?: count), report->detail->rows), shown = most;
	double least_bytes = options->folds ? FOLDED_SHARE * (double)largest_row_bytes(report)
					    : SIGNIFICANT_SHARE * (double)total.bytes;

	while ((options->lines || options->folds) && options->sort == SORT_SIZE &&
	       shown > !options->folds && (double)groups[shown - 1].row.bytes < least_bytes)
		shown--;
	return shown;
}

static void write_heading(struct text_report *report, enum layer layer, struct total total,
			  const struct view_group *groups, u32 count, u32 shown)
{
	struct screen *screen = &report->screen;
	s64 listed_bytes = 0, hidden_bytes = 0;
	bool estimated = false;

	for (u32 i = 0; i < count; i++) {
		s64 *sum = i < shown ? &listed_bytes : &hidden_bytes;

		*sum = view_add(*sum, groups[i].row.bytes);
		estimated |= groups[i].row.estimated;
	}

	s64 young_bytes = total.bytes - listed_bytes - hidden_bytes;

	screen_styled(screen, STYLE_BOLD, "%s", layer_names[layer]);
	screen_printf(screen, ": %s%s in ", estimated ? "~" : "", format_size(total.bytes).text);
	describe_count(screen->line, total.count, layer);
	screen_printf(screen, "%s", report->options->peak ? " at the peak" : "");
	screen_style(screen, STYLE_DIM);
	if (shown < count)
		screen_printf(screen, "; %s in %u more row%s", format_size(hidden_bytes).text,
			      count - shown, count - shown == 1 ? "" : "s");
	if (young_bytes > total.bytes / 100)
		screen_printf(screen, "; %s too new to list", format_size(young_bytes).text);
	screen_end(screen);
}

/*
 * Whether rows should name their process. On a terminal, a wrapper process such as a shell, which
 * holds almost no memory, does not count as a second process.
 */
static bool needs_pids(const struct text_report *report)
{
	const struct snapshot *snapshot = report->snapshot;
	s64 most_bytes = 0;
	u32 large = 0;

	if (report->options->by == BY_PROCESS || snapshot->processes->len < 2)
		return false;
	array_for_each(const struct process, process, snapshot->processes)
		most_bytes = MAX(most_bytes, process->rss_bytes);
	array_for_each(const struct process, process, snapshot->processes)
		large += process->exited || process->rss_bytes >= most_bytes / WRAPPER_RATIO;
	return large > 1 || snapshot->by_container || !report->options->lines;
}

void text_layers(struct text_report *report)
{
	const struct view_options *options = report->options;
	const struct view_group *groups = (const void *)report->groups->data;
	g_autoptr(GArray) blocks =
		options->show_allocs ? view_blocks(report->snapshot, report->groups, options->by)
				     : array_new(struct block);
	u32 first = 0, next_block = 0, layers_shown = 0;

	report->names_pids = needs_pids(report);
	for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
		struct total total = view_total(report->snapshot, layer, options);
		u32 count = 0;

		while (first + count < report->groups->len &&
		       groups[first + count].row.layer == layer)
			count++;
		if (!(options->layers & LAYER_BIT(layer)) || (!count && total.bytes <= 0))
			continue;

		const struct view_group *own = count ? groups + first : NULL;
		u32 shown = rows_to_show(report, own, count, total);

		if (!layers_shown++ || !options->lines)
			text_gap(report);
		if (report->detail->headings || !shown)
			write_heading(report, layer, total, own, count, shown);
		report->marks |= shown < count ? MARK_FOLDED_ROWS : 0;
		for (u32 i = first; i < first + shown; i++) {
			write_row(report, i);
			write_blocks(&report->screen, blocks, &next_block, i);
		}
		first += count;
	}
	if (!layers_shown) {
		text_gap(report);
		screen_printf(&report->screen, "Nothing allocated since attach is still held.");
		screen_wrap(&report->screen, 0);
	}
}

void text_ranking(struct text_report *report)
{
	const struct view_group *groups = (const void *)report->groups->data;
	u32 most =
		MIN(report->groups->len,
		    report->options->lines ? MIN(report->detail->rows, RANKED_ROWS) : RANKED_ROWS);

	report->names_pids = needs_pids(report);
	for (u32 i = 0; i < most && !report->snapshot->no_probes &&
			(double)groups[i].row.bytes >= FOLDED_SHARE * (double)groups->row.bytes;
	     i++) {
		if (!i) {
			text_gap(report);
			screen_styled(
				&report->screen, STYLE_BOLD,
				"The lines that hold most of what was allocated since attach:");
			screen_wrap(&report->screen, 2);
		}
		write_row(report, i);
	}
}
