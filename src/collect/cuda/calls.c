/* Decodes each CUDA driver call. Struct layouts and constants are those of cuda.h. */
#include "collect/cuda/calls.h"

#include "base/byte_reader.h"
#include "collect/cuda/arrays.h"
#include "probe/driver_table.h"
#include "symbol/captured_stacks.h"

#define CUDA_OUT_OF_MEMORY 2
#define CUDA_CAPTURE_UNMATCHED 903
#define CUDA_CAPTURE_WRONG_THREAD 908
#define LOCATION_DEVICE 1
#define LOCATION_HOST 2
#define LOCATION_HOST_NUMA_CURRENT 4
#define PROPERTIES_LOCATION_OFFSET 8 /* in CUmemAllocationProp and CUmemPoolProps alike */
#define STREAM_LEGACY 1
#define STREAM_PER_THREAD 2

/* The allocation that a call requests, whether or not the call succeeded. */
struct gpu_request {
	struct gpu_block block;
	struct place place;
	bool captured;
};

void cuda_open(struct cuda *cuda, struct cuda_link link)
{
	cuda->pools = TABLE_OF(struct placed);
	cuda->captures = TABLE_OF(u64);
	gpu_contexts_open(&cuda->contexts, link);
}

void cuda_forget(struct cuda *cuda)
{
	table_clear(&cuda->pools);
	table_clear(&cuda->captures);
	gpu_contexts_forget(&cuda->contexts);
}

static struct place read_location(const struct driver_call *call, size_t offset)
{
	struct reader reader = reader_of(call->structure + offset, DRIVER_STRUCT_BYTES - offset);
	u32 type = reader_uint(&reader, 4);
	s32 id = (s32)reader_uint(&reader, 4);

	return (struct place){
		.on_host = type >= LOCATION_HOST && type <= LOCATION_HOST_NUMA_CURRENT,
		.ordinal = type == LOCATION_DEVICE ? id : UNKNOWN,
	};
}

/* Stream handles are aligned pointers, so an odd key is free to mean a per-thread stream. */
static u64 stream_key(const struct driver_call *call, u64 stream, bool zero_is_per_thread)
{
	if (stream == STREAM_PER_THREAD || (!stream && zero_is_per_thread))
		return (u64)call->tid << 1 | 1;
	return stream ? stream : STREAM_LEGACY;
}

static void read_stream_ordered(struct cuda *cuda, const struct driver_call *call,
				struct gpu_request *request)
{
	u32 operation = call->operation;
	bool pooled =
		operation == DRIVER_ALLOC_FROM_POOL || operation == DRIVER_ALLOC_FROM_POOL_PTSZ;
	bool ptsz =
		operation == DRIVER_ALLOC_ASYNC_PTSZ || operation == DRIVER_ALLOC_FROM_POOL_PTSZ;
	u64 stream = stream_key(call, call->arguments[pooled ? 3 : 2], ptsz);
	const struct placed *pool = pooled ? table_find(&cuda->pools, call->arguments[2]) : NULL;

	if (pool)
		request->place = pool->place;
	request->block.dies_with_context = false;
	request->block.stream_ordered = true;
	request->captured = table_find(&cuda->captures, stream);
}

/* False if the call does not allocate. */
static bool read_request(struct cuda *cuda, const struct driver_call *call,
			 struct gpu_request *request)
{
	u64 context = gpu_context_of_thread(&cuda->contexts, call->tid);
	struct gpu_block *block = &request->block;

	*request = (struct gpu_request){
		.block = {.key = call->outputs[0],
			  .size_bytes = call->arguments[1],
			  .context = context},
		.place.ordinal = gpu_context_ordinal(&cuda->contexts, context),
	};
	block->dies_with_context = true;
	switch (call->operation) {
	case DRIVER_ALLOC:
		return true;
	case DRIVER_ALLOC_MANAGED:
		block->managed = true;
		return true;
	case DRIVER_ALLOC_PITCH:
		/* A failed call returns no pitch, so use the width, which is its lower bound. */
		if (!g_uint64_checked_mul(&block->size_bytes, call->arguments[3],
					  call->result ? call->arguments[2] : call->outputs[1]))
			block->size_bytes = UINT64_MAX;
		return true;
	case DRIVER_ALLOC_ASYNC:
	case DRIVER_ALLOC_ASYNC_PTSZ:
	case DRIVER_ALLOC_FROM_POOL:
	case DRIVER_ALLOC_FROM_POOL_PTSZ:
		read_stream_ordered(cuda, call, request);
		return true;
	case DRIVER_HOST_REGISTER:
		block->key = call->arguments[0];
		request->place.on_host = true;
		return true;
	case DRIVER_HOST_ALLOC:
		request->place.on_host = true;
		return true;
	case DRIVER_ARRAY_CREATE:
	case DRIVER_ARRAY_3D_CREATE:
	case DRIVER_MIPMAP_CREATE:
		block->is_array = true;
		block->size_bytes = gpu_array_bytes(call);
		return true;
	case DRIVER_PHYSICAL_CREATE:
		block->is_physical = true;
		block->dies_with_context = false;
		request->place = read_location(call, PROPERTIES_LOCATION_OFFSET);
		return true;
	default:
		return false;
	}
}

/*
 * Returns the framework whose caching allocator made the call. Some libraries also allocate for
 * other purposes, so for those the calling function's name is checked too.
 */
static enum framework caller_of(struct trace *trace)
{
	for (int i = 0; i < FRAMEWORK_COUNT; i++) {
		const struct framework_row *row = &frameworks[i];

		for (const char *const *library = row->cache_libraries; *library; library++)
			if (trace_passes_through(trace, *library))
				return !row->cache_function ||
						       trace_calls(trace, row->cache_function)
					       ? i
					       : FRAMEWORK_NONE;
	}
	return FRAMEWORK_NONE;
}

static void allocate(struct cuda *cuda, const struct driver_call *call, struct trace *trace)
{
	const struct cuda_link *link = &cuda->contexts.link;
	struct gpu_request request;
	struct gpu_block *block = &request.block;

	if (!read_request(cuda, call, &request) || !block->key || !block->size_bytes ||
	    block->size_bytes > MAX_BLOCK_BYTES)
		return;
	cuda->saw_graph_memory |= request.captured;
	if (request.captured)
		return;
	block->time_ns = call->return_ns;
	block->trace = trace;
	block->interval_bytes = call->interval_shift ? 1U << (call->interval_shift & 31) : 0;
	block->was_passed_over = call->was_passed_over;
	block->on_host = request.place.on_host;
	block->device = block->on_host
				? UNKNOWN
				: gpu_devices_use_current(link->devices, request.place.ordinal);
	/* With cudaMallocAsync, each block is a tensor and the driver keeps the cache. */
	block->framework =
		block->on_host || block->stream_ordered ? FRAMEWORK_NONE : caller_of(trace);
	cuda->contexts.missed_some |= block->dies_with_context && !block->context;
	cuda_tell(link, (struct driver_fact){ACT_ALLOCATE, call->entry_ns, .block = *block},
		  call->return_ns);
}

/*
 * Decodes a free, retain, release, map or unmap. During graph capture a free can name only graph
 * memory, of which the tracker has no record.
 */
static struct driver_fact read_change(const struct driver_call *call, struct trace *trace)
{
	const __u64 *arguments = call->arguments;
	u64 entry_ns = call->entry_ns;

	switch (call->operation) {
	case DRIVER_PHYSICAL_RETAIN:
		return (struct driver_fact){ACT_RETAIN, entry_ns, arguments[1],
					    .handle = call->outputs[0]};
	case DRIVER_PHYSICAL_RELEASE:
		return (struct driver_fact){ACT_RELEASE, entry_ns, .handle = arguments[0]};
	case DRIVER_MAP:
		return (struct driver_fact){ACT_MAP, entry_ns, arguments[0], arguments[1],
					    .handle = arguments[3]};
	case DRIVER_UNMAP:
		return (struct driver_fact){ACT_UNMAP, entry_ns, arguments[0], arguments[1],
					    .caller = caller_of(trace)};
	default:
		return (struct driver_fact){ACT_FREE, entry_ns, arguments[0],
					    .caller = caller_of(trace)};
	}
}

static void drop_key(struct table *table, u64 key)
{
	void *entry = table_find(table, key);

	if (entry)
		table_remove(table, entry);
}

static void add_pool(struct cuda *cuda, u64 handle, struct place place)
{
	if (handle)
		((struct placed *)table_put(&cuda->pools, handle, NULL))->place = place;
}

/* A capture that went wrong still ends, unless the call named the wrong stream or thread. */
static bool took_effect(const struct driver_call *call)
{
	if (call->operation != DRIVER_CAPTURE_END)
		return !call->result;
	return call->result != CUDA_CAPTURE_UNMATCHED && call->result != CUDA_CAPTURE_WRONG_THREAD;
}

void cuda_call(struct cuda *cuda, const struct driver_call *call, struct trace *trace)
{
	/*
	 * The legacy stream cannot be captured, so in a capture call stream 0 is the per-thread
	 * stream.
	 */
	u64 captured_stream = stream_key(call, call->arguments[0], true);

	if (!took_effect(call))
		return;
	cuda->contexts.link.devices->in_use = true;
	switch (call->operation) {
	case DRIVER_FREE:
	case DRIVER_PHYSICAL_RETAIN ... DRIVER_UNMAP:
		cuda_tell(&cuda->contexts.link, read_change(call, trace), call->return_ns);
		break;
	case DRIVER_POOL_CREATE:
		add_pool(cuda, call->outputs[0], read_location(call, PROPERTIES_LOCATION_OFFSET));
		break;
	case DRIVER_POOL_OF_LOCATION:
		add_pool(cuda, call->outputs[0], read_location(call, 0));
		break;
	case DRIVER_POOL_OF_DEVICE:
		add_pool(cuda, call->outputs[0], (struct place){.ordinal = call->arguments[1]});
		break;
	case DRIVER_POOL_DESTROY:
		drop_key(&cuda->pools, call->arguments[0]);
		break;
	case DRIVER_CAPTURE_BEGIN:
		table_put(&cuda->captures, captured_stream, NULL);
		break;
	case DRIVER_CAPTURE_END:
		drop_key(&cuda->captures, captured_stream);
		break;
	case DRIVER_CONTEXT_CREATE ... DRIVER_PRIMARY_RESET:
		gpu_contexts_call(&cuda->contexts, call, trace);
		break;
	default:
		allocate(cuda, call, trace);
	}
}

bool cuda_is_oom(struct cuda *cuda, const struct driver_call *call, struct trace *trace,
		 struct gpu_oom_fact *out)
{
	struct gpu_request request;

	if (call->result != CUDA_OUT_OF_MEMORY || !read_request(cuda, call, &request) ||
	    request.place.on_host)
		return false;
	/*
	 * After a failure, a caching allocator frees its cache or asks for less, and reports its
	 * own failure. PyTorch's cudaMallocAsync backend does not report its failures.
	 */
	if (!request.block.stream_ordered && caller_of(trace) != FRAMEWORK_NONE)
		return false;
	*out = (struct gpu_oom_fact){
		.device =
			gpu_devices_use_current(cuda->contexts.link.devices, request.place.ordinal),
		.size_bytes = request.block.size_bytes,
		.trace = trace,
	};
	return true;
}
