/* One step of the diagnosis: remember the sample, find the causes, and put them in order. */
#include "diagnose/diagnosis.h"

#include "base/text.h"
#include "diagnose/bounded_growth.h"
#include "diagnose/cgroup_growth.h"
#include "diagnose/exited_processes.h"
#include "diagnose/forecast.h"
#include "diagnose/gpu_failures.h"
#include "diagnose/holder_lookup.h"
#include "diagnose/idle_gpu_processes.h"
#include "diagnose/job_findings.h"
#include "diagnose/kernel_growth.h"
#include "diagnose/leak_or_growth.h"
#include "diagnose/limits.h"
#include "diagnose/oom_kills.h"
#include "diagnose/page_cache_growth.h"
#include "diagnose/peaks.h"
#include "diagnose/rank_imbalance.h"
#include "diagnose/ray_store.h"
#include "diagnose/standby.h"
#include "diagnose/totals.h"
#include "diagnose/unconfirmed_growth.h"
#include "diagnose/wording.h"
#include "model/field_tables.h"

struct diagnosis {
	struct groups groups;
	struct unowned unowned;
	struct kernel_growth kernel_growth;
	struct forecasts forecasts;
	struct limits limits;
	struct endings endings;
	struct idle_tenants idle_tenants;
	GHashTable *page_caches;
	/* The growth that preceded each failed GPU allocation; see gpu_failures.h. */
	struct snapshot *failures;
	double began_s;
};

struct diagnosis *diagnosis_open(void)
{
	struct diagnosis *diagnosis = g_new0(struct diagnosis, 1);

	groups_init(&diagnosis->groups);
	unowned_init(&diagnosis->unowned);
	kernel_growth_init(&diagnosis->kernel_growth);
	forecasts_init(&diagnosis->forecasts);
	limits_init(&diagnosis->limits);
	endings_init(&diagnosis->endings);
	idle_tenants_init(&diagnosis->idle_tenants);
	diagnosis->page_caches = page_cache_growth_new();
	return diagnosis;
}

void diagnosis_close(struct diagnosis *diagnosis)
{
	if (!diagnosis)
		return;
	snapshot_unref(diagnosis->failures);
	g_hash_table_unref(diagnosis->page_caches);
	idle_tenants_clear(&diagnosis->idle_tenants);
	endings_clear(&diagnosis->endings);
	limits_clear(&diagnosis->limits);
	forecasts_clear(&diagnosis->forecasts);
	kernel_growth_clear(&diagnosis->kernel_growth);
	unowned_clear(&diagnosis->unowned);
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
	array_for_each(struct census, census, sample->censuses)
		shape_round(&census_shape, census);
	array_for_each(struct peak, peak, sample->peaks)
		shape_round(&peak_shape, peak);
	array_for_each(struct sighting, sighting, sample->sightings)
		shape_round(&sighting_shape, sighting);
}

static void observe(struct diagnosis *diagnosis, struct snapshot *sample)
{
	if (!diagnosis->groups.sample)
		diagnosis->began_s = sample->elapsed_s;
	groups_observe(&diagnosis->groups, sample);
	totals_observe(&diagnosis->groups, sample);
	unowned_observe(&diagnosis->unowned, sample);
	kernel_growth_observe(&diagnosis->kernel_growth, &diagnosis->groups, sample);
	forecasts_observe(&diagnosis->forecasts, sample);
	limits_observe(&diagnosis->limits, sample);
	g_autoptr(GPtrArray) subjects = groups_subjects(&diagnosis->groups);

	pointers_for_each(struct subject, subject, subjects) {
		census_history_observe(&subject->census_history, subject->process.pid, sample);
		if (subject_is_starting(&diagnosis->groups, subject, sample->start_up_s))
			sample->start_up_s = subject->phases.start_up_s;
	}
}

static void fill_row_rates(const struct groups *groups, struct snapshot *snapshot)
{
	for (u32 i = 0; i < MIN(snapshot->rows->len, groups->by_row->len); i++) {
		const struct group *group = groups->by_row->pdata[i];

		g_array_index(snapshot->rows, struct row, i).growth_bytes_per_s =
			group ? group_rate(groups, group) : 0;
	}
}

static GArray *find_causes(const struct groups *groups, const struct snapshot *sample)
{
	GArray *causes = array_new(struct cause);
	g_autoptr(GArray) own = array_new(struct cause);
	g_autoptr(GPtrArray) subjects = groups_subjects(groups);

	pointers_for_each(struct subject, subject, subjects) {
		g_array_set_size(own, 0);
		find_growth(groups, sample, subject, own);
		find_plateaus(groups, sample, subject, own);
		find_peaks(groups, sample, subject, own);
		find_copies(groups, subject, own);
		find_gpu_caches(groups, subject, own);
		g_array_append_vals(causes, own->data, own->len);
	}
	return causes;
}

static bool has_held_verdict(const GArray *causes, const struct subject *subject)
{
	array_for_each(const struct cause, cause, causes)
		if (cause->is_held && (!subject || cause->subject == subject))
			return true;
	return false;
}

/*
 * While a process's verdict waits for evidence, its findings about memory that does not grow are
 * left out too, since alone they would mislead.
 */
static void add_findings(const struct groups *groups, const GArray *causes,
			 struct snapshot *snapshot)
{
	u32 settled_count = 0;

	array_for_each(const struct cause, cause, causes) {
		bool is_settled = cause->bytes_per_s <= 0;

		if (is_settled && (settled_count++ >= MAX_SETTLED_FINDINGS ||
				   has_held_verdict(causes, cause->subject)))
			continue;
		struct finding finding = finding_from_cause(groups, cause, snapshot);

		g_array_append_val(cause->is_held ? snapshot->early_growths : snapshot->findings,
				   finding);
	}
}

static bool has_verdict_on(const GArray *causes, const struct gpu_account *account)
{
	array_for_each(const struct cause, cause, causes)
		if (cause->bytes_per_s > 0 && cause->on_device &&
		    cause->device == account->device &&
		    (cause->pid == account->pid || cause->other_processes))
			return true;
	return false;
}

/*
 * The report must not say that nothing grows while the memory that a GPU keeps between steps is
 * rising, or has not been watched for long enough.
 */
static bool awaits_a_device(const struct groups *groups, const GArray *causes,
			    struct snapshot *snapshot)
{
	bool awaits = false;

	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts) {
		const struct subject *subject = groups_subject(groups, account->pid);
		const struct device_state *device =
			subject ? subject_device(subject, account->device) : NULL;

		if (!device || has_verdict_on(causes, account))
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

/*
 * Whether host memory has begun to rise, too recently for a verdict. The report must then not say
 * that nothing grows.
 */
static bool awaits_the_host(const struct groups *groups, const struct snapshot *snapshot)
{
	array_for_each(const struct process, process, snapshot->processes) {
		const struct subject *subject = groups_subject(groups, process->pid);

		if (subject && subject_has_begun_to_rise(subject))
			return true;
	}
	return false;
}

static bool has_growth(const struct snapshot *snapshot)
{
	array_for_each(const struct finding, finding, snapshot->findings) {
		const struct process *process = snapshot_process(snapshot, finding->pid);

		if (finding->kind <= FINDING_GROWTH && finding->growth_bytes_per_s > 0 &&
		    (!finding->ended || (process && process->exited)))
			return true;
	}
	return false;
}

static void conclude(struct diagnosis *diagnosis, struct snapshot *snapshot)
{
	const struct groups *groups = &diagnosis->groups;
	g_autoptr(GArray) causes = find_causes(groups, snapshot);
	bool awaits_unowned = unowned_find(&diagnosis->unowned, groups, snapshot, causes);

	awaits_unowned |= kernel_growth_find(&diagnosis->kernel_growth, groups, snapshot, causes);
	causes_rank(causes);
	causes_explain(groups, snapshot, causes);
	standby_recall(groups, causes);
	ray_store_find_holders(snapshot, causes);
	g_autoptr(GArray) forecasts = forecasts_conclude(&diagnosis->forecasts, causes, snapshot);

	fill_row_rates(groups, snapshot);
	findings_from_incidents(snapshot);
	add_findings(groups, causes, snapshot);
	peaks_complete(snapshot);
	gpu_failures_add_findings(&diagnosis->failures, groups, snapshot);
	g_array_append_vals(snapshot->findings, forecasts->data, forecasts->len);
	early_growths_add(groups, causes, snapshot);
	ray_store_request_searches(causes, snapshot);
	peaks_add_findings(snapshot);
	limits_add_findings(&diagnosis->limits, snapshot);
	standby_conclude(groups, causes, snapshot);
	endings_conclude(&diagnosis->endings, snapshot);
	/* This comes after endings_conclude(), which restores a killed process's holders. */
	array_for_each(struct finding, finding, snapshot->findings)
		if (finding->kind == FINDING_OOM_KILL)
			incident_match_holder(snapshot, finding);
	idle_tenants_add_findings(&diagnosis->idle_tenants, snapshot);
	imbalance_add_findings(snapshot);
	job_findings_merge(snapshot);
	findings_sort(snapshot);
	holders_sort(snapshot);
	page_cache_growth_note(diagnosis->page_caches, snapshot);
	snapshot->still_watching =
		awaits_a_device(groups, causes, snapshot) ||
		(!has_growth(snapshot) &&
		 (groups->now_s - diagnosis->began_s < FIRST_VERDICT_S || awaits_unowned ||
		  has_held_verdict(causes, NULL) || awaits_the_host(groups, snapshot)));
}

void diagnosis_step(struct diagnosis *diagnosis, struct snapshot *sample)
{
	round_as_recorded(sample);
	observe(diagnosis, sample);
	conclude(diagnosis, sample);
}

static bool has_finding_for(const struct snapshot *snapshot, const struct holder *holder)
{
	array_for_each(const struct finding, finding, snapshot->findings)
		if (finding->pid == holder->pid &&
		    (holder->is_tentative ? !g_strcmp0(finding->holder, holder->name)
					  : finding->holder || finding_wants_holder(finding)))
			return true;
	return false;
}

void diagnosis_drop_unjudged_holders(struct snapshot *judged)
{
	for (u32 i = judged->holders->len; i-- > 0;)
		if (!has_finding_for(judged, &g_array_index(judged->holders, struct holder, i)))
			g_array_remove_index(judged->holders, i);
}
