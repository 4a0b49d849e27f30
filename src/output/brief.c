/* Remembers what was last said of each finding, and says only what differs from that. */
#include "output/brief.h"

#include "base/text.h"
#include "output/describe.h"
#include "output/text_parts.h"

/* A size has changed much at this factor. A rate is noisier, and gets more time and a wider one. */
#define SIZE_TIMES 2.0
#define RATE_TIMES 3.0
#define QUIET_S 60.0
/* A finding may lapse for this long without being said to have ended. */
#define LAPSE_S 30.0

/* A finding as it was last printed. */
struct told {
	struct snapshot *owner; /* has the finding, and nothing else */
	double told_s, seen_s;
};

struct brief {
	GArray *told;
	u64 lost_events;
	bool has_said_no_probes;
};

static void clear_told(void *told)
{
	snapshot_unref(((struct told *)told)->owner);
}

struct brief *brief_open(void)
{
	struct brief *brief = g_new0(struct brief, 1);

	brief->told = array_new(struct told);
	g_array_set_clear_func(brief->told, clear_told);
	return brief;
}

void brief_close(struct brief *brief)
{
	if (brief)
		g_array_unref(brief->told);
	g_free(brief);
}

static const struct finding *finding_of(const struct told *told)
{
	return &g_array_index(told->owner->findings, struct finding, 0);
}

static const struct frame *lead_of(const struct finding *finding)
{
	return finding->stack ? finding->stack->lead : NULL;
}

/* A finding may get its line and its holder later. A forecast names whichever leak is fastest. */
static bool is_same(const struct finding *old, const struct finding *now)
{
	const struct frame *a = lead_of(old), *b = lead_of(now);

	if (old->kind != now->kind || old->device != now->device ||
	    g_strcmp0(old->cgroup, now->cgroup))
		return false;
	if (now->kind == FINDING_OOM_FORECAST)
		return true;
	if (now->kind >= FINDING_OOM_KILL)
		return old->pid == now->pid && old->elapsed_s == now->elapsed_s;
	if (old->pid != now->pid && now->kind != FINDING_COPY_ON_WRITE &&
	    (!now->job || g_strcmp0(old->job, now->job)))
		return false;
	if (old->holder && now->holder)
		return g_str_equal(old->holder, now->holder);
	return !a || !b || a == b || (a->line && a->line == b->line && a->file == b->file);
}

static bool differs(double old, double now, double times)
{
	return now > old * times || now * times < old;
}

static bool knows_more(const struct finding *old, const struct finding *now)
{
	return now->kind != FINDING_OOM_FORECAST &&
	       ((lead_of(now) && !lead_of(old)) || (now->holder && !old->holder) ||
		(now->cause && !old->cause));
}

static bool has_changed_much(const struct told *told, const struct finding *now, double now_s)
{
	const struct finding *old = finding_of(told);
	bool has_rested = now_s - told->told_s >= QUIET_S;

	if (now->kind == FINDING_OOM_FORECAST)
		return now->seconds_to_limit * SIZE_TIMES < old->seconds_to_limit ||
		       (has_rested &&
			differs(old->seconds_to_limit, now->seconds_to_limit, RATE_TIMES));
	return now->ended != old->ended ||
	       (has_rested &&
		(differs((double)old->bytes, (double)now->bytes, SIZE_TIMES) ||
		 differs(old->growth_bytes_per_s, now->growth_bytes_per_s, RATE_TIMES)));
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

static struct told *find_told(const struct brief *brief, const struct finding *finding,
			      double now_s)
{
	array_for_each(struct told, told, brief->told)
		if (told->seen_s < now_s && is_same(finding_of(told), finding))
			return told;
	return NULL;
}

static void tell(struct brief *brief, struct screen *screen, const struct snapshot *snapshot,
		 const struct finding *finding)
{
	double now_s = snapshot->elapsed_s;
	struct told *told = find_told(brief, finding, now_s);
	bool is_news = !told || knows_more(finding_of(told), finding);

	if (!told) {
		g_array_append_val(brief->told, (struct told){0});
		told = &g_array_index(brief->told, struct told, brief->told->len - 1);
	}
	told->seen_s = now_s;
	if (!is_news && !has_changed_much(told, finding, now_s))
		return;
	write_finding(screen, snapshot, finding, is_news);
	snapshot_unref(told->owner);
	*told = (struct told){snapshot_new(), now_s, now_s};
	snapshot_add_finding(told->owner, finding);
	snapshot_hold_stacks(told->owner);
}

static void tell_ends(struct brief *brief, struct screen *screen, const struct snapshot *snapshot,
		      double lapse_s)
{
	for (u32 i = 0; i < brief->told->len;) {
		const struct told *told = &g_array_index(brief->told, struct told, i);
		const struct finding *finding = finding_of(told);

		if (snapshot->elapsed_s - told->seen_s <= lapse_s) {
			i++;
			continue;
		}
		if (finding->kind < FINDING_OOM_KILL && !finding->ended) {
			write_time(screen, snapshot);
			screen_styled(screen, STYLE_GOOD, "ended");
			screen_printf(screen, ", of pid %d: the %s last given as \"%s\"",
				      finding->pid, finding_kind_names[finding->kind],
				      finding->message);
			screen_wrap(screen, 2);
		}
		g_array_remove_index(brief->told, i);
	}
}

/* Notes are left out, but for these two, which say that findings may be missing. */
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

	array_for_each(const struct finding, finding, snapshot->findings)
		tell(brief, &screen, snapshot, finding);
	tell_ends(brief, &screen, snapshot, LAPSE_S);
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
