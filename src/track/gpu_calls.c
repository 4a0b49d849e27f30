/* What each driver call means. Layouts and constants are those of cuda.h. */
#include "base/reader.h"
#include "track/gpu_state.h"

#define LOCATION_DEVICE 1
#define LOCATION_HOST 2
#define LOCATION_HOST_NUMA_CURRENT 4
#define PROPERTIES_LOCATION_OFFSET 8 /* in CUmemAllocationProp and CUmemPoolProps alike */
#define STREAM_LEGACY 1
#define STREAM_PER_THREAD 2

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

/* Streams are pointers, so an odd key can stand for a thread's own stream. */
static u64 stream_key(const struct driver_call *call, u64 stream, bool zero_is_per_thread)
{
	if (stream == STREAM_PER_THREAD || (!stream && zero_is_per_thread))
		return (u64)call->tid << 1 | 1;
	return stream ? stream : STREAM_LEGACY;
}

static void read_stream_ordered(struct gpu_tracker *tracker, const struct driver_call *call,
				struct gpu_request *request)
{
	u32 operation = call->operation;
	bool pooled =
		operation == DRIVER_ALLOC_FROM_POOL || operation == DRIVER_ALLOC_FROM_POOL_PTSZ;
	bool ptsz =
		operation == DRIVER_ALLOC_ASYNC_PTSZ || operation == DRIVER_ALLOC_FROM_POOL_PTSZ;
	u64 stream = stream_key(call, call->arguments[pooled ? 3 : 2], ptsz);
	const struct placed *pool = pooled ? table_find(&tracker->pools, call->arguments[2]) : NULL;

	if (pool)
		request->place = pool->place;
	request->block.dies_with_context = false;
	request->block.stream_ordered = true;
	request->captured = table_find(&tracker->captures, stream);
}

bool gpu_read_request(struct gpu_tracker *tracker, const struct driver_call *call,
		      struct gpu_request *request)
{
	u64 context = gpu_context_of_thread(&tracker->contexts, call->tid);
	struct gpu_block *block = &request->block;

	*request = (struct gpu_request){
		.block = {.key = call->outputs[0], .size_bytes = call->arguments[1]},
		.place.ordinal = gpu_context_ordinal(&tracker->contexts, context),
	};
	block->dies_with_context = true;
	switch (call->operation) {
	case DRIVER_ALLOC:
		return true;
	case DRIVER_ALLOC_MANAGED:
		block->managed = true;
		return true;
	case DRIVER_ALLOC_PITCH:
		/* A call that failed returned no pitch: the width is the least it could be. */
		if (!g_uint64_checked_mul(&block->size_bytes, call->arguments[3],
					  call->result ? call->arguments[2] : call->outputs[1]))
			block->size_bytes = UINT64_MAX;
		return true;
	case DRIVER_ALLOC_ASYNC:
	case DRIVER_ALLOC_ASYNC_PTSZ:
	case DRIVER_ALLOC_FROM_POOL:
	case DRIVER_ALLOC_FROM_POOL_PTSZ:
		read_stream_ordered(tracker, call, request);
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

static void allocate(struct gpu_tracker *tracker, const struct driver_call *call,
		     struct trace *trace)
{
	struct gpu_request request;

	if (!gpu_read_request(tracker, call, &request) || !request.block.key ||
	    !request.block.size_bytes || request.block.size_bytes > MAX_BLOCK_BYTES)
		return;
	request.block.trace = trace;
	request.block.interval_bytes = call->interval_shift ? 1U << (call->interval_shift & 31) : 0;
	request.block.was_passed_over = call->was_passed_over;
	if (request.captured)
		tracker->saw_graph_memory = true;
	else if (request.block.is_physical)
		gpu_virtual_create(tracker, call, &request);
	else
		gpu_block_add(tracker, call, request.place, request.block);
}

/* Under capture a free can name only graph memory, of which we keep no record. */
static void free_block(struct gpu_tracker *tracker, const struct driver_call *call,
		       struct trace *trace)
{
	const struct gpu_block *block = table_find(&tracker->blocks, call->arguments[0]);

	if (!block && call->arguments[0])
		gpu_block_missed(tracker, call, trace);
	else if (block && !block->is_physical && block->time_ns <= call->entry_ns)
		gpu_block_remove(tracker, block->key, call->return_ns);
}

static void add_pool(struct gpu_tracker *tracker, u64 handle, struct place place)
{
	if (handle)
		((struct placed *)table_put(&tracker->pools, handle, NULL))->place = place;
}

/* A capture that went wrong still ends, unless the call named the wrong stream or thread. */
static bool took_effect(const struct driver_call *call)
{
	if (call->operation != DRIVER_CAPTURE_END)
		return !call->result;
	return call->result != CUDA_CAPTURE_UNMATCHED && call->result != CUDA_CAPTURE_WRONG_THREAD;
}

void gpu_tracker_call(struct gpu_tracker *tracker, const struct driver_call *call,
		      struct trace *trace)
{
	/* The legacy stream cannot be captured, so in those calls 0 is the thread's own. */
	u64 captured_stream = stream_key(call, call->arguments[0], true);

	if (!took_effect(call))
		return;
	tracker->uses_cuda = true;
	switch (call->operation) {
	case DRIVER_FREE:
		free_block(tracker, call, trace);
		break;
	case DRIVER_PHYSICAL_RETAIN ... DRIVER_UNMAP:
		gpu_virtual_call(tracker, call, trace);
		break;
	case DRIVER_POOL_CREATE:
		add_pool(tracker, call->outputs[0],
			 read_location(call, PROPERTIES_LOCATION_OFFSET));
		break;
	case DRIVER_POOL_OF_LOCATION:
		add_pool(tracker, call->outputs[0], read_location(call, 0));
		break;
	case DRIVER_POOL_OF_DEVICE:
		add_pool(tracker, call->outputs[0], (struct place){.ordinal = call->arguments[1]});
		break;
	case DRIVER_POOL_DESTROY:
		gpu_table_drop(&tracker->pools, call->arguments[0]);
		break;
	case DRIVER_CAPTURE_BEGIN:
		table_put(&tracker->captures, captured_stream, NULL);
		break;
	case DRIVER_CAPTURE_END:
		gpu_table_drop(&tracker->captures, captured_stream);
		break;
	case DRIVER_CONTEXT_CREATE ... DRIVER_PRIMARY_RESET:
		gpu_contexts_call(tracker, call, trace);
		break;
	default:
		allocate(tracker, call, trace);
	}
}
