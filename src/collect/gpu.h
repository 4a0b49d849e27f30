/* Turns a process's driver calls, its allocators' memory and NVML's answers into facts. */
#pragma once

#include "collect/cuda/calls.h"
#include "collect/gpu_caches.h"
#include "tracker/tracker.h"

/* What all processes share: the connection to NVML, and the poller of allocators' counters. */
struct gpus {
	struct gpu_monitor *monitor;
	struct allocator_poller *allocator_poller;
};

/* Opens no device until a process uses one. */
struct gpus *gpus_open(u64 patience_ns);
void gpus_close(struct gpus *gpus);

/* The GPU state of a process that has a GPU driver or a framework's allocator loaded. */
struct gpu_watch {
	struct tracker *tracker;
	const struct tracked_process *process;
	struct gpu_devices devices;
	struct cuda cuda;
	struct gpu_caches caches;
	bool asked_for_expandable_segments;
};

struct gpu_watch *gpu_watch_open(struct gpus *gpus, struct tracker *tracker,
				 const struct tracked_process *process);
void gpu_watch_close(struct gpu_watch *gpu);

/* `trace` is the empty stack if the hook captures no stack. */
void gpu_watch_call(struct gpu_watch *gpu, const struct driver_call *call, struct trace *trace);
/* Forgets the driver's blocks. Call it after missing driver calls, which may have freed any. */
void gpu_watch_forget(struct gpu_watch *gpu);
/* Reports a failed allocation, unless a library retries it. `failure.reading` is filled in here. */
void gpu_watch_fail(struct gpu_watch *gpu, struct gpu_oom_fact failure, u64 time_ns);
/*
 * Reads the allocators and NVML. Called twice a second, with the latest totals from PyTorch's hook.
 */
void gpu_watch_read(struct gpu_watch *gpu, const struct cache_totals live[MAX_DEVICES]);
/* Adds notes to the snapshot on what gpu_watch_read() could not see. */
void gpu_watch_note(const struct gpu_watch *gpu, struct snapshot *snapshot);
