/* Tells apart the reasons for which a GPU had no room for a request. */
#include "diagnose/gpu_failures.h"

#include "base/text.h"
#include "diagnose/holder_lookup.h"
#include "diagnose/peak_remedies.h"
#include "diagnose/peaks.h"
#include "diagnose/phrases.h"
#include "model/censuses.h"
#include "model/device.h"

struct failure {
	const struct incident *incident;
	const struct peak *peak;     /* or NULL */
	const struct finding *climb; /* what was growing on that GPU; or NULL */
	struct finding finding;
	GString *evidence, *advice;
};

static const struct finding *growth_on(const GArray *findings, const struct finding *failed)
{
	array_for_each(const struct finding, finding, findings)
		if (finding->kind <= FINDING_GROWTH && finding->growth_bytes_per_s > 0 &&
		    finding->cause != CAUSE_START_UP && finding->pid == failed->pid &&
		    finding->device == failed->device &&
		    (finding->layer == LAYER_TENSOR || finding->layer == LAYER_GPU))
			return finding;
	return NULL;
}

/*
 * Returns the finding of growth on the GPU of `failed`, copied into `memory` with the failure's
 * `elapsed_s`. Returns NULL if nothing was growing then.
 */
static const struct finding *recall_climb(const struct snapshot *earlier, struct snapshot *memory,
					  const struct groups *groups,
					  const struct snapshot *sample,
					  const struct finding *failed)
{
	const struct subject *subject = groups_subject(groups, failed->pid);
	const struct device_state *device =
		subject ? subject_device(subject, failed->device) : NULL;
	const struct finding *known = earlier ? growth_on(earlier->findings, failed) : NULL;
	const struct finding *now =
		growth_on(sample->findings, failed) ?: growth_on(sample->early_growths, failed);
	struct finding early = {.layer = LAYER_TENSOR,
				.pid = failed->pid,
				.device = failed->device,
				.growth_bytes_per_s =
					device ? device->tensors.rise_bytes_per_s : 0};
	bool is_recent = sample->elapsed_s - failed->elapsed_s < SETTLED_S;

	if (known && known->elapsed_s != failed->elapsed_s)
		known = NULL;
	if (now && (known ? !known->cause : is_recent))
		known = now;
	else if (!known && is_recent && early.growth_bytes_per_s > 0)
		known = &early;
	if (!known)
		return NULL;
	struct finding *kept = snapshot_add_finding(memory, known);

	kept->stack = NULL;
	kept->elapsed_s = failed->elapsed_s;
	return kept;
}

static void describe_device(struct failure *failure)
{
	const struct incident *incident = failure->incident;
	GString *text = failure->evidence;

	if (incident->reserved_bytes != UNKNOWN)
		g_string_printf(text, "%sPyTorch had reserved %s, with %s of it in live tensors",
				failure->finding.bytes ? "" : "A moment after it, ",
				format_size(incident->reserved_bytes).text,
				format_size(incident->allocated_bytes).text);
	else if (incident->tensor_bytes != UNKNOWN)
		g_string_printf(text, "Tensors allocated since attach held %s",
				format_size(incident->tensor_bytes).text);
	else
		g_string_printf(text, "The process held %s from the driver since attach",
				format_size(incident->driver_bytes).text);
	if (incident->device_total_bytes != UNKNOWN)
		g_string_append_printf(
			text, "; the GPU has %s, of which other processes used %s a moment before",
			format_size(incident->device_total_bytes).text,
			format_size(incident->others_bytes).text);
	g_string_append_c(text, '.');
}

static bool blame_size(struct failure *failure)
{
	s64 total_bytes = failure->incident->device_total_bytes;

	if (total_bytes == UNKNOWN || failure->finding.bytes <= total_bytes)
		return false;
	failure->finding.cause = CAUSE_DOES_NOT_FIT;
	add_sentence(failure->advice, "This one request is larger than the whole GPU: check its "
				      "shape, or split the work into pieces.");
	return true;
}

static bool blame_growth(struct failure *failure, struct snapshot *sample)
{
	const struct finding *climb = failure->climb;

	if (!climb)
		return false;
	failure->finding.cause = climb->cause;
	failure->finding.holder = snapshot_string(sample, climb->holder) ?: failure->finding.holder;
	add_sentence(failure->evidence, "The memory kept between steps had been growing by %s.",
		     format_rate(climb->growth_bytes_per_s).text);
	add_sentence(failure->advice, "Stop that growth; a smaller batch would only delay this.");
	if (climb->advice)
		add_sentence(failure->advice, "%s", climb->advice);
	return true;
}

static const struct census_owner *largest_traceback(const struct snapshot *sample,
						    const struct finding *failed)
{
	array_for_each(const struct census_owner, owner, sample->owners)
		if (owner->pid == failed->pid && owner->device == failed->device &&
		    owner->route == ROUTE_EXCEPTION && owner->device_bytes >= failed->bytes)
			return owner;
	return NULL;
}

/* A census after the failure may find this failure's own traceback, so only an earlier one counts.
 */
static bool blame_traceback(struct failure *failure, const struct snapshot *sample)
{
	const struct census *census = censuses_find(sample, failure->finding.pid);
	const struct census_owner *owner = census && census->elapsed_s < failure->finding.elapsed_s
						   ? largest_traceback(sample, &failure->finding)
						   : NULL;

	if (failure->incident->retried_bytes >= failure->finding.bytes) {
		add_sentence(failure->evidence,
			     "%s was still held from an earlier attempt that failed too.",
			     format_size(failure->incident->retried_bytes).text);
		add_sentence(
			failure->advice,
			"The first exception's traceback keeps the locals of that attempt. Retry "
			"after the `except` block has been left, and keep no exception.");
	} else if (owner) {
		add_sentence(failure->evidence, "Before that, the frames of `%s` kept %s.",
			     owner->name, format_size(owner->device_bytes).text);
		add_sentence(
			failure->advice,
			"A traceback keeps the locals of an earlier attempt. Clear `%s` first.",
			owner->name);
	} else {
		return false;
	}
	failure->finding.cause = CAUSE_EXCEPTION;
	return true;
}

/* Before it fails, PyTorch gives back every segment that has no live block. */
static bool blame_segments(struct failure *failure)
{
	const struct incident *incident = failure->incident;
	s64 free_bytes = incident->reserved_bytes - incident->allocated_bytes;

	if (incident->expandable_segments || free_bytes <= 0 || free_bytes < failure->finding.bytes)
		return false;
	failure->finding.cause = CAUSE_SPLIT_SEGMENTS;
	add_sentence(failure->advice, "The cache had enough free bytes, but not in one piece: run "
				      "with PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.");
	return true;
}

static bool blame_others(struct failure *failure)
{
	const struct incident *incident = failure->incident;
	s64 needed_bytes = MAX(incident->reserved_bytes, 0) + failure->finding.bytes;

	if (incident->others_bytes <= incident->device_total_bytes / MINORITY_PARTS ||
	    needed_bytes > incident->device_total_bytes)
		return false;
	failure->finding.cause = CAUSE_OTHER_PROCESSES;
	add_sentence(failure->advice,
		     "Other processes hold much of this GPU, and the request would "
		     "fit without them: move one of the jobs to another GPU.");
	return true;
}

/*
 * Blames the size of the step itself. The cause is set only if the GPU's size is known, since
 * otherwise other processes cannot be ruled out.
 */
static void blame_step(struct failure *failure, const struct snapshot *sample)
{
	const struct peak *peak = failure->peak;

	if (peak && peak->usable_bytes != UNKNOWN &&
	    peak->reserved_bytes + failure->finding.bytes <
		    peak->usable_bytes - peak->capacity_bytes / MINOR_PARTS)
		add_sentence(failure->advice,
			     "A moment before, the GPU had room for it: look for a limit that the "
			     "job sets itself, as with set_per_process_memory_fraction().");
	else if (failure->incident->device_total_bytes != UNKNOWN)
		failure->finding.cause = CAUSE_DOES_NOT_FIT;
	if (!failure->peak || !peak_advise(failure->advice, sample, failure->peak))
		add_sentence(
			failure->advice,
			"Free what the top holders no longer need before this point, or ask for "
			"less at once, such as with a smaller batch.");
}

/* Handles a failure of unknown size. Only growth can be diagnosed without the request's size. */
static void blame_unsized(struct failure *failure, struct snapshot *sample)
{
	if (!blame_growth(failure, sample))
		add_sentence(
			failure->advice,
			"To get the line, size and cause, watch the next run as root, which allows "
			"probes. If the job kept running, it or a library caught the error.");
}

/*
 * Finds the failure's cause. Returns whether a smaller step would help; with any other cause it
 * would only hide the problem.
 */
static bool blame(struct failure *failure, struct snapshot *sample)
{
	if (!failure->finding.bytes) {
		blame_unsized(failure, sample);
		return false;
	}
	if (blame_size(failure) || blame_traceback(failure, sample) ||
	    blame_growth(failure, sample) || blame_segments(failure) || blame_others(failure))
		return false;
	blame_step(failure, sample);
	return true;
}

/* Drops the peak finding for this GPU, since that peak is the failed step's own memory. */
static void drop_passing_peak(struct snapshot *sample, const struct finding *failed)
{
	for (u32 i = sample->findings->len; i-- > 0;) {
		const struct finding *finding = &g_array_index(sample->findings, struct finding, i);

		if (finding->kind == FINDING_PEAK && finding->pid == failed->pid &&
		    finding->device == failed->device && finding->layer == failed->layer)
			g_array_remove_index(sample->findings, i);
	}
}

static void drop_remedies(struct snapshot *sample, const struct peak *peak)
{
	for (u32 i = sample->remedies->len; peak && i-- > 0;)
		if (g_array_index(sample->remedies, struct remedy, i).peak ==
		    peak_index(sample, peak))
			g_array_remove_index(sample->remedies, i);
}

static void add_finding(const struct incident *incident, const struct finding *climb,
			struct snapshot *sample)
{
	g_autoptr(GString) evidence = g_string_new(NULL), advice = g_string_new(NULL);
	struct failure failure = {incident, peak_of_finding(sample, &incident->finding),
				  climb,    incident->finding,
				  evidence, advice};
	struct finding *finding = &failure.finding;

	incident_match_holder(sample, finding);
	describe_device(&failure);
	if (!blame(&failure, sample))
		drop_remedies(sample, failure.peak);
	if (finding->cause == CAUSE_SPLIT_SEGMENTS && failure.peak)
		remedies_add_expandable_segments(sample, failure.peak);
	finding->message = snapshot_printf(
		sample, "%s ran out of memory: a request %s%s failed.",
		finding->device == UNKNOWN ? "A GPU" : device_name(finding->device).text,
		finding->bytes ? "for " : "of unknown size",
		finding->bytes ? format_size(finding->bytes).text : "");
	finding->evidence = snapshot_string(sample, evidence->str);
	finding->advice = snapshot_string(sample, advice->str);
	finding->bound_bytes = UNKNOWN;
	drop_passing_peak(sample, finding);
	g_array_append_vals(sample->findings, finding, 1);
}

void gpu_failures_add_findings(struct snapshot **memory, const struct groups *groups,
			       struct snapshot *sample)
{
	g_autoptr(Snapshot) earlier = g_steal_pointer(memory);

	array_for_each(const struct incident, incident, sample->incidents) {
		if (incident->finding.kind != FINDING_GPU_OOM)
			continue;
		*memory = *memory ?: snapshot_new();
		add_finding(incident,
			    recall_climb(earlier, *memory, groups, sample, &incident->finding),
			    sample);
	}
}
