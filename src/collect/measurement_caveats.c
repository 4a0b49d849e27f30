/* The notes of a report that are about lost events, missing probes and limits. */
#include "collect/measurement_caveats.h"

#include "base/log.h"
#include "base/memory_quota.h"
#include "base/text.h"
#include "collect/stack_eviction.h"

static const char *const source_names[SOURCE_COUNT] = {"heap", "CPU tensor", "GPU tensor",
						       "CUDA driver", [SOURCE_MAPPINGS] = "mapped"};

static const char *const drop_causes[DROP_COUNT] = {
	[DROP_BULK] = "the event buffer was full; totals were recovered, but not all stacks",
	[DROP_CONTROL] = "the event buffer was full; processes were found again through /proc",
	[DROP_DRIVER] = "the event buffer was full; the gpu and pinned layers restarted from zero",
	[DROP_BLOCK] =
		"there was no room for more live blocks, so totals are too low; raise --max-blocks",
	[DROP_KERNEL_BLOCK] =
		"some kernel blocks could not be recorded, so the kernel layer is less exact",
	[DROP_THREAD] = "there was no room for more threads, so totals are too low",
	[DROP_RETURN] =
		("allocations by a signal handler or coroutine that had interrupted another "
		 "allocation were left out"),
	[DROP_SKIPPED] = ("the kernel did not report some system calls, perhaps of other "
			  "processes; mappings were read again from /proc, so some have no stack"),
	[DROP_PROCESS] = "there was no room for more processes",
	[DROP_SCRATCH] = "too many threads were unwinding at once, so some blocks have no stack",
};

static void note_drops(const struct resources *resources, struct snapshot *snapshot)
{
	const struct kernel *kernel = resources->context.kernel;

	for (int drop = 0; drop < DROP_COUNT; drop++) {
		u64 count = resources->past_drops[drop] + (kernel ? kernel_drops(kernel, drop) : 0);

		snapshot->accuracy.lost_events += count;
		if (count)
			snapshot_note(snapshot, "%" PRIu64 " events were lost: %s", count,
				      drop_causes[drop]);
	}
}

static void note_omissions(const struct resources *resources, struct snapshot *snapshot)
{
	static const char *const omissions[OMISSION_COUNT] = {
		[OMITTED_PROBES] = "the probes, so what was allocated meanwhile has no stack",
		[OMITTED_UNWIND_TABLES] = "some unwind tables, so native stacks may be cut short",
		[OMITTED_SYMBOLS] = "some symbols, so native frames may lack names or lines",
		[OMITTED_CENSUS] = "all or part of a census",
		[OMITTED_HOLDER_SEARCH] = "part of the search for holders",
	};
	struct quota quota = quota_read(false);
	g_autoptr(GString) list = g_string_new(NULL);

	quota.omissions &= ~((u32)resources->probes_await_memory << OMITTED_PROBES);
	for (int i = 0; i < OMISSION_COUNT; i++)
		if (quota.omissions >> i & 1)
			g_string_append_printf(list, "%s%s", list->len ? "; " : "", omissions[i]);
	if (resources->probes_await_memory)
		snapshot_note(snapshot, "memory is short, so there are no probes and no new stacks "
					"for now; run memleak-gpu outside the job's cgroup, or "
					"with more memory free, to get them");
	if (list->len)
		snapshot_note(snapshot, "while memory was short, memleak-gpu left out %s",
			      list->str);
}

void notes_describe(const struct dispatch *dispatch, u64 suspended_ns, struct snapshot *snapshot)
{
	const struct resources *resources = dispatch->members.resources;
	u64 merged = traces_merged(resources->context.traces);

	pointers_for_each(const char, note, resources->notes)
		snapshot_note(snapshot, "%s", note);
	note_omissions(resources, snapshot);
	note_drops(resources, snapshot);
	if (!resources_has_probes(resources))
		return;
	if (modules_refused_path(resources->context.modules))
		snapshot_note(snapshot,
			      "%s could not be read, as root or as its job's user, so stacks end "
			      "there; for a job on FUSE or NFS, grant memleak-gpu CAP_SETUID, "
			      "CAP_SETGID, CAP_SETPCAP and CAP_SYS_ADMIN, or run the job from a "
			      "local folder",
			      modules_refused_path(resources->context.modules));
	if (merged)
		snapshot_detail_note(
			snapshot,
			"more than %d different stacks, or %s of them, held memory, so %" PRIu64
			" newer ones were merged by their innermost frames; sizes are not affected",
			MAX_HELD_STACKS, format_size(MAX_HELD_STACK_BYTES).text, merged);
	if (suspended_ns)
		snapshot_note(
			snapshot,
			"memleak-gpu was suspended for %s with its probes off, so blocks count "
			"from when it resumed, and pages from that time have only a likely line",
			format_duration((double)suspended_ns / NS_PER_S).text);
	if (dispatch->members.missed_command)
		snapshot_note(snapshot, "the command became another program, which ended before it "
					"could be probed; start that program directly");
	if (dispatch->members.has_refused)
		snapshot_note(snapshot, "some processes are not watched: the limit is %d at once",
			      MAX_PROCESSES);
	if (dispatch->members.deferred_children.unprobed_count)
		snapshot_detail_note(
			snapshot,
			"%" PRIu64
			" short-lived processes ended unwatched: where many come and go, a "
			"child is watched once it has lived for a second or has grown; a larger "
			"--max-overhead watches more",
			dispatch->members.deferred_children.unprobed_count);
	if (governor_shared_costs(resources->governor).has_shed_faults)
		snapshot_detail_note(
			snapshot,
			"page faults were too frequent to follow all the time, so some pages "
			"are attributed to the line that mapped them or touched nearby pages; a "
			"larger --max-overhead follows more");
	if (dispatch->block_limit.shift)
		snapshot_detail_note(
			snapshot,
			"the limit of %u live blocks was reached, so new ones are sampled, "
			"one per %s; %s",
			resources->max_blocks, format_size(1LL << dispatch->block_limit.shift).text,
			resources->max_blocks < resources->options.max_blocks
				? "it is low because memory is short"
				: "--max-blocks raises it");
}

static char *explain_no_allocator(const struct watched *process)
{
	const struct module *program = process->image->executable;
	const char *prefix = process->resources->options.symbols_prefix;
	const char *object = process->resources->options.object;

	if (object || prefix)
		return g_strdup_printf(
			"%s has no %smalloc and %sfree in %s; check --obj and --symbols-prefix",
			process->status.comm, prefix ?: "", prefix ?: "", object ?: "any library");
	if (program && program->elf && elf_file_is_static(program->elf))
		return g_strdup_printf("%s is a static binary without a malloc symbol, so its heap "
				       "cannot be traced; "
				       "build it unstripped, or use --layers pages,mmap",
				       program->code.name);
	return NULL;
}

static bool lacks_allocator(const struct watched *process)
{
	return resources_has(process->resources, LAYER_HEAP) && process->image->code->len &&
	       !image_allocator(process->image);
}

/*
 * Whether the kernel matches a uprobe link to a process by its main thread. Kernels that have
 * multi-uprobe links but not yet uprobe sessions do.
 */
static bool matches_links_by_main_thread(const struct kernel *kernel)
{
	return kernel_features(kernel)->multi_links && !kernel_features(kernel)->sessions;
}

static void note_access(enum access access, struct snapshot *snapshot)
{
	g_autofree char *why = access_explain(access);

	snapshot_note(snapshot, "%s: %s",
		      access == ACCESS_NONE
			      ? "a process cannot be inspected, and gets no verdict"
			      : "a process's memory cannot be read, so it has no census, holders "
				"or GPU tensors",
		      why);
}

void notes_describe_process(const struct watched *process, struct snapshot *snapshot)
{
	const struct tracker *tracker = process->resources->tracker;
	const struct cpython *python = process->image->python;
	g_autofree char *no_allocator =
		lacks_allocator(process) ? explain_no_allocator(process) : NULL;

	if (process->access != ACCESS_MEMORY)
		note_access(process->access, snapshot);
	if (no_allocator)
		snapshot_note(snapshot, "%s", no_allocator);
	if (process->tracker->sources[SOURCE_MAPPINGS].windowed && !process->on_standby &&
	    !snapshot->no_probes && !process->scan.was_on_standby)
		snapshot_detail_note(
			snapshot, "system calls are too frequent here to follow all the time, so "
				  "mappings are seen "
				  "in brief windows and new libraries a little late; a "
				  "larger --max-overhead follows more");
	if (process->status.live_thread && process->status.live_thread != process->pid &&
	    process->governed && matches_links_by_main_thread(process->resources->context.kernel))
		snapshot_note(
			snapshot,
			"the main thread of pid %d has exited, and this kernel may hide other "
			"threads' allocations; the pages and mmap layers are not affected",
			process->pid);
	if (python && !python->supported)
		snapshot_note(snapshot,
			      "Python %s is not a supported version (" CPYTHON_VERSIONS "), so its "
			      "stacks have no Python frames",
			      python->version);
	for (int source = 0; source < SOURCE_COUNT && !snapshot->no_probes; source++) {
		const struct source_tracker *status = &process->tracker->sources[source];
		const struct source_trouble *trouble = &process->troubles[source];

		if (trouble->without_extras)
			snapshot_note(snapshot,
				      "pid %d switches CUDA contexts too often to follow, so a "
				      "driver block's device may be unknown",
				      process->pid);
		if (trouble->error)
			snapshot_note(snapshot, "the %s probes could not be attached to %s: %s",
				      source_names[source], process->status.comm,
				      g_strerror(-trouble->error));
		else if (status->restarts && !status->windowed && tracker->processes->len < 8)
			snapshot_detail_note(
				snapshot, "%s blocks of pid %d count from %s after attach, when %s",
				source_names[source], process->pid,
				format_duration(tracker_elapsed_s(tracker, status->since_ns)).text,
				status->was_reattached || process->resources->options.stands_by ||
						process->resources->were_probes_unloaded
					? "its probes were attached again"
					: "it became quiet enough to follow");
	}
	if (process->on_standby || snapshot->no_probes)
		return;
	array_for_each(const struct mapped_code, mapped, process->image->code) {
		const struct plan *plan = mapped->module ? mapped->module->plan : NULL;

		for (u32 i = 0; plan && i < plan->skipped->len; i++)
			snapshot_note(
				snapshot,
				"%s in %s cannot be probed safely, so its blocks may be missing",
				(const char *)plan->skipped->pdata[i], mapped->module->code.name);
	}
}

int notes_check_pid(struct members *members, pid_t pid)
{
	const struct collector_options *options = &members->resources->options;
	struct watched *process = members_find(members, pid);
	bool has_other_layers = options->layers & (LAYER_BIT(LAYER_PAGES) | LAYER_BIT(LAYER_MMAP) |
						   LAYER_BIT(LAYER_KERNEL));

	if (options->target.kind == TARGET_PID && members_are_done(members))
		return log_error(-ESRCH, "process %d exited while we were attaching", pid);
	if (!process)
		return 0;
	if (process->access == ACCESS_NONE && options->target.kind == TARGET_PID) {
		g_autofree char *why = access_explain(process->access);

		return log_error(-EACCES, "cannot read process %d: %s", pid, why);
	}
	const struct module *allocator = image_allocator(process->image);
	g_autofree char *problem = lacks_allocator(process) ? explain_no_allocator(process) : NULL;

	/* A command has not loaded its libraries yet. */
	if (options->target.kind == TARGET_COMMAND &&
	    !(process->image->executable && process->image->executable->elf &&
	      elf_file_is_static(process->image->executable->elf)))
		return 0;
	if (problem && (!has_other_layers || options->object || options->symbols_prefix))
		return log_error(-ENOENT, "%s", problem);
	if (problem)
		log_warning("%s", problem);
	log_info("watching %s (pid %d)%s%s%s%s", process->status.comm, process->pid,
		 allocator ? ", allocator " : "", allocator ? allocator->plan->allocator : "",
		 process->image->python ? ", Python " : "",
		 process->image->python ? process->image->python->version : "");
	return 0;
}
