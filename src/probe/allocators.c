/* Looks up each known allocator function in a binary, and plans its probes. */
#include "probe/allocators.h"

#include <fcntl.h>

#include "binary/probe_site.h"
#include "binary/virtual_methods.h"
#include "probe/allocator_table.h"
#include "probe/driver_table.h"

#define CUSTOM_ALLOCATOR "custom"

struct planner {
	struct elf_file *elf;
	const struct plan_options *options;
	struct plan *plan;
	bool adding_extra;
	bool (*find)(struct elf_file *elf, const char *name, struct elf_symbol *out);
	const struct method_row *methods; /* tried for a name that `find` misses; or NULL */
};

static bool needs_return(enum hook_shape shape)
{
	return shape <= SHAPE_POSIX_MEMALIGN || shape == SHAPE_DRIVER;
}

static u32 arguments_used(union hook hook)
{
	switch (hook.shape) {
	case SHAPE_CALLOC:
		return 2;
	case SHAPE_REALLOCARRAY:
	case SHAPE_ANNOUNCE:
		return 3;
	case SHAPE_CACHE_OOM:
		return hook.flags & (HOOK_METHOD | HOOK_MESSAGE) ? 2 : 4;
	case SHAPE_CACHE_USAGE:
		return 5;
	default:
		/* In the BFC allocator's method, the attributes argument follows the size. */
		return hook.argument + (hook.flags & HOOK_METHOD ? 2 : 1);
	}
}

static bool has_probe_at(const GArray *probes, u64 file_offset)
{
	array_for_each(const struct probe, probe, probes)
		if (probe->file_offset == file_offset)
			return true;
	return false;
}

static void add_return_sites(GArray *probes, const GArray *offsets, enum source source)
{
	array_for_each(const u64, offset, offsets) {
		struct probe probe = {
			*offset,
			{.shape = SHAPE_RETURN_SITE, .source = source, .flags = HOOK_STEPPED},
			false,
			false};

		if (!has_probe_at(probes, *offset))
			g_array_prepend_val(probes, probe);
	}
}

/*
 * calloc() may end with a jump to memset(). The memset() implementation is chosen at load time, so
 * the jump is probed instead of its `ret`.
 */
static void add_clearing_exits(GArray *probes, struct elf_file *elf,
			       const struct elf_symbol *function)
{
	g_autoptr(GArray) exits = array_new(u64);

	probe_site_exits(elf, function, exits);
	array_for_each(const u64, offset, exits) {
		struct probe probe = {
			.file_offset = *offset,
			.hook = {.shape = SHAPE_CLEARING_EXIT, .source = SOURCE_HEAP}};

		if (!has_probe_at(probes, *offset))
			g_array_prepend_val(probes, probe);
	}
}

static bool find_function(const struct planner *planner, const char *name, struct elf_symbol *out)
{
	if (planner->find(planner->elf, name, out))
		return true;
	for (const struct method_row *row = planner->methods; row && row->symbol; row++) {
		struct virtual_method method = {row->class_name, row->interface_name, row->number};

		if (g_str_equal(row->symbol, name))
			return virtual_method_find(planner->elf, &method, out);
	}
	return false;
}

static void add_hook(struct planner *planner, const char *name, union hook hook, u32 argument_count)
{
	g_autoptr(GArray) returns = array_new(u64);
	GArray *probes = planner->plan->probes[hook.source];
	bool with_return = needs_return(hook.shape);
	struct elf_symbol function;
	struct probe_site site;

	if (!find_function(planner, name, &function) ||
	    probe_site_entry(planner->elf, &function, argument_count, with_return, &site) ||
	    has_probe_at(probes, site.file_offset))
		return;
	if (with_return && !planner->options->return_probes)
		hook.flags |= HOOK_RETURN_SITES;
	if (with_return && hook.flags & HOOK_RETURN_SITES) {
		/*
		 * If no `ret` is found, skip the function. Its calls are still seen if they reach
		 * another hook.
		 */
		if (probe_site_returns(planner->elf, &function, returns) && !returns->len) {
			g_ptr_array_add(planner->plan->skipped, g_strdup(name));
			return;
		}
		add_return_sites(probes, returns, hook.source);
		if (hook.shape == SHAPE_CALLOC)
			add_clearing_exits(probes, planner->elf, &function);
	}
	hook.flags |= site.emulated ? 0 : HOOK_STEPPED;
	struct probe probe = {site.file_offset, hook, with_return && !returns->len,
			      planner->adding_extra};

	if (hook.shape == SHAPE_FREE)
		g_array_prepend_val(probes, probe);
	else
		g_array_append_val(probes, probe);
}

static void add_rows(struct planner *planner, const struct hook_row *rows, enum source source,
		     const char *prefix, u8 flag_mask)
{
	for (const struct hook_row *row = rows; row->symbol; row++) {
		g_autofree char *name = g_strconcat(prefix, row->symbol, NULL);
		union hook hook = {.shape = row->shape,
				   .source = source,
				   .flags = row->flags & flag_mask,
				   .argument = row->argument};

		add_hook(planner, name, hook, arguments_used(hook));
	}
}

static bool defines(const struct planner *planner, const char *prefix, const char *symbol)
{
	g_autofree char *name = g_strconcat(prefix, symbol, NULL);
	struct elf_symbol unused;

	return planner->find(planner->elf, name, &unused);
}

static const char *name_allocator(const struct planner *planner, const char *prefix)
{
	for (const struct heap_allocator *row = heap_allocators; row->name; row++)
		if (defines(planner, "", row->marker) || defines(planner, prefix, row->marker))
			return row->name;
	return CUSTOM_ALLOCATOR;
}

/*
 * Matches --obj as bcc does: a path, a file name, or a library's short name such as "c" or
 * "jemalloc".
 */
static bool is_object(const char *object, const char *path, const char *file_name)
{
	g_autofree char *object_name = g_path_get_basename(object);
	g_autofree char *library = g_strconcat("lib", object, ".so", NULL);
	g_autofree char *resolved = realpath(object, NULL);

	return g_strcmp0(resolved, path) == 0 || g_str_equal(object_name, file_name) ||
	       g_str_has_prefix(file_name, library) ||
	       (strstr(object_name, ".so") && g_str_has_prefix(file_name, object_name));
}

static void plan_heap(struct planner *planner, const char *path, const char *file_name,
		      bool is_executable)
{
	const struct plan_options *options = planner->options;
	const char *prefix = options->symbols_prefix ? options->symbols_prefix : "";

	if (options->object && !is_object(options->object, path, file_name))
		return;
	/* Old versions of glibc's loader export a small malloc for their own use. */
	if (g_str_has_prefix(file_name, "ld-linux") || g_str_has_prefix(file_name, "ld-2."))
		return;
	bool may_be_local =
		options->object || (is_executable && (*prefix || elf_file_is_static(planner->elf)));

	planner->find = may_be_local ? elf_file_find : elf_file_find_export;
	if (!defines(planner, prefix, "malloc") || !defines(planner, prefix, "free"))
		return;
	const char *name = planner->plan->allocator = name_allocator(planner, prefix);
	/* An unknown malloc() may be a wrapper around another. */
	u8 flag_mask = g_str_equal(name, CUSTOM_ALLOCATOR) ? (u8)~HOOK_LEAF : 0xff;

	add_rows(planner, heap_hooks, SOURCE_HEAP, prefix, flag_mask);
	if (!*prefix && !g_str_equal(name, "glibc") && !g_str_equal(name, "musl"))
		add_rows(planner, operator_hooks, SOURCE_HEAP, "", flag_mask);
}

static void plan_framework(struct planner *planner, const struct framework_row *framework)
{
	planner->methods = framework->methods;
	for (int source = 0; source < UPROBE_SOURCE_COUNT; source++) {
		if (!framework->hooks[source])
			continue;
		add_rows(planner, framework->hooks[source], source, "", 0xff);
		if (planner->plan->probes[source]->len)
			planner->plan->framework = framework->name;
	}
}

static void plan_frameworks(struct planner *planner, const char *file_name)
{
	planner->find = elf_file_find;
	for (int i = 0; i < FRAMEWORK_COUNT; i++)
		for (const char *const *library = frameworks[i].hook_libraries; *library; library++)
			if (g_str_has_prefix(file_name, *library))
				plan_framework(planner, &frameworks[i]);
}

static void plan_driver(struct planner *planner)
{
	planner->find = elf_file_find_export;
	planner->plan->framework = "CUDA driver";
	planner->plan->is_driver = true;
	for (const struct driver_hook *row = driver_hooks; row < driver_hooks + driver_hook_count;
	     row++) {
		union hook hook = {
			.shape = SHAPE_DRIVER,
			.source = SOURCE_DRIVER,
			.flags = (row->takes_stack ? HOOK_TAKES_STACK : 0) |
				 (row->is_thinned ? HOOK_THINNED : 0),
			.operation = row->operation,
			.outputs = row->outputs,
			.structure = row->structure,
		};

		planner->adding_extra = row->switches_context;
		add_hook(planner, row->symbol, hook, row->argument_count);
	}
}

struct plan *plan_open(struct elf_file *elf, const char *path, bool is_executable,
		       const struct plan_options *options)
{
	g_autofree char *file_name = g_path_get_basename(path);
	struct plan *plan = g_atomic_rc_box_new0(struct plan);
	struct planner planner = {elf, options, plan, false, NULL, NULL};

	plan->file_fd = -1;
	plan->skipped = g_ptr_array_new_with_free_func(g_free);
	for (int source = 0; source < UPROBE_SOURCE_COUNT; source++)
		plan->probes[source] = array_new(struct probe);

	plan_heap(&planner, path, file_name, is_executable);
	plan_frameworks(&planner, file_name);
	if (g_str_has_prefix(file_name, GPU_DRIVER_LIBRARY))
		plan_driver(&planner);
	if (!plan->allocator && !plan->framework) {
		plan_unref(plan);
		return NULL;
	}
	plan->file_fd = fcntl(elf_file_fd(elf), F_DUPFD_CLOEXEC, 0);
	return plan;
}

struct plan *plan_ref(struct plan *plan)
{
	return g_atomic_rc_box_acquire(plan);
}

static void plan_clear(void *data)
{
	struct plan *plan = data;

	close_fd(&plan->file_fd);
	g_ptr_array_unref(plan->skipped);
	for (int source = 0; source < UPROBE_SOURCE_COUNT; source++)
		g_array_unref(plan->probes[source]);
}

void plan_unref(struct plan *plan)
{
	if (plan)
		g_atomic_rc_box_release_full(plan, plan_clear);
}
