/*
 * Finds cgroups near their limit, from a history of their usage without memleak-gpu's own memory.
 */
#include "diagnose/limits.h"

#include "base/text.h"
#include "diagnose/peaks.h"
#include "diagnose/phrases.h"
#include "diagnose/thresholds.h"
#include "model/history.h"

struct limit {
	u64 sample;
	/* The path of a cgroup under this limit; the string belongs to the latest snapshot. */
	const char *member;
	s64 limit_bytes;
	struct history used;
};

static void limit_free(void *data)
{
	struct limit *limit = data;

	history_clear(&limit->used);
	g_free(limit);
}

void limits_init(struct limits *limits)
{
	*limits = (struct limits){
		.by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, limit_free)};
}

void limits_clear(struct limits *limits)
{
	g_hash_table_unref(limits->by_path);
}

static gboolean is_gone(void *path G_GNUC_UNUSED, void *limit, void *limits)
{
	return ((struct limit *)limit)->sample != ((struct limits *)limits)->sample;
}

void limits_observe(struct limits *limits, const struct snapshot *sample)
{
	limits->sample++;
	array_for_each(const struct cgroup, cgroup, sample->cgroups) {
		if (!cgroup_has_limit(cgroup))
			continue;
		g_autofree char *path = cgroup_limiting_path(cgroup);
		struct limit *limit = g_hash_table_lookup(limits->by_path, path);
		double used_bytes = (double)cgroup->limit_bytes - (double)cgroup->headroom_bytes -
				    (double)MAX(cgroup->own_bytes, 0);

		if (!limit) {
			limit = g_new0(struct limit, 1);
			g_hash_table_insert(limits->by_path, g_steal_pointer(&path), limit);
		}
		limit->sample = limits->sample;
		limit->member = cgroup->path;
		limit->limit_bytes = cgroup->limit_bytes;
		history_add(&limit->used, sample->elapsed_s, used_bytes, used_bytes);
	}
	g_hash_table_foreach_remove(limits->by_path, is_gone, limits);
}

/*
 * Whether the first limit that the cgroup `member` will reach is that of the cgroup at `path`.
 * `member` may be NULL.
 */
static bool is_under(const struct snapshot *sample, const char *member, const char *path)
{
	const struct cgroup *cgroup = member ? snapshot_cgroup(sample, member) : NULL;
	g_autofree char *its_path = cgroup ? cgroup_limiting_path(cgroup) : NULL;

	return !g_strcmp0(its_path, path);
}

static bool is_told_of(const struct snapshot *sample, const char *path)
{
	const GArray *lists[] = {sample->findings, sample->early_growths};

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		array_for_each(const struct finding, finding, lists[i])
			if (finding->device == UNKNOWN && is_under(sample, finding->cgroup, path) &&
			    (finding->growth_bytes_per_s > 0 || finding->kind == FINDING_OOM_KILL))
				return true;
	return false;
}

static const char *advice_for(struct snapshot *sample, const char *path)
{
	g_autoptr(GString) advice =
		g_string_new("It fits as it is, but at the limit the kernel kills a process.");

	array_for_each(const struct peak, peak, sample->peaks) {
		const struct process *process = snapshot_process(sample, peak->pid);

		if (peak->on_host && process && is_under(sample, process->cgroup, path) &&
		    peak_advise(advice, sample, peak))
			return snapshot_string(sample, advice->str);
	}
	add_sentence(advice,
		     "Raise the limit, or release what `memleak-gpu census` shows to be largest.");
	return snapshot_string(sample, advice->str);
}

static void judge(const char *path, const struct limit *limit, struct snapshot *sample)
{
	double from_s = sample->elapsed_s - LIMIT_MEMORY_S;
	double peak_bytes = history_high_since(&limit->used, from_s, 0);
	double floor_bytes = history_floor_since(&limit->used, sample->elapsed_s - RECENT_S);
	double room_bytes = MAX((double)limit->limit_bytes - peak_bytes, 0);
	double least_bytes = (double)limit->limit_bytes / LEVEL_PARTS;
	struct thirds floors = history_thirds(
		&limit->used, MAX(sample->elapsed_s - RECENT_S, history_start_s(&limit->used)));

	if (sample->elapsed_s - history_start_s(&limit->used) < FIRST_VERDICT_S ||
	    floors.last_bytes - floors.first_bytes >= LEAST_TOTAL_RISE_BYTES ||
	    room_bytes >= MAX(least_bytes, (peak_bytes - floor_bytes) / NEAR_LIMIT_PARTS) ||
	    is_told_of(sample, path))
		return;
	struct finding finding = {
		.kind = FINDING_NEAR_LIMIT,
		.layer = LAYER_PAGES,
		.device = UNKNOWN,
		.cgroup = limit->member,
		.bytes = (s64)CLAMP(peak_bytes, 0, (double)limit->limit_bytes),
		.seconds_to_limit = UNKNOWN,
		.bound_bytes = UNKNOWN,
		.elapsed_s = sample->elapsed_s,
		.evidence = snapshot_printf(
			sample,
			"Its lowest recent usage was %s. File cache that the kernel can drop is "
			"not counted, and a peak between two samples may be higher.",
			format_size((s64)CLAMP(floor_bytes, 0, (double)limit->limit_bytes)).text),
		.advice = advice_for(sample, path),
	};

	finding.message = snapshot_printf(
		sample, "Memory in %s peaks at %s, and its limit is %s; only %s is left then.",
		path, format_size(finding.bytes).text, format_size(limit->limit_bytes).text,
		format_size(limit->limit_bytes - finding.bytes).text);
	g_array_append_val(sample->findings, finding);
}

void limits_add_findings(const struct limits *limits, struct snapshot *sample)
{
	array_for_each(const struct cgroup, cgroup, sample->cgroups) {
		g_autofree char *path = cgroup_limiting_path(cgroup);
		const struct limit *limit = g_hash_table_lookup(limits->by_path, path);

		if (limit && limit->member == cgroup->path)
			judge(path, limit, sample);
	}
}
