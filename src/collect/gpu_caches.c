/* Finds the frameworks' allocators in a process, and reads each of them once a sample. */
#include "collect/gpu_caches.h"

#include "base/clock.h"
#include "target/proc.h"

/* A program that uses one device seldom adds another, so later searches are this far apart. */
#define NEW_DEVICE_SEARCH_NS (2 * NS_PER_S)
/*
 * A read often fails because a busy allocator is changing. After this many failed samples in a row,
 * the allocator is reported as a build that we cannot read.
 */
#define UNKNOWN_AFTER_MISSES 4

void gpu_caches_open(struct gpu_caches *caches, struct allocator_poller *allocator_poller,
		     struct gpu_devices *devices)
{
	struct proc_identity identity;

	caches->allocator_poller = allocator_poller;
	caches->devices = devices;
	caches->bfc_instances = TABLE_OF(struct placed);
	caches->all = array_new(struct gpu_cache);
	caches->may_be_copy =
		!proc_read_identity(devices->pid, &identity) && identity.has_only_forked;
}

void gpu_caches_close(struct gpu_caches *caches)
{
	array_for_each(struct gpu_cache, cache, caches->all)
		allocator_reader_close(cache->allocator_reader);
	g_array_unref(caches->all);
	table_clear(&caches->bfc_instances);
}

static bool has_cache(const struct gpu_caches *caches, enum framework framework, u64 key)
{
	array_for_each(const struct gpu_cache, cache, caches->all)
		if (cache->framework == framework && cache->key == key)
			return true;
	return false;
}

static void add_cache(struct gpu_caches *caches, struct gpu_cache cache, u32 ordinal)
{
	if (!cache.allocator_reader)
		return;
	cache.device = gpu_devices_use(caches->devices, ordinal);
	g_array_append_val(caches->all, cache);
}

/*
 * A forked child, such as a data loader's worker, has a copy of its parent's allocator and none of
 * its GPU memory. The allocator is the child's own once it changes, or if NVML lists the child.
 */
static bool is_own(struct gpu_caches *caches, const struct remote *memory,
		   const struct torch_device *device)
{
	struct cache_counters counters;

	if (!caches->may_be_copy)
		return true;
	if (!torch_read_counters(memory, device, &counters))
		return false;
	u64 *first = &caches->first_allocations[device->ordinal];

	*first = *first ?: counters.allocations;
	caches->may_be_copy =
		*first == counters.allocations && !gpu_devices_is_listed(caches->devices);
	return !caches->may_be_copy;
}

static bool lacks_hooked_device(const struct gpu_caches *caches,
				const struct cache_totals totals[MAX_DEVICES])
{
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		if (totals[ordinal].time_ns && !has_cache(caches, FRAMEWORK_PYTORCH, ordinal))
			return true;
	return false;
}

static void find_torch(struct gpu_caches *caches, const struct remote *memory,
		       const struct cache_totals totals[MAX_DEVICES])
{
	u64 now_ns = monotonic_ns();

	if (!caches->torch_symbol_address ||
	    (now_ns < caches->search_due_ns && !lacks_hooked_device(caches, totals)))
		return;
	g_autoptr(GArray) devices = torch_find_devices(memory, caches->torch_symbol_address);

	caches->is_async = torch_is_async(memory, caches->torch_symbol_address);
	if (devices->len)
		caches->search_due_ns = now_ns + NEW_DEVICE_SEARCH_NS;
	array_for_each(const struct torch_device, device, devices) {
		struct gpu_cache cache = {.framework = FRAMEWORK_PYTORCH, .key = device->ordinal};

		if (device->ordinal >= MAX_DEVICES ||
		    has_cache(caches, cache.framework, cache.key) ||
		    !is_own(caches, memory, device))
			continue;
		cache.allocator_reader =
			allocator_reader_open_torch(caches->allocator_poller, memory->pid, device);
		add_cache(caches, cache, device->ordinal);
	}
}

/* Opens each new BFC allocator that is on a GPU. Returns whether any could not be read. */
static bool find_bfcs(struct gpu_caches *caches, const struct remote *memory)
{
	bool misses_one = false;

	table_for_each(const struct placed, instance, &caches->bfc_instances) {
		struct gpu_cache cache = {.framework = FRAMEWORK_BFC, .key = instance->handle};
		struct bfc_allocator allocator;

		if (instance->place.on_host || has_cache(caches, cache.framework, cache.key))
			continue;
		if (bfc_find(memory, instance->handle, &allocator))
			cache.allocator_reader = allocator_reader_open_bfc(caches->allocator_poller,
									   memory->pid, &allocator);
		misses_one |= !cache.allocator_reader;
		add_cache(caches, cache, instance->place.ordinal);
	}
	return misses_one;
}

static struct device_name name_of(const struct gpu_caches *caches, const struct gpu_cache *cache)
{
	return device_name(gpu_devices_number(caches->devices, cache->device));
}

void gpu_caches_note(const struct gpu_caches *caches, struct snapshot *snapshot)
{
	if (caches->misses >= UNKNOWN_AFTER_MISSES)
		snapshot_note(
			snapshot,
			"pid %d: its framework's allocator is a build that memleak-gpu cannot read "
			"from outside; its GPU totals come from probes, and are out of date "
			"while the job is too busy to probe",
			caches->devices->pid);
	array_for_each(const struct gpu_cache, cache, caches->all)
		if (cache->reading.is_unlistable)
			snapshot_note(snapshot,
				      "pid %d: the framework's blocks on %s do not add up to its "
				      "totals, so only the totals are shown",
				      caches->devices->pid, name_of(caches, cache).text);
}

void gpu_caches_read(struct gpu_caches *caches, const struct cache_totals totals[MAX_DEVICES])
{
	if (!caches->torch_symbol_address && !caches->bfc_instances.count &&
	    !lacks_hooked_device(caches, totals))
		return;
	struct remote memory = remote_open(proc_live_thread(caches->devices->pid));

	/* The last report of a process that has ended keeps what was last read. */
	if (memory.fd >= 0) {
		find_torch(caches, &memory, totals);
		bool misses_one = find_bfcs(caches, &memory) || lacks_hooked_device(caches, totals);

		caches->misses = misses_one ? caches->misses + 1 : 0;
	}
	remote_close(&memory);
	array_for_each(struct gpu_cache, cache, caches->all)
		cache->reading = allocator_reader_read(cache->allocator_reader);
}

void gpu_caches_list_segments(const struct gpu_caches *caches, enum segment_listing wanted,
			      struct snapshot *snapshot)
{
	array_for_each(const struct gpu_cache, cache, caches->all) {
		const struct cache_listing *listing = cache->reading.exact_listing;

		if (cache->framework != FRAMEWORK_PYTORCH)
			continue;
		bool is_current =
			listing && listing->counters.stamp == cache->reading.counters.stamp;

		if (listing && !is_current && wanted == SEGMENTS_LATEST)
			snapshot_detail_note(snapshot,
					     "pid %d: PyTorch's segments on %s are from the last "
					     "reading during which they did not change",
					     caches->devices->pid, name_of(caches, cache).text);
		if (!listing || (!is_current && wanted == SEGMENTS_CURRENT)) {
			snapshot_note(snapshot,
				      "pid %d: PyTorch's segments on %s are not listed, since "
				      "they change faster than they can be read",
				      caches->devices->pid, name_of(caches, cache).text);
			continue;
		}
		array_for_each(const struct gpu_segment, listed, listing->segments) {
			struct gpu_segment segment = *listed;

			segment.pid = caches->devices->pid;
			segment.device = gpu_devices_number(caches->devices, cache->device);
			g_array_append_val(snapshot->gpu_segments, segment);
		}
		array_for_each(const struct segment_block, listed, listing->blocks) {
			struct segment_block block = *listed;

			block.pid = caches->devices->pid;
			g_array_append_val(snapshot->segment_blocks, block);
		}
	}
}
