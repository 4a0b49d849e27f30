/* Judging the samples of a recording again. */
#include <unistd.h>

#include "cli/rediagnose_recording.h"
#include "diagnosis_fixture.h"
#include "record/recorder.h"

#define SAMPLES_PER_REPORT 10
#define REPORTS 12

static void leak_and_noise(struct stage *stage, double time_s)
{
	add_process(stage, PID, RATE * time_s);
	add_row(stage, LAYER_HEAP, MEMORY_PLAIN, 7, RATE * time_s);
	for (u32 line = 10; line < 40; line++)
		if (g_random_boolean())
			add_row(stage, LAYER_HEAP, MEMORY_PLAIN, line, g_random_int_range(1, MIB));
}

/* Its reports are stored unjudged, so a finding can only come from the samples. */
static GString *record_unjudged(struct stage *stage, GPtrArray *judged)
{
	struct recorder *recorder = recorder_open();
	GString *file = g_string_new(NULL);

	g_random_set_seed(1);
	for (u32 i = 1; i <= REPORTS * SAMPLES_PER_REPORT; i++) {
		snapshot_unref(stage->now);
		stage->now = snapshot_new();
		stage->now->elapsed_s = i / 2.0 + g_random_int_range(0, 100) / 1000.0;
		stage->now->layers = ALL_LAYERS;
		leak_and_noise(stage, stage->now->elapsed_s);
		assert_int_equal(recorder_add_sample(recorder, stage->now, file), 0);
		if (i % SAMPLES_PER_REPORT == 0) {
			assert_int_equal(recorder_add(recorder, stage->now, file), 0);
			g_ptr_array_add(judged, snapshot_ref(stage->now));
		}
		diagnosis_step(stage->diagnosis, stage->now);
	}
	recorder_close(recorder);
	return file;
}

static void findings_come_from_the_samples_alone(void **state)
{
	struct stage *stage = *state;
	g_autoptr(GPtrArray) live = g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_unref);
	g_autoptr(GString) bytes = record_unjudged(stage, live);
	g_autofree char *path = NULL;
	g_autoptr(Recording) recording = NULL;
	struct rejudge *rejudge;

	close(g_file_open_tmp(NULL, &path, NULL));
	assert_true(g_file_set_contents(path, bytes->str, (gssize)bytes->len, NULL));
	assert_int_equal(recording_open(path, stage->catalog, &recording), 0);
	unlink(path);
	assert_int_equal(rejudge_open(recording, path, &rejudge), 0);
	assert_count(stage, 1);
	/* Skipped reports must not skip their samples. */
	for (u32 i = 1; i < REPORTS; i += 2) {
		g_autoptr(Snapshot) report = recording_read(recording, i);
		const struct snapshot *wanted = live->pdata[i];

		assert_int_equal(report->findings->len, 0);
		rejudge_apply(rejudge, report);
		assert_int_equal(report->still_watching, wanted->still_watching);
		assert_int_equal(report->findings->len, wanted->findings->len);
		for (u32 n = 0; n < wanted->findings->len; n++) {
			const struct finding *finding =
				&g_array_index(report->findings, struct finding, n);

			assert_finding(finding, FINDING_LEAK, LAYER_HEAP, 7);
			assert_string_equal(
				finding->evidence,
				g_array_index(wanted->findings, struct finding, n).evidence);
		}
	}
	rejudge_close(rejudge);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(findings_come_from_the_samples_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
