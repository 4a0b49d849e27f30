/* Keeps a copy of each growing process's findings and holders, and shows it once the process ends.
 */
#include "diagnose/endings.h"

#include "diagnose/groups.h"

struct keepsake {
	pid_t pid;
	u32 serial;
	s64 rss_bytes;
	struct snapshot *copy; /* its time, findings and holders */
	double ended_s;        /* 0 while the process lives */
};

static void free_keepsake(void *data)
{
	snapshot_unref(((struct keepsake *)data)->copy);
	g_free(data);
}

void endings_init(struct endings *endings)
{
	endings->keepsakes = g_ptr_array_new_with_free_func(free_keepsake);
}

void endings_clear(struct endings *endings)
{
	g_ptr_array_unref(endings->keepsakes);
}

static bool is_growth_of(const struct finding *finding, pid_t pid)
{
	return finding->pid == pid && finding->message && finding->growth_bytes_per_s > 0 &&
	       finding->kind <= FINDING_GROWTH && finding->kind != FINDING_COPY_ON_WRITE;
}

/* NULL if it has no such finding. A verdict that was waiting for evidence counts: none will come.
 */
static struct snapshot *copy_growth(const struct snapshot *sample, pid_t pid)
{
	const GArray *lists[] = {sample->findings, sample->suspicions};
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

static struct keepsake *keepsake_of(const struct endings *endings, const struct process *process)
{
	pointers_for_each(struct keepsake, keepsake, endings->keepsakes)
		if (keepsake->pid == process->pid && keepsake->serial == process->serial)
			return keepsake;
	return NULL;
}

static void take_note(struct endings *endings, const struct snapshot *sample,
		      const struct process *process)
{
	struct keepsake *keepsake = keepsake_of(endings, process);

	if (keepsake &&
	    (keepsake->ended_s || ((process->exited || process->rss_bytes < keepsake->rss_bytes) &&
				   sample->elapsed_s - keepsake->copy->elapsed_s < TEARDOWN_S / 2)))
		return;
	struct snapshot *copy = copy_growth(sample, process->pid);

	if (!copy)
		return;
	if (!keepsake)
		g_ptr_array_add(endings->keepsakes, keepsake = g_new0(struct keepsake, 1));
	snapshot_unref(keepsake->copy);
	*keepsake = (struct keepsake){process->pid, process->serial, process->rss_bytes, copy, 0};
}

/* Returns whether it is still of use. */
static bool follow(struct keepsake *keepsake, const struct snapshot *sample)
{
	const struct process *process = snapshot_process(sample, keepsake->pid);

	if (keepsake->ended_s)
		return sample->elapsed_s - keepsake->ended_s < ENDED_S;
	if (!process || process->exited || process->serial != keepsake->serial)
		keepsake->ended_s = sample->elapsed_s;
	return sample->elapsed_s - keepsake->copy->elapsed_s < TEARDOWN_S * 3 / 2;
}

/* Workers that are restarted leak at the same line, one after the other. */
static bool is_told_already(const struct snapshot *sample, const struct finding *ended)
{
	array_for_each(const struct finding, finding, sample->findings)
		if (finding->kind == ended->kind && finding->pid != ended->pid &&
		    same_line(finding->stack, ended->stack) &&
		    g_strcmp0(finding->cgroup, ended->cgroup) == 0)
			return true;
	return false;
}

/* What is said of the process now is about its teardown, but for what happened to it. */
static void drop_teardown(struct snapshot *sample, pid_t pid)
{
	for (u32 i = sample->findings->len; i-- > 0;) {
		const struct finding *finding = &g_array_index(sample->findings, struct finding, i);

		if (finding->pid == pid && !finding->ended && finding->kind <= FINDING_PEAK &&
		    finding->kind != FINDING_COPY_ON_WRITE)
			g_array_remove_index(sample->findings, i);
	}
}

static void show(const struct keepsake *keepsake, struct snapshot *sample)
{
	const struct process *process = snapshot_process(sample, keepsake->pid);
	bool is_listed = process && process->serial == keepsake->serial;

	if (is_listed)
		drop_teardown(sample, keepsake->pid);
	/* Growth that had an excuse has now stopped, and is of interest only in its own last
	 * report. */
	array_for_each(const struct finding, finding, keepsake->copy->findings)
		if ((is_listed || finding->kind != FINDING_GROWTH) &&
		    !is_told_already(sample, finding))
			snapshot_add_finding(sample, finding);
	array_for_each(const struct holder, holder, keepsake->copy->holders)
		if (!snapshot_holder(sample, holder->pid, holder->name))
			snapshot_add_holder(sample, holder);
}

void endings_conclude(struct endings *endings, struct snapshot *sample)
{
	u32 ended_count = 0;

	array_for_each(const struct process, process, sample->processes)
		take_note(endings, sample, process);
	for (u32 i = endings->keepsakes->len; i-- > 0;) {
		struct keepsake *keepsake = endings->keepsakes->pdata[i];
		u32 count = sample->findings->len;

		if (!follow(keepsake, sample) ||
		    (keepsake->ended_s && ended_count >= MAX_ENDED_PROCESSES)) {
			g_ptr_array_remove_index(endings->keepsakes, i);
		} else if (keepsake->ended_s) {
			show(keepsake, sample);
			ended_count += sample->findings->len > count;
		}
	}
	array_for_each(struct finding, finding, sample->findings) {
		const struct process *process = snapshot_process(sample, finding->pid);

		finding->ended |= finding->pid && (!process || process->exited);
	}
}
