/*
 * A test double of NVML, which reports the books of the double of libcuda. GPU_DOUBLE_QUIRK picks
 * a behaviour of real machines: "wide" records, "mig" on GPU 0, "mps", "no-driver", or
 * "shared" memory with the host.
 * A negative size in the books is passed on as "not available". Calls hang for as long as there is
 * a file $GPU_DOUBLE_STATE/hang. A shared lock on the control node stands for a client that blocks
 * a reset. Like the real library, this one does not close all of its files at its shutdown.
 */
#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "double_machine.h"

#if __has_include(<nvml.h>)
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#else
enum {
	NVML_SUCCESS = 0,
	NVML_ERROR_INVALID_ARGUMENT = 2,
	NVML_ERROR_NOT_SUPPORTED = 3,
	NVML_ERROR_NOT_FOUND = 6,
	NVML_ERROR_INSUFFICIENT_SIZE = 7,
	NVML_ERROR_DRIVER_NOT_LOADED = 9,
};

typedef int nvmlReturn_t;
typedef struct opaque *nvmlDevice_t;
typedef struct {
	unsigned long long total, free, used;
} nvmlMemory_t;
typedef struct {
	unsigned version;
	unsigned long long total, reserved, free, used;
} nvmlMemory_v2_t;
#define nvmlMemory_v2 (sizeof(nvmlMemory_v2_t) | 2 << 24)
typedef struct {
	unsigned pid;
	unsigned long long usedGpuMemory;
} nvmlProcessInfo_v1_t;
typedef struct {
	unsigned pid;
	unsigned long long usedGpuMemory;
	unsigned gpuInstanceId, computeInstanceId;
} nvmlProcessInfo_t;
#endif

/* A handle is 1 + the machine's number for the GPU, which is a digit. */
#define MIG_INSTANCE 11
#define MAX_PROCESSES 1024

static bool has_quirk(const char *name)
{
	const char *quirk = getenv("GPU_DOUBLE_QUIRK");

	return quirk && !strcmp(quirk, name);
}

static void hang_if_told(void)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/hang", getenv(DOUBLE_STATE_VARIABLE) ?: "/nonexistent");
	while (!access(path, F_OK))
		usleep(10 * 1000);
}

static bool is_instance(nvmlDevice_t handle)
{
	return (uintptr_t)handle == MIG_INSTANCE;
}

static int number_of(nvmlDevice_t handle)
{
	return is_instance(handle) ? 0 : (int)(uintptr_t)handle - 1;
}

static long long held_by(const char *folder, const char *pid, int device)
{
	char path[4096];
	long long bytes = 0, found = 0;
	int number = 0;

	snprintf(path, sizeof(path), "%s/%s", folder, pid);
	FILE *books = fopen(path, "r");

	while (books && fscanf(books, "%d %lld", &number, &bytes) == 2)
		found = number == device ? bytes : found;
	if (books)
		fclose(books);
	return found;
}

static unsigned read_books(nvmlDevice_t handle, nvmlProcessInfo_t processes[MAX_PROCESSES])
{
	const char *folder = getenv(DOUBLE_STATE_VARIABLE);
	DIR *entries = folder ? opendir(folder) : NULL;
	unsigned count = 0;

	for (struct dirent *entry;
	     entries && count < MAX_PROCESSES && (entry = readdir(entries));) {
		unsigned pid = atoi(entry->d_name);
		long long bytes = pid ? held_by(folder, entry->d_name, number_of(handle)) : 0;

		if (bytes)
			processes[count++] =
				(nvmlProcessInfo_t){pid, bytes < 0 ? -1 : bytes, -1, -1};
	}
	if (entries)
		closedir(entries);
	return count;
}

static nvmlReturn_t list(nvmlDevice_t handle, unsigned *count, void *out, size_t record_bytes,
			 bool mps)
{
	nvmlProcessInfo_t processes[MAX_PROCESSES];
	unsigned capacity = *count;

	hang_if_told();
	*count = mps == has_quirk("mps") ? read_books(handle, processes) : 0;
	if (*count > capacity)
		return NVML_ERROR_INSUFFICIENT_SIZE;
	for (unsigned i = 0; i < *count; i++)
		memcpy((char *)out + i * record_bytes, &processes[i],
		       record_bytes < sizeof(*processes) ? record_bytes : sizeof(*processes));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t handle, unsigned *count,
						  nvmlProcessInfo_v1_t *out)
{
	return list(handle, count, out, sizeof(*out), false);
}

#ifndef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t handle, unsigned *count,
						     nvmlProcessInfo_t *out)
{
	return list(handle, count, out, has_quirk("wide") ? 32 : sizeof(*out), false);
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v3(nvmlDevice_t handle, unsigned *count,
							nvmlProcessInfo_t *out)
{
	return list(handle, count, out, sizeof(*out), true);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t handle, unsigned *current, unsigned *pending)
{
	*current = *pending = has_quirk("mig") && !number_of(handle);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t handle, unsigned *count)
{
	*count = 7;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t handle, unsigned slot,
						 nvmlDevice_t *out)
{
	*out = (nvmlDevice_t)MIG_INSTANCE;
	return slot == 2 ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}
#endif

nvmlReturn_t nvmlInit_v2(void)
{
	if (has_quirk("no-driver"))
		return NVML_ERROR_DRIVER_NOT_LOADED;
	flock(double_open_node(-1), LOCK_SH);
	hang_if_told();
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void)
{
	hang_if_told();
	return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t status)
{
	return status == NVML_ERROR_DRIVER_NOT_LOADED ? "Driver Not Loaded" : "Unknown Error";
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = strlen(double_reach());
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out)
{
	*out = (nvmlDevice_t)(uintptr_t)(double_reach()[index] - '0' + 1);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t handle, char *uuid, unsigned size)
{
	snprintf(uuid, size, "%s-d0b1e00%d-0000-0000-0000-00000000000%d",
		 is_instance(handle) ? "MIG" : "GPU", number_of(handle), number_of(handle));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t handle, char *name, unsigned size)
{
	snprintf(name, size, "Test double%s", number_of(handle) == double_fastest() ? " Pro" : "");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t handle, unsigned *minor)
{
	*minor = DOUBLE_FIRST_MINOR + number_of(handle);
	return NVML_SUCCESS;
}

/* As nvml.h says, this version counts what the driver reserves as used. */
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t handle, nvmlMemory_t *out)
{
	nvmlProcessInfo_t processes[MAX_PROCESSES];

	if (has_quirk("shared"))
		return NVML_ERROR_NOT_SUPPORTED;
	*out = (nvmlMemory_t){.total = DOUBLE_DEVICE_BYTES / (is_instance(handle) ? 2 : 1),
			      .used = DOUBLE_RESERVED_BYTES};
	for (unsigned count = read_books(handle, processes); count--;)
		out->used += processes[count].usedGpuMemory == -1ULL
				     ? 0
				     : processes[count].usedGpuMemory;
	out->free = out->total - out->used;
	return NVML_SUCCESS;
}

#ifndef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t handle, nvmlMemory_v2_t *out)
{
	nvmlMemory_t first;

	if (out->version != nvmlMemory_v2)
		return NVML_ERROR_INVALID_ARGUMENT;
	if (nvmlDeviceGetMemoryInfo(handle, &first))
		return NVML_ERROR_NOT_SUPPORTED;
	*out = (nvmlMemory_v2_t){out->version, first.total, DOUBLE_RESERVED_BYTES, first.free,
				 first.used - DOUBLE_RESERVED_BYTES};
	return NVML_SUCCESS;
}
#endif

/* PyTorch asks for these when it words its OOM message. */
nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *bus, nvmlDevice_t *out)
{
	return nvmlDeviceGetHandleByIndex_v2(0, out);
}

#define NEVER_CALLED(name)                                                                         \
	nvmlReturn_t never_##name(void) __asm__(#name) __attribute__((alias("nvmlShutdown")))

NEVER_CALLED(nvmlDeviceGetNvLinkRemoteDeviceType);
NEVER_CALLED(nvmlDeviceGetNvLinkRemotePciInfo_v2);
NEVER_CALLED(nvmlSystemGetCudaDriverVersion_v2);
