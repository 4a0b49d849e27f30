/* One step of the diagnosis: remember the sample, find the causes, and put them in order. */
#include "diagnose/diagnosis.h"

#include "base/text.h"
#include "diagnose/forecast.h"
#include "diagnose/holders.h"
#include "diagnose/incidents.h"
#include "diagnose/totals.h"
#include "diagnose/wording.h"
#include "model/fields.h"

struct diagnosis {
	struct groups groups;
	struct forecasts forecasts;
	double began_s;
};

struct diagnosis *diagnosis_open(void)
{
	struct diagnosis *diagnosis = g_new0(struct diagnosis, 1);

	groups_init(&diagnosis->groups);
	forecasts_init(&diagnosis->forecasts);
	return diagnosis;
}

void diagnosis_close(struct diagnosis *diagnosis)
{
	if (!diagnosis)
		return;
	forecasts_clear(&diagnosis->forecasts);
	groups_clear(&diagnosis->groups);
	g_free(diagnosis);
}

static void round_as_recorded(struct snapshot *sample)
{
	shape_round(&snapshot_shape, sample);
	array_for_each(struct row, row, sample->rows)
		if (row->windowed)
			shape_round(&row_shape, row);
	array_for_each(struct process, process, sample->processes) {
		shape_round(&process_shape, process);
		for (int layer = 0; layer < LAYER_COUNT; layer++)
			shape_round(&layer_state_shape, &process->layers[layer]);
	}
	array_for_each(struct gpu_account, account, sample->gpu_accounts)
		shape_round(&gpu_account_shape, account);
	array_for_each(struct incident, incident, sample->incidents)
		shape_round(&finding_shape, &incident->finding);
	array_for_each(struct holder, holder, sample->holders)
		shape_round(&holder_shape, holder);
}

static void observe(struct diagnosis *diagnosis, const struct snapshot *sample)
{
	if (!diagnosis->groups.sample)
		diagnosis->began_s = sample->elapsed_s;
	groups_observe(&diagnosis->groups, sample);
	totals_observe(&diagnosis->groups, sample);
	forecasts_observe(&diagnosis->forecasts, sample);
}

static void fill_row_rates(const struct groups *groups, struct snapshot *snapshot)
{
	for (u32 i = 0; i < MIN(snapshot->rows->len, groups->by_row->len); i++) {
		const struct group *group = groups->by_row->pdata[i];

		g_array_index(snapshot->rows, struct row, i).growth_bytes_per_s =
			group ? group_rate(groups, group) : 0;
	}
}

static GArray *find_causes(const struct groups *groups)
{
	GArray *causes = array_new(struct cause);
	g_autoptr(GArray) own = array_new(struct cause);
	struct subject *subject;
	GHashTableIter iter;

	g_hash_table_iter_init(&iter, groups->subjects);
	while (g_hash_table_iter_next(&iter, NULL, (void **)&subject)) {
		g_array_set_size(own, 0);
		find_growth(groups, subject, own);
		find_plateaus(groups, subject, own);
		find_peaks(groups, subject, own);
		find_copies(groups, subject, own);
		find_gpu_caches(groups, subject, own);
		g_array_append_vals(causes, own->data, own->len);
	}
	causes_rank(causes);
	return causes;
}

/* A kill before a failed allocation, and the latest first. */
static int by_gravity(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return COMPARE(b->kind == FINDING_OOM_KILL, a->kind == FINDING_OOM_KILL)
		       ?: COMPARE(b->elapsed_s, a->elapsed_s);
}

static void add_findings(const struct groups *groups, const GArray *causes, u32 from, u32 to,
			 struct snapshot *snapshot)
{
	for (u32 i = from; i < MIN(to, causes->len); i++) {
		struct finding finding = finding_from_cause(
			groups, &g_array_index(causes, struct cause, i), snapshot);

		g_array_append_val(snapshot->findings, finding);
	}
}

static bool has_leak_on(const GArray *causes, const struct gpu_account *account)
{
	array_for_each(const struct cause, cause, causes)
		if (cause->kind == FINDING_LEAK && cause->on_device &&
		    cause->device == account->device &&
		    (cause->pid == account->pid || cause->other_processes))
			return true;
	return false;
}

/* There is no all-clear while a device's floor is rising, or has not been seen for long enough. */
static bool awaits_a_device(const struct groups *groups, const GArray *causes,
			    struct snapshot *snapshot)
{
	bool awaits = false;

	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts) {
		const struct subject *subject = groups_subject(groups, account->pid);
		const struct device_state *device =
			subject ? subject_device(subject, account->device) : NULL;

		if (!device || has_leak_on(causes, account))
			continue;
		double bytes_per_s =
			device->tensors.rise_bytes_per_s + device->driver.rise_bytes_per_s;

		if (bytes_per_s > 0)
			snapshot_add_verdict_note(
				snapshot,
				snapshot_printf(snapshot,
						"pid %d: the GPU memory that it keeps between "
						"steps is rising by "
						"%s; it is too early to call that a leak",
						account->pid, format_rate(bytes_per_s).text));
		awaits |= !device_floor_is_level(&device->tensors, account->step_s) ||
			  !device_floor_is_level(&device->driver, account->step_s);
	}
	return awaits;
}

/* Nor is there one while host memory has begun to rise, too lately for a verdict. */
static bool awaits_the_host(const struct groups *groups, const struct snapshot *snapshot)
{
	array_for_each(const struct process, process, snapshot->processes) {
		const struct subject *subject = groups_subject(groups, process->pid);

		if (subject && !process->exited &&
		    history_recent_rise(&subject->unshared.history, LEVEL_S) * FIRST_VERDICT_S >=
			    LEAST_TOTAL_RISE_BYTES)
			return true;
	}
	return false;
}

/* The order: what has happened, what grows, where that leads, and what is merely large. */
static void conclude(struct diagnosis *diagnosis, struct snapshot *snapshot)
{
	const struct groups *groups = &diagnosis->groups;
	g_autoptr(GArray) causes = find_causes(groups);
	g_autoptr(GArray) forecasts = forecasts_conclude(&diagnosis->forecasts, causes, snapshot);
	u32 growing = 0;

	while (growing < causes->len &&
	       g_array_index(causes, struct cause, growing).bytes_per_s > 0)
		growing++;
	fill_row_rates(groups, snapshot);
	findings_from_incidents(snapshot);
	g_array_sort(snapshot->findings, by_gravity);
	add_findings(groups, causes, 0, growing, snapshot);
	g_array_append_vals(snapshot->findings, forecasts->data, forecasts->len);
	add_findings(groups, causes, growing, growing + MAX_SETTLED_FINDINGS, snapshot);
	findings_match_holders(snapshot);
	array_for_each(const struct process, process, snapshot->processes)
		if (process->fruitless_search_s > 0)
			findings_add_holder_evidence(snapshot, process);
	snapshot->still_watching =
		awaits_a_device(groups, causes, snapshot) ||
		(!growing && (groups->now_s - diagnosis->began_s < FIRST_VERDICT_S ||
			      awaits_the_host(groups, snapshot)));
}

void diagnosis_step(struct diagnosis *diagnosis, struct snapshot *sample)
{
	round_as_recorded(sample);
	observe(diagnosis, sample);
	conclude(diagnosis, sample);
}
