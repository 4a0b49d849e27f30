/*
 * Decides whether to ask NVML about a process, and turns each answer into evidence of which GPUs
 * the process uses.
 */
#include "collect/cuda/devices.h"

#include "base/clock.h"

/*
 * A process can have very many descriptors, so after searching them for a GPU's device node, pause
 * for this many times as long as the search took.
 */
#define SEARCH_INTERVAL_PER_COST 100

void gpu_devices_open(struct gpu_devices *devices, struct gpu_monitor *monitor, pid_t pid)
{
	*devices = (struct gpu_devices){
		.monitor = monitor,
		.pid = pid,
		.host_pid = pid,
		/* Without /dev/nvidiaN files, only NVML can show that a GPU is in use. */
		.has_news = !gpu_nodes_are_used(pid),
		.node_fd = -1,
	};
	numbering_open(&devices->numbering);
}

void gpu_devices_close(struct gpu_devices *devices)
{
	cuda_setup_clear(&devices->setup);
}

static const struct gpu_use *next_use_by(pid_t pid, const GArray *uses, u32 first)
{
	for (u32 i = first; i < uses->len; i++)
		if (g_array_index(uses, struct gpu_use, i).pid == pid)
			return &g_array_index(uses, struct gpu_use, i);
	return NULL;
}

const struct gpu_use *gpu_next_use(const struct gpu_devices *devices, const struct gpu_use *use)
{
	const GArray *uses = gpu_monitor_latest(devices->monitor)->uses;

	if (use)
		return next_use_by(use->pid, uses,
				   use - &g_array_index(uses, struct gpu_use, 0) + 1);
	use = next_use_by(devices->host_pid, uses, 0);
	return use ? use : next_use_by(devices->pid, uses, 0);
}

/* Call only once CUDA has started in the process: until then, it may still set its variables. */
static void read_setup(struct gpu_devices *devices)
{
	if (!devices->has_setup)
		cuda_setup_read(devices->pid, &devices->setup);
	devices->has_setup = true;
}

s32 gpu_devices_use(struct gpu_devices *devices, u32 ordinal)
{
	if (ordinal >= MAX_DEVICES)
		return UNKNOWN;
	read_setup(devices);
	devices->has_news |= !devices->numbering.ordinals[ordinal].is_used;
	devices->in_use = devices->numbering.ordinals[ordinal].is_used = true;
	return (s32)ordinal;
}

static bool has_node_open(struct gpu_devices *devices)
{
	u64 start_ns = monotonic_ns();
	struct gpu_nodes nodes;

	if (gpu_node_is_open_as(devices->pid, devices->node_fd))
		return true;
	if (start_ns >= devices->node_search_ns) {
		devices->node_fd = gpu_nodes_open_in(devices->pid, &nodes);
		devices->node_search_ns =
			start_ns + (monotonic_ns() - start_ns) * SEARCH_INTERVAL_PER_COST;
	}
	return devices->node_fd >= 0;
}

/*
 * Having the driver loaded does not count as using a GPU: `import torch` loads it, and that does
 * not block a GPU reset.
 */
static bool uses_gpu(struct gpu_devices *devices)
{
	if (devices->has_news || gpu_next_use(devices, NULL) || has_node_open(devices))
		return true;
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		if (devices->holdings[0].bytes[ordinal])
			return true;
	return false;
}

static struct device_evidence evidence_of(const struct gpu_devices *devices,
					  const struct gpu_survey *survey)
{
	struct device_evidence evidence = {0};
	const struct holdings *holdings = devices->holdings;

	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
		s64 *least = &evidence.least_bytes[ordinal], *most = &evidence.most_bytes[ordinal];

		*least = *most = holdings[0].bytes[ordinal];
		for (u32 i = 1; i < KEPT_HOLDINGS && holdings[i - 1].time_ns > survey->asked_ns;
		     i++) {
			*least = MIN(*least, holdings[i].bytes[ordinal]);
			*most = MAX(*most, holdings[i].bytes[ordinal]);
		}
	}
	for (const struct gpu_use *use = NULL; (use = gpu_next_use(devices, use));) {
		s32 device = gpu_unit_of(survey, use)->device;

		if (!device_set_of(device))
			continue;
		evidence.listed |= device_set_of(device);
		evidence.listed_bytes[device] = use->bytes;
	}
	return evidence;
}

static void take_survey(struct gpu_devices *devices)
{
	const struct gpu_survey *survey = gpu_monitor_read(devices->monitor, devices->has_news);

	devices->has_news &= survey->is_awaited;
	if (!survey->asked_ns || survey->asked_ns == devices->surveyed_ns)
		return;
	struct device_evidence evidence = evidence_of(devices, survey);

	devices->surveyed_ns = survey->asked_ns;
	devices->listed = evidence.listed;
	if (evidence.listed)
		read_setup(devices);
	g_autoptr(GArray) layouts = layouts_of(&devices->setup, survey->units);

	numbering_update(&devices->numbering, layouts, all_devices(survey->units), &evidence);
}

void gpu_devices_update(struct gpu_devices *devices, const s64 held_bytes[MAX_DEVICES])
{
	struct holdings *holdings = devices->holdings;

	memmove(holdings + 1, holdings, sizeof(devices->holdings) - sizeof(*holdings));
	*holdings = (struct holdings){.time_ns = monotonic_ns()};
	if (held_bytes)
		memcpy(holdings->bytes, held_bytes, sizeof(holdings->bytes));
	devices->has_asked = false;
	devices->is_watched = held_bytes ? uses_gpu(devices) : devices->has_news;
	if (devices->is_watched)
		take_survey(devices);
}

bool gpu_devices_is_listed(struct gpu_devices *devices)
{
	if (!devices->listed && !devices->has_asked && uses_gpu(devices))
		take_survey(devices);
	devices->has_asked = true;
	return devices->listed;
}

s32 gpu_devices_use_current(struct gpu_devices *devices, s32 ordinal)
{
	if (ordinal != UNKNOWN)
		return gpu_devices_use(devices, ordinal);
	devices->has_news |= !devices->has_setup;
	read_setup(devices);
	if (cuda_setup_shows_one(&devices->setup))
		return gpu_devices_use(devices, 0);
	if (!gpu_devices_is_listed(devices))
		return UNKNOWN;
	return gpu_devices_use(devices, numbering_ordinal_of(&devices->numbering,
							     device_set_single(devices->listed)));
}

static bool uses_an_ordinal(const struct gpu_devices *devices)
{
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		if (devices->numbering.ordinals[ordinal].is_used)
			return true;
	return false;
}

s32 gpu_devices_number(const struct gpu_devices *devices, s32 ordinal)
{
	/*
	 * Memory with an unknown CUDA ordinal gets no GPU number while a known ordinal is in use,
	 * since that ordinal's totals are reported under the number.
	 */
	if (ordinal < 0 || ordinal >= MAX_DEVICES)
		return uses_an_ordinal(devices) ? UNKNOWN : device_set_single(devices->listed);
	s32 device = devices->numbering.ordinals[ordinal].device;

	return device == UNKNOWN ? device_unnumbered(ordinal) : device;
}

/* Whether one of the CUDA ordinals that the process uses is that GPU, or may be. */
static bool may_be_in_use(const struct gpu_devices *devices, s32 device)
{
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
		const struct ordinal_state *state = &devices->numbering.ordinals[ordinal];

		if (state->is_used && (state->candidates ?: ~0ULL) & device_set_of(device))
			return true;
	}
	return false;
}

static void take_unit(struct device_reading *reading, const struct gpu_unit *unit)
{
	reading->shares_host_memory = unit->shares_host_memory;
	reading->total_bytes = unit->total_bytes;
	reading->used_bytes = unit->used_bytes;
	reading->reserved_bytes = unit->total_bytes == UNKNOWN ? UNKNOWN : unit->reserved_bytes;
}

static void add_reading(const struct gpu_devices *devices, s32 key, s32 number, GArray *readings)
{
	const struct gpu_survey *survey = gpu_monitor_latest(devices->monitor);
	struct device_reading reading = {key,     number,  false,   UNKNOWN,
					 UNKNOWN, UNKNOWN, UNKNOWN, false};

	array_for_each(const struct gpu_unit, whole, survey->units)
		if (!whole->is_instance && whole->device == number)
			take_unit(&reading, whole);
	for (const struct gpu_use *use = NULL; (use = gpu_next_use(devices, use));) {
		if (gpu_unit_of(survey, use)->device != number)
			continue;
		take_unit(&reading, gpu_unit_of(survey, use));
		/*
		 * Each NVML record of a process gives its whole use of the GPU or MIG instance, so
		 * do not sum them.
		 */
		reading.lists_process = true;
		reading.process_bytes = MAX(reading.process_bytes, use->bytes);
	}
	g_array_append_val(readings, reading);
}

const char *gpu_devices_list(const struct gpu_devices *devices, GArray *readings)
{
	const char *problem = gpu_monitor_latest(devices->monitor)->problem;
	s32 only = gpu_devices_number(devices, UNKNOWN);

	for (s32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		if (devices->numbering.ordinals[ordinal].is_used)
			add_reading(devices, ordinal, gpu_devices_number(devices, ordinal),
				    readings);
	/*
	 * A GPU that may be one of the ordinals added above is left out, or its memory would count
	 * twice.
	 */
	for (EACH_DEVICE(device, devices->listed))
		if (!may_be_in_use(devices, device))
			add_reading(devices, device == only ? UNKNOWN : MAX_DEVICES + device,
				    device, readings);
	return problem[0] ? problem : NULL;
}

static char *list_numbers(device_set set)
{
	GString *text = g_string_new(NULL);

	for (EACH_DEVICE(device, set))
		g_string_append_printf(text, "%s%d", text->len ? ", " : "", device);
	return g_string_free(text, FALSE);
}

/* A cgroup that hides GPUs from the job hides them from us too, if we are in it. */
static void note_slurm_numbers(const struct gpu_devices *devices, struct snapshot *snapshot)
{
	device_set slurm = cuda_setup_slurm_numbers(&devices->setup);
	device_set all = all_devices(gpu_monitor_latest(devices->monitor)->units);

	if (slurm == all || __builtin_popcountll(slurm) != __builtin_popcountll(all))
		return;
	g_autofree char *numbers = list_numbers(slurm);

	snapshot_note(snapshot,
		      "GPUs are numbered from 0, as by nvidia-smi inside this Slurm job; Slurm's "
		      "numbers for them are %s",
		      numbers);
}

void gpu_devices_note(const struct gpu_devices *devices, struct snapshot *snapshot)
{
	const char *problem = gpu_monitor_latest(devices->monitor)->problem;

	if (devices->is_watched && problem[0])
		snapshot_note(snapshot, GPU_PROBLEM_NOTE, problem);
	note_slurm_numbers(devices, snapshot);
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
		const struct ordinal_state *state = &devices->numbering.ordinals[ordinal];

		if (!state->is_used || state->device != UNKNOWN)
			continue;
		g_autofree char *numbers = list_numbers(state->candidates);

		if (state->candidates)
			snapshot_note(snapshot,
				      "pid %d: its cuda:%u is one of GPUs %s, and has no total "
				      "until its memory use identifies the GPU",
				      devices->pid, ordinal, numbers);
		else
			snapshot_note(
				snapshot,
				"pid %d: cuda:%u is the process's name for a GPU whose number in "
				"nvidia-smi is not known",
				devices->pid, ordinal);
	}
}
