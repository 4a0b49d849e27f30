/* The parts of a text report. */
#pragma once

#include "model/report_history.h"
#include "output/text_line_writer.h"

/* How much detail a report has. A terminal gets the most detailed level that fits. */
struct detail {
	u32 rows;       /* the most table rows per layer */
	u32 findings;   /* how many are shown in full; the next ones get a line each */
	u32 list_items; /* the most containers, GPU totals, one-line findings or notes */
	bool callers;   /* whether callers are shown under each row */
	bool headings;  /* a heading for each layer, instead of its name on each row */
	bool spaced;    /* a blank line between the parts */
};

struct text_report {
	struct screen screen;
	const GPtrArray *series;
	const struct snapshot *snapshot; /* the latest report of `series` */
	const struct view_options *options;
	const struct detail *detail;
	GArray *groups;     /* struct view_group: all groups, regardless of --top */
	GPtrArray *history; /* see text_history() */
	GPtrArray *quoted;  /* the source lines quoted so far */
	bool names_pids;
	/*
	 * In a log: the findings that this report has shown in full. Earlier reports have shown the
	 * others.
	 */
	GPtrArray *explained;
	u32 marks; /* enum mark: what the legend must explain */
};

enum mark {
	MARK_ESTIMATED = 1 << 0,
	MARK_WINDOWED = 1 << 1,
	MARK_INFERRED = 1 << 2,
	MARK_FOLDED_FRAMES = 1 << 3,
	MARK_FOLDED_ROWS = 1 << 4,
};

/* Starts a report at the given level of detail. Free it with text_report_clear(). */
struct text_report text_report_of(GString *out, const GPtrArray *series,
				  const struct view_options *options, const struct detail *detail);
void text_report_clear(struct text_report *report);
extern const struct detail text_pipe_detail;

/* A blank line, where there is room for one. */
static inline void text_gap(struct text_report *report)
{
	if (report->detail->spaced)
		screen_end(&report->screen);
}

/* The column at which the text starts after a label such as "holder". */
#define TEXT_COLUMN 9

static inline void text_label(struct screen *screen, const char *label)
{
	screen_styled(screen, STYLE_DIM, "  %s", label);
	screen_pad(screen, TEXT_COLUMN);
}

/* Writes the tensor peak of one process on one GPU, if there is one. */
void text_peak(struct text_report *report, const struct gpu_account *account);
void text_host_peaks(struct text_report *report);
/* Writes a peak's largest parts and the ways to reduce it, as labelled lines. */
void text_peak_details(struct text_report *report, const struct peak *peak);
void text_containers(struct text_report *report);
void text_ranks(struct text_report *report);
void text_tenants(struct text_report *report);
/* Writes the total memory on the host and on each GPU. */
void text_totals(struct text_report *report);
void text_accuracy(struct text_report *report);
/* Explains the marks that were used, and ends the line. */
void text_legend(struct text_report *report);
void text_note(struct screen *screen, const char *note);
/* "[2026-12-25 10:00:05] python (pid 812), 60 s since attach". */
void text_title(struct text_report *report);
/* Writes the tables, totals and top lines that follow the findings in a short report. */
void text_overview(struct text_report *report);
/* Writes the source lines that hold the most memory across all layers, counting each byte once. */
void text_ranking(struct text_report *report);
void text_finding(struct text_report *report, const struct finding *finding);
/* Whether none of the findings contradicts "no leak found". */
bool text_is_all_clear(const struct snapshot *snapshot);
/* "no leak found in 60 s of watching.", without ending the line. */
void text_all_clear(struct screen *screen, const struct snapshot *snapshot);
/* Writes a line saying that an earlier finding no longer applies. */
void text_ending(struct screen *screen, const struct snapshot *snapshot,
		 const struct finding *finding);
void text_findings(struct text_report *report);
void text_censuses(struct text_report *report);
void text_layers(struct text_report *report);
/* The sparkline of each of the top groups, by index; empty in a pipe. */
GPtrArray *text_history(const GPtrArray *series, const GArray *groups,
			const struct view_options *options);
#define SPARKLINE_CELLS 8

/* "leak: ...", without ending the line. */
void text_verdict(struct screen *screen, const struct snapshot *snapshot,
		  const struct finding *finding);
/* The source text of a frame, if it has any, on a line of its own. */
void text_source(struct screen *screen, const struct frame *frame, u32 indent);
/* Like text_source(), but a shortened report quotes each source line only once. */
void text_quote(struct text_report *report, const struct frame *frame, u32 indent);
/*
 * Writes a stack, one frame per line. Unless verbose, runs of library frames are summarized.
 * Returns the enum mark bits that the legend must explain.
 */
u32 text_frames(struct screen *screen, const struct stack *stack, u32 indent);
/* Writes, on one line, the user's frames that called the stack's main frame (`lead`). */
void text_callers(struct screen *screen, const struct stack *stack, u32 indent);
/* An owner's name and contents, without ending the line. */
void text_owner(struct screen *screen, const struct census_owner *owner);
/* Ends the line with a statement's location, then quotes its source. */
void text_statement(struct screen *screen, const struct statement *at, u32 indent);
