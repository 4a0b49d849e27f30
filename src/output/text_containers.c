/* The text report's table of containers. */
#include <math.h>

#include "base/text.h"
#include "output/describe.h"
#include "output/text_parts.h"

enum column {
	COLUMN_NAME,
	COLUMN_USER,
	COLUMN_MEMORY,
	COLUMN_GPU,
	COLUMN_GROWTH,
	COLUMN_FULL,
	COLUMN_VERDICT,
	COLUMN_COUNT,
};

#define GUTTER 2
#define NARROWEST_CELL 12

struct entry {
	const struct cgroup *cgroup;
	u32 rank; /* of its first finding, or past the last */
	GString *cells[COLUMN_COUNT];
};

static const char *const titles[] = {"container", "user",    "memory/limit", "GPU: memory",
				     "growth",    "full in", "verdict"};

/* Arrays of struct gpu_account, by the path of their process's cgroup. */
static GHashTable *accounts_by_cgroup(const struct snapshot *snapshot)
{
	GHashTable *accounts =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref);

	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts) {
		const struct process *process = snapshot_process(snapshot, account->pid);

		if (!process || !process->cgroup)
			continue;
		if (!g_hash_table_contains(accounts, process->cgroup))
			g_hash_table_insert(accounts, (void *)process->cgroup,
					    array_new(struct gpu_account));
		g_array_append_vals(g_hash_table_lookup(accounts, process->cgroup), account, 1);
	}
	return accounts;
}

/* "1.04/4.00 GiB" where the two have the same unit. */
static void describe_usage(GString *out, const struct cgroup *cgroup)
{
	struct short_text limit = format_size(cgroup->limit_bytes);
	const char *unit = limit.text + strcspn(limit.text, " ");

	g_string_append(
		out, cgroup->usage_bytes == UNKNOWN ? "?" : format_size(cgroup->usage_bytes).text);
	if (cgroup->limit_bytes != UNKNOWN && g_str_has_suffix(out->str, unit))
		g_string_truncate(out, out->len - strlen(unit));
	g_string_append_printf(out, "/%s", cgroup->limit_bytes == UNKNOWN ? "none" : limit.text);
}

static struct entry entry_of(const struct snapshot *snapshot, const struct cgroup *cgroup)
{
	const struct finding *findings = (const void *)snapshot->findings->data;
	struct entry entry = {.cgroup = cgroup};
	GString **cells = entry.cells;

	for (enum column column = 0; column < COLUMN_COUNT; column++)
		cells[column] = g_string_new(NULL);
	while (entry.rank < snapshot->findings->len &&
	       g_strcmp0(findings[entry.rank].cgroup, cgroup->path) != 0)
		entry.rank++;
	describe_cgroup(cells[COLUMN_NAME], snapshot, cgroup->path);
	text_append_printable(cells[COLUMN_USER], cgroup->user ?: "");
	describe_usage(cells[COLUMN_MEMORY], cgroup);
	if (fabs(cgroup->growth_bytes_per_s) >= 1)
		g_string_printf(cells[COLUMN_GROWTH], "%s%s",
				cgroup->growth_bytes_per_s > 0 ? "+" : "",
				format_rate(cgroup->growth_bytes_per_s).text);
	if (cgroup->seconds_to_limit >= 0)
		g_string_append(cells[COLUMN_FULL], format_duration(cgroup->seconds_to_limit).text);
	g_string_append(cells[COLUMN_VERDICT],
			entry.rank < snapshot->findings->len
				? finding_kind_names[findings[entry.rank].kind]
			: snapshot->still_watching ? "watching"
						   : "ok");
	return entry;
}

static void entry_clear(void *data)
{
	for (enum column column = 0; column < COLUMN_COUNT; column++)
		g_string_free(((struct entry *)data)->cells[column], TRUE);
}

static int most_pressing_first(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(a->rank, b->rank) ?: COMPARE(b->cgroup->usage_bytes, a->cgroup->usage_bytes);
}

/* An empty column takes no room. Where the table is too wide, its widest column gives way. */
static void measure(const GArray *entries, u32 columns, u32 *widths)
{
	array_for_each(const struct entry, entry, entries)
		for (enum column column = 0; column < COLUMN_COUNT; column++)
			if (entry->cells[column]->len)
				widths[column] = MAX(MAX(widths[column], strlen(titles[column])),
						     screen_width(entry->cells[column]->str));
	for (enum column column = 0; columns && column < COLUMN_COUNT; column++)
		widths[column] = MIN(widths[column], columns);
	while (columns) {
		u32 total = 0, *widest = &widths[COLUMN_NAME];

		for (enum column column = 0; column < COLUMN_COUNT; column++)
			total += widths[column] ? widths[column] + GUTTER : 0;
		if (widths[COLUMN_GPU] > *widest)
			widest = &widths[COLUMN_GPU];
		if (total <= columns + GUTTER)
			return;
		if (*widest > NARROWEST_CELL)
			--*widest;
		else if (widths[COLUMN_USER])
			widths[COLUMN_USER] = 0;
		else
			return;
	}
}

static void write_cells(struct screen *screen, const char *const *cells, const u32 *widths,
			enum style verdict_style)
{
	u32 start = 0;

	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		if (!widths[column])
			continue;

		g_autoptr(GString) cell = g_string_new(cells[column]);
		bool numeric = column >= COLUMN_MEMORY && column < COLUMN_VERDICT;

		screen_cut(cell, widths[column]);
		screen_pad(screen,
			   start + (numeric ? widths[column] - screen_width(cell->str) : 0));
		if (column == COLUMN_VERDICT)
			screen_style(screen, verdict_style);
		g_string_append(screen->line, cell->str);
		start += widths[column] + GUTTER;
	}
	screen_end(screen);
}

void text_containers(struct text_report *report)
{
	const struct snapshot *snapshot = report->snapshot;
	struct screen *screen = &report->screen;
	g_autoptr(GArray) entries = array_new(struct entry);
	u32 widths[COLUMN_COUNT] = {0};

	if (!snapshot->by_container || !snapshot->cgroups->len)
		return;

	g_autoptr(GHashTable) accounts = accounts_by_cgroup(snapshot);

	g_array_set_clear_func(entries, entry_clear);
	array_for_each(const struct cgroup, cgroup, snapshot->cgroups) {
		struct entry entry = entry_of(snapshot, cgroup);

		describe_gpus(entry.cells[COLUMN_GPU],
			      g_hash_table_lookup(accounts, cgroup->path ?: ""));
		g_array_append_val(entries, entry);
	}
	g_array_sort(entries, most_pressing_first);
	if (entries->len - 1 > report->detail->list_items)
		g_array_set_size(entries, report->detail->list_items);
	measure(entries, report->options->columns, widths);
	screen_style(screen, STYLE_DIM);
	write_cells(screen, titles, widths, STYLE_DIM);
	array_for_each(const struct entry, entry, entries) {
		const char *cells[COLUMN_COUNT];

		for (enum column column = 0; column < COLUMN_COUNT; column++)
			cells[column] = entry->cells[column]->str;
		write_cells(screen, cells, widths,
			    entry->rank < snapshot->findings->len ? STYLE_CAUTION : STYLE_PLAIN);
	}
	if (entries->len < snapshot->cgroups->len) {
		screen_styled(screen, STYLE_DIM, "and %u more",
			      snapshot->cgroups->len - entries->len);
		screen_end(screen);
		report->marks |= MARK_FOLDED_ROWS;
	}
	text_gap(report);
}
