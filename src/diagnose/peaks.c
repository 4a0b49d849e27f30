/* Joins a peak to the census of its process, and works out how much more would fit. */
#include "diagnose/peaks.h"

#include <math.h>

#include "base/text.h"
#include "diagnose/peak_remedies.h"
#include "diagnose/phrases.h"
#include "diagnose/thresholds.h"
#include "model/device.h"

/* The tensor bytes by role on the peak's device; NULL until there has been a census. */
static const struct census_roles *census_of(const struct snapshot *sample, const struct peak *peak)
{
	array_for_each(const struct census_roles, roles, sample->census_roles)
		if (roles->pid == peak->pid && roles->device == peak->device &&
		    roles->on_host == peak->on_host)
			return roles;
	return NULL;
}

static void move_role(s64 role_bytes[TENSOR_ROLE_COUNT], enum tensor_role role, s64 bytes)
{
	bytes = CLAMP(bytes, 0, MAX(role_bytes[TENSORS_OTHER], 0));
	role_bytes[TENSORS_OTHER] -= bytes;
	role_bytes[role] += bytes;
}

static const enum tensor_role lasting[] = {TENSORS_PARAMETERS, TENSORS_OPTIMIZER, TENSORS_KV_CACHE,
					   TENSORS_GRADIENTS};

static s64 untraced_bytes_of(const struct peak *peak, const struct census_roles *census,
			     enum tensor_role role)
{
	return MAX(census->role_bytes[role] - (role == TENSORS_GRADIENTS ? peak->made_gradient_bytes
									 : peak->role_bytes[role]),
		   0);
}

/*
 * Adds the tensors that the traced steps did not allocate to a host peak. On a GPU the allocator's
 * total includes them already.
 */
static void add_older_tensors(struct snapshot *sample, struct peak *peak,
			      const struct census_roles *census)
{
	s64 bytes = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(lasting); i++)
		bytes += untraced_bytes_of(peak, census, lasting[i]);
	peak->bytes += bytes;
	peak->older_bytes += bytes;
	peak->role_bytes[TENSORS_OTHER] += bytes;
	array_for_each(struct peak_moment, moment, sample->peak_moments)
		if (moment->peak == peak_index(sample, peak))
			moment->role_bytes[TENSORS_OTHER] += bytes;
}

/*
 * Bytes that the census found in a role, but that the traced steps did not allocate, are among the
 * older tensors. Gradients are freed and made again, so untraced ones count only if they fit within
 * those older bytes.
 */
static void give_roles(struct snapshot *sample, struct peak *peak,
		       const struct census_roles *census)
{
	for (size_t i = 0; i < G_N_ELEMENTS(lasting); i++) {
		enum tensor_role role = lasting[i];
		s64 bytes = untraced_bytes_of(peak, census, role);

		if (role == TENSORS_GRADIENTS && bytes > peak->older_bytes)
			continue;
		bytes = CLAMP(bytes, 0, MAX(peak->older_bytes, 0));
		peak->older_bytes -= bytes;
		move_role(peak->role_bytes, role, bytes);
		array_for_each(struct peak_moment, moment, sample->peak_moments)
			if (moment->peak == peak_index(sample, peak))
				move_role(moment->role_bytes, role, bytes);
	}
}

/*
 * Estimates the memory lost to fragmentation. One small block can keep a freed segment from being
 * used again for the step's largest tensor.
 */
static double gap_bytes(const struct snapshot *sample, const struct peak *peak, double batch_bytes)
{
	double bytes = batch_bytes / BATCH_GAP_PARTS;

	array_for_each(const struct peak_part, part, sample->peak_parts)
		if (part->peak == peak_index(sample, peak) && part->kind == PEAK_TENSORS &&
		    part->role >= TENSORS_ACTIVATIONS && part->count > 0)
			bytes = MAX(bytes, (double)part->bytes / (double)part->count);
	return MIN(bytes, batch_bytes);
}

/*
 * Returns by what factor the batch could grow and still fit. Any part of the peak that the traced
 * steps missed is assumed to scale with the batch.
 */
static double batch_times(const struct snapshot *sample, const struct peak *peak)
{
	double times = INFINITY, traced_bytes = 0;

	if (!peak->is_traced || peak->is_failure || peak->usable_bytes == UNKNOWN)
		return UNKNOWN;
	array_for_each(const struct peak_moment, moment, sample->peak_moments)
		if (moment->peak == peak_index(sample, peak))
			traced_bytes = MAX(traced_bytes, (double)roles_sum(moment->role_bytes));
	array_for_each(const struct peak_moment, moment, sample->peak_moments) {
		double fixed_bytes = (double)(roles_sum(moment->role_bytes) - moment->batch_bytes);
		double bytes = (double)(moment->batch_bytes + peak->bytes) - traced_bytes;

		if (moment->peak == peak_index(sample, peak) && bytes > 0)
			times = MIN(times, ((double)peak->usable_bytes - fixed_bytes) /
						   (bytes + gap_bytes(sample, peak, bytes)));
	}
	return isfinite(times) ? MAX(floor(times * 100) / 100, 1) : UNKNOWN;
}

void peaks_complete(struct snapshot *sample)
{
	array_for_each(struct peak, peak, sample->peaks) {
		const struct census_roles *census = census_of(sample, peak);
		s64 untraced_bytes =
			peak->is_traced ? peak->missed_bytes : peak->bytes - peak->older_bytes;

		if (census && peak->on_host)
			add_older_tensors(sample, peak, census);
		if (census)
			give_roles(sample, peak, census);
		peak->unknown_bytes = census          ? untraced_bytes
				      : peak->on_host ? UNKNOWN
						      : untraced_bytes + peak->older_bytes;
		peak->room_bytes = peak->usable_bytes == UNKNOWN
					   ? UNKNOWN
					   : MAX(peak->usable_bytes - peak->bytes, 0);
		peak->batch_times = batch_times(sample, peak);
		remedies_add(sample, peak, census);
	}
	remedies_finish(sample);
}

bool peak_advise(GString *out, const struct snapshot *sample, const struct peak *peak)
{
	array_for_each(const struct remedy, remedy, sample->remedies) {
		if (remedy->peak != peak_index(sample, peak))
			continue;
		add_sentence(out, "%s That saves about %s.", remedy->text,
			     format_size(remedy->saves_bytes).text);
		return true;
	}
	return false;
}

static bool is_told_of(const struct snapshot *sample, const struct peak *peak)
{
	const GArray *lists[] = {sample->findings, sample->early_growths};

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		array_for_each(const struct finding, finding, lists[i])
			if (finding->pid == peak->pid && finding->device == peak->device &&
			    (finding->kind <= FINDING_GROWTH || finding->kind == FINDING_GPU_OOM))
				return true;
	return false;
}

static const struct stack *largest_stack(const struct snapshot *sample, const struct peak *peak)
{
	array_for_each(const struct peak_part, part, sample->peak_parts)
		if (part->peak == peak_index(sample, peak) && part->kind == PEAK_TENSORS)
			return part->stack;
	return NULL;
}

/*
 * Compares the free memory with what one step adds, and not with the GPU's size, since a server may
 * fill its GPU on purpose and have only small steps.
 */
static bool is_near_limit(const struct peak *peak)
{
	return !peak->is_failure && peak->room_bytes != UNKNOWN && peak->floor_bytes != UNKNOWN &&
	       peak->room_bytes < (peak->bytes - peak->floor_bytes) / NEAR_LIMIT_PARTS;
}

static void add_finding(struct snapshot *sample, const struct peak *peak)
{
	const struct process *process = snapshot_process(sample, peak->pid);
	g_autoptr(GString) advice = g_string_new("It fits as it is, but a longer input may not.");

	if (!peak_advise(advice, sample, peak))
		add_sentence(advice, "To make room, use a smaller batch.");
	struct finding finding = {
		.kind = FINDING_NEAR_LIMIT,
		.layer = LAYER_TENSOR,
		.pid = peak->pid,
		.device = peak->device,
		.cgroup = process ? process->cgroup : NULL,
		.stack = largest_stack(sample, peak),
		.bytes = peak->bytes,
		.seconds_to_limit = UNKNOWN,
		.bound_bytes = UNKNOWN,
		.elapsed_s = peak->is_traced ? peak->elapsed_s : sample->elapsed_s,
		.message = snapshot_printf(
			sample, "Tensors peak at %s%s on %s, which has %s; only %s is left then.",
			peak->is_traced ? "" : "up to ", format_size(peak->bytes).text,
			device_name(peak->device).text, format_size(peak->capacity_bytes).text,
			format_size(peak->room_bytes).text),
		.evidence = snapshot_printf(
			sample,
			"Between steps tensors hold %s, and each step adds %s. Contexts, libraries "
			"and other processes take %s of the GPU.",
			format_size(peak->floor_bytes).text,
			format_size(peak->bytes - peak->floor_bytes).text,
			format_size(peak->capacity_bytes - peak->usable_bytes).text),
		.advice = snapshot_string(sample, advice->str),
	};

	g_array_append_val(sample->findings, finding);
}

void peaks_add_findings(struct snapshot *sample)
{
	array_for_each(const struct peak, peak, sample->peaks)
		if (is_near_limit(peak) && !is_told_of(sample, peak))
			add_finding(sample, peak);
}
