/* Tries each kind of evidence on a cause, the strongest first. */
#include "diagnose/explain.h"

#include "diagnose/excuses.h"
#include "diagnose/holders.h"
#include "diagnose/one_bug.h"
#include "diagnose/unprobed.h"

#define PART_BIT(part) (1U << (part))
#define LIVE_PARTS                                                                                 \
	(PART_BIT(PART_VARIABLES) | PART_BIT(PART_GARBAGE) | PART_BIT(PART_UNREFERENCED) |         \
	 PART_BIT(PART_NATIVE))

static bool needs_explaining(const struct cause *cause)
{
	return cause->bytes_per_s > 0 && !cause->why &&
	       (cause->kind == FINDING_LEAK || cause->kind == FINDING_FRAGMENTATION);
}

static struct part_change change_of(const struct cause *cause, u32 parts)
{
	return clues_change(&cause->subject->clues, parts, cause->climb.from_s - SETTLED_S);
}

/* A census of a busy job catches it anywhere in a step, so two alone must agree closely. */
static bool part_explains(struct cause *cause, enum census_part part)
{
	struct part_change change = change_of(cause, PART_BIT(part));
	double slack_times = change.census_count > 2 ? PART_RATE_TIMES : TENTATIVE_RATE_TIMES;
	double share = cause->own_bytes_per_s / cause->bytes_per_s;
	double bytes_per_s =
		cause->on_device ? cause->own_bytes_per_s : cause->resident_bytes_per_s * share;

	if (!change.is_steady || change.bytes_per_s * slack_times < bytes_per_s ||
	    change.bytes_per_s > bytes_per_s * slack_times)
		return false;
	cause->evidence_per_s = change.bytes_per_s;
	return true;
}

static bool is_in_heap_pages(const struct cause *cause)
{
	return cause->layer == LAYER_PAGES && !cause->from_windows &&
	       (cause->memory == MEMORY_HEAP || cause->memory == MEMORY_PLAIN);
}

/* Live bytes are level while the allocator's free ones rise. */
static bool is_allocators(struct cause *cause)
{
	return is_in_heap_pages(cause) &&
	       change_of(cause, LIVE_PARTS).bytes_per_s < cause->own_bytes_per_s / MINORITY_PARTS &&
	       part_explains(cause, PART_FREE);
}

/* The line that starts them is the one to fix, whichever line they then allocate on. */
static const struct stack *threads_line(const struct cause *cause)
{
	const struct group *largest = NULL;

	for (const struct group *line = cause->subject->judged; line; line = line->next_judged)
		if (line->key.scope == SCOPE_LINE && line->kind == MEMORY_THREAD_STACK &&
		    line->stack->lead && line->bytes > (largest ? largest->bytes : 0))
			largest = line;
	return largest ? largest->stack : NULL;
}

static bool is_of_threads(struct cause *cause)
{
	const struct history *threads = &cause->subject->threads;
	bool pile_up = rose_in_steps(threads, cause->climb.from_s, LEAST_NEWCOMERS);

	if (cause->memory != MEMORY_THREAD_STACK &&
	    (!pile_up || cause->on_device ||
	     (cause->holder && !strstr(cause->holder->item_types ?: "", "Thread"))))
		return false;
	cause->stack = threads_line(cause) ?: cause->stack;
	cause->evidence_per_s = pile_up ? history_rate(threads, cause->climb.from_s) : 0;
	return true;
}

/* A compiler's work is spread over many stacks, of which the largest may be some other. */
static bool is_compilers(const struct cause *cause)
{
	const struct phase_sums *sums = &cause->subject->phases;
	double compiling_per_s = history_rate(&sums->compiling, cause->climb.from_s);

	if (cause->on_device ||
	    (cause->holder && cause->holder->is_user && cause->holder->kept_at.file))
		return false;
	return phase_compiles(stack_phase(cause->stack, NULL)) ||
	       (compiling_per_s >
			history_rate(&sums->named, cause->climb.from_s) / MAJORITY_PARTS &&
		compiling_per_s > cause->own_bytes_per_s / MINORITY_PARTS);
}

/* The inputs of a compilation may outlive a window, or touch its pages first. They are innocent. */
static void lead_with_compiler(struct cause *cause)
{
	const struct group *largest = NULL;

	if (phase_compiles(stack_phase(cause->stack, NULL)))
		return;
	for (const struct group *group = cause->subject->groups; group; group = group->next)
		if (group->key.scope == SCOPE_STACK && phase_compiles(group->phase) &&
		    group->bytes > (largest ? largest->bytes : 0))
			largest = group;
	if (!largest)
		return;
	cause->stack = largest->stack;
	cause->first_touch = NULL;
	cause->from_windows = false;
}

/* A library with an allocator of its own hides the size of its objects from the census. */
static bool has_opaque_holder(const struct snapshot *sample, struct cause *cause)
{
	if (cause->memory != MEMORY_OWN_MAPPING ||
	    change_of(cause, 0).unexplained_per_s < cause->own_bytes_per_s / MAJORITY_PARTS)
		return false;
	cause->holder = holder_by_correlation(sample, cause);
	return cause->is_correlated = cause->holder != NULL;
}

/* With no `sample`, it is given no holder. */
static enum cause_kind why_it_leaks(const struct snapshot *sample, struct cause *cause)
{
	static const enum cause_kind by_route[ROUTE_COUNT] = {
		[ROUTE_DIRECT] = CAUSE_CONTAINER,
		[ROUTE_VIEW] = CAUSE_VIEW,
		[ROUTE_GRAPH] = CAUSE_AUTOGRAD_GRAPH,
		[ROUTE_EXCEPTION] = CAUSE_EXCEPTION,
	};

	if (is_of_threads(cause))
		return CAUSE_THREADS;
	if (is_compilers(cause)) {
		lead_with_compiler(cause);
		return CAUSE_COMPILE_CACHE;
	}
	if (cause->holder)
		return by_route[cause->holder->route];
	if (part_explains(cause, cause->on_device ? PART_DEVICE_GARBAGE : PART_GARBAGE))
		return CAUSE_UNCOLLECTED_CYCLES;
	/* An allocator's own cache points to every pinned block, which is no evidence. */
	if (cause->layer == LAYER_PINNED)
		return CAUSE_NONE;
	/* What a census missed of a container that grows would pass for native memory. */
	if (cause->on_device || cause->subject->clues.unweighed_s)
		return CAUSE_NONE;
	if (sample && has_opaque_holder(sample, cause))
		return CAUSE_CONTAINER;
	if (part_explains(cause, PART_UNREFERENCED))
		return CAUSE_UNREFERENCED;
	if (part_explains(cause, PART_NATIVE))
		return CAUSE_NATIVE_OWNER;
	return is_allocators(cause) ? CAUSE_ALLOCATOR : CAUSE_NONE;
}

static void explain(const struct snapshot *sample, const GArray *causes, struct cause *cause)
{
	if (cause->kind == FINDING_LEAK) {
		cause->holder = holder_for(sample, causes, cause);
		cause->why = why_it_leaks(sample, cause);
		if (cause->why != CAUSE_ALLOCATOR)
			return;
		cause->kind = FINDING_FRAGMENTATION;
	}
	cause->holder = holder_for(sample, causes, cause);
	cause->why = CAUSE_ALLOCATOR;
	/* A graph's small nodes lie between each step's activations. No trim will stop that. */
	if (cause->holder && cause->holder->route == ROUTE_GRAPH) {
		cause->kind = FINDING_LEAK;
		cause->why = CAUSE_AUTOGRAD_GRAPH;
		cause->hole_bytes = cause->bytes;
	}
}

/* Two causes that are not one bug cannot have one holder. It goes to the nearer in rate. */
static void settle_shared_holders(GArray *causes)
{
	array_for_each(struct cause, cause, causes) {
		array_for_each(const struct cause, other, causes) {
			if (!cause->holder || cause->holder != other->holder ||
			    cause->kind != FINDING_LEAK || cause->on_device != other->on_device ||
			    holder_misfit(cause) <= holder_misfit(other))
				continue;
			cause->holder = NULL;
			cause->is_correlated = false;
			cause->why = why_it_leaks(NULL, cause);
			cause->kind = cause->why == CAUSE_ALLOCATOR ? FINDING_FRAGMENTATION
								    : FINDING_LEAK;
		}
	}
}

/*
 * A library's own allocator takes new pages for a while as it finds places for temporaries, and no
 * census can tell its free bytes from its live ones. Only a rise that is large and goes on can.
 */
static bool may_be_settling(const struct groups *groups, const struct cause *cause)
{
	const struct group *pages = subject_total(groups, cause->subject, LAYER_PAGES, ROLE_LIVE);

	if (cause->layer != LAYER_PAGES || cause->memory != MEMORY_OWN_MAPPING || !pages)
		return false;
	bool is_small = cause->climb.top_bytes - cause->climb.base_bytes <
			(double)pages->fall_bytes / SETTLING_PARTS;
	bool has_slowed = history_rate(&cause->subject->unshared.history,
				       groups->now_s - EVIDENCE_PATIENCE_S) <
			  cause->own_bytes_per_s / MINORITY_PARTS;

	return is_small || has_slowed;
}

static bool awaits_evidence(const struct groups *groups, const struct cause *cause)
{
	const struct subject *subject = cause->subject;
	bool is_explained = cause->holder || (cause->why && cause->why != CAUSE_ALLOCATOR);

	if (is_explained || !subject->process.seeks_evidence || subject->process.exited ||
	    cause->kind > FINDING_FRAGMENTATION)
		return false;
	double waited_s = groups->now_s - subject->judged_s;

	return waited_s < EVIDENCE_PATIENCE_S ||
	       (waited_s < WEIGHING_PATIENCE_S && subject->clues.awaits_weighing) ||
	       (waited_s < SETTLING_PATIENCE_S && may_be_settling(groups, cause));
}

/* Causes are ranked, and a lesser one must not lead while a greater waits for its evidence. */
static bool follows_held(const GArray *causes, const struct cause *cause)
{
	for (const struct cause *other = (const void *)causes->data; other < cause; other++)
		if (other->is_held && other->subject == cause->subject)
			return true;
	return false;
}

/* A verdict may lapse for a moment without its wait for evidence starting again. */
static void note_verdict(struct subject *subject, double now_s)
{
	if (!subject->judged_s || now_s - subject->last_judged_s > SHORTEST_WINDOW_S)
		subject->judged_s = now_s;
	subject->last_judged_s = now_s;
}

void causes_explain(const struct groups *groups, const struct snapshot *sample, GArray *causes)
{
	if (groups->no_probes)
		unprobed_mark(causes);
	array_for_each(struct cause, cause, causes)
		if (needs_explaining(cause))
			explain(sample, causes, cause);
	array_for_each(struct cause, cause, causes)
		if (cause->bytes_per_s > 0)
			cause_excuse_start_up(groups, cause);
	causes_join_bugs(causes);
	settle_shared_holders(causes);
	if (groups->no_probes)
		unprobed_divide(sample, causes);
	array_for_each(struct cause, cause, causes) {
		if (cause->bytes_per_s <= 0)
			continue;
		if (cause->why != CAUSE_START_UP && cause->kind != FINDING_COPY_ON_WRITE)
			note_verdict(cause->subject, groups->now_s);
		cause_excuse_holder(groups, sample, cause);
		cause->is_held = awaits_evidence(groups, cause) || follows_held(causes, cause);
	}
}
