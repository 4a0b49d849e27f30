/* Judges the counters of kernel memory together with the rows of the `kernel` layer. */
#include "diagnose/kernel_growth.h"

#include <math.h>

#include "diagnose/cgroup_growth.h"
#include "diagnose/phrases.h"

#define NAMED_FUNCTIONS 3

struct kernel_counters {
	u64 sample;
	struct trend kept, cache;
	struct history parts[KERNEL_PART_COUNT];
};

struct kernel_search {
	const struct kernel_growth *growth;
	const struct groups *groups;
	struct snapshot *sample;
	GArray *causes;
	bool is_rising;
};

static void free_counters(void *data)
{
	struct kernel_counters *counters = data;

	trend_clear(&counters->kept);
	trend_clear(&counters->cache);
	for (int part = 0; part < KERNEL_PART_COUNT; part++)
		history_clear(&counters->parts[part]);
	g_free(counters);
}

void kernel_growth_init(struct kernel_growth *growth)
{
	*growth = (struct kernel_growth){
		.cgroups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_counters)};
}

void kernel_growth_clear(struct kernel_growth *growth)
{
	g_hash_table_unref(growth->cgroups);
	trend_clear(&growth->machine);
}

static gboolean was_absent(void *path G_GNUC_UNUSED, void *counters, void *growth)
{
	return ((struct kernel_counters *)counters)->sample !=
	       ((struct kernel_growth *)growth)->sample;
}

static void add_count(struct history *history, double now_s, double count)
{
	if (count > 0)
		history_add(history, now_s, count, count);
}

void kernel_growth_observe(struct kernel_growth *growth, const struct groups *groups,
			   const struct snapshot *sample)
{
	double now_s = sample->elapsed_s;

	growth->sample++;
	counter_add(&growth->machine, now_s, sample->machine.kernel_bytes);
	array_for_each(const struct cgroup, cgroup, sample->cgroups) {
		struct kernel_counters *counters =
			g_hash_table_lookup(growth->cgroups, cgroup->path);

		if (!counters)
			g_hash_table_insert(growth->cgroups, g_strdup(cgroup->path),
					    counters = g_new0(struct kernel_counters, 1));
		counters->sample = growth->sample;
		counter_add(&counters->kept, now_s, cgroup->kernel_bytes);
		counter_add(&counters->cache, now_s, cgroup->kernel_cache_bytes);
		for (int part = 0; part < KERNEL_PART_COUNT; part++)
			history_add(&counters->parts[part], now_s,
				    (double)cgroup->kernel_part_bytes[part],
				    (double)cgroup->kernel_part_bytes[part]);
	}
	g_hash_table_foreach_remove(growth->cgroups, was_absent, growth);
	array_for_each(const struct process, process, sample->processes) {
		struct subject *subject = groups_subject(groups, process->pid);

		if (!subject)
			continue;
		add_count(&subject->descriptor_count, now_s, process->descriptor_count);
		for (int kind = 0; kind < DESCRIPTOR_KIND_COUNT; kind++)
			add_count(&subject->descriptors[kind], now_s,
				  (double)process->descriptors[kind]);
	}
}

static double rows_rate(const struct groups *groups, struct subject *subject)
{
	const struct group *total = subject_total(groups, subject, LAYER_KERNEL, ROLE_KERNEL);

	return total ? group_rate(groups, total) : 0;
}

/* Gives the cause its process, and the line that grows fastest, if they explain enough of it. */
static void name_line(const struct groups *groups, struct subject *subject, struct cause *cause)
{
	double least_per_s = cause->bytes_per_s / MINORITY_PARTS;

	if (rows_rate(groups, subject) < least_per_s)
		return;
	cause->layer = LAYER_KERNEL;
	cause->subject = subject;
	cause->pid = subject->process.pid;
	for (const struct group *line = subject->judged; line; line = line->next_judged) {
		if (line->key.layer != LAYER_KERNEL || line->key.scope != SCOPE_LINE ||
		    group_rate(groups, line) < least_per_s)
			continue;
		least_per_s = group_rate(groups, line);
		cause->stack = line->stack;
		cause->spread = least_per_s < cause->bytes_per_s * ONE_LINE_FRACTION;
	}
}

/*
 * The rate in bytes per second that kernel memory must exceed to be a cause of its own. Any other
 * growth brings some kernel memory with it, and so do children that pile up. They come in
 * steps, which take longer to judge, so no rate is enough until they have their verdict.
 */
static double least_rate(struct kernel_search *search, const struct subject *subject)
{
	const struct sibling_group *children = &subject->sibling_group;

	if (!children->count.rising &&
	    rose_in_steps(&children->count.history, search->groups->now_s - 2 * RECENT_S,
			  EARLY_NEWCOMERS)) {
		search->is_rising = true;
		return INFINITY;
	}
	return causes_resident_rate(search->causes, subject->process.cgroup, MEMORY_KIND_COUNT) /
	       MAJORITY_PARTS;
}

static const char *largest_part(const struct kernel_counters *counters, const struct cause *cause)
{
	static const char *const names[KERNEL_PART_COUNT] = {
		"socket buffers", "page tables", "threads' kernel stacks", "slab objects"};

	for (int part = 0; counters && part < KERNEL_PART_COUNT; part++)
		if (history_rate(&counters->parts[part], cause->climb.from_s) >
		    cause->bytes_per_s / MAJORITY_PARTS)
			return names[part];
	return NULL;
}

/*
 * Finds kernel memory growth in a cgroup that is watched as a whole. `member` is its process whose
 * kernel allocations grow fastest.
 */
static bool find_in_container(struct kernel_search *search, const struct kernel_counters *counters,
			      struct subject *member)
{
	struct cause cache = counter_cause(&counters->cache, member, CAUSE_RECLAIMABLE);
	struct cause cause = counter_cause(&counters->kept, member, CAUSE_KERNEL);

	if (counters->cache.rising && cache.bytes_per_s > least_rate(search, member))
		g_array_append_val(search->causes, cache);
	double least_per_s = least_rate(search, member);

	if (!counters->kept.rising && counter_early_rate(&counters->kept) > least_per_s)
		search->is_rising = search->sample->wants_kernel_layer = true;
	if (!counters->kept.rising || cause.bytes_per_s <= least_per_s)
		return false;
	search->sample->wants_kernel_layer = true;
	cause.detail = largest_part(counters, &cause);
	name_line(search->groups, member, &cause);
	g_array_append_val(search->causes, cause);
	return true;
}

/*
 * The traced kernel allocations also rise when new blocks replace older ones, and `counter`
 * includes other processes' memory. So one of the two must have a verdict of growth, and the other
 * must rise along with it. Returns the trend that has the verdict, or NULL.
 */
static const struct trend *confirmed_rise(const struct groups *groups, struct subject *subject,
					  const struct trend *counter)
{
	const struct group *total = subject_total(groups, subject, LAYER_KERNEL, ROLE_KERNEL);

	if (!total)
		return NULL;
	if (total->surviving_bytes_per_s > 0)
		return counter->rising && total->surviving_bytes_per_s >=
						  counter->climb.bytes_per_s / MAJORITY_PARTS
			       ? counter
			       : NULL;
	return total->trend && total->trend->rising && counter->history.count &&
			       climb_shows_in(&total->trend->climb, &counter->history, true)
		       ? total->trend
		       : NULL;
}

static void find_in_process(struct kernel_search *search, const struct kernel_counters *counters,
			    struct subject *subject)
{
	const struct groups *groups = search->groups;
	const struct trend *counter = counters ? &counters->kept : &search->growth->machine;
	const struct trend *rise =
		confirmed_rise(groups, subject, counter)
			?: confirmed_rise(groups, subject, &search->growth->machine);
	double least_per_s = least_rate(search, subject);
	bool piles_up_descriptors = rose_in_steps(
		&subject->descriptor_count, groups->now_s - FIRST_VERDICT_S, LEAST_NEW_DESCRIPTORS);

	if (rise || piles_up_descriptors ||
	    (counter->rising && counter->climb.bytes_per_s > least_per_s))
		search->sample->wants_kernel_layer = true;
	if (!rise || rise->climb.bytes_per_s <= least_per_s) {
		double bytes_per_s = rows_rate(groups, subject);

		search->is_rising |= bytes_per_s > least_per_s &&
				     bytes_per_s * FIRST_VERDICT_S >= LEAST_TOTAL_RISE_BYTES &&
				     counter_early_rate(counter) > 0;
		return;
	}
	struct cause cause = counter_cause(rise, subject, CAUSE_KERNEL);

	cause.detail = largest_part(counters, &cause);
	name_line(groups, subject, &cause);
	g_array_append_val(search->causes, cause);
}

static int faster_first(const void *left, const void *right, void *groups)
{
	return COMPARE(rows_rate(groups, *(struct subject *const *)right),
		       rows_rate(groups, *(struct subject *const *)left));
}

bool kernel_growth_find(const struct kernel_growth *growth, const struct groups *groups,
			struct snapshot *sample, GArray *causes)
{
	struct kernel_search search = {growth, groups, sample, causes, false};
	g_autoptr(GPtrArray) subjects = groups_subjects(groups);
	g_autoptr(GHashTable) judged = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) found = g_hash_table_new(NULL, NULL);

	if (!(groups->layers & (LAYER_BIT(LAYER_PAGES) | LAYER_BIT(LAYER_KERNEL))))
		return false;
	g_ptr_array_sort_with_data(subjects, faster_first, (void *)groups);
	pointers_for_each(struct subject, subject, subjects) {
		struct kernel_counters *counters =
			g_hash_table_lookup(growth->cgroups, subject->process.cgroup ?: "");

		if (counters && !counters->kept.history.count)
			counters = NULL;
		if (counters && sample->by_container && g_hash_table_add(judged, counters) &&
		    find_in_container(&search, counters, subject))
			g_hash_table_add(found, counters);
		if (!g_hash_table_contains(found, counters))
			find_in_process(&search, counters, subject);
	}
	if (groups->no_job)
		find_in_process(&search, NULL, groups->no_job);
	return search.is_rising;
}

static void name_functions(GString *out, const struct stack *stack)
{
	u32 named = 0;

	for (u32 i = 0; stack && i < stack->depth && named < NAMED_FUNCTIONS; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind != FRAME_KERNEL || frame->origin == ORIGIN_RUNTIME ||
		    !frame->function)
			continue;
		if (named++)
			g_string_append_printf(out, ", called by %s", frame->function);
		else
			add_sentence(out, "In the kernel, it is allocated by %s", frame->function);
	}
	g_string_append(out, named ? "." : "");
}

void kernel_growth_describe(GString *out, const struct cause *cause)
{
	static const char *const nouns[DESCRIPTOR_KIND_COUNT] = {
		"sockets", "pipe ends", "files", "devices", "epoll, timer or event descriptors"};

	name_functions(out, cause->stack);
	for (int kind = 0; cause->pid && kind < DESCRIPTOR_KIND_COUNT; kind++) {
		const struct history *count = &cause->subject->descriptors[kind];

		/* Many descriptors are counted only now and then, so one large step is enough. */
		if (rose_in_steps(count, cause->climb.from_s, LEAST_NEWCOMERS) ||
		    (count->count &&
		     history_latest(count) >= history_floor_since(count, cause->climb.from_s) +
						      LEAST_NEW_DESCRIPTORS))
			add_sentence(out, "The process has %.0f open %s, and gains %.0f a minute.",
				     history_latest(count), nouns[kind],
				     history_rate(count, cause->climb.from_s) * 60);
	}
}
