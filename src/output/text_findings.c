/* The text report's findings, with their holders. */
#include "base/text.h"
#include "model/censuses.h"
#include "output/display_names.h"
#include "output/text_sections.h"

#define MOST_HOLDERS 3
/* A short report shows at most this many findings that need no action, one line each. */
#define MOST_MILD_FINDINGS 3

static void write_item(struct screen *screen, const char *label, const char *text)
{
	if (!text)
		return;
	text_label(screen, label);
	screen_printf(screen, "%s", text);
	screen_wrap(screen, TEXT_COLUMN);
}

static bool is_alarming(const struct finding *finding)
{
	return finding->kind == FINDING_LEAK || finding->kind >= FINDING_OOM_FORECAST;
}

enum style screen_style_of(const struct finding *finding)
{
	if (is_alarming(finding))
		return STYLE_ALARM;
	return finding->kind == FINDING_PLATEAU || finding->kind == FINDING_PEAK ? STYLE_BOLD
										 : STYLE_CAUTION;
}

void text_verdict(struct screen *screen, const struct snapshot *snapshot,
		  const struct finding *finding)
{
	enum finding_kind kind = finding->kind;

	screen_styled(screen, screen_style_of(finding), "%s", finding_kind_names[kind]);
	screen_printf(screen, ": %s", finding->message ?: format_size(finding->bytes).text);
	if (finding->rank_summary)
		screen_printf(screen, " %s", finding->rank_summary);
	if (finding->ended && kind <= FINDING_GROWTH)
		screen_styled(screen, STYLE_DIM, " Its process %s.",
			      describe_ending(snapshot, finding));
}

static void write_place(struct text_report *report, const struct finding *finding)
{
	const struct frame *lead = finding->stack ? finding->stack->lead : NULL;
	const struct snapshot *snapshot = report->snapshot;
	struct screen *screen = &report->screen;

	if (lead) {
		text_label(screen, "at");
		screen_style(screen, STYLE_PLACE);
		describe_frame(screen->line, lead, report->options);
		screen_style(screen, STYLE_PLAIN);
		report->marks |= lead->inferred ? MARK_INFERRED : 0;
	}
	if (finding->pid && (snapshot->processes->len != 1 || snapshot->by_container)) {
		if (lead)
			screen_printf(screen, ", of ");
		else
			text_label(screen, "in");
		describe_process(screen->line, snapshot, finding->pid);
		if (snapshot->by_container && finding->cgroup) {
			screen_printf(screen, " in ");
			describe_cgroup(screen->line, snapshot, finding->cgroup);
		}
	}
	if (screen->line->len)
		screen_wrap(screen, TEXT_COLUMN);
	text_quote(report, lead, TEXT_COLUMN);
	if (lead && report->options->verbose)
		report->marks |= text_frames(screen, finding->stack, TEXT_COLUMN + 2);
}

static void write_top_rows(struct text_report *report, const struct finding *finding)
{
	struct screen *screen = &report->screen;

	for (u32 i = 0; i < finding->top_row_count; i++) {
		const struct row *row = &finding->top_rows[i];

		text_label(screen, i ? "" : "held");
		screen_printf(screen, "%c%8s  %-6s  ", row->estimated ? '~' : ' ',
			      format_size(row->bytes).text, layer_names[row->layer]);
		screen_style(screen, STYLE_PLACE);
		if (row->stack->lead)
			describe_frame(screen->line, row->stack->lead, report->options);
		else
			screen_printf(screen, "[no stack]");
		screen_end(screen);
	}
}

static void write_length(struct screen *screen, const struct holder *holder)
{
	double rate = holder->growth_items_per_s;

	if (holder->items && rate > 0)
		screen_styled(screen, STYLE_DIM,
			      " It has %" PRId64 " items, and gains %.*f each second.",
			      holder->items,
			      rate >= 100 ? 0
			      : rate >= 1 ? 1
					  : 3,
			      rate);
}

static void write_holder(struct text_report *report, const char *label, const struct holder *holder)
{
	static const char *const routes[ROUTE_COUNT] = {
		"", " through views", " through an autograd graph", " through exceptions' frames"};
	const struct census *census = censuses_find(report->snapshot, holder->pid);
	const struct process *process = snapshot_process(report->snapshot, holder->pid);
	struct screen *screen = &report->screen;

	text_label(screen, label);
	screen_styled(screen, STYLE_BOLD, "`%s`", holder->name);
	screen_printf(screen, " (%s%s%s) ", holder->type, holder->item_types ? " of " : "",
		      holder->item_types ?: "");
	if (holder->keeps_ray_objects) {
		screen_printf(screen, "keeps objects in " RAY_STORE_NAME ".");
		write_length(screen, holder);
	} else if (holder->retained_bytes == UNKNOWN) {
		screen_printf(screen, "gained %" PRId64 " item%s while this grew %s",
			      holder->gained_items, holder->gained_items == 1 ? "" : "s",
			      format_size(holder->gained_bytes).text);
		screen_styled(screen, STYLE_DIM, " (a correlation, not proof).");
		write_length(screen, holder);
	} else {
		s64 kept_bytes = holder->retained_bytes + holder->retained_device_bytes;
		double rate = holder->growth_bytes_per_s + holder->device_growth_bytes_per_s;

		if (rate > 0)
			screen_printf(screen, "gains %s", format_rate(rate).text);
		else
			screen_printf(screen, "holds what this line has lately allocated");
		screen_printf(screen, "%s", routes[holder->route]);
		screen_printf(screen, ".");
		if (kept_bytes && census)
			screen_printf(
				screen,
				" Emptying it would have freed %s at the last census, %s ago.",
				format_size(kept_bytes).text,
				format_duration(
					MAX(report->snapshot->elapsed_s - census->elapsed_s, 0))
					.text);
		else if (kept_bytes)
			screen_printf(screen, " Emptying it would have freed %s.",
				      format_size(kept_bytes).text);
		if (!process || !process->on_standby)
			write_length(screen, holder);
	}
	screen_wrap(screen, TEXT_COLUMN);
}

static void write_own_holder(struct text_report *report, const struct finding *finding)
{
	array_for_each(const struct holder, holder, report->snapshot->holders)
		if (holder->pid == finding->pid && g_str_equal(holder->name, finding->holder))
			write_holder(report, "holder", holder);
	if (!finding->kept_at.file)
		return;
	text_label(&report->screen, "kept");
	text_statement(&report->screen, &finding->kept_at, TEXT_COLUMN);
}

/*
 * Lists the growing containers that no census has measured yet. All that is known of them is that
 * they grow at the same time as the memory.
 */
static void write_suspects(struct text_report *report, pid_t pid)
{
	u32 shown = 0, most = report->detail->callers ? MOST_HOLDERS : 1;

	array_for_each(const struct holder, holder, report->snapshot->holders)
		if (holder->pid == pid && holder->retained_bytes == UNKNOWN && shown < most)
			write_holder(report, shown++ ? "or" : "holder", holder);
}

static void write_owners(struct text_report *report, const struct finding *finding)
{
	g_auto(OwnerListing) listing = censuses_list_for(report->snapshot, finding);
	struct screen *screen = &report->screen;

	for (u32 i = 0; i < MIN(listing.owners->len, report->detail->rows); i++) {
		const struct census_owner *owner = listing.owners->pdata[i];

		text_label(screen, i ? "" : "owners");
		screen_printf(screen, "%9s  ",
			      format_size(finding->kind == FINDING_GPU_OOM ? owner->device_bytes
									   : owner->host_bytes)
				      .text);
		text_owner(screen, owner);
		screen_end(screen);
	}
}

/*
 * Whether to list the process's growing containers under this finding. They are listed once, under
 * the process's first finding about growth.
 */
static bool takes_holders(const GArray *findings, const struct finding *finding)
{
	array_for_each(const struct finding, other, findings)
		if (other->pid == finding->pid && other->kind <= FINDING_PLATEAU)
			return other == finding;
	return false;
}

void text_finding(struct text_report *report, const struct finding *finding)
{
	const struct peak *peak = peak_of_finding(report->snapshot, finding);
	struct screen *screen = &report->screen;

	text_verdict(screen, report->snapshot, finding);
	screen_wrap(screen, 2);
	write_place(report, finding);
	if (!peak || !peak->is_traced)
		write_top_rows(report, finding);
	if (peak)
		text_peak_details(report, peak);
	write_owners(report, finding);
	if (finding->holder)
		write_own_holder(report, finding);
	else if (finding->kind <= FINDING_PLATEAU &&
		 takes_holders(report->snapshot->findings, finding))
		write_suspects(report, finding->pid);
	if (finding->cause && finding->kind != FINDING_OOM_FORECAST && !report->options->lines &&
	    !report->options->is_short)
		write_item(screen, "cause", cause_names[finding->cause]);
	write_item(screen, "why", finding->evidence);
	write_item(screen, "next", finding->advice);
}

bool text_is_all_clear(const struct snapshot *snapshot)
{
	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding->kind > FINDING_NEAR_LIMIT || finding->kind == FINDING_LEAK ||
		    finding->kind == FINDING_GROWTH ||
		    (finding->kind == FINDING_GPU_CACHE && finding->growth_bytes_per_s > 0))
			return false;
	return true;
}

void text_all_clear(struct screen *screen, const struct snapshot *snapshot)
{
	if (!snapshot->processes->len && !snapshot->findings->len) {
		screen_styled(screen, STYLE_BOLD, "nothing to watch");
		screen_printf(screen, ": the target has no process now.");
	} else if (snapshot->still_watching) {
		screen_styled(screen, STYLE_BOLD, "still watching");
		screen_printf(screen, ": too little history yet to tell a leak from warm-up.");
	} else {
		screen_styled(screen, STYLE_GOOD, "no leak found");
		screen_printf(screen, " in %s of watching.",
			      format_duration(snapshot->elapsed_s).text);
	}
}

void text_ending(struct screen *screen, const struct snapshot *snapshot,
		 const struct finding *finding)
{
	screen_styled(screen, STYLE_GOOD, "ended");
	screen_printf(screen, ": the %s finding", finding_kind_names[finding->kind]);
	if (finding->pid)
		describe_process(g_string_append(screen->line, " of "), snapshot, finding->pid);
	screen_printf(screen, " no longer applies. It was \"%s\"", finding->message);
	screen_wrap(screen, 2);
}

static void write_past_findings(struct text_report *report)
{
	g_autoptr(GArray) past = series_past_findings(report->series);
	struct screen *screen = &report->screen;
	u32 shown = MIN(past->len, report->detail->list_items);

	for (u32 i = 0; i < shown; i++) {
		const struct past_finding *item = &g_array_index(past, struct past_finding, i);

		screen_styled(screen, STYLE_DIM, "earlier, from %s to %s, ",
			      format_duration(item->from_s).text, format_duration(item->to_s).text);
		text_verdict(screen, report->snapshot, item->finding);
		if (item->finding->holder)
			screen_printf(screen, " Its holder was `%s`.", item->finding->holder);
		screen_wrap(screen, 2);
	}
	if (shown < past->len) {
		screen_styled(screen, STYLE_DIM, "and %u more earlier findings", past->len - shown);
		screen_end(screen);
	}
}

static void write_listed_findings(struct text_report *report)
{
	const GArray *findings = report->snapshot->findings;
	const struct detail *detail = report->detail;
	struct screen *screen = &report->screen;
	u32 index = 0, mild_count = 0;

	array_for_each(const struct finding, finding, findings) {
		/* A stable GPU cache needs no action, but it may be why a GPU looks full. */
		bool is_mild = report->options->is_short && !finding_needs_action(finding) &&
			       finding->kind != FINDING_GPU_CACHE;

		if ((is_mild && mild_count++ >= MOST_MILD_FINDINGS) ||
		    (report->explained && g_ptr_array_find(report->explained, finding, NULL)))
			continue;
		if (index < detail->findings && !is_mild && !report->explained) {
			if (index && !report->options->lines)
				text_gap(report);
			text_finding(report, finding);
		} else if (index < detail->findings ||
			   index - detail->findings < detail->list_items) {
			text_verdict(screen, report->snapshot, finding);
			if (index < detail->findings)
				screen_wrap(screen, 2);
			else
				screen_end(screen);
			report->marks |= MARK_FOLDED_ROWS;
		} else {
			screen_styled(screen, STYLE_DIM, "and %u more; --top shows every finding",
				      findings->len - index);
			screen_end(screen);
			break;
		}
		index++;
	}
}

static bool needs_action(const struct snapshot *snapshot)
{
	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding_needs_action(finding))
			return true;
	return false;
}

static void write_all_clear(struct text_report *report)
{
	text_all_clear(&report->screen, report->snapshot);
	screen_wrap(&report->screen, 2);
}

static bool had_alarm(const struct text_report *report)
{
	g_autoptr(GArray) past = series_past_findings(report->series);

	return past->len && is_alarming(g_array_index(past, struct past_finding, 0).finding);
}

void text_findings(struct text_report *report)
{
	bool is_clear = text_is_all_clear(report->snapshot) &&
			!(report->options->whole_run && had_alarm(report));
	/* If nothing needs action, the "no leak found" line is the answer and comes first. */
	bool leads = is_clear && !needs_action(report->snapshot);

	if (leads)
		write_all_clear(report);
	write_listed_findings(report);
	if (report->options->whole_run)
		write_past_findings(report);
	if (is_clear && !leads)
		write_all_clear(report);
}
