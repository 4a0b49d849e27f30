/* What `top` shows, and what each key does to it. */
#include "top/top.h"

#include <curses.h>

#include "base/text.h"
#include "model/censuses.h"
#include "output/display_names.h"
#include "output/output.h"
#include "output/text_line_writer.h"
#include "top/jobs.h"
#include "top/terminal.h"

#define MAX_FILTER_BYTES 64
/* The screen rows taken by the title, the list's heading and the key hints. */
#define FRAME_ROWS 3
#define LONG_SEEK 30

enum top_page {
	PAGE_LIST,
	PAGE_JOB,
	PAGE_HELP,
};

static const char help_text[] =
	"Up, Down, j, k    move; so do PgUp, PgDn, Home and End\n"
	"Enter             open a job's findings, owners and stacks; or start to watch it\n"
	"Esc               go back, or drop the filter\n"
	"s                 sort by verdict, host memory, GPU memory, growth or name\n"
	"/                 filter by name, pid, user or verdict\n"
	"p, Space          pause the view; the watch goes on\n"
	"c                 take a census: what holds this job's memory now\n"
	"Left, Right       in a recording, step back or forward; < and > step 30 reports\n"
	"?, h              this help\n"
	"q                 quit\n"
	"\n"
	"HOST is a process's resident memory, with shared pages divided, or a cgroup's usage.\n"
	"HOST GROWTH and GPU GROWTH come from findings. \"rising\" means no verdict yet.\n"
	"FULL IN is the forecast time until its cgroup, its GPU or the machine is full.\n";

struct top {
	struct terminal *terminal;
	struct view_options options;
	enum top_source source;
	/* These two differ while the view is paused. Either may be NULL. */
	struct snapshot *shown, *latest;
	GArray *jobs; /* struct job, built from `shown` */

	enum top_page page;
	enum job_order order;
	GString *filter;
	bool is_typing, is_paused;
	/*
	 * The selected job stays selected as the list changes. It is identified by `chosen_pid`, or
	 * by `chosen_cgroup` if that pid is 0.
	 */
	u32 chosen_index;
	pid_t chosen_pid;
	char *chosen_cgroup;
	u32 first_job, first_line; /* how far each page is scrolled */
	pid_t census_pid;          /* the process whose census the user requested; or 0 */
	double census_asked_s;
};

int top_open(const struct view_options *options, struct top **out)
{
	struct terminal *terminal;
	int error = terminal_open(&terminal);

	if (error)
		return error;
	*out = g_new(struct top, 1);
	**out = (struct top){terminal, *options, .jobs = array_new(struct job),
			     .filter = g_string_new(NULL)};
	(*out)->options.colour = (*out)->options.shows_every_census = true;
	return 0;
}

void top_close(struct top *top)
{
	if (!top)
		return;
	terminal_close(top->terminal);
	g_array_unref(top->jobs);
	snapshot_unref(top->shown);
	snapshot_unref(top->latest);
	g_string_free(top->filter, TRUE);
	g_free(top->chosen_cgroup);
	g_free(top);
}

static const struct job *job_at(const struct top *top, u32 index)
{
	return index < top->jobs->len ? &g_array_index(top->jobs, struct job, index) : NULL;
}

static void choose(struct top *top, s64 index)
{
	top->chosen_index = MAX(MIN(index, (s64)top->jobs->len - 1), 0);
	const struct job *job = job_at(top, top->chosen_index);

	g_free(top->chosen_cgroup);
	top->chosen_pid = job && job->process ? job->process->pid : 0;
	top->chosen_cgroup = g_strdup(job && !job->process ? job->cgroup->path : NULL);
}

/*
 * Rebuilds the job list. An open job page stays open after its process exits, since the findings
 * may outlive the process.
 */
static void list_jobs(struct top *top)
{
	g_array_unref(top->jobs);
	top->jobs = top->shown ? jobs_list(top->shown, top->order, top->filter->str)
			       : array_new(struct job);
	for (u32 i = 0; i < top->jobs->len; i++) {
		const struct job *job = job_at(top, i);

		if (job->process ? job->process->pid == top->chosen_pid
				 : !g_strcmp0(job->cgroup->path, top->chosen_cgroup))
			top->chosen_index = i;
	}
	if (top->page != PAGE_JOB)
		choose(top, top->chosen_index);
}

static bool awaits_census(const struct top *top)
{
	const struct census *census = censuses_find(top->latest, top->census_pid);

	return top->census_pid && snapshot_process(top->latest, top->census_pid) &&
	       (!census || census->elapsed_s < top->census_asked_s);
}

static void write_title(const struct top *top, struct screen *screen)
{
	const struct snapshot *snapshot = top->shown;

	screen_styled(screen, STYLE_BOLD, "memleak-gpu top");
	if (!snapshot || top->source == TOP_CHOOSING) {
		screen_printf(screen, snapshot ? "  choose a process to watch; none is traced yet"
					       : "  attaching...");
		return;
	}
	describe_time(g_string_append(screen->line, "  "), snapshot->unix_time_ms);
	screen_printf(screen, ", %s in", format_duration(snapshot->elapsed_s).text);
	if (top->is_paused || top->source != TOP_LIVE)
		screen_styled(screen, STYLE_CAUTION, "  %s",
			      top->source == TOP_ENDED ? "the target has ended"
			      : top->is_paused         ? "paused"
						       : "a recording");
	else if (awaits_census(top))
		screen_styled(screen, STYLE_CAUTION, "  taking a census");
	if (snapshot->accuracy.lost_events)
		screen_styled(screen, STYLE_CAUTION, "  %" PRIu64 " events lost",
			      snapshot->accuracy.lost_events);
	if (snapshot->no_probes)
		screen_styled(screen, STYLE_DIM, "  no probes");
	else
		screen_styled(screen, STYLE_DIM, "  slowdown ~%.1f%%",
			      snapshot->accuracy.overhead_pct);
}

static void write_keys(const struct top *top, struct screen *screen)
{
	if (top->is_typing || (top->filter->len && top->page == PAGE_LIST))
		screen_styled(screen, STYLE_CAUTION, "filter: %s%s  ", top->filter->str,
			      top->is_typing ? "_" : "");
	screen_style(screen, STYLE_DIM);
	if (top->is_typing)
		screen_printf(screen, "Enter keep  Esc drop");
	else if (top->page == PAGE_LIST)
		screen_printf(screen, "q quit  ? help  Enter %s  / filter  s sort: %s",
			      top->source == TOP_CHOOSING ? "watch" : "open",
			      job_order_names[top->order]);
	else
		screen_printf(screen, "q quit  ? help  Esc back  Up/Down scroll");
	if (!top->is_typing && top->source == TOP_LIVE)
		screen_printf(screen, "  p pause  c census");
	else if (!top->is_typing && top->source == TOP_RECORDING)
		screen_printf(screen, "  Left/Right time");
}

static void put_bar(const struct top *top, u32 row,
		    void (*write)(const struct top *, struct screen *))
{
	g_autoptr(GString) unused = g_string_new(NULL);
	struct screen screen = screen_of(unused, &top->options);

	write(top, &screen);
	terminal_put(row, screen.line->str, false);
	screen_clear(&screen);
}

static u32 body_rows(void)
{
	return MAX(terminal_rows(), FRAME_ROWS + 1) - FRAME_ROWS;
}

/* The line below the list is the finding of the chosen job, if it has one. */
static void draw_list(struct top *top)
{
	const struct job *chosen = job_at(top, top->chosen_index);
	const struct finding *finding = chosen ? chosen->finding : NULL;
	u32 rows = MAX(body_rows() - (top->source != TOP_CHOOSING), 1);
	g_autoptr(GString) text = g_string_new(NULL);

	top->first_job =
		CLAMP(top->first_job, MAX(top->chosen_index + 1, rows) - rows, top->chosen_index);
	g_autoptr(GArray) visible = array_new(struct job);

	for (u32 i = top->first_job; i < top->first_job + rows && job_at(top, i); i++)
		g_array_append_vals(visible, job_at(top, i), 1);
	jobs_write(text, top->shown, visible, &top->options, top->source != TOP_CHOOSING);
	g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);

	for (u32 i = 0; i <= visible->len; i++)
		terminal_put(1 + i, lines[i], i && top->first_job + i - 1 == top->chosen_index);
	if (!visible->len)
		terminal_put(2, top->filter->len ? "Nothing matches." : "No process.", false);
	if (!finding)
		return;
	text_append_printable(g_string_truncate(text, 0), finding->message);
	terminal_put(2 + rows, text->str, false);
}

static void draw_text(struct top *top, const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	u32 count = g_strv_length(lines), rows = body_rows() + 1;

	top->first_line = MIN(top->first_line, MAX(count, rows) - rows);
	for (u32 i = 0; i < rows && top->first_line + i < count; i++)
		terminal_put(1 + i, lines[top->first_line + i], false);
}

static void draw_job(struct top *top)
{
	g_autoptr(Snapshot) part = jobs_narrow(top->shown, top->chosen_pid, top->chosen_cgroup);
	g_autoptr(GPtrArray) series = g_ptr_array_new();
	g_autoptr(GString) text = g_string_new(NULL);

	g_ptr_array_add(series, part);
	if (part->processes->len || part->findings->len)
		output_text(text, series, &top->options);
	draw_text(top, text->len ? text->str : "This job is not in the current report.");
}

static void draw(struct top *top)
{
	top->options.columns = MAX(terminal_columns(), NARROWEST_COLUMNS);
	terminal_clear();
	if (top->page == PAGE_HELP)
		draw_text(top, help_text);
	else if (top->shown)
		(top->page == PAGE_JOB ? draw_job : draw_list)(top);
	put_bar(top, 0, write_title);
	put_bar(top, terminal_rows() - 1, write_keys);
	terminal_show();
}

static void catch_up(struct top *top)
{
	struct snapshot *before = top->shown;

	/* Free the old snapshot last, since the job list points into it until it is rebuilt. */
	top->shown = top->latest ? snapshot_ref(top->latest) : NULL;
	list_jobs(top);
	snapshot_unref(before);
}

void top_show(struct top *top, enum top_source source, const struct snapshot *snapshot)
{
	if (source != top->source) {
		top->source = source;
		top->page = PAGE_LIST;
		top->is_paused = false;
		top->chosen_index = 0;
		g_string_truncate(top->filter, 0);
	}
	snapshot_unref(top->latest);
	top->latest = snapshot ? snapshot_ref(snapshot) : NULL;
	if (top->is_paused)
		return;
	catch_up(top);
	draw(top);
}

void top_note_end(struct top *top)
{
	top->source = TOP_ENDED;
	top->is_paused = false;
	catch_up(top);
	draw(top);
}

static void type_filter(struct top *top, int key)
{
	top->is_typing = key != '\n' && key != KEY_ESCAPE;
	if (key == KEY_ESCAPE)
		g_string_truncate(top->filter, 0);
	else if (key == KEY_BACKSPACE || key == '\b' || key == '\x7f')
		g_string_truncate(top->filter, MAX(top->filter->len, 1) - 1);
	else if (key >= ' ' && key <= UINT8_MAX && top->filter->len < MAX_FILTER_BYTES)
		g_string_append_c(top->filter, (char)key);
	list_jobs(top);
}

/* Returns how many lines a key moves by, or 0 if it is not a movement key. */
static s64 move_of(int key)
{
	switch (key) {
	case KEY_UP:
	case 'k':
		return -1;
	case KEY_DOWN:
	case 'j':
		return 1;
	case KEY_PPAGE:
	case KEY_NPAGE:
		return (key == KEY_NPAGE ? 1 : -1) * (s64)body_rows();
	case KEY_HOME:
	case KEY_END:
		return key == KEY_END ? INT32_MAX : -INT32_MAX;
	default:
		return 0;
	}
}

static void turn_to(struct top *top, enum top_page page)
{
	top->page = page;
	top->first_line = 0;
	list_jobs(top);
}

/* Requests a census of the selected process, or of the largest process in the selected cgroup. */
static struct top_request ask_for_census(struct top *top)
{
	const struct process *largest = NULL;

	if (top->source != TOP_LIVE || !top->latest)
		return (struct top_request){.kind = TOP_NOTHING};
	array_for_each(const struct process, process, top->latest->processes)
		if ((top->chosen_pid ? process->pid == top->chosen_pid
				     : !g_strcmp0(process->cgroup, top->chosen_cgroup)) &&
		    (!largest || process->rss_bytes > largest->rss_bytes))
			largest = process;
	if (!largest)
		return (struct top_request){.kind = TOP_NOTHING};
	top->census_pid = largest->pid;
	top->census_asked_s = top->latest->elapsed_s;
	top->is_paused = false;
	turn_to(top, PAGE_JOB);
	return (struct top_request){TOP_CENSUS, .pid = largest->pid};
}

static struct top_request answer(struct top *top, int key)
{
	switch (key) {
	case 'q':
		return (struct top_request){.kind = TOP_QUIT};
	case 'c':
		return ask_for_census(top);
	case KEY_LEFT:
	case KEY_RIGHT:
		return (struct top_request){TOP_SEEK, .steps = key == KEY_LEFT ? -1 : 1};
	case '<':
	case '>':
		return (struct top_request){TOP_SEEK, .steps = key == '<' ? -LONG_SEEK : LONG_SEEK};
	case '\n':
		if (top->page != PAGE_LIST || !top->jobs->len)
			break;
		if (top->source == TOP_CHOOSING)
			return (struct top_request){TOP_WATCH, .pid = top->chosen_pid};
		turn_to(top, PAGE_JOB);
		break;
	case KEY_ESCAPE:
		if (top->page == PAGE_LIST)
			g_string_truncate(top->filter, 0);
		turn_to(top, PAGE_LIST);
		break;
	case '?':
	case 'h':
		turn_to(top, top->page == PAGE_HELP ? PAGE_LIST : PAGE_HELP);
		break;
	case 's':
		top->order = (top->order + 1) % ORDER_COUNT;
		list_jobs(top);
		break;
	case '/':
		top->is_typing = top->page == PAGE_LIST;
		break;
	case 'p':
	case ' ':
		top->is_paused = !top->is_paused && top->source == TOP_LIVE && top->shown;
		catch_up(top);
		break;
	default:
		if (top->page == PAGE_LIST)
			choose(top, top->chosen_index + move_of(key));
		else
			top->first_line = CLAMP(top->first_line + move_of(key), 0, INT32_MAX);
	}
	return (struct top_request){.kind = TOP_NOTHING};
}

struct top_request top_step(struct top *top)
{
	struct top_request request = {.kind = TOP_NOTHING};
	bool has_changed = terminal_follow_size();

	for (int key; !request.kind && (key = terminal_read_key()) != KEY_NONE;
	     has_changed = true) {
		if (key == KEY_HANGUP)
			return (struct top_request){.kind = TOP_QUIT};
		if (top->is_typing)
			type_filter(top, key);
		else
			request = answer(top, key);
	}
	if (has_changed)
		draw(top);
	return request;
}
