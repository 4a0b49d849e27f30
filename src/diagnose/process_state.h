/* The state that the diagnosis keeps for one process, which the code calls a *subject*. */
#pragma once

#include "diagnose/census_history.h"
#include "diagnose/gpu_baseline.h"
#include "diagnose/standby_state.h"
#include "model/frameworks.h"
#include "model/snapshot.h"

/* The history of one process on one GPU, from the framework's and the driver's own counters. */
struct device_state {
	struct gpu_account account; /* as last seen, without its `allocator` */
	enum framework framework;
	struct device_floor tensors, driver;
	struct trend spare; /* the unused part of the framework's cache at each step's peak */
	struct history nvml, managed;
};

/* Pages that a process and its forked children (its *family*) have copied on write. */
struct copiers {
	struct history copied;
	s64 lowest_resident_bytes;
	s64 stale_bytes; /* what the parent copied for children that have since exited */
	u32 children;
	bool has_forked;
	/* The next five members are summed again for each snapshot. */
	s64 resident_bytes, copied_bytes, largest_bytes;
	u32 copiers;
	const struct group *largest; /* the copied pages of the process that has `largest_bytes` */
	/*
	 * Workers are short-lived, so the next three members are kept from the last snapshot that
	 * had many copied pages.
	 */
	const struct stack *stack;
	pid_t pid;
	u32 workers;
};

/* The bytes held by stacks that are importing, loading or compiling. */
struct phase_sums {
	/*
	 * Summed again for each snapshot. `named_bytes` is all memory that has a stack, and
	 * `starting_bytes` is start-up other than imports.
	 */
	s64 named_bytes, importing_bytes, starting_bytes, compiling_bytes;
	struct history named, compiling; /* the histories of `named_bytes` and `compiling_bytes` */
	s64 most_importing_bytes, most_starting_bytes, code_bytes;
	u32 module_count;
	double imported_s; /* when `module_count` last rose */
	double start_up_s; /* when it last gained memory by starting up; or 0 */
	/* The main loop runs inside an import, so an import on a stack does not mean start-up. */
	bool runs_in_import;
};

/* The children of a process. */
struct sibling_group {
	s64 bytes; /* their resident memory, with that of their own children */
	struct history resident;
	struct trend count;
};

struct subject {
	struct process process; /* as last seen; its strings belong to that snapshot */
	u64 sample;
	double first_seen_s;
	struct group *groups; /* a list, in which each group comes before its parent */
	struct group *judged; /* the same list without the many stacks that have no history */
	GArray *devices;      /* struct device_state */
	struct trend resident;
	struct trend unshared; /* RSS minus file pages; a fork does not change it */
	struct history mapped;
	/*
	 * Resident memory when tracking of each layer began. New blocks can replace at most this
	 * much older memory.
	 */
	s64 older_bytes[LAYER_COUNT];
	struct copiers family;
	struct sibling_group sibling_group;
	struct history threads;
	struct history descriptor_count, descriptors[DESCRIPTOR_KIND_COUNT];
	struct phase_sums phases;
	struct census_history census_history;
	struct standby_state standby_state;
	GPtrArray *named; /* references to the stacks of its last findings of growth */
	double rose_s;    /* when it last showed an early sign of growth; or 0 */
	double judged_s;  /* since when it has had a verdict of growth; or 0 */
	double last_judged_s;
	bool has_shown_no_cause; /* since `judged_s`, growth with no cause has been shown */
};

struct subject *subject_new(double now_s);
/* Frees the state of a process. The caller must free `subject->groups` first. */
void subject_free(struct subject *subject);
/*
 * Clears the history of a process's GPU driver memory. Call it when tracking of the GPU layer has
 * restarted: its totals fell, but nothing was freed.
 */
void subject_forget_driver(struct subject *subject);
/* For how long its process has run; infinity if that is not known. */
double subject_age_s(const struct subject *subject, double now_s);
/*
 * The factor by which a line's bytes are weighted. A line that the last findings named weighs more,
 * so that findings do not switch between similar lines.
 */
double subject_line_weight(const struct subject *subject, const struct stack *stack);
/* The change of its resident memory since `from_s`, in bytes per second. */
double subject_resident_rate(const struct subject *subject, double from_s);
/* The state of the process on one GPU; NULL if it has none there. */
struct device_state *subject_device(const struct subject *subject, s32 device);
