/* Derives causes from the categories of a census, from the kinds of pages, and from stacks. */
#include "diagnose/cause_evidence.h"

#include "diagnose/holder_lookup.h"
#include "model/mallocs.h"

#define PART_BIT(part) (1U << (part))
#define LIVE_PARTS                                                                                 \
	(PART_BIT(PART_VARIABLES) | PART_BIT(PART_GARBAGE) | PART_BIT(PART_UNREFERENCED) |         \
	 PART_BIT(PART_NATIVE))

/*
 * Censuses are rare, so this uses all of them since the process first had a verdict of growth, even
 * those from before `climb` began.
 */
static double evidence_start_s(const struct subject *subject, const struct climb *climb)
{
	bool goes_on = subject->judged_s && subject->last_judged_s >= climb->from_s;
	double from_s =
		goes_on ? MIN(climb->from_s, subject->judged_s - FIRST_VERDICT_S) : climb->from_s;

	return from_s - SETTLED_S;
}

static struct part_change change_of(const struct subject *subject, const struct climb *climb,
				    u32 parts)
{
	return census_log_change(&subject->census_history.complete, parts,
				 evidence_start_s(subject, climb));
}

static bool change_explains(struct part_change change, double bytes_per_s)
{
	return change.is_steady && rates_agree(change.bytes_per_s, bytes_per_s);
}

static bool is_in_heap_pages(enum layer layer, enum memory_kind memory)
{
	return layer == LAYER_PAGES && (memory == MEMORY_HEAP || memory == MEMORY_PLAIN);
}

/*
 * Whether all heap blocks were counted, and they grow far slower than `bytes_per_s`, the rate of
 * the heap's pages.
 */
static bool are_blocks_level(const struct groups *groups, struct subject *subject,
			     const struct climb *climb, double bytes_per_s)
{
	const struct group *blocks = subject_total(groups, subject, LAYER_HEAP, ROLE_LIVE);

	return groups->layers & LAYER_BIT(LAYER_HEAP) && subject->process.allocator &&
	       subject->process.layers[LAYER_HEAP].mode != MODE_WINDOWED &&
	       (!blocks || !blocks->trend ||
		history_rate(&blocks->trend->history, climb->from_s) <=
			bytes_per_s / MINORITY_PARTS);
}

/*
 * Not every allocator's free blocks can be listed. Free memory is then what the allocator took from
 * the system minus what it has handed out.
 */
static bool is_free_by_difference(const struct groups *groups, const struct rise *rise)
{
	const struct group *blocks = subject_total(groups, rise->subject, LAYER_HEAP, ROLE_LIVE);
	const struct group *backing =
		subject_total(groups, rise->subject, LAYER_MMAP, ROLE_BACKING);
	/* Blocks must have been counted since the growth began. */
	double first_slice_end_s =
		rise->climb.from_s + (rise->climb.to_s - rise->climb.from_s) / SLICES;

	return rise->subject->process.trimmable_bytes == UNKNOWN && blocks && blocks->trend &&
	       backing &&
	       are_blocks_level(groups, rise->subject, &rise->climb, rise->bytes_per_s) &&
	       history_start_s(&blocks->trend->history) <= first_slice_end_s &&
	       (double)blocks->floor_bytes < rise->bytes / MAJORITY_PARTS &&
	       (double)backing->bytes > rise->bytes / MAJORITY_PARTS;
}

/*
 * A census that falls inside a step finds the step's temporaries in memory that was free before.
 * With a malloc other than glibc's there is no other evidence to outweigh it. So if free memory has
 * just fallen, the latest census counts only once there is a next one.
 */
static struct census_log settled_censuses(const struct subject *subject, struct census_log log)
{
	if (malloc_named(subject->process.allocator) && log.count > 2 &&
	    log.censuses[log.count - 1].part_bytes[PART_FREE] <
		    log.censuses[log.count - 2].part_bytes[PART_FREE])
		log.count--;
	return log;
}

double evidence_free_by_census(const struct rise *rise)
{
	const struct census_history *history = &rise->subject->census_history;
	double from_s = evidence_start_s(rise->subject, &rise->climb);
	bool has_complete = census_log_change(&history->complete, 0, from_s).census_count;
	struct census_log log =
		settled_censuses(rise->subject, has_complete ? history->complete : history->brief);
	struct part_change change = census_log_change(&log, PART_BIT(PART_FREE), from_s);
	double other_per_s = MAX(census_log_change(&log, LIVE_PARTS, from_s).bytes_per_s, 0) +
			     MAX(change.unexplained_per_s, 0);

	/*
	 * Free memory grows unevenly, so test its fraction of all change between censuses, and not
	 * only its rate.
	 */
	return change.bytes_per_s >= rise->bytes_per_s / MINOR_PARTS &&
			       other_per_s < (change.bytes_per_s + other_per_s) / MINORITY_PARTS &&
			       (change.census_count > 2 ||
				change_explains(change, rise->bytes_per_s))
		       ? change.bytes_per_s
		       : 0;
}

double evidence_free_rate(const struct groups *groups, const struct rise *rise,
			  const struct line_share *largest)
{
	if (rise->place != PLACE_HOST)
		return 0;
	double seen_per_s = group_steady_rate(
		groups, rise, subject_total(groups, rise->subject, LAYER_PAGES, ROLE_FREED));

	if (!is_in_heap_pages(largest->layer, largest->memory))
		return seen_per_s;
	/*
	 * The heap is walked too seldom to tell a busy job's free pages from its live ones in time,
	 * so other evidence can mark all of the growth as free.
	 */
	return evidence_free_by_census(rise) > 0 || (largest->memory == MEMORY_HEAP &&
						     is_free_by_difference(groups, rise))
		       ? rise->bytes_per_s
		       : seen_per_s;
}

const struct census_owner *evidence_free_owner(const struct snapshot *sample, pid_t pid,
					       bool is_of_malloc)
{
	const struct census_owner *largest = NULL;

	array_for_each(const struct census_owner, owner, sample->owners)
		if (owner->pid == pid && owner->kind == OWNER_ALLOCATOR && owner->type &&
		    is_of_malloc == (malloc_named(owner->type) != NULL) &&
		    owner->host_bytes > (largest ? largest->host_bytes : 0))
			largest = owner;
	return largest;
}

static bool part_explains(struct cause *rest, enum census_part part, enum cause_kind why)
{
	struct part_change change = change_of(rest->subject, &rest->climb, PART_BIT(part));

	/* Python moves references while a census reads, which makes some blocks seem lost. */
	if (!change_explains(change, rest->bytes_per_s) ||
	    (part == PART_UNREFERENCED && rest->subject->process.python &&
	     change.census_count <= 2))
		return false;
	rest->evidence_per_s = change.bytes_per_s;
	rest->why = why;
	return true;
}

/*
 * Whether a container whose length tracks the growth explains memory that the census cannot
 * measure. A library with its own allocator hides the size of its objects.
 */
static bool has_opaque_holder(const struct snapshot *sample, struct cause *rest)
{
	if (rest->memory != MEMORY_OWN_MAPPING ||
	    change_of(rest->subject, &rest->climb, 0).unexplained_per_s <
		    rest->bytes_per_s / MAJORITY_PARTS)
		return false;
	rest->holder = holder_by_correlation(sample, rest->pid);
	return rest->is_correlated = rest->holder != NULL;
}

void evidence_ask_census(const struct snapshot *sample, struct cause *rest)
{
	if (rest->untouched || rest->layer == LAYER_GPU ||
	    part_explains(rest, rest->on_device ? PART_DEVICE_GARBAGE : PART_GARBAGE,
			  CAUSE_UNCOLLECTED_CYCLES))
		return;
	/*
	 * An allocator's own cache points to every pinned block, so those pointers are no evidence.
	 * And the unmeasured part of a growing container would be mistaken for native memory.
	 */
	if (rest->layer == LAYER_PINNED || rest->on_device ||
	    rest->subject->census_history.unweighed_s)
		return;
	if (!has_opaque_holder(sample, rest) &&
	    !part_explains(rest, PART_UNREFERENCED, CAUSE_UNREFERENCED))
		part_explains(rest, PART_NATIVE, CAUSE_NATIVE_OWNER);
}

void evidence_ask_addresses(const struct snapshot *sample, struct cause *row)
{
	static const enum cause_kind by_part[PART_COUNT] = {
		[PART_GARBAGE] = CAUSE_UNCOLLECTED_CYCLES,
		[PART_DEVICE_GARBAGE] = CAUSE_UNCOLLECTED_CYCLES,
		[PART_UNREFERENCED] = CAUSE_UNREFERENCED,
		[PART_NATIVE] = CAUSE_NATIVE_OWNER,
	};
	const struct owner_line *owner = line_main_owner(
		sample, (struct line_place){row->pid, row->stack, row->layer, row->on_device});

	/*
	 * The line that first touched a page may have allocated only a temporary there. And if a
	 * growing container has been found, wait for a census to measure it, since that is better
	 * evidence than the addresses of blocks.
	 */
	if (!owner || row->is_first_touch || row->layer == LAYER_GPU ||
	    row->subject->census_history.unweighed_s)
		return;
	const struct holder *holder =
		owner->variable ? snapshot_holder(sample, row->pid, owner->variable) : NULL;

	/*
	 * Many local variables refer to the activations of a slow step, but none of them alone
	 * keeps those alive. So the holder must retain a good part of the line's bytes.
	 */
	if (holder && (holder->retained_bytes + holder->retained_device_bytes) * MAJORITY_PARTS >=
			      owner->bytes)
		row->holder = holder;
	else if (!owner->variable && row->layer != LAYER_PINNED)
		row->why = by_part[owner->part];
	row->is_joined = row->holder || row->why;
}

void evidence_ask_owners(const struct snapshot *sample, struct cause *row)
{
	bool is_shared = !row->why && row->memory == MEMORY_SHARED;
	double most_per_s = row->bytes_per_s / MINORITY_PARTS;

	if (row->holder || row->on_device || (!is_shared && row->why != CAUSE_NATIVE_OWNER))
		return;
	array_for_each(const struct census_owner, owner, sample->owners) {
		if (owner->pid != row->pid || owner->growth_bytes_per_s <= most_per_s ||
		    (is_shared ? owner->kind != OWNER_MAPPING || !owner->bound_bytes
			       : owner->kind != OWNER_NATIVE))
			continue;
		row->owner = owner;
		most_per_s = owner->growth_bytes_per_s;
	}
}

/* Returns the line that starts the threads. That is the one to fix, wherever they allocate. */
static const struct stack *threads_line(const struct cause *row)
{
	const struct group *largest = NULL;

	for (const struct group *line = row->subject->judged; line; line = line->next_judged)
		if (line->key.scope == SCOPE_LINE && line->kind == MEMORY_THREAD_STACK &&
		    line->stack->lead && line->bytes > (largest ? largest->bytes : 0))
			largest = line;
	return largest ? largest->stack : NULL;
}

static bool is_on_main_thread(const struct stack *stack)
{
	return stack_has_mark(stack, (const char *[]){"__libc_start_", "<module>", NULL});
}

/*
 * A growing number of threads is the cause of a leak only if those threads allocate and keep its
 * memory.
 */
static bool is_of_threads(struct cause *row)
{
	const struct history *threads = &row->subject->threads;
	bool pile_up = rose_in_steps(threads, row->climb.from_s, LEAST_NEWCOMERS);
	bool are_owners = row->holder ? strstr(row->holder->item_types ?: "", "Thread") != NULL
				      : (!row->why || row->why == CAUSE_NATIVE_OWNER) &&
						row->stack && !is_on_main_thread(row->stack);

	if (row->memory != MEMORY_THREAD_STACK && (!pile_up || row->on_device || !are_owners))
		return false;
	row->stack = threads_line(row) ?: row->stack;
	row->evidence_per_s = pile_up ? history_rate(threads, row->climb.from_s) : 0;
	return true;
}

/*
 * Temporaries may have been first to touch all of a line's pages, so this looks at the line's
 * blocks that outlived a brief tracing period. Returns the largest compiler stack if compilers made
 * most of those blocks; else NULL.
 */
static const struct stack *compiler_among_survivors(const struct cause *row)
{
	const struct group *largest = NULL;
	double lead_per_s = 0;

	for (const struct group *group = row->subject->groups; group; group = group->next) {
		if (group->key.scope != SCOPE_STACK || group->key.role != ROLE_SURVIVOR ||
		    group->key.layer != LAYER_HEAP || !same_line(group->stack, row->stack))
			continue;
		bool compiles = phase_compiles(stack_phase(group->stack, NULL));

		lead_per_s +=
			compiles ? group->surviving_bytes_per_s : -group->surviving_bytes_per_s;
		if (compiles && (!largest || group->bytes > largest->bytes))
			largest = group;
	}
	return largest && lead_per_s > 0 ? largest->stack : NULL;
}

/*
 * Whether a compiler allocates this growth. Its allocations are spread over many stacks, so
 * `row->stack` may not be one of them.
 */
static bool is_compilers(const struct cause *row)
{
	const struct phase_sums *sums = &row->subject->phases;
	double compiling_per_s = history_rate(&sums->compiling, row->climb.from_s);

	if (row->on_device || (row->holder && row->holder->is_user && row->holder->kept_at.file))
		return false;
	return phase_compiles(stack_phase(row->stack, NULL)) || compiler_among_survivors(row) ||
	       (compiling_per_s > history_rate(&sums->named, row->climb.from_s) / MAJORITY_PARTS &&
		compiling_per_s > row->own_bytes_per_s / MINORITY_PARTS);
}

/*
 * Sets `row->stack` to a compiler's stack. The inputs of a compilation may outlive a brief tracing
 * period or touch the pages first, but they are not what grows.
 */
static void lead_with_compiler(struct cause *row)
{
	const struct group *largest = NULL;

	if (phase_compiles(stack_phase(row->stack, NULL)))
		return;
	const struct stack *surviving = compiler_among_survivors(row);

	for (const struct group *group = row->subject->groups; group; group = group->next)
		if (group->key.scope == SCOPE_STACK && phase_compiles(group->phase) &&
		    group->bytes > (largest ? largest->bytes : 0))
			largest = group;
	if (!largest && !surviving)
		return;
	row->stack = surviving ?: largest->stack;
	row->first_touch = NULL;
	row->from_windows = row->is_joined = false;
}

void evidence_name_cause(const struct groups *groups, struct cause *row)
{
	static const enum cause_kind by_route[ROUTE_COUNT] = {
		[ROUTE_DIRECT] = CAUSE_CONTAINER,
		[ROUTE_VIEW] = CAUSE_VIEW,
		[ROUTE_GRAPH] = CAUSE_AUTOGRAD_GRAPH,
		[ROUTE_EXCEPTION] = CAUSE_EXCEPTION,
	};

	if (row->kind != FINDING_LEAK)
		return;
	/*
	 * If pages become resident while no block or mapping is made, older blocks are being
	 * filled.
	 */
	row->preallocated = row->memory == MEMORY_HEAP && row->is_first_touch &&
			    are_blocks_level(groups, row->subject, &row->climb, row->bytes_per_s) &&
			    row->subject->mapped.count &&
			    !climb_shows_in(&row->climb, &row->subject->mapped, true);
	if (is_of_threads(row)) {
		row->why = CAUSE_THREADS;
	} else if (is_compilers(row)) {
		lead_with_compiler(row);
		row->why = CAUSE_COMPILE_CACHE;
	} else if (row->holder) {
		row->why = row->is_correlated ? CAUSE_CONTAINER : by_route[row->holder->route];
	}
}
