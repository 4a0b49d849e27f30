/* For each device: NVML's total = tensors + cached - unmapped + other driver memory + rest. */
#include "track/gpu_state.h"

struct accounting {
	struct gpu_tracker *tracker;
	const struct nvml_reading *reading;
	struct snapshot *snapshot;
	u32 pytorch_devices;
};

/* empty_cache() fires no hook, so the totals still have the segments that it gave back. */
static s64 reserved_now(const struct accounting *accounting, const struct device_usage *usage)
{
	s64 reserved = usage->totals->reserved_bytes;

	array_for_each(const struct segment_release, release, accounting->tracker->releases) {
		bool is_ours = release->device == usage->device ||
			       (release->device == UNKNOWN && accounting->pytorch_devices == 1);

		if (release->time_ns < usage->totals->time_ns)
			continue;
		if (release->bytes == UNKNOWN || (release->device == UNKNOWN && !is_ours))
			return UNKNOWN;
		reserved -= is_ours ? release->bytes : 0;
	}
	return MAX(reserved, (s64)usage->totals->allocated_bytes);
}

/* Keeps only the releases that some totals do not have yet, summed where no totals lie between. */
static void compact_releases(GArray *releases, const struct cache_totals totals[MAX_DEVICES])
{
	u32 kept = 0, first_alike = 0, previous_ahead = 0;

	array_for_each(const struct segment_release, release, releases) {
		u32 ahead = 0, i = first_alike;

		for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
			ahead += totals[ordinal].time_ns &&
				 release->time_ns >= totals[ordinal].time_ns;
		if (!ahead)
			continue;
		if (ahead != previous_ahead)
			i = first_alike = kept;
		previous_ahead = ahead;
		struct segment_release *all = &g_array_index(releases, struct segment_release, 0);

		while (i < kept && (all[i].device != release->device ||
				    (all[i].bytes == UNKNOWN) != (release->bytes == UNKNOWN)))
			i++;
		if (i == kept)
			all[kept++] = *release;
		else if (release->bytes != UNKNOWN)
			all[i].bytes += release->bytes;
	}
	g_array_set_size(releases, kept);
}

/* What empty_cache() would return. Of segments from before attach we know only the sums. */
static s64 releasable(const struct device_usage *usage, s64 allocated, s64 reserved)
{
	s64 unseen_reserved = reserved - usage->segment_bytes[FRAMEWORK_PYTORCH];
	s64 unseen_allocated = allocated - usage->placed_tensor_bytes;
	s64 cached = reserved - allocated;

	if (!allocated)
		return cached;
	if (usage->tensors_sampled)
		return UNKNOWN;
	if (!unseen_allocated)
		return MIN(usage->empty_segment_bytes + MAX(unseen_reserved, 0), cached);
	/* The totals are a moment newer than the tensors, so allow them to differ a little. */
	if (ABS(unseen_reserved - unseen_allocated) > cached / 4)
		return UNKNOWN;
	return MIN(usage->empty_segment_bytes, cached);
}

static void count_pytorch(const struct accounting *accounting, const struct device_usage *usage,
			  struct gpu_account *account)
{
	s64 reserved = reserved_now(accounting, usage);

	account->allocator = GPU_ALLOCATOR_PYTORCH;
	account->tensor_bytes = usage->totals->allocated_bytes;
	account->driver_bytes -= usage->segment_bytes[FRAMEWORK_PYTORCH];
	account->expandable_segments = usage->has_expandable_segments ||
				       accounting->tracker->asked_for_expandable_segments;
	if (reserved == UNKNOWN) {
		snapshot_note(
			accounting->snapshot,
			"pid %d: PyTorch has given back segments from before attach; the size "
			"of its cache is unknown until it next allocates or frees a tensor",
			account->pid);
		return;
	}
	account->cached_bytes = reserved - account->tensor_bytes;
	account->releasable_bytes = releasable(usage, account->tensor_bytes, reserved);
}

static void count_bfc(const struct accounting *accounting, const struct device_usage *usage,
		      struct gpu_account *account)
{
	s64 regions = usage->segment_bytes[FRAMEWORK_BFC];

	account->allocator = GPU_ALLOCATOR_BFC;
	account->tensor_bytes = usage->tensor_bytes;
	account->driver_bytes -= regions;
	account->releasable_bytes = 0; /* BFC keeps its regions */
	if (regions)
		account->cached_bytes = regions - usage->placed_tensor_bytes;
	if (usage->placed_tensor_bytes < usage->tensor_bytes && !usage->tensors_sampled)
		snapshot_note(accounting->snapshot,
			      "pid %d: the framework reserved GPU memory before attach; its older "
			      "tensors and its free space there count as \"rest\"",
			      account->pid);
}

static void add_known(s64 *sum, s64 bytes)
{
	*sum = MAX(*sum, 0) + bytes;
}

static void count_listing(const struct cache_listing *listing, s64 cached_bytes,
			  struct gpu_account *account)
{
	/* A busy job has moved on since it was listed. */
	s64 private_bytes = MIN(listing->private_idle_bytes, cached_bytes);

	add_known(&account->private_pool_bytes, private_bytes);
	add_known(&account->releasable_bytes,
		  MIN(listing->releasable_bytes, cached_bytes - private_bytes));
}

/* One device can have several allocators: two frameworks', or one more for collectives. */
static void count_gauged(const struct accounting *accounting, const struct device_usage *usage,
			 struct gpu_account *account)
{
	const struct gpu_tracker *tracker = accounting->tracker;
	bool is_counted[FRAMEWORK_BFC + 1] = {false};

	array_for_each(const struct gpu_cache, cache, tracker->caches.all) {
		const struct gauge_reading *reading = &cache->reading;
		s64 cached_bytes =
			reading->counters.reserved_bytes - reading->counters.allocated_bytes;

		if (cache->device != usage->device)
			continue;
		add_known(&account->tensor_bytes, reading->counters.allocated_bytes);
		add_known(&account->cached_bytes, cached_bytes);
		add_known(&account->tensor_floor_bytes, reading->pulse.floor_bytes);
		add_known(&account->tensor_high_bytes, reading->pulse.high_bytes);
		if (reading->listing)
			count_listing(reading->listing, cached_bytes, account);
		if (reading->pulse.step_s > 0)
			account->step_s = MAX(account->step_s, reading->pulse.step_s);
		if (reading->pile.block_bytes)
			account->piling_block_bytes = reading->pile.block_bytes;
		account->expandable_segments |=
			reading->exact_listing && reading->exact_listing->has_expandable_segments;
		if (!is_counted[cache->framework])
			account->driver_bytes -= usage->segment_bytes[cache->framework];
		is_counted[cache->framework] = true;
	}
	account->allocator =
		is_counted[FRAMEWORK_PYTORCH] ? GPU_ALLOCATOR_PYTORCH : GPU_ALLOCATOR_BFC;
	account->unmapped_bytes = usage->unmapped_bytes;
	if (is_counted[FRAMEWORK_PYTORCH])
		account->expandable_segments |=
			usage->has_expandable_segments || tracker->asked_for_expandable_segments;
}

static void note_sharing(const struct accounting *accounting, const struct nvml_use *use)
{
	const struct nvml_unit *unit = gpu_unit_of(accounting->reading, use);
	pid_t pid = accounting->tracker->pid;

	if (unit->is_instance)
		snapshot_note(accounting->snapshot,
			      "GPU %d is split by MIG: its size and use are those of the instance "
			      "that each process runs on",
			      unit->device);
	if (use->through_mps)
		snapshot_note(accounting->snapshot,
			      "pid %d runs under MPS: NVML's total leaves out the context that it "
			      "shares through the MPS server",
			      pid);
	if (use->bytes == UNKNOWN)
		snapshot_note(accounting->snapshot,
			      "pid %d: NVML lists it on GPU %d but does not say how much it holds",
			      pid, unit->device);
}

/* Returns whether NVML lists the process on the device. */
static bool ask_nvml(const struct accounting *accounting, struct gpu_account *account)
{
	const struct nvml_reading *reading = accounting->reading;
	const struct nvml_unit *unit = NULL;
	bool listed = false;

	array_for_each(const struct nvml_unit, whole, reading->units)
		if (whole->device == account->device && !whole->is_instance)
			unit = whole;
	for (const struct nvml_use *use = NULL;
	     (use = gpu_next_use(accounting->tracker, reading, use));) {
		if (gpu_unit_of(reading, use)->device != account->device)
			continue;
		/* Each record of a process has its whole use of the unit. */
		listed = true;
		unit = gpu_unit_of(reading, use);
		account->nvml_bytes = MAX(account->nvml_bytes, use->bytes);
		note_sharing(accounting, use);
	}
	account->device_total_bytes = unit ? unit->total_bytes : UNKNOWN;
	account->device_used_bytes = unit ? unit->used_bytes : UNKNOWN;
	account->device_reserved_bytes =
		unit && unit->total_bytes != UNKNOWN ? unit->reserved_bytes : UNKNOWN;
	return listed;
}

static void explain_missing_total(const struct accounting *accounting, s32 device)
{
	struct snapshot *snapshot = accounting->snapshot;
	pid_t pid = accounting->tracker->pid;

	if (accounting->reading->problem)
		snapshot_note(snapshot, "GPU accounts have no total: %s",
			      accounting->reading->problem);
	else if (device != UNKNOWN)
		snapshot_note(
			snapshot,
			"pid %d: NVML does not list it on GPU %d, so there is no total; MIG, "
			"MPS and running this tool in a pid namespace can each hide a process",
			pid, device);
	if (device == UNKNOWN)
		snapshot_note(snapshot,
			      "pid %d: some GPU memory has no device, since we did not see its "
			      "context being chosen; start the program under memleak-gpu to tell",
			      pid);
}

static bool has_private_segments(const struct gpu_tracker *tracker, s32 device)
{
	array_for_each(const struct gpu_cache, cache, tracker->caches.all) {
		if (cache->device != device || !cache->reading.exact_listing)
			continue;
		array_for_each(const struct gpu_segment, segment,
			       cache->reading.exact_listing->segments)
			if (segment->private_pool)
				return true;
	}
	return false;
}

static void note_possible_sleep(const struct accounting *accounting, struct gpu_account *account)
{
	account->unmapped_bytes = UNKNOWN;
	snapshot_note(
		accounting->snapshot,
		"pid %d: NVML's total for GPU %d is less than PyTorch counts; if that lasts, a "
		"memory pool was unmapped before attach, as a server does when it sleeps",
		account->pid, account->device);
}

static void count_rest(const struct accounting *accounting, const struct device_usage *usage,
		       struct gpu_account *account)
{
	s64 rest = account->nvml_bytes - MAX(account->tensor_bytes, 0) -
		   MAX(account->cached_bytes, 0) + MAX(account->unmapped_bytes, 0) -
		   account->driver_bytes;

	if (rest >= 0)
		account->rest_bytes = rest;
	if (usage->managed_bytes)
		snapshot_note(
			accounting->snapshot,
			"pid %d: NVML's total may leave out managed memory, which moves between "
			"host and GPU",
			account->pid);
	else if (rest < 0 && has_private_segments(accounting->tracker, account->device))
		note_possible_sleep(accounting, account);
	else if (rest < 0)
		snapshot_note(
			accounting->snapshot,
			"pid %d: NVML's total for GPU %d was read earlier, and is less than its "
			"parts are now",
			account->pid, account->device);
}

static void add_account(const struct accounting *accounting, const struct device_usage *usage)
{
	struct gpu_account account = {
		.pid = accounting->tracker->pid,
		.device = usage->device,
		.nvml_bytes = UNKNOWN,
		.tensor_bytes = UNKNOWN,
		.cached_bytes = UNKNOWN,
		.driver_bytes = usage->block_bytes,
		.rest_bytes = UNKNOWN,
		.releasable_bytes = UNKNOWN,
		.private_pool_bytes = UNKNOWN,
		.unmapped_bytes = UNKNOWN,
		.tensor_floor_bytes = UNKNOWN,
		.tensor_high_bytes = UNKNOWN,
		.step_s = UNKNOWN,
		.piling_block_bytes = UNKNOWN,
		.managed_bytes = usage->managed_bytes,
	};

	if (usage->gauged)
		count_gauged(accounting, usage, &account);
	else if (usage->totals)
		count_pytorch(accounting, usage, &account);
	else if (usage->has_tensors)
		count_bfc(accounting, usage, &account);
	else if (accounting->pytorch_devices && usage->device == UNKNOWN) /* the totals have them */
		account.driver_bytes -= usage->segment_bytes[FRAMEWORK_PYTORCH];
	else if (accounting->tracker->caches.is_async)
		snapshot_note(
			accounting->snapshot,
			"pid %d: PyTorch's backend is cudaMallocAsync, so its tensors count as "
			"driver memory, and those from before attach as \"rest\"",
			account.pid);
	else if (usage->segment_bytes[FRAMEWORK_PYTORCH])
		snapshot_note(accounting->snapshot,
			      "pid %d: PyTorch's tensors are not seen; they count as driver memory",
			      account.pid);
	if (usage->device == UNKNOWN && !account.driver_bytes && !usage->has_tensors)
		return;
	gpu_streams_describe(accounting->tracker, &account);
	if (!ask_nvml(accounting, &account))
		explain_missing_total(accounting, account.device);
	if (account.nvml_bytes != UNKNOWN)
		count_rest(accounting, usage, &account);
	g_array_append_val(accounting->snapshot->gpu_accounts, account);
}

static void note_blind_spots(const struct gpu_tracker *tracker, struct snapshot *snapshot)
{
	const struct {
		bool applies;
		const char *text;
	} notes[] = {
		{tracker->saw_graph_memory, "memory that CUDA graphs allocate for themselves has "
					    "no stack; it counts as \"rest\""},
		{tracker->dropped_on_teardown,
		 "a CUDA context ended, and blocks that may have been in it are no longer counted"},
		{tracker->unnamed_bfc,
		 "a BFC allocator's name could not be read; its tensors are shown as the host's"},
		{tracker->devices.guessed,
		 "its GPU numbers are a guess, and may differ from those of nvidia-smi"},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(notes); i++)
		if (notes[i].applies)
			snapshot_note(snapshot, "pid %d: %s", tracker->pid, notes[i].text);
}

static int compare_usages(const void *a, const void *b)
{
	/* As unsigned numbers, so that UNKNOWN comes last. */
	return COMPARE((u32)((const struct device_usage *)a)->device,
		       (u32)((const struct device_usage *)b)->device);
}

/* Makes an entry for each device on which PyTorch has memory. */
static void add_pytorch_devices(struct gpu_tracker *tracker,
				const struct cache_totals totals[MAX_DEVICES], GArray *usages)
{
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
		const struct cache_totals *own = &totals[ordinal];

		if (own->time_ns && own->reserved_bytes <= MAX_BLOCK_BYTES &&
		    own->allocated_bytes <= own->reserved_bytes)
			gpu_usage_of(usages, gpu_tracker_device(tracker, ordinal))->totals = own;
	}
	array_for_each(const struct gpu_cache, cache, tracker->caches.all)
		if (cache->framework == FRAMEWORK_PYTORCH)
			gpu_usage_of(usages, cache->device)->gauged = FRAMEWORK_PYTORCH;
}

/* BPF writes the totals at any time, so they are checked and used only as a copy. */
static void copy_totals(const volatile struct cache_totals *live,
			struct cache_totals out[MAX_DEVICES])
{
	for (u32 i = 0; i < MAX_DEVICES; i++)
		out[i] = (struct cache_totals){live[i].allocated_bytes, live[i].reserved_bytes,
					       live[i].time_ns};
}

void gpu_tracker_describe(struct gpu_tracker *tracker, const struct cache_totals live[MAX_DEVICES],
			  struct snapshot *snapshot)
{
	g_autoptr(GArray) usages = array_new(struct device_usage);
	struct accounting accounting = {.tracker = tracker, .snapshot = snapshot};
	struct cache_totals totals[MAX_DEVICES];

	copy_totals(live, totals);
	gpu_caches_read(tracker, totals, snapshot);
	add_pytorch_devices(tracker, totals, usages);
	accounting.pytorch_devices = usages->len;
	note_blind_spots(tracker, snapshot);
	if (!tracker->uses_cuda)
		return;
	s32 pytorch_device =
		usages->len == 1 ? g_array_index(usages, struct device_usage, 0).device : UNKNOWN;

	array_for_each(const struct gpu_cache, cache, tracker->caches.all) {
		struct device_usage *usage = gpu_usage_of(usages, cache->device);

		usage->gauged = usage->gauged ?: cache->framework;
	}
	gpu_measure_usage(tracker, usages, pytorch_device);
	accounting.reading = nvml_read(tracker->gpus->nvml, false);
	for (const struct nvml_use *use = NULL;
	     (use = gpu_next_use(tracker, accounting.reading, use));)
		gpu_usage_of(usages, gpu_unit_of(accounting.reading, use)->device);
	g_array_sort(usages, compare_usages);
	array_for_each(const struct device_usage, usage, usages)
		add_account(&accounting, usage);
	compact_releases(tracker->releases, totals);
}
