/*
 * The text report's memory peaks: what kinds of tensor they hold, their largest parts, and what
 * would make them smaller.
 */
#include <math.h>

#include "base/text.h"
#include "output/display_names.h"
#include "output/text_sections.h"

#define MOST_ITEMS 4

static const char *const role_phrases[TENSOR_ROLE_COUNT] = {
	"other tensors", "parameters",  "gradients", "optimizer state",
	"activations",   "temporaries", "KV cache",
};

static int largest_first(const void *left, const void *right, void *role_bytes)
{
	const s64 *bytes = role_bytes;

	return COMPARE(bytes[*(const int *)right], bytes[*(const int *)left]);
}

static void write_roles(struct screen *screen, const struct peak *peak)
{
	s64 bytes[TENSOR_ROLE_COUNT];
	s64 unknown_bytes = CLAMP(peak->unknown_bytes, 0, MAX(peak->role_bytes[TENSORS_OTHER], 0));
	int order[TENSOR_ROLE_COUNT];
	const char *joint = "";

	memcpy(bytes, peak->role_bytes, sizeof(bytes));
	bytes[TENSORS_OTHER] -= unknown_bytes;
	for (int role = 0; role < TENSOR_ROLE_COUNT; role++)
		order[role] = role;
	qsort_r(order, TENSOR_ROLE_COUNT, sizeof(*order), largest_first, bytes);
	for (int i = 0; i < TENSOR_ROLE_COUNT && bytes[order[i]] > 0; i++, joint = " + ")
		screen_printf(screen, "%s%s %s", joint, format_size(bytes[order[i]]).text,
			      role_phrases[order[i]]);
	if (unknown_bytes)
		screen_printf(screen, "%s%s of unknown role", joint,
			      format_size(unknown_bytes).text);
}

static u32 most_items(const struct text_report *report)
{
	return report->options->verbose ? UINT32_MAX : MIN(report->detail->rows, MOST_ITEMS);
}

static void write_line(struct text_report *report, const struct frame *frame)
{
	if (!frame)
		return;
	screen_style(&report->screen, STYLE_PLACE);
	describe_frame(report->screen.line, frame, report->options);
	screen_style(&report->screen, STYLE_PLAIN);
	report->marks |= frame->inferred ? MARK_INFERRED : 0;
}

static void write_modules(struct text_report *report, u32 peak)
{
	struct screen *screen = &report->screen;
	u32 count = 0;

	array_for_each(const struct peak_part, part, report->snapshot->peak_parts) {
		if (part->peak != peak || part->kind != PEAK_MODULE || count == most_items(report))
			continue;
		if (!count)
			text_label(screen, "module");
		screen_printf(screen, "%s%s `%s`", count++ ? ", " : "",
			      format_size(part->bytes).text, part->name ?: "");
	}
	if (count)
		screen_wrap(screen, TEXT_COLUMN);
}

static void write_tensors(struct text_report *report, u32 peak)
{
	struct screen *screen = &report->screen;
	u32 count = 0;

	array_for_each(const struct peak_part, part, report->snapshot->peak_parts) {
		if (part->peak != peak || part->kind != PEAK_TENSORS || count == most_items(report))
			continue;
		text_label(screen, count++ ? "" : "from");
		screen_printf(screen, "%9s  ", format_size(part->bytes).text);
		write_line(report, model_line(part->stack));
		const char *maker = part->operation ?: part->name;

		screen_styled(screen, STYLE_DIM, "  (%s, %" PRId64 " tensor%s%s%s)",
			      role_phrases[part->role], part->count, part->count == 1 ? "" : "s",
			      maker ? " of " : "", maker ?: "");
		screen_end(screen);
	}
}

static void write_remedies(struct text_report *report, u32 peak)
{
	struct screen *screen = &report->screen;
	u32 count = 0;

	array_for_each(const struct remedy, remedy, report->snapshot->remedies) {
		if (remedy->peak != peak || count == most_items(report))
			continue;
		g_autofree char *size =
			g_strconcat("~", format_size(remedy->saves_bytes).text, NULL);

		text_label(screen, count++ ? "" : "saves");
		screen_printf(screen, "%9s  %s%s", size, remedy->text,
			      remedy->stack ? " See " : "");
		write_line(report, remedy_line(remedy));
		screen_wrap(screen, TEXT_COLUMN + 11);
		report->marks |= MARK_ESTIMATED;
	}
}

static bool has_finding(const struct snapshot *snapshot, const struct peak *peak)
{
	array_for_each(const struct finding, finding, snapshot->findings)
		if (peak_of_finding(snapshot, finding) == peak)
			return true;
	return false;
}

void text_peak_details(struct text_report *report, const struct peak *peak)
{
	u32 index = peak_index(report->snapshot, peak);

	if (peak->is_failure) {
		text_label(&report->screen, "live");
		write_roles(&report->screen, peak);
		screen_wrap(&report->screen, TEXT_COLUMN);
	}
	if (report->detail->headings)
		write_modules(report, index);
	write_tensors(report, index);
	if (report->detail->spaced &&
	    (report->options->verbose || has_finding(report->snapshot, peak)))
		write_remedies(report, index);
}

void text_peak(struct text_report *report, const struct gpu_account *account)
{
	const struct peak *peak =
		peaks_find(report->snapshot, account->pid, account->device, false);
	struct screen *screen = &report->screen;

	/* Skip a peak known only from counters if a failed allocation gave a more detailed one. */
	if (!peak || peak->bytes <= 0 ||
	    (!peak->is_traced && peaks_find(report->snapshot, account->pid, account->device, true)))
		return;
	screen_printf(screen, "Its tensors peak at %s",
		      peak->is_traced || peak->bytes == peak->floor_bytes ? "" : "up to ");
	screen_styled(screen, STYLE_BOLD, "%s", format_size(peak->bytes).text);
	if (peak->unknown_bytes < peak->bytes) {
		screen_printf(screen, " = ");
		write_roles(screen, peak);
	}
	screen_printf(screen, ".");
	if (peak->room_bytes != UNKNOWN)
		screen_printf(screen, " That leaves %s", format_size(peak->room_bytes).text);
	if (peak->room_bytes != UNKNOWN && peak->batch_times > 1)
		screen_printf(
			screen, ", enough for %.*f times the batch", peak->batch_times < 10 ? 2 : 0,
			peak->batch_times < 10 ? peak->batch_times : floor(peak->batch_times));
	if (peak->room_bytes != UNKNOWN)
		screen_printf(screen, ".");
	if (!peak->is_traced && report->snapshot->no_probes && peak->bytes > peak->floor_bytes)
		screen_styled(screen, STYLE_DIM,
			      " Without probes, only tensors that outlive a step are sorted into "
			      "weights, gradients and optimizer state.");
	screen_wrap(screen, 2);
	if (report->detail->callers && !report->options->is_short &&
	    !has_finding(report->snapshot, peak))
		text_peak_details(report, peak);
}

void text_host_peaks(struct text_report *report)
{
	struct screen *screen = &report->screen;
	u32 count = 0;

	array_for_each(const struct peak, peak, report->snapshot->peaks) {
		if (!peak->on_host || count++ >= report->detail->list_items)
			continue;
		screen_printf(screen, "Tensors on the host");
		if (report->snapshot->processes->len > 1)
			describe_process(g_string_append(screen->line, " of "), report->snapshot,
					 peak->pid);
		screen_printf(screen, " peak at ");
		screen_styled(screen, STYLE_BOLD, "~%s", format_size(peak->bytes).text);
		screen_printf(screen, " = ");
		write_roles(screen, peak);
		screen_printf(screen, ".");
		if (peak->unknown_bytes == UNKNOWN)
			screen_styled(screen, STYLE_DIM,
				      " A model that was loaded before attach is left out until a "
				      "census has counted it.");
		screen_wrap(screen, 2);
		report->marks |= MARK_ESTIMATED;
		if (report->detail->callers && !report->options->is_short)
			text_peak_details(report, peak);
	}
}
