/* Loads each binary once: its unwind table, its probes and its symbols. */
#include "collect/loaded_binaries.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory_quota.h"
#include "symbol/native.h"
#include "target/read_as_job_user.h"

#define UNLOAD_AFTER_NS (30 * NS_PER_S)
#define TRIM_AFTER_NS (20 * NS_PER_S)
#define COPY_REST_NS (600 * NS_PER_S)
#define MAX_COPIED_BYTES ((s64)GIB)

struct modules {
	struct catalog *catalog;
	struct unwind_store *store;
	struct plan_options options;
	GHashTable *by_file;
	bool has_garbage;
	s64 copied_bytes; /* memory for copies of files that root may not read */
	/* No file is copied before this time, because a copy failed after a long wait. */
	u64 copy_due_ns;
	const char *refused_path;
};

static void unload(struct modules *modules, struct module *module)
{
	g_clear_pointer(&module->code.symbols, native_symbols_close);
	g_clear_pointer(&module->plan, plan_unref);
	if (module->table)
		unwind_store_put(modules->store, g_steal_pointer(&module->table));
	g_clear_pointer(&module->elf, elf_file_close);
	modules->copied_bytes -= module->copy.held_bytes;
	quota_count_outside(-module->copy.held_bytes);
	close_fd(&module->copy.real_fd);
	module->copy = (struct guarded_copy){.real_fd = -1};
	module->loaded = module->has_tried_table = false;
}

static void free_module(void *data)
{
	struct module *module = data;

	g_clear_pointer(&module->python, cpython_close);
	table_clear(&module->code.sites);
	g_free(module);
}

struct modules *modules_open(struct kernel *kernel, struct catalog *catalog,
			     const struct plan_options *options)
{
	struct modules *modules = g_new0(struct modules, 1);

	modules->catalog = catalog;
	modules->store = kernel ? unwind_store_open(kernel) : NULL;
	modules->options = *options;
	modules->by_file = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_module);
	return modules;
}

void modules_close(struct modules *modules)
{
	GHashTableIter each;

	if (!modules)
		return;
	g_hash_table_iter_init(&each, modules->by_file);
	for (void *module; g_hash_table_iter_next(&each, NULL, &module);)
		unload(modules, module);
	g_hash_table_unref(modules->by_file);
	unwind_store_close(modules->store);
	g_free(modules);
}

static bool calls(struct elf_file *elf, const char *name)
{
	struct elf_symbol unused;

	return elf_file_imports(elf, name) ||
	       (elf_file_is_static(elf) && elf_file_find(elf, name, &unused));
}

/*
 * Whether a signal may switch stacks: through sigaltstack(), or coroutines that a timer preempts.
 */
static bool switches_stacks(struct elf_file *elf)
{
	return calls(elf, "sigaltstack") ||
	       (calls(elf, "swapcontext") &&
		(calls(elf, "setitimer") || calls(elf, "timer_create")));
}

/* A probe's address is chosen by reading the code around it, so a partial copy gets no probes. */
static struct plan *plan_for(const struct module *module, const struct plan_options *options)
{
	bool is_copy = module->copy.real_fd >= 0;
	struct plan *plan =
		is_copy && !module->copy.is_whole
			? NULL
			: plan_open(module->elf, module->path, module->is_executable, options);

	if (plan && is_copy)
		dup3(module->copy.real_fd, plan->file_fd, O_CLOEXEC);
	return plan;
}

static void load(struct modules *modules, struct module *module, int fd, const char *path,
		 struct root *root, bool is_executable)
{
	module->loaded = modules->has_garbage = true;
	if (elf_file_open(fd, &module->elf)) {
		module->elf = NULL;
		return;
	}
	if (!module->python)
		module->python = cpython_open(module->elf);
	module->path = catalog_string(modules->catalog, path);
	module->is_executable = is_executable;
	module->plan = plan_for(module, &modules->options);
	module->has_return_probes = modules->options.return_probes;
	/*
	 * CPython's C signal handlers do not allocate. Handlers written in Python run later, on the
	 * usual stack.
	 */
	module->switches_stacks = !module->python && switches_stacks(module->elf);
	module->code.symbols = native_symbols_open(modules->catalog, module->elf, path, root,
						   module->python != NULL);
	elf_file_trim(module->elf);
}

/* Finds or creates the module. Takes ownership of `key`. */
static struct module *module_of(struct modules *modules, char *key, const char *path)
{
	struct module *module = g_hash_table_lookup(modules->by_file, key);

	if (module) {
		g_free(key);
		return module;
	}
	g_autofree char *name = g_path_get_basename(path);

	module = g_new0(struct module, 1);
	module->code.name = catalog_string(modules->catalog, name);
	module->copy.real_fd = -1;
	g_hash_table_insert(modules->by_file, key, module);
	return module;
}

/*
 * Gets the module of a file that root may not read. Even stat() is refused, so the file is
 * identified by its mount namespace, device, inode and path.
 */
static struct module *get_guarded(struct modules *modules, pid_t pid,
				  const struct proc_mapping *mapping, struct root *root,
				  bool is_executable)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/ns/mnt", proc_live_thread(pid));
	g_autofree char *namespace = g_file_read_link(link, NULL);
	struct module *module = module_of(
		modules,
		g_strdup_printf("%s %lx %" PRIx64 " %d %s", namespace ?: "", mapping->device,
				mapping->inode, is_executable, mapping->path),
		mapping->path);
	u64 began_ns = monotonic_ns();

	if (!module->loaded) {
		bool may_try = began_ns >= modules->copy_due_ns &&
			       modules->copied_bytes < MAX_COPIED_BYTES;

		if (!may_try || guarded_file_copy(pid, mapping, &module->copy)) {
			if (monotonic_ns() > began_ns + NS_PER_S)
				modules->copy_due_ns = monotonic_ns() + COPY_REST_NS;
			modules->refused_path = catalog_string(modules->catalog, mapping->path);
			return NULL;
		}
		modules->copied_bytes += module->copy.held_bytes;
		quota_count_outside(module->copy.held_bytes);
		load(modules, module, module->copy.fd, mapping->path, root, is_executable);
	}
	module->users++;
	return module;
}

struct module *modules_get(struct modules *modules, pid_t pid, const struct proc_mapping *mapping,
			   struct root *root, bool is_executable)
{
	int fd = proc_open_mapping(pid, mapping);

	if (fd >= 0)
		return modules_get_file(modules, fd, mapping->path, root, is_executable);
	log_debug("cannot open %s of process %d: %s", mapping->path, pid, g_strerror(-fd));
	return fd == -EACCES ? get_guarded(modules, pid, mapping, root, is_executable) : NULL;
}

const char *modules_refused_path(const struct modules *modules)
{
	return modules->refused_path;
}

struct module *modules_get_file(struct modules *modules, int file_fd, const char *path,
				struct root *root, bool is_executable)
{
	auto_fd int fd = file_fd;
	struct stat file;

	if (fstat(fd, &file))
		return NULL;
	/*
	 * Identify the module by its file and not by its build id, which anybody can forge, since
	 * the placing of probes depends on it.
	 */
	char *key =
		g_strdup_printf("%lx %lx %lx %lx.%lx %d %s", file.st_dev, file.st_ino, file.st_size,
				file.st_mtim.tv_sec, file.st_mtim.tv_nsec, is_executable, path);
	struct module *module = module_of(modules, key, path);

	if (!module->loaded)
		load(modules, module, g_steal_fd(&fd), path, root, is_executable);
	module->users++;
	return module;
}

void modules_load_table(struct modules *modules, struct module *module)
{
	if (module->has_tried_table || !module->elf || !unwind_store_can_afford(module->elf))
		return;
	module->has_tried_table = modules->has_garbage = true;
	module->table = unwind_store_get(modules->store, module->elf);
	elf_file_trim(module->elf);
}

struct plan *modules_avoid_return_probes(struct modules *modules, struct module *module)
{
	struct plan_options options = modules->options;
	struct plan *old = module->plan;

	options.return_probes = module->has_return_probes = false;
	module->plan = plan_for(module, &options);
	return old;
}

void modules_use_kernel(struct modules *modules, struct kernel *kernel)
{
	GHashTableIter each;

	g_hash_table_iter_init(&each, modules->by_file);
	for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
		struct module *module = value;

		if (module->table)
			unwind_store_put(modules->store, g_steal_pointer(&module->table));
		module->has_tried_table = false;
	}
	unwind_store_close(modules->store);
	modules->store = kernel ? unwind_store_open(kernel) : NULL;
}

void modules_trim(struct modules *modules)
{
	GHashTableIter each;

	g_hash_table_iter_init(&each, modules->by_file);
	for (void *value; g_hash_table_iter_next(&each, NULL, &value);)
		if (((struct module *)value)->code.symbols)
			native_symbols_trim(((struct module *)value)->code.symbols);
}

void module_put(struct module *module)
{
	if (module && !--module->users)
		module->idle_since_ns = monotonic_ns();
}

void modules_unload_idle(struct modules *modules, u64 now_ns)
{
	GHashTableIter each;

	g_hash_table_iter_init(&each, modules->by_file);
	for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
		struct module *module = value;

		if (module->loaded && !module->users &&
		    now_ns > module->idle_since_ns + UNLOAD_AFTER_NS) {
			unload(modules, module);
			modules->has_garbage = true;
			/* Captured stacks and the holder search may still point at the module. */
			if (!module->code.sites.count && !module->python)
				g_hash_table_iter_remove(&each);
		} else if (module->code.symbols && module->code.used_ns &&
			   now_ns > module->code.used_ns + TRIM_AFTER_NS) {
			native_symbols_trim(module->code.symbols);
			module->code.used_ns = 0;
			modules->has_garbage = true;
		}
	}
	if (modules->has_garbage)
		malloc_trim(0);
	modules->has_garbage = false;
}
