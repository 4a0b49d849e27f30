/* Loads a second copy of the BPF object, with only the `kernel` layer's programs and maps. */
#include "probe/kernel_memory.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "base/memory_quota.h"
#include "memleak.skel.h"
#include "probe/links.h"

/* The memory that the preallocated map of blocks takes. */
#define MAP_BYTES ((s64)(MAX_KERNEL_BLOCKS * (sizeof(struct kernel_block) + HASH_ELEMENT_BYTES)))
#define BLOCK_BATCH 4096

struct kernel_memory {
	struct kernel *kernel;
	struct memleak_bpf *object;
	GArray *link_fds;
	int cpu_count;
	struct kernel_hook_counts *counts; /* of each CPU, at the last read */
};

/* Until Linux 6.1, the tracepoints had other arguments, and there was one more for NUMA nodes. */
static bool has_current_tracepoints(void)
{
	struct btf *types = btf__load_vmlinux_btf();
	bool are_current = types && btf__find_by_name(types, "btf_trace_kmalloc") > 0 &&
			   btf__find_by_name(types, "btf_trace_kmalloc_node") < 0;

	btf__free(types);
	return are_current;
}

static int load(struct kernel_memory *memory)
{
	const struct bpf_object *main = kernel_object(memory->kernel);
	struct bpf_program *program;
	struct bpf_map *map;

	if (!(memory->object = memleak_bpf__open()))
		return -errno;
	bpf_object__for_each_program(program, memory->object->obj)
		bpf_program__set_autoload(program, g_str_has_prefix(bpf_program__name(program),
								    KERNEL_MEMORY_PREFIX));
	/* Reuse the main object's other maps, which also hold all global variables. */
	bpf_object__for_each_map(map, memory->object->obj)
	{
		const char *name = bpf_map__name(map);
		int error = g_str_has_prefix(name, KERNEL_MEMORY_PREFIX)
				    ? 0
				    : bpf_map__reuse_fd(
					      map, bpf_object__find_map_fd_by_name(main, name));

		if (error)
			return error;
	}
	return memleak_bpf__load(memory->object);
}

int kernel_memory_open(struct kernel *kernel, struct kernel_memory **out, const char **problem)
{
	if (!kernel_features(kernel)->loops || !has_current_tracepoints()) {
		*problem = "it needs Linux 6.1";
		return -EOPNOTSUPP;
	}
	/* The names of the kernel's functions take about as much memory as the map. */
	if (quota_spare_bytes() < 2 * MAP_BYTES) {
		*problem = "it would take memory that the job may need";
		return -ENOBUFS;
	}
	struct kernel_memory *memory = g_new0(struct kernel_memory, 1);

	quota_count_outside(MAP_BYTES);
	memory->kernel = kernel;
	memory->link_fds = array_new(int);
	memory->cpu_count = MAX(libbpf_num_possible_cpus(), 1);
	memory->counts = g_new0(struct kernel_hook_counts, memory->cpu_count);
	int error = load(memory);

	if (error) {
		*problem = "the kernel refused its BPF programs; --verbose shows why";
		kernel_memory_close(memory);
		return error;
	}
	*out = memory;
	return 0;
}

static void close_links(struct kernel_memory *memory)
{
	array_for_each(const int, fd, memory->link_fds)
		close(*fd);
	g_array_set_size(memory->link_fds, 0);
}

void kernel_memory_close(struct kernel_memory *memory)
{
	if (!memory)
		return;
	close_links(memory);
	memleak_bpf__destroy(memory->object);
	quota_count_outside(-MAP_BYTES);
	g_array_unref(memory->link_fds);
	g_free(memory->counts);
	g_free(memory);
}

struct kernel_sampling *kernel_memory_sampling(struct kernel_memory *memory)
{
	return &memory->object->bss->kernel_sampling;
}

int kernel_memory_attach(struct kernel_memory *memory)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, memory->object->obj) {
		if (!bpf_program__autoload(program))
			continue;
		int fd = link_open_tracing(program);

		if (fd < 0) {
			close_links(memory);
			return fd;
		}
		g_array_append_val(memory->link_fds, fd);
	}
	return 0;
}

static GArray *read_blocks(const struct kernel_memory *memory, bool deletes)
{
	g_autofree u64 *addresses = g_new(u64, BLOCK_BATCH);
	g_autofree struct kernel_block *batch = g_new(struct kernel_block, BLOCK_BATCH);
	GArray *blocks = array_new(struct kernel_block);
	u32 bucket = 0;

	for (int error = 0; !error;) {
		u32 count = BLOCK_BATCH;

		error = (deletes ? bpf_map_lookup_and_delete_batch : bpf_map_lookup_batch)(
			bpf_map__fd(memory->object->maps.kmem_blocks), &bucket, &bucket, addresses,
			batch, &count, NULL);
		if (!error || error == -ENOENT)
			g_array_append_vals(blocks, batch, count);
	}
	return blocks;
}

void kernel_memory_detach(struct kernel_memory *memory)
{
	close_links(memory);
	g_array_unref(read_blocks(memory, true));
}

GArray *kernel_memory_blocks(const struct kernel_memory *memory)
{
	return read_blocks(memory, false);
}

struct kernel_memory_cost kernel_memory_take_cost(struct kernel_memory *memory)
{
	g_autofree struct kernel_hook_counts *counts =
		g_new0(struct kernel_hook_counts, memory->cpu_count);
	u64 price_ns = kernel_features(memory->kernel)->prices.wide_hook_ns;
	struct kernel_memory_cost most = {0};
	u32 only = 0;

	if (bpf_map_lookup_elem(bpf_map__fd(memory->object->maps.kmem_counts), &only, counts))
		return most;
	for (int cpu = 0; cpu < memory->cpu_count; cpu++) {
		struct kernel_memory_cost cost = {
			(counts[cpu].events - memory->counts[cpu].events) * price_ns,
			counts[cpu].sampling_ns - memory->counts[cpu].sampling_ns};

		if (cost.hooks_ns + cost.sampling_ns > most.hooks_ns + most.sampling_ns)
			most = cost;
		memory->counts[cpu] = counts[cpu];
	}
	return most;
}
