/*
 * A *gauge* reads one allocator of one device in a live process. A *meter* is the thread that reads
 * all gauges, often enough to see each step's trough and peak. Nothing here stops the process, and
 * it runs no probe.
 */
#pragma once

#include "model/step_timing.h"
#include "runtime/bfc/allocator.h"
#include "runtime/growing_sizes.h"
#include "runtime/torch/allocator.h"

struct allocator_poller;
struct allocator_reader;

/* The thread starts with the first gauge. */
struct allocator_poller *allocator_poller_open(void);
/* After every gauge has been closed. */
void allocator_poller_close(struct allocator_poller *allocator_poller);

/* NULL if the counters cannot be read just now. */
struct allocator_reader *allocator_reader_open_torch(struct allocator_poller *allocator_poller,
						     pid_t pid, const struct torch_device *device);
struct allocator_reader *allocator_reader_open_bfc(struct allocator_poller *allocator_poller,
						   pid_t pid,
						   const struct bfc_allocator *allocator);
void allocator_reader_close(struct allocator_reader *allocator_reader);

struct allocator_reading {
	struct cache_counters counters; /* the latest that added up */
	struct step_timing_summary step_timing;
	struct pile pile; /* all zeros while the floor is level */
	/*
	 * The latest that added up, or NULL. The second is the latest that did so to the byte, and
	 * so has segments. Both last until the next reading.
	 */
	const struct cache_listing *listing, *exact_listing;
	/* The counters just after the latest failure since the last call, and their time. */
	struct cache_counters failed;
	u64 failed_ns;      /* 0 if there was none */
	bool is_unlistable; /* the allocator stands still, and yet its blocks do not add up */
};

/* What the gauge has seen since the last call. Only one thread may make it. */
struct allocator_reading allocator_reader_read(struct allocator_reader *allocator_reader);
