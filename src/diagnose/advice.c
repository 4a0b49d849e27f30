/* Chooses the advice text for each cause. */
#include "diagnose/advice.h"

#include "base/text.h"
#include "diagnose/cause_words.h"
#include "diagnose/holder_advice.h"
#include "diagnose/library_buffers.h"
#include "diagnose/phrases.h"
#include "diagnose/ray_store.h"
#include "model/mallocs.h"

/* This count includes the terminating NULL. */
#define MAX_MARKS 6

/* A rule applies if a name in the stack contains one of its `marks`. */
struct rule {
	const char *marks[MAX_MARKS];
	const char *advice;
};

/* Advice for each compiler, which is recognised by the stack. */
static const struct rule compiler_rules[] = {
	{{"/tensorflow/"},
	 "A tf.function is traced again and again, and keeps each graph. Create it once, and pass "
	 "tensors of fixed shape or give it an input_signature."},
	{{"dnnl"},
	 "oneDNN caches a primitive for each input shape. Pad inputs to a few shapes, or lower "
	 "ONEDNN_PRIMITIVE_CACHE_CAPACITY and LRU_CACHE_CAPACITY."},
	{{"/jax/", "libjax"},
	 "JAX compiles again for each new shape or function, and keeps each program. Pad inputs to "
	 "a few shapes, and call jax.jit once, outside the loop. JAX_LOG_COMPILES=1 shows what "
	 "changes."},
};

bool stack_fills_cupy_pool(const struct stack *stack)
{
	return stack_has_mark(
		stack, (const char *[]){"4cupy_4cuda_6memory_22SingleDeviceMemoryPool", NULL});
}

/* Appends a sentence such as "`kept` grows at job.py:7." */
static void name_holder(GString *out, const struct holder *holder, const char *what)
{
	add_sentence(out, "`%s` %s", holder->name, what);
	if (holder->kept_at.file)
		append_statement(g_string_append(out, " at "), &holder->kept_at);
	g_string_append_c(out, '.');
}

static void advise_on_container(GString *out, const struct cause *cause)
{
	name_holder(out, cause->holder, "grows");
	advise_on_holder(out, cause->holder);
	if (stack_has_mark(cause->stack, (const char *[]){"/keras/", NULL}))
		add_sentence(out, "keras.backend.clear_session() cannot free a model that is still "
				  "stored there.");
	else if (cause->memory == MEMORY_SHARED)
		add_sentence(out, "Shared memory stays mapped while an item refers to it, so keep "
				  "a copy instead.");
	else if (cause->on_device)
		add_sentence(out, "If you need the values, keep a number or a copy on the host.");
}

static const char *compiler_advice(const struct cause *cause)
{
	for (size_t i = 0; i < G_N_ELEMENTS(compiler_rules); i++)
		if (stack_has_mark(cause->stack, compiler_rules[i].marks))
			return compiler_rules[i].advice;
	return "Code is compiled again and again, and each result is cached. Pad inputs to a few "
	       "shapes, and compile once, outside the loop.";
}

/* A watch sees a pool that it has no hook for as blocks from the driver, whether in use or free. */
static const char *driver_advice(const struct cause *cause)
{
	if (stack_fills_cupy_pool(cause->stack))
		return "CuPy's pool took this, and keeps each freed block for reuse. Call "
		       "`cupy.get_default_memory_pool().free_all_blocks()` now and then, or the "
		       "same "
		       "method of your own pool. If little comes back, live arrays keep it, and "
		       "`memleak-gpu census` names their variables.";
	return "This is not in the cache of PyTorch, TensorFlow or JAX, so emptying those will not "
	       "help. If the library on this line has a pool of its own, empty that. Otherwise "
	       "free "
	       "the memory, or destroy the handle or plan that owns it, on every path.";
}

/* When the cause is unknown, the advice depends only on the kind of memory. */
static const char *advice_by_memory(const struct cause *cause)
{
	if (cause->is_unprobed)
		return "Only probes can name the line; a note says how to get them. Meanwhile "
		       "`memleak-gpu census` shows what the process holds.";
	if (cause->on_device && !cause->stack)
		return "Keep watching: stacks are sampled within the overhead limit until a line "
		       "explains this growth. A larger --max-overhead finds it sooner.";
	if (!cause->stack || !cause->stack->depth)
		return "No stack was seen for this growth. Run again with all layers and --exact, "
		       "or start the job under memleak-gpu.";
	if (cause->layer == LAYER_PINNED && stack_is_in_framework(cause->stack, FRAMEWORK_PYTORCH))
		return "PyTorch keeps each pinned block for reuse, even once its tensor is gone. "
		       "Drop the tensors pinned here, and pin a few fixed sizes or reuse one "
		       "staging tensor.";
	if (cause->layer == LAYER_PINNED)
		return "Page-locked memory cannot be swapped out. Free it with cudaFreeHost or "
		       "cudaHostUnregister, or reuse one staging buffer.";
	if (cause->layer == LAYER_GPU && !stack_fills_gpu_cache(cause->stack))
		return driver_advice(cause);
	if (cause->layer == LAYER_PAGES && cause->stack->lead &&
	    g_str_has_suffix(cause->stack->lead->file ?: "", ".go"))
		return "Go's collector frees only what nothing refers to. Look for the map, slice "
		       "or "
		       "goroutine that keeps these; a heap profile from runtime/pprof confirms the "
		       "line.";
	if (cause->preallocated)
		return "If this is a buffer of fixed size, growth ends when it is full: check that "
		       "all of it fits. Otherwise attach earlier, to see which line allocates it.";
	if (cause->memory == MEMORY_SHARED)
		return "Shared memory stays until it is unmapped everywhere and its file is "
		       "unlinked. Close and unlink each segment, or copy the data out of it.";
	if (cause->subject->process.python)
		return "What holds this memory is not known yet. Keep watching, as later censuses "
		       "may show it, or see what the process holds with `memleak-gpu census`.";
	if (cause->memory == MEMORY_OWN_MAPPING)
		return "Call munmap for these mappings on every path, with their whole length, or "
		       "reuse them.";
	return "Free these blocks on every path, errors included, or bound the container that "
	       "collects them.";
}

static void advise_on_other_malloc(GString *out, const struct cause *cause,
				   const struct malloc_facts *facts)
{
	if (cause->owner && g_str_has_prefix(cause->owner->name, FREE_BETWEEN_PREFIX)) {
		add_sentence(out,
			     "No call returns it, since %s still has blocks in use on these pages. "
			     "Copy the few results that you keep into one preallocated array, or "
			     "do the work in a process that ends.",
			     facts->name);
		return;
	}
	add_sentence(out,
		     "%s reuses this memory. To give it back, run `%s` after the large phase, or "
		     "start the job with %s.",
		     facts->name,
		     cause->owner && cause->owner->release ? cause->owner->release : facts->call,
		     facts->setting);
}

static void advise_on_fragmentation(GString *out, const struct cause *cause)
{
	const char *allocator =
		cause->owner ? cause->owner->type : cause->subject->process.allocator;
	const struct malloc_facts *facts = malloc_named(allocator);

	if (facts)
		advise_on_other_malloc(out, cause, facts);
	else if (cause->owner && cause->owner->release)
		add_sentence(out, "The library reuses this memory. To give it back, run `%s`.",
			     cause->owner->release);
	else if (!g_strcmp0(allocator, "glibc"))
		add_sentence(
			out,
			"Call malloc_trim(0) now and then, or set MALLOC_MMAP_THRESHOLD_=65536 "
			"so that large blocks go back to the system when freed. Better: reuse "
			"the large buffer, and keep small results in one preallocated array.");
	else
		add_sentence(out, "Reuse the large buffer, and keep small long-lived results in "
				  "one preallocated array.");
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
	if (cause->why == CAUSE_STREAM_CACHES)
		return "Make each torch.cuda.Stream once and reuse it, instead of making a new one "
		       "each time.";
	if (cause->why == CAUSE_GROWING_SIZES)
		return "Requests keep getting larger, so the older segments are too small for "
		       "them. "
		       "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or pad inputs to a "
		       "few "
		       "sizes.";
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

/* Returns NULL for a cause whose advice must include a name or a size. */
static const char *fixed_advice(const struct cause *cause)
{
	const struct cause_words *words = &cause_words[cause->why];

	if (cause->why == CAUSE_COMPILE_CACHE)
		return compiler_advice(cause);
	if (cause->why == CAUSE_THREADS)
		return cause->evidence_per_s > 0
			       ? "Threads are started and never end. Let each one return, shut "
				 "executors down, or use one pool of fixed size."
			       : "Threads are started and their stacks never released. Join or "
				 "detach each one, or use a pool of fixed size.";
	if (cause->subject->process.python && cause->layer == LAYER_TENSOR && words->tensor_advice)
		return words->tensor_advice;
	return cause->subject->process.python && words->python_advice ? words->python_advice
								      : words->advice;
}

static void advise_on_growth(GString *out, const struct cause *cause)
{
	const struct holder *holder = cause->holder;
	const char *owner_advice = cause->owner ? advice_for_owner(cause->owner) : NULL;

	if (cause->why == CAUSE_KERNEL && !cause->subject->process.pid) {
		add_sentence(out,
			     "It belongs to no job, so ending one will not free it. Update or "
			     "reload the driver in this stack, or report the stack to its makers.");
	} else if (cause->why == CAUSE_ALLOCATOR) {
		advise_on_fragmentation(out, cause);
	} else if (holder && cause_is_ray_store(cause)) {
		name_holder(out, holder, "grows");
		advise_on_holder(out, holder);
	} else if (cause->buffer) {
		add_sentence(
			out,
			"%s It will be reported as one if it takes half of the available memory.",
			cause->buffer->advice);
	} else if (owner_advice) {
		add_sentence(out, "%s", owner_advice);
	} else if (fixed_advice(cause)) {
		if (holder && cause_words[cause->why].holder_verb)
			name_holder(out, holder, cause_words[cause->why].holder_verb);
		add_sentence(out, "%s", fixed_advice(cause));
	} else if (!holder || !cause->why) {
		add_sentence(out, "%s", advice_by_memory(cause));
	} else if (cause->why == CAUSE_BOUNDED && !holder_is_method_cache(holder)) {
		add_sentence(out, "Check that about %s fits. If it does not, make `%s` smaller.",
			     format_size(cause->bound_bytes).text, holder->name);
	} else if (cause->why == CAUSE_EMPTIED_PERIODICALLY) {
		add_sentence(
			out,
			"Check that `%s` is emptied in time. If it does not shrink within %s, or "
			"takes half of the available memory, it will be reported as a leak.",
			holder->name, format_duration(LONGEST_EPOCH_S).text);
	} else {
		advise_on_container(out, cause);
		if (cause->layer == LAYER_PINNED)
			add_sentence(out, "%s", advice_by_memory(cause));
	}
}

static const char *settled_advice(const struct cause *cause)
{
	switch (cause->kind) {
	case FINDING_COPY_ON_WRITE:
		return cause->subject->process.python
			       ? "Reading a Python object writes its reference count. Keep shared "
				 "data in a NumPy array, a tensor or an Arrow table, not in a list "
				 "or dict, and call gc.freeze() before forking."
			       : "Keep what is written after the fork apart from what is only "
				 "read, "
				 "or put it in a MAP_SHARED mapping.";
	case FINDING_PLATEAU:
		return "If this is more than you expect, shrink the cache or buffer that is filled "
		       "here. Watch for longer to rule out a leak that grows only now and then.";
	case FINDING_PEAK:
		return "Set the memory limit by this peak, or hold less at once: a shorter queue, "
		       "smaller batches, or dropping the old object first. --peak lists what was "
		       "held.";
	default:
		return gpu_cache_advice(cause);
	}
}

void write_advice(GString *out, const struct cause *cause)
{
	if (cause->bytes_per_s > 0 && cause->kind != FINDING_COPY_ON_WRITE)
		advise_on_growth(out, cause);
	else if (cause->kind == FINDING_FRAGMENTATION)
		advise_on_fragmentation(out, cause);
	else
		g_string_append(out, settled_advice(cause));
}
