/* Forecasts the time to each limit, from the growth that counts against it and the room left. */
#include "diagnose/forecast.h"

#include <math.h>

#include "base/text.h"

struct cgroup_state {
	u64 sample;
	s64 limit_bytes;
	struct history own;
	struct trend charged; /* all that counts against the limit, which may be an ancestor's */
};

/* The growth that counts against one limit. */
struct pressure {
	const struct cause *largest; /* or NULL */
	double bytes_per_s;
	double seen_s;
	/*
	 * `bytes_per_s` leaves out some growth that is bounded, or whose verdict is not shown yet.
	 */
	bool is_partial;
};

struct outlook {
	const struct forecasts *forecasts;
	const GArray *causes;
	struct snapshot *snapshot;
	GArray *findings;
};

static void cgroup_state_free(void *data)
{
	struct cgroup_state *state = data;

	history_clear(&state->own);
	trend_clear(&state->charged);
	g_free(state);
}

void forecasts_init(struct forecasts *forecasts)
{
	*forecasts = (struct forecasts){
		.cgroups =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, cgroup_state_free),
	};
}

void forecasts_clear(struct forecasts *forecasts)
{
	g_hash_table_unref(forecasts->cgroups);
}

static gboolean is_gone(void *path G_GNUC_UNUSED, void *state, void *forecasts)
{
	return ((struct cgroup_state *)state)->sample != ((struct forecasts *)forecasts)->sample;
}

void forecasts_observe(struct forecasts *forecasts, const struct snapshot *sample)
{
	forecasts->sample++;
	array_for_each(const struct cgroup, cgroup, sample->cgroups) {
		struct cgroup_state *state = g_hash_table_lookup(forecasts->cgroups, cgroup->path);
		s64 charged_bytes = cgroup->limit_bytes - cgroup->headroom_bytes;

		if (!state) {
			state = g_new0(struct cgroup_state, 1);
			g_hash_table_insert(forecasts->cgroups, g_strdup(cgroup->path), state);
		}
		if (state->limit_bytes != cgroup->limit_bytes)
			trend_clear(&state->charged);
		state->sample = forecasts->sample;
		state->limit_bytes = cgroup->limit_bytes;
		if (cgroup->unreclaimable_bytes != UNKNOWN)
			history_add(&state->own, sample->elapsed_s, cgroup->unreclaimable_bytes,
				    cgroup->unreclaimable_bytes);
		if (cgroup_has_limit(cgroup))
			trend_add(&state->charged, sample->elapsed_s, charged_bytes, charged_bytes,
				  LEAST_TOTAL_RISE_BYTES);
	}
	g_hash_table_foreach_remove(forecasts->cgroups, is_gone, forecasts);
}

static void add_pressure(struct pressure *pressure, const struct cause *cause, double bytes_per_s)
{
	if (bytes_per_s <= 0 || cause->subject->process.exited)
		return;
	if (cause->kind == FINDING_GROWTH || cause->is_held) {
		pressure->is_partial = true;
		return;
	}
	pressure->largest = pressure->largest ?: cause;
	pressure->bytes_per_s += bytes_per_s;
	pressure->seen_s = MAX(pressure->seen_s,
			       MAX(cause->climb.to_s - cause->climb.from_s, SHORTEST_WINDOW_S));
}

/* Returns the finding, for the caller to add to, or NULL if the limit is too far off. */
static struct finding *forecast(struct outlook *outlook, const struct pressure *pressure,
				double headroom_bytes, const char *limit, const char *advice)
{
	const struct cause *cause = pressure->largest;
	struct snapshot *snapshot = outlook->snapshot;

	if (pressure->bytes_per_s <= 0)
		return NULL;

	double seconds = MAX(headroom_bytes, 0) / pressure->bytes_per_s;

	if (seconds > MIN(MAX_EXTRAPOLATION_TIMES * pressure->seen_s, HORIZON_S))
		return NULL;

	struct finding finding = {
		.kind = FINDING_OOM_FORECAST,
		.layer = cause ? cause->layer : LAYER_PAGES,
		.pid = cause ? cause->pid : 0,
		.device = cause ? cause->device : UNKNOWN,
		.cgroup = cause ? snapshot_string(snapshot, cause->subject->process.cgroup) : NULL,
		.stack = cause ? cause->stack : NULL,
		.bytes = MAX(headroom_bytes, 0),
		.growth_bytes_per_s = pressure->bytes_per_s,
		.seconds_to_limit = seconds,
		.cause = cause ? cause->why : CAUSE_NONE,
		.bound_bytes = UNKNOWN,
		.elapsed_s = snapshot->elapsed_s,
		.message = snapshot_printf(snapshot, "At this rate, %s in about %s.", limit,
					   format_duration(seconds).text),
		.evidence = snapshot_printf(
			snapshot, "%s is left, and usage has grown by %s over the last %s.",
			format_size(MAX(headroom_bytes, 0)).text,
			format_rate(pressure->bytes_per_s).text,
			format_duration(pressure->seen_s).text),
		.advice = advice,
	};

	g_array_append_val(outlook->findings, finding);
	return &g_array_index(outlook->findings, struct finding, outlook->findings->len - 1);
}

/*
 * Of the cgroups that will reach the same limit as `cgroup`, returns the one that grows fastest;
 * NULL if no other shares that limit.
 */
static const struct cgroup *filler_among_sharers(const struct snapshot *snapshot,
						 const struct cgroup *cgroup)
{
	g_autofree char *path = cgroup_limiting_path(cgroup);
	const struct cgroup *filler = NULL;
	u32 count = 0;

	array_for_each(const struct cgroup, other, snapshot->cgroups) {
		g_autofree char *other_path = cgroup_limiting_path(other);

		if (!cgroup_has_limit(other) || !g_str_equal(path, other_path))
			continue;
		count++;
		if (!filler || other->growth_bytes_per_s > filler->growth_bytes_per_s)
			filler = other;
	}
	return count > 1 ? filler : NULL;
}

static char *describe_limit(const struct cgroup *cgroup, bool is_shared, bool fills_it)
{
	struct short_text size = format_size(cgroup->limit_bytes);
	g_autofree char *path = cgroup_limiting_path(cgroup);
	g_autofree char *name = !cgroup->name && cgroup->container
					? g_strdup_printf("container %.12s", cgroup->container)
					: g_strdup(cgroup->name ?: cgroup->path);

	if (!cgroup->limit_levels || (fills_it && !is_shared))
		return g_strdup_printf("%s reaches its limit of %s", name, size.text);
	if (fills_it)
		return g_strdup_printf("%s, which %s is filling, reaches its limit of %s", path,
				       name, size.text);
	return g_strdup_printf("%s reaches its limit of %s", path, size.text);
}

static void measure_cgroup(const struct outlook *outlook, struct cgroup *cgroup)
{
	const struct cgroup_state *state =
		g_hash_table_lookup(outlook->forecasts->cgroups, cgroup->path);
	double from_s = outlook->snapshot->elapsed_s - RECENT_S;

	cgroup->seconds_to_limit = UNKNOWN;
	array_for_each(const struct cause, cause, outlook->causes)
		if (cause->resident_bytes_per_s > 0 &&
		    g_strcmp0(cause->subject->process.cgroup, cgroup->path) == 0)
			from_s = MIN(from_s, cause->climb.from_s ?: from_s);
	if (state)
		cgroup->growth_bytes_per_s = history_rate(&state->own, from_s);
}

static void forecast_cgroup(struct outlook *outlook, struct cgroup *cgroup)
{
	struct snapshot *snapshot = outlook->snapshot;
	const struct cgroup_state *state =
		g_hash_table_lookup(outlook->forecasts->cgroups, cgroup->path);
	struct pressure pressure = {0};

	if (!state)
		return;
	array_for_each(const struct cause, cause, outlook->causes)
		if (cause->resident_bytes_per_s > 0 &&
		    g_strcmp0(cause->subject->process.cgroup, cgroup->path) == 0)
			add_pressure(&pressure, cause, cause->resident_bytes_per_s);

	/*
	 * The cgroup's own counter also includes memory that nothing else shows, such as that of
	 * short-lived processes.
	 */
	if (state->charged.rising && !pressure.is_partial &&
	    (pressure.largest ||
	     (snapshot->by_container && snapshot->start_up_s <= state->charged.climb.from_s))) {
		pressure.bytes_per_s = state->charged.climb.bytes_per_s;
		pressure.seen_s = state->charged.climb.to_s - state->charged.climb.from_s;
	}
	if (!cgroup_has_limit(cgroup) || pressure.bytes_per_s <= 0)
		return;

	/* Usage reaches the limit at a peak, so the room is measured from recent peaks. */
	double from_s = snapshot->elapsed_s - pressure.seen_s / SWING_PARTS;
	double swing_bytes = history_fall_since(&state->charged.history, from_s);
	double high_bytes =
		MIN(history_high_since(&state->charged.history, from_s, pressure.bytes_per_s),
		    history_latest(&state->charged.history) + swing_bytes);
	double headroom_bytes = MAX(cgroup->limit_bytes - high_bytes, 0);
	const struct cgroup *filler =
		cgroup->limit_levels ? filler_among_sharers(snapshot, cgroup) : NULL;

	cgroup->seconds_to_limit = headroom_bytes / pressure.bytes_per_s;
	/* One limit has one forecast, however many cgroups share it. */
	if (filler && filler != cgroup)
		return;
	g_autofree char *limit =
		describe_limit(cgroup, filler != NULL,
			       cgroup->growth_bytes_per_s > pressure.bytes_per_s / MINORITY_PARTS);
	struct finding *finding = forecast(outlook, &pressure, headroom_bytes, limit,
					   "Stop the growth, or raise the cgroup's memory limit: "
					   "at the limit, the kernel kills a process.");

	if (finding)
		finding->cgroup = cgroup->path;
}

static bool meets_own_limit_first(const struct snapshot *snapshot, const struct cause *cause)
{
	const struct cgroup *cgroup = snapshot_cgroup(snapshot, cause->subject->process.cgroup);

	return cgroup && cgroup_has_limit(cgroup) &&
	       cgroup->headroom_bytes <= snapshot->machine.available_bytes;
}

static bool is_on_gpu_without_memory(const struct snapshot *snapshot, const struct cause *cause)
{
	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts)
		if (cause->on_device && account->device == cause->device &&
		    account->shares_host_memory)
			return true;
	return false;
}

/*
 * A growing GPU cache counts only if its segments are partly in use (split), since PyTorch releases
 * free segments before it fails an allocation.
 */
static double device_bytes_per_s(const struct cause *cause)
{
	return cause->why == CAUSE_SPLIT_SEGMENTS ? cause->reserve_bytes_per_s : cause->bytes_per_s;
}

static void forecast_machine(struct outlook *outlook)
{
	const struct machine *machine = &outlook->snapshot->machine;
	struct pressure resident = {0}, committed = {0};
	bool unlimited = false;

	array_for_each(const struct cause, cause, outlook->causes) {
		if (cause->resident_bytes_per_s > 0) {
			add_pressure(&resident, cause, cause->resident_bytes_per_s);
			unlimited |= !meets_own_limit_first(outlook->snapshot, cause);
		}
		/* This GPU uses the host's memory, and those pages are in no RSS and no cgroup. */
		if (is_on_gpu_without_memory(outlook->snapshot, cause) &&
		    device_bytes_per_s(cause) > 0) {
			add_pressure(&resident, cause, device_bytes_per_s(cause));
			unlimited = true;
		}
		/*
		 * Copy-on-write growth is left out, since fork() already committed every page that
		 * might be copied.
		 */
		if (!cause->on_device && !cause->preallocated &&
		    cause->kind != FINDING_COPY_ON_WRITE)
			add_pressure(&committed, cause, cause->bytes_per_s);
	}
	if (unlimited && machine->available_bytes != UNKNOWN)
		forecast(outlook, &resident, machine->available_bytes,
			 "the machine runs out of memory",
			 "Stop the growth, or restart the job before then. A cgroup limit on it "
			 "would protect the others.");
	if (machine->commit_limit_bytes != UNKNOWN && machine->committed_bytes != UNKNOWN)
		forecast(outlook, &committed,
			 machine->commit_limit_bytes - machine->committed_bytes,
			 "the machine reaches its commit limit",
			 "Allocations will then fail, even with memory free. Stop the growth, add "
			 "swap or raise vm.overcommit_ratio.");
}

static void forecast_device(struct outlook *outlook, const struct gpu_account *account)
{
	struct pressure pressure = {0};
	double headroom_bytes = account->device_total_bytes - account->device_used_bytes -
				MAX(account->device_reserved_bytes, 0);

	array_for_each(const struct cause, cause, outlook->causes)
		if (cause->on_device && cause->device == account->device)
			add_pressure(&pressure, cause, device_bytes_per_s(cause));
	if (!pressure.largest)
		return;

	/* Tensors first use up the part of the cache that is idle even at the top of a step. */
	const struct device_state *device =
		subject_device(pressure.largest->subject, account->device);

	if (device && pressure.largest->layer == LAYER_TENSOR)
		headroom_bytes += history_floor_since(&device->spare.history,
						      outlook->snapshot->elapsed_s - SETTLED_S);
	else if (device && pressure.largest->kind == FINDING_GPU_CACHE)
		headroom_bytes += (double)MAX(device->account.releasable_bytes, 0);

	g_autofree char *limit = g_strdup_printf("GPU %d fills its %s", account->device,
						 format_size(account->device_total_bytes).text);

	forecast(outlook, &pressure, headroom_bytes, limit,
		 "Stop the growth, or restart the job before then: allocations on this GPU will "
		 "fail.");
}

static void forecast_devices(struct outlook *outlook)
{
	g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);

	array_for_each(const struct gpu_account, account, outlook->snapshot->gpu_accounts)
		if (account->device != UNKNOWN && account->device_total_bytes > 0 &&
		    account->device_used_bytes != UNKNOWN &&
		    g_hash_table_add(done, GINT_TO_POINTER(account->device)))
			forecast_device(outlook, account);
}

static int by_time_left(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return COMPARE(a->seconds_to_limit, b->seconds_to_limit);
}

GArray *forecasts_conclude(const struct forecasts *forecasts, const GArray *causes,
			   struct snapshot *snapshot)
{
	struct outlook outlook = {forecasts, causes, snapshot, array_new(struct finding)};

	array_for_each(struct cgroup, cgroup, snapshot->cgroups)
		measure_cgroup(&outlook, cgroup);
	array_for_each(struct cgroup, cgroup, snapshot->cgroups)
		forecast_cgroup(&outlook, cgroup);
	forecast_machine(&outlook);
	forecast_devices(&outlook);
	g_array_sort(outlook.findings, by_time_left);
	return outlook.findings;
}
