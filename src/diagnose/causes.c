/* Joins what several layers, lines and processes saw of one cause, and ranks the causes. */
#include "diagnose/causes.h"

#include "model/frameworks.h"

struct cause cause_from_group(enum finding_kind kind, const struct group *group)
{
	return (struct cause){
		.kind = kind,
		.layer = group->key.layer,
		.memory = group->kind,
		.role = group->key.role,
		.subject = group->key.subject,
		.pid = group->key.subject->process.pid,
		.on_device = group->key.on_device,
		.device = group->key.device,
		.stack = group->stack,
		.bytes = group->bytes,
		.seen_by = LAYER_BIT(group->key.layer),
	};
}

double cause_amount(const struct cause *cause)
{
	return cause->bytes_per_s > 0 ? cause->bytes_per_s : cause->bytes;
}

/* The nearer a layer is to the program's own request, the better it knows who asked. */
static int authority(const struct cause *cause)
{
	static const int by_layer[LAYER_COUNT] = {
		[LAYER_PAGES] = 1,  [LAYER_MMAP] = 2, [LAYER_HEAP] = 3,
		[LAYER_PINNED] = 4, [LAYER_GPU] = 4,  [LAYER_TENSOR] = 5,
	};

	return cause->role == ROLE_BACKING ? 0 : by_layer[cause->layer] + 5 * cause->on_device;
}

static int by_importance(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;
	double weight_a = cause_amount(a) / (a->untouched ? UNTOUCHED_PARTS : 1);
	double weight_b = cause_amount(b) / (b->untouched ? UNTOUCHED_PARTS : 1);

	return COMPARE(b->bytes_per_s > 0, a->bytes_per_s > 0) ?: COMPARE(weight_b, weight_a) ?:
	       COMPARE(a->pid, b->pid) ?: COMPARE(authority(b), authority(a));
}

static bool is_merged(const struct cause *cause)
{
	return !cause->subject;
}

void causes_drop_merged(GArray *causes)
{
	u32 kept = 0;

	array_for_each(struct cause, cause, causes)
		if (!is_merged(cause))
			g_array_index(causes, struct cause, kept++) = *cause;
	g_array_set_size(causes, kept);
}

void causes_merge_pairs(GArray *causes, bool (*merge)(struct cause *, const struct cause *))
{
	g_array_sort(causes, by_importance);
	for (u32 i = 0; i < causes->len; i++) {
		struct cause *kept = &g_array_index(causes, struct cause, i);

		for (u32 j = i + 1; j < causes->len && !is_merged(kept); j++) {
			struct cause *other = &g_array_index(causes, struct cause, j);

			if (!is_merged(other) && merge(kept, other))
				other->subject = NULL;
		}
	}
	causes_drop_merged(causes);
}

static double touched_amount(const struct cause *cause)
{
	return cause->layer == LAYER_PAGES ? cause_amount(cause) : cause->touched;
}

static bool merge_same_line(struct cause *kept, const struct cause *other)
{
	u32 seen_by = kept->seen_by | other->seen_by;
	double touched = MAX(touched_amount(kept), touched_amount(other));

	if (kept->kind != other->kind || !same_line(kept->stack, other->stack) ||
	    (kept->kind == FINDING_LEAK && kept->on_device != other->on_device) ||
	    (kept->on_device && other->on_device && kept->device != other->device))
		return false;
	if (authority(other) > authority(kept) &&
	    cause_amount(other) >= cause_amount(kept) * AUTHORITY_FRACTION)
		*kept = *other;
	else if (other->on_device && !kept->on_device)
		return false;
	kept->seen_by = seen_by;
	kept->touched = touched;
	return true;
}

/* Whether the memory of `lower` could be what the blocks of `upper` lie in. */
static bool could_underlie(const struct cause *lower, const struct cause *upper)
{
	if (lower->kind != upper->kind || lower->on_device != upper->on_device ||
	    lower->device != upper->device || authority(lower) >= authority(upper))
		return false;
	if (lower->layer == LAYER_GPU)
		return stack_fills_gpu_cache(lower->stack);
	if (upper->layer == LAYER_MMAP)
		return lower->layer == LAYER_PAGES && lower->memory == upper->memory;
	return upper->layer != LAYER_PAGES && lower->memory != MEMORY_PYTHON_ARENA &&
	       (lower->layer == LAYER_PAGES || lower->layer == LAYER_MMAP);
}

/* First touch can blame the innocent: blocks that have no pages of their own explain others'. */
static void explain_by_allocators(GArray *seen)
{
	array_for_each(struct cause, upper, seen) {
		double spare = is_merged(upper) ? 0 : cause_amount(upper) - upper->touched;

		array_for_each(struct cause, lower, seen) {
			if (is_merged(lower) || !could_underlie(lower, upper) ||
			    cause_amount(lower) > BACKING_TIMES * spare)
				continue;
			spare -= cause_amount(lower);
			upper->seen_by |= lower->seen_by;
			if (lower->layer == LAYER_PAGES && !upper->first_touch &&
			    cause_amount(lower) > cause_amount(upper) / MAJORITY_PARTS)
				upper->first_touch = lower->stack;
			lower->subject = NULL;
		}
	}
	causes_drop_merged(seen);
}

static bool same_function(const struct stack *a, const struct stack *b)
{
	return a && b && a->lead && b->lead && a->lead->function == b->lead->function &&
	       a->lead->file == b->lead->file;
}

/* How large a cause may be, against a larger one, and still count as a part of it. */
static double minor_fraction(const struct cause *kept, const struct cause *other)
{
	if (!same_function(kept->stack, other->stack))
		return MINOR_FRACTION;
	/* First touch alone is too weak to tell two causes in one function apart. */
	return other->seen_by == LAYER_BIT(LAYER_PAGES) && other->memory != MEMORY_PYTHON_ARENA
		       ? 1
		       : MINOR_NEIGHBOUR_FRACTION;
}

static bool is_starting(const struct cause *cause)
{
	return cause->bytes_per_s > 0 && phase_is_start_up(stack_phase(cause->stack, NULL));
}

/* An object is seldom one block: its small parts grow beside it, on neighbouring lines. */
static bool merge_minor(struct cause *kept, const struct cause *other)
{
	double fraction = cause_amount(other) / cause_amount(kept);

	if (kept->on_device != other->on_device || kept->device != other->device ||
	    is_starting(kept) != is_starting(other) || kept->untouched ||
	    (kept->on_device && kept->layer != other->layer) ||
	    fraction > minor_fraction(kept, other))
		return false;
	if (kept->kind == FINDING_FRAGMENTATION && other->kind == FINDING_LEAK)
		kept->suspect = kept->suspect ?: other->stack;
	else if (kept->kind == other->kind && !same_line(kept->stack, other->stack))
		kept->companion = kept->companion ?: other->stack;
	return true;
}

/* Whether a leak on the host is the other half of one on a device. */
static bool is_host_side(const struct cause *host, const struct cause *device)
{
	if (host->on_device || host->kind != FINDING_LEAK || host->layer == LAYER_PINNED ||
	    host->layer == LAYER_TENSOR || !device->on_device || device->kind != FINDING_LEAK)
		return false;
	if (same_line(host->stack, device->stack))
		return true;
	/* An autograd graph's nodes lie in freed blocks that any of PyTorch's code touched first.
	 */
	return device->layer == LAYER_TENSOR && host->memory != MEMORY_PYTHON_ARENA &&
	       !(host->seen_by & LAYER_BIT(LAYER_TENSOR)) &&
	       stack_is_in_framework(host->stack, FRAMEWORK_PYTORCH);
}

/* Each tensor on a device has records on the host, and a kept graph has more of those than data. */
static void fold_host_sides(GArray *seen)
{
	array_for_each(struct cause, device, seen)
		array_for_each(struct cause, host, seen) {
			if (is_merged(host) || is_merged(device) || !is_host_side(host, device))
				continue;
			device->host_bytes_per_s += host->bytes_per_s;
			device->resident_bytes_per_s += host->resident_bytes_per_s;
			host->subject = NULL;
		}
	causes_drop_merged(seen);
}

void causes_merge_layers(GArray *seen, GArray *causes)
{
	g_array_sort(seen, by_importance);
	g_array_set_size(seen, MIN(seen->len, MAX_CANDIDATES));
	causes_merge_pairs(seen, merge_same_line);
	explain_by_allocators(seen);
	causes_merge_pairs(seen, merge_minor);
	fold_host_sides(seen);
	g_array_append_vals(causes, seen->data, MIN(seen->len, MAX_CAUSES_PER_PROCESS));
}

bool are_relatives(const struct process *a, const struct process *b)
{
	return a->pid != b->pid &&
	       (a->parent_pid == b->parent_pid || a->parent_pid == b->pid ||
		b->parent_pid == a->pid) &&
	       g_strcmp0(a->cgroup, b->cgroup) == 0;
}

static bool merge_siblings(struct cause *kept, const struct cause *other)
{
	if (kept->kind != other->kind || kept->why != other->why ||
	    kept->on_device != other->on_device || kept->device != other->device ||
	    (kept->bytes_per_s > 0) != (other->bytes_per_s > 0) ||
	    !same_line(kept->stack, other->stack) ||
	    !are_relatives(&kept->subject->process, &other->subject->process))
		return false;
	/* Evidence is gathered in one of them, so the same one must speak for all each time. */
	if (other->pid < kept->pid &&
	    other->own_bytes_per_s > kept->own_bytes_per_s / MAJORITY_PARTS) {
		kept->subject = other->subject;
		kept->pid = other->pid;
		kept->own_bytes_per_s = other->own_bytes_per_s;
	}
	/* Peaks need not coincide, so their sum would be a figure that never occurred. */
	if (kept->kind != FINDING_PEAK)
		kept->bytes += other->bytes;
	kept->bytes_per_s += other->bytes_per_s;
	kept->resident_bytes_per_s += other->resident_bytes_per_s;
	kept->host_bytes_per_s += other->host_bytes_per_s;
	kept->other_processes += 1 + other->other_processes;
	return true;
}

void causes_rank(GArray *causes)
{
	array_for_each(struct cause, cause, causes)
		cause->own_bytes_per_s = cause->own_bytes_per_s ?: cause->bytes_per_s;
	causes_merge_pairs(causes, merge_siblings);
	g_array_sort(causes, by_importance);
}
