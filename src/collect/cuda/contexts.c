/* Follows each thread's stack of CUDA contexts, and which blocks are freed when a context ends. */
#include "collect/cuda/contexts.h"

#include "probe/driver_table.h"
#include "symbol/captured_stacks.h"

#define MAX_STACKED 8
#define THREADS_PER_GENERATION 8192

struct context {
	u64 handle;
	u64 time_ns;
	s32 ordinal;
	bool primary;
};

/* The top of a thread's stack of contexts, current one first. 0 means an unknown context. */
struct thread {
	u64 tid;
	u64 stack[MAX_STACKED];
};

void gpu_contexts_open(struct gpu_contexts *contexts, struct cuda_link link)
{
	contexts->link = link;
	contexts->known = TABLE_OF(struct context);
	contexts->threads = contexts->old_threads = TABLE_OF(struct thread);
}

static void forget_threads(struct gpu_contexts *contexts)
{
	table_clear(&contexts->threads);
	table_clear(&contexts->old_threads);
}

void gpu_contexts_forget(struct gpu_contexts *contexts)
{
	table_clear(&contexts->known);
	forget_threads(contexts);
	for (u32 ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
		stack_replace(&contexts->made_at[ordinal], NULL);
	contexts->missed_some = true;
}

void gpu_contexts_follow(struct gpu_contexts *contexts, bool attached)
{
	if (contexts->unfollowed == attached)
		forget_threads(contexts);
	contexts->unfollowed = !attached;
}

static struct thread *thread_of(struct gpu_contexts *contexts, u32 tid)
{
	u64 key = tid + 1ULL;
	struct thread *thread = table_find(&contexts->threads, key);

	if (thread)
		return thread;
	const struct thread *old = table_find(&contexts->old_threads, key);
	struct thread state = old ? *old : (struct thread){.tid = key};

	if (contexts->threads.count >= THREADS_PER_GENERATION) {
		table_clear(&contexts->old_threads);
		contexts->old_threads = contexts->threads;
		contexts->threads = TABLE_OF(struct thread);
	}
	thread = table_put(&contexts->threads, key, NULL);
	*thread = state;
	return thread;
}

u64 gpu_context_of_thread(struct gpu_contexts *contexts, u32 tid)
{
	return contexts->unfollowed ? 0 : thread_of(contexts, tid)->stack[0];
}

s32 gpu_context_ordinal(const struct gpu_contexts *contexts, u64 context)
{
	const struct context *known = table_find(&contexts->known, context);

	return known ? known->ordinal : UNKNOWN;
}

static const struct table *blocks_of(const struct gpu_contexts *contexts)
{
	static const struct table none;
	const struct gpu_tracker *gpu = contexts->link.process->gpu;

	return gpu ? gpu_tracker_blocks(gpu) : &none;
}

void gpu_contexts_place_strays(struct gpu_contexts *contexts)
{
	table_for_each(const struct gpu_block, block, blocks_of(contexts)) {
		s32 ordinal = gpu_context_ordinal(contexts, block->context);

		if (block->on_host || block->device != UNKNOWN || ordinal == UNKNOWN)
			continue;
		struct driver_fact placing = {
			ACT_PLACE, .address = block->key,
			.block.device = gpu_devices_use(contexts->link.devices, ordinal)};

		if (placing.block.device != UNKNOWN)
			cuda_tell(&contexts->link, placing, block->time_ns);
	}
}

/* Frameworks use primary contexts, so a context that holds a tensor is recorded as primary. */
void gpu_contexts_locate(struct gpu_contexts *contexts)
{
	table_for_each(const struct gpu_block, block, blocks_of(contexts)) {
		if (!block->was_placed_by_tensor || !block->context ||
		    table_find(&contexts->known, block->context))
			continue;
		*(struct context *)table_put(&contexts->known, block->context, NULL) =
			(struct context){block->context, 0, block->device, true};
	}
}

static void pop(struct thread *thread)
{
	memmove(thread->stack, thread->stack + 1, sizeof(thread->stack) - sizeof(u64));
	thread->stack[MAX_STACKED - 1] = 0;
}

static void push(struct gpu_contexts *contexts, struct thread *thread, u64 handle)
{
	memmove(thread->stack + 1, thread->stack, sizeof(thread->stack) - sizeof(u64));
	thread->stack[0] = handle;
	contexts->missed_some |= !table_find(&contexts->known, handle);
}

/*
 * Records the stack that created a device's first context. If some context predates our attach,
 * this call may only have retained it again, so nothing is recorded.
 */
static void note_maker(struct gpu_contexts *contexts, struct trace *trace, u32 ordinal)
{
	if (ordinal < MAX_DEVICES && !contexts->made_at[ordinal] && !contexts->missed_some)
		stack_replace(&contexts->made_at[ordinal], trace_stack(trace));
}

static void learn(struct gpu_contexts *contexts, const struct driver_call *call,
		  struct trace *trace, s32 ordinal)
{
	struct context context = {call->outputs[0], call->return_ns, ordinal,
				  call->operation == DRIVER_PRIMARY_RETAIN};

	if (!context.handle)
		return;
	*(struct context *)table_put(&contexts->known, context.handle, NULL) = context;
	note_maker(contexts, trace, ordinal);
}

static void create(struct gpu_contexts *contexts, const struct driver_call *call,
		   struct trace *trace, s32 ordinal)
{
	learn(contexts, call, trace, ordinal);
	push(contexts, thread_of(contexts, call->tid), call->outputs[0]);
}

enum fate {
	SURVIVES,
	ENDS,
	MAY_END,
};

/*
 * Decides whether `block` is freed with the context `ending`, which has a handle or is primary. If
 * we saw a context created, we know all of its blocks.
 */
static enum fate fate_of(struct gpu_contexts *contexts, const struct gpu_block *block,
			 const struct context *ending)
{
	const struct context *own = table_find(&contexts->known, block->context);

	if (!ending->primary && block->context)
		return block->context == ending->handle ? ENDS : SURVIVES;
	if (!ending->primary)
		return ending->time_ns && !contexts->unfollowed ? SURVIVES : MAY_END;
	if (own)
		return own->primary && own->ordinal == ending->ordinal ? ENDS : SURVIVES;
	if (block->device == UNKNOWN)
		return MAY_END;
	return block->device == ending->ordinal ? ENDS : SURVIVES;
}

/*
 * Frees the blocks of a context that ends. A block that may have been freed is dropped too, or it
 * could look like a leak. Contexts that the CUDA runtime ends from exit() are ignored, so that the
 * last report shows what the program itself left allocated.
 */
static void tear_down(struct gpu_contexts *contexts, const struct driver_call *call,
		      struct trace *trace, const struct context *ending)
{
	g_autoptr(GArray) keys = array_new(u64);

	if (!blocks_of(contexts)->count || trace_calls(trace, "exit") ||
	    trace_calls(trace, "__run_exit_handlers"))
		return;
	table_for_each(const struct gpu_block, block, blocks_of(contexts)) {
		if (!block->dies_with_context || block->time_ns > call->entry_ns)
			continue;
		enum fate fate = fate_of(contexts, block, ending);

		if (fate != SURVIVES)
			g_array_append_val(keys, block->key);
		contexts->dropped_blocks |= fate == MAY_END;
	}
	array_for_each(const u64, key, keys)
		cuda_tell(&contexts->link,
			  (struct driver_fact){ACT_FREE, call->entry_ns, .address = *key},
			  call->return_ns);
}

static void destroy(struct gpu_contexts *contexts, const struct driver_call *call,
		    struct trace *trace)
{
	struct context *known = table_find(&contexts->known, call->arguments[0]);
	struct context ending = known ? *known : (struct context){.handle = call->arguments[0]};
	struct thread *thread = thread_of(contexts, call->tid);

	if (thread->stack[0] == ending.handle)
		pop(thread);
	tear_down(contexts, call, trace, &ending);
	if (known && known->time_ns <= call->entry_ns)
		table_remove(&contexts->known, known);
}

/* A release is known to be the last one only if we have seen every retain. */
static bool is_last_release(struct gpu_contexts *contexts, u32 ordinal)
{
	if (ordinal >= MAX_DEVICES || !contexts->retains[ordinal])
		return false;
	return !--contexts->retains[ordinal] && !contexts->missed_some;
}

void gpu_contexts_call(struct gpu_contexts *contexts, const struct driver_call *call,
		       struct trace *trace)
{
	const __u64 *arguments = call->arguments;
	struct context primary = {.primary = true, .ordinal = (s32)arguments[0]};

	switch (call->operation) {
	case DRIVER_CONTEXT_CREATE:
		create(contexts, call, trace, (s32)arguments[2]);
		break;
	case DRIVER_CONTEXT_CREATE_V3:
		create(contexts, call, trace, (s32)arguments[4]);
		break;
	case DRIVER_CONTEXT_CREATE_V4:
		create(contexts, call, trace, (s32)arguments[3]);
		break;
	case DRIVER_CONTEXT_DESTROY:
		destroy(contexts, call, trace);
		break;
	case DRIVER_CONTEXT_SET: /* replaces the top of the stack; NULL only pops it */
		pop(thread_of(contexts, call->tid));
		G_GNUC_FALLTHROUGH;
	case DRIVER_CONTEXT_PUSH:
		if (arguments[0])
			push(contexts, thread_of(contexts, call->tid), arguments[0]);
		break;
	case DRIVER_CONTEXT_POP:
		pop(thread_of(contexts, call->tid));
		break;
	case DRIVER_PRIMARY_RETAIN:
		learn(contexts, call, trace, (s32)arguments[1]);
		if ((u32)arguments[1] < MAX_DEVICES)
			contexts->retains[(u32)arguments[1]]++;
		break;
	case DRIVER_PRIMARY_RELEASE:
		if (is_last_release(contexts, primary.ordinal))
			tear_down(contexts, call, trace, &primary);
		break;
	default:
		tear_down(contexts, call, trace, &primary);
	}
}
