/* Merges causes that sibling processes share, and ranks them. */
#include "diagnose/causes.h"

struct cause cause_from_group(enum finding_kind kind, const struct group *group)
{
	return (struct cause){
		.kind = kind,
		.layer = group->key.layer,
		.memory = group->kind,
		.subject = group->key.subject,
		.pid = group->key.subject->process.pid,
		.on_device = group->key.on_device,
		.device = group->key.device,
		.stack = group->stack,
		.bytes = group->bytes,
		.is_first_touch = group->key.layer == LAYER_PAGES,
	};
}

static double weight_of(const struct cause *cause)
{
	return (cause->bytes_per_s > 0 ? cause->bytes_per_s : (double)cause->bytes) *
	       subject_line_weight(cause->subject, cause->stack);
}

/* What grows comes first, and resident memory before address space. */
static int urgency_of(const struct cause *cause)
{
	return cause->bytes_per_s <= 0 ? 0 : cause->untouched ? 1 : 2;
}

static int by_importance(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;
	int order = COMPARE(urgency_of(b), urgency_of(a)) ?: COMPARE(weight_of(b), weight_of(a));

	return order ?: COMPARE(a->pid, b->pid);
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
