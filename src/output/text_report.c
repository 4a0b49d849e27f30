/* Puts the text report together: its heading, the account, its parts and its footer. */
#include <stdlib.h>

#include "base/text.h"
#include "model/driver_users.h"
#include "output/describe.h"
#include "output/output.h"
#include "output/text_parts.h"

#define ANY UINT32_MAX

/* From the fullest to the tersest. */
static const struct detail details[] = {
	{ANY, ANY, ANY, .callers = true, .headings = true, .spaced = true},
	{5, 3, 12, .callers = true, .headings = true, .spaced = true},
	{3, 2, 8, .callers = true, .headings = true, .spaced = true},
	{3, 1, 6, .callers = true, .headings = true, .spaced = true},
	{3, 1, 5, .headings = true, .spaced = true},
	{3, 1, 4, .spaced = true},
	{2, 1, 3, .spaced = true},
	{1, 1, 3, .spaced = true},
	{1, 1, 2, .spaced = false},
	{1, 1, 1, .spaced = false},
};

static const struct detail folded = {3, 5, 20, .callers = true, .headings = true, .spaced = true};

struct part {
	s64 bytes;
	const char *name;
};

/* Each different value of one string of the processes, after a comma. */
static void write_distinct(struct text_report *report, size_t offset, const char *prefix)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

	array_for_each(const struct process, process, report->snapshot->processes) {
		const char *value = G_STRUCT_MEMBER(const char *, process, offset);

		if (value && g_hash_table_add(seen, (void *)value))
			screen_printf(&report->screen, "%s%s",
				      g_hash_table_size(seen) > 1 ? "/" : prefix, value);
	}
}

static void write_title(struct text_report *report)
{
	const struct snapshot *snapshot = report->snapshot;
	struct screen *screen = &report->screen;
	u32 count = snapshot->processes->len;

	screen_style(screen, STYLE_BOLD);
	screen_printf(screen, "[");
	describe_time(screen->line, snapshot->unix_time_ms);
	screen_printf(screen, "] ");
	if (snapshot->merged_count) {
		screen_printf(screen, "%u processes in %u recordings", count,
			      snapshot->merged_count);
	} else if (snapshot->by_container || !count) {
		screen_printf(screen, "%u process%s", count, count == 1 ? "" : "es");
	} else {
		describe_process(screen->line, snapshot,
				 g_array_index(snapshot->processes, struct process, 0).pid);
		if (count > 1)
			screen_printf(screen, " and %u more", count - 1);
	}
	screen_style(screen, STYLE_PLAIN);
	screen_printf(screen, snapshot->is_census ? ", a census that took %s" : ", %s since attach",
		      format_duration(snapshot->elapsed_s).text);
	screen_end(screen);
}

static int largest_first(const void *left, const void *right)
{
	return COMPARE(ABS(((const struct part *)right)->bytes),
		       ABS(((const struct part *)left)->bytes));
}

static void write_account(struct text_report *report)
{
	const struct account *account = &report->snapshot->account;
	struct screen *screen = &report->screen;
	struct part parts[] = {
		{account->live_heap_bytes, "live heap"},
		{account->freed_resident_bytes, memory_kind_phrases[MEMORY_HEAP_FREED]},
		{account->python_arena_bytes, memory_kind_phrases[MEMORY_PYTHON_ARENA]},
		{account->own_mapping_bytes, memory_kind_phrases[MEMORY_OWN_MAPPING]},
		{account->copy_on_write_bytes, memory_kind_phrases[MEMORY_COPY_ON_WRITE]},
		{account->shared_bytes, memory_kind_phrases[MEMORY_SHARED]},
	};

	if (!account->known)
		return;
	qsort(parts, G_N_ELEMENTS(parts), sizeof(parts[0]), largest_first);
	screen_printf(screen, "Host memory ");
	screen_styled(screen, STYLE_BOLD, "%s %s", account->growth_bytes < 0 ? "shrank" : "grew",
		      format_size(ABS(account->growth_bytes)).text);
	screen_printf(screen, ": ");
	for (size_t i = 0; i < G_N_ELEMENTS(parts) && parts[i].bytes; i++)
		screen_printf(screen, "%s %s, ", format_size(parts[i].bytes).text, parts[i].name);
	screen_printf(screen, "%s unexplained.", format_size(account->unexplained_bytes).text);
	screen_style(screen, STYLE_DIM);
	screen_printf(screen, " Before attach %s; committed %s",
		      format_size(account->before_attach_bytes).text,
		      format_size(account->committed_bytes).text);
	if (account->file_cache_bytes)
		screen_printf(screen, "; reclaimable file cache %s%s",
			      account->file_cache_bytes > 0 ? "+" : "",
			      format_size(account->file_cache_bytes).text);
	screen_printf(screen, ".");
	screen_wrap(screen, 2);
}

static void write_driver_users(struct text_report *report, const struct gpu_account *account)
{
	g_autoptr(GArray) users = driver_users_of(report->snapshot, account);
	u32 count = MIN(users->len, report->detail->rows);

	for (u32 i = 0; i < count; i++) {
		const struct driver_user *user = &g_array_index(users, struct driver_user, i);

		screen_printf(&report->screen, "%s%s for %s%s", i ? ", " : " The driver holds ",
			      format_size(user->bytes).text, user->library,
			      i + 1 == count ? "." : "");
	}
}

static void write_gpu_account(struct text_report *report, const struct gpu_account *account)
{
	struct screen *screen = &report->screen;
	const struct part parts[] = {
		{account->tensor_bytes, "live tensors"},
		{account->cached_bytes, "cached by the framework"},
		{account->driver_bytes, account->tensor_bytes == UNKNOWN
						? "from the driver"
						: "from the driver outside it"},
		{account->rest_bytes, report->snapshot->is_census || report->snapshot->no_probes
					      ? "context and other driver memory"
					      : "context or from before attach"},
	};
	const char *joint = account->nvml_bytes == UNKNOWN ? "" : " = ";

	screen_printf(screen, "Memory on ");
	describe_device(screen->line, account->device);
	if (report->snapshot->processes->len > 1)
		describe_process(g_string_append(screen->line, " of "), report->snapshot,
				 account->pid);
	screen_printf(screen, ": ");
	if (account->nvml_bytes != UNKNOWN)
		screen_styled(screen, STYLE_BOLD, "%s", format_size(account->nvml_bytes).text);
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		if (parts[i].bytes == UNKNOWN)
			continue;
		screen_printf(screen, "%s%s %s", joint, format_size(parts[i].bytes).text,
			      parts[i].name);
		joint = " + ";
	}
	if (account->unmapped_bytes > 0)
		screen_printf(screen, " - %s unmapped without the framework knowing",
			      format_size(account->unmapped_bytes).text);
	screen_printf(screen, ".");
	write_driver_users(report, account);
	if (account->device_total_bytes != UNKNOWN && account->device_used_bytes != UNKNOWN)
		screen_styled(screen, STYLE_DIM, " The device has %s of %s in use.",
			      format_size(account->device_used_bytes).text,
			      format_size(account->device_total_bytes).text);
	screen_wrap(screen, 2);
}

static void write_gpu_accounts(struct text_report *report)
{
	const GArray *accounts = report->snapshot->gpu_accounts;
	u32 shown = MIN(accounts->len, report->detail->list_items);

	for (u32 i = 0; i < shown; i++) {
		write_gpu_account(report, &g_array_index(accounts, struct gpu_account, i));
		text_peak(report, &g_array_index(accounts, struct gpu_account, i));
	}
	if (shown < accounts->len) {
		screen_styled(&report->screen, STYLE_DIM, "and %u more on GPUs",
			      accounts->len - shown);
		screen_end(&report->screen);
		report->marks |= MARK_FOLDED_ROWS;
	}
}

static void write_accuracy(struct text_report *report)
{
	const struct accuracy *accuracy = &report->snapshot->accuracy;
	struct screen *screen = &report->screen;
	double gap_s = 0;

	array_for_each(const struct process, process, report->snapshot->processes)
		gap_s = MAX(gap_s, process->attach_gap_s);
	screen_style(screen, STYLE_DIM);
	if (report->snapshot->no_probes)
		screen_printf(screen, "No probes");
	else
		screen_printf(screen, "Mode %s, overhead about %.1f%%", mode_names[accuracy->mode],
			      accuracy->overhead_pct);
	if (accuracy->neighbour_overhead_pct >= 0.5)
		screen_printf(screen, " (others up to %.1f%%)", accuracy->neighbour_overhead_pct);
	if (accuracy->own_cpu_pct > 0)
		screen_printf(screen, ", our CPU %.1f%% of a core", accuracy->own_cpu_pct);
	write_distinct(report, offsetof(struct process, allocator), ", allocator ");
	write_distinct(report, offsetof(struct process, python), ", Python ");
	screen_printf(screen, ", ");
	screen_style(screen, accuracy->lost_events ? STYLE_CAUTION : STYLE_DIM);
	screen_printf(screen, "%" PRIu64 " events lost", accuracy->lost_events);
	screen_style(screen, STYLE_DIM);
	if (accuracy->truncated_stacks)
		screen_printf(screen, ", %" PRIu64 " of %" PRIu64 " stacks truncated",
			      accuracy->truncated_stacks,
			      MAX(accuracy->stacks, accuracy->truncated_stacks));
	if (gap_s >= 0.001)
		screen_printf(screen, ", new processes ran up to %s before their probes",
			      format_duration(gap_s).text);
	screen_printf(screen, ".");
}

static void write_legend(struct text_report *report)
{
	static const struct {
		enum mark mark;
		const char *text;
	} legend[] = {
		{MARK_ESTIMATED, "Sizes with ~ are estimates."},
		{MARK_WINDOWED, "Windowed rows outlived a short look, and may be freed by now."},
		{MARK_INFERRED, "Inferred frames are borrowed from another thread."},
		{MARK_FOLDED_ROWS, "--top shows more rows."},
		{MARK_FOLDED_FRAMES, "--verbose shows all frames."},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(legend); i++)
		if (report->marks & legend[i].mark)
			screen_printf(&report->screen, " %s", legend[i].text);
	screen_wrap(&report->screen, 2);
}

static void write_notes(struct text_report *report)
{
	const GPtrArray *notes = report->snapshot->notes;
	struct screen *screen = &report->screen;
	u32 shown = MIN(notes->len, report->detail->list_items);

	for (u32 i = 0; i < shown; i++) {
		screen_styled(screen, STYLE_CAUTION, "note");
		screen_printf(screen, ": %s", (const char *)notes->pdata[i]);
		if (i + 1 == shown && shown < notes->len)
			screen_printf(screen, " (--verbose shows %u more)", notes->len - shown);
		screen_wrap(screen, 2);
	}
}

static void write_report(struct text_report *report)
{
	write_title(report);
	if (!report->snapshot->is_census) {
		text_findings(report);
		text_gap(report);
	}
	text_containers(report);
	text_ranks(report);
	text_tenants(report);
	write_account(report);
	text_host_peaks(report);
	write_gpu_accounts(report);
	if (report->snapshot->is_census) {
		text_censuses(report);
		write_notes(report);
		return;
	}
	text_censuses(report);
	if (!report->snapshot->no_probes)
		text_layers(report);
	text_gap(report);
	write_notes(report);
	write_accuracy(report);
	write_legend(report);
	screen_end(&report->screen);
}

void output_text(GString *out, const GPtrArray *series, const struct view_options *options)
{
	const struct snapshot *snapshot = series->pdata[series->len - 1];
	struct view_options every_row = *options;

	every_row.top = 0;
	if (options->lines && options->by == BY_STACK)
		every_row.by = BY_USER_FRAMES;
	if (options->folds)
		every_row.by = BY_LINE;

	g_autoptr(GArray) groups = view_groups(snapshot, &every_row);
	g_autoptr(GPtrArray) history = text_history(series, groups, &every_row);
	size_t start = out->len;

	for (size_t i = 0; i < G_N_ELEMENTS(details); i++) {
		g_autoptr(GPtrArray) quoted = g_ptr_array_new();
		struct text_report report = {
			.screen = screen_of(g_string_truncate(out, start), options),
			.series = series,
			.snapshot = snapshot,
			.options = options,
			.detail = options->folds && !snapshot->is_census ? &folded : &details[i],
			.groups = groups,
			.history = history,
			.quoted = quoted,
		};

		write_report(&report);
		screen_clear(&report.screen);
		if (!options->lines || snapshot->is_census ||
		    report.screen.line_count < options->lines)
			break;
	}
}
