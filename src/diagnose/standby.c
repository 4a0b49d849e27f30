/*
 * Remembers a process's causes for the time that it has no probes, and decides whether it needs
 * probes.
 */
#include "diagnose/standby.h"

#include "model/field_tables.h"

/* A cause, and the counter that rose with it. */
struct kept_cause {
	struct cause cause;
	double counter_bytes, counter_per_s;
	struct census_owner owner; /* a copy of `*cause.owner` */
};

static void cause_for_each_stack(const struct cause *cause, void (*visit)(const struct stack *))
{
	visit(cause->stack);
	visit(cause->first_touch);
	visit(cause->suspect);
}

static void release_kept(void *kept)
{
	cause_for_each_stack(&((struct kept_cause *)kept)->cause, stack_release);
}

static bool is_growth_in(const struct cause *cause, const struct subject *subject)
{
	return cause->subject == subject && cause->bytes_per_s > 0 && !cause_is_unowned(cause);
}

/*
 * Returns the history of the counter that shows a cause's growth without probes; NULL unless it is
 * rising.
 */
static const struct trend *rising_counter(const struct cause *cause)
{
	const struct device_state *device = subject_device(cause->subject, cause->device);
	const struct trend *trend = !cause->on_device              ? &cause->subject->unshared
				    : !device                      ? NULL
				    : cause->layer == LAYER_TENSOR ? &device->tensors.trend
								   : &device->driver.trend;

	return trend && trend->rising ? trend : NULL;
}

static double counter_floor_bytes(const struct trend *counter)
{
	return counter->base_bytes + trend_gain_bytes(counter);
}

/*
 * Whether a cause is understood well enough to remove the probes. Bounded growth must keep its
 * probes, and so must growth that several processes share.
 */
static bool is_explained(const struct groups *groups, const struct cause *cause)
{
	return cause->kind <= FINDING_FRAGMENTATION && !cause->is_held && !cause->other_processes &&
	       cause->stack && cause->stack->lead && rising_counter(cause) &&
	       (cause->why || groups->now_s - cause->since_s > SEARCH_PATIENCE_S);
}

static bool has_answer(const struct groups *groups, const GArray *causes,
		       const struct subject *subject)
{
	bool grows = false;

	array_for_each(const struct cause, cause, causes) {
		if (!is_growth_in(cause, subject))
			continue;
		if (!is_explained(groups, cause))
			return false;
		grows = true;
	}
	return grows;
}

static void keep(struct subject *subject, const GArray *causes, double now_s)
{
	struct standby_state *standby_state = &subject->standby_state;
	struct snapshot *holders = snapshot_new();
	GArray *all = array_new(struct kept_cause);

	g_array_set_clear_func(all, release_kept);
	array_for_each(const struct cause, cause, causes) {
		if (!is_growth_in(cause, subject))
			continue;
		const struct trend *counter = rising_counter(cause);
		struct kept_cause kept = {*cause, counter_floor_bytes(counter),
					  counter->climb.bytes_per_s,
					  cause->owner ? *cause->owner : (struct census_owner){0}};

		cause_for_each_stack(cause, stack_hold);
		if (cause->holder)
			snapshot_add_holder(holders, cause->holder)->address = 0;
		shape_copy_strings(&census_owner_shape, &kept.owner, holders);
		kept.cause.other_holder = NULL;
		g_array_append_val(all, kept);
	}
	array_for_each(struct kept_cause, kept, all)
		if (kept->cause.holder)
			kept->cause.holder =
				snapshot_holder(holders, kept->cause.pid, kept->cause.holder->name);
	standby_state_forget(standby_state);
	standby_state->kept = all;
	standby_state->holders = holders;
	standby_state->kept_s = now_s;
}

/*
 * Whether the counter behind each remembered cause still rises, and not so much faster that there
 * must be a new cause.
 */
static bool goes_on_as_before(const struct standby_state *standby_state)
{
	array_for_each(const struct kept_cause, kept, standby_state->kept) {
		const struct trend *counter = rising_counter(&kept->cause);

		if (!counter || counter->climb.bytes_per_s > NEW_PACE_TIMES * kept->counter_per_s)
			return false;
	}
	return true;
}

static struct cause recalled(const struct kept_cause *kept, double kept_s, double now_s)
{
	const struct trend *counter = rising_counter(&kept->cause);
	double pace = counter->climb.bytes_per_s / kept->counter_per_s;
	double gain_bytes = MAX(counter_floor_bytes(counter) - kept->counter_bytes, 0) *
			    kept->cause.own_bytes_per_s / kept->counter_per_s;
	struct cause cause = kept->cause;

	cause.owner = cause.owner ? &kept->owner : NULL;
	cause.bytes += (s64)gain_bytes;
	cause.bytes_per_s *= pace;
	cause.own_bytes_per_s *= pace;
	cause.resident_bytes_per_s *= pace;
	cause.climb.top_bytes += gain_bytes;
	cause.climb.to_s = now_s;
	cause.recalled_from_s = kept_s;
	return cause;
}

static void recall(const struct groups *groups, struct subject *subject, GArray *causes)
{
	const struct standby_state *standby_state = &subject->standby_state;

	array_for_each(struct cause, cause, causes)
		if (cause->subject == subject && !cause_is_unowned(cause) &&
		    cause->kind != FINDING_GPU_CACHE && cause->kind != FINDING_COPY_ON_WRITE)
			cause->subject = NULL;
	causes_drop_merged(causes);
	array_for_each(const struct kept_cause, kept, standby_state->kept) {
		struct cause cause = recalled(kept, standby_state->kept_s, groups->now_s);

		g_array_prepend_val(causes, cause);
	}
}

static void recall_or_keep(const struct groups *groups, struct subject *subject, GArray *causes)
{
	struct standby_state *standby_state = &subject->standby_state;
	bool on_standby = subject->process.on_standby || groups->no_probes;

	if (on_standby)
		standby_state->rested_s = groups->now_s;
	if (!on_standby && has_answer(groups, causes, subject)) {
		standby_state->answered_s = standby_state->answered_s ?: groups->now_s;
		keep(subject, causes, groups->now_s);
		return;
	}
	standby_state->answered_s = 0;
	if (!standby_state->kept)
		return;
	/* Probes that have just been attached again need time to find the causes again. */
	if (standby_state->rested_s > standby_state->kept_s && goes_on_as_before(standby_state) &&
	    groups->now_s - standby_state->rested_s < SEARCH_PATIENCE_S) {
		recall(groups, subject, causes);
	} else {
		standby_state_forget(standby_state);
		standby_state->grew_s = groups->now_s;
	}
}

void standby_recall(const struct groups *groups, GArray *causes)
{
	g_autoptr(GPtrArray) subjects = groups_subjects(groups);

	pointers_for_each(struct subject, subject, subjects)
		recall_or_keep(groups, subject, causes);
}

static void list_holders(const struct subject *subject, struct snapshot *sample)
{
	array_for_each(const struct holder, holder, subject->standby_state.holders->holders)
		if (!snapshot_holder(sample, holder->pid, holder->name))
			snapshot_add_holder(sample, holder);
	array_for_each(struct finding, finding, sample->findings)
		if (finding->pid == subject->process.pid) {
			finding->holder = snapshot_string(sample, finding->holder);
			shape_copy_strings(&statement_shape, &finding->kept_at, sample);
		}
}

static void move_marks(struct subject *subject, double now_s)
{
	const struct process *process = &subject->process;
	struct standby_state *standby_state = &subject->standby_state;
	bool by_rss = process->resident_bytes == UNKNOWN;
	double bytes[COUNTER_COUNT] = {
		[COUNTER_RESIDENT] =
			(double)(by_rss ? process->rss_bytes : process->resident_bytes)};

	array_for_each(const struct device_state, device, subject->devices)
		bytes[COUNTER_DEVICES] += history_latest(&device->tensors.trend.history) +
					  history_latest(&device->driver.trend.history);
	if (!standby_state->has_marks || standby_state->marks_rss != by_rss)
		memcpy(standby_state->most_bytes, bytes, sizeof(bytes));
	if (!standby_state->has_marks && !process->on_standby)
		standby_state->grew_s = now_s;
	standby_state->has_marks = true;
	standby_state->marks_rss = by_rss;
	for (int i = 0; i < COUNTER_COUNT; i++) {
		double step_bytes =
			process->on_standby
				? MAX(WAKING_BYTES, standby_state->most_bytes[i] / WAKING_PARTS)
				: STAYING_AWAKE_BYTES;

		if (bytes[i] >= standby_state->most_bytes[i] + step_bytes) {
			standby_state->most_bytes[i] = bytes[i];
			standby_state->grew_s = now_s;
		}
	}
}

/*
 * A process near a limit keeps its probes, so that its stacks and census are current if it is
 * killed.
 */
static bool nears_a_limit(const struct snapshot *sample, pid_t pid)
{
	array_for_each(const struct finding, finding, sample->findings)
		if (finding->kind == FINDING_OOM_FORECAST && finding->pid == pid &&
		    finding->seconds_to_limit < NEAR_LIMIT_S)
			return true;
	return false;
}

static bool needs_probes(const struct groups *groups, const GArray *causes, struct subject *subject,
			 const struct snapshot *sample)
{
	struct standby_state *standby_state = &subject->standby_state;
	double now_s = groups->now_s;

	if (nears_a_limit(sample, subject->process.pid))
		return true;
	if (standby_state->kept && subject->process.on_standby)
		return now_s - standby_state->kept_s > LOOK_AGAIN_S;
	if (standby_state->kept)
		return !standby_state->answered_s || now_s - standby_state->answered_s < SETTLED_S;
	array_for_each(const struct cause, cause, causes)
		if (is_growth_in(cause, subject))
			standby_state->grew_s = now_s;
	return subject->unshared.rising ||
	       (standby_state->grew_s && now_s - standby_state->grew_s < LEVEL_AGAIN_S);
}

void standby_conclude(const struct groups *groups, const GArray *causes, struct snapshot *sample)
{
	array_for_each(struct process, process, sample->processes) {
		struct subject *subject = groups_subject(groups, process->pid);

		if (!subject)
			continue;
		if (subject->standby_state.kept && !subject->standby_state.answered_s)
			list_holders(subject, sample);
		move_marks(subject, groups->now_s);
		process->needs_probes = needs_probes(groups, causes, subject, sample);
	}
}
