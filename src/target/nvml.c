/* Loads NVML, and asks it for each device's memory and processes. */
#include "target/nvml.h"

#include <dlfcn.h>

#include "base/byte_reader.h"
#include "base/clock.h"

#define STATUS_NOT_SUPPORTED 3
#define STATUS_INSUFFICIENT_SIZE 7
#define RESCAN_NS (60 * NS_PER_S)
#define MAX_UNITS 256
#define MAX_RECORDS 65536
#define WIDE_RECORD_BYTES 32
#define UNWRITTEN 0xa5
/* GKE and CUDA's container images keep NVML here, on a library path that sudo drops. */
#define CONTAINER_LIBRARY_FOLDER "/usr/local/nvidia/lib64"

/* nvmlMemory_v2_t. Unlike the first version, its `used` leaves out what the driver reserves. */
struct memory_v2 {
	u32 version;
	u64 total_bytes, reserved_bytes, free_bytes, used_bytes;
};

#define MEMORY_V2_VERSION (sizeof(struct memory_v2) | 2 << 24)

/* One version of NVML's function that lists processes, and the size of its records. */
struct lister {
	int (*list)(void *device, unsigned *count, void *records);
	size_t record_bytes;
};

struct functions {
	int (*init)(void);
	int (*shutdown)(void);
	const char *(*error_string)(int status);
	int (*count)(unsigned *count);
	int (*handle)(unsigned index, void **device);
	int (*uuid)(void *device, char *uuid, unsigned size);
	int (*model)(void *device, char *name, unsigned size);
	int (*minor)(void *device, unsigned *minor);
	int (*memory)(void *device, u64 total_free_used[3]);
	int (*memory_v2)(void *device, struct memory_v2 *memory); /* from driver 510 */
	int (*mig_mode)(void *device, unsigned *current, unsigned *pending);
	int (*mig_count)(void *device, unsigned *count);
	int (*mig_handle)(void *device, unsigned index, void **instance);
	struct lister compute, mps;
};

struct nvml {
	bool ready;
	struct functions call;
	struct gpu_survey survey;
	GPtrArray *handles; /* one for each GPU or MIG instance; NULL where NVML gave none */
	u64 next_scan_ns;
};

static bool fail(struct nvml *nvml, const char *what, const char *why)
{
	g_snprintf(nvml->survey.problem, sizeof(nvml->survey.problem), "%s (%s)", what, why);
	return false;
}

static struct lister find_lister(void *library, const char *name)
{
	static const struct {
		const char *suffix;
		size_t record_bytes;
	} versions[] = {{"_v3", 24}, {"_v2", 24}, {"", 16}};

	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
		g_autofree char *symbol = g_strconcat(name, versions[i].suffix, NULL);
		struct lister lister = {dlsym(library, symbol), versions[i].record_bytes};

		if (lister.list)
			return lister;
	}
	return (struct lister){0};
}

static bool load(struct nvml *nvml, const char *name)
{
	g_autofree char *in_container = g_build_filename(CONTAINER_LIBRARY_FOLDER, name, NULL);
	void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	struct functions *call = &nvml->call;

	if (!library && !access(in_container, F_OK))
		library = dlopen(in_container, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return fail(nvml, "NVML, which comes with the NVIDIA driver, did not load",
			    dlerror());
	*call = (struct functions){
		.init = dlsym(library, "nvmlInit_v2"),
		.shutdown = dlsym(library, "nvmlShutdown"),
		.error_string = dlsym(library, "nvmlErrorString"),
		.count = dlsym(library, "nvmlDeviceGetCount_v2"),
		.handle = dlsym(library, "nvmlDeviceGetHandleByIndex_v2"),
		.uuid = dlsym(library, "nvmlDeviceGetUUID"),
		.model = dlsym(library, "nvmlDeviceGetName"),
		.minor = dlsym(library, "nvmlDeviceGetMinorNumber"),
		.memory = dlsym(library, "nvmlDeviceGetMemoryInfo"),
		.memory_v2 = dlsym(library, "nvmlDeviceGetMemoryInfo_v2"),
		.mig_mode = dlsym(library, "nvmlDeviceGetMigMode"),
		.mig_count = dlsym(library, "nvmlDeviceGetMaxMigDeviceCount"),
		.mig_handle = dlsym(library, "nvmlDeviceGetMigDeviceHandleByIndex"),
		.compute = find_lister(library, "nvmlDeviceGetComputeRunningProcesses"),
		.mps = find_lister(library, "nvmlDeviceGetMPSComputeRunningProcesses"),
	};
	if (!call->init || !call->shutdown || !call->error_string || !call->count ||
	    !call->handle || !call->uuid || !call->minor || !call->memory || !call->compute.list)
		return fail(nvml, "NVML lacks required functions", name);
	int status = call->init();

	return !status || fail(nvml, "NVML did not start", call->error_string(status));
}

struct nvml *nvml_open(const char *library)
{
	struct nvml *nvml = g_new0(struct nvml, 1);

	nvml->survey = gpu_survey_new();
	nvml->handles = g_ptr_array_new();
	nvml->ready = load(nvml, library);
	return nvml;
}

/* The library stays loaded: it may have started threads. */
void nvml_close(struct nvml *nvml)
{
	if (!nvml)
		return;
	if (nvml->ready)
		nvml->call.shutdown();
	gpu_survey_clear(&nvml->survey);
	g_ptr_array_unref(nvml->handles);
	g_free(nvml);
}

static void add_unit(struct nvml *nvml, struct gpu_unit unit, void *handle)
{
	const struct functions *call = &nvml->call;

	if (!handle || call->uuid(handle, unit.uuid, sizeof(unit.uuid) - 1))
		unit.uuid[0] = '\0';
	if (!handle || !call->model || call->model(handle, unit.model, sizeof(unit.model) - 1))
		unit.model[0] = '\0';
	g_array_append_val(nvml->survey.units, unit);
	g_ptr_array_add(nvml->handles, handle);
}

static bool is_split(const struct functions *call, void *device)
{
	unsigned current = 0, pending = 0;

	return call->mig_mode && call->mig_count && call->mig_handle &&
	       !call->mig_mode(device, &current, &pending) && current;
}

static void scan_device(struct nvml *nvml, unsigned index)
{
	const struct functions *call = &nvml->call;
	struct gpu_unit unit = {.device = index, .minor = UNKNOWN};
	unsigned minor = 0, slots = 0;
	void *handle, *instance_handle;

	if (call->handle(index, &handle))
		handle = NULL;
	if (handle && !call->minor(handle, &minor))
		unit.minor = minor;
	unit.is_split = handle && is_split(call, handle);
	add_unit(nvml, unit, handle);
	if (!unit.is_split || call->mig_count(handle, &slots))
		return;
	for (unsigned slot = 0; slot < MIN(slots, MAX_UNITS); slot++) {
		struct gpu_unit instance = {.device = index, .minor = unit.minor};

		instance.is_instance = true;
		if (!call->mig_handle(handle, slot, &instance_handle))
			add_unit(nvml, instance, instance_handle);
	}
}

/* Lists the devices again, since MIG instances can be created and destroyed at any time. */
static void scan_devices(struct nvml *nvml)
{
	unsigned count = 0;

	g_array_set_size(nvml->survey.units, 0);
	g_ptr_array_set_size(nvml->handles, 0);
	if (nvml->call.count(&count))
		return;
	for (unsigned index = 0; index < MIN(count, MAX_UNITS); index++)
		scan_device(nvml, index);
}

/*
 * Returns the size of one record. Some 535 drivers widened the record without renaming the
 * function, so the size is inferred from how many bytes the driver wrote.
 */
static size_t measure_record(const GByteArray *records, unsigned count, size_t declared_bytes)
{
	size_t written = records->len;

	while (written && records->data[written - 1] == UNWRITTEN)
		written--;
	if (written > count * declared_bytes && written <= count * (size_t)WIDE_RECORD_BYTES)
		return WIDE_RECORD_BYTES;
	return declared_bytes;
}

static int fetch_records(const struct lister *lister, void *device, GByteArray *records,
			 unsigned *count)
{
	int status = STATUS_INSUFFICIENT_SIZE;

	for (unsigned capacity = 64; status == STATUS_INSUFFICIENT_SIZE && capacity <= MAX_RECORDS;
	     capacity *= 4) {
		g_byte_array_set_size(records, capacity * WIDE_RECORD_BYTES);
		memset(records->data, UNWRITTEN, records->len);
		*count = capacity;
		status = lister->list(device, count, records->data);
		*count = MIN(*count, capacity);
	}
	return status;
}

static int list_uses(struct nvml *nvml, u32 unit, bool through_mps)
{
	const struct lister *lister = through_mps ? &nvml->call.mps : &nvml->call.compute;
	void *device = nvml->handles->pdata[unit];
	g_autoptr(GByteArray) records = g_byte_array_new();
	unsigned count = 0;
	int status = fetch_records(lister, device, records, &count);

	if (status)
		return status;
	size_t record_bytes = measure_record(records, count, lister->record_bytes);

	for (unsigned i = 0; i < count; i++) {
		struct reader record = reader_of(records->data + i * record_bytes, record_bytes);
		struct gpu_use use = {.unit = unit, .through_mps = through_mps};

		use.pid = (pid_t)(u32)reader_uint(&record, 8); /* 4 bytes of pid, 4 of padding */
		use.bytes = (s64)reader_uint(&record, 8);
		if (use.bytes < 0)
			use.bytes = UNKNOWN;
		g_array_append_val(nvml->survey.uses, use);
	}
	return 0;
}

static void read_memory(const struct functions *call, void *handle, struct gpu_unit *unit)
{
	struct memory_v2 memory = {.version = MEMORY_V2_VERSION};
	u64 first[3] = {0};

	if (!call->memory_v2 || call->memory_v2(handle, &memory)) {
		int status = call->memory(handle, first);

		unit->shares_host_memory = status == STATUS_NOT_SUPPORTED && !unit->is_instance;
		if (status)
			return;
		memory = (struct memory_v2){.total_bytes = first[0], .used_bytes = first[2]};
	}
	if ((s64)memory.total_bytes <= 0 || memory.used_bytes > memory.total_bytes)
		return;
	unit->total_bytes = (s64)memory.total_bytes;
	unit->used_bytes = (s64)memory.used_bytes;
	unit->reserved_bytes =
		(s64)MIN(memory.reserved_bytes, memory.total_bytes - memory.used_bytes);
}

static void read_unit(struct nvml *nvml, u32 index)
{
	struct gpu_unit *unit = &g_array_index(nvml->survey.units, struct gpu_unit, index);

	unit->total_bytes = unit->used_bytes = UNKNOWN;
	if (!nvml->handles->pdata[index] || unit->is_split)
		return;
	read_memory(&nvml->call, nvml->handles->pdata[index], unit);
	int status = list_uses(nvml, index, false);

	if (status)
		fail(nvml, "NVML did not list the processes of a GPU",
		     nvml->call.error_string(status));
	/* Listing MPS clients fails on GPUs without MPS, so its error is ignored. */
	if (nvml->call.mps.list)
		list_uses(nvml, index, true);
}

const struct gpu_survey *nvml_read(struct nvml *nvml, bool rescans)
{
	if (!nvml->ready)
		return &nvml->survey;
	if (rescans || monotonic_ns() >= nvml->next_scan_ns) {
		scan_devices(nvml);
		nvml->next_scan_ns = monotonic_ns() + RESCAN_NS;
	}
	nvml->survey.problem[0] = '\0';
	g_array_set_size(nvml->survey.uses, 0);
	for (u32 i = 0; i < nvml->survey.units->len; i++)
		read_unit(nvml, i);
	return &nvml->survey;
}
