/*
 * Polls the GPU caching allocators of live processes. A struct allocator_reader reads one allocator
 * of one device. One thread polls them all, often enough to see the lowest usage (the trough) and
 * the peak of each step. Nothing here stops the process or uses a probe.
 */
#pragma once

#include "model/step_timing.h"
#include "runtime/accumulating_block_sizes.h"
#include "runtime/bfc/allocator.h"
#include "runtime/torch/allocator.h"

struct allocator_poller;
struct allocator_reader;

/* The polling thread starts when the first struct allocator_reader is opened. */
struct allocator_poller *allocator_poller_open(void);
/* Call this after every struct allocator_reader has been closed. */
void allocator_poller_close(struct allocator_poller *allocator_poller);

/* These two return NULL if the allocator's counters cannot be read just now. */
struct allocator_reader *allocator_reader_open_torch(struct allocator_poller *allocator_poller,
						     pid_t pid, const struct torch_device *device);
struct allocator_reader *allocator_reader_open_bfc(struct allocator_poller *allocator_poller,
						   pid_t pid,
						   const struct bfc_allocator *allocator);
void allocator_reader_close(struct allocator_reader *allocator_reader);

struct allocator_reading {
	struct cache_counters counters; /* the latest consistent reading */
	struct step_timing_summary step_timing;
	struct pile pile; /* the growing block sizes; all zeros unless memory grows between steps */
	/*
	 * `listing` is the latest list of the allocator's blocks that agreed with the counters, or
	 * NULL. `exact_listing` is the latest that agreed to the byte, and so has segments. Both
	 * are valid until the next reading.
	 */
	const struct cache_listing *listing, *exact_listing;
	/* The counters just after the latest failed allocation since the last call, and when. */
	struct cache_counters failed;
	u64 failed_ns;      /* 0 if there was none */
	bool is_unlistable; /* the allocator is idle, yet its blocks disagree with its counters */
};

/* Returns what polling has seen since the last call. Only one thread may call it. */
struct allocator_reading allocator_reader_read(struct allocator_reader *allocator_reader);
