/* Made-up reports that use every part of the model, for tests of what reads or writes one. */
#pragma once

#include <sys/mman.h>

#include "output/output.h"

#define AWKWARD_NAME "</script>\"'\\\n\033[31m\xff\xfe\342\200\256分配"

static inline const struct stack *sample_stack(struct catalog *catalog, const char *function,
					       u32 line)
{
	g_autofree char *source = g_strdup_printf("kept.append(%s())", function);
	const struct frame drafts[] = {
		{.origin = ORIGIN_RUNTIME,
		 .function = "posix_memalign",
		 .module = "libc.so.6",
		 .offset = 0x99f00},
		{.origin = ORIGIN_LIBRARY,
		 .function = "c10::alloc_cpu(unsigned long)",
		 .module = "libc10.so",
		 .inlined = true},
		{.origin = ORIGIN_INTERPRETER,
		 .function = "_PyEval_EvalFrameDefault",
		 .module = "python3.11"},
		{.kind = FRAME_PYTHON,
		 .function = function,
		 .file = "/app/train.py",
		 .line = line,
		 .source = source},
		{.kind = FRAME_PYTHON,
		 .function = "<module>",
		 .file = "/app/train.py",
		 .line = 90,
		 .inferred = line == 13},
	};
	const struct frame *frames[G_N_ELEMENTS(drafts)];

	for (size_t i = 0; i < G_N_ELEMENTS(drafts); i++)
		frames[i] = catalog_frame(catalog, &drafts[i]);
	return catalog_stack(catalog, frames, G_N_ELEMENTS(frames), line == 13);
}

static inline struct row *add_row(struct snapshot *snapshot, enum layer layer, pid_t pid,
				  const struct stack *stack, s64 bytes)
{
	struct row row = {layer,          .pid = pid,     .device = UNKNOWN,
			  .stack = stack, .bytes = bytes, .count = 1};

	g_array_append_val(snapshot->rows, row);
	return &g_array_index(snapshot->rows, struct row, snapshot->rows->len - 1);
}

static inline void add_sample_rows(struct snapshot *snapshot, struct catalog *catalog, s64 step)
{
	struct row *row = add_row(snapshot, LAYER_HEAP, 812, sample_stack(catalog, "step", 20),
				  10 * MIB * step);

	row->count = row->peak_count = 40 * step;
	row->floor_bytes = row->bytes - MIB;
	row->peak_bytes = row->bytes + MIB;
	row->growth_bytes_per_s = 2 * MIB;
	row = add_row(snapshot, LAYER_HEAP, 812, sample_stack(catalog, "load", 7), 3 * MIB);
	row->count = 3;
	row->young_bytes = MIB;
	row->young_count = 1;
	add_row(snapshot, LAYER_HEAP, 813, sample_stack(catalog, AWKWARD_NAME, 9), MIB)->windowed =
		true;
	if (step % 2)
		add_row(snapshot, LAYER_HEAP, 813, sample_stack(catalog, "blink", 30 + step), KIB);
	row = add_row(snapshot, LAYER_PAGES, 812, sample_stack(catalog, "fill", 13),
		      9 * MIB * step);
	row->kind = MEMORY_HEAP;
	row->estimated = true;
	row->error_bytes = 700 * KIB;
	row = add_row(snapshot, LAYER_TENSOR, 812, sample_stack(catalog, "step", 21), 5 * GIB);
	row->on_device = true;
	row->device = 1;
	g_array_append_vals(snapshot->blocks,
			    &(struct block){snapshot->rows->len - 1, 0x7f0000000000, 5 * GIB,
					    4.5 * (double)step},
			    1);
}

static inline void add_sample_places(struct snapshot *snapshot, s64 step)
{
	const struct process processes[] = {
		{812, 1, 1, "python", "/jobs/a", "0123456789abcdef", "ada", "glibc", "3.11",
		 .mode = MODE_SAMPLED, .overhead_pct = 1.25, .rss_bytes = 900 * MIB,
		 .resident_bytes = 700 * MIB, .trimmable_bytes = UNKNOWN, .host_pid = 812,
		 .layers[LAYER_HEAP] = {MODE_SAMPLED, 2, 50 * MIB, 3.5, 40 * MIB}},
		{813, 812, 2, AWKWARD_NAME, "/jobs/b", .mode = MODE_WINDOWED, .attach_gap_s = 0.04,
		 .exited = true, .host_pid = 813},
	};
	const struct cgroup cgroups[] = {
		{"/jobs/a", "0123456789abcdef", "docker", "trainer", "ada", GIB + 10 * MIB * step,
		 GIB, 4 * GIB, 3 * GIB, 2 * MIB, 1536, .shmem_bytes = 20 * MIB},
		{"/jobs/b", .name = AWKWARD_NAME, .usage_bytes = MIB, .limit_bytes = UNKNOWN,
		 .seconds_to_limit = UNKNOWN},
	};
	const struct gpu_account gpu = {812,
					1,
					8 * GIB,
					5 * GIB,
					2 * GIB,
					0,
					GIB,
					UNKNOWN,
					true,
					80 * GIB,
					9 * GIB,
					.allocator = "pytorch",
					.tensor_floor_bytes = 4 * GIB,
					.step_s = 0.25,
					.piling_block_bytes = UNKNOWN};
	const struct gpu_segment segment = {812,     1, 0x7f0000000000, 20 * MIB, MIB * step,
					    2 * MIB, 3, true,           false};

	g_array_append_vals(snapshot->processes, processes, G_N_ELEMENTS(processes));
	g_array_append_vals(snapshot->cgroups, cgroups, G_N_ELEMENTS(cgroups));
	g_array_append_val(snapshot->gpu_accounts, gpu);
	g_array_append_val(snapshot->gpu_segments, segment);
}

static inline void add_sample_findings(struct snapshot *snapshot)
{
	const struct row *rows = (const void *)snapshot->rows->data;
	const struct finding findings[] = {
		{FINDING_LEAK, LAYER_HEAP, 812, UNKNOWN, "/jobs/a", rows[0].stack, rows[0].bytes,
		 2 * MIB, UNKNOWN, 15,
		 snapshot_printf(snapshot, "%lld MiB of heap blocks from train.py:20.",
				 rows[0].bytes / MIB),
		 "Its floor rose and did not come back down.", "Keep less of it.",
		 .top_row_count = 0},
		{FINDING_OOM_KILL, LAYER_PAGES, 0, UNKNOWN, .seconds_to_limit = UNKNOWN,
		 .message = AWKWARD_NAME, .top_row_count = 2, .top_rows = {rows[0], rows[2]}},
	};
	const struct holder holder = {812,
				      "__main__.kept",
				      "list",
				      "Tensor",
				      120,
				      37,
				      81 * MIB,
				      8.5,
				      0.998,
				      .retained_bytes = UNKNOWN,
				      .retained_device_bytes = UNKNOWN};

	g_array_append_vals(snapshot->findings, findings, G_N_ELEMENTS(findings));
	g_array_append_val(snapshot->holders, holder);
}

/* Report number `step`, from 1, of a job that leaks 10 MiB in each 5 seconds. */
static inline struct snapshot *sample_report(struct catalog *catalog, s64 step)
{
	struct snapshot *snapshot = snapshot_new();

	snapshot->unix_time_ms = (1798192800 + 5 * step) * 1000; /* from 2026-12-25T10:00:00Z */
	snapshot->elapsed_s = 5 * (double)step;
	snapshot->layers = ALL_LAYERS;
	snapshot->by_container = true;
	snapshot->still_watching = step < 3;
	snapshot->accuracy = (struct accuracy){MODE_WINDOWED, 1.25, 0.25, 2.5, 7, 1000, 3};
	snapshot->account = (struct account){true,
					     11 * MIB * step,
					     10 * MIB * step,
					     .unexplained_bytes = MIB * step,
					     .file_cache_bytes = -1,
					     .before_attach_bytes = 400 * MIB,
					     .committed_bytes = 2 * GIB};
	snapshot->machine.total_bytes = 64 * GIB;
	add_sample_rows(snapshot, catalog, step);
	add_sample_places(snapshot, step);
	if (!snapshot->still_watching)
		add_sample_findings(snapshot);
	snapshot_note(snapshot, "NVML is absent %s", AWKWARD_NAME);
	return snapshot;
}

static inline char *rendered(output_fn *output, const struct snapshot *snapshot,
			     struct view_options options)
{
	g_autoptr(GPtrArray) series = series_new();
	GString *out = g_string_new(NULL);

	options.layers = options.layers ?: ALL_LAYERS;
	series_add(series, snapshot);
	output(out, series, &options);
	return g_string_free(out, FALSE);
}

struct memory_file {
	int fd;
	char path[32];
};

static inline struct memory_file memory_file_of(const void *data, size_t size)
{
	struct memory_file file = {.fd = memfd_create("sample", 0)};

	g_assert_true(pwrite(file.fd, data, size, 0) == (ssize_t)size);
	g_snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	return file;
}
