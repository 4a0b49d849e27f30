/*
 * Sums the rows of each snapshot and keeps their history. A *group* is the sum for one stack, for
 * one line (all stacks that reports show under that line), or for a whole layer of one process (its
 * *total*). The larger groups have a *trend*: a history, and a verdict on whether it rises. The
 * *bar* is the minimum size at which a line gets a trend.
 */
#pragma once

#include "diagnose/process_state.h"
#include "diagnose/start_up_phases.h"

enum scope {
	SCOPE_STACK,
	SCOPE_LINE,
	SCOPE_TOTAL,
};

/* What growth of the memory would mean. Memory of different roles is never summed. */
enum role {
	ROLE_LIVE,
	ROLE_FREED,    /* pages in the allocator's free blocks */
	ROLE_COPIED,   /* pages copied on write */
	ROLE_BACKING,  /* what an allocator took from the system, to hand out in pieces */
	ROLE_SURVIVOR, /* live at the end of a brief tracing window; a later free is not seen */
	ROLE_FILE,
	ROLE_KERNEL, /* the kernel's own memory, which is in no RSS */
	/* Addresses that the GPU's driver reserves, with no host memory behind them. */
	ROLE_DEVICE_SPACE,
};

struct group_key {
	struct subject *subject;
	const void *site; /* the stack, or the line's frame_site(); NULL in a total */
	u32 line;
	s32 device;
	u8 scope, layer, role;
	u8 kind; /* set only for a stack */
	bool on_device;
};

struct group {
	struct group_key key;
	struct group *parent; /* for a stack, its line; for a line, its total */
	struct group *next, *next_judged;
	u32 members;
	const struct stack *stack; /* for a line or a total, the largest stack in it */
	enum memory_kind kind;     /* the kind of most of its bytes */
	s64 kind_lead_bytes;
	/* Whether the stack imports, loads or compiles, if struct phase_sums counts it. */
	enum phase phase;
	const struct stack *peak_stack;
	enum memory_kind peak_kind; /* of the member that has `peak_stack` */
	struct trend *trend;        /* NULL while the group is small */

	/* The number of the last snapshot that had this group; the sums below are from it. */
	u64 sample;
	double seen_s;
	bool estimated;
	s64 bytes, count, floor_bytes, peak_bytes, error_bytes;
	s64 largest_bytes, largest_peak_bytes; /* the most in any one stack of it */
	double surviving_bytes_per_s;          /* growth as estimated from brief tracing periods */

	s64 previous_bytes;
	s64 top_bytes, fall_bytes; /* the most that it has held, and its largest fall */
	double drift_bytes;        /* the sum of recent changes, with exponential decay */
	/* Since when the group has been growing along with the process's memory counter; else 0. */
	double leak_since_s;
	bool is_untouched;          /* it leaks, and resident memory rises far less */
	struct group *steepest;     /* for a line, its fastest leaking stack; or NULL */
	double leaking_bytes_per_s; /* for a line, the sum over its leaking stacks */
};

struct groups {
	GHashTable *subjects;   /* struct subject, the state of each process, by pid */
	struct subject *no_job; /* holds the kernel memory that belongs to no process; or NULL */
	GHashTable *by_key;
	/* The group of each row of the last snapshot; NULL for a row with no process. */
	GPtrArray *by_row;
	GPtrArray *in_order; /* the same groups, in the order in which they were counted */
	struct history committed;
	u64 sample;
	u32 layers;
	bool no_probes;
	double now_s, previous_s;
	double drift_s; /* the time over which `drift_bytes` built up, with the same decay */
	u32 trend_count;
	s64 bar_bytes; /* what a line must hold to be given a history */
	double bar_moved_s;
};

void groups_init(struct groups *groups);
void groups_clear(struct groups *groups);
void groups_observe(struct groups *groups, const struct snapshot *sample);

/* A new array with the state of each process (struct subject *), in order of pid. */
GPtrArray *groups_subjects(const struct groups *groups);
/* NULL if absent. */
struct subject *groups_subject(const struct groups *groups, pid_t pid);
/* The group that sums a process's host memory of one role in one layer; or NULL. */
struct group *subject_total(const struct groups *groups, struct subject *subject, enum layer layer,
			    enum role role);

/*
 * Whether the group is segments that a framework's cache took from the driver. Growth is looked for
 * in the tensors inside them instead.
 */
bool group_is_cache_segments(const struct group *group);
/* False for address space and a cache's segments, since the pages and tensors in them count. */
bool group_takes_memory(const struct groups *groups, const struct group *group);
double group_rate(const struct groups *groups, const struct group *group);
