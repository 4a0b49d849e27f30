/*
 * stretch_recording FILE COUNT > LONG: plays a real recording back and forth until there are COUNT
 * reports, 5 seconds apart. It measures what a night of the same rows and churn would take.
 */
#include <stdio.h>
#include <stdlib.h>

#include "record/recorder.h"
#include "record/recording.h"

int main(int argc, char **argv)
{
	struct catalog *catalog = catalog_open();
	struct recorder *recorder = recorder_open();
	g_autoptr(Recording) recording = NULL;
	g_autoptr(GPtrArray) reports =
		g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);
	g_autoptr(GString) bytes = g_string_new(NULL);

	if (argc != 3 || recording_open(argv[1], catalog, &recording))
		return 2;
	for (u32 i = 0; i < recording_stamps(recording)->len; i++) {
		struct snapshot *snapshot = recording_read(recording, i);

		if (!snapshot)
			return 1;
		g_ptr_array_add(reports, snapshot);
	}

	s64 start_ms = g_array_index(recording_stamps(recording), struct stamp, 0).unix_time_ms;
	s64 count = strtol(argv[2], NULL, 10), period = MAX(2 * reports->len - 2, 1);

	for (s64 i = 0; i < count; i++) {
		struct snapshot *snapshot = reports->pdata[MIN(i % period, period - i % period)];

		snapshot->elapsed_s = 5 * (double)(i + 1);
		snapshot->unix_time_ms = start_ms + 5000 * i;
		if (recorder_add(recorder, snapshot, g_string_truncate(bytes, 0)) ||
		    fwrite(bytes->str, bytes->len, 1, stdout) != 1)
			return 1;
	}
	recorder_close(recorder);
	catalog_close(catalog);
	return 0;
}
