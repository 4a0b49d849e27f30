/*
 * Runs a new diagnosis on the recorded samples, and copies its results into the recorded reports.
 */
#include "cli/rediagnose_recording.h"

#include "base/log.h"
#include "diagnose/diagnosis.h"

struct rejudge {
	struct diagnosis *diagnosis;
	struct snapshot *judged; /* the last sample that was diagnosed, or NULL */
};

static void take_sample(struct snapshot *sample, void *context)
{
	struct rejudge *rejudge = context;

	diagnosis_step(rejudge->diagnosis, sample);
	snapshot_unref(rejudge->judged);
	rejudge->judged = snapshot_ref(sample);
}

int rejudge_open(struct recording *recording, const char *path, struct rejudge **out)
{
	if (!recording_has_samples(recording))
		return log_error(-EINVAL,
				 "%s is %s, which keeps no samples to judge again; leave out "
				 "--rejudge, or make a new one with --record",
				 path,
				 recording_is_json(recording) ? "saved JSON"
							      : "a recording of format 1");
	*out = g_new0(struct rejudge, 1);
	(*out)->diagnosis = diagnosis_open();
	recording_follow_samples(recording, (struct sample_sink){take_sample, *out});
	return 0;
}

void rejudge_close(struct rejudge *rejudge)
{
	if (!rejudge)
		return;
	diagnosis_close(rejudge->diagnosis);
	snapshot_unref(rejudge->judged);
	g_free(rejudge);
}

static void move_findings(const struct snapshot *judged, struct snapshot *report)
{
	g_array_set_size(report->findings, 0);
	g_array_set_size(report->holders, 0);
	array_for_each(const struct finding, finding, judged->findings)
		snapshot_add_finding(report, finding);
	array_for_each(const struct holder, holder, judged->holders)
		snapshot_add_holder(report, holder);
	diagnosis_drop_unjudged_holders(report);
}

void rejudge_apply(const struct rejudge *rejudge, struct snapshot *report)
{
	const struct snapshot *judged = rejudge->judged;

	if (!judged || judged->elapsed_s != report->elapsed_s) {
		snapshot_note(report, "the sample of this report is missing from the recording, so "
				      "its findings are those that were recorded");
		return;
	}
	move_findings(judged, report);
	peaks_drop(report);
	peaks_copy(judged, report);
	report->still_watching = judged->still_watching;
	g_ptr_array_remove_range(report->notes, 0, report->verdict_notes);
	report->verdict_notes = 0;
	for (u32 i = 0; i < judged->verdict_notes; i++)
		snapshot_add_verdict_note(report, snapshot_string(report, judged->notes->pdata[i]));
	array_for_each(struct cgroup, cgroup, report->cgroups) {
		const struct cgroup *same = snapshot_cgroup(judged, cgroup->path) ?: cgroup;

		cgroup->growth_bytes_per_s = same->growth_bytes_per_s;
		cgroup->seconds_to_limit = same->seconds_to_limit;
	}
}
