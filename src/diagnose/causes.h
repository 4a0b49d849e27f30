/* A cause says why some memory is held. It is a finding before its text is written. */
#pragma once

#include "diagnose/allocation_groups.h"

struct cause {
	enum finding_kind kind;
	enum layer layer;
	enum memory_kind memory;
	struct subject *subject;
	pid_t pid;
	bool on_device;
	s32 device;
	const struct stack *stack; /* or NULL */

	s64 bytes;
	double bytes_per_s;          /* 0 unless it is still growing */
	double resident_bytes_per_s; /* the part of that rate that is resident on the host */
	/*
	 * For a leak on a GPU or in untouched address space: the resident memory that grows with
	 * it.
	 */
	double host_bytes_per_s;
	double since_s;      /* when it was first seen, levelled off or peaked */
	struct climb climb;  /* the evidence for growth */
	u32 other_processes; /* how many siblings have the same cause */
	bool spread;         /* it comes from many lines, and `stack` is the largest */
	/* The line was chosen because its blocks outlived brief tracing periods. */
	bool from_windows;
	bool is_first_touch; /* the line is the one that first touched the pages */
	bool is_joined;      /* the line made blocks that the census found in `holder` */
	bool is_unprobed;    /* there are no probes, so it can have no stack */
	bool untouched;      /* address space that is mostly not resident */
	/* The new pages belong to blocks that were allocated before the growth began. */
	bool preallocated;
	const struct stack *first_touch; /* another line that first touched the pages; or NULL */
	const struct stack *suspect; /* the line of the live blocks between freed ones; or NULL */

	/*
	 * The remaining fields are for causes that still grow. Their strings belong to the sample.
	 */
	enum cause_kind why;
	/* The part of the rate that is in this process, and not in its siblings. */
	double own_bytes_per_s;
	const struct holder *holder;      /* or NULL */
	const struct census_owner *owner; /* a C++ class, a mapping or a library's pool; or NULL */
	/* The first of `other_holders` more holders that the same statement fills. */
	const struct holder *other_holder;
	u32 other_holders;
	double hole_bytes_per_s; /* the part of a leak that is free memory between its blocks */
	const struct library_buffer *buffer; /* one of unknown size that is being filled; or NULL */
	s64 bound_bytes;                     /* or 0 if none is known */
	/*
	 * Bytes per second that a category of the census gains, or new threads or processes per
	 * second.
	 */
	double evidence_per_s;
	const char *detail; /* the folder of tmpfs files, or the kind of kernel memory; or NULL */
	bool is_correlated; /* the holder could not be measured, but its length tracks the growth */
	bool outlived_bound; /* code could have emptied its holder, and has not */
	/* When probes last showed it, if --standby has since removed them; else 0. */
	double recalled_from_s;
	bool awaits_line; /* its line is a guess that a census is about to check */
	bool is_held;     /* the verdict waits for evidence, and is not shown */
	/* Growth of a GPU cache that the framework would release before it fails an allocation. */
	double reserve_bytes_per_s;
};

/* Whether it is growth that belongs to no one process. */
static inline bool cause_is_unowned(const struct cause *cause)
{
	return cause->why == CAUSE_PROCESSES || cause->why == CAUSE_TMPFS_FILES ||
	       cause->why == CAUSE_KERNEL || cause->why == CAUSE_RECLAIMABLE;
}

/* Returns a cause with the process, the stack and the size of `group`. */
struct cause cause_from_group(enum finding_kind kind, const struct group *group);

/* The next five functions each append the causes in one process to an array of struct cause. */
void find_growth(const struct groups *groups, const struct snapshot *sample,
		 struct subject *subject, GArray *causes);
void find_plateaus(const struct groups *groups, const struct snapshot *sample,
		   struct subject *subject, GArray *causes);
void find_peaks(const struct groups *groups, const struct snapshot *sample, struct subject *subject,
		GArray *causes);
void find_copies(const struct groups *groups, struct subject *subject, GArray *causes);
void find_gpu_caches(const struct groups *groups, struct subject *subject, GArray *causes);

/* Removes the causes that were merged into others, which are marked by a NULL `subject`. */
void causes_drop_merged(GArray *causes);
/*
 * Calls `merge` on each pair, with the more important cause first. `merge` returns whether it
 * merged the second into the first, and the second is then removed.
 */
void causes_merge_pairs(GArray *causes, bool (*merge)(struct cause *, const struct cause *));
/* Whether the same statement fills both holders. Either may be NULL. */
bool are_kept_alike(const struct holder *a, const struct holder *b);
/* Whether two processes are siblings, or parent and child, in one cgroup. */
bool are_relatives(const struct process *a, const struct process *b);
/* Joins the causes that sibling processes share, unless they are different ranks, and puts the most
 * important first. */
void causes_rank(GArray *causes);
