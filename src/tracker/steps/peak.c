/* Describes a step's peak: sums the tensors that are live at the peak by role, module and stack. */
#include "tracker/steps/peak.h"

#include "model/field_tables.h"
#include "tracker/steps/what_if.h"

#define MAX_PARTS 8
#define MOMENTS 64

struct step_view {
	const struct step_log *log;
	struct step_span span;
	bool is_failure;
};

/*
 * A tensor's role at allocation number `moment`. Without a backward pass, a tensor that outlives
 * the next step is assumed to be held by a variable (TENSORS_OTHER).
 */
static enum tensor_role role_at(const struct step_view *view, u32 index, u32 moment)
{
	const struct step_log *log = view->log;
	const struct step_tensor *tensor = step_tensor_at(log, index);

	if (tensor->kept_at <= moment)
		return TENSORS_OTHER;
	if (tensor->role != TENSORS_TEMPORARIES)
		return tensor->role;
	if (view->is_failure && tensor->call.phase < STEP_BACKWARD)
		return log->phase == STEP_FORWARD && index >= log->phase_at ? TENSORS_ACTIVATIONS
									    : TENSORS_OTHER;
	return !view->is_failure && tensor->freed_at == NEVER ? TENSORS_OTHER : TENSORS_TEMPORARIES;
}

/* Returns true when in doubt, so that the estimate of the largest batch that fits is low. */
static bool grows_with_batch(const struct step_view *view, u32 index, enum tensor_role role)
{
	const struct step_tensor *tensor = step_tensor_at(view->log, index);

	if (role == TENSORS_OTHER)
		return tensor->kept_at != NEVER || tensor->freed_at != NEVER;
	return role >= TENSORS_ACTIVATIONS && tensor->call.phase != STEP_OPTIMIZER;
}

/* Sums the tensors that are live at allocation number `moment`, except those older than the log. */
static struct peak_moment sum_at(const struct step_view *view, u32 moment)
{
	struct peak_moment sums = {0};

	for (u32 i = 0; i <= moment; i++) {
		if (!step_tensor_is_live(view->log, i, moment))
			continue;
		enum tensor_role role = role_at(view, i, moment);
		s64 size_bytes = step_tensor_at(view->log, i)->size_bytes;

		sums.role_bytes[role] += size_bytes;
		sums.batch_bytes += grows_with_batch(view, i, role) ? size_bytes : 0;
	}
	return sums;
}

static int largest_first(const void *left, const void *right)
{
	return COMPARE(((const struct peak_part *)right)->bytes,
		       ((const struct peak_part *)left)->bytes);
}

struct keyed_part {
	u64 key;
	struct peak_part part;
};

static void add_parts(const struct step_view *view, u32 moment, enum peak_part_kind kind,
		      struct snapshot *out)
{
	struct table sums = TABLE_OF(struct keyed_part);
	g_autoptr(GArray) parts = array_new(struct peak_part);

	for (u32 i = 0; i <= moment; i++) {
		const struct step_tensor *tensor = step_tensor_at(view->log, i);
		struct peak_part part = {.kind = kind, .name = tensor->module};
		u64 key = (uintptr_t)tensor->module;
		bool added;

		if (!step_tensor_is_live(view->log, i, moment) || (kind == PEAK_MODULE && !key))
			continue;
		if (kind == PEAK_TENSORS) {
			part.role = role_at(view, i, moment);
			part.stack = tensor->stack;
			key = hash_mix(hash_mix(key, tensor->stack->serial), part.role) | 1;
		}
		struct keyed_part *sum = table_put(&sums, key, &added);

		if (added)
			sum->part = part;
		sum->part.bytes += tensor->size_bytes;
		sum->part.count++;
	}
	table_for_each(const struct keyed_part, sum, &sums)
		g_array_append_vals(parts, &sum->part, 1);
	table_clear(&sums);
	g_array_sort(parts, largest_first);
	g_array_set_size(parts, MIN(parts->len, MAX_PARTS));
	array_for_each(struct peak_part, part, parts) {
		g_autofree char *operation = part->stack ? step_operation_of(part->stack) : NULL;

		part->operation = snapshot_string(out, operation);
	}
	g_array_append_vals(out->peak_parts, parts->data, parts->len);
}

/*
 * The number of the allocation with the highest total. On a tie the latest wins, because fewer of
 * its tensors are older than the log.
 */
static u32 highest_moment(const struct step_log *log, struct step_span span)
{
	u32 highest = span.from;

	for (u32 i = span.from; i < span.to; i++)
		if (step_tensor_at(log, i)->total_bytes >=
		    step_tensor_at(log, highest)->total_bytes)
			highest = i;
	return highest;
}

/* The range of allocations of the step that contains allocation number `moment`. */
static struct step_span step_around(const struct step_view *view, u32 moment)
{
	struct step_span step = view->span;

	array_for_each(const u32, end, view->log->step_ends) {
		if (*end <= moment)
			step.from = MAX(step.from, *end);
		else
			step.to = MIN(step.to, *end);
	}
	return step;
}

static void add_moments(const struct step_view *view, struct step_span step, struct snapshot *out)
{
	u64 length = step.to - step.from, count = MIN(length, MOMENTS);

	for (u64 i = 0; i < count; i++) {
		u32 moment = highest_moment(
			view->log, (struct step_span){step.from + length * i / count,
						      step.from + length * (i + 1) / count});
		struct peak_moment sums = sum_at(view, moment);

		sums.role_bytes[TENSORS_OTHER] +=
			step_tensor_at(view->log, moment)->total_bytes - roles_sum(sums.role_bytes);
		g_array_append_val(out->peak_moments, sums);
	}
}

static struct snapshot *describe(const struct step_view *view, u32 moment, s64 total_bytes)
{
	struct snapshot *out = snapshot_new();
	struct peak_moment sums = sum_at(view, moment);
	struct peak peak;

	shape_reset(&peak_shape, &peak);
	peak.is_traced = true;
	peak.is_failure = view->is_failure;
	peak.bytes = MAX(total_bytes, roles_sum(sums.role_bytes));
	sums.role_bytes[TENSORS_OTHER] += peak.bytes - roles_sum(sums.role_bytes);
	memcpy(peak.role_bytes, sums.role_bytes, sizeof(peak.role_bytes));
	peak.older_bytes = peak.role_bytes[TENSORS_OTHER];
	for (u32 i = 0; i <= moment; i++) {
		const struct step_tensor *tensor = step_tensor_at(view->log, i);

		peak.uses_autocast |= (tensor->call.marks & IN_AUTOCAST) != 0;
		if (step_tensor_is_live(view->log, i, moment) && tensor->kept_at <= moment)
			peak.older_bytes -= tensor->size_bytes;
	}
	array_for_each(const u32, end, view->log->step_ends)
		if (*end > view->log->first)
			peak.made_gradient_bytes =
				MAX(peak.made_gradient_bytes,
				    sum_at(view, *end - 1).role_bytes[TENSORS_GRADIENTS]);
	g_array_append_val(out->peaks, peak);
	add_parts(view, moment, PEAK_MODULE, out);
	add_parts(view, moment, PEAK_TENSORS, out);
	step_replay_remedies(view->log, view->span, moment, out);
	snapshot_hold_stacks(out);
	return out;
}

struct snapshot *step_peak_of(const struct step_log *log, struct step_span span)
{
	struct step_view view = {log, span, false};
	u32 moment = highest_moment(log, span);
	struct snapshot *out = describe(&view, moment, step_tensor_at(log, moment)->total_bytes);

	add_moments(&view, step_around(&view, moment), out);
	return out;
}

struct snapshot *step_peak_of_failure(const struct step_log *log, s64 total_bytes)
{
	/*
	 * Tensors may have been freed since the last allocation, so append the failed request to a
	 * copy of the log.
	 */
	struct step_log failed = *log;
	struct step_tensor request = {.stack = step_tensor_at(log, log->tensors->len - 1)->stack,
				      .total_bytes = total_bytes,
				      .freed_at = 0,
				      .kept_at = NEVER};
	g_autoptr(GArray) tensors = failed.tensors = g_array_copy(log->tensors);
	u32 moment = tensors->len;
	struct step_view view = {&failed, {moment, moment + 1}, true};

	g_array_append_val(tensors, request);
	struct snapshot *out = describe(&view, moment, total_bytes);

	add_moments(&view, view.span, out);
	return out;
}
