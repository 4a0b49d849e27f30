/* Formats the names of frames, groups, processes, cgroups and GPUs. */
#include "output/display_names.h"

#include "base/text.h"
#include "model/device.h"
#include "model/ranks.h"
#include "output/export.h"

#define SHORT_ID_LENGTH 12

const char *const memory_kind_phrases[] = {
	[MEMORY_HEAP] = "heap",
	[MEMORY_HEAP_FREED] = "freed but resident",
	[MEMORY_PYTHON_ARENA] = "Python arenas",
	[MEMORY_OWN_MAPPING] = "direct mappings",
	[MEMORY_THREAD_STACK] = "thread stacks",
	[MEMORY_COPY_ON_WRITE] = "copy-on-write",
	[MEMORY_SHARED] = "shared memory",
	[MEMORY_FILE] = "file cache",
};

static const char *within_packages(const char *path)
{
	const char *folder = g_strrstr(path, "-packages/");

	return folder ? folder + strlen("-packages/") : NULL;
}

static const char *short_path(const char *path)
{
	const char *slash = strrchr(path, '/');

	return within_packages(path) ?: slash ? slash + 1 : path;
}

/*
 * Returns the offset of the last balanced "(...)" if only qualifiers follow it, or else the whole
 * length.
 */
static size_t length_without_arguments(const char *function)
{
	const char *close = strrchr(function, ')');
	int depth = 0;

	if (!close || close[1 + strspn(close + 1, " &const")])
		return strlen(function);
	for (const char *at = close; at > function; at--) {
		depth += (*at == ')') - (*at == '(');
		if (!depth)
			return at - function;
	}
	return strlen(function);
}

void describe_function(GString *out, const struct frame *frame)
{
	if (frame->function) {
		g_autofree char *name = g_strndup(
			frame->function, frame->kind == FRAME_NATIVE
						 ? length_without_arguments(frame->function)
						 : strlen(frame->function));

		text_append_printable(out, name);
		return;
	}
	text_append_printable(out, frame->module ?: "[unknown]");
	if (frame->offset)
		g_string_append_printf(out, "+0x%" PRIx64, frame->offset);
}

static void describe_place(GString *out, const struct frame *frame, bool with_line,
			   const struct view_options *options)
{
	bool brief = options->columns && !options->verbose;

	if (frame->file) {
		text_append_printable(out, brief ? short_path(frame->file) : frame->file);
		if (with_line && frame->line)
			g_string_append_printf(out, ":%u", frame->line);
		g_string_append(out, " in ");
	}
	if (options->verbose && frame->function)
		text_append_printable(out, frame->function);
	else
		describe_function(out, frame);
	if (frame->function && frame->module && (!frame->file || options->verbose)) {
		g_string_append(out, " (");
		text_append_printable(out, frame->module);
		if (options->verbose && frame->offset && with_line)
			g_string_append_printf(out, "+0x%" PRIx64, frame->offset);
		g_string_append_c(out, ')');
	}
	if (frame->inlined && options->verbose)
		g_string_append(out, " [inlined]");
	if (frame->inferred)
		g_string_append(out, " [inferred]");
}

void describe_frame(GString *out, const struct frame *frame, const struct view_options *options)
{
	describe_place(out, frame, true, options);
}

void describe_library(GString *out, const struct frame *frame)
{
	if (frame->kind == FRAME_PYTHON && frame->file) {
		const char *path = short_path(frame->file);
		g_autofree char *package = g_strndup(path, strcspn(path, "/"));

		text_append_printable(out, package);
	} else {
		const char *module = frame->module ?: "[unknown]",
			   *version = strstr(module, ".so.");
		g_autofree char *name = g_strndup(module, version ? version - module + strlen(".so")
								  : strlen(module));

		text_append_printable(out, name);
	}
}

void describe_process(GString *out, const struct snapshot *snapshot, pid_t pid)
{
	const struct process *process = snapshot_process(snapshot, pid);

	if (!pid) {
		g_string_append(out, "no job");
		return;
	}
	if (!process || !process->comm) {
		g_string_append_printf(out, "pid %d", pid);
		return;
	}
	text_append_printable(out, process_name(process));
	g_string_append_printf(out, " (pid %d", process->host_pid ?: pid);
	if (snapshot->merged_count && process->host)
		text_append_printable(g_string_append(out, " on "), process->host);
	g_string_append(out, process->exited ? ", exited)" : ")");
}

void describe_process_briefly(GString *out, const struct snapshot *snapshot, pid_t pid)
{
	const struct process *process = snapshot_process(snapshot, pid);

	if (process_has_rank(process))
		text_append_printable(out, process_name(process));
	else if (!pid || (process && process->title))
		describe_process(out, snapshot, pid);
	else
		g_string_append_printf(out, "pid %d", process ? process->host_pid ?: pid : pid);
}

const char *describe_ending(const struct snapshot *snapshot, const struct finding *finding)
{
	const struct process *process = snapshot_process(snapshot, finding->pid);

	if (!process && snapshot->by_container)
		return "has ended or left the cgroup";
	return process && !process->exited ? "now runs another program" : "has ended";
}

void describe_cgroup(GString *out, const struct snapshot *snapshot, const char *path)
{
	const struct cgroup *cgroup = snapshot_cgroup(snapshot, path);

	if (!cgroup || !(cgroup->name || cgroup->container)) {
		text_append_printable(out, path ?: "[unknown cgroup]");
		return;
	}

	g_autofree char *id = g_strndup(cgroup->container, SHORT_ID_LENGTH);

	text_append_printable(out, cgroup->name ?: id);
	if (cgroup->runtime) {
		g_string_append(out, " (");
		text_append_printable(out, cgroup->runtime);
		g_string_append_c(out, ')');
	}
}

void describe_device(GString *out, s32 device)
{
	g_string_append(out, device_name(device).text);
}

void describe_traits(GString *out, const struct row *row)
{
	if (row->windowed)
		g_string_append(out, "windowed, ");
	if (row->on_device) {
		describe_device(out, row->device);
		g_string_append(out, ", ");
	}
	if (row->kind == MEMORY_FILE && row->layer == LAYER_MMAP)
		g_string_append(out, "files, ");
	else if (row->kind != MEMORY_PLAIN)
		g_string_append_printf(out, "%s, ", memory_kind_phrases[row->kind]);
}

void describe_group(GString *out, const struct snapshot *snapshot, const struct view_group *group,
		    const struct view_options *options)
{
	const struct row *row = &group->row;

	if (options->by == BY_PROCESS) {
		describe_process(out, snapshot, row->pid);
	} else if (options->by == BY_CGROUP) {
		const struct process *process = snapshot_process(snapshot, row->pid);

		describe_cgroup(out, snapshot, process ? process->cgroup : NULL);
	} else if (row->stack->lead) {
		describe_place(out, row->stack->lead, options->by != BY_FUNCTION, options);
	} else {
		g_string_append(out, "[no stack]");
	}
}

void describe_time(GString *out, s64 unix_time_ms)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(unix_time_ms / 1000);
	g_autofree char *text = time ? g_date_time_format(time, "%Y-%m-%d %H:%M:%S") : NULL;

	g_string_append(out, text ?: "[unknown time]");
}

static int by_device(const void *left, const void *right)
{
	return COMPARE(((const struct gpu_account *)left)->device,
		       ((const struct gpu_account *)right)->device);
}

void describe_gpus(GString *out, GArray *own)
{
	s64 bytes = 0;

	if (!own)
		return;
	g_array_sort(own, by_device);
	for (u32 i = 0; i < own->len; i++) {
		const struct gpu_account *account = &g_array_index(own, struct gpu_account, i);

		bytes = view_add(bytes, gpu_account_bytes(account));
		if (i + 1 < own->len && (account[1].device == account->device ||
					 !device_is_numbered(account[1].device)))
			continue;
		g_string_append(out, out->len ? ", " : "");
		if (device_is_numbered(account->device))
			g_string_append_printf(out, "%d: ", account->device);
		g_string_append(out, format_size(bytes).text);
		bytes = 0;
	}
}
