/*
 * Computes a process's account on each GPU: NVML's total = tensors + cached - unmapped + other
 * driver memory + rest.
 */
#include "model/field_tables.h"
#include "tracker/gpu/state.h"

struct accounting {
	struct gpu_tracker *gpu;
	const struct gpu_reading *reading;
	struct snapshot *snapshot;
	u32 pytorch_devices;
	u64 now_ns;
};

/*
 * Returns PyTorch's current reserved bytes, or UNKNOWN. empty_cache() triggers no hook, so the last
 * totals still include the segments that it released.
 */
static s64 reserved_now(const struct accounting *accounting, const struct device_usage *usage)
{
	s64 reserved = usage->totals->reserved_bytes;

	array_for_each(const struct segment_release, release, accounting->gpu->releases) {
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

/*
 * Drops the releases that every device's totals already include. Sums the other releases of a
 * device when no totals were reported between them.
 */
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

/*
 * The bytes that empty_cache() would release. For segments from before attach, only totals are
 * known.
 */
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
	/*
	 * PyTorch's totals are a moment newer than the traced tensors, so allow them to differ a
	 * little.
	 */
	if (ABS(unseen_reserved - unseen_allocated) > cached / 4)
		return UNKNOWN;
	return MIN(usage->empty_segment_bytes, cached);
}

static void count_pytorch(const struct accounting *accounting, const struct device_usage *usage,
			  struct gpu_account *account)
{
	s64 reserved = reserved_now(accounting, usage);

	account->allocator = frameworks[FRAMEWORK_PYTORCH].allocator;
	account->tensor_bytes = usage->totals->allocated_bytes;
	account->driver_bytes -= usage->segment_bytes[FRAMEWORK_PYTORCH];
	account->expandable_segments = usage->has_expandable_segments ||
				       accounting->reading->asked_for_expandable_segments;
	if (reserved == UNKNOWN) {
		snapshot_note(
			accounting->snapshot,
			"pid %d: PyTorch released GPU memory reserved before attach; the size "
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

	account->allocator = frameworks[FRAMEWORK_BFC].allocator;
	account->tensor_bytes = usage->tensor_bytes;
	account->driver_bytes -= regions;
	account->releasable_bytes = 0; /* BFC never releases its regions */
	if (regions)
		account->cached_bytes = regions - usage->placed_tensor_bytes;
	if (usage->placed_tensor_bytes < usage->tensor_bytes && !usage->tensors_sampled)
		snapshot_note(
			accounting->snapshot,
			"pid %d: the framework reserved GPU memory before attach; its older "
			"tensors and its free space there are counted with the context's memory",
			account->pid);
}

static void add_known(s64 *sum, s64 bytes)
{
	*sum = MAX(*sum, 0) + bytes;
}

static void count_listing(const struct cache_listing *listing, s64 cached_bytes,
			  struct gpu_account *account)
{
	/*
	 * A busy job's cache may have shrunk since its blocks were listed, so limit each figure to
	 * the cache's current size.
	 */
	s64 private_bytes = MIN(listing->private_idle_bytes, cached_bytes);

	add_known(&account->private_pool_bytes, private_bytes);
	add_known(&account->stream_count, listing->stream_count);
	add_known(&account->side_stream_bytes, MIN(listing->side_stream_bytes, cached_bytes));
	add_known(&account->releasable_bytes,
		  MIN(listing->releasable_bytes, cached_bytes - private_bytes));
}

/*
 * Sums the polled allocators of a device. There can be several: those of two frameworks, or an
 * extra one for collective operations.
 */
static void count_polled(const struct accounting *accounting, const struct device_usage *usage,
			 struct gpu_account *account)
{
	bool is_counted[FRAMEWORK_COUNT] = {false};

	array_for_each(const struct cache_reading, reading, accounting->reading->caches) {
		s64 cached_bytes =
			reading->counters.reserved_bytes - reading->counters.allocated_bytes;

		if (reading->device != usage->device)
			continue;
		add_known(&account->tensor_bytes, reading->counters.allocated_bytes);
		add_known(&account->cached_bytes, cached_bytes);
		add_known(&account->tensor_floor_bytes, reading->step_timing.floor_bytes);
		add_known(&account->tensor_high_bytes, reading->step_timing.high_bytes);
		if (reading->listing)
			count_listing(reading->listing, cached_bytes, account);
		if (reading->step_timing.step_s > 0)
			account->step_s = MAX(account->step_s, reading->step_timing.step_s);
		if (reading->piling_block_bytes)
			account->piling_block_bytes = reading->piling_block_bytes;
		account->expandable_segments |=
			reading->exact_listing && reading->exact_listing->has_expandable_segments;
		if (!is_counted[reading->framework])
			account->driver_bytes -= usage->segment_bytes[reading->framework];
		is_counted[reading->framework] = true;
	}
	account->allocator = frameworks[usage->polled].allocator;
	account->unmapped_bytes = usage->unmapped_bytes;
	if (is_counted[FRAMEWORK_PYTORCH])
		account->expandable_segments |= usage->has_expandable_segments ||
						accounting->reading->asked_for_expandable_segments;
}

/* Returns whether NVML lists the process on the device. */
static bool take_total(const struct accounting *accounting, const struct device_usage *usage,
		       struct gpu_account *account)
{
	const struct device_reading *device =
		gpu_device_reading(accounting->reading->devices, usage->device);

	if (!device)
		return false;
	account->nvml_bytes = device->process_bytes;
	account->shares_host_memory = device->shares_host_memory;
	account->device_total_bytes = device->total_bytes;
	account->device_used_bytes = device->used_bytes;
	account->device_reserved_bytes = device->reserved_bytes;
	return device->lists_process;
}

static void explain_missing_total(const struct accounting *accounting, s32 device)
{
	struct snapshot *snapshot = accounting->snapshot;
	pid_t pid = accounting->gpu->pid;

	if (accounting->reading->problem)
		snapshot_note(snapshot, GPU_PROBLEM_NOTE, accounting->reading->problem);
	else if (device_is_numbered(device))
		snapshot_note(
			snapshot,
			"pid %d: NVML does not list it on GPU %d, so its total is unknown; MIG, "
			"MPS and running this tool in a pid namespace can each hide a process",
			pid, device);
	if (device == UNKNOWN)
		snapshot_note(snapshot,
			      "pid %d: some GPU memory has no device, since its CUDA context was "
			      "not seen; start the program under memleak-gpu to identify the GPU",
			      pid);
}

static bool has_private_segments(const GArray *caches, s32 device)
{
	array_for_each(const struct cache_reading, cache, caches) {
		if (cache->device != device || !cache->exact_listing)
			continue;
		array_for_each(const struct gpu_segment, segment, cache->exact_listing->segments)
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
		"memory pool was unmapped before attach, as vLLM's sleep mode does",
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
	else if (rest < 0 && has_private_segments(accounting->reading->caches, usage->device))
		note_possible_sleep(accounting, account);
	else if (rest < 0)
		snapshot_note(
			accounting->snapshot,
			"pid %d: NVML's total for GPU %d is from an earlier reading, and is less "
			"than the current sum of its parts",
			account->pid, account->device);
}

static void add_account(const struct accounting *accounting, const struct device_usage *usage)
{
	struct gpu_account account;

	shape_reset(&gpu_account_shape, &account);
	account.pid = accounting->gpu->pid;
	account.device = usage->device;
	account.driver_bytes = usage->block_bytes;
	account.managed_bytes = usage->managed_bytes;
	if (usage->polled)
		count_polled(accounting, usage, &account);
	else if (usage->totals)
		count_pytorch(accounting, usage, &account);
	else if (usage->has_tensors)
		count_bfc(accounting, usage, &account);
	/* PyTorch's totals for the known devices already include these segments. */
	else if (accounting->pytorch_devices && usage->device == UNKNOWN)
		account.driver_bytes -= usage->segment_bytes[FRAMEWORK_PYTORCH];
	else if (accounting->reading->is_async)
		snapshot_note(
			accounting->snapshot,
			"pid %d: PyTorch's backend is cudaMallocAsync, so its tensors count as "
			"driver memory, and those from before attach as the context's memory",
			account.pid);
	else if (usage->segment_bytes[FRAMEWORK_PYTORCH])
		snapshot_note(
			accounting->snapshot,
			"pid %d: PyTorch's tensors are not tracked, so they count as driver memory",
			account.pid);
	gpu_streams_describe(accounting->gpu, &account, accounting->now_ns);
	account.device = gpu_device_number(accounting->reading->devices, usage->device);
	if (account.device == UNKNOWN && !account.driver_bytes && !usage->has_tensors)
		return;
	if (!take_total(accounting, usage, &account))
		explain_missing_total(accounting, account.device);
	if (account.nvml_bytes != UNKNOWN)
		count_rest(accounting, usage, &account);
	g_array_append_val(accounting->snapshot->gpu_accounts, account);
}

static int compare_accounts(const void *a, const void *b)
{
	/* Compare as unsigned, so that unnumbered devices, which are negative, come last. */
	return COMPARE((u32)((const struct gpu_account *)a)->device,
		       (u32)((const struct gpu_account *)b)->device);
}

/* Makes an entry for each device on which PyTorch has memory. */
static void add_pytorch_devices(const struct gpu_reading *reading, GArray *usages)
{
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		if (reading->totals_device[ordinal] != UNKNOWN)
			gpu_usage_of(usages, reading->totals_device[ordinal])->totals =
				&reading->totals[ordinal];
	array_for_each(const struct cache_reading, cache, reading->caches)
		if (cache->framework == FRAMEWORK_PYTORCH)
			gpu_usage_of(usages, cache->device)->polled = FRAMEWORK_PYTORCH;
}

void gpu_tracker_read(struct gpu_tracker *gpu, const struct gpu_reading *reading, u64 now_ns)
{
	g_autoptr(GArray) usages = array_new(struct device_usage);

	add_pytorch_devices(reading, usages);
	snapshot_unref(gpu->reckoned);
	gpu->reckoned = snapshot_new();
	struct accounting accounting = {gpu, reading, gpu->reckoned, usages->len, now_ns};
	s32 pytorch_device =
		usages->len == 1 ? g_array_index(usages, struct device_usage, 0).device : UNKNOWN;

	array_for_each(const struct cache_reading, cache, reading->caches) {
		struct device_usage *usage = gpu_usage_of(usages, cache->device);

		usage->polled = usage->polled ?: cache->framework;
	}
	gpu_measure_usage(gpu, reading->caches, usages, pytorch_device);
	array_for_each(const struct device_reading, device, reading->devices)
		if (device->lists_process)
			gpu_usage_of(usages, device->device);
	array_for_each(const struct device_usage, usage, usages)
		add_account(&accounting, usage);
	g_array_sort(gpu->reckoned->gpu_accounts, compare_accounts);
	g_array_append_vals(g_array_set_size(gpu->devices, 0), reading->devices->data,
			    reading->devices->len);
	compact_releases(gpu->releases, reading->totals);
	gpu_peaks_describe(gpu, reading, now_ns);
}
