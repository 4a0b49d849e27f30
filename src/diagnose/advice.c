/* The rules that choose the next step, and its words. */
#include "diagnose/advice.h"

/* With the NULL that ends them. */
#define MAX_MARKS 8

/* Applies to a stack with a function, module or file whose name holds one of the marks. */
struct rule {
	const char *marks[MAX_MARKS];
	const char *advice;
	enum framework framework; /* it also applies to any stack in that one */
};

/* The first that applies is used, so the specific come before the general. */
static const struct rule leak_rules[] = {
	{{"allocate_stack", "_dl_allocate_tls"},
	 .advice = "Threads are started and their stacks never released. Join or detach each one, "
		   "or use a "
		   "pool of fixed size."},
	{{"matplotlib/"},
	 .advice = "pyplot keeps every figure until it is closed. Call plt.close(figure), or reuse "
		   "one."},
	{{"/keras/"},
	 .advice =
		 "Keras models or graphs stay alive. Drop every reference to a finished model "
		 "(lists, "
		 "histories, callbacks) before keras.backend.clear_session(), or give each its own "
		 "process."},
	{{"polymorphic_function", "func_graph.py"},
	 .advice = "A tf.function is traced again and again, and keeps each graph. Create it once, "
		   "and pass "
		   "tensors of fixed shape or give it an input_signature."},
	/* Only the compilers' own files: checkpointed and compiled code also runs under _dynamo. */
	{{"_dynamo/convert_frame", "_dynamo/symbolic_convert", "_dynamo/output_graph",
	  "_dynamo/guards", "_inductor/scheduler", "_inductor/codegen/", "jax/_src/compiler"},
	 .advice = "Code is compiled again and again, and each result is cached. Pad inputs to a "
		   "few shapes, "
		   "and compile once, outside the loop."},
	{{"dnnl::", "ideep::", "mkldnn"},
	 .advice = "oneDNN caches a primitive for each input shape. Pad inputs to a few shapes, or "
		   "lower "
		   "ONEDNN_PRIMITIVE_CACHE_CAPACITY and LRU_CACHE_CAPACITY."},
	{{NULL},
	 .advice = "Tensors made here stay alive, in a container or in the autograd graph of a "
		   "result that "
		   "is "
		   "kept. Keep loss.item() or tensor.detach() in place of the tensor, and evaluate "
		   "under "
		   "torch.no_grad().",
	 FRAMEWORK_PYTORCH},
	{{NULL},
	 .advice = "Arrays made here stay alive. Look for a list or a metric that collects "
		   "results, and keep "
		   "float(value) or a NumPy copy in place of each.",
	 FRAMEWORK_BFC},
	{{"lru_cache"},
	 .advice = "An lru_cache keeps these results, and their arguments. Give it a maxsize, and "
		   "keep it "
		   "off methods, where it holds on to self."},
	{{"/logging/"},
	 .advice = "The logging module keeps every logger and handler. Create them once, not per "
		   "call."},
	{{"/asyncio/queues.py", "/queue.py", "/concurrent/futures/", "/multiprocessing/pool.py"},
	 .advice = "This runs under a queue or pool, where work or results can pile up faster than "
		   "they are "
		   "taken. Bound the queue or feed it in slices, and drop each result once it is "
		   "used."},
	{{"_multiarray_umath"},
	 .advice = "Arrays made here stay alive. Look for a container that collects them, and for "
		   "slices: a "
		   "view keeps its whole base array until you .copy() it."},
};

static const char *advice_by_memory(const struct cause *cause)
{
	if (cause->on_device && !cause->stack)
		return "Keep watching: stacks are taken as often as the budget allows, until a "
		       "line "
		       "accounts for this rate. A larger --max-overhead finds it sooner.";
	if (!cause->stack || !cause->stack->depth)
		return "No stack was seen for this growth. Run again with all layers and --exact, "
		       "or start the job under this tool.";
	if (cause->layer == LAYER_PINNED && stack_is_in_framework(cause->stack, FRAMEWORK_PYTORCH))
		return "PyTorch keeps each pinned block for reuse, even once its tensor is gone. "
		       "Drop "
		       "the tensors pinned here, and pin a few fixed sizes or reuse one staging "
		       "tensor.";
	if (cause->layer == LAYER_PINNED)
		return "Page-locked memory cannot be swapped out. Free it with cudaFreeHost or "
		       "cudaHostUnregister, or reuse one staging buffer.";
	if (cause->layer == LAYER_GPU && !stack_fills_gpu_cache(cause->stack))
		return "This comes straight from the driver, so emptying a framework's cache will "
		       "not help. Free it, or destroy the handle or plan that owns it, on every "
		       "path.";
	if (cause->preallocated)
		return "If this is a buffer of fixed size, growth ends when it is full: check that "
		       "all of it fits. Otherwise attach earlier, to see who allocates it.";
	if (cause->memory == MEMORY_THREAD_STACK)
		return leak_rules[0].advice;
	if (cause->memory == MEMORY_SHARED)
		return "Shared memory stays until it is unmapped everywhere and its file is "
		       "unlinked. Close and unlink each segment, or copy the data out of it.";
	return NULL;
}

static const char *leak_advice(const struct cause *cause)
{
	const char *advice = advice_by_memory(cause);

	if (advice)
		return advice;
	for (size_t i = 0; i < G_N_ELEMENTS(leak_rules); i++)
		if (stack_has_mark(cause->stack, leak_rules[i].marks) ||
		    stack_is_in_framework(cause->stack, leak_rules[i].framework))
			return leak_rules[i].advice;
	if (cause->stack->lead->kind == FRAME_PYTHON)
		return "Objects made here are still referenced. Find the list, dict, cache or "
		       "callback that collects them, and bound or clear it.";
	if (cause->memory == MEMORY_OWN_MAPPING)
		return "Call munmap for these mappings on every path, with their whole length, or "
		       "reuse them.";
	return "Free these blocks on every path, errors included, or bound the container that "
	       "collects them.";
}

static const char *fragmentation_advice(const struct process *process)
{
	const char *allocator = process->allocator ?: "";

	if (strstr(allocator, "jemalloc"))
		return "Have jemalloc return pages sooner: "
		       "MALLOC_CONF=background_thread:true,dirty_decay_ms:1000.";
	if (strstr(allocator, "tcmalloc"))
		return "Have tcmalloc return pages sooner: TCMALLOC_RELEASE_RATE=10, or call "
		       "MallocExtension_ReleaseFreeMemory().";
	if (strstr(allocator, "glibc"))
		return "Call malloc_trim(0) now and then, or set MALLOC_MMAP_THRESHOLD_=65536 so "
		       "that "
		       "large blocks go back when freed. Better: reuse the large buffer, and keep "
		       "small results in one preallocated array.";
	return "Reuse the large buffer, and keep small long-lived results in one preallocated "
	       "array.";
}

static const char *gpu_cache_advice(const struct cause *cause)
{
	const struct device_state *device = subject_device(cause->subject, cause->device);
	const struct gpu_account *account = &device->account;

	if (device->framework == FRAMEWORK_BFC)
		return "JAX and TensorFlow take most of a GPU at the start, and never give it "
		       "back. If "
		       "others need it, set XLA_PYTHON_CLIENT_PREALLOCATE=false for JAX, or "
		       "TF_FORCE_GPU_ALLOW_GROWTH=true for TensorFlow.";
	if (account->releasable_bytes == UNKNOWN)
		return "Try torch.cuda.empty_cache(). If little comes back, live tensors pin the "
		       "segments: set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
	if (account->releasable_bytes >= account->cached_bytes / MAJORITY_PARTS)
		return "torch.cuda.empty_cache() would help: most of the cache is in segments with "
		       "no live tensor. Call it after the large phase, if others need the GPU.";
	if (account->expandable_segments)
		return "Expandable segments are already on, so torch.cuda.empty_cache() can unmap "
		       "the free pages inside them. Call it after the large phase.";
	return "empty_cache() would not help much, as live tensors pin most segments. Set "
	       "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or pad inputs to a few sizes.";
}

const char *advice_for(const struct cause *cause)
{
	switch (cause->kind) {
	case FINDING_LEAK:
		return leak_advice(cause);
	case FINDING_FRAGMENTATION:
		return fragmentation_advice(&cause->subject->process);
	case FINDING_COPY_ON_WRITE:
		return cause->subject->process.python
			       ? "Reading a Python object writes its reference count. Keep shared "
				 "data in a NumPy array, a tensor or an Arrow table, not in a list "
				 "or dict, and call gc.freeze() before forking."
			       : "Keep what is written after the fork apart from what is only "
				 "read, "
				 "or put it in a MAP_SHARED mapping.";
	case FINDING_PLATEAU:
		return "Nothing to fix if this size is expected; otherwise shrink the cache or "
		       "buffer filled here. Watch for longer to rule out a leak in rare steps.";
	case FINDING_PEAK:
		return "Set the memory limit by this peak, or hold less at once: a shorter queue, "
		       "smaller batches, or dropping the old object first. --peak lists what was "
		       "held.";
	default:
		return gpu_cache_advice(cause);
	}
}
