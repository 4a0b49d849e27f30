/* A ledger, and a few one-frame traces to hold memory in it. */
#pragma once

#include "symbol/captured_stacks.h"
#include "tracker/allocations.h"

enum {
	LINES = 7
};

typedef struct traced {
	struct catalog *catalog;
	struct traces *traces;
	struct trace *lines[LINES];
	struct allocations *allocations;
	struct process process;
} Traced;

static inline struct traced traced_open(void)
{
	struct traced fixture = {.catalog = catalog_open(), .allocations = allocations_open(1)};

	fixture.traces = traces_open(fixture.catalog);
	for (u32 i = 0; i < LINES; i++) {
		struct frame frame = {.function = "work", .file = "job.c", .line = i + 1};
		struct site *site =
			traces_frame_site(fixture.traces, catalog_frame(fixture.catalog, &frame));

		fixture.lines[i] = traces_intern(fixture.traces, &site, 1, false);
		trace_stack(fixture.lines[i]);
	}
	return fixture;
}

static inline void traced_close(struct traced *fixture)
{
	allocations_close(fixture->allocations);
	traces_close(fixture->traces);
	catalog_close(fixture->catalog);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Traced, traced_close)

static inline struct snapshot *traced_sample(struct traced *fixture,
					     const struct allocations_query *query)
{
	struct snapshot *snapshot = snapshot_new();

	allocations_describe(fixture->allocations, query, &fixture->process, snapshot);
	allocations_restart_floors(fixture->allocations);
	return snapshot;
}

static inline u32 line_of(const struct row *row)
{
	return row->stack->lead->line - 1;
}
