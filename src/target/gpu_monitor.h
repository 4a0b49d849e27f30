/*
 * The one interface to the machine's GPUs. A helper process queries NVML, and keeps the devices
 * open only while readings are being requested, since an open device cannot be reset. No call waits
 * longer than `patience_ns`, or 1 s if that is longer and the helper has just started.
 */
#pragma once

#include "target/gpu_readings.h"

/* How long to wait for NVML's answer: between two samples, and in a command that reports once. */
#define GPU_PATIENCE_LIVE_NS (200 * NS_PER_MS)
#define GPU_PATIENCE_ONCE_NS (5 * NS_PER_S)

struct gpu_monitor;

/* Opens no device yet. */
struct gpu_monitor *gpu_monitor_open(u64 patience_ns);
void gpu_monitor_close(struct gpu_monitor *monitor);

/*
 * Returns a reading of all GPUs, never NULL, which is valid until the next call. Unless `fresh` is
 * set, the latest reading is reused for a time proportional to its cost. Each answer is waited for
 * only once. When an answer is overdue, the result still lists the devices, but has no figures and
 * says why.
 */
const struct gpu_survey *gpu_monitor_read(struct gpu_monitor *monitor, bool fresh);
/* Returns the latest NVML reading, without asking for a new one or keeping the devices open. */
const struct gpu_survey *gpu_monitor_latest(const struct gpu_monitor *monitor);
/* Closes the devices, unless they were read since the last call. Call it once a sample. */
void gpu_monitor_close_if_unused(struct gpu_monitor *monitor);
