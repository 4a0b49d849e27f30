/* Keeps a copy of each growing process's findings and holders, and shows it once the process ends.
 */
#include "diagnose/exited_processes.h"

#include "diagnose/allocation_groups.h"

struct last_finding {
	pid_t pid;
	u32 serial;
	s64 rss_bytes;
	struct snapshot *copy; /* its time, findings and holders */
	double ended_s;        /* 0 while the process lives */
};

static void free_last_finding(void *data)
{
	snapshot_unref(((struct last_finding *)data)->copy);
	g_free(data);
}

void endings_init(struct endings *endings)
{
	endings->last_findings = g_ptr_array_new_with_free_func(free_last_finding);
}

void endings_clear(struct endings *endings)
{
	g_ptr_array_unref(endings->last_findings);
}

static bool is_growth_of(const struct finding *finding, pid_t pid)
{
	return finding->pid == pid && finding->message && finding->growth_bytes_per_s > 0 &&
	       finding->kind <= FINDING_GROWTH && finding->kind != FINDING_COPY_ON_WRITE;
}

/*
 * Returns NULL if the process has no finding of growth. A verdict that was waiting for evidence
 * counts, since none will come after the exit.
 */
static struct snapshot *copy_growth(const struct snapshot *sample, pid_t pid)
{
	const GArray *lists[] = {sample->findings, sample->early_growths};
	struct snapshot *copy = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		array_for_each(const struct finding, finding, lists[i])
			if (is_growth_of(finding, pid)) {
				copy = copy ?: snapshot_new();
				snapshot_add_finding(copy, finding)->ended = true;
			}
	if (!copy)
		return NULL;
	array_for_each(const struct holder, holder, sample->holders)
		if (holder->pid == pid)
			snapshot_add_holder(copy, holder)->address = 0;
	copy->elapsed_s = sample->elapsed_s;
	snapshot_hold_stacks(copy);
	return copy;
}

static struct last_finding *last_finding_of(const struct endings *endings,
					    const struct process *process)
{
	pointers_for_each(struct last_finding, last_finding, endings->last_findings)
		if (last_finding->pid == process->pid && last_finding->serial == process->serial)
			return last_finding;
	return NULL;
}

static void take_note(struct endings *endings, const struct snapshot *sample,
		      const struct process *process)
{
	struct last_finding *last_finding = last_finding_of(endings, process);

	if (last_finding && (last_finding->ended_s ||
			     ((process->exited || process->rss_bytes < last_finding->rss_bytes) &&
			      sample->elapsed_s - last_finding->copy->elapsed_s < TEARDOWN_S / 2)))
		return;
	struct snapshot *copy = copy_growth(sample, process->pid);

	if (!copy)
		return;
	if (!last_finding)
		g_ptr_array_add(endings->last_findings,
				last_finding = g_new0(struct last_finding, 1));
	snapshot_unref(last_finding->copy);
	*last_finding =
		(struct last_finding){process->pid, process->serial, process->rss_bytes, copy, 0};
}

/* Notes when the process has ended. Returns whether the entry should be kept. */
static bool follow(struct last_finding *last_finding, const struct snapshot *sample)
{
	const struct process *process = snapshot_process(sample, last_finding->pid);

	if (last_finding->ended_s)
		return sample->elapsed_s - last_finding->ended_s < ENDED_S;
	if (!process || process->exited || process->serial != last_finding->serial)
		last_finding->ended_s = sample->elapsed_s;
	return sample->elapsed_s - last_finding->copy->elapsed_s < TEARDOWN_S * 3 / 2;
}

/*
 * Whether another process already has this finding. Workers that are restarted leak at the same
 * line, one after the other.
 */
static bool is_told_already(const struct snapshot *sample, const struct finding *ended)
{
	array_for_each(const struct finding, finding, sample->findings)
		if (finding->kind == ended->kind && finding->pid != ended->pid &&
		    same_line(finding->stack, ended->stack) &&
		    g_strcmp0(finding->cgroup, ended->cgroup) == 0)
			return true;
	return false;
}

/*
 * Drops the process's current findings, which only describe its teardown. Incidents such as a kill
 * are kept.
 */
static void drop_teardown(struct snapshot *sample, pid_t pid)
{
	for (u32 i = sample->findings->len; i-- > 0;) {
		const struct finding *finding = &g_array_index(sample->findings, struct finding, i);

		if (finding->pid == pid && !finding->ended && finding->kind <= FINDING_PEAK &&
		    finding->kind != FINDING_COPY_ON_WRITE)
			g_array_remove_index(sample->findings, i);
	}
}

static void show(const struct last_finding *last_finding, struct snapshot *sample)
{
	const struct process *process = snapshot_process(sample, last_finding->pid);
	bool is_listed = process && process->serial == last_finding->serial;

	if (is_listed)
		drop_teardown(sample, last_finding->pid);
	/*
	 * Bounded growth has stopped with the process, so it is shown only while the process is
	 * still listed.
	 */
	array_for_each(const struct finding, finding, last_finding->copy->findings)
		if ((is_listed || finding->kind != FINDING_GROWTH) &&
		    !is_told_already(sample, finding))
			snapshot_add_finding(sample, finding);
	array_for_each(const struct holder, holder, last_finding->copy->holders)
		if (!snapshot_holder(sample, holder->pid, holder->name))
			snapshot_add_holder(sample, holder);
}

void endings_conclude(struct endings *endings, struct snapshot *sample)
{
	u32 ended_count = 0;

	array_for_each(const struct process, process, sample->processes)
		take_note(endings, sample, process);
	for (u32 i = endings->last_findings->len; i-- > 0;) {
		struct last_finding *last_finding = endings->last_findings->pdata[i];
		u32 count = sample->findings->len;

		if (!follow(last_finding, sample) ||
		    (last_finding->ended_s && ended_count >= MAX_ENDED_PROCESSES)) {
			g_ptr_array_remove_index(endings->last_findings, i);
		} else if (last_finding->ended_s) {
			show(last_finding, sample);
			ended_count += sample->findings->len > count;
		}
	}
	array_for_each(struct finding, finding, sample->findings) {
		const struct process *process = snapshot_process(sample, finding->pid);

		finding->ended |= finding->pid && (!process || process->exited);
	}
}
