/* Joins a process's GPU books to its code, its hooks and its windows, once a sample. */
#include "base/clock.h"
#include "base/log.h"
#include "track/tracker_private.h"

static bool is_torch_library(const struct module *module)
{
	return module && g_str_has_prefix(module->code.name, TORCH_CUDA_LIBRARY);
}

/* A C++ program that names the library's variable gets a copy of it, and then only that is used. */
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

static void aim_windows(struct tracker *tracker, struct tracked *process)
{
	struct source_status *status = &process->sources[SOURCE_DEVICE_TENSORS];
	const GArray *caches = gpu_tracker_caches(process->gpu);
	struct haul caught = windows_haul(process, SOURCE_DEVICE_TENSORS);
	struct aim aim;

	if (!caches->len || !process->governed)
		return;
	if (status->has_new_window)
		log_debug("process %d: %.0f GPU tensors survived %.2f s of windows, at %.0f B/s; "
			  "its floors rise at %.0f B/s",
			  process->pid, caught.blocks,
			  windows_recorded_s(process, SOURCE_DEVICE_TENSORS), caught.bytes_per_s,
			  process->aiming.rise_bytes_per_s);
	if (aiming_update(&process->aiming, (double)monotonic_ns() / NS_PER_S, caches,
			  status->has_new_window ? &caught : NULL, &aim))
		windows_forget(process, SOURCE_DEVICE_TENSORS, 0);
	status->has_new_window = false;
	governor_aim(tracker->governor, process->governed, &aim);
}

static void note_dear_driver(const struct tracker *tracker, const struct tracked *process,
			     struct snapshot *snapshot)
{
	double budget_pct = tracker->options.max_overhead_pct;

	if (budget_pct > 0 && process->overhead_pct > budget_pct &&
	    gpu_tracker_is_async(process->gpu))
		snapshot_note(snapshot,
			      "pid %d asks the driver for each tensor, and counting all of those "
			      "calls costs more than the budget; --layers heap,mmap,pages,tensor "
			      "leaves them alone",
			      process->pid);
}

void devices_describe(struct tracker *tracker, struct tracked *process, bool with_segments,
		      struct snapshot *snapshot)
{
	if (!process->torch_symbol_address)
		process->torch_symbol_address = find_torch_allocator(process->image);
	gpu_tracker_use_torch(process->gpu, process->torch_symbol_address);
	gpu_tracker_describe(process->gpu, process->state->cache_totals, snapshot);
	if (with_segments)
		gpu_tracker_list_segments(process->gpu, snapshot);
	note_dear_driver(tracker, process, snapshot);
	aim_windows(tracker, process);
}
