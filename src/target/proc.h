/*
 * What /proc says about a process. Functions return a negative errno (-ESRCH once it has gone)
 * and log nothing. A process whose main thread has exited is read through one that still runs.
 */
#pragma once

#include "model/snapshot.h"

struct proc_status {
	char comm[64];
	char state;
	pid_t tgid, parent_pid;
	pid_t live_thread; /* the process itself, unless its main thread has exited */
	uid_t uid;
	gid_t gid;
	u32 threads;
	u32 seccomp_mode;
	bool is_killed; /* from SIGKILL on, the kernel may take its pages before it has exited */
	s64 rss_bytes;
	s64 private_rss_bytes; /* RssAnon + RssShmem + VmSwap: shared pages count in full */
	s64 committed_bytes;   /* VmData + VmStk */
	s64 hugetlb_bytes;     /* in `private_rss_bytes` and `undivided` too, but not in the RSS */
	s64 code_bytes;        /* VmExe + VmLib */
	struct memory_usage undivided; /* its usage with shared pages counted in full */
};

int proc_read_status(pid_t pid, struct proc_status *out);

/*
 * An open /proc/PID/statm. Reading it takes no lock, and a tenth of the time of /proc/PID/status.
 */
struct proc_sizes {
	int fd;
	char text[96];
};

void proc_sizes_open(struct proc_sizes *sizes, pid_t pid);
void proc_sizes_close(struct proc_sizes *sizes);
/*
 * Whether the process is alive, and its mapped and resident sizes are the same as at the last call.
 */
bool proc_sizes_are_unchanged(struct proc_sizes *sizes);

/* Fields of /proc/PID/stat, which is cheaper to read than /proc/PID/status. */
struct proc_identity {
	pid_t parent_pid;
	u64 start_ticks;   /* tells apart two processes that had the same pid */
	u64 stack_address; /* changes with an exec; 0 if we may not see it */
	bool kernel_thread;
	bool has_only_forked; /* it has run no program of its own since its fork */
	bool exiting;         /* the main thread has begun to exit */
	bool main_thread_exited;
	bool zombie; /* every thread has exited */
};

int proc_read_identity(pid_t pid, struct proc_identity *out);
/* The time since the process was forked, or UNKNOWN. */
double proc_age_s(pid_t pid);
/* Returns the process's arguments, to be freed; none if it has gone. */
GStrv proc_read_arguments(pid_t pid);
/* Where the process sees the root of the file system on `device`, to be freed; or NULL. */
char *proc_find_mount(pid_t pid, dev_t device);

/* `pid`, or another of its threads if the main one has exited: the id to read memory through. */
pid_t proc_live_thread(pid_t pid);
/* Returns the first thread of `pid` for which `accept` returns true, or 0. */
pid_t proc_find_thread(pid_t pid, bool (*accept)(pid_t thread, void *context), void *context);
/* How long a thread has been ready to run but without a CPU, in all. */
int proc_read_waited_ns(pid_t pid, pid_t thread, u64 *out);

/* The text of /proc/PID/`name`, to be freed; or NULL, with errno set. */
char *proc_read_file(pid_t pid, const char *name);

/* Reads smaps_rollup, which holds the process's mmap lock for 10 ms or more per GiB. */
int proc_read_usage(pid_t pid, struct memory_usage *out);

struct proc_mapping {
	u64 start, end, offset;
	dev_t device;
	u64 inode;
	bool readable, writable, executable, shared;
	bool deleted;
	const char *path; /* "" if anonymous; may be a name such as "[heap]"; has no " (deleted)" */
};

struct proc_maps {
	GArray *mappings; /* struct proc_mapping, by address */
	char *text;       /* holds the paths */
};

static inline bool proc_mapping_is_device(const struct proc_mapping *mapping)
{
	return g_str_has_prefix(mapping->path, "/dev/") &&
	       !g_str_equal(mapping->path, "/dev/zero") &&
	       !g_str_has_prefix(mapping->path, "/dev/shm/");
}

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

/*
 * Returns the process's initial environment variables that start with one of `prefixes`, as
 * "NAME=value"; to be freed.
 */
GStrv proc_read_variables(pid_t pid, const char *const *prefixes);

void proc_read_machine(struct machine *out);

/*
 * The parsers that the functions above use. They return -EINVAL for text in an unexpected format.
 */
int proc_parse_status(const char *text, struct proc_status *out);
int proc_parse_identity(const char *text, struct proc_identity *out);
int proc_parse_usage(const char *text, struct memory_usage *out);
/* Takes over `text`, which came from g_malloc(). Skips lines that are malformed or out of order. */
void proc_parse_maps(char *text, struct proc_maps *out);
void proc_parse_machine(const char *meminfo, bool commit_is_enforced, struct machine *out);
