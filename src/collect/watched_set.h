/*
 * The set of watched processes ("members"). A process joins by a fork, an exec or being found
 * running, and leaves by exiting or moving out of the target.
 */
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
	bool has_refused;                         /* a process was not watched, for lack of room */
	bool missed_command; /* the command called exec, and exited before we could attach */
	bool has_newcomers;  /* some processes still need their first page scan */
	u64 settles_ns;      /* when the kernel will have torn down the last process that exited */
};

void members_open(struct members *members, const struct resources *resources);
void members_close(struct members *members);

/* NULL unless it is watched and alive. */
struct watched *members_find(struct members *members, pid_t pid);
void members_handle(struct members *members, const struct process_event *event);
/* Watches a process that was found running, unless it is watched already. */
void members_discover(struct members *members, pid_t pid);
/* Watches the command that we launch, while its process waits before the exec. */
void members_await_exec(struct members *members, pid_t pid);
/* Marks a process as exited. Its memory stays in the tracker until members_update() expires it. */
void members_retire(struct members *members, struct watched *process, u64 now_ns);
/*
 * Drops a process from the set and the tracker at once. Use it when the process has called exec or
 * left the target.
 */
void members_forget(struct members *members, struct watched *process);
/*
 * Watches a new process for which no fork event arrived. `copied_pid` is its parent if it has not
 * called exec, or else 0.
 */
void members_add_unheard(struct members *members, pid_t pid, u64 born_ns, pid_t copied_pid);
/* Watches the deferred children that have lived for 1 s or gained 32 MiB; with `all`, every one. */
void members_admit_waiting(struct members *members, u64 now_ns, bool all);
/* Reads the status of each process, and forgets those whose exit is too old for any report. */
void members_update(struct members *members, u64 now_ns);
/* Whether the last watched process has exited and no other can join the target. */
bool members_are_done(const struct members *members);
