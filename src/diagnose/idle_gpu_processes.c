/*
 * Finds unused CUDA contexts and orphaned workers. Both are normal for a moment, so they become
 * findings only once they have lasted.
 */
#include "diagnose/idle_gpu_processes.h"

#include "base/text.h"
#include "diagnose/phrases.h"
#include "diagnose/thresholds.h"
#include "model/device.h"
#include "model/ranks.h"

struct idleness {
	u64 sample;
	double since_s;      /* or UNKNOWN while it is not idle */
	bool was_taken_back; /* it went back to work after it had counted as idle */
};

void idle_tenants_init(struct idle_tenants *idle)
{
	*idle = (struct idle_tenants){.by_key = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void idle_tenants_clear(struct idle_tenants *idle)
{
	g_hash_table_unref(idle->by_key);
}

/*
 * Returns since when the process has been idle on `device`, or UNKNOWN if that is for less than
 * `patience_s`.
 */
static double track(struct idle_tenants *idle, const struct process *process, s32 device,
		    bool is_idle, double now_s, double patience_s)
{
	void *key = GSIZE_TO_POINTER((u64)process->serial << 32 | (u32)device);
	struct idleness *state = g_hash_table_lookup(idle->by_key, key);

	if (!state) {
		g_hash_table_insert(idle->by_key, key, state = g_new0(struct idleness, 1));
		state->since_s = UNKNOWN;
	}
	bool has_lasted = state->since_s != UNKNOWN && now_s - state->since_s >= patience_s;

	state->sample = idle->sample;
	state->was_taken_back |= has_lasted && !is_idle;
	if (!is_idle || state->since_s == UNKNOWN)
		state->since_s = is_idle ? now_s : UNKNOWN;
	return has_lasted && !state->was_taken_back ? state->since_s : UNKNOWN;
}

static struct finding finding_of(enum finding_kind kind, const struct process *process,
				 const struct gpu_account *account, double since_s)
{
	return (struct finding){kind,
				LAYER_GPU,
				process->pid,
				account->device,
				process->cgroup,
				.bytes = gpu_account_bytes(account),
				.seconds_to_limit = UNKNOWN,
				.elapsed_s = since_s,
				.bound_bytes = UNKNOWN};
}

/* A collective or a library may leave a few small tensors on a device that does no work. */
static bool is_bare_context(const struct gpu_account *account)
{
	s64 held_bytes = MAX(MAX(account->tensor_high_bytes, account->tensor_bytes), 0) +
			 MAX(account->driver_bytes, 0);

	return device_is_numbered(account->device) &&
	       held_bytes < account->nvml_bytes / MINOR_PARTS && account->step_s == UNKNOWN;
}

/*
 * Returns another GPU on which the process has tensors; or NULL. This requires a framework's own
 * count, since without one, blocks from before attach would look like an unused context.
 */
static const struct gpu_account *working_device(const struct snapshot *sample,
						const struct gpu_account *bare)
{
	array_for_each(const struct gpu_account, account, sample->gpu_accounts)
		if (account->pid == bare->pid && account != bare &&
		    device_is_numbered(account->device) && account->tensor_bytes > 0 &&
		    !is_bare_context(account))
			return account;
	return NULL;
}

/* The contexts of one process that do no work. */
struct strays {
	GArray *devices; /* s32 */
	/* The account of the first of `devices`; NULL if there is none. */
	const struct gpu_account *first;
	const struct gpu_account *working;
	s64 bytes;
	double since_s;
};

static void add_if_stray(struct idle_tenants *idle, const struct snapshot *sample,
			 const struct process *process, const struct gpu_account *account,
			 struct strays *strays)
{
	const struct gpu_account *working =
		is_bare_context(account) ? working_device(sample, account) : NULL;

	/* While NVML's answer is late, nothing new is known. */
	if (!device_is_numbered(account->device) || account->nvml_bytes == UNKNOWN)
		return;
	double since_s = track(idle, process, account->device, working, sample->elapsed_s,
			       SHORTEST_WINDOW_S);

	if (since_s == UNKNOWN || !working)
		return;
	g_array_append_vals(strays->devices, &account->device, 1);
	strays->first = strays->first ?: account;
	strays->working = working;
	strays->bytes += account->nvml_bytes;
	strays->since_s = MAX(strays->since_s, since_s);
}

static void add_stray_finding(struct snapshot *sample, const struct process *process,
			      const struct strays *strays)
{
	struct finding finding =
		finding_of(FINDING_STRAY_CONTEXT, process, strays->first, strays->since_s);
	g_autofree char *numbers = rank_set_format(strays->devices);
	g_autoptr(GString) message = g_string_new(NULL);
	bool is_one = strays->devices->len == 1;

	finding.bytes = strays->bytes;
	finding.stack = strays->first->context_stack;
	g_string_printf(message, "%s on %s %s is taken by %s that %s does not use",
			format_size(finding.bytes).text, is_one ? "GPU" : "GPUs", numbers,
			is_one ? "a CUDA context" : "CUDA contexts", process_name(process));
	if (finding.stack)
		append_line(
			g_string_append(message, is_one ? ", made at " : ", the first made at "),
			finding.stack);
	finding.message = snapshot_printf(sample, "%s.", message->str);
	finding.evidence = snapshot_printf(
		sample,
		"The process works on %s, and for %s it has held almost no tensors on %s %s.%s",
		device_name(strays->working->device).text,
		format_duration(sample->elapsed_s - strays->since_s).text, is_one ? "GPU" : "GPUs",
		numbers,
		finding.stack ? ""
			      : " The context was made before the probes were attached, so its "
				"line is not known.");
	finding.advice = "Call torch.cuda.set_device(local_rank) before any other use of CUDA, and "
			 "give torch.load a map_location. Or set CUDA_VISIBLE_DEVICES so that each "
			 "process sees only its own GPU. A context stays until its process ends.";
	g_array_append_val(sample->findings, finding);
}

static void judge_contexts(struct idle_tenants *idle, struct snapshot *sample,
			   const struct process *process)
{
	g_autoptr(GArray) devices = array_new(s32);
	struct strays strays = {.devices = devices};

	array_for_each(const struct gpu_account, account, sample->gpu_accounts)
		if (account->pid == process->pid)
			add_if_stray(idle, sample, process, account, &strays);
	if (strays.first)
		add_stray_finding(sample, process, &strays);
}

static void judge_orphan(struct idle_tenants *idle, struct snapshot *sample,
			 const struct process *process)
{
	const struct gpu_account *largest = NULL;
	s64 bytes = 0;

	array_for_each(const struct gpu_account, account, sample->gpu_accounts) {
		if (account->pid != process->pid)
			continue;
		bytes += gpu_account_bytes(account);
		if (!largest || gpu_account_bytes(account) > gpu_account_bytes(largest))
			largest = account;
	}
	double since_s = track(idle, process, UNKNOWN, true, sample->elapsed_s, SETTLED_S);

	if (since_s == UNKNOWN || !largest || !bytes)
		return;
	struct finding finding = finding_of(FINDING_ORPHAN, process, largest, since_s);

	finding.bytes = bytes;
	finding.message = snapshot_printf(
		sample, "%s on %s is still held by %s, whose launcher has gone.",
		format_size(bytes).text,
		bytes > gpu_account_bytes(largest) ? "GPUs" : device_name(largest->device).text,
		process_name(process));
	finding.evidence =
		process->launcher_pid
			? snapshot_printf(sample,
					  "It was started as a worker of pid %d, which ended about "
					  "%s ago.",
					  process->launcher_pid,
					  format_duration(sample->elapsed_s - since_s).text)
			: "It was started as a worker, by a launcher such as torchrun or by "
			  "Python's "
			  "multiprocessing, and no such process is among its ancestors now.";
	finding.advice = snapshot_printf(
		sample,
		"If nobody needs its work, end it with `kill %d`. Stop a launcher with SIGTERM and "
		"not with SIGKILL, so that it can end its workers.",
		process->pid);
	g_array_append_val(sample->findings, finding);
}

static gboolean is_gone(void *key G_GNUC_UNUSED, void *state, void *idle)
{
	return ((struct idleness *)state)->sample != ((struct idle_tenants *)idle)->sample;
}

void idle_tenants_add_findings(struct idle_tenants *idle, struct snapshot *sample)
{
	idle->sample++;
	array_for_each(const struct process, process, sample->processes)
		if (!process->exited && sample->gpu_accounts->len)
			(process->has_lost_launcher ? judge_orphan : judge_contexts)(idle, sample,
										     process);
	g_hash_table_foreach_remove(idle->by_key, is_gone, idle);
}
