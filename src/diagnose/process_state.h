/* A *subject* is what the diagnosis remembers of one process. */
#pragma once

#include "diagnose/census_history.h"
#include "diagnose/device_floor.h"
#include "diagnose/standby_state.h"
#include "model/frameworks.h"
#include "model/snapshot.h"

/* One process on one GPU, by the framework's and the driver's own counts. */
struct device_state {
	struct gpu_account account; /* as last seen, without its `allocator` */
	enum framework framework;
	struct device_floor tensors, driver;
	struct trend spare; /* what the framework's cache had left at each peak */
	struct history nvml, managed;
};

/* Pages that a process and its forked children have copied from each other. */
struct copiers {
	struct history copied;
	s64 lowest_resident_bytes;
	s64 stale_bytes; /* the parent's copies from children that have gone */
	u32 children;
	bool has_forked;
	/* Summed afresh for each sample. */
	s64 resident_bytes, copied_bytes, largest_bytes;
	u32 copiers;
	double bytes_per_s;
	/* Kept from the last sample with many copies, as workers come and go. */
	const struct stack *stack;
	pid_t pid;
	u32 workers;
};

/* What the stacks that have a phase hold. */
struct phase_sums {
	/* These four are summed afresh for each sample. `starting` is the rest of start-up. */
	s64 named_bytes, importing_bytes, starting_bytes, compiling_bytes;
	struct history named, compiling; /* `named` is all that has a stack */
	s64 most_importing_bytes, most_starting_bytes, code_bytes;
	u32 module_count;
	double imported_s;   /* when `module_count` last rose */
	double start_up_s;   /* when it last gained memory by starting up; or 0 */
	bool runs_in_import; /* its main loop does, so an import on a stack says nothing */
};

/* The children of a process. */
struct sibling_group {
	s64 bytes; /* summed afresh for each sample, with their own children */
	struct trend resident;
	struct history count;
};

struct subject {
	struct process process; /* as last seen; its strings last as long as that sample */
	u64 sample;
	double first_seen_s;
	struct group *groups; /* a list, in which each comes before its parent */
	struct group *judged; /* the same, less the many stacks that have no history */
	GArray *devices;      /* struct device_state */
	struct trend resident;
	struct trend unshared; /* RSS less file pages, which a fork does not move */
	struct history mapped;
	s64 older_bytes[LAYER_COUNT]; /* resident when the layer began: the most that can turn over
				       */
	struct copiers family;
	struct sibling_group sibling_group;
	struct history threads;
	struct phase_sums phases;
	struct census_history census_history;
	struct standby_state standby_state;
	GPtrArray *named; /* the stacks of its last findings of growth, which it holds */
	double rose_s;    /* when it last showed an early sign of growth; or 0 */
	double judged_s;  /* since when it has had a verdict of growth; or 0 */
	double last_judged_s;
};

struct subject *subject_new(double now_s);
/* Its groups must be gone. */
void subject_free(struct subject *subject);
/* For when the GPU layer has started afresh: its totals fell, but nothing was freed. */
void subject_forget_driver(struct subject *subject);
/* For how long its process has run; infinity if that is not known. */
double subject_age_s(const struct subject *subject, double now_s);
/* What a line's bytes count for. One that was named last time is named again unless it is outdone.
 */
double subject_line_weight(const struct subject *subject, const struct stack *stack);
/* How fast its resident memory has moved since then. */
double subject_resident_rate(const struct subject *subject, double from_s);
/* NULL if absent. */
struct device_state *subject_device(const struct subject *subject, s32 device);
