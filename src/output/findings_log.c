/* The --brief log: prints each finding when it appears, changes significantly, or ends. */
#include "output/findings_log.h"

#include "base/text.h"
#include "output/display_names.h"
#include "output/printed_findings.h"
#include "output/text_sections.h"

struct brief {
	GArray *told;
	u64 lost_events;
	bool has_said_no_probes;
};

struct brief *brief_open(void)
{
	struct brief *brief = g_new0(struct brief, 1);

	brief->told = told_findings_new();
	return brief;
}

void brief_close(struct brief *brief)
{
	if (brief)
		g_array_unref(brief->told);
	g_free(brief);
}

static void write_time(struct screen *screen, const struct snapshot *snapshot)
{
	screen_printf(screen, "[");
	describe_time(screen->line, snapshot->unix_time_ms);
	screen_printf(screen, "] ");
}

static void write_finding(struct screen *screen, const struct snapshot *snapshot,
			  const struct finding *finding, bool with_advice)
{
	write_time(screen, snapshot);
	text_verdict(screen, snapshot, finding);
	if (finding->pid) {
		screen_printf(screen, " In ");
		describe_process(screen->line, snapshot, finding->pid);
		if (snapshot->by_container && finding->cgroup)
			describe_cgroup(g_string_append(screen->line, " of "), snapshot,
					finding->cgroup);
		screen_printf(screen, ".");
	}
	screen_wrap(screen, 2);
	if (!with_advice || !finding->advice)
		return;
	screen_printf(screen, "  next: %s", finding->advice);
	screen_wrap(screen, 8);
}

static void tell_ends(struct brief *brief, struct screen *screen, const struct snapshot *snapshot,
		      double lapse_s)
{
	g_autoptr(Snapshot) ended =
		told_findings_take_ended(brief->told, snapshot->elapsed_s, lapse_s);

	array_for_each(const struct finding, finding, ended->findings) {
		write_time(screen, snapshot);
		text_ending(screen, snapshot, finding);
	}
}

/* Prints the only two notes that --brief shows. Both mean that findings may be missing. */
static void tell_blind_spots(struct brief *brief, struct screen *screen,
			     const struct snapshot *snapshot)
{
	if (snapshot->accuracy.lost_events > 2 * brief->lost_events) {
		brief->lost_events = snapshot->accuracy.lost_events;
		write_time(screen, snapshot);
		screen_printf(screen, "note: %" PRIu64 " events lost so far", brief->lost_events);
		screen_end(screen);
	}
	if (snapshot->no_probes && !brief->has_said_no_probes) {
		brief->has_said_no_probes = true;
		write_time(screen, snapshot);
		screen_printf(screen, "note: there are no probes; `memleak-gpu doctor` says why");
		screen_end(screen);
	}
}

void brief_write(struct brief *brief, GString *out, const struct snapshot *snapshot,
		 const struct view_options *options)
{
	struct screen screen = screen_of(out, options);

	array_for_each(const struct finding, finding, snapshot->findings) {
		enum finding_news news = told_findings_update(brief->told, snapshot, finding);

		if (news)
			write_finding(&screen, snapshot, finding, news == NEWS_NEW);
	}
	tell_ends(brief, &screen, snapshot, FINDING_LAPSE_S);
	tell_blind_spots(brief, &screen, snapshot);
	screen_clear(&screen);
}

void brief_conclude(struct brief *brief, GString *out, const struct snapshot *last,
		    const struct view_options *options)
{
	struct screen screen = screen_of(out, options);

	tell_ends(brief, &screen, last, 0);
	if (!last->findings->len) {
		write_time(&screen, last);
		screen_printf(&screen, "%s after %s",
			      last->still_watching ? "no verdict yet" : "no leak found",
			      format_duration(last->elapsed_s).text);
		screen_end(&screen);
	}
	screen_clear(&screen);
}
