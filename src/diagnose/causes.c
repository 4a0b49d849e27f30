/* Merges causes that several layers or sibling processes share, and ranks them. */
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
		.is_first_touch = group->key.layer == LAYER_PAGES,
	};
}

double cause_amount(const struct cause *cause)
{
	return cause->bytes_per_s > 0 ? cause->bytes_per_s : cause->bytes;
}

/* Ranks layers: the nearer one is to the program's own request, the more exact its line is. */
static int authority(const struct cause *cause)
{
	static const int by_layer[LAYER_COUNT] = {
		[LAYER_PAGES] = 1,  [LAYER_MMAP] = 2, [LAYER_HEAP] = 3,
		[LAYER_PINNED] = 4, [LAYER_GPU] = 4,  [LAYER_TENSOR] = 5,
	};

	return cause->role == ROLE_BACKING ? 0 : by_layer[cause->layer] + 5 * cause->on_device;
}

static double weight_of(const struct cause *cause)
{
	return cause_amount(cause) * subject_line_weight(cause->subject, cause->stack) /
	       (cause->untouched ? UNTOUCHED_PARTS : 1);
}

static int by_importance(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;
	double weight_a = weight_of(a), weight_b = weight_of(b);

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
	bool is_first_touch = kept->is_first_touch && other->is_first_touch;
	double touched = MAX(touched_amount(kept), touched_amount(other));

	if (kept->kind != other->kind || !same_line(kept->stack, other->stack) ||
	    (kept->on_device && other->on_device && kept->device != other->device))
		return false;
	if (authority(other) > authority(kept) &&
	    cause_amount(other) >= cause_amount(kept) * AUTHORITY_FRACTION)
		*kept = *other;
	else if (other->on_device && !kept->on_device)
		return false;
	kept->is_first_touch = is_first_touch;
	kept->touched = touched;
	return true;
}

/* Whether the blocks of `upper` could lie in the memory of `lower`, a cause in a lower layer. */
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

/*
 * Prefers the line that allocated a block to the line that first touched its pages. If a line's
 * blocks exceed the pages that it touched, they explain causes in lower layers, which are dropped.
 */
static void explain_by_allocators(GArray *seen)
{
	array_for_each(struct cause, upper, seen) {
		double spare = is_merged(upper) ? 0 : cause_amount(upper) - upper->touched;

		array_for_each(struct cause, lower, seen) {
			if (is_merged(lower) || !could_underlie(lower, upper) ||
			    cause_amount(lower) > BACKING_TIMES * spare)
				continue;
			spare -= cause_amount(lower);
			lower->subject = NULL;
		}
	}
	causes_drop_merged(seen);
}

bool same_function(const struct stack *a, const struct stack *b)
{
	return a && b && a->lead && b->lead && a->lead->function == b->lead->function &&
	       a->lead->file == b->lead->file;
}

/* The largest fraction of `kept` at which `other` still counts as a part of it. */
static double minor_fraction(const struct cause *kept, const struct cause *other)
{
	if (!same_function(kept->stack, other->stack))
		return MINOR_FRACTION;
	/*
	 * The line that first touched a page is too weak evidence to tell two causes in one
	 * function apart.
	 */
	return other->is_first_touch && other->memory != MEMORY_PYTHON_ARENA
		       ? 1
		       : MINOR_NEIGHBOUR_FRACTION;
}

/*
 * An object is seldom one block, and its small parts are allocated on neighbouring lines. So a
 * small cause is merged into a large one.
 */
static bool merge_minor(struct cause *kept, const struct cause *other)
{
	return kept->on_device == other->on_device && kept->device == other->device &&
	       (!kept->on_device || kept->layer == other->layer) &&
	       cause_amount(other) / cause_amount(kept) <= minor_fraction(kept, other);
}

void causes_merge_layers(GArray *seen, GArray *causes)
{
	g_array_sort(seen, by_importance);
	g_array_set_size(seen, MIN(seen->len, MAX_CANDIDATES));
	causes_merge_pairs(seen, merge_same_line);
	explain_by_allocators(seen);
	causes_merge_pairs(seen, merge_minor);
	g_array_append_vals(causes, seen->data, MIN(seen->len, MAX_CAUSES_PER_PROCESS));
}

bool are_kept_alike(const struct holder *a, const struct holder *b)
{
	return a && b && a->kept_at.file && a->kept_at.line == b->kept_at.line &&
	       g_strcmp0(a->kept_at.file, b->kept_at.file) == 0;
}

bool are_relatives(const struct process *a, const struct process *b)
{
	return a->pid != b->pid &&
	       (a->parent_pid == b->parent_pid || a->parent_pid == b->pid ||
		b->parent_pid == a->pid) &&
	       g_strcmp0(a->cgroup, b->cgroup) == 0;
}

/*
 * Whether two sibling processes have the same cause. Evidence is gathered in only one sibling, and
 * may change its line, while the others still have the line that first touched the pages.
 */
static bool are_alike(const struct cause *a, const struct cause *b)
{
	if ((a->why && b->why && a->why != b->why) ||
	    (a->kind != b->kind && MAX(a->kind, b->kind) > FINDING_FRAGMENTATION))
		return false;
	return same_line(a->stack, b->stack) || same_line(a->first_touch, b->stack) ||
	       same_line(a->stack, b->first_touch) ||
	       (are_kept_alike(a->holder, b->holder) &&
		g_str_equal(a->holder->name, b->holder->name));
}

/* Each report must name the same sibling: the one with the evidence, or else the lowest pid. */
static bool is_better_representative(const struct cause *other, const struct cause *kept)
{
	int order = COMPARE(other->holder != NULL, kept->holder != NULL)
			    ?: COMPARE(other->why != CAUSE_NONE, kept->why != CAUSE_NONE);

	return order ? order > 0
		     : other->pid < kept->pid &&
			       other->own_bytes_per_s > kept->own_bytes_per_s / MAJORITY_PARTS;
}

static bool merge_siblings(struct cause *kept, const struct cause *other)
{
	if (kept->on_device != other->on_device || kept->device != other->device ||
	    (kept->bytes_per_s > 0) != (other->bytes_per_s > 0) ||
	    cause_is_unowned(kept) != cause_is_unowned(other) || !are_alike(kept, other) ||
	    !are_relatives(&kept->subject->process, &other->subject->process) ||
	    kept->subject->process.rank != other->subject->process.rank)
		return false;
	struct cause both = is_better_representative(other, kept) ? *other : *kept;

	/* Peaks need not coincide, so their sum would be a figure that never occurred. */
	both.bytes = kept->bytes + (kept->kind == FINDING_PEAK ? 0 : other->bytes);
	both.bytes_per_s = kept->bytes_per_s + other->bytes_per_s;
	both.resident_bytes_per_s = kept->resident_bytes_per_s + other->resident_bytes_per_s;
	both.host_bytes_per_s = kept->host_bytes_per_s + other->host_bytes_per_s;
	both.hole_bytes_per_s = kept->hole_bytes_per_s + other->hole_bytes_per_s;
	both.other_processes = kept->other_processes + 1 + other->other_processes;
	*kept = both;
	return true;
}

void causes_rank(GArray *causes)
{
	array_for_each(struct cause, cause, causes)
		cause->own_bytes_per_s = cause->own_bytes_per_s ?: cause->bytes_per_s;
	causes_merge_pairs(causes, merge_siblings);
	g_array_sort(causes, by_importance);
}
