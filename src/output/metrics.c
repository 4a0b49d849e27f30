/*
 * The Prometheus metrics. To bound the number of series, no label is a pid, and labels whose values
 * come from a target are capped.
 */
#include "model/censuses.h"
#include "model/device.h"
#include "model/ranks.h"
#include "output/export.h"
#include "output/output.h"
#include "output/prometheus_text.h"

#define MAX_FINDINGS 32
#define MAX_CGROUPS 128
#define MAX_GPU_ACCOUNTS 128
#define MAX_CENSUSES 16
#define OWNERS_PER_CENSUS 5
#define MAX_HOLDERS 32
#define MAX_RANKS 128

enum metric_id {
	BUILD_INFO,
	REPORT_TIME,
	WATCHED,
	STILL_WATCHING,
	PROCESSES,
	STANDBY_PROCESSES,
	OVERHEAD,
	NEIGHBOUR_OVERHEAD,
	OWN_CPU,
	LOST_EVENTS,
	UNWOUND_STACKS,
	TRUNCATED_STACKS,
	OMITTED,
	OUTSTANDING_BYTES,
	OUTSTANDING_BLOCKS,
	HOST_GROWTH,
	HOST_BEFORE_ATTACH,
	HOST_FILE_CACHE,
	FINDINGS,
	FINDING_BYTES,
	FINDING_RATE,
	FINDING_TO_LIMIT,
	FINDING_TIME,
	CGROUP_USAGE,
	CGROUP_UNRECLAIMABLE,
	CGROUP_LIMIT,
	CGROUP_GROWTH,
	CGROUP_TO_LIMIT,
	DEVICE_ACCOUNT,
	DEVICE_USED,
	DEVICE_CAPACITY,
	OWNER_BYTES,
	HOLDER_RETAINED,
	RANK_BYTES,
	DEVICE_UNLISTED,
	METRIC_COUNT,
};

static const struct metric metrics[METRIC_COUNT] = {
	[BUILD_INFO] = {"build_info", "Always 1; the label has the version.", MERGE_SUM},
	[REPORT_TIME] = {"report_timestamp_seconds",
			 "When the report behind these values was made.", MERGE_SUM},
	[WATCHED] = {"watched_seconds", "Time since attach.", MERGE_SUM},
	[STILL_WATCHING] = {"still_watching", "1 while there is too little history for a verdict.",
			    MERGE_SUM},
	[PROCESSES] = {"processes", "Watched processes, by how closely they are tracked.",
		       MERGE_SUM},
	[OVERHEAD] = {"overhead_ratio", "Estimated slowdown of the most affected process.",
		      MERGE_SUM},
	[STANDBY_PROCESSES] = {"standby_processes",
			       "Watched processes that have no probes for now.", MERGE_SUM},
	[NEIGHBOUR_OVERHEAD] = {"neighbour_overhead_ratio",
				"Estimated slowdown of anyone else by the machine-wide hooks.",
				MERGE_SUM},
	[OWN_CPU] = {"own_cpu_ratio", "The part of one core that the tool has lately used.",
		     MERGE_SUM},
	[LOST_EVENTS] = {"lost_events_total", "Events that were dropped.", MERGE_SUM},
	[UNWOUND_STACKS] = {"unwound_stacks_total", "Stacks that were unwound.", MERGE_SUM},
	[TRUNCATED_STACKS] = {"truncated_stacks_total",
			      "Stacks that could not be unwound to the end.", MERGE_SUM},
	[OMITTED] = {"omitted_items",
		     "How many items have no series of their own, because the number of series is "
		     "limited.",
		     MERGE_SUM},
	[OUTSTANDING_BYTES] = {"outstanding_bytes",
			       "Allocated since attach and still held. Layers overlap: never sum.",
			       MERGE_SUM},
	[OUTSTANDING_BLOCKS] = {"outstanding_blocks", "The number of blocks behind those bytes.",
				MERGE_SUM},
	[HOST_GROWTH] = {"host_growth_bytes",
			 "Growth of resident host memory since attach. The kinds sum to the whole.",
			 MERGE_SUM},
	[HOST_BEFORE_ATTACH] = {"host_before_attach_bytes", "Resident host memory at attach.",
				MERGE_SUM},
	[HOST_FILE_CACHE] = {"host_file_cache_bytes", "Reclaimable file pages mapped since attach.",
			     MERGE_SUM},
	[FINDINGS] = {"findings", "Findings in the latest report.", MERGE_SUM},
	[FINDING_BYTES] = {"finding_bytes", "The memory that a finding is about.", MERGE_SUM},
	[FINDING_RATE] = {"finding_growth_bytes_per_second", "How fast that memory grows.",
			  MERGE_SUM},
	[FINDING_TO_LIMIT] = {"finding_time_to_limit_seconds",
			      "Forecast time until memory is full.", MERGE_MIN},
	[FINDING_TIME] = {"finding_timestamp_seconds",
			  "When a finding was first seen, or when its event last happened.",
			  MERGE_MAX},
	[CGROUP_USAGE] = {"cgroup_usage_bytes", "Memory charged to a cgroup.", MERGE_MAX},
	[CGROUP_UNRECLAIMABLE] = {"cgroup_unreclaimable_bytes",
				  "Usage less the file cache that the kernel can drop.", MERGE_MAX},
	[CGROUP_LIMIT] = {"cgroup_limit_bytes", "The tightest limit of a cgroup and its ancestors.",
			  MERGE_MIN},
	[CGROUP_GROWTH] = {"cgroup_growth_bytes_per_second", "How fast a cgroup grows.", MERGE_SUM},
	[CGROUP_TO_LIMIT] = {"cgroup_time_to_limit_seconds",
			     "Forecast time until a cgroup reaches its limit.", MERGE_MIN},
	[DEVICE_ACCOUNT] = {"device_account_bytes",
			    "GPU memory of a cgroup's processes. The parts do not overlap.",
			    MERGE_SUM},
	[DEVICE_USED] = {"device_used_bytes", "Memory in use on a GPU, by anyone.", MERGE_MAX},
	[DEVICE_CAPACITY] = {"device_capacity_bytes", "The size of a GPU's memory.", MERGE_MAX},
	[OWNER_BYTES] = {"owner_bytes", "The largest owners in the latest census of each process.",
			 MERGE_SUM},
	[HOLDER_RETAINED] = {"holder_retained_bytes",
			     "Memory that emptying a growing variable would free.", MERGE_SUM},
	[RANK_BYTES] = {"rank_bytes", "What a rank and its children hold, on the host or on GPUs.",
			MERGE_SUM},
	[DEVICE_UNLISTED] = {"device_unlisted_bytes",
			     "Memory in use on a GPU that no listed process accounts for.",
			     MERGE_SUM},
};

static void add_known(struct exposition *exposition, enum metric_id metric, const char *labels,
		      double value)
{
	if (value != UNKNOWN)
		exposition_add(exposition, metric, labels, value);
}

static void add_labelled(struct exposition *exposition, enum metric_id metric, const char *label,
			 const char *text, double value)
{
	g_autofree char *labels = labels_new(label, text, NULL);

	exposition_add(exposition, metric, labels, value);
}

/* Returns how many of `count` items get a series, and reports the rest as omitted. */
static u32 capped(struct exposition *exposition, const char *what, u32 count, u32 cap)
{
	add_labelled(exposition, OMITTED, "what", what, count - MIN(count, cap));
	return MIN(count, cap);
}

static void add_accuracy(struct exposition *exposition, const struct snapshot *snapshot)
{
	const struct accuracy *accuracy = &snapshot->accuracy;
	u32 standby_count = 0;

	add_labelled(exposition, BUILD_INFO, "version", VERSION, 1);
	exposition_add(exposition, REPORT_TIME, NULL, snapshot->unix_time_ms / 1000.0);
	exposition_add(exposition, WATCHED, NULL, snapshot->elapsed_s);
	exposition_add(exposition, STILL_WATCHING, NULL, snapshot->still_watching);
	exposition_add(exposition, OVERHEAD, NULL, accuracy->overhead_pct / 100);
	if (accuracy->own_cpu_pct != UNKNOWN) {
		exposition_add(exposition, NEIGHBOUR_OVERHEAD, NULL,
			       accuracy->neighbour_overhead_pct / 100);
		exposition_add(exposition, OWN_CPU, NULL, accuracy->own_cpu_pct / 100);
	}
	exposition_add(exposition, LOST_EVENTS, NULL, accuracy->lost_events);
	exposition_add(exposition, UNWOUND_STACKS, NULL, accuracy->stacks);
	exposition_add(exposition, TRUNCATED_STACKS, NULL, accuracy->truncated_stacks);
	for (enum mode mode = 0; mode < MODE_COUNT; mode++)
		add_labelled(exposition, PROCESSES, "mode", mode_names[mode], 0);
	array_for_each(const struct process, process, snapshot->processes) {
		add_labelled(exposition, PROCESSES, "mode", mode_names[process->mode],
			     !process->exited);
		standby_count += process->on_standby && !process->exited;
	}
	exposition_add(exposition, STANDBY_PROCESSES, NULL, standby_count);
}

static void add_layers(struct exposition *exposition, const struct snapshot *snapshot,
		       const struct view_options *options)
{
	struct view_options now = *options;

	now.peak = false;
	for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
		if (!(export_layers(snapshot, options) & LAYER_BIT(layer)))
			continue;

		struct total total = view_total(snapshot, layer, &now);

		add_labelled(exposition, OUTSTANDING_BYTES, "layer", layer_names[layer],
			     total.bytes);
		add_labelled(exposition, OUTSTANDING_BLOCKS, "layer", layer_names[layer],
			     total.count);
	}
}

static void add_account(struct exposition *exposition, const struct account *account)
{
	struct export_part parts[ACCOUNT_PART_COUNT];

	if (!account->known)
		return;
	export_account_parts(account, parts);
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		add_labelled(exposition, HOST_GROWTH, "kind", parts[i].name, parts[i].bytes);
	add_known(exposition, HOST_BEFORE_ATTACH, NULL, account->before_attach_bytes);
	exposition_add(exposition, HOST_FILE_CACHE, NULL, account->file_cache_bytes);
}

static void add_finding(struct exposition *exposition, const struct snapshot *snapshot,
			const struct finding *finding)
{
	const struct process *process = snapshot_process(snapshot, finding->pid);
	const struct cgroup *cgroup = snapshot_cgroup(snapshot, finding->cgroup);
	const struct frame *lead = finding->stack ? finding->stack->lead : NULL;
	g_autofree char *site = lead ? export_site(lead) : NULL;
	struct device_name label = device_label(finding->device);
	const char *device = device_is_numbered(finding->device) ? label.text : NULL;
	g_autofree char *labels = labels_new(
		"kind", finding_kind_names[finding->kind], "layer", layer_names[finding->layer],
		"cgroup", finding->cgroup, "name", cgroup ? cgroup->name : NULL, "user",
		process ? process->user : NULL, "device", device, "site", site, "job_id",
		finding->job, "rank", finding->ranks, NULL);
	double attached_s = snapshot->unix_time_ms / 1000.0 - snapshot->elapsed_s;

	add_known(exposition, FINDING_BYTES, labels, finding->bytes);
	exposition_add(exposition, FINDING_RATE, labels, finding->growth_bytes_per_s);
	exposition_add(exposition, FINDING_TIME, labels, attached_s + finding->elapsed_s);
	if (finding->kind == FINDING_OOM_FORECAST)
		add_known(exposition, FINDING_TO_LIMIT, labels, finding->seconds_to_limit);
}

/* Skips growth findings whose process has ended, since they should not trigger alerts. */
static void add_findings(struct exposition *exposition, const struct snapshot *snapshot)
{
	u32 count = 0;

	for (enum finding_kind kind = 0; kind < FINDING_KIND_COUNT; kind++)
		add_labelled(exposition, FINDINGS, "kind", finding_kind_names[kind], 0);
	array_for_each(const struct finding, finding, snapshot->findings) {
		if (finding->ended && finding->kind <= FINDING_GROWTH)
			continue;
		add_labelled(exposition, FINDINGS, "kind", finding_kind_names[finding->kind], 1);
		if (count++ < MAX_FINDINGS)
			add_finding(exposition, snapshot, finding);
	}
	capped(exposition, "findings", count, MAX_FINDINGS);
}

static void add_cgroups(struct exposition *exposition, const struct snapshot *snapshot)
{
	g_autoptr(GPtrArray) cgroups = export_cgroups(snapshot);
	u32 count = capped(exposition, "cgroups", cgroups->len, MAX_CGROUPS);

	for (u32 i = 0; i < count; i++) {
		const struct cgroup *cgroup = cgroups->pdata[i];
		g_autofree char *labels = labels_new("cgroup", cgroup->path, "name", cgroup->name,
						     "user", cgroup->user, NULL);

		add_known(exposition, CGROUP_USAGE, labels, cgroup->usage_bytes);
		add_known(exposition, CGROUP_UNRECLAIMABLE, labels, cgroup->unreclaimable_bytes);
		add_known(exposition, CGROUP_LIMIT, labels, cgroup->limit_bytes);
		add_known(exposition, CGROUP_TO_LIMIT, labels, cgroup->seconds_to_limit);
		exposition_add(exposition, CGROUP_GROWTH, labels, cgroup->growth_bytes_per_s);
	}
}

/*
 * Adds one process's GPU memory. If the process exceeds the cap on series (`named` is false), it
 * goes into its GPU's series without a cgroup label.
 */
static void add_gpu_account(struct exposition *exposition, const struct snapshot *snapshot,
			    const struct gpu_account *account, bool named)
{
	const struct process *process = named ? snapshot_process(snapshot, account->pid) : NULL;
	const char *path = process ? process->cgroup : NULL;
	const struct cgroup *cgroup = snapshot_cgroup(snapshot, path);
	struct device_name label = device_label(account->device);
	const char *device = label.text;
	g_autofree char *device_labels = labels_new("device", device, NULL);
	struct export_part parts[GPU_PART_COUNT];

	export_gpu_parts(account, parts);
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		g_autofree char *labels =
			labels_new("device", device, "cgroup", path, "name",
				   cgroup ? cgroup->name : NULL, "part", parts[i].name, NULL);

		add_known(exposition, DEVICE_ACCOUNT, labels, parts[i].bytes);
	}
	add_known(exposition, DEVICE_USED, device_labels, account->device_used_bytes);
	add_known(exposition, DEVICE_CAPACITY, device_labels, account->device_total_bytes);
}

/* Dict keys are the job's private data, so a variable's name is cut at its first subscript. */
static void add_named(struct exposition *exposition, enum metric_id metric,
		      const struct snapshot *snapshot, pid_t pid, const char *kind,
		      const char *name, const s64 bytes[2])
{
	const struct process *process = snapshot_process(snapshot, pid);
	const char *path = process ? process->cgroup : NULL;
	const struct cgroup *cgroup = snapshot_cgroup(snapshot, path);
	g_autofree char *plain = g_strndup(name, strcspn(name + !!*name, "[") + !!*name);

	for (int on_device = 0; on_device < 2; on_device++) {
		g_autofree char *labels =
			labels_new("cgroup", path, "name", cgroup ? cgroup->name : NULL, "kind",
				   kind, "owner", plain, "place", on_device ? "gpu" : "host", NULL);

		if (bytes[on_device] > 0)
			exposition_add(exposition, metric, labels, (double)bytes[on_device]);
	}
}

static void add_owners(struct exposition *exposition, const struct snapshot *snapshot)
{
	u32 censuses = capped(exposition, "censuses", snapshot->censuses->len, MAX_CENSUSES);
	u32 holders = capped(exposition, "holders", snapshot->holders->len, MAX_HOLDERS);

	for (u32 i = 0; i < censuses; i++) {
		g_auto(OwnerListing) listing = censuses_list(
			snapshot, &g_array_index(snapshot->censuses, struct census, i),
			OWNERS_PER_CENSUS, false);

		pointers_for_each(const struct census_owner, owner, listing.owners)
			add_named(exposition, OWNER_BYTES, snapshot, owner->pid,
				  owner_kind_names[owner->kind], owner->name,
				  (s64[]){owner->host_bytes, owner->device_bytes});
	}
	for (u32 i = 0; i < holders; i++) {
		const struct holder *holder = &g_array_index(snapshot->holders, struct holder, i);

		add_named(exposition, HOLDER_RETAINED, snapshot, holder->pid, NULL, holder->name,
			  (s64[]){holder->retained_bytes, holder->retained_device_bytes});
	}
}

/* The label is `job_id` because Prometheus reserves `job`. */
static void add_ranks(struct exposition *exposition, const struct snapshot *snapshot)
{
	g_autoptr(GArray) ranks = ranks_list(snapshot);
	u32 count = capped(exposition, "ranks", ranks->len, MAX_RANKS);

	for (u32 i = 0; i < count; i++) {
		const struct rank *rank = &g_array_index(ranks, struct rank, i);
		const struct process *process = rank->process;
		g_autofree char *number = g_strdup_printf("%d", process->rank);

		for (enum memory_place place = 0; place < MEMORY_PLACE_COUNT; place++) {
			g_autofree char *labels =
				labels_new("job_id", process->job, "rank", number, "host",
					   process->host, "user", process->user, "place",
					   place == ON_HOST ? "host" : "gpu", NULL);

			if (rank->bytes[place] > 0 && !process->exited)
				exposition_add(exposition, RANK_BYTES, labels,
					       (double)rank->bytes[place]);
		}
	}
}

void output_metrics(GString *out, const GPtrArray *series, const struct view_options *options)
{
	const struct snapshot *snapshot = series_latest(series);
	struct exposition *exposition = exposition_open(metrics, METRIC_COUNT);
	GArray *accounts = snapshot->gpu_accounts;
	u32 named = capped(exposition, "gpu_accounts", accounts->len, MAX_GPU_ACCOUNTS);

	add_accuracy(exposition, snapshot);
	add_layers(exposition, snapshot, options);
	add_account(exposition, &snapshot->account);
	add_findings(exposition, snapshot);
	add_cgroups(exposition, snapshot);
	add_owners(exposition, snapshot);
	add_ranks(exposition, snapshot);
	array_for_each(const struct gpu, gpu, snapshot->gpus)
		if (gpu->unlisted_bytes != UNKNOWN)
			add_labelled(exposition, DEVICE_UNLISTED, "device",
				     device_label(gpu->device).text, (double)gpu->unlisted_bytes);
	for (u32 i = 0; i < accounts->len; i++)
		add_gpu_account(exposition, snapshot,
				&g_array_index(accounts, struct gpu_account, i), i < named);
	exposition_close(exposition, out);
}
