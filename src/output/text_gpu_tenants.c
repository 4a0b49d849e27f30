/* The text report's table of the processes on each GPU (its tenants). */
#include "base/text.h"
#include "output/display_names.h"
#include "output/text_sections.h"
#include "output/text_table.h"

/*
 * GPU memory that belongs to no listed process is worth showing above 1/NOTABLE_UNLISTED_PARTS of
 * the GPU. Less than that is the driver's overhead for each context.
 */
#define NOTABLE_UNLISTED_PARTS 50
/* A short report names this many processes of a GPU, and this many GPUs. */
#define SHORT_TENANTS 5
#define SHORT_GPUS 8

enum tenant_column {
	COLUMN_GPU,
	COLUMN_PROCESS,
	COLUMN_PID,
	COLUMN_USER,
	COLUMN_JOB,
	COLUMN_MEMORY,
	COLUMN_PEAK,
	COLUMN_COUNT,
};

static const struct text_column columns[COLUMN_COUNT] = {
	{"GPU, in use", .may_shrink = true},
	{"process", .may_shrink = true},
	{"pid", .is_numeric = true},
	{"user", .may_go = true},
	{"job", .may_shrink = true, .may_go = true},
	{"memory", .is_numeric = true},
	{"peak", .is_numeric = true},
};

static void append_known(GString *cell, s64 bytes)
{
	g_string_append(cell, bytes == UNKNOWN ? "?" : format_size(bytes).text);
}

static void describe_gpu(GString *cell, const struct snapshot *snapshot, const struct gpu *gpu)
{
	if (snapshot->merged_count && gpu->host) {
		text_append_printable(cell, gpu->host);
		g_string_append_c(cell, ' ');
	}
	g_string_append_printf(cell, "%d: ", gpu->device);
	append_known(cell, gpu->used_bytes);
	append_known(g_string_append(cell, " of "), gpu->total_bytes);
}

static void add_sum(struct text_table *table, const char *name, s64 bytes)
{
	GString **cells = text_table_add_row(table, STYLE_PLAIN);

	g_string_append(cells[COLUMN_PROCESS], name);
	append_known(cells[COLUMN_MEMORY], bytes);
}

static void add_rows(struct text_table *table, const struct snapshot *snapshot, u32 index, u32 most)
{
	s64 other_bytes = 0;
	const struct gpu *gpu = &g_array_index(snapshot->gpus, struct gpu, index);
	u32 count = 0;

	array_for_each(const struct gpu_tenant, tenant, snapshot->gpu_tenants) {
		if (tenant->gpu != index)
			continue;
		if (count++ >= most) {
			other_bytes = view_add(other_bytes, MAX(tenant->bytes, 0));
			continue;
		}
		GString **cells = text_table_add_row(table, STYLE_PLAIN);

		if (count == 1)
			describe_gpu(cells[COLUMN_GPU], snapshot, gpu);
		text_append_printable(cells[COLUMN_PROCESS], tenant->name ?: "?");
		g_string_append(cells[COLUMN_PROCESS], tenant->is_watched ? "" : " (not watched)");
		g_string_printf(cells[COLUMN_PID], "%d", tenant->host_pid);
		text_append_printable(cells[COLUMN_USER], tenant->user ?: "");
		text_append_printable(cells[COLUMN_JOB], tenant->job ?: "");
		append_known(cells[COLUMN_MEMORY], tenant->bytes);
		append_known(cells[COLUMN_PEAK], tenant->peak_bytes);
	}
	g_autofree char *others = g_strdup_printf("%u more", count - most);

	if (count > most)
		add_sum(table, others, other_bytes);
	if (gpu->unlisted_bytes > 0)
		add_sum(table, "no listed process", gpu->unlisted_bytes);
}

/* With only one process on a GPU, the table would repeat other parts of the report. */
static bool is_shared(const struct snapshot *snapshot, u32 index)
{
	const struct gpu *gpu = &g_array_index(snapshot->gpus, struct gpu, index);
	u32 count = 0;

	array_for_each(const struct gpu_tenant, tenant, snapshot->gpu_tenants)
		count += tenant->gpu == index;
	return count > 1 || gpu->unlisted_bytes > MAX(gpu->total_bytes, 0) / NOTABLE_UNLISTED_PARTS;
}

void text_tenants(struct text_report *report)
{
	const struct snapshot *snapshot = report->snapshot;
	bool shows_all = snapshot->by_container || !report->options->is_short;
	g_autoptr(GArray) chosen = array_new(u32);

	for (u32 i = 0; i < snapshot->gpus->len; i++)
		if (shows_all || is_shared(snapshot, i))
			g_array_append_val(chosen, i);
	if (!chosen->len)
		return;
	struct text_table table = text_table_of(columns, COLUMN_COUNT);
	bool is_short = report->options->is_short;
	u32 shown = MIN(MIN(chosen->len, report->detail->list_items),
			is_short ? SHORT_GPUS : UINT32_MAX);

	for (u32 i = 0; i < shown; i++)
		add_rows(&table, snapshot, g_array_index(chosen, u32, i),
			 is_short ? SHORT_TENANTS : UINT32_MAX);
	text_table_write(&table, &report->screen);
	if (shown < chosen->len) {
		screen_styled(&report->screen, STYLE_DIM, "and %u more GPUs", chosen->len - shown);
		screen_end(&report->screen);
		report->marks |= MARK_FOLDED_ROWS;
	}
	text_gap(report);
}
