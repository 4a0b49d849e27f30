/*
 * Keeps the list of a process's code current, and stores the stacks that BPF sends as struct trace.
 */
#include "collect/mapped_code.h"

#include "base/log.h"
#include "collect/preload_unwind_tables.h"

static const struct mapped_code *code_at(const GArray *code, u64 address)
{
	u32 low = 0, high = code->len;

	while (low < high) {
		const struct mapped_code *middle =
			&g_array_index(code, struct mapped_code, (low + high) / 2);

		if (address < middle->start)
			high = (low + high) / 2;
		else if (address >= middle->end)
			low = (low + high) / 2 + 1;
		else
			return middle;
	}
	return NULL;
}

static void release_code(GArray *code)
{
	array_for_each(const struct mapped_code, mapped, code)
		module_put(mapped->module);
	g_array_unref(code);
}

static void find_python(struct image *image)
{
	array_for_each(const struct mapped_code, mapped, image->code) {
		const struct module *module = mapped->module;
		u64 address;

		if (image->python || !module || !module->python || !module->elf ||
		    !elf_file_offset_to_address(module->elf, mapped->file_offset, &address))
			continue;
		image->python = module->python;
		image->python_bias = mapped->start - address;
		if (!image->python->supported)
			return;
		image->python_symbols =
			python_symbols_open(image->context->catalog, image->python,
					    image->python_bias, image->memory, image->root);
		image->own = image->own ?: own_code_open(image->pid, image->context->own_names);
		python_symbols_set_own(image->python_symbols, image->own);
		cpython_describe(image->python, image->python_bias, &image->state->python);
	}
}

/* Whether the process needs unwind tables. Even on standby, calls into a GPU driver get a stack. */
static bool needs_tables(const struct image *image)
{
	array_for_each(const struct mapped_code, mapped, image->code)
		if (mapped->module && mapped->module->plan && mapped->module->plan->is_driver)
			return true;
	return !image->is_light;
}

static void publish_tables(struct image *image)
{
	g_autofree struct code_ranges *ranges = g_new0(struct code_ranges, 1);

	array_for_each(const struct mapped_code, mapped, image->code)
		if (mapped->module)
			modules_load_table(image->context->modules, mapped->module);
	array_for_each(const struct mapped_code, mapped, image->code)
		if (mapped->module && mapped->module->table && ranges->count < MAX_CODE_RANGES)
			ranges->count += unwind_table_range(mapped->module->table, mapped->start,
							    mapped->end, mapped->file_offset,
							    &ranges->ranges[ranges->count]);
	int error = kernel_set_code(image->context->kernel, image->state, ranges);

	if (error)
		log_warning("stacks of process %d will be truncated: %s", image->pid,
			    g_strerror(-error));
}

static void publish(struct image *image)
{
	if (image->context->kernel && needs_tables(image))
		publish_tables(image);
	find_python(image);
}

struct image *image_open(const struct image_context *context, pid_t pid,
			 struct process_state *state, const struct image *parent, bool is_light)
{
	struct image *image = g_new0(struct image, 1);

	*image = (struct image){
		.context = context,
		.pid = pid,
		.state = state,
		.root = parent && parent->root ? root_ref(parent->root) : root_open(pid),
		.readers = reader_hold_open(traces_readers(context->traces),
					    parent ? parent->readers : NULL),
		.memory = remote_open(proc_live_thread(pid)),
		.code = parent ? g_array_copy(parent->code) : array_new(struct mapped_code),
		.executable = parent ? parent->executable : NULL,
		.own = parent ? own_code_ref(parent->own) : NULL,
		.is_light = is_light,
		.stale = !parent || parent->stale,
	};
	stack_ids_open(&image->ids);
	array_for_each(const struct mapped_code, mapped, image->code)
		if (mapped->module)
			mapped->module->users++;
	if (parent)
		publish(image);
	return image;
}

void image_close(struct image *image)
{
	if (!image)
		return;
	g_clear_pointer(&image->python_symbols, python_symbols_close);
	g_clear_pointer(&image->own, own_code_unref);
	g_clear_pointer(&image->expected, expected_libraries_close);
	g_clear_pointer(&image->root, root_unref);
	reader_hold_close(image->readers);
	remote_close(&image->memory);
	release_code(image->code);
	stack_ids_close(&image->ids);
	g_free(image);
}

void image_reopen(struct image *image)
{
	g_clear_pointer(&image->python_symbols, python_symbols_close);
	g_clear_pointer(&image->own, own_code_unref);
	image->python = NULL;
	image->state->python = (struct python_process){0};
	remote_close(&image->memory);
	image->memory = remote_open(proc_live_thread(image->pid));
	image->stale = true;
}

static bool is_same(const struct mapped_code *known, const struct mapped_code *found)
{
	return known->inode == found->inode && known->device == found->device &&
	       known->start - known->file_offset == found->start - found->file_offset;
}

/* Fills in `found` for a mapping. Returns whether it replaces other code at that address. */
static bool identify(struct image *image, const struct proc_mapping *mapping, const char *program,
		     struct mapped_code *found)
{
	const struct mapped_code *known = code_at(image->code, mapping->start);
	bool is_executable = program && g_str_has_prefix(program, mapping->path) &&
			     (!program[strlen(mapping->path)] || mapping->deleted);

	*found = (struct mapped_code){mapping->start,  mapping->end,   mapping->offset,
				      mapping->device, mapping->inode, NULL};
	if (known && known->module && is_same(known, found)) {
		found->module = known->module;
		found->module->users++;
	} else {
		if (!image->code->len)
			log_progress("reading %s", mapping->path);
		found->module = modules_get(image->context->modules, image->pid, mapping,
					    image->root, is_executable);
	}
	if (is_executable)
		image->executable = found->module;
	return known && known->inode && !is_same(known, found);
}

static bool has_lost_code(const GArray *before, const GArray *now)
{
	array_for_each(const struct mapped_code, mapped, before)
		if (!code_at(now, mapped->start))
			return true;
	return false;
}

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct mapped_code *)a)->start,
		       ((const struct mapped_code *)b)->start);
}

/* A command may have ended, and taken its mappings with it, before we could read them. */
static void add_expected(const struct expected *expected, GArray *code)
{
	g_autoptr(GArray) listed = array_new(struct mapped_code);

	expected_libraries_list(expected, listed);
	array_for_each(const struct mapped_code, mapped, listed) {
		if (code_at(code, mapped->start) || code_at(code, mapped->end - 1)) {
			module_put(mapped->module);
			continue;
		}
		g_array_append_vals(code, mapped, 1);
		g_array_sort(code, compare_starts);
	}
}

/* Reads the executable mappings into `code`. Returns whether any replaces other code. */
static bool read_code(struct image *image, GArray *code)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", proc_live_thread(image->pid));
	g_autofree char *program = g_file_read_link(link, NULL);
	struct proc_maps maps;
	bool changed = false;

	if (proc_read_maps(image->pid, &maps))
		return false;
	array_for_each(const struct proc_mapping, mapping, maps.mappings) {
		struct mapped_code found;

		if (!mapping->executable || !mapping->inode)
			continue;
		changed |= identify(image, mapping, program, &found);
		g_array_append_val(code, found);
	}
	proc_maps_clear(&maps);
	if (!image->code->len)
		log_progress_end();
	return changed;
}

int image_refresh(struct image *image)
{
	GArray *code = array_new(struct mapped_code);
	bool changed = read_code(image, code);

	image->stale = false;
	/* An exiting process shows no mappings, but its last stacks are still to be read. */
	if (!code->len && image->expected) {
		array_for_each(const struct mapped_code, mapped, image->code)
			if (mapped->module)
				mapped->module->users++;
		g_array_append_vals(code, image->code->data, image->code->len);
	}
	if (image->expected)
		add_expected(image->expected, code);
	if (!code->len) {
		release_code(code);
		return -ESRCH;
	}
	changed |= has_lost_code(image->code, code);
	release_code(image->code);
	image->code = code;
	publish(image);
	if (changed)
		kernel_new_image(image->context->kernel, image->state);
	return 0;
}

/*
 * Resolves the native frames, and returns how many to keep. Unwinding by frame pointer can end with
 * addresses outside any code, and those are dropped.
 */
static u32 locate_natives(const struct image *image, const struct stack_event *event,
			  struct site **sites, struct native_place *places)
{
	const struct native_frame *frames = (const void *)(event + 1);
	u32 kept = MIN(event->native_depth, 1);

	for (u32 i = 0; i < event->native_depth; i++) {
		const struct mapped_code *mapped = code_at(image->code, frames[i].pc);
		struct module *module = mapped ? mapped->module : NULL;
		u64 offset = module ? frames[i].pc - mapped->start + mapped->file_offset : 0;

		sites[i] = traces_native_site(image->context->traces, module ? &module->code : NULL,
					      offset, !i && event->event.flags & FLAG_FAULTED,
					      image->root);
		places[i] = (struct native_place){frames[i].sp,
						  module && module->python &&
							  cpython_is_eval(module->python, offset)};
		if (module)
			kept = i + 1;
	}
	return kept;
}

void image_renew_ids(struct image *image)
{
	kernel_new_image(image->context->kernel, image->state);
	stack_ids_retire(&image->ids);
}

/*
 * A process may drop its privileges or change its root folder at any time, most often just after
 * its fork.
 */
static void follow_root(struct image *image, const struct stack_event *event)
{
	struct seen_rights seen = {event->fsuid, event->fsgid, event->capabilities};
	struct root *before = image->root;

	image->root = root_when_seen(before, image->pid, &seen);
	if (image->root != before && image->python_symbols)
		python_symbols_set_root(image->python_symbols, image->root);
	reader_hold_add(image->readers, image->root);
	root_unref(before);
}

void image_add_stack(struct image *image, const struct stack_event *event)
{
	const struct python_frame *pythons =
		(const void *)((const struct native_frame *)(event + 1) + event->native_depth);
	struct site *natives[MAX_NATIVE_FRAMES], *sites[MAX_NATIVE_FRAMES + MAX_PYTHON_FRAMES];
	struct native_place places[MAX_NATIVE_FRAMES];
	s32 before[MAX_PYTHON_FRAMES];
	bool inferred = event->event.flags & FLAG_INFERRED;

	follow_root(image, event);
	u32 native_count = locate_natives(image, event, natives, places);
	u32 python_count = image->python_symbols ? event->python_depth : 0, depth = 0;

	if (python_count)
		python_splice(image->python, places, native_count, pythons, python_count, inferred,
			      before);
	for (u32 native = 0, python = 0; native <= native_count; native++) {
		for (; python < python_count && before[python] <= (s32)native; python++)
			if (before[python] >= 0)
				sites[depth++] = traces_frame_site(
					image->context->traces,
					python_symbols_resolve(image->python_symbols,
							       &pythons[python], inferred));
		if (native < native_count)
			sites[depth++] = natives[native];
	}
	stack_ids_add(&image->ids, event->stack_id,
		      traces_intern(image->context->traces, sites, depth,
				    event->event.flags & FLAG_TRUNCATED),
		      depth);
}

struct trace *image_trace(const struct image *image, u64 stack_id)
{
	return stack_ids_find(&image->ids, stack_id) ?: traces_empty(image->context->traces);
}

const struct module *image_allocator(const struct image *image)
{
	const struct module *found = NULL;

	/* Any other allocator is there to take the place of the C library's. */
	array_for_each(const struct mapped_code, mapped, image->code) {
		const struct module *module = mapped->module;

		if (module && module->plan && module->plan->allocator &&
		    (!found || g_str_equal(found->plan->allocator, "glibc") ||
		     g_str_equal(found->plan->allocator, "musl")))
			found = module;
	}
	return found;
}
