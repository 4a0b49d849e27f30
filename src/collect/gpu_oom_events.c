/* Reports out-of-memory failures of a framework's GPU allocator, seen by a hook or in counters. */
#include "collect/gpu_oom_events.h"

#include <math.h>

#include "base/clock.h"
#include "collect/blocks.h"

/*
 * With throw_on_cudamalloc_oom, PyTorch refuses a request before its profiler is told. Only that
 * exception's message ends with a size, as in "Requested size: 3.00 GiB". Returns 0 for any other
 * message.
 */
static u64 refused_bytes(const struct cache_oom_event *event)
{
	static const char units[] = "KMG", label[] = "size: ";
	g_autofree char *text = g_strndup(event->message_end, sizeof(event->message_end));
	const char *found = strstr(text, label);
	char *rest;

	if (!found)
		return 0;
	double amount = g_ascii_strtod(found + strlen(label), &rest);
	const char *unit = rest[0] && rest[1] ? strchr(units, rest[1]) : NULL;

	if (!unit || !g_str_equal(rest + 2, "iB"))
		return 0;
	amount = ldexp(amount, 10 * (int)(unit - units + 1));
	return amount > 0 && amount <= MAX_CACHE_BYTES ? (u64)amount : 0;
}

/* The refused request is for the device of the thread's current CUDA context. */
static bool read_refusal(struct gpu_watch *gpu, const struct cache_oom_event *event,
			 struct gpu_oom_fact *out)
{
	struct gpu_contexts *contexts = &gpu->cuda.contexts;

	out->size_bytes = refused_bytes(event);
	if (!out->size_bytes)
		return false;
	u64 context = gpu_context_of_thread(contexts, (u32)event->place);

	out->device =
		gpu_devices_use_current(&gpu->devices, gpu_context_ordinal(contexts, context));
	return true;
}

static bool read_report(struct watched *process, const struct cache_oom_event *event,
			struct gpu_oom_fact *out)
{
	struct block_fact place = {0};

	blocks_place(process, event->place, &place);
	out->device = place.device;
	out->size_bytes = event->size_bytes;
	out->totals = event->totals.time_ns ? &event->totals : NULL;
	return place.on_device;
}

void cache_failures_handle(struct watched *process, const struct cache_oom_event *event)
{
	struct gpu_watch *gpu = watched_gpu(process);
	struct gpu_oom_fact failure = {.by_framework = true};

	if (!(event->size_bytes ? read_report(process, event, &failure)
				: read_refusal(gpu, event, &failure)))
		return;
	failure.trace = image_trace(process->image, event->stack_id);
	gpu_watch_fail(gpu, failure, monotonic_ns());
}

void cache_failures_tell_counted(struct watched *process)
{
	array_for_each(struct gpu_cache, cache, process->gpu->caches.all) {
		const struct cache_counters *failed = &cache->reading.failed;
		struct cache_totals totals = {failed->allocated_bytes, failed->reserved_bytes,
					      cache->reading.failed_ns};

		cache->reading.failed_ns = 0;
		if (totals.time_ns && cache->device != UNKNOWN)
			gpu_watch_fail(
				process->gpu,
				(struct gpu_oom_fact){.device = cache->device,
						      .trace = image_trace(process->image, 0),
						      .by_framework = true,
						      .totals = &totals},
				totals.time_ns);
	}
}
