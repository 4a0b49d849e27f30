/*
 * Reads a process's GPUs at each sample. It finds PyTorch's allocator in the mapped code, and plans
 * from the reading when to trace GPU tensors next.
 */
#include "collect/devices.h"

#include "base/clock.h"
#include "base/log.h"
#include "collect/gpu_oom_events.h"

static bool is_torch_library(const struct module *module)
{
	return module &&
	       g_str_has_prefix(module->code.name, frameworks[FRAMEWORK_PYTORCH].gpu_library);
}

/*
 * A C++ program that refers to the library's allocator variable gets its own copy of it (a copy
 * relocation), and then only that copy is used.
 */
static u64 find_torch_allocator(const struct image *image)
{
	bool has_library = false;
	u64 in_library = 0;

	array_for_each(const struct mapped_code, mapped, image->code)
		has_library |= is_torch_library(mapped->module);
	if (!has_library)
		return 0;
	array_for_each(const struct mapped_code, mapped, image->code) {
		const struct module *module = mapped->module;

		if (!module || !module->elf)
			continue;
		u64 address = torch_symbol_address(module->elf, mapped->start, mapped->file_offset);

		if (is_torch_library(module))
			in_library = address ?: in_library;
		else if (address)
			return address;
	}
	return in_library;
}

static void aim_windows(struct watched *process)
{
	const struct source_tracker *tensors = &process->tracker->sources[SOURCE_DEVICE_TENSORS];
	const GArray *caches = process->gpu->caches.all;
	bool has_new_window = tensors->timed_windows != process->aimed_windows;
	struct window_result caught = windows_recorded(tensors);
	struct aim aim;

	if (!caches->len || !process->governed)
		return;
	if (has_new_window)
		log_debug("process %d: %.0f GPU tensors survived %.2f s of windows, at %.0f B/s; "
			  "its floors rise at %.0f B/s",
			  process->pid, caught.blocks, windows_recorded_s(tensors),
			  caught.bytes_per_s, process->window_plan.rise.bytes_per_s);
	if (window_plan_update(&process->window_plan, (double)monotonic_ns() / NS_PER_S, caches,
			       has_new_window ? &caught : NULL, &aim))
		watched_tell(process, (struct fact){FACT_WINDOWS_STALE,
						    .source.source = SOURCE_DEVICE_TENSORS});
	if (process->tracker->gpu)
		window_plan_trace_peak(&process->window_plan, caches,
				       gpu_tracker_steps(process->tracker->gpu), has_new_window,
				       &aim);
	watched_tell(process, (struct fact){FACT_SOURCE_PACE,
					    .source = {SOURCE_DEVICE_TENSORS,
						       .requests_per_s = aim.requests_per_s}});
	process->aimed_windows = tensors->timed_windows;
	governor_aim(process->resources->governor, process->governed, &aim);
}

void devices_read(struct watched *process)
{
	struct gpu_caches *caches = &process->gpu->caches;

	if (!caches->torch_symbol_address)
		caches->torch_symbol_address = find_torch_allocator(process->image);
	gpu_watch_read(process->gpu, process->state->cache_totals);
	if (!resources_has_probes(process->resources))
		cache_failures_tell_counted(process);
	aim_windows(process);
}

void devices_describe(const struct watched *process, enum segment_listing segments,
		      struct snapshot *snapshot)
{
	double budget_pct = process->resources->options.limit.first_pct;

	/* Without probes, driver calls are not counted, so their memory is part of `rest_bytes`. */
	array_for_each(struct gpu_account, account, snapshot->gpu_accounts)
		if (snapshot->no_probes && account->pid == process->pid)
			account->driver_bytes = account->driver_floor_bytes =
				account->managed_bytes = UNKNOWN;
	array_for_each(struct gpu_account, account, snapshot->gpu_accounts) {
		s32 ordinal = numbering_ordinal_of(&process->gpu->devices.numbering,
						   MAX(account->device, UNKNOWN));

		if (account->pid == process->pid && ordinal != UNKNOWN)
			account->context_stack = process->gpu->cuda.contexts.made_at[ordinal];
	}
	gpu_watch_note(process->gpu, snapshot);
	if (segments)
		gpu_caches_list_segments(&process->gpu->caches, segments, snapshot);
	if (budget_pct > 0 && process->tracker->status.overhead_pct > budget_pct &&
	    process->gpu->caches.is_async)
		snapshot_note(snapshot,
			      "pid %d asks the driver for each tensor, and counting all of those "
			      "calls exceeds the slowdown budget; --layers heap,mmap,pages,tensor "
			      "skips them",
			      process->pid);
}
