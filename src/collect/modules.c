/* Loads each binary once: its unwind table, its probes and its symbols. */
#include "collect/modules.h"

#include <malloc.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "symbol/native.h"

#define UNLOAD_AFTER_NS (30 * NS_PER_S)
#define TRIM_AFTER_NS (20 * NS_PER_S)

struct modules {
	struct catalog *catalog;
	struct unwind_store *store;
	struct plan_options options;
	GHashTable *by_file;
	bool has_garbage;
};

static void unload(struct modules *modules, struct module *module)
{
	g_clear_pointer(&module->code.symbols, native_symbols_close);
	g_clear_pointer(&module->plan, plan_unref);
	unwind_store_put(modules->store, g_steal_pointer(&module->table));
	g_clear_pointer(&module->elf, elf_file_close);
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
	modules->store = unwind_store_open(kernel);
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

/* By a handler's own stack, or by coroutines that a timer preempts. */
static bool switches_stacks(struct elf_file *elf)
{
	return calls(elf, "sigaltstack") ||
	       (calls(elf, "swapcontext") &&
		(calls(elf, "setitimer") || calls(elf, "timer_create")));
}

static void load(struct modules *modules, struct module *module, int fd, const char *path,
		 struct root *root, bool is_executable)
{
	module->loaded = modules->has_garbage = true;
	if (elf_file_open(fd, &module->elf)) {
		module->elf = NULL;
		return;
	}
	module->plan = plan_open(module->elf, path, is_executable, &modules->options);
	if (!module->python)
		module->python = cpython_open(module->elf);
	module->path = catalog_string(modules->catalog, path);
	module->is_executable = is_executable;
	module->has_return_probes = modules->options.return_probes;
	/* CPython's handlers do not allocate: Python's own run later, on the usual stack. */
	module->switches_stacks = !module->python && switches_stacks(module->elf);
	module->code.symbols = native_symbols_open(modules->catalog, module->elf, path, root,
						   module->python != NULL);
	elf_file_trim(module->elf);
}

struct module *modules_get(struct modules *modules, pid_t pid, const struct proc_mapping *mapping,
			   struct root *root, bool is_executable)
{
	int fd = proc_open_mapping(pid, mapping);

	if (fd >= 0)
		return modules_get_file(modules, fd, mapping->path, root, is_executable);
	log_debug("cannot open %s of process %d: %s", mapping->path, pid, g_strerror(-fd));
	return NULL;
}

struct module *modules_get_file(struct modules *modules, int file_fd, const char *path,
				struct root *root, bool is_executable)
{
	auto_fd int fd = file_fd;
	struct stat file;

	if (fstat(fd, &file))
		return NULL;
	/* By the file itself, not by its build id, which anybody can forge: probes depend on it. */
	g_autofree char *key =
		g_strdup_printf("%lx %lx %lx %lx.%lx %d %s", file.st_dev, file.st_ino, file.st_size,
				file.st_mtim.tv_sec, file.st_mtim.tv_nsec, is_executable, path);
	struct module *module = g_hash_table_lookup(modules->by_file, key);

	if (!module) {
		g_autofree char *name = g_path_get_basename(path);

		module = g_new0(struct module, 1);
		module->code.name = catalog_string(modules->catalog, name);
		g_hash_table_insert(modules->by_file, g_steal_pointer(&key), module);
	}
	if (!module->loaded)
		load(modules, module, g_steal_fd(&fd), path, root, is_executable);
	module->users++;
	return module;
}

void modules_load_table(struct modules *modules, struct module *module)
{
	if (module->has_tried_table || !module->elf)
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
	module->plan = plan_open(module->elf, module->path, module->is_executable, &options);
	return old;
}

void module_put(struct module *module)
{
	if (module && !--module->users)
		module->idle_since_ns = monotonic_ns();
}

void modules_tidy(struct modules *modules, u64 now_ns)
{
	GHashTableIter each;

	g_hash_table_iter_init(&each, modules->by_file);
	for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
		struct module *module = value;

		if (module->loaded && !module->users &&
		    now_ns > module->idle_since_ns + UNLOAD_AFTER_NS) {
			unload(modules, module);
			modules->has_garbage = true;
			/* Traces and the holder search may still point at it. */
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
