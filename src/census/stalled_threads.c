/*
 * Lists a process's threads, matches them to Python's, and samples them to see if any makes
 * progress.
 */
#include "census/stalled_threads.h"

#include "census/source_text.h"
#include "runtime/cpython/code_names.h"
#include "runtime/cpython/lookup_by_name.h"
#include "runtime/cpython/roots.h"

#define SLEEPS_FIELD "\nvoluntary_ctxt_switches:"
#define PREEMPTIONS_FIELD "\nnonvoluntary_ctxt_switches:"
#define MAX_TASKS 4096
#define LOOKS 6
#define MAX_LISTED_THREADS 64
/* The offset of a thread's id in glibc's thread control block. The id is checked against /proc. */
#define GLIBC_THREAD_ID_OFFSET 720

struct task {
	pid_t thread, inner_thread; /* `inner_thread` is the id in the thread's pid namespace */
	bool has_python;
};

static char *read_task_file(pid_t pid, pid_t thread, const char *name)
{
	g_autofree char *path = g_strdup_printf("task/%d/%s", thread, name);
	char *text = proc_read_file(pid, path);

	return text ? g_strchomp(text) : NULL;
}

struct task_list {
	pid_t pid;
	GArray *tasks;
	u64 switches; /* a hash of the context switch counts of all threads */
	bool any_runs;
};

static u64 count_in(const char *status, const char *field)
{
	const char *found = status ? strstr(status, field) : NULL;

	return found ? g_ascii_strtoull(found + strlen(field), NULL, 10) : 0;
}

static bool list_task(pid_t thread, void *context)
{
	struct task_list *list = context;
	g_autofree char *status = read_task_file(list->pid, thread, "status");
	char *ids = status ? strstr(status, "\nNSpid:") : NULL;
	struct task task = {thread, thread, false};

	list->any_runs |= status && strstr(status, "\nState:\tR");
	list->switches =
		hash_mix(hash_mix(list->switches, thread),
			 count_in(status, SLEEPS_FIELD) + count_in(status, PREEMPTIONS_FIELD));
	if (ids) {
		ids[strcspn(ids + 1, "\n") + 1] = 0;
		task.inner_thread = (pid_t)g_ascii_strtoll(strrchr(ids, '\t') ?: "", NULL, 10);
	}
	g_array_append_val(list->tasks, task);
	return list->tasks->len >= MAX_TASKS;
}

/*
 * Returns a hash that is equal for two samples if every Python thread is at the same line. A loop
 * that mostly sleeps would look stuck too, so the hash includes how often the main thread has
 * slept. The sleeps of other threads are left out, because they wake up even in an idle job.
 */
static u64 digest_of(pid_t pid, struct python_heap *fresh, const GArray *frames)
{
	g_autofree char *status = read_task_file(pid, pid, "status");
	u64 digest = count_in(status, SLEEPS_FIELD);

	array_for_each(const struct python_root_frame, frame, frames) {
		struct python_place place;

		if (!frame->depth && python_frame_place(fresh, frame->address, &place)) {
			digest = hash_mix(hash_mix(digest, g_str_hash(place.function)), place.line);
			python_place_clear(&place);
		}
	}
	return digest;
}

static struct census_thread describe_task(pid_t pid, pid_t thread, const char *name,
					  struct snapshot *out)
{
	g_autofree char *wait = thread ? read_task_file(pid, thread, "wchan") : NULL;

	return (struct census_thread){
		.pid = pid,
		.tid = thread,
		.name = snapshot_string(out, name),
		.waits_in = snapshot_string(out, wait && *wait && *wait != '0' ? wait : NULL),
	};
}

static pid_t thread_of(const struct python_heap *fresh, u64 pthread, GArray *tasks)
{
	pid_t inner = (pid_t)python_heap_word(fresh, pthread + GLIBC_THREAD_ID_OFFSET);

	array_for_each(struct task, task, tasks) {
		if (task->inner_thread == inner) {
			task->has_python = true;
			return task->thread;
		}
	}
	return 0;
}

/* From 3.14 CPython tells the kernel each thread's name, which a job may take from its data. */
static bool may_show_name(const struct census_subject *subject, const char *name)
{
	g_autofree char *process = read_task_file(subject->pid, subject->pid, "comm");

	return !g_strcmp0(name, process) || python_code_has_name(subject->python, name);
}

/* Reports the thread at its innermost line of user code, or else at its innermost line. */
static void add_python_thread(struct census_subject *subject, struct python_heap *fresh,
			      const struct python_root_frame *innermost,
			      const struct python_root_frame *outermost, GArray *tasks,
			      struct snapshot *out)
{
	pid_t id = thread_of(fresh, innermost->pthread, tasks);
	g_autofree char *name = id ? read_task_file(subject->pid, id, "comm") : NULL;
	struct census_thread thread = describe_task(
		subject->pid, id, !name || may_show_name(subject, name) ? name : "<name>", out);
	const struct python_root_frame *frame = innermost;
	struct python_place place, inner;

	while (frame > outermost &&
	       !python_is_user_code(fresh, python_frame_code(fresh, frame->address)))
		frame--;
	if (!python_is_user_code(fresh, python_frame_code(fresh, frame->address)))
		frame = innermost;
	if (python_frame_place(fresh, frame->address, &place)) {
		g_auto(SourceText) text = source_text_read(subject, place.file);
		bool is_user = own_code_origin(subject->own, place.file) == ORIGIN_USER;
		g_autofree char *source = is_user ? source_text_line(&text, place.line) : NULL;

		thread.at = (struct statement){snapshot_string(out, text.name),
					       snapshot_string(out, place.function),
					       snapshot_string(out, source), place.line};
		python_place_clear(&place);
	}
	if (frame != innermost && python_frame_place(fresh, innermost->address, &inner)) {
		g_autofree char *file = g_path_get_basename(inner.file);

		thread.inside =
			snapshot_printf(out, "%s (%s:%u)", inner.function, file, inner.line);
		python_place_clear(&inner);
	}
	g_array_append_val(out->threads, thread);
}

static void add_threads(struct census_subject *subject, struct python_heap *fresh,
			const GArray *frames, GArray *tasks, struct snapshot *out)
{
	const struct python_root_frame *outermost = NULL;

	array_for_each(const struct python_root_frame, frame, frames) {
		outermost = outermost ?: frame;
		if (frame->depth)
			continue;
		if (out->threads->len < MAX_LISTED_THREADS)
			add_python_thread(subject, fresh, frame, outermost, tasks, out);
		outermost = NULL;
	}
	array_for_each(const struct task, task, tasks) {
		if (task->has_python || out->threads->len >= MAX_LISTED_THREADS)
			continue;
		g_autofree char *name = read_task_file(subject->pid, task->thread, "comm");
		struct census_thread thread = describe_task(subject->pid, task->thread, name, out);

		g_array_append_val(out->threads, thread);
	}
}

/* A Python thread that spins in native code stays at its line, as in a collective that hangs. */
static bool python_stays(pid_t pid, struct python_heap *fresh, double seconds, GArray **frames)
{
	u64 digest = 0;

	for (u32 look = 0; look < LOOKS; look++) {
		g_usleep(look ? (gulong)(seconds * G_USEC_PER_SEC / (LOOKS - 1)) : 0);
		g_array_unref(*frames);
		*frames = python_root_frames(fresh, 1);
		u64 now = digest_of(pid, fresh, *frames);

		if (look && now != digest)
			return false;
		digest = now;
	}
	return true;
}

static struct task_list list_tasks(pid_t pid, GArray *tasks)
{
	struct task_list list = {pid, g_array_set_size(tasks, 0), .any_runs = false};

	proc_find_thread(pid, list_task, &list);
	return list;
}

/*
 * The threads are listed twice. A thread that ran in between is either still running, or has a
 * higher count of context switches.
 */
bool census_watch_threads(struct census_subject *subject, double seconds, struct snapshot *out)
{
	g_autoptr(GArray) tasks = array_new(struct task);
	g_autoptr(GArray) frames = array_new(struct python_root_frame);
	struct task_list before = list_tasks(subject->pid, tasks);
	struct python_heap fresh = python_heap_open(
		&subject->layout, subject->python ? subject->python->runtime_address : 0,
		subject->direct, subject->direct);

	fresh.own = subject->own;
	bool has_same_lines =
		subject->python && python_stays(subject->pid, &fresh, seconds, &frames);

	if (!subject->python && !before.any_runs)
		g_usleep((gulong)(seconds * G_USEC_PER_SEC));
	struct task_list after = list_tasks(subject->pid, tasks);
	bool is_still = (has_same_lines || !subject->python) && !before.any_runs &&
			!after.any_runs && before.switches == after.switches &&
			tasks->len < MAX_TASKS;

	if (is_still || has_same_lines)
		add_threads(subject, &fresh, frames, tasks, out);
	python_heap_close(&fresh);
	return is_still;
}
