/* One process's GPU memory: driver calls in, ledger entries and per-device accounts out. */
#pragma once

#include "bpf/driver_abi.h"
#include "track/ledger.h"

/* What all processes share: the machine's devices, and NVML if it is there. */
struct gpus;

/* Loads nothing until a process uses a GPU. */
struct gpus *gpus_open(void);
/* The same, with NVML from that library. */
struct gpus *gpus_open_with(const char *nvml_library);
void gpus_close(struct gpus *gpus);

struct gpu_tracker;

/* For a process that has libcuda or a framework's allocator loaded. */
struct gpu_tracker *gpu_tracker_open(struct gpus *gpus, pid_t pid, struct ledger *ledger);
void gpu_tracker_close(struct gpu_tracker *tracker);
/* The pid in the first pid namespace, by which older drivers list a process. */
void gpu_tracker_set_host_pid(struct gpu_tracker *tracker, pid_t host_pid);
/* Says whether the hooks marked `switches_context` are attached. At first they are. */
void gpu_tracker_follow_contexts(struct gpu_tracker *tracker, bool attached);

/* Keeps POOL_GPU and POOL_PINNED of the ledger. `trace` is the empty one if the hook takes none. */
void gpu_tracker_call(struct gpu_tracker *tracker, const struct driver_call *call,
		      struct trace *trace);
/* Driver calls were lost: drops every record, since any of them may have been freed. */
void gpu_tracker_forget(struct gpu_tracker *tracker);

/* The machine's number for the device that the process calls `ordinal`. */
s32 gpu_tracker_device(struct gpu_tracker *tracker, u32 ordinal);
/* Sets `device` and `on_device` for a block from the BFC allocator at `instance`. Cached. */
void gpu_tracker_place_bfc(struct gpu_tracker *tracker, u64 instance, struct owner *owner);

/* Adds the process's accounts, and notes on what they cannot show. Called twice a second. */
void gpu_tracker_describe(struct gpu_tracker *tracker,
			  const struct cache_totals totals[MAX_DEVICES], struct snapshot *snapshot);

/*
 * An allocation has just failed: adds a gpu_oom finding to `incidents`, with the top holders on
 * that device. `totals` is NULL unless the framework gave them. The caller sets `elapsed_s` and
 * `cgroup`, and keeps only the latest finding of each device.
 */
void gpu_tracker_report_oom(struct gpu_tracker *tracker, s32 device, u64 size_bytes,
			    const struct cache_totals *totals, struct trace *trace,
			    struct snapshot *incidents);
/* Whether `call` is an allocation that failed for want of memory, and that no framework retries. */
bool gpu_tracker_is_oom(struct gpu_tracker *tracker, const struct driver_call *call,
			const struct trace *trace, s32 *device, u64 *size_bytes);
