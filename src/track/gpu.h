/* One process's GPU memory: driver calls in, ledger entries and per-device accounts out. */
#pragma once

#include "bpf/driver_abi.h"
#include "runtime/gauge.h"
#include "track/ledger.h"

/* Whose caching allocator something belongs to. */
enum framework {
	FRAMEWORK_NONE,
	FRAMEWORK_PYTORCH,
	FRAMEWORK_BFC,
};

/* A framework's allocator on one device, which is read from outside. */
struct gpu_cache {
	enum framework framework;
	u64 key; /* PyTorch's ordinal, or the address of a BFC instance */
	s32 device;
	struct gauge *gauge;
	struct gauge_reading reading; /* as of the last gpu_tracker_describe() */
};

/* What all processes share: the machine's devices, NVML if it is there, and the meter. */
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

/* Says where TORCH_ALLOCATOR_SYMBOL is in the process; 0 if it has none. */
void gpu_tracker_use_torch(struct gpu_tracker *tracker, u64 symbol_address);

/* Adds the process's accounts, and notes on what they cannot show. Called twice a second. */
void gpu_tracker_describe(struct gpu_tracker *tracker, const struct cache_totals live[MAX_DEVICES],
			  struct snapshot *snapshot);
/* These tell what that call read. The second gives an array of struct gpu_cache. */
void gpu_tracker_list_segments(const struct gpu_tracker *tracker, struct snapshot *snapshot);
const GArray *gpu_tracker_caches(const struct gpu_tracker *tracker);
/* Whether PyTorch asks the driver for each tensor, as its cudaMallocAsync backend does. */
bool gpu_tracker_is_async(const struct gpu_tracker *tracker);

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
