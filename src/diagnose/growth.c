/*
 * Finds what keeps growing in one process. Parts of the growth with the same owner become one
 * finding.
 */
#include "diagnose/bounded_growth.h"
#include "diagnose/growth_by_owner.h"
#include "model/frameworks.h"

/*
 * Two lines that each forget to free are two bugs. But a process has one garbage collector, one
 * compiler and one start-up, so all growth with such a cause is merged.
 */
static bool has_one_keeper(const struct cause *cause)
{
	return cause->why == CAUSE_UNCOLLECTED_CYCLES || cause->why == CAUSE_COMPILE_CACHE ||
	       cause->why == CAUSE_THREADS || cause->why == CAUSE_START_UP ||
	       (cause->why == CAUSE_NATIVE_OWNER && cause->subject->process.python);
}

/*
 * The tensors of one computation are kept together, by its graph. So only different owners show
 * that PyTorch's tensors from several lines are several bugs.
 */
static bool may_be_in_graph(const struct cause *cause)
{
	return cause->layer == LAYER_TENSOR &&
	       (cause->why ? cause->why == CAUSE_UNREFERENCED
			   : stack_is_in_framework(cause->stack, FRAMEWORK_PYTORCH));
}

static bool have_same_keeper(const struct cause *a, const struct cause *b)
{
	return (a->holder && a->holder == b->holder) ||
	       (a->why == b->why &&
		(has_one_keeper(a) || (may_be_in_graph(a) && may_be_in_graph(b))));
}

static bool merge_in_place(struct cause *kept, const struct cause *other)
{
	if (kept->on_device != other->on_device || kept->device != other->device ||
	    kept->untouched != other->untouched || !have_same_keeper(kept, other))
		return false;
	kept->bytes += other->bytes;
	kept->bytes_per_s += other->bytes_per_s;
	kept->own_bytes_per_s += other->own_bytes_per_s;
	kept->resident_bytes_per_s += other->resident_bytes_per_s;
	kept->hole_bytes_per_s += other->hole_bytes_per_s;
	return true;
}

/*
 * Whether `host` is the resident memory that comes with a leak on a GPU or in untouched address
 * space.
 */
static bool is_host_side(const struct cause *host, const struct cause *other)
{
	if (host->on_device || host->untouched || (!other->on_device && !other->untouched))
		return false;
	if (have_same_keeper(host, other) || are_kept_alike(host->holder, other->holder))
		return true;
	if (host->kind != FINDING_LEAK || (host->holder && other->holder) ||
	    (other->on_device && (host->layer == LAYER_PINNED || host->layer == LAYER_TENSOR)))
		return false;
	if (same_line(host->stack, other->stack))
		return true;
	if (!other->on_device || other->layer != LAYER_TENSOR)
		return false;
	/*
	 * Each GPU tensor has metadata on the host, and a retained autograd graph has more. The
	 * Python objects that keep the tensors grow too. Those are a second leak only if they have
	 * another cause, or grow fast.
	 */
	if (host->holder)
		return host->holder->route == ROUTE_GRAPH;
	return host->memory == MEMORY_PYTHON_ARENA
		       ? (!host->why || host->why == other->why) &&
				 host->bytes_per_s < other->bytes_per_s / MINOR_PARTS
		       : stack_is_in_framework(host->stack, FRAMEWORK_PYTORCH);
}

static void fold_host_side(const struct cause *host, struct cause *other)
{
	/*
	 * Each thread's stack is megabytes of address space by design, so report only its resident
	 * memory.
	 */
	if (host->why == CAUSE_THREADS) {
		*other = *host;
		return;
	}
	other->host_bytes_per_s += host->bytes_per_s;
	other->resident_bytes_per_s += host->resident_bytes_per_s;
	/* Native metadata on the host does not show what keeps a tensor alive. */
	if (other->why || (other->on_device && !host->holder))
		return;
	other->why = host->why;
	other->holder = host->holder;
	other->evidence_per_s = host->evidence_per_s;
}

void find_growth(const struct groups *groups, const struct snapshot *sample,
		 struct subject *subject, GArray *causes)
{
	g_autoptr(GArray) rises = rises_find(groups, subject);
	g_autoptr(GArray) rows = array_new(struct cause);

	array_for_each(const struct rise, rise, rises)
		owners_divide(groups, sample, rise, rows);
	array_for_each(struct cause, row, rows)
		cause_allow_for_start_up(groups, row);
	causes_merge_pairs(rows, merge_in_place);
	array_for_each(struct cause, other, rows) {
		array_for_each(struct cause, host, rows) {
			if (!host->subject || !other->subject || !is_host_side(host, other))
				continue;
			fold_host_side(host, other);
			host->subject = NULL;
		}
	}
	causes_drop_merged(rows);
	g_ptr_array_set_size(subject->named, 0);
	array_for_each(const struct cause, row, rows) {
		if (!row->stack || row->why == CAUSE_START_UP)
			continue;
		stack_hold(row->stack);
		g_ptr_array_add(subject->named, (void *)row->stack);
	}
	g_array_append_vals(causes, rows->data, rows->len);
}
