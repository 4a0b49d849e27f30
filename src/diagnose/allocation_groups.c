/* Adds the rows of each sample to their groups, and forgets the groups that have gone. */
#include "diagnose/allocation_groups.h"

#include <math.h>

/* The caller of mmap() is within this many frames of the system call. */
#define MMAP_CALLER_DEPTH 3

static guint key_hash(const void *data)
{
	const struct group_key *key = data;
	u64 small = (u64)key->line << 32 | key->scope << 24 | key->layer << 16 | key->role << 8 |
		    key->kind;

	return hash_mix(hash_mix((uintptr_t)key->subject + key->device, (uintptr_t)key->site),
			small);
}

static gboolean key_equal(const void *left, const void *right)
{
	const struct group_key *a = left, *b = right;

	return a->subject == b->subject && a->site == b->site && a->line == b->line &&
	       a->device == b->device && a->scope == b->scope && a->layer == b->layer &&
	       a->role == b->role && a->kind == b->kind && a->on_device == b->on_device;
}

static bool is_mapped_by_gpu_driver(const struct stack *stack)
{
	for (u32 i = 0; i < MIN(stack->depth, MMAP_CALLER_DEPTH); i++)
		if (g_str_has_prefix(stack->frames[i]->module ?: "", GPU_DRIVER_LIBRARY))
			return true;
	return false;
}

static enum role role_of(const struct subject *subject, const struct row *row)
{
	if (row->layer == LAYER_KERNEL)
		return ROLE_KERNEL;
	if (row->layer == LAYER_MMAP && is_mapped_by_gpu_driver(row->stack))
		return ROLE_DEVICE_SPACE;
	if (row->windowed || subject->process.layers[row->layer].mode == MODE_WINDOWED)
		return ROLE_SURVIVOR;
	switch (row->kind) {
	case MEMORY_FILE:
		return ROLE_FILE;
	case MEMORY_HEAP_FREED:
		return ROLE_FREED;
	case MEMORY_COPY_ON_WRITE:
		return ROLE_COPIED;
	case MEMORY_HEAP:
	case MEMORY_PYTHON_ARENA:
		return row->layer == LAYER_MMAP ? ROLE_BACKING : ROLE_LIVE;
	default:
		return ROLE_LIVE;
	}
}

static struct group *add_group(struct groups *groups, const struct group_key *key,
			       struct group *parent)
{
	struct group *group = g_new0(struct group, 1);

	group->key = *key;
	group->parent = parent;
	if (parent)
		parent->members++;
	g_hash_table_add(groups->by_key, group);
	group->next = key->subject->groups;
	key->subject->groups = group;
	return group;
}

static struct group *find_line(struct groups *groups, struct group_key key,
			       const struct frame *lead)
{
	key.scope = SCOPE_TOTAL;
	key.site = NULL;
	key.kind = 0;

	struct group *total = g_hash_table_lookup(groups->by_key, &key);

	total = total ?: add_group(groups, &key, NULL);
	key.scope = SCOPE_LINE;
	key.site = lead ? frame_site(lead) : NULL;
	key.line = lead ? lead->line : 0;
	return g_hash_table_lookup(groups->by_key, &key) ?: add_group(groups, &key, total);
}

/*
 * Whether a row counts towards the sums of importing, loading and compiling memory. Layers overlap,
 * so only one host layer and one GPU layer count.
 */
static bool tells_phase(const struct groups *groups, const struct row *row)
{
	enum layer host = groups->layers & LAYER_BIT(LAYER_PAGES) ? LAYER_PAGES : LAYER_HEAP;

	return row->stack->lead && row->layer == (row->on_device ? LAYER_TENSOR : host);
}

/*
 * Rows mostly keep their order, so `guess`, the group at this position in the last snapshot, saves
 * most look-ups.
 */
static struct group *find_stack(struct groups *groups, struct subject *subject,
				const struct row *row, struct group *guess)
{
	struct group_key key = {
		.subject = subject,
		.site = row->stack,
		.device = row->on_device ? row->device : UNKNOWN,
		.scope = SCOPE_STACK,
		.layer = row->layer,
		.role = role_of(subject, row),
		.kind = row->kind,
		.on_device = row->on_device,
	};

	if (guess && key_equal(&guess->key, &key))
		return guess;
	struct group *group = g_hash_table_lookup(groups->by_key, &key);

	if (!group) {
		group = add_group(groups, &key, find_line(groups, key, row->stack->lead));
		group->phase =
			tells_phase(groups, row) ? stack_phase(row->stack, NULL) : PHASE_NONE;
	}
	return group;
}

static void count_phase(const struct groups *groups, const struct group *group,
			const struct row *row)
{
	struct phase_sums *sums = &group->key.subject->phases;

	if (!tells_phase(groups, row))
		return;
	sums->named_bytes += row->bytes;
	if (group->phase == PHASE_IMPORTING)
		sums->importing_bytes += sums->runs_in_import ? 0 : row->bytes;
	else if (phase_is_start_up(group->phase))
		sums->starting_bytes += row->bytes;
	sums->compiling_bytes += phase_compiles(group->phase) ? row->bytes : 0;
}

static void begin_sample(const struct groups *groups, struct group *group)
{
	if (group->sample == groups->sample)
		return;
	group->sample = groups->sample;
	group->count = 0;
	group->bytes = group->floor_bytes = group->peak_bytes = group->error_bytes = 0;
	group->largest_bytes = group->largest_peak_bytes = group->kind_lead_bytes = 0;
	group->surviving_bytes_per_s = 0;
	group->estimated = false;
}

/*
 * The Boyer-Moore majority vote, weighted by bytes. It finds the kind that has most, if any does.
 */
static void vote_on_kind(struct group *group, const struct row *row)
{
	group->kind_lead_bytes += row->kind == group->kind ? row->bytes : -row->bytes;
	if (group->kind_lead_bytes < 0) {
		group->kind_lead_bytes = -group->kind_lead_bytes;
		group->kind = row->kind;
	}
}

static void count_row(const struct groups *groups, struct group *group, const struct row *row)
{
	for (; group; group = group->parent) {
		begin_sample(groups, group);
		group->seen_s = groups->now_s;
		group->bytes += row->bytes;
		group->count += row->count;
		group->floor_bytes += MIN(row->floor_bytes, row->bytes);
		group->peak_bytes += row->peak_bytes;
		group->error_bytes = MAX(group->error_bytes, row->error_bytes);
		group->estimated |= row->estimated;
		group->surviving_bytes_per_s += row->windowed ? row->growth_bytes_per_s : 0;
		if (row->bytes > group->largest_bytes || !group->stack) {
			group->largest_bytes = row->bytes;
			stack_replace(&group->stack, row->stack);
		}
		vote_on_kind(group, row);
		if (row->peak_bytes > group->largest_peak_bytes) {
			group->largest_peak_bytes = row->peak_bytes;
			group->peak_kind = row->kind;
			stack_replace(&group->peak_stack, row->stack);
		}
	}
}

static void drop_trend(struct groups *groups, struct group *group)
{
	if (!group->trend)
		return;
	trend_clear(group->trend);
	g_clear_pointer(&group->trend, g_free);
	group->leak_since_s = 0;
	groups->trend_count -= group->key.scope != SCOPE_TOTAL;
}

static void free_group(struct groups *groups, struct group *group)
{
	drop_trend(groups, group);
	if (group->parent)
		group->parent->members--;
	g_hash_table_remove(groups->by_key, group);
	stack_release(group->stack);
	stack_release(group->peak_stack);
	g_free(group);
}

/*
 * Removes the groups of `layers`. If `layers` is 0, removes the groups that have no members, no
 * history and no row in this snapshot.
 */
static void sweep(struct groups *groups, struct subject *subject, u32 layers)
{
	struct group **judged = &subject->judged;

	if (layers)
		g_ptr_array_set_size(groups->in_order, 0);
	for (struct group **link = &subject->groups; *link;) {
		struct group *group = *link;
		bool spent = !group->members && !group->trend && group->seen_s < groups->now_s;

		if (layers ? layers & LAYER_BIT(group->key.layer) : spent) {
			*link = group->next;
			free_group(groups, group);
			continue;
		}
		link = &group->next;
		if (group->trend || group->key.scope != SCOPE_STACK) {
			*judged = group;
			judged = &group->next_judged;
		}
	}
	*judged = NULL;
}

static s64 bar_for(const struct groups *groups, const struct group *group)
{
	return group->key.scope == SCOPE_STACK ? STACK_BAR_TIMES * groups->bar_bytes
					       : groups->bar_bytes;
}

static bool deserves_trend(const struct groups *groups, const struct group *group)
{
	if (group->key.role == ROLE_SURVIVOR || group->key.role == ROLE_FILE ||
	    group->key.role == ROLE_DEVICE_SPACE)
		return false;
	if (group->key.scope == SCOPE_TOTAL)
		return true;
	return groups->trend_count < MAX_TRENDS && group->bytes >= bar_for(groups, group);
}

/*
 * The smallest growth in bytes that counts for a group. It is lower for exact sizes in a small
 * process.
 */
static double least_rise(const struct group *group)
{
	if (group->estimated)
		return MAX(LEAST_RISE_BYTES, LEAST_RISE_ERRORS * group->error_bytes);
	return CLAMP(group->key.subject->process.rss_bytes / SMALL_RISE_PARTS, SMALLEST_RISE_BYTES,
		     LEAST_RISE_BYTES);
}

static void update_trend(struct groups *groups, struct group *group)
{
	bool outranked = groups->bar_moved_s == groups->now_s && group->key.scope != SCOPE_TOTAL &&
			 group->bytes < bar_for(groups, group);

	if (outranked || groups->now_s - group->seen_s > ABSENCE_S) {
		drop_trend(groups, group);
		return;
	}
	if (!group->trend && deserves_trend(groups, group)) {
		group->trend = g_new0(struct trend, 1);
		groups->trend_count += group->key.scope != SCOPE_TOTAL;
	}
	/* A growing group was at its minimum when the interval began, so use that time. */
	if (group->trend)
		trend_add(group->trend, groups->previous_s, group->floor_bytes, group->bytes,
			  least_rise(group));
}

static void finish_sample(struct groups *groups, struct group *group, double fade)
{
	begin_sample(groups, group);
	group->steepest = NULL;
	group->leaking_bytes_per_s = 0;
	update_trend(groups, group);
	/*
	 * This sample's minimum may have come before its peak, so it is compared with earlier peaks
	 * only.
	 */
	group->fall_bytes = MAX(group->fall_bytes, group->top_bytes - group->floor_bytes);
	group->top_bytes = MAX(group->top_bytes, MAX(group->bytes, group->peak_bytes));
	group->fall_bytes = MAX(group->fall_bytes, group->top_bytes - group->bytes);
	group->drift_bytes = group->drift_bytes * fade + (group->bytes - group->previous_bytes);
	group->previous_bytes = group->bytes;
}

static void move_bar(struct groups *groups)
{
	if (groups->trend_count >= MAX_TRENDS) {
		groups->bar_bytes *= 2;
		groups->bar_moved_s = groups->now_s;
	} else if (groups->trend_count < MAX_TRENDS / 2 && groups->bar_bytes > LOWEST_BAR_BYTES &&
		   groups->now_s - groups->bar_moved_s > BAR_REST_S) {
		groups->bar_bytes /= 2;
		groups->bar_moved_s = groups->now_s;
	}
}

static void forget_subject(struct groups *groups, struct subject *subject)
{
	sweep(groups, subject, ALL_LAYERS);
	subject_free(subject);
}

static struct subject *subject_or_no_job(const struct groups *groups, pid_t pid)
{
	return g_hash_table_lookup(groups->subjects, GINT_TO_POINTER(pid));
}

static void observe_process(struct groups *groups, const struct process *process)
{
	struct subject *subject = subject_or_no_job(groups, process->pid);
	u32 restarted = 0;

	if (subject && subject->process.serial != process->serial) {
		/* An exited process may be listed beside the new one that reused its pid. */
		if (process->exited)
			return;
		forget_subject(groups, g_steal_pointer(&subject));
	}
	if (!subject) {
		subject = subject_new(groups->now_s);
		g_hash_table_insert(groups->subjects, GINT_TO_POINTER(process->pid), subject);
		restarted = ALL_LAYERS;
	}
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		const struct layer_state *old = &subject->process.layers[layer];
		const struct layer_state *new = &process->layers[layer];

		if (old->generation != new->generation ||
		    (old->mode == MODE_WINDOWED) != (new->mode == MODE_WINDOWED))
			restarted |= LAYER_BIT(layer);
		if (restarted & LAYER_BIT(layer))
			subject->older_bytes[layer] =
				MAX(process->rss_bytes, process->resident_bytes);
	}
	if (restarted)
		sweep(groups, subject, restarted);
	if (restarted & LAYER_BIT(LAYER_GPU))
		subject_forget_driver(subject);
	subject->phases.named_bytes = subject->phases.starting_bytes = 0;
	subject->phases.importing_bytes = subject->phases.compiling_bytes = 0;
	subject->process = *process;
	subject->sample = groups->sample;
}

/*
 * Kernel memory that belongs to no process is kept under a dummy process with pid 0, which is left
 * out of every list of processes.
 */
static void observe_no_job(struct groups *groups, const struct snapshot *sample)
{
	array_for_each(const struct row, row, sample->rows) {
		if (row->pid || row->layer != LAYER_KERNEL)
			continue;
		observe_process(groups, &(struct process){.layers[LAYER_KERNEL].mode =
								  row->windowed ? MODE_WINDOWED
										: MODE_SAMPLED,
							  .rank = UNKNOWN});
		return;
	}
}

static gboolean forget_if_gone(void *pid G_GNUC_UNUSED, void *value, void *data)
{
	struct groups *groups = data;
	struct subject *subject = value;

	if (subject->sample == groups->sample)
		return FALSE;
	forget_subject(groups, subject);
	return TRUE;
}

struct ranked_row {
	u64 rank;
	const struct row *row;
};

static int by_rank(const void *left, const void *right)
{
	const struct ranked_row *a = left, *b = right;

	return COMPARE(a->row->pid, b->row->pid) ?: COMPARE(a->rank, b->rank);
}

/*
 * Sorts rows by a hash of their content. Ties go to the first row and a recording does not keep the
 * order of rows, so results must not depend on that order.
 */
static GArray *rank_rows(const GArray *rows)
{
	GArray *ranked = g_array_sized_new(FALSE, FALSE, sizeof(struct ranked_row), rows->len);

	array_for_each(const struct row, row, rows) {
		u64 place = (u64)row->device << 32 | row->layer << 16 | row->kind << 8 |
			    row->on_device << 1 | row->windowed;
		struct ranked_row entry = {hash_mix(row->stack->digest, place), row};

		g_array_append_val(ranked, entry);
	}
	g_array_sort(ranked, by_rank);
	return ranked;
}

static void observe_rows(struct groups *groups, const struct snapshot *sample)
{
	g_autoptr(GArray) ranked = rank_rows(sample->rows);
	struct subject *subject = NULL;

	g_ptr_array_set_size(groups->by_row, ranked->len);
	g_ptr_array_set_size(groups->in_order, ranked->len);
	for (u32 i = 0; i < ranked->len; i++) {
		const struct row *row = g_array_index(ranked, struct ranked_row, i).row;
		void **group = &groups->in_order->pdata[i];

		if (!subject || subject->process.pid != row->pid)
			subject = subject_or_no_job(groups, row->pid);
		*group = subject ? find_stack(groups, subject, row, *group) : NULL;
		groups->by_row->pdata[row - (const struct row *)(void *)sample->rows->data] =
			*group;
		count_row(groups, *group, row);
		if (*group)
			count_phase(groups, *group, row);
	}
}

void groups_observe(struct groups *groups, const struct snapshot *sample)
{
	groups->sample++;
	groups->layers = sample->layers;
	groups->no_probes = sample->no_probes;
	groups->previous_s = groups->now_s;
	groups->now_s = MAX(sample->elapsed_s, groups->now_s);

	double step_s = groups->now_s - groups->previous_s, fade = exp(-2 * step_s / RECENT_S);
	struct subject *subject;
	GHashTableIter iter;

	groups->drift_s = groups->drift_s * fade + step_s;
	array_for_each(const struct process, process, sample->processes)
		observe_process(groups, process);
	observe_no_job(groups, sample);
	g_hash_table_foreach_remove(groups->subjects, forget_if_gone, groups);
	groups->no_job = subject_or_no_job(groups, 0);
	observe_rows(groups, sample);
	move_bar(groups);
	g_hash_table_iter_init(&iter, groups->subjects);
	while (g_hash_table_iter_next(&iter, NULL, (void **)&subject)) {
		for (struct group *group = subject->groups; group; group = group->next)
			finish_sample(groups, group, fade);
		sweep(groups, subject, 0);
	}
}

void groups_init(struct groups *groups)
{
	*groups = (struct groups){
		.subjects = g_hash_table_new(NULL, NULL),
		.by_key = g_hash_table_new(key_hash, key_equal),
		.by_row = g_ptr_array_new(),
		.in_order = g_ptr_array_new(),
		.bar_bytes = LOWEST_BAR_BYTES,
		.bar_moved_s = -BAR_REST_S,
	};
}

void groups_clear(struct groups *groups)
{
	groups->sample++;
	g_hash_table_foreach_remove(groups->subjects, forget_if_gone, groups);
	g_hash_table_unref(groups->subjects);
	g_hash_table_unref(groups->by_key);
	g_ptr_array_unref(groups->by_row);
	g_ptr_array_unref(groups->in_order);
	history_clear(&groups->committed);
}

static int by_pid(const void *left, const void *right)
{
	return COMPARE((*(struct subject *const *)left)->process.pid,
		       (*(struct subject *const *)right)->process.pid);
}

GPtrArray *groups_subjects(const struct groups *groups)
{
	GPtrArray *subjects = g_ptr_array_new();
	GHashTableIter iter;
	void *subject;

	g_hash_table_iter_init(&iter, groups->subjects);
	while (g_hash_table_iter_next(&iter, NULL, &subject))
		if (subject != groups->no_job)
			g_ptr_array_add(subjects, subject);
	g_ptr_array_sort(subjects, by_pid);
	return subjects;
}

struct subject *groups_subject(const struct groups *groups, pid_t pid)
{
	return pid ? subject_or_no_job(groups, pid) : NULL;
}

struct group *subject_total(const struct groups *groups, struct subject *subject, enum layer layer,
			    enum role role)
{
	struct group_key key = {
		.subject = subject,
		.device = UNKNOWN,
		.scope = SCOPE_TOTAL,
		.layer = layer,
		.role = role,
	};

	return g_hash_table_lookup(groups->by_key, &key);
}

bool group_is_cache_segments(const struct group *group)
{
	const struct device_state *device = subject_device(group->key.subject, group->key.device);

	return group->key.layer == LAYER_GPU && device && device->account.tensor_bytes != UNKNOWN &&
	       stack_fills_gpu_cache(group->stack);
}

double group_rate(const struct groups *groups, const struct group *group)
{
	if (group->key.role == ROLE_SURVIVOR || group->surviving_bytes_per_s > 0)
		return group->surviving_bytes_per_s;
	if (group->trend && group->trend->rising)
		return group->trend->climb.bytes_per_s;
	if (group->trend && groups->now_s - history_start_s(&group->trend->history) >= LEVEL_S)
		return history_rate(&group->trend->history, groups->now_s - RECENT_S);
	return groups->drift_s > 0 ? group->drift_bytes / groups->drift_s : 0;
}

bool group_takes_memory(const struct groups *groups, const struct group *group)
{
	return !group_is_cache_segments(group) &&
	       (group->key.layer != LAYER_MMAP || !(groups->layers & LAYER_BIT(LAYER_PAGES)));
}
