/*
 * slim-recording FILE > SMALL: keeps what --rejudge needs of a recording, for the scoreboard. Each
 * stack is cut down to the frames that a verdict can turn on, and rows that are then alike are
 * summed. Paths lose the folders that belong to the machine.
 */
#include <stdio.h>

#include "diagnose/start_up_phases.h"
#include "model/filter_and_sort.h"
#include "model/frameworks.h"
#include "record/recorder.h"
#include "record/recording.h"

struct slimmer {
	struct catalog *catalog;
	struct recorder *recorder;
	GHashTable *stacks; /* the slim one, by the whole one */
	GString *bytes;
	struct snapshot *sample; /* the last one */
	int error;
};

static const char *plain_path(struct catalog *catalog, const char *path)
{
	if (!path || path[0] != '/')
		return path;
	const char *installed = strstr(path, "/lib/python3");
	g_autofree char *name = g_path_get_basename(path);
	g_autofree char *plain =
		installed ? g_strconcat("/env", installed, NULL) : g_strconcat("/job/", name, NULL);

	return catalog_string(catalog, plain);
}

/* A bit for Python, and one for each framework. The innermost frame of each is kept. */
static u32 frame_marks(const struct frame *frame)
{
	u32 marks = frame->kind == FRAME_PYTHON;

	for (int i = FRAMEWORK_NONE + 1; i < FRAMEWORK_COUNT; i++)
		marks |= frame_has_mark(frame, frameworks[i].code_marks) << i;
	return marks;
}

static const struct stack *slim_stack(struct slimmer *slimmer, const struct stack *whole)
{
	const struct stack *slim = whole ? g_hash_table_lookup(slimmer->stacks, whole) : NULL;
	g_autoptr(GPtrArray) frames = g_ptr_array_new();
	const struct frame *telling = NULL;
	u32 seen = 0;

	if (slim || !whole)
		return slim;
	/* An import's own lines are many, and all mean the same. */
	if (stack_phase(whole, &telling) != PHASE_NONE)
		seen = UINT32_MAX;
	for (u32 i = 0; i < whole->depth; i++) {
		struct frame frame = *whole->frames[i];
		bool is_named = whole->frames[i] == whole->lead || whole->frames[i] == telling;

		if (!is_named && !(frame_marks(&frame) & ~seen))
			continue;
		seen |= frame_marks(&frame);
		frame.file = plain_path(slimmer->catalog, frame.file);
		if (!is_named && frame.kind == FRAME_NATIVE)
			frame = (struct frame){.origin = ORIGIN_LIBRARY, .module = frame.module};
		g_ptr_array_add(frames, (void *)catalog_frame(slimmer->catalog, &frame));
	}
	slim = catalog_stack(slimmer->catalog, (const void *)frames->pdata, frames->len, false);
	g_hash_table_insert(slimmer->stacks, (void *)whole, (void *)slim);
	return slim;
}

static int by_key(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return COMPARE(a->pid, b->pid) ?: COMPARE(a->stack->serial, b->stack->serial) ?: COMPARE(a->layer, b->layer)
		?: COMPARE(a->kind, b->kind) ?: COMPARE(a->device, b->device) ?: COMPARE(a->windowed, b->windowed);
}

static void slim_rows(struct slimmer *slimmer, GArray *rows)
{
	u32 count = 0;

	array_for_each(struct row, row, rows)
		row->stack = slim_stack(slimmer, row->stack);
	g_array_sort(rows, by_key);
	array_for_each(const struct row, row, rows) {
		if (count && by_key(&g_array_index(rows, struct row, count - 1), row) == 0)
			view_merge_row(&g_array_index(rows, struct row, count - 1), row);
		else
			g_array_index(rows, struct row, count++) = *row;
	}
	g_array_set_size(rows, count);
}

static void slim_names(struct slimmer *slimmer, struct snapshot *snapshot)
{
	array_for_each(struct process, process, snapshot->processes)
		process->cgroup = "/job";
	array_for_each(struct cgroup, cgroup, snapshot->cgroups) {
		cgroup->path = "/job";
		cgroup->name = NULL;
	}
	array_for_each(struct holder, holder, snapshot->holders) {
		holder->kept_at.file = plain_path(slimmer->catalog, holder->kept_at.file);
		holder->cleared_at.file = plain_path(slimmer->catalog, holder->cleared_at.file);
	}
	array_for_each(struct sighting, sighting, snapshot->sightings)
		sighting->stack = slim_stack(slimmer, sighting->stack);
	array_for_each(struct owner_line, line, snapshot->owner_lines)
		line->stack = slim_stack(slimmer, line->stack);
	g_array_set_size(snapshot->owners, 0);
}

static void take_sample(struct snapshot *sample, void *context)
{
	struct slimmer *slimmer = context;

	slim_rows(slimmer, sample->rows);
	slim_names(slimmer, sample);
	slimmer->error |= recorder_add_sample(slimmer->recorder, sample, slimmer->bytes);
	snapshot_unref(slimmer->sample);
	slimmer->sample = snapshot_ref(sample);
}

/* A report is kept only as a moment at which to give the verdict, and the totals to check it by. */
static void take_report(struct slimmer *slimmer, const struct snapshot *whole)
{
	g_autoptr(Snapshot) report = snapshot_new();

	report->unix_time_ms = whole->unix_time_ms;
	report->elapsed_s = whole->elapsed_s;
	report->layers = whole->layers;
	if (slimmer->sample) {
		const GArray *processes = slimmer->sample->processes;
		const GArray *accounts = slimmer->sample->gpu_accounts;

		g_array_append_vals(report->processes, processes->data, processes->len);
		g_array_append_vals(report->gpu_accounts, accounts->data, accounts->len);
	}
	slimmer->error |= recorder_add(slimmer->recorder, report, slimmer->bytes);
}

int main(int argc, char **argv)
{
	struct slimmer slimmer = {catalog_open(),
				  recorder_open(),
				  g_hash_table_new(NULL, NULL),
				  g_string_new(NULL),
				  NULL,
				  0};
	g_autoptr(Recording) recording = NULL;

	if (argc != 2 || recording_open(argv[1], slimmer.catalog, &recording))
		return 2;
	recording_follow_samples(recording, (struct sample_sink){take_sample, &slimmer});
	for (u32 i = 0; i < recording_stamps(recording)->len; i++) {
		g_autoptr(Snapshot) report = recording_read(recording, i);

		if (!report)
			return 1;
		take_report(&slimmer, report);
	}
	return slimmer.error || fwrite(slimmer.bytes->str, slimmer.bytes->len, 1, stdout) != 1;
}
