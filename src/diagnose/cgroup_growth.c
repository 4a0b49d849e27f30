/*
 * Detects growth in a cgroup's counters and in child processes, and finds its line among the
 * sampled forks and tmpfs writes (sightings).
 */
#include "diagnose/cgroup_growth.h"

#include <math.h>

struct cgroup_sums {
	u64 sample;
	struct trend shmem;
};

struct unowned_search {
	const struct groups *groups;
	struct snapshot *sample;
	GArray *causes;
	bool is_rising;
};

static void free_sums(void *data)
{
	struct cgroup_sums *sums = data;

	trend_clear(&sums->shmem);
	g_free(sums);
}

void unowned_init(struct unowned *unowned)
{
	*unowned = (struct unowned){
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_sums), 0};
}

void unowned_clear(struct unowned *unowned)
{
	g_hash_table_unref(unowned->cgroups);
}

void counter_add(struct trend *trend, double now_s, s64 bytes)
{
	if (bytes != UNKNOWN)
		trend_add(trend, now_s, (double)bytes, (double)bytes, LEAST_TOTAL_RISE_BYTES);
}

static gboolean was_absent(void *path G_GNUC_UNUSED, void *sums, void *unowned)
{
	return ((struct cgroup_sums *)sums)->sample != ((struct unowned *)unowned)->sample;
}

void unowned_observe(struct unowned *unowned, const struct snapshot *sample)
{
	unowned->sample++;
	array_for_each(const struct cgroup, cgroup, sample->cgroups) {
		struct cgroup_sums *sums = g_hash_table_lookup(unowned->cgroups, cgroup->path);

		if (!sums)
			g_hash_table_insert(unowned->cgroups, g_strdup(cgroup->path),
					    sums = g_new0(struct cgroup_sums, 1));
		sums->sample = unowned->sample;
		counter_add(&sums->shmem, sample->elapsed_s, cgroup->shmem_bytes);
	}
	g_hash_table_foreach_remove(unowned->cgroups, was_absent, unowned);
}

struct cause counter_cause(const struct trend *trend, struct subject *subject, enum cause_kind why)
{
	return (struct cause){
		.kind = why == CAUSE_RECLAIMABLE ? FINDING_GROWTH : FINDING_LEAK,
		.why = why,
		.layer = LAYER_PAGES,
		.subject = subject,
		.device = UNKNOWN,
		.bytes = (s64)MAX(history_latest(&trend->history) - trend->climb.base_bytes, 0),
		.bytes_per_s = trend->climb.bytes_per_s,
		.resident_bytes_per_s = trend->climb.bytes_per_s,
		.since_s = trend->climb.from_s,
		.climb = trend->climb,
	};
}

double counter_early_rate(const struct trend *trend)
{
	double bytes_per_s = climb_find_early(&trend->history, LEVEL_S).bytes_per_s;

	return bytes_per_s * FIRST_VERDICT_S >= LEAST_TOTAL_RISE_BYTES ? bytes_per_s : 0;
}

/*
 * Returns the forking or tmpfs-writing line whose rate is nearest to `per_s`, in process `pid` or
 * else in `cgroup`; or NULL.
 */
static const struct sighting *sighting_for(const struct unowned_search *search,
					   enum sighting_kind kind, pid_t pid, const char *cgroup,
					   double per_s)
{
	const struct sighting *best = NULL;

	array_for_each(const struct sighting, sighting, search->sample->sightings) {
		const struct subject *subject = groups_subject(search->groups, sighting->pid);
		bool is_there = pid ? sighting->pid == pid
				    : subject && g_strcmp0(subject->process.cgroup, cgroup) == 0;

		if (sighting->kind == kind && is_there &&
		    sighting->per_s * MINORITY_PARTS >= per_s &&
		    (!best || fabs(log(sighting->per_s / per_s)) < fabs(log(best->per_s / per_s))))
			best = sighting;
	}
	return best;
}

static bool is_child_of(const struct cause *cause, const struct subject *parent)
{
	return cause->subject && cause->subject->process.parent_pid == parent->process.pid;
}

/*
 * Drops the causes for the children's stable memory and copied pages, since the growing number of
 * children explains both.
 */
static void drop_childrens_causes(GArray *causes, const struct subject *parent, bool only_copies)
{
	array_for_each(struct cause, other, causes)
		if (other->kind == FINDING_COPY_ON_WRITE
			    ? other->subject == parent
			    : !only_copies && is_child_of(other, parent) && other->bytes_per_s <= 0)
			other->subject = NULL;
	causes_drop_merged(causes);
}

/*
 * While children start and none exits, their number may be the real cause, so a copy_on_write
 * finding would mislead.
 */
static void hold_back_copies(struct unowned_search *search, const struct subject *parent)
{
	const struct history *children = &parent->sibling_group.count.history;
	double from_s = search->groups->now_s - FIRST_VERDICT_S;
	u32 count = search->causes->len;

	if (history_latest(children) < history_floor_since(children, from_s) + EARLY_NEWCOMERS ||
	    history_fall_since(children, from_s) > 0)
		return;
	drop_childrens_causes(search->causes, parent, true);
	search->is_rising |= search->causes->len < count;
}

/*
 * The number of children is known at every sample, so it is what must rise. Their pages are scanned
 * far less often, and only confirm the rise and give its size.
 */
static void find_processes(struct unowned_search *search, struct subject *parent)
{
	const struct trend *count = &parent->sibling_group.count;
	const struct history *resident = &parent->sibling_group.resident;
	double now_s = search->groups->now_s;
	double from_s = count->rising ? count->climb.from_s : now_s - FIRST_VERDICT_S;

	hold_back_copies(search, parent);
	if (!count->rising && !rose_in_steps(&count->history, from_s, EARLY_NEWCOMERS))
		return;
	search->sample->wants_sightings = true;
	double base_bytes = history_floor_since(resident, from_s);
	double top_bytes = history_floor_since(resident, now_s - LATEST_S);

	if (top_bytes - base_bytes < LEAST_TOTAL_RISE_BYTES)
		return;
	search->is_rising |= !count->rising;
	if (!count->rising)
		return;
	struct trend in_bytes = {.history = *resident, .climb = count->climb};

	in_bytes.climb.base_bytes = base_bytes;
	in_bytes.climb.top_bytes = top_bytes;
	in_bytes.climb.bytes_per_s = (top_bytes - base_bytes) / (now_s - from_s);
	struct cause cause = counter_cause(&in_bytes, parent, CAUSE_PROCESSES);

	cause.pid = parent->process.pid;
	cause.evidence_per_s = count->climb.bytes_per_s;
	const struct sighting *fork =
		sighting_for(search, SIGHTING_FORK, cause.pid, NULL, cause.evidence_per_s);

	cause.stack = fork ? fork->stack : NULL;
	drop_childrens_causes(search->causes, parent, false);
	g_array_append_val(search->causes, cause);
}

double causes_resident_rate(const GArray *causes, const char *cgroup, enum memory_kind memory)
{
	double bytes_per_s = 0;

	array_for_each(const struct cause, cause, causes)
		if (g_strcmp0(cause->subject->process.cgroup, cgroup) == 0 &&
		    (memory == MEMORY_KIND_COUNT || cause->memory == memory))
			bytes_per_s += cause->resident_bytes_per_s;
	return bytes_per_s;
}

/*
 * The growth of the shared memory that the cgroup's processes have mapped, in bytes per second.
 * That growth is reported for the process, and not as tmpfs files.
 */
static double mapped_rate(const struct unowned_search *search, const char *cgroup)
{
	double bytes_per_s = 0;

	for (u32 i = 0; i < search->groups->by_row->len; i++) {
		const struct group *group = search->groups->by_row->pdata[i];

		if (group && group->key.layer == LAYER_PAGES && group->key.kind == MEMORY_SHARED &&
		    g_strcmp0(group->key.subject->process.cgroup, cgroup) == 0)
			bytes_per_s += group_rate(search->groups, group);
	}
	return MAX(bytes_per_s, causes_resident_rate(search->causes, cgroup, MEMORY_SHARED));
}

static void find_tmpfs_files(struct unowned_search *search, const struct trend *shmem,
			     struct subject *member)
{
	const char *cgroup = member->process.cgroup;
	double bytes_per_s = shmem->rising ? shmem->climb.bytes_per_s : counter_early_rate(shmem);

	if (bytes_per_s <= 0 || mapped_rate(search, cgroup) >= bytes_per_s / MAJORITY_PARTS)
		return;
	const struct sighting *write =
		sighting_for(search, SIGHTING_TMPFS_WRITE, 0, cgroup, bytes_per_s);

	search->sample->wants_sightings = true;
	/* Unless the whole cgroup is watched, the files may be somebody else's. */
	if (!write && !search->sample->by_container)
		return;
	search->is_rising |= !shmem->rising;
	if (!shmem->rising)
		return;
	struct cause cause =
		counter_cause(shmem, write ? groups_subject(search->groups, write->pid) : member,
			      CAUSE_TMPFS_FILES);

	cause.memory = MEMORY_SHARED;
	if (write) {
		cause.pid = write->pid;
		cause.stack = write->stack;
		cause.detail = write->folder;
	}
	g_array_append_val(search->causes, cause);
}

bool unowned_find(const struct unowned *unowned, const struct groups *groups,
		  struct snapshot *sample, GArray *causes)
{
	struct unowned_search search = {groups, sample, causes, false};
	g_autoptr(GPtrArray) subjects = groups_subjects(groups);
	g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);

	if (!(groups->layers & LAYER_BIT(LAYER_PAGES)))
		return false;
	pointers_for_each(struct subject, subject, subjects)
		find_processes(&search, subject);
	pointers_for_each(struct subject, subject, subjects) {
		struct cgroup_sums *sums =
			g_hash_table_lookup(unowned->cgroups, subject->process.cgroup ?: "");

		if (!sums || !g_hash_table_add(done, sums))
			continue;
		find_tmpfs_files(&search, &sums->shmem, subject);
	}
	return search.is_rising;
}
