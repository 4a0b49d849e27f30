/* Why memory is held: the findings, before they are put into words. */
#pragma once

#include "diagnose/groups.h"

struct cause {
	enum finding_kind kind;
	enum layer layer;
	enum memory_kind memory;
	enum role role;
	struct subject *subject;
	pid_t pid;
	bool on_device;
	s32 device;
	const struct stack *stack; /* or NULL */

	s64 bytes;
	double bytes_per_s;          /* 0 unless it is still growing */
	double resident_bytes_per_s; /* the part of that which takes host memory */
	double host_bytes_per_s; /* of a leak elsewhere: the resident memory that grows with it */
	double touched;          /* the amount that the pages layer puts on the same line */
	double since_s;          /* when it was first seen, levelled off or peaked */
	struct climb climb;      /* the evidence for growth */
	u32 other_processes;     /* siblings with the same cause */
	bool spread;             /* over many lines, of which `stack` is the largest */
	bool from_windows;       /* the line is the one whose blocks survive windows */
	bool is_first_touch;     /* the line is the one that first touched the pages */
	bool is_joined;          /* the line made blocks that the census found in `holder` */
	bool is_unprobed;        /* there are no probes, so it can have no stack */
	bool untouched;          /* address space that is mostly not resident */
	bool preallocated;       /* pages of blocks that are older than the growth */
	const struct stack *first_touch; /* another line that the pages layer blames; or NULL */
	const struct stack *suspect;     /* the line of the blocks between holes; or NULL */

	/* The rest is for what still grows. Its strings belong to the sample. */
	enum cause_kind why;
	double own_bytes_per_s; /* the part of the rate that is in `subject`, and not in siblings */
	const struct holder *holder;       /* or NULL */
	const struct census_owner *owner;  /* a C++ class, a mapping or a library's pool; or NULL */
	const struct holder *other_holder; /* the next of `other_holders` that are filled alike */
	u32 other_holders;
	double hole_bytes_per_s; /* the part of a leak that is free memory between its blocks */
	s64 bound_bytes;         /* or 0 if none is known */
	double evidence_per_s; /* what a census's part gains, or how many threads or processes come
				*/
	const char *detail;  /* the folder of tmpfs files, or the kind of kernel memory; or NULL */
	bool is_correlated;  /* its holder could not be weighed, and only grows along with it */
	bool outlived_bound; /* code could have emptied its holder, and has not */
	double recalled_from_s;     /* when probes last showed it, if they do not now; else 0 */
	bool awaits_line;           /* its line is a guess that a census is about to check */
	bool is_held;               /* the verdict waits for evidence, and is not shown */
	double reserve_bytes_per_s; /* of a cache, which its framework gives back before it fails */
};

/* Whether it is growth that belongs to no one process. */
static inline bool cause_is_unowned(const struct cause *cause)
{
	return cause->why == CAUSE_PROCESSES || cause->why == CAUSE_TMPFS_FILES ||
	       cause->why == CAUSE_KERNEL || cause->why == CAUSE_RECLAIMABLE;
}

/* A cause with the place and the size of a group. */
struct cause cause_from_group(enum finding_kind kind, const struct group *group);
/* What causes of one kind are compared by: the rate while they grow, else the size. */
double cause_amount(const struct cause *cause);

/* Each of these appends the causes in one process to an array of struct cause. */
void find_growth(const struct groups *groups, const struct snapshot *sample,
		 struct subject *subject, GArray *causes);
void find_plateaus(const struct groups *groups, const struct snapshot *sample,
		   struct subject *subject, GArray *causes);
void find_peaks(const struct groups *groups, const struct snapshot *sample, struct subject *subject,
		GArray *causes);
void find_copies(const struct groups *groups, struct subject *subject, GArray *causes);
void find_gpu_caches(const struct groups *groups, struct subject *subject, GArray *causes);

/* Removes the causes whose `subject` has been set to NULL. */
void causes_drop_merged(GArray *causes);
/* Offers each pair to `merge`, the more important first. It returns whether it took the second. */
void causes_merge_pairs(GArray *causes, bool (*merge)(struct cause *, const struct cause *));
/* Turns what the layers of one process saw of plateaus, or of peaks, into one entry for each. */
void causes_merge_layers(GArray *seen, GArray *causes);
/* Whether two stacks lead with lines of one function. */
bool same_function(const struct stack *a, const struct stack *b);
/* Whether one statement fills both. Either may be NULL. */
bool are_kept_alike(const struct holder *a, const struct holder *b);
/* Whether two processes are siblings, or parent and child, in one cgroup. */
bool are_relatives(const struct process *a, const struct process *b);
/* Joins the causes that sibling processes share, unless they are different ranks, and puts the most
 * important first. */
void causes_rank(GArray *causes);
