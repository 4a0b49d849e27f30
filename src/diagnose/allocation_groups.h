/*
 * Sums the rows of each sample and keeps their history. A *group* is the sum for one stack, for one
 * line (all stacks whose lead frame is that line), or for a whole layer of one process (its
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

/* What a row's growth would mean. Rows of different roles are never summed. */
enum role {
	ROLE_LIVE,
	ROLE_FREED,    /* pages in the allocator's free blocks */
	ROLE_COPIED,   /* pages copied on write */
	ROLE_BACKING,  /* what an allocator took from the system, to hand out in pieces */
	ROLE_SURVIVOR, /* live at the end of a brief tracing window; a later free is not seen */
	ROLE_FILE,
	ROLE_KERNEL,       /* the kernel's own memory, which is in no RSS */
	ROLE_DEVICE_SPACE, /* addresses that the GPU's driver reserves, with no host memory behind
			      them */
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
	enum phase phase; /* set for a stack that counts towards `phase_sums` */
	const struct stack *peak_stack;
	struct trend *trend; /* NULL while the group is small */

	u64 sample; /* the last sample that had this group; the sums below are from it */
	double seen_s;
	bool estimated;
	s64 bytes, count, floor_bytes, peak_bytes, error_bytes;
	s64 largest_bytes, largest_peak_bytes; /* the most in any one stack of it */
	double surviving_bytes_per_s;          /* growth as estimated from sampling windows */

	s64 previous_bytes;
	s64 top_bytes, fall_bytes; /* the most that it has held, and has released */
	double drift_bytes;        /* the sum of recent changes, with exponential decay */
	/* Since when it has been rising along with the process's counter; else 0. */
	double leak_since_s;
	bool is_untouched;          /* it leaks, and resident memory rises far less */
	struct group *steepest;     /* for a line, its fastest leaking stack; or NULL */
	double leaking_bytes_per_s; /* for a line, the sum over its leaking stacks */
};

struct groups {
	GHashTable *subjects;   /* by pid */
	struct subject *no_job; /* has the kernel rows of no process, if there are any; or NULL */
	GHashTable *by_key;
	GPtrArray *by_row; /* the group of each row of the last sample; NULL if it has no process */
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
/* The host total of one role in one layer. */
struct group *subject_total(const struct groups *groups, struct subject *subject, enum layer layer,
			    enum role role);

/*
 * Whether the group is segments that a framework's cache took from the driver. The tensors inside
 * them are judged instead.
 */
bool group_is_cache_segments(const struct group *group);
double group_rate(const struct groups *groups, const struct group *group);
