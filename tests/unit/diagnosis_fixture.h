/* Plays made-up snapshots to a diagnosis: each scene says what a job holds at a given time. */
#pragma once

#include <math.h>

#include "diagnose/allocation_groups.h"
#include "diagnose/check_verdict.h"
#include "diagnose/diagnosis.h"
#include "model/field_tables.h"
#include "unit.h"

#define PID 100
#define BASE_BYTES (300 * MIB)
#define RATE (4.0 * MIB)

struct stage {
	struct catalog *catalog;
	struct diagnosis *diagnosis;
	struct snapshot *now;
	double time_s;
	u32 kinds_seen; /* a bit for each kind of finding in any report so far */
};

typedef void scene(struct stage *stage, double time_s);

static inline int stage_open(void **state)
{
	struct stage *stage = g_new0(struct stage, 1);

	stage->catalog = catalog_open();
	stage->diagnosis = diagnosis_open();
	*state = stage;
	return 0;
}

static inline int stage_close(void **state)
{
	struct stage *stage = *state;

	snapshot_unref(stage->now);
	diagnosis_close(stage->diagnosis);
	catalog_close(stage->catalog);
	g_free(stage);
	return 0;
}

static inline const struct stack *stack_at(struct stage *stage, u32 line, const char *function)
{
	struct frame native = {.origin = ORIGIN_LIBRARY, .function = function};
	struct frame python = {
		.kind = FRAME_PYTHON, .function = "step", .file = "/app/job.py", .line = line};
	const struct frame *frames[] = {catalog_frame(stage->catalog, &native),
					catalog_frame(stage->catalog, &python)};

	return catalog_stack(stage->catalog, frames, 2, false);
}

#define APPEND(array, item)                                                                        \
	(g_array_append_val(array, item), &g_array_index(array, typeof(item), (array)->len - 1))

static inline struct process *add_process(struct stage *stage, pid_t pid, double grown_bytes)
{
	struct process process = {
		.pid = pid,
		.parent_pid = pid == PID ? 1 : PID,
		.cgroup = "/job",
		.allocator = "glibc",
		.python = "3.11",
		.rss_bytes = BASE_BYTES + grown_bytes,
		.resident_bytes = BASE_BYTES + grown_bytes,
	};

	return APPEND(stage->now->processes, process);
}

/* A row of the process that was added last. */
static inline struct row *add_row(struct stage *stage, enum layer layer, enum memory_kind kind,
				  u32 line, double bytes)
{
	GArray *processes = stage->now->processes;
	struct row row = {
		.layer = layer,
		.kind = kind,
		.pid = g_array_index(processes, struct process, processes->len - 1).pid,
		.device = UNKNOWN,
		.stack = stack_at(stage, line, layer_names[layer]),
		.estimated = layer == LAYER_PAGES,
		.bytes = bytes,
		.floor_bytes = bytes,
		.peak_bytes = bytes,
	};

	return APPEND(stage->now->rows, row);
}

static inline void add_device_row(struct stage *stage, enum layer layer, u32 line,
				  const char *function, double bytes)
{
	struct row *row = add_row(stage, layer, MEMORY_PLAIN, line, bytes);

	row->stack = stack_at(stage, line, function);
	row->on_device = true;
	row->device = 0;
}

static inline struct gpu_account *add_gpu(struct stage *stage, double tensor_bytes,
					  double cached_bytes)
{
	struct gpu_account account;

	shape_reset(&gpu_account_shape, &account);
	account.pid = PID;
	account.device = 0;
	account.tensor_bytes = tensor_bytes;
	account.cached_bytes = cached_bytes;
	account.device_total_bytes = 8 * GIB;
	account.device_used_bytes = tensor_bytes + cached_bytes;
	return APPEND(stage->now->gpu_accounts, account);
}

static inline void add_cgroup(struct stage *stage, double grown_bytes)
{
	struct cgroup cgroup = {
		.path = "/job",
		.usage_bytes = GIB,
		.unreclaimable_bytes = BASE_BYTES + grown_bytes,
		.limit_bytes = GIB,
		.headroom_bytes = GIB - BASE_BYTES - grown_bytes,
	};

	g_array_append_val(stage->now->cgroups, cgroup);
}

static inline struct holder *add_holder(struct stage *stage, const char *name, double bytes_per_s,
					double time_s)
{
	struct holder holder;

	shape_reset(&holder_shape, &holder);
	holder.pid = PID;
	holder.name = name;
	holder.type = "list";
	holder.is_user = true;
	holder.growth_items_per_s = 10;
	holder.items = holder.gained_items = (s64)(10 * time_s);
	holder.growth_bytes_per_s = bytes_per_s;
	holder.retained_bytes = (s64)(bytes_per_s * time_s);
	holder.retained_device_bytes = 0;
	holder.device_growth_bytes_per_s = 0;
	holder.kept_at = (struct statement){"/app/job.py", "step", .line = 8};
	return APPEND(stage->now->holders, holder);
}

/* Goes on until `until_s`, and returns the findings then. */
static inline const struct finding *play(struct stage *stage, scene *fill, double until_s)
{
	while (stage->time_s <= until_s) {
		snapshot_unref(stage->now);
		stage->now = snapshot_new();
		stage->now->elapsed_s = stage->time_s;
		stage->now->layers = ALL_LAYERS;
		fill(stage, stage->time_s);
		diagnosis_step(stage->diagnosis, stage->now);
		array_for_each(const struct finding, finding, stage->now->findings)
			stage->kinds_seen |= 1U << finding->kind;
		stage->time_s += 0.5;
	}
	return (const struct finding *)stage->now->findings->data;
}

static inline enum gate_outcome gate_of(struct stage *stage, scene *fill, double until_s)
{
	struct gate *gate = gate_open(UNKNOWN, 0);

	while (stage->time_s <= until_s) {
		play(stage, fill, stage->time_s);
		gate_observe(gate, stage->now);
	}
	enum gate_outcome outcome = gate_decide(gate).outcome;

	gate_close(gate);
	return outcome;
}

#define assert_finding(finding, its_kind, its_layer, its_line)                                     \
	do {                                                                                       \
		assert_non_null(finding);                                                          \
		assert_int_equal((finding)->kind, its_kind);                                       \
		assert_int_equal((finding)->layer, its_layer);                                     \
		assert_int_equal((finding)->stack->lead->line, its_line);                          \
	} while (0)
#define assert_count(stage, count) assert_int_equal((stage)->now->findings->len, count)
#define assert_near(value, expected) assert_in_range(100.0 * (value) / (expected), 90, 110)
#define assert_says(text, words) assert_non_null(strstr(text, words))

#define STAGED(test) cmocka_unit_test_setup_teardown(test, stage_open, stage_close)
