/*
 * Our BPF programs and maps in the kernel. Nothing stays loaded after kernel_close() or after this
 * process dies. A watch without probes has no struct kernel, so the functions for a process's state
 * and for watching it accept NULL.
 */
#pragma once

#include "probe/features.h"

/* What the kernel adds to a hash map for each element. */
#define HASH_ELEMENT_BYTES 80

struct kernel;
struct bpf_object;
struct bpf_program;

struct kernel_options {
	bool uprobes, pages, mappings; /* which event sources are wanted */
	bool follow_children;
	bool report_candidates; /* the target is a cgroup, which any process may join */
	u64 min_size_bytes, max_size_bytes;
	u32 sample_rate;
	u32 max_blocks;
	u32 ring_bytes;
};

/*
 * Loads everything and attaches the tracepoints. On failure, `problem` is a one-line message that
 * the caller frees. -ENOBUFS means that the memory quota has no room for the maps.
 */
int kernel_open(const struct kernel_options *options, const struct features *features,
		struct closer *closer, struct kernel **out, char **problem);
void kernel_close(struct kernel *kernel);
const struct features *kernel_features(const struct kernel *kernel);
int kernel_ring_fd(const struct kernel *kernel);
/*
 * Attach or detach the hooks that slow every process of the machine: on faults for SOURCE_PAGES,
 * and on system calls for SOURCE_MAPPINGS. These calls block. One thread per source may call them.
 */
int kernel_attach_hooks(struct kernel *kernel, enum source source);
void kernel_detach_hooks(struct kernel *kernel, enum source source);

/* Makes BPF report the next `count` forks and writes to tmpfs. A count of 0 detaches the hook. */
void kernel_allow_sightings(struct kernel *kernel, u32 count);

/*
 * Returns a zeroed element of the `states` array, which is shared with BPF; or NULL if all are
 * taken.
 */
struct process_state *kernel_new_state(struct kernel *kernel);
void kernel_free_state(struct kernel *kernel, struct process_state *state);
/* Forgets the stacks and the unwind rules that BPF has cached for the process. */
void kernel_new_image(struct kernel *kernel, struct process_state *state);
int kernel_set_code(struct kernel *kernel, struct process_state *state,
		    const struct code_ranges *code);

/* From now on BPF reports the process's forks, execs and exit, as it does for a new child. */
void kernel_expect(struct kernel *kernel, pid_t pid);
/*
 * Makes BPF trace the process with `state`. BPF must already know the pid, from kernel_expect() or
 * from a fork or exec. Fails if the process has exited.
 */
int kernel_watch(struct kernel *kernel, pid_t pid, const struct process_state *state);
void kernel_unwatch(struct kernel *kernel, pid_t pid);
/* False once the process has exited, even if its pid is in use again. */
bool kernel_is_watching(struct kernel *kernel, pid_t pid, const struct process_state *state);
/* A new array of pid_t. */
GArray *kernel_watched_pids(struct kernel *kernel);

/* The returned memory is shared with BPF. */
struct command_state *kernel_command(struct kernel *kernel);
/* Whether we were sent SIGSTOP, and run only because our own timer has woken us. */
bool kernel_owes_stop(const struct kernel *kernel);
u64 kernel_drops(const struct kernel *kernel, enum drop drop);

/*
 * Returns the most time that an event source's hooks have cost any one CPU since the last call. It
 * covers the hooks on every system call, from any process, and the faults of processes whose faults
 * are not recorded.
 */
u64 kernel_take_cpu_bill_ns(struct kernel *kernel, enum source source);

/*
 * Sets the number of live blocks in the BPF map, so that their memory counts against the memory
 * quota.
 */
void kernel_count_blocks(struct kernel *kernel, u64 count);

typedef void block_visitor(const struct block_key *key, const struct block_value *value,
			   void *context);
void kernel_each_block(struct kernel *kernel, block_visitor *visit, void *context);
void kernel_delete_blocks(struct kernel *kernel, const struct block_key *keys, u32 count);

enum uprobe_program {
	PROGRAM_ENTRY,
	PROGRAM_RETURN,
	PROGRAM_SESSION,
};

const struct bpf_program *kernel_program(const struct kernel *kernel, enum uprobe_program which);

/* For kernel_memory_open(), which loads the programs and maps whose names have this prefix. */
#define KERNEL_MEMORY_PREFIX "kmem_"
const struct bpf_object *kernel_object(const struct kernel *kernel);

/* For probe_groups_join(). */
int kernel_sites_fd(const struct kernel *kernel);

/* For unwind_store.c: the map that holds the unwind tables, and the array of MAX_RULES rules. */
int kernel_store_fd(const struct kernel *kernel);
struct unwind_rule *kernel_rules(struct kernel *kernel);
