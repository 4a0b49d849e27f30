/* The text report's censuses: each process's owners, and where its threads are waiting. */
#include "base/text.h"
#include "model/censuses.h"
#include "model/device.h"
#include "output/display_names.h"
#include "output/text_sections.h"

#define SIZE_COLUMNS 10
/*
 * In a live report the findings matter more than a census, so only a few owners are shown, and only
 * for the largest processes.
 */
#define LIVE_OWNERS 5
#define LIVE_CENSUSES 3
#define FIRST_REPORTS_S 15
#define THREADS_SHOWN 12
#define HEADING_COLUMNS 9
/*
 * An owner's reference paths, and the statements that would free it, are shown if it holds at least
 * 1/RELEASE_PARTS of its process's memory.
 */
#define RELEASE_PARTS 10

static void write_sizes(struct screen *screen, s64 host_bytes, s64 device_bytes, bool has_gpu)
{
	screen_printf(screen, "%*s", SIZE_COLUMNS,
		      host_bytes > 0 ? format_size(host_bytes).text : "");
	if (has_gpu)
		screen_printf(screen, "%*s", SIZE_COLUMNS,
			      device_bytes > 0 ? format_size(device_bytes).text : "");
	screen_printf(screen, "  ");
}

void text_owner(struct screen *screen, const struct census_owner *owner)
{
	if (owner->kind == OWNER_VARIABLE)
		screen_styled(screen, STYLE_BOLD, "`%s`", owner->name);
	else
		screen_printf(screen, "%s: %s", owner_kind_names[owner->kind], owner->name);
	if (owner->kind == OWNER_VARIABLE && owner->type)
		screen_printf(screen, " (%s", owner->type);
	if (owner->kind == OWNER_VARIABLE && owner->type && owner->items != UNKNOWN)
		screen_printf(screen, " of %" PRId64, owner->items);
	if (owner->kind == OWNER_VARIABLE && owner->type)
		screen_printf(screen, ")");
	if (owner->contents)
		screen_printf(screen, ": %s", owner->contents);
	if (owner->estimated)
		screen_styled(screen, STYLE_DIM, " (an estimate, give or take %s)",
			      format_size(owner->error_bytes).text);
}

static void write_sharing(struct screen *screen, const struct census_owner *owner)
{
	g_auto(GStrv) names = g_strsplit(owner->shared_with, LIST_SEPARATOR, -1);
	g_autofree char *joined = g_strjoinv("`, `", names);

	screen_styled(screen, STYLE_DIM, ". Shared with `%s`", joined);
	if (owner->retained_bytes != UNKNOWN)
		screen_styled(
			screen, STYLE_DIM, ", so deleting it frees %s",
			format_size(owner->retained_bytes + owner->retained_device_bytes).text);
}

static void write_list(struct screen *screen, const char *heading, const char *list, u32 indent)
{
	g_auto(GStrv) lines = g_strsplit(list, LIST_SEPARATOR, -1);

	for (char **line = lines; *line; line++) {
		screen_styled(screen, STYLE_DIM, "%*s%-*s", indent, "", HEADING_COLUMNS,
			      line == lines ? heading : "");
		screen_printf(screen, "%s", *line);
		screen_end(screen);
	}
}

/* Nothing is shown if one `del` of the user's own variable frees the owner. */
static void write_release(struct screen *screen, const struct census_owner *owner, u32 indent)
{
	bool has_several_paths = owner->paths && strstr(owner->paths, LIST_SEPARATOR);

	if (has_several_paths)
		write_list(screen, "kept by", owner->paths, indent);
	if (owner->release &&
	    (has_several_paths || !owner->is_user || strstr(owner->release, "gc.unfreeze()")))
		write_list(screen, "to free", owner->release, indent);
}

static void write_heading(struct text_report *report, const struct census *census)
{
	struct screen *screen = &report->screen;

	screen_style(screen, STYLE_BOLD);
	describe_process(screen->line, report->snapshot, census->pid);
	screen_printf(screen, " %s %s",
		      censuses_process_lives(report->snapshot, census) ? "holds" : "held",
		      format_size(census->host_bytes).text);
	if (census->device_bytes)
		screen_printf(screen, " on the host, and %s on GPUs through its framework",
			      format_size(census->device_bytes).text);
	screen_style(screen, STYLE_DIM);
	if (!report->snapshot->is_census)
		screen_printf(
			screen, ", as counted %s ago",
			format_duration(MAX(report->snapshot->elapsed_s - census->elapsed_s, 0))
				.text);
	screen_printf(screen, "%s:", census->partial ? " (partial)" : "");
	screen_wrap(screen, 2);
	if (census->device_bytes) {
		screen_styled(screen, STYLE_DIM, "%*s%*s", SIZE_COLUMNS, "host", SIZE_COLUMNS,
			      "GPU");
		screen_end(screen);
	}
}

static void write_owners(struct text_report *report, const struct census *census, u32 top)
{
	g_auto(OwnerListing) listing = censuses_list(report->snapshot, census, top, false);
	struct screen *screen = &report->screen;
	bool has_gpu = census->device_bytes;

	pointers_for_each(const struct census_owner, owner, listing.owners) {
		write_sizes(screen, owner->host_bytes, owner->device_bytes, has_gpu);
		text_owner(screen, owner);
		if (owner->device != UNKNOWN && report->snapshot->gpu_accounts->len > 1)
			screen_printf(screen, ", on %s", device_name(owner->device).text);
		if (owner->shared_with && owner->is_user)
			write_sharing(screen, owner);
		screen_wrap(screen, SIZE_COLUMNS * (1 + has_gpu) + 4);
		if (report->snapshot->is_census &&
		    (report->options->verbose ||
		     owner->host_bytes + owner->device_bytes >=
			     (census->host_bytes + census->device_bytes) / RELEASE_PARTS))
			write_release(screen, owner, SIZE_COLUMNS * (1 + has_gpu) + 4);
	}
	screen_style(screen, STYLE_DIM);
	write_sizes(screen, listing.other_bytes, listing.other_device_bytes, has_gpu);
	screen_printf(screen, "smaller owners");
	screen_end(screen);
	screen_style(screen, STYLE_DIM);
	write_sizes(screen, MAX(census->unexplained_bytes, 1), census->unexplained_device_bytes,
		    has_gpu);
	screen_printf(screen, "unexplained");
	screen_end(screen);
}

void text_statement(struct screen *screen, const struct statement *at, u32 indent)
{
	screen_style(screen, STYLE_PLACE);
	describe_frame(screen->line,
		       &(struct frame){.kind = FRAME_PYTHON,
				       .function = at->function,
				       .file = at->file,
				       .line = at->line},
		       screen->options);
	screen_wrap(screen, indent);
	text_source(screen, &(struct frame){.source = at->source}, indent);
}

/* A thread outside the user's code, or in an event loop, is not stuck but waiting for work. */
static bool may_be_stuck(const struct text_report *report, const struct census_thread *thread)
{
	const struct process *process = snapshot_process(report->snapshot, thread->pid);

	if (!process || !process->python)
		return true;
	if (report->options->verbose)
		return thread->at.file;
	return thread->inside ? !g_str_has_prefix(thread->inside, "select (selectors.py")
			      : thread->at.file && (thread->at.source ||
						    !strstr(thread->at.file, "/lib/python"));
}

static bool has_threads(const struct text_report *report, const struct census *census)
{
	array_for_each(const struct census_thread, thread, report->snapshot->threads)
		if (thread->pid == census->pid && may_be_stuck(report, thread))
			return true;
	return false;
}

static void write_threads(struct text_report *report, const struct census *census)
{
	struct screen *screen = &report->screen;
	u32 count = 0;

	if (census->still_s > 0)
		screen_printf(screen, "No thread ran during the %s observed. These may be stuck:",
			      format_duration(census->still_s).text);
	else
		screen_printf(screen,
			      "Some thread ran, but the Python threads stayed at the same lines:");
	screen_end(screen);
	array_for_each(const struct census_thread, thread, report->snapshot->threads) {
		if (thread->pid != census->pid || !may_be_stuck(report, thread) ||
		    count++ >= THREADS_SHOWN)
			continue;
		screen_printf(screen, "  %s", thread->name ?: "a thread");
		if (thread->tid)
			screen_printf(screen, " (%d)", thread->tid);
		if (thread->inside || thread->waits_in)
			screen_printf(screen, " waits in %s", thread->inside ?: thread->waits_in);
		if (!thread->at.file) {
			screen_end(screen);
			continue;
		}
		screen_printf(screen, " at ");
		text_statement(screen, &thread->at, 4);
	}
}

void text_censuses(struct text_report *report)
{
	const struct snapshot *snapshot = report->snapshot;
	u32 top = report->options->top, shown = 0;
	bool is_asked_for = snapshot->is_census || report->options->shows_every_census;

	if (!is_asked_for && top)
		top = MIN(MIN(top, report->options->verbose ? top : LIVE_OWNERS),
			  report->detail->rows);
	array_for_each(const struct census, census, snapshot->censuses) {
		if (!is_asked_for &&
		    (!census->is_large || !report->detail->spaced ||
		     (snapshot->elapsed_s > FIRST_REPORTS_S && snapshot->findings->len) ||
		     shown++ >= MIN(LIVE_CENSUSES, report->detail->findings)))
			continue;
		text_gap(report);
		write_heading(report, census);
		write_owners(report, census, top);
		if (has_threads(report, census) && report->detail->callers &&
		    census == (const void *)snapshot->censuses->data) {
			text_gap(report);
			write_threads(report, census);
		}
	}
}
