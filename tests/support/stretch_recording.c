/*
 * stretch_recording FILE COUNT [MACHINE] > LONG: plays a real recording back and forth until there
 * are COUNT reports, 5 seconds apart, with their samples. It measures what a night of the same rows
 * and churn would take. With MACHINE, its ranks become those of that machine in a larger job.
 */
#include <stdio.h>
#include <stdlib.h>

#include "model/ranks.h"
#include "record/recorder.h"
#include "record/recording.h"

#define REPORT_MS 5000

static void keep_sample(struct snapshot *sample, void *samples)
{
	g_ptr_array_add(samples, snapshot_ref(sample));
}

/* The one of `all` that plays at this step, stamped with this time. */
static struct snapshot *playing(GPtrArray *all, s64 step, s64 start_ms, s64 elapsed_ms)
{
	s64 period = MAX(2 * all->len - 2, 1);
	struct snapshot *snapshot = all->pdata[MIN(step % period, period - step % period)];

	snapshot->elapsed_s = (double)elapsed_ms / 1000;
	snapshot->unix_time_ms = start_ms + elapsed_ms;
	return snapshot;
}

static void move_to_machine(struct snapshot *report, s32 machine)
{
	s32 first_rank = 0;

	report->host = snapshot_printf(report, "node%d", machine);
	array_for_each(struct process, process, report->processes) {
		process->host = report->host;
		if (process->rank == UNKNOWN)
			continue;
		first_rank = machine * process->world_size;
		process->rank += first_rank;
		process->name = snapshot_printf(report, "rank %d", process->rank);
	}
	array_for_each(struct gpu, gpu, report->gpus)
		gpu->host = report->host;
	array_for_each(struct finding, finding, report->findings) {
		g_autoptr(GArray) ranks = rank_set_parse(finding->ranks);

		array_for_each(s32, rank, ranks)
			*rank += first_rank;
		g_autofree char *text = rank_set_format(ranks);

		finding->ranks = snapshot_string(report, ranks->len ? text : NULL);
		finding->host = report->host;
	}
}

int main(int argc, char **argv)
{
	struct catalog *catalog = catalog_open();
	struct recorder *recorder = recorder_open();
	g_autoptr(Recording) recording = NULL;
	g_autoptr(GPtrArray) reports =
		g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);
	g_autoptr(GPtrArray) samples =
		g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);
	g_autoptr(GString) bytes = g_string_new(NULL);

	if (argc < 3 || recording_open(argv[1], catalog, &recording))
		return 2;
	recording_follow_samples(recording, (struct sample_sink){keep_sample, samples});
	for (u32 i = 0; i < recording_stamps(recording)->len; i++) {
		struct snapshot *snapshot = recording_read(recording, i);

		if (!snapshot)
			return 1;
		if (argc > 3)
			move_to_machine(snapshot, (s32)strtol(argv[3], NULL, 10));
		g_ptr_array_add(reports, snapshot);
	}

	s64 start_ms = g_array_index(recording_stamps(recording), struct stamp, 0).unix_time_ms;
	s64 count = strtol(argv[2], NULL, 10);
	s64 per_report = (samples->len + reports->len - 1) / reports->len;

	for (s64 i = 0; i < count; i++) {
		g_string_truncate(bytes, 0);
		for (s64 n = i * per_report; n < (i + 1) * per_report; n++)
			if (recorder_add_sample(
				    recorder,
				    playing(samples, n, start_ms, REPORT_MS * (n + 1) / per_report),
				    bytes))
				return 1;
		if (recorder_add(recorder, playing(reports, i, start_ms, REPORT_MS * (i + 1)),
				 bytes) ||
		    fwrite(bytes->str, bytes->len, 1, stdout) != 1)
			return 1;
	}
	recorder_close(recorder);
	catalog_close(catalog);
	return 0;
}
