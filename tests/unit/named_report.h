/* A small report in which every string that a target could choose is the same one. */
#pragma once

#include "output/output.h"

static inline const struct stack *named_stack(struct catalog *catalog, const char *name)
{
	struct frame native = {.function = name, .module = name, .origin = ORIGIN_LIBRARY};
	struct frame python = {
		.kind = FRAME_PYTHON, .function = name, .file = name, .source = name, .line = 7};
	const struct frame *frames[] = {catalog_frame(catalog, &native),
					catalog_frame(catalog, &python)};

	return catalog_stack(catalog, frames, G_N_ELEMENTS(frames), false);
}

/* Process 42 holds `bytes` on the heap, where it leaks, and twice that in pages. */
static inline struct snapshot *named_report(struct catalog *catalog, const char *raw, s64 bytes)
{
	struct snapshot *snapshot = snapshot_new();
	const char *name = snapshot_string(snapshot, raw);
	const struct stack *stack = named_stack(catalog, name);
	struct row rows[] = {
		{.layer = LAYER_HEAP, .pid = 42, .stack = stack, .bytes = bytes, .count = 1},
		{.layer = LAYER_PAGES, .pid = 42, .stack = stack, .bytes = 2 * bytes, .count = 1},
	};
	struct process process = {.pid = 42, .comm = name, .cgroup = name, .user = name};
	struct cgroup cgroup = {
		.path = name, .name = name, .limit_bytes = UNKNOWN, .seconds_to_limit = UNKNOWN};
	struct finding finding = {.pid = 42,
				  .device = UNKNOWN,
				  .cgroup = name,
				  .stack = stack,
				  .bytes = bytes,
				  .message = name};
	struct holder holder = {.pid = 42, .name = name, .type = name};

	snapshot->layers = ALL_LAYERS;
	g_array_append_vals(snapshot->rows, rows, G_N_ELEMENTS(rows));
	g_array_append_val(snapshot->processes, process);
	g_array_append_val(snapshot->cgroups, cgroup);
	g_array_append_val(snapshot->findings, finding);
	g_array_append_val(snapshot->holders, holder);
	snapshot_note(snapshot, "%s", name);
	return snapshot;
}

static inline GString *render(output_fn *output, const struct snapshot *snapshot, u32 layers)
{
	g_autoptr(GPtrArray) series = series_new();
	GString *out = g_string_new(NULL);

	series_add(series, snapshot);
	output(out, series, &(struct view_options){.layers = layers, .top = 1});
	return out;
}

static inline size_t occurrences(const char *text, const char *part)
{
	size_t count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}
