/* The job list of `top`: sums a report by process and by cgroup, and formats it as a table. */
#include "top/jobs.h"

#include "base/text.h"
#include "model/ranks.h"
#include "output/display_names.h"
#include "output/export.h"
#include "output/text_line_writer.h"

#define PID_COLUMNS 8
#define SIZE_COLUMNS 10
#define RATE_COLUMNS 13
#define TIME_COLUMNS 8
#define VERDICT_COLUMNS 13
/* Below this width, the list leaves out pids and forecasts so that the verdicts fit. */
#define NARROW_COLUMNS 64
#define LEAST_NAME_COLUMNS 12
#define MOST_NAME_COLUMNS 48

const char *const job_order_names[ORDER_COUNT] = {"verdict", "host memory", "GPU memory", "growth",
						  "name"};

static bool is_of_job(const struct job *job, pid_t pid, const char *cgroup)
{
	return job->process ? job->process->pid == pid : !g_strcmp0(job->cgroup->path, cgroup);
}

static void add_gpus(struct job *job, const struct snapshot *snapshot)
{
	g_autoptr(GArray) accounts = array_new(struct gpu_account);

	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts) {
		const struct process *owner = snapshot_process(snapshot, account->pid);

		if (owner && is_of_job(job, owner->pid, owner->cgroup)) {
			g_array_append_vals(accounts, account, 1);
			job->gpu_bytes = view_add(job->gpu_bytes, gpu_account_bytes(account));
		}
	}
	describe_gpus(job->gpus, accounts);
}

/* A job's growth rate comes from its findings: a raw rate over a few samples is mostly noise. */
static void add_findings(struct job *job, const struct snapshot *snapshot)
{
	array_for_each(const struct finding, finding, snapshot->findings) {
		if (job->process ? !finding_applies_to(finding, job->process)
				 : !is_of_job(job, finding->pid, finding->cgroup))
			continue;
		g_autoptr(GArray) ranks = rank_set_parse(job->process ? finding->ranks : NULL);

		job->finding = job->finding ?: finding;
		if (finding->kind <= FINDING_GROWTH && !finding->ended)
			*(finding->device == UNKNOWN ? &job->host_bytes_per_s
						     : &job->gpu_bytes_per_s) +=
				finding->growth_bytes_per_s / MAX(ranks->len, 1);
		if (finding->kind == FINDING_OOM_FORECAST &&
		    (job->seconds_to_limit < 0 ||
		     finding->seconds_to_limit < job->seconds_to_limit))
			job->seconds_to_limit = finding->seconds_to_limit;
	}
}

static bool is_rising(const struct job *job, const struct snapshot *snapshot)
{
	array_for_each(const struct finding, early_growth, snapshot->early_growths) {
		const struct process *process = snapshot_process(snapshot, early_growth->pid);

		if (early_growth->kind <= FINDING_GROWTH && process &&
		    is_of_job(job, process->pid, process->cgroup))
			return true;
	}
	return job->host_bytes_per_s + job->gpu_bytes_per_s > 0;
}

static struct job job_of(const struct snapshot *snapshot, const struct process *process,
			 const struct cgroup *cgroup)
{
	GString *name = g_string_new(NULL);
	struct job job = {process, cgroup, .gpus = g_string_new(NULL), .seconds_to_limit = UNKNOWN};

	if (process) {
		text_append_printable(name, process_name(process));
		job.host_bytes = process_host_bytes(process);
	} else {
		describe_cgroup(name, snapshot, cgroup->path);
		job.host_bytes = cgroup->usage_bytes;
	}
	job.name = g_string_free(name, FALSE);
	add_gpus(&job, snapshot);
	add_findings(&job, snapshot);
	job.is_rising = is_rising(&job, snapshot);
	return job;
}

static void clear_job(void *data)
{
	struct job *job = data;

	g_free(job->name);
	g_string_free(job->gpus, TRUE);
}

/*
 * Returns the job's finding if it needs action. A plateau or a peak describes a healthy job, which
 * sorts below a job that has begun to grow.
 */
static const struct finding *problem_of(const struct job *job)
{
	return job->finding && finding_needs_action(job->finding) ? job->finding : NULL;
}

static int compare_jobs(const void *left, const void *right, void *order)
{
	const struct job *a = left, *b = right;
	int by_order[ORDER_COUNT] = {
		/* Findings are in one array, most severe first, so compare their addresses. */
		[ORDER_VERDICT] =
			COMPARE((uintptr_t)problem_of(a) - 1, (uintptr_t)problem_of(b) - 1)
				?: COMPARE(b->is_rising, a->is_rising),
		[ORDER_GPU] = COMPARE(b->gpu_bytes, a->gpu_bytes),
		[ORDER_GROWTH] = COMPARE(MAX(b->host_bytes_per_s, b->gpu_bytes_per_s),
					 MAX(a->host_bytes_per_s, a->gpu_bytes_per_s))
					 ?: COMPARE(b->is_rising, a->is_rising),
		[ORDER_NAME] = strcmp(a->name, b->name),
	};

	return by_order[*(enum job_order *)order] ?: COMPARE(b->host_bytes, a->host_bytes);
}

static bool matches(const struct job *job, const char *filter)
{
	g_autofree char *text =
		g_strdup_printf("%s %d %s %s", job->name, job->process ? job->process->pid : 0,
				(job->process ? job->process->user : job->cgroup->user) ?: "",
				job->finding ? finding_kind_names[job->finding->kind] : "");

	return strcasestr(text, filter);
}

/* Adds the processes of `cgroup`, or all processes if it is NULL. */
static void add_processes(GArray *jobs, const struct snapshot *snapshot,
			  const struct cgroup *cgroup, enum job_order order, const char *filter)
{
	g_autoptr(GArray) found = array_new(struct job);

	array_for_each(const struct process, process, snapshot->processes) {
		if (cgroup && g_strcmp0(process->cgroup, cgroup->path))
			continue;
		struct job job = job_of(snapshot, process, cgroup);

		if (matches(&job, filter))
			g_array_append_val(found, job);
		else
			clear_job(&job);
	}
	g_array_sort_with_data(found, compare_jobs, &order);
	g_array_append_vals(jobs, found->data, found->len);
}

GArray *jobs_list(const struct snapshot *snapshot, enum job_order order, const char *filter)
{
	g_autoptr(GArray) cgroups = array_new(struct job);
	GArray *jobs = array_new(struct job);

	g_array_set_clear_func(jobs, clear_job);
	if (!snapshot->by_container || !snapshot->cgroups->len) {
		add_processes(jobs, snapshot, NULL, order, filter);
		return jobs;
	}
	array_for_each(const struct cgroup, cgroup, snapshot->cgroups) {
		struct job job = job_of(snapshot, NULL, cgroup);

		g_array_append_val(cgroups, job);
	}
	g_array_sort_with_data(cgroups, compare_jobs, &order);
	array_for_each(const struct job, job, cgroups) {
		bool is_match = matches(job, filter);
		u32 count = jobs->len;

		g_array_append_vals(jobs, job, 1);
		add_processes(jobs, snapshot, job->cgroup, order, is_match ? "" : filter);
		if (!is_match && jobs->len == count + 1)
			g_array_set_size(jobs, count);
	}
	return jobs;
}

struct widths {
	u32 name, pid, gpus, gpu_rate, time; /* 0 for a column that is left out */
};

static struct widths widths_of(const GArray *jobs, u32 columns, bool is_watched)
{
	bool is_narrow = is_watched && columns < NARROW_COLUMNS;
	u32 pid = is_narrow ? 0 : PID_COLUMNS, time = is_narrow ? 0 : TIME_COLUMNS;
	u32 gpu_rate = 0;

	array_for_each(const struct job, job, jobs)
		if (job->gpu_bytes_per_s > 0)
			gpu_rate = RATE_COLUMNS;
	if (gpu_rate && columns < NARROW_COLUMNS + RATE_COLUMNS)
		pid = time = 0;
	u32 fixed =
		pid + SIZE_COLUMNS +
		(is_watched ? RATE_COLUMNS + gpu_rate + time + 1 + VERDICT_COLUMNS : SIZE_COLUMNS);
	u32 room = MAX(columns, fixed + LEAST_NAME_COLUMNS) - fixed, gpus = 0;

	array_for_each(const struct job, job, jobs)
		gpus = MAX(gpus, job->gpus->len ? (u32)job->gpus->len + 2 : 0);
	gpus = MIN(gpus, room - LEAST_NAME_COLUMNS);
	return (struct widths){MIN(room - gpus, MOST_NAME_COLUMNS), pid, gpus, gpu_rate, time};
}

/* Writes a left-aligned cell. `text` must already be printable. */
static void write_left(struct screen *screen, const char *indent, const char *text, u32 columns)
{
	g_autoptr(GString) cell = g_string_append(g_string_new(indent), text);
	u32 end = screen_width(screen->line->str) + columns;

	if (!columns)
		return;
	screen_cut(cell, columns);
	g_string_append(screen->line, cell->str);
	screen_pad(screen, end);
}

/* Shortens a cgroup's path from the start, since the end is what distinguishes it. */
static char *fit_path(const char *name, u32 columns)
{
	const char *tail = name, *next;

	while (*tail == '/' && screen_width(tail) + (tail != name) > columns &&
	       (next = strchr(tail + 1, '/')))
		tail = next;
	return g_strconcat(tail == name ? "" : "…", tail, NULL);
}

static void write_verdict(struct screen *screen, const struct snapshot *snapshot,
			  const struct job *job, struct widths widths)
{
	screen_printf(screen, "%*s%*s%*s ", RATE_COLUMNS,
		      job->host_bytes_per_s > 0 ? format_rate(job->host_bytes_per_s).text : "",
		      widths.gpu_rate,
		      job->gpu_bytes_per_s > 0 ? format_rate(job->gpu_bytes_per_s).text : "",
		      widths.time,
		      widths.time && job->seconds_to_limit >= 0
			      ? format_duration(job->seconds_to_limit).text
			      : "");
	if (job->is_rising && !problem_of(job))
		screen_styled(screen, STYLE_CAUTION, "rising");
	else if (job->finding)
		screen_styled(screen, screen_style_of(job->finding), "%s",
			      finding_kind_names[job->finding->kind]);
	else if (job->process && (job->process->exited || job->process->on_standby))
		screen_styled(screen, STYLE_DIM, job->process->exited ? "exited" : "on standby");
	else if (snapshot->still_watching)
		screen_styled(screen, STYLE_DIM, "watching");
	else
		screen_styled(screen, STYLE_GOOD, "no finding");
}

static void write_job(struct screen *screen, const struct snapshot *snapshot, const struct job *job,
		      struct widths widths, bool is_watched)
{
	g_autofree char *name = fit_path(job->name, widths.name);

	screen_style(screen, job->process ? STYLE_PLAIN : STYLE_BOLD);
	write_left(screen, job->process && job->cgroup ? "  " : "", name, widths.name);
	screen_style(screen, STYLE_PLAIN);
	if (job->process && widths.pid)
		screen_printf(screen, "%*d", PID_COLUMNS, job->process->pid);
	screen_pad(screen, widths.name + widths.pid);
	screen_printf(screen, "%*s", SIZE_COLUMNS,
		      job->host_bytes < 0 ? "?" : format_size(job->host_bytes).text);
	write_left(screen, "  ", job->gpus->str, widths.gpus);
	if (is_watched)
		write_verdict(screen, snapshot, job, widths);
	else if (job->process)
		screen_printf(screen, "  %s", job->process->user ?: "");
	screen_end(screen);
}

void jobs_write(GString *out, const struct snapshot *snapshot, const GArray *jobs,
		const struct view_options *options, bool is_watched)
{
	struct widths widths = widths_of(jobs, options->columns, is_watched);
	struct screen screen = screen_of(out, options);

	screen_style(&screen, STYLE_BOLD);
	screen_printf(&screen, "%-*s%*s%*s", widths.name, "NAME", widths.pid,
		      widths.pid ? "PID" : "", SIZE_COLUMNS, "HOST");
	write_left(&screen, "  ", "GPU", widths.gpus);
	if (is_watched)
		screen_printf(&screen, "%*s%*s%*s VERDICT", RATE_COLUMNS, "HOST GROWTH",
			      widths.gpu_rate, widths.gpu_rate ? "GPU GROWTH" : "", widths.time,
			      widths.time ? "FULL IN" : "");
	else
		screen_printf(&screen, "  USER");
	screen_end(&screen);
	array_for_each(const struct job, job, jobs)
		write_job(&screen, snapshot, job, widths, is_watched);
	screen_clear(&screen);
}

#define COPY_IF(type, member, condition)                                                           \
	array_for_each(const type, item, whole->member)                                            \
		if (condition)                                                                     \
	g_array_append_vals(part->member, item, 1)

struct snapshot *jobs_narrow(const struct snapshot *whole, pid_t pid, const char *cgroup)
{
	struct snapshot *part = snapshot_new();

	part->unix_time_ms = whole->unix_time_ms;
	part->elapsed_s = whole->elapsed_s;
	part->layers = whole->layers;
	part->still_watching = whole->still_watching;
	part->no_probes = whole->no_probes;
	part->accuracy = whole->accuracy;
	COPY_IF(struct process, processes,
		pid ? item->pid == pid : !g_strcmp0(item->cgroup, cgroup));
	COPY_IF(struct finding, findings,
		pid && part->processes->len
			? finding_applies_to(item, (const void *)part->processes->data)
		: pid ? item->pid == pid
		      : !g_strcmp0(item->cgroup, cgroup));
	COPY_IF(struct row, rows, snapshot_process(part, item->pid));
	COPY_IF(struct gpu_account, gpu_accounts, snapshot_process(part, item->pid));
	COPY_IF(struct census, censuses, snapshot_process(part, item->pid));
	COPY_IF(struct holder, holders, true);
	COPY_IF(struct census_owner, owners, true);
	COPY_IF(struct census_thread, threads, true);
	pointers_for_each(const char, note, whole->notes)
		snapshot_note(part, "%s", note);
	/* The host memory totals cover all watched processes, so they are invalid for a subset. */
	if (part->processes->len == whole->processes->len)
		part->account = whole->account;
	return part;
}
