/* The `doctor` command's checks of the machine's GPUs. */
#include "base/text.h"
#include "cli/doctor.h"
#include "target/gpu_monitor.h"
#include "target/nvml.h"
#include "target/read_text_file.h"

#define DRIVER_VERSION_PATH "/proc/driver/nvidia/version"

/* The text around the version number differs between NVIDIA's open and proprietary modules. */
static bool check_driver(struct checkup *checkup)
{
	g_autofree char *text = textfile_read(DRIVER_VERSION_PATH, NULL);
	g_auto(GStrv) words = g_strsplit_set(text ? text : "", " \n", 0);

	for (char **word = words; *word; word++) {
		if (g_ascii_isdigit(**word) && strchr(*word, '.')) {
			checkup_line(checkup, HEALTH_OK, "NVIDIA driver", "%s", *word);
			return true;
		}
	}
	checkup_line(checkup, HEALTH_ABSENT, "NVIDIA driver", "none is loaded");
	return false;
}

static void describe_unit(struct checkup *checkup, const struct gpu_unit *unit)
{
	g_autofree char *subject = g_strdup_printf("GPU %d", unit->device);

	if (unit->total_bytes == UNKNOWN || unit->used_bytes == UNKNOWN)
		checkup_line(checkup, HEALTH_OK, subject, "its memory is not reported%s",
			     unit->is_split ? ", as MIG splits it" : "");
	else
		checkup_line(checkup, HEALTH_OK, subject, "%s of %s used%s",
			     format_size(unit->used_bytes).text,
			     format_size(unit->total_bytes).text,
			     unit->is_instance ? " in a MIG instance" : "");
}

void doctor_check_gpus(struct checkup *checkup)
{
	bool has_driver = check_driver(checkup);
	struct gpu_monitor *monitor = gpu_monitor_open(GPU_PATIENCE_ONCE_NS);
	const struct gpu_survey *survey = gpu_monitor_read(monitor, true);

	if (!survey->problem[0]) {
		checkup_line(checkup, HEALTH_OK, "NVML", "gives totals by process and device");
	} else if (!survey->asked_ns) {
		checkup_line(checkup, HEALTH_LIMITED, "NVML", "%s", survey->problem);
		checkup_fix("see whether nvidia-smi works, and look for Xid errors in dmesg");
	} else if (has_driver || survey->units->len) {
		checkup_line(checkup, HEALTH_LIMITED, "NVML", "%s", survey->problem);
		checkup_fix("install the driver's own " NVML_LIBRARY
			    " and run with sudo; in a container, add --gpus all");
	} else {
		checkup_line(checkup, HEALTH_ABSENT, "NVML",
			     "not available, and needed only for GPU totals");
	}
	array_for_each(const struct gpu_unit, unit, survey->units)
		describe_unit(checkup, unit);
	gpu_monitor_close(monitor);
}
