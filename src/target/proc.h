/* What /proc says about a process. Functions return a negative errno and log nothing. */
#pragma once

#include "model/snapshot.h"

struct proc_status {
	char comm[64];
	char state;
	pid_t tgid, parent_pid;
	uid_t uid;
	gid_t gid;
	u32 threads;
	u32 seccomp_mode;
	s64 rss_bytes;
	s64 private_rss_bytes; /* RssAnon + RssShmem + VmSwap: cheap, but shared pages count in full
				*/
	s64 committed_bytes;   /* VmData + VmStk */
};

int proc_read_status(pid_t pid, struct proc_status *out);

/* From smaps_rollup, which walks the page tables: about 10 ms per GiB. */
struct proc_usage {
	s64 resident_bytes; /* Pss_Anon + Pss_Shmem + SwapPss */
	s64 file_bytes;     /* Pss_File */
};

int proc_read_usage(pid_t pid, struct proc_usage *out);

struct proc_mapping {
	u64 start, end, offset;
	dev_t device;
	u64 inode;
	bool readable, writable, executable, shared;
	bool deleted;
	const char *path; /* "" if anonymous; "[heap]"; without " (deleted)" */
};

struct proc_maps {
	GArray *mappings; /* struct proc_mapping, by address */
	char *text;       /* holds the paths */
};

int proc_read_maps(pid_t pid, struct proc_maps *out);
void proc_maps_clear(struct proc_maps *maps);
const struct proc_mapping *proc_maps_find(const struct proc_maps *maps, u64 address);

/*
 * Opens the regular file behind a mapping, even if it is deleted or in another mount namespace.
 * Returns a descriptor. Never opens a device, and never blocks.
 */
int proc_open_mapping(pid_t pid, const struct proc_mapping *mapping);

/* A variable of the environment that the process started with, to be freed; or NULL. */
char *proc_read_environment(pid_t pid, const char *name);

void proc_read_machine(struct machine *out);
