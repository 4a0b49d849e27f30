/* Which processes are watched: arrivals by fork, exec or discovery, and departures. */
#pragma once

#include "collect/deferred_children.h"
#include "collect/watched_process.h"

struct members {
	const struct resources *resources;
	GPtrArray *all;     /* in order of arrival, so parents come first; some have just exited */
	GHashTable *by_pid; /* the live ones */
	struct watched *last_found;
	struct deferred_children deferred_children;
	u32 serials;
	u64 past_unwinds, past_truncated_unwinds; /* of processes that have gone */
	bool has_refused;                         /* a process, for want of room */
	bool missed_command; /* it became another program, which ended before we could look */
	bool has_newcomers;  /* whose memory from before attach is yet to be measured */
	u64 settles_ns;      /* when the kernel will have taken the last that left apart */
};

void members_open(struct members *members, const struct resources *resources);
void members_close(struct members *members);

/* NULL unless it is watched and alive. */
struct watched *members_find(struct members *members, pid_t pid);
void members_handle(struct members *members, const struct process_event *event);
/* Watches a process that was found running, unless it is watched already. */
void members_discover(struct members *members, pid_t pid);
/* Watches a child of ours that waits before its exec. */
void members_await_exec(struct members *members, pid_t pid);
/* It has exited. What it held stays in the books until a sweep. */
void members_retire(struct members *members, struct watched *process, u64 now_ns);
/* For a process that lives on: as another program, or outside the target. */
void members_forget(struct members *members, struct watched *process);
/* Watches one whose birth nothing reported. `copied_pid` is its parent if it has only forked, or 0.
 */
void members_add_unheard(struct members *members, pid_t pid, u64 born_ns, pid_t copied_pid);
/* Watches the children that have earned it; or, with `all`, every one that waits. */
void members_admit_waiting(struct members *members, u64 now_ns, bool all);
/* Reads the status of each, and forgets those whose exit is too old for any report. */
void members_update(struct members *members, u64 now_ns);
/* Whether the last process has gone, and no other can come. */
bool members_are_done(const struct members *members);
