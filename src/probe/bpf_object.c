/* Loads the BPF object, attaches its tracepoints, and gives access to its maps. */
#include "probe/bpf_object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include "base/memory_quota.h"
#include "bpf/kernel_memory_abi.h"
#include "bpf/probe_group_abi.h"
#include "memleak.skel.h"
#include "probe/links.h"
#include "probe/old_kernels.h"

/* Extra unwind buffers, for unwinds that were preempted and so are not running on a CPU. */
#define SPARE_SCRATCHES 256
#define STATES_BYTES (MAX_PROCESSES * sizeof(struct process_state))
#define BLOCK_BATCH 8192
/* What the kernel adds to a hash map for each bucket. */
#define BUCKET_BYTES 16

struct kernel {
	struct memleak_bpf *object;
	struct features features;
	struct closer *closer;
	GArray *link_fds[SOURCE_COUNT + 1]; /* by source_of() */
	struct process_state *states;
	/* Oldest first, since a child may still be borrowing a state that was just freed. */
	GQueue free_states;
	int sighting_fd; /* or -1 */
	u64 images;
	s64 map_bytes, block_bytes;                       /* as counted in the memory quota */
	u64 cpu_bills_ns[HOOK_SOURCE_COUNT][BILLED_CPUS]; /* the values at the last read */
};

/* The event source whose budget can detach a program, or SOURCE_COUNT if it stays attached. */
static enum source source_of(const char *name)
{
	if (g_str_has_prefix(name, "wide_") || g_str_has_prefix(name, "narrow_"))
		return SOURCE_MAPPINGS;
	return g_str_has_prefix(name, "fault_") ? SOURCE_PAGES : SOURCE_COUNT;
}

static bool is_wanted(const char *name, const struct kernel_options *options,
		      const struct features *features)
{
	if (g_str_has_prefix(name, KERNEL_MEMORY_PREFIX))
		return false;
	if (g_str_equal(name, "probe_session"))
		return options->uprobes && features->sessions;
	if (g_str_equal(name, "probe_return"))
		return options->uprobes && !features->sessions;
	if (g_str_equal(name, "probe_entry"))
		return options->uprobes;
	if (g_str_equal(name, "process_move"))
		return options->report_candidates;
	if (source_of(name) == SOURCE_PAGES)
		return options->pages;
	if (g_str_has_prefix(name, "wide_"))
		return !features->function_tracing;
	/* Whatever the layers, mmap() is how we learn of new code. */
	if (g_str_has_prefix(name, "narrow_"))
		return features->function_tracing &&
		       (options->pages || options->mappings || g_str_equal(name, "narrow_mmap"));
	return true;
}

static bool in_first_pid_namespace(void)
{
	g_autofree char *name = g_file_read_link("/proc/self/ns/pid", NULL);

	/* The kernel gives the initial pid namespace this fixed inode. */
	return g_strcmp0(name, "pid:[4026531836]") == 0;
}

static void configure(struct memleak_bpf *object, const struct kernel_options *options,
		      const struct features *features)
{
	struct bpf_program *program;
	struct bpf_map *map;

#ifdef __aarch64__
	object->rodata->page_bits = PAGE_BITS;
#endif
	object->rodata->ring_bytes = options->ring_bytes;
	object->rodata->min_size_bytes = options->min_size_bytes;
	object->rodata->max_size_bytes = options->max_size_bytes;
	object->rodata->sample_rate = options->sample_rate;
	object->rodata->scratch_count = 2 * MAX(libbpf_num_possible_cpus(), 1) + SPARE_SCRATCHES;
	object->rodata->follow_children = options->follow_children;
	object->rodata->report_candidates = options->report_candidates;
	object->rodata->want_pages = options->pages;
	object->rodata->want_mappings = options->mappings;
	object->rodata->foreign_pids = !in_first_pid_namespace();
	bpf_map__set_max_entries(object->maps.ring, options->ring_bytes);
	bpf_map__set_max_entries(object->maps.blocks, options->max_blocks);
	bpf_map__set_max_entries(object->maps.scratches, object->rodata->scratch_count);

	object->rodata->grouped_probes = features->groups;
	if (features->groups)
		bpf_map__set_max_entries(object->maps.sites, MAX_GROUPED_SITES);
	if (!features->growing_maps)
		old_kernels_preallocate(object);

	bpf_object__for_each_map(map, object->obj)
	{
		bpf_map__set_autocreate(
			map, !g_str_has_prefix(bpf_map__name(map), KERNEL_MEMORY_PREFIX));
	}
	bpf_object__for_each_program(program, object->obj)
		bpf_program__set_autoload(program,
					  is_wanted(bpf_program__name(program), options, features));
	if (features->multi_links) {
		bpf_program__set_expected_attach_type(object->progs.probe_entry,
						      ATTACH_UPROBE_MULTI);
		bpf_program__set_expected_attach_type(object->progs.probe_return,
						      ATTACH_UPROBE_MULTI);
		bpf_program__set_expected_attach_type(object->progs.probe_session,
						      ATTACH_UPROBE_SESSION);
	}
}

static int attach_tracepoints(struct kernel *kernel, enum source source, const char **failed_point)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, kernel->object->obj) {
		const char *point = strchr(bpf_program__section_name(program), '/');

		if (!point || !bpf_program__autoload(program) ||
		    program == kernel->object->progs.sight_call ||
		    source_of(bpf_program__name(program)) != source)
			continue;
		int fd = link_open_tracing(program);

		if (fd < 0) {
			*failed_point = point + 1;
			return fd;
		}
		g_array_append_val(kernel->link_fds[source], fd);
	}
	return 0;
}

void kernel_detach_hooks(struct kernel *kernel, enum source source)
{
	array_for_each(const int, fd, kernel->link_fds[source])
		close(*fd);
	g_array_set_size(kernel->link_fds[source], 0);
}

int kernel_attach_hooks(struct kernel *kernel, enum source source)
{
	const char *failed_point;
	int error = attach_tracepoints(kernel, source, &failed_point);

	if (error)
		kernel_detach_hooks(kernel, source);
	return error;
}

void kernel_allow_sightings(struct kernel *kernel, u32 count)
{
	__atomic_store_n(&kernel->object->bss->sightings_left, count, __ATOMIC_RELAXED);
	if (!count && kernel->sighting_fd >= 0)
		closer_add(kernel->closer, g_steal_fd(&kernel->sighting_fd), NULL);
	else if (count && kernel->sighting_fd < 0)
		kernel->sighting_fd = bpf_raw_tracepoint_open(
			NULL, bpf_program__fd(kernel->object->progs.sight_call));
}

/* What the maps take while they are empty. */
static s64 estimate_map_bytes(const struct bpf_object *object)
{
	const struct bpf_map *map;
	u64 bytes = 0;

	bpf_object__for_each_map(map, object)
	{
		u64 entries = bpf_map__max_entries(map), entry_bytes = bpf_map__value_size(map);

		if (!bpf_map__autocreate(map))
			continue;
		if (bpf_map__type(map) == BPF_MAP_TYPE_HASH) {
			bytes += (u64)BUCKET_BYTES << g_bit_storage(entries - 1);
			entry_bytes = bpf_map__map_flags(map) & BPF_F_NO_PREALLOC
					      ? 0
					      : entry_bytes + HASH_ELEMENT_BYTES;
		}
		bytes += entries * (bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF ? 1 : entry_bytes);
	}
	return (s64)bytes;
}

void kernel_count_blocks(struct kernel *kernel, u64 count)
{
	s64 bytes =
		(s64)(kernel->features.growing_maps * count *
		      (sizeof(struct block_key) + sizeof(struct block_value) + HASH_ELEMENT_BYTES));

	if (bytes != kernel->block_bytes)
		quota_count_outside(bytes - kernel->block_bytes);
	kernel->block_bytes = bytes;
}

static int load(struct kernel *kernel, const struct kernel_options *options)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);
	struct memleak_bpf *object = kernel->object =
		kernel->features.loops ? memleak_bpf__open() : old_kernels_open();

	if (!object)
		return -errno;
	configure(object, options, &kernel->features);
	s64 map_bytes = estimate_map_bytes(object->obj);

	/* The tool needs about as much memory again for tables, stacks and censuses. */
	if (!quota_permits(2 * map_bytes, OMITTED_PROBES))
		return -ENOBUFS;
	quota_count_outside(kernel->map_bytes = map_bytes);
	int error = memleak_bpf__load(object);

	if (error)
		return error;
	object->bss->prices = kernel->features.prices;
	object->bss->own_pid = getpid();
	void *states = mmap(NULL, STATES_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(object->maps.states), 0);

	if (states == MAP_FAILED)
		return -errno;
	kernel->states = states;
	for (int slot = 0; slot < MAX_PROCESSES; slot++)
		g_queue_push_tail(&kernel->free_states, &kernel->states[slot]);
	return bpf_prog_test_run_opts(bpf_program__fd(object->progs.find_own_namespace), &run);
}

int kernel_open(const struct kernel_options *options, const struct features *features,
		struct closer *closer, struct kernel **out, char **problem)
{
	struct kernel *kernel = g_new0(struct kernel, 1);
	const char *failed_point = NULL;

	kernel->features = *features;
	kernel->closer = closer;
	kernel->sighting_fd = -1;
	for (int source = 0; source <= SOURCE_COUNT; source++)
		kernel->link_fds[source] = array_new(int);
	int error = load(kernel, options);

	if (error == -ENOBUFS)
		*problem = g_strdup("the probes would take memory that the job may need");
	else if (error)
		*problem = g_strdup_printf("the kernel refused our BPF programs: %s; %s",
					   g_strerror(-error),
					   error == -ENOMEM || error == -E2BIG
						   ? "lower --max-blocks, or see why with --verbose"
						   : "--verbose shows why");
	for (int source = SOURCE_COUNT; !error && source >= UPROBE_SOURCE_COUNT; source--)
		if ((error = attach_tracepoints(kernel, source, &failed_point)))
			*problem =
				g_strdup_printf("cannot attach to %s: %s; try `memleak-gpu doctor`",
						failed_point, g_strerror(-error));
	if (error)
		kernel_close(kernel);
	else
		*out = kernel;
	return error;
}

void kernel_close(struct kernel *kernel)
{
	if (!kernel)
		return;
	for (int source = 0; source <= SOURCE_COUNT; source++) {
		array_for_each(const int, fd, kernel->link_fds[source])
			closer_add(kernel->closer, *fd, NULL);
		g_array_unref(kernel->link_fds[source]);
	}
	close_fd(&kernel->sighting_fd);
	g_queue_clear(&kernel->free_states);
	if (kernel->states)
		munmap(kernel->states, STATES_BYTES);
	memleak_bpf__destroy(kernel->object);
	quota_count_outside(-kernel->map_bytes - kernel->block_bytes);
	g_free(kernel);
}

const struct features *kernel_features(const struct kernel *kernel)
{
	return &kernel->features;
}

int kernel_ring_fd(const struct kernel *kernel)
{
	return bpf_map__fd(kernel->object->maps.ring);
}

struct process_state *kernel_new_state(struct kernel *kernel)
{
	if (!kernel)
		return g_new0(struct process_state, 1);
	struct process_state *state = g_queue_pop_head(&kernel->free_states);

	if (state) {
		*state = (struct process_state){.slot = state - kernel->states};
		kernel_new_image(kernel, state);
	}
	return state;
}

void kernel_free_state(struct kernel *kernel, struct process_state *state)
{
	if (!kernel) {
		g_free(state);
		return;
	}
	bpf_map_delete_elem(bpf_map__fd(kernel->object->maps.code), &state->slot);
	g_queue_push_tail(&kernel->free_states, state);
}

void kernel_new_image(struct kernel *kernel, struct process_state *state)
{
	if (kernel)
		state->image = hash_mix(hash_mix(0, ++kernel->images), 0);
}

int kernel_set_code(struct kernel *kernel, struct process_state *state,
		    const struct code_ranges *code)
{
	int error = -ENOMEM;

	/* The map takes its elements from a small cache, which the kernel refills in a moment. */
	for (int attempt = 0; attempt < 10 && error == -ENOMEM; attempt++) {
		g_usleep(attempt * 500UL);
		error = bpf_map_update_elem(bpf_map__fd(kernel->object->maps.code), &state->slot,
					    code, BPF_ANY);
	}
	return error;
}

static int watched_fd(const struct kernel *kernel)
{
	return bpf_map__fd(kernel->object->maps.watched);
}

void kernel_expect(struct kernel *kernel, pid_t pid)
{
	struct watch no_slot = {.slot = NO_SLOT, .borrowed = true};

	if (kernel)
		bpf_map_update_elem(watched_fd(kernel), &pid, &no_slot, BPF_NOEXIST);
}

int kernel_watch(struct kernel *kernel, pid_t pid, const struct process_state *state)
{
	struct watch watch = {.slot = state->slot};

	return kernel ? bpf_map_update_elem(watched_fd(kernel), &pid, &watch, BPF_EXIST) : 0;
}

void kernel_unwatch(struct kernel *kernel, pid_t pid)
{
	if (kernel)
		bpf_map_delete_elem(watched_fd(kernel), &pid);
}

bool kernel_is_watching(struct kernel *kernel, pid_t pid, const struct process_state *state)
{
	struct watch watch;

	return !bpf_map_lookup_elem(watched_fd(kernel), &pid, &watch) &&
	       watch.slot == state->slot && !watch.borrowed;
}

GArray *kernel_watched_pids(struct kernel *kernel)
{
	GArray *pids = array_new(pid_t);
	pid_t pid;

	/* The iteration restarts whenever its current key is deleted, so it needs a bound. */
	while (pids->len < 4 * MAX_PROCESSES &&
	       !bpf_map_get_next_key(watched_fd(kernel), pids->len ? &pid : NULL, &pid))
		g_array_append_val(pids, pid);
	return pids;
}

bool kernel_owes_stop(const struct kernel *kernel)
{
	return __atomic_load_n(&kernel->object->bss->owes_stop, __ATOMIC_RELAXED);
}

struct command_state *kernel_command(struct kernel *kernel)
{
	return &kernel->object->bss->command;
}

/*
 * The kernel skips a hook while the same hook is running on that CPU, as when it was preempted.
 * Fault hooks are not counted: their own reads of the target trigger them again, and page scans
 * find any page that they miss.
 */
static u64 count_skipped(const struct kernel *kernel)
{
	struct bpf_program *program;
	u64 skipped = 0;

	bpf_object__for_each_program(program, kernel->object->obj) {
		struct bpf_prog_info info = {0};
		u32 size = sizeof(info);

		if (bpf_program__autoload(program) &&
		    source_of(bpf_program__name(program)) != SOURCE_PAGES &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			skipped += info.recursion_misses;
	}
	return skipped;
}

u64 kernel_drops(const struct kernel *kernel, enum drop drop)
{
	if (drop == DROP_SKIPPED)
		return count_skipped(kernel);
	return __atomic_load_n(&kernel->object->bss->drops[drop], __ATOMIC_ACQUIRE);
}

u64 kernel_take_cpu_bill_ns(struct kernel *kernel, enum source source)
{
	const __u64 *bills = kernel->object->bss->cpu_bills_ns[source - UPROBE_SOURCE_COUNT];
	u64 *taken = kernel->cpu_bills_ns[source - UPROBE_SOURCE_COUNT], most_ns = 0;

	for (int cpu = 0; cpu < BILLED_CPUS; cpu++) {
		u64 cost_ns = __atomic_load_n(&bills[cpu], __ATOMIC_RELAXED);

		most_ns = MAX(most_ns, cost_ns - taken[cpu]);
		taken[cpu] = cost_ns;
	}
	return most_ns;
}

void kernel_each_block(struct kernel *kernel, block_visitor *visit, void *context)
{
	g_autofree struct block_key *keys = g_new(struct block_key, BLOCK_BATCH);
	g_autofree struct block_value *values = g_new(struct block_value, BLOCK_BATCH);
	u32 bucket = 0;

	for (int error = 0; !error;) {
		u32 count = BLOCK_BATCH;

		error = bpf_map_lookup_batch(bpf_map__fd(kernel->object->maps.blocks), &bucket,
					     &bucket, keys, values, &count, NULL);
		for (u32 i = 0; i < count && (!error || error == -ENOENT); i++)
			visit(&keys[i], &values[i], context);
	}
}

void kernel_delete_blocks(struct kernel *kernel, const struct block_key *keys, u32 count)
{
	for (u32 done = 0; done < count;) {
		u32 batch = count - done;
		int error = bpf_map_delete_batch(bpf_map__fd(kernel->object->maps.blocks),
						 keys + done, &batch, NULL);

		/* A batch stops at a key that is not there. */
		done += batch + (error != 0);
	}
}

const struct bpf_program *kernel_program(const struct kernel *kernel, enum uprobe_program which)
{
	return which == PROGRAM_ENTRY    ? kernel->object->progs.probe_entry
	       : which == PROGRAM_RETURN ? kernel->object->progs.probe_return
					 : kernel->object->progs.probe_session;
}

const struct bpf_object *kernel_object(const struct kernel *kernel)
{
	return kernel->object->obj;
}

int kernel_sites_fd(const struct kernel *kernel)
{
	return bpf_map__fd(kernel->object->maps.sites);
}

int kernel_store_fd(const struct kernel *kernel)
{
	return bpf_map__fd(kernel->object->maps.store);
}

struct unwind_rule *kernel_rules(struct kernel *kernel)
{
	return kernel->object->bss->rules;
}
