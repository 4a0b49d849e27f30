/* What a report cannot see, and why. */
#include "base/log.h"
#include "base/text.h"
#include "collect/watched.h"

static const char *const source_names[SOURCE_COUNT] = {"heap", "CPU tensor", "GPU tensor",
						       "CUDA driver", [SOURCE_MAPPINGS] = "mapped"};

static const char *const drop_causes[DROP_COUNT] = {
	[DROP_BULK] = "the event buffer was full; totals were recovered, but not all stacks",
	[DROP_CONTROL] = "the event buffer was full; processes were found again through /proc",
	[DROP_DRIVER] = "the event buffer was full; the gpu and pinned layers started afresh",
	[DROP_BLOCK] =
		"there was no room for more live blocks, so totals are too low; raise --max-blocks",
	[DROP_THREAD] = "there was no room for more threads, so totals are too low",
	[DROP_RETURN] = "calls that interrupted an allocator from another stack were left out",
	[DROP_SKIPPED] = ("the kernel skipped a hook that it had preempted, in any process; "
			  "mappings were read again from /proc, so some have no stack"),
	[DROP_PROCESS] = "there was no room for more processes",
	[DROP_SCRATCH] = "too many threads were unwinding at once, so some blocks have no stack",
};

void notes_describe(struct tracker *tracker, struct snapshot *snapshot)
{
	for (u32 i = 0; i < tracker->notes->len; i++)
		snapshot_note(snapshot, "%s", (const char *)tracker->notes->pdata[i]);
	for (int drop = 0; drop < DROP_COUNT; drop++) {
		u64 count = kernel_drops(tracker->context.kernel, drop);

		snapshot->accuracy.lost_events += count;
		if (count)
			snapshot_note(snapshot, "%" PRIu64 " events were lost: %s", count,
				      drop_causes[drop]);
	}
	if (tracker->suspended_ns)
		snapshot_note(
			snapshot,
			"memleak-gpu was suspended for %s with its probes off, so blocks count "
			"from when it went on, and pages from that time have only a likely line",
			format_duration((double)tracker->suspended_ns / NS_PER_S).text);
	if (tracker->missed_command)
		snapshot_note(snapshot, "the command became another program, which ended before it "
					"could be probed; start that program directly");
	if (tracker->refused_processes)
		snapshot_note(snapshot, "some processes are not watched: the limit is %d at once",
			      MAX_PROCESSES);
	if (governor_fault_gap_ns(tracker->governor))
		snapshot_note(snapshot,
			      "page faults were too frequent to follow all the time, so some pages "
			      "are put on the line that mapped them or touched their neighbours; a "
			      "larger --max-overhead follows more");
	if (tracker->least_shift)
		snapshot_note(snapshot,
			      "the limit of %u live blocks was reached, so new ones are sampled, "
			      "one per %s; --max-blocks raises it",
			      tracker->options.max_blocks,
			      format_size(1LL << tracker->least_shift).text);
}

static char *explain_no_allocator(const struct tracker *tracker, const struct tracked *process)
{
	const struct module *program = process->image->executable;
	const char *prefix = tracker->options.symbols_prefix;

	if (tracker->options.object || prefix)
		return g_strdup_printf(
			"%s has no %smalloc and %sfree in %s; check --obj and --symbols-prefix",
			process->status.comm, prefix ?: "", prefix ?: "",
			tracker->options.object ?: "any library");
	if (program && program->elf && elf_file_is_static(program->elf))
		return g_strdup_printf("%s is a static binary without a malloc symbol, so its heap "
				       "cannot be traced; "
				       "build it unstripped, or use --layers pages,mmap",
				       program->code.name);
	return NULL;
}

static bool lacks_allocator(const struct tracker *tracker, const struct tracked *process)
{
	return tracker_has(tracker, LAYER_HEAP) && process->image->code->len &&
	       !image_allocator(process->image);
}

void notes_describe_process(struct tracker *tracker, const struct tracked *process,
			    struct snapshot *snapshot)
{
	const struct features *features = kernel_features(tracker->context.kernel);
	const struct cpython *python = process->image->python;
	g_autofree char *no_allocator =
		lacks_allocator(tracker, process) ? explain_no_allocator(tracker, process) : NULL;

	if (no_allocator)
		snapshot_note(snapshot, "%s", no_allocator);
	if (process->sources[SOURCE_MAPPINGS].windowed)
		snapshot_note(snapshot,
			      "system calls are too frequent here to follow all the time, so "
			      "mappings are seen "
			      "in brief windows and new libraries a little late; a "
			      "larger --max-overhead follows more");
	/* The kernels that came between those two features match a link by the main thread. */
	if (process->status.live_thread && process->status.live_thread != process->pid &&
	    !process->exited_ns && features->multi_links && !features->sessions)
		snapshot_note(snapshot,
			      "the main thread of pid %d has exited, and this kernel may hide the "
			      "others' allocations; the pages and mmap layers are not affected",
			      process->pid);
	if (python && !python->supported)
		snapshot_note(snapshot,
			      "Python %s is not a version that we can read (3.9 to 3.14), so its "
			      "stacks are native only",
			      python->version);
	for (int source = 0; source < SOURCE_COUNT; source++) {
		const struct source_status *status = &process->sources[source];

		if (status->without_extras)
			snapshot_note(snapshot,
				      "pid %d switches CUDA contexts too often to follow, so a "
				      "driver block's device may be unknown",
				      process->pid);
		if (status->error)
			snapshot_note(snapshot, "the %s probes could not be attached to %s: %s",
				      source_names[source], process->status.comm,
				      g_strerror(-status->error));
		else if (status->restarts && !status->windowed && tracker->processes->len < 8)
			snapshot_note(
				snapshot, "%s blocks of pid %d count from %s after attach, when %s",
				source_names[source], process->pid,
				format_duration(tracker_elapsed_s(tracker, status->since_ns)).text,
				status->was_reattached ? "its probes were attached again"
						       : "it became quiet enough to follow");
	}
	array_for_each(const struct mapped_code, mapped, process->image->code) {
		const struct plan *plan = mapped->module ? mapped->module->plan : NULL;

		for (u32 i = 0; plan && i < plan->skipped->len; i++)
			snapshot_note(
				snapshot,
				"%s in %s cannot be probed safely, so its blocks may be missing",
				(const char *)plan->skipped->pdata[i], mapped->module->code.name);
	}
}

static int check_pid(struct tracker *tracker, pid_t pid)
{
	const struct tracker_options *options = &tracker->options;
	struct tracked *process = members_find(tracker, pid);
	bool has_other_layers =
		tracker_has(tracker, LAYER_PAGES) || tracker_has(tracker, LAYER_MMAP);

	if (options->target.kind == TARGET_PID && tracker_is_done(tracker))
		return log_error(-ESRCH, "process %d exited while we were attaching", pid);
	if (!process)
		return 0;
	const struct module *allocator = image_allocator(process->image);
	g_autofree char *problem =
		lacks_allocator(tracker, process) ? explain_no_allocator(tracker, process) : NULL;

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

int tracker_check(struct tracker *tracker)
{
	int error = 0;

	for (u32 i = 0; !error && target_pid_at(&tracker->options.target, i); i++)
		error = check_pid(tracker, target_pid_at(&tracker->options.target, i));
	return error;
}
