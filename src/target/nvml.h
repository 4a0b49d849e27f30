/*
 * NVIDIA's management library. Any call may hang, and the library keeps device files open even
 * after its shutdown, so only the helper process of nvml_subprocess.h uses this.
 */
#pragma once

#include "target/gpu_readings.h"

#define NVML_LIBRARY "libnvidia-ml.so.1"

struct nvml;

/* Never fails: if the library does not load or start, each reading says why. */
struct nvml *nvml_open(const char *library);
void nvml_close(struct nvml *nvml);

/* Valid until the next call. Devices are listed again once a minute, or if `rescans` is set. */
const struct gpu_survey *nvml_read(struct nvml *nvml, bool rescans);
