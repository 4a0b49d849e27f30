/* The binaries that watched processes have mapped, each opened once. */
#pragma once

#include "probe/allocators.h"
#include "probe/unwind_store.h"
#include "runtime/cpython/binary.h"
#include "symbol/captured_stacks.h"
#include "target/read_as_job_user.h"
#include "target/root_filesystem.h"

struct module {
	/* A copy of the file, if root may not read it. Otherwise its `real_fd` is -1. */
	struct guarded_copy copy;
	struct code code;
	struct cpython *python; /* or NULL */
	/*
	 * `elf`, `table` and `plan` are freed when no process has used the binary for a while. Each
	 * may be NULL.
	 */
	struct elf_file *elf;
	const struct unwind_table *table;
	struct plan *plan;

	const char *path;
	bool loaded, is_executable;
	bool has_tried_table;
	bool switches_stacks;   /* a signal may take its thread to another stack */
	bool has_return_probes; /* `plan` may use return probes */
	u32 users;
	u64 idle_since_ns;
};

struct modules;

struct modules *modules_open(struct kernel *kernel, struct catalog *catalog,
			     const struct plan_options *options);
void modules_close(struct modules *modules);

/* NULL if the file cannot be opened. One that is not ELF gives a module with only a name. */
struct module *modules_get(struct modules *modules, pid_t pid, const struct proc_mapping *mapping,
			   struct root *root, bool is_executable);
/* Like modules_get(), for an open file. Takes ownership of `file_fd`. */
struct module *modules_get_file(struct modules *modules, int file_fd, const char *path,
				struct root *root, bool is_executable);
/* Builds its unwind table, unless that has been done or we have no memory to spare for it. */
void modules_load_table(struct modules *modules, struct module *module);
/*
 * Gives the module a probe plan that probes each `ret` instruction instead of using return probes.
 * Returns the old plan, whose reference passes to the caller.
 */
struct plan *modules_avoid_return_probes(struct modules *modules, struct module *module);
void module_put(struct module *module);

/* Drops every unwind table. Later ones go into `kernel`, which may be NULL. */
void modules_use_kernel(struct modules *modules, struct kernel *kernel);
/* Drops all symbols and debug information, which are read again when they are needed. */
void modules_trim(struct modules *modules);
/* Frees the descriptors, tables and debug information that have not been needed lately. */
void modules_unload_idle(struct modules *modules, u64 now_ns);
/* The path of the latest file that could not be read as root or as the job's user; or NULL. */
const char *modules_refused_path(const struct modules *modules);
