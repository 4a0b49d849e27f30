/* Opens the process for a census, finds its interpreter and GPU allocator, and limits read time. */
#include "census/target_process.h"

#include "runtime/cpython/binary.h"
#include "runtime/range_kind.h"
#include "runtime/torch/blocks.h"
#include "target/memory_read_cache.h"
#include "target/read_as_job_user.h"

#define CACHE_BYTES (16 * MIB)
#define READS_PER_CLOCK 4096
#define COUNTER_ATTEMPTS 50

static bool is_late(struct census_subject *subject)
{
	if (!subject->is_late && ++subject->read_count % READS_PER_CLOCK == 0)
		subject->is_late =
			time_limit_has_passed(&subject->time_limit) ||
			(subject->limits.cancelled && g_atomic_int_get(subject->limits.cancelled));
	return subject->is_late;
}

static bool read_cached(const struct remote *self, u64 address, void *out, size_t size)
{
	struct census_subject *subject = self->context;

	return !is_late(subject) && remote_read(&subject->untimed_memory, address, out, size);
}

static bool read_fresh(const struct remote *self, u64 address, void *out, size_t size)
{
	struct census_subject *subject = self->context;

	return !is_late(subject) && remote_read(&subject->untimed_direct, address, out, size);
}

void census_subject_allow(struct census_subject *subject, double seconds)
{
	subject->time_limit = time_limit_start(seconds);
	subject->is_late = false;
}

static int read_residence(struct census_subject *subject)
{
	auto_fd int fd = pagemap_open(subject->thread);
	struct kind_hints hints = {.pid = subject->thread};
	struct page_frames frames;

	if (fd < 0)
		return fd;
	frames_open(&frames);
	array_for_each(const struct proc_mapping, mapping, subject->maps.mappings) {
		u64 end = mapping->end;
		bool is_shared_memory = (mapping->inode || mapping->shared) &&
					memory_kind_of_range(&hints, mapping, mapping->start,
							     &end) == MEMORY_SHARED;

		if ((mapping->readable || mapping->writable) && !proc_mapping_is_device(mapping))
			resident_map_read(&subject->resident, fd, &frames,
					  (struct address_range){mapping->start, mapping->end},
					  is_shared_memory);
	}
	frames_close(&frames);
	return 0;
}

bool census_subject_add_new_pages(struct census_subject *subject, struct address_range range)
{
	struct resident_map *map = &subject->resident;
	s64 total_bytes = map->total_bytes;
	struct page_frames frames;

	if (!subject->page_cache ||
	    resident_map_bytes(map, range.start, range.end) == (s64)(range.end - range.start))
		return subject->page_cache;
	auto_fd int fd = pagemap_open(subject->thread);

	frames_open(&frames);
	resident_map_read(map, fd, &frames,
			  (struct address_range){range.start & ~(u64)(PAGE_BYTES - 1),
						 ((range.end - 1) | (PAGE_BYTES - 1)) + 1},
			  false);
	frames_close(&frames);
	/* Keep the old total, since it already counts the buffer that this one replaced. */
	map->total_bytes = total_bytes;
	return resident_map_next(map, range.start, range.end) < range.end;
}

static struct elf_file *open_binary(const struct census_subject *subject,
				    const struct proc_mapping *mapping)
{
	int fd = mapping->executable && mapping->inode ? guarded_file_open(subject->thread, mapping)
						       : -1;
	struct elf_file *elf;

	return fd < 0 || elf_file_open(fd, &elf) ? NULL : elf;
}

static bool find_python(struct census_subject *subject, const struct proc_mapping *mapping)
{
	struct elf_file *elf = open_binary(subject, mapping);
	struct cpython *python = elf ? cpython_open(elf) : NULL;
	bool found = python;
	u64 linked;

	if (python && python->supported &&
	    elf_file_offset_to_address(elf, mapping->offset, &linked)) {
		subject->layout = python->layout;
		subject->python = g_new(struct python_heap, 1);
		*subject->python = python_heap_open(
			&subject->layout, python->runtime_address + mapping->start - linked,
			subject->memory, subject->direct);
		subject->python->root = subject->root;
	} else if (python) {
		g_strlcpy(subject->unread_python, python->version, sizeof(subject->unread_python));
	}
	cpython_close(python);
	g_clear_pointer(&elf, elf_file_close);
	return found;
}

static u64 find_torch_symbol(const struct census_subject *subject)
{
	array_for_each(const struct proc_mapping, mapping, subject->maps.mappings) {
		struct elf_file *elf =
			strstr(mapping->path, frameworks[FRAMEWORK_PYTORCH].gpu_library)
				? open_binary(subject, mapping)
				: NULL;
		u64 address = elf ? torch_symbol_address(elf, mapping->start, mapping->offset) : 0;

		g_clear_pointer(&elf, elf_file_close);
		if (address)
			return address;
	}
	return 0;
}

static void add_cache(struct census_subject *subject, const struct torch_device *device)
{
	struct census_cache cache = {device->ordinal, .block_sizes = TABLE_OF(struct census_block),
				     .framework = FRAMEWORK_PYTORCH};
	g_autoptr(GArray) blocks = torch_collect_blocks(&subject->untimed_direct, device);

	for (u32 attempt = 0;
	     !torch_read_counters(&subject->untimed_direct, device, &cache.counters); attempt++)
		if (attempt == COUNTER_ATTEMPTS)
			return;
	array_for_each(const struct torch_block, block, blocks)
		if (block->allocated)
			((struct census_block *)table_put(&cache.block_sizes, block->address, NULL))
				->size_bytes = block->size_bytes;
	g_array_append_val(subject->caches, cache);
}

void census_subject_read_caches(struct census_subject *subject)
{
	u64 symbol = subject->caches ? find_torch_symbol(subject) : 0;

	if (symbol)
		g_array_set_size(subject->caches, 0);
	for (u32 attempt = 0; symbol && !subject->caches->len && attempt < COUNTER_ATTEMPTS / 10;
	     attempt++) {
		g_autoptr(GArray) devices = torch_find_devices(&subject->untimed_direct, symbol);

		array_for_each(const struct torch_device, device, devices)
			add_cache(subject, device);
	}
}

s64 census_subject_cached_bytes(const struct census_subject *subject, bool only_allocated)
{
	s64 bytes = 0;

	if (subject->caches)
		array_for_each(const struct census_cache, cache, subject->caches)
			bytes += only_allocated ? cache->counters.allocated_bytes
						: cache->counters.reserved_bytes;
	return bytes;
}

static void clear_cache(void *cache)
{
	table_clear(&((struct census_cache *)cache)->block_sizes);
}

struct census_subject *census_subject_of(struct remote memory, struct remote direct,
					 struct census_limits limits)
{
	struct census_subject *subject = g_new(struct census_subject, 1);

	*subject = (struct census_subject){
		.limits = limits,
		.resident = resident_map_open(),
		.memory = {.read = read_cached, .context = subject},
		.direct = {.read = read_fresh, .context = subject},
		.untimed_memory = memory,
		.untimed_direct = direct,
	};
	census_subject_allow(subject, limits.max_s);
	return subject;
}

int census_subject_open(pid_t pid, bool with_gpus, struct census_limits limits,
			struct census_subject **out)
{
	pid_t thread = proc_live_thread(pid);
	struct page_cache *cache = page_cache_open(thread, CACHE_BYTES);

	if (!cache)
		return errno == ENOENT ? -ESRCH : -errno;
	struct census_subject *subject =
		census_subject_of(page_cache_resident(cache), page_cache_direct(cache), limits);

	subject->pid = pid;
	subject->thread = thread;
	subject->page_cache = cache;
	int error = proc_read_maps(thread, &subject->maps) ?: read_residence(subject);

	if (error || !subject->maps.mappings->len) {
		census_subject_close(subject);
		return error ?: -ESRCH;
	}
	subject->root = root_open(subject->thread);
	if (with_gpus) {
		subject->caches = array_new(struct census_cache);
		g_array_set_clear_func(subject->caches, clear_cache);
	}
	array_for_each(const struct proc_mapping, mapping, subject->maps.mappings)
		if (find_python(subject, mapping))
			break;
	*out = subject;
	return 0;
}

void census_subject_find_own(struct census_subject *subject, const GPtrArray *given)
{
	if (subject->python)
		subject->python->own = subject->own = own_code_open(subject->pid, given);
}

void census_subject_close(struct census_subject *subject)
{
	own_code_unref(subject->own);
	if (subject->python)
		python_heap_close(subject->python);
	g_free(subject->python);
	g_clear_pointer(&subject->caches, g_array_unref);
	g_clear_pointer(&subject->root, root_unref);
	page_cache_close(subject->page_cache);
	resident_map_close(&subject->resident);
	if (subject->maps.mappings)
		proc_maps_clear(&subject->maps);
	g_free(subject);
}

bool census_subject_is_alive(const struct census_subject *subject)
{
	struct proc_status status;
	u8 byte;

	if (proc_read_status(subject->pid, &status) || status.is_killed)
		return false;
	array_for_each(const struct proc_mapping, mapping, subject->maps.mappings)
		if (mapping->executable &&
		    remote_read(&subject->untimed_direct, mapping->start, &byte, 1))
			return true;
	return false;
}

void census_subject_keep_fresh(struct census_subject *subject, bool is_on)
{
	if (subject->page_cache)
		page_cache_keep_fresh(subject->page_cache, is_on);
}

bool census_subject_may_have_object(const struct census_subject *subject, u64 address)
{
	if (address < 64 * KIB || address >= USER_ADDRESS_END || address % 8)
		return false;
	if (resident_map_has(&subject->resident, address))
		return true;
	const struct proc_mapping *mapping = proc_maps_find(&subject->maps, address);

	return !mapping || !mapping->inode;
}
