/*
 * Keeps the tracker's list of a process's mappings current. It passes mapping calls on to the
 * tracker, and reads /proc/PID/maps to make up for calls that were missed.
 */
#include "collect/address_space.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "runtime/range_kind.h"

#define CODE_CHECK_NS (5 * NS_PER_MS)
/* A mapping that was this old when /proc was last read is assumed not to have been replaced. */
#define SETTLED_NS (5 * NS_PER_S)

/* One pass over /proc's list of a process's mappings. */
struct space_pass {
	const struct watched *process;
	struct kind_hints hints;
	u64 now_ns;
};

/* shmat() does not report the size that it attached, so the size is read from /proc. */
static bool complete_shmat(pid_t pid, struct mapping_event *event)
{
	struct proc_maps maps;

	if (proc_read_maps(pid, &maps))
		return false;
	const struct proc_mapping *mapped = proc_maps_find(&maps, event->address);

	event->call = CALL_MMAP;
	event->backing = BACKING_SHARED_MEMORY;
	event->size_bytes = mapped && mapped->shared ? mapped->end - event->address : 0;
	proc_maps_clear(&maps);
	return event->size_bytes;
}

void space_handle(struct watched *process, struct mapping_event event)
{
	struct trace *trace = watched_sampled_trace(process, event.stack_id);

	if (event.protection & PROT_EXEC && event.backing != BACKING_NONE) {
		process->image->stale = true;
		process->space.code_mapped_ns = process->space.code_mapped_ns ?: event.time_ns;
	}
	if (event.call == CALL_SHMAT && !complete_shmat(process->pid, &event))
		return;
	/* Only the names of its callers show what an anonymous mapping is for, so resolve them. */
	if (trace && event.backing == BACKING_NONE &&
	    (event.call == CALL_MMAP || event.call == CALL_MREMAP))
		trace_stack(trace);
	process->scan.changed = true;
	watched_tell(process, (struct fact){FACT_MAPPING, .mapping = {&event, trace}});
}

void space_notice(struct watched *process, const struct notice *notice)
{
	process->space.has_gap = true;
	process->image->stale |= !notice->windowed;
}

static void tell_range(const struct space_pass *pass, enum fact_kind kind, struct range_fact range)
{
	watched_tell(pass->process, (struct fact){kind, .time_ns = pass->now_ns, .range = range});
}

static const struct mapping *known_after(const struct space_pass *pass, u64 address)
{
	return mappings_first_after(pass->process->tracker->mappings, address);
}

/*
 * A gap is mapped memory that the tracker does not know. The range before it may have grown into
 * it, as a heap or a reallocated block does. Returns where the rest of the gap starts.
 */
static u64 grow_into_gap(const struct space_pass *pass, const struct proc_mapping *mapped,
			 u64 start, u64 end)
{
	const struct mapping *before = known_after(pass, start - 1);

	if (!before || before->start >= start || before->start < mapped->start ||
	    before->kind != MEMORY_HEAP ||
	    memory_kind_of_range(&pass->hints, mapped, before->start, &end) != MEMORY_HEAP ||
	    end <= start)
		return start;
	tell_range(pass, FACT_RANGE_SEEN, (struct range_fact){start, end, MEMORY_HEAP, true});
	return end;
}

static void fill_gaps(const struct space_pass *pass, const struct proc_mapping *mapped)
{
	for (u64 at = mapped->start; at < mapped->end;) {
		const struct mapping *next = known_after(pass, at);
		u64 gap_end = next ? MIN(next->start, mapped->end) : mapped->end;
		u64 resume = next ? next->end : mapped->end;

		if (at < gap_end)
			at = grow_into_gap(pass, mapped, at, gap_end);
		while (at < gap_end) {
			struct range_fact part = {.start = at, .end = gap_end};

			part.kind = memory_kind_of_range(&pass->hints, mapped, at, &part.end);
			tell_range(pass, FACT_RANGE_SEEN, part);
			at = part.end;
		}
		at = resume;
	}
}

/*
 * Drops recent ranges without a stack that no longer match /proc. The kernel reuses the address of
 * the range freed last, so a leaked mapping can replace a temporary one unnoticed.
 */
static void drop_replaced(const struct space_pass *pass, const struct proc_mapping *mapped,
			  u64 since_ns)
{
	const struct mapping *range;

	for (u64 at = mapped->start;
	     (range = known_after(pass, at)) && range->start < mapped->end && at < mapped->end;) {
		u64 start = MAX(range->start, mapped->start), end = mapped->end;

		at = MIN(range->end, mapped->end);
		if (!range->trace && range->time_ns >= since_ns &&
		    range->kind != MEMORY_THREAD_STACK &&
		    (memory_kind_of_range(&pass->hints, mapped, start, &end) != range->kind ||
		     end < at))
			tell_range(pass, FACT_RANGE_GONE, (struct range_fact){start, .end = at});
	}
}

/* Returns the program's break, or 0. */
static u64 compare_maps(struct space_pass *pass, const struct proc_maps *maps)
{
	const struct space *space = &pass->process->space;
	u64 young_ns = MAX(space->read_ns, SETTLED_NS) - SETTLED_NS, program_break = 0;

	array_for_each(const struct proc_mapping, mapped, maps->mappings) {
		u64 hole = pass->hints.before ? pass->hints.before->end : 0;

		tell_range(pass, FACT_RANGE_GONE, (struct range_fact){hole, .end = mapped->start});
		if (space->has_gap)
			drop_replaced(pass, mapped, young_ns);
		fill_gaps(pass, mapped);
		pass->hints.before = mapped;
		if (g_str_equal(mapped->path, "[heap]"))
			program_break = mapped->end;
	}
	return program_break;
}

void space_read(struct watched *process)
{
	const struct source_tracker *calls = &process->tracker->sources[SOURCE_MAPPINGS];
	struct space_pass pass = {
		process,
		{process->pid, &process->image->memory, process->image->python,
		 watched_heap_is_opaque(process), NULL,
		 process->image->python && process->image->python->layout.has_mimalloc},
		monotonic_ns()};
	struct range_fact whole = {0};
	struct proc_maps maps;

	if (!proc_read_maps(process->pid, &maps)) {
		whole.end = compare_maps(&pass, &maps);
		proc_maps_clear(&maps);
	}
	tell_range(&pass, FACT_SPACE_READ, whole);
	process->space.read_ns = pass.now_ns;
	process->space.has_gap = !resources_has_probes(process->resources) ||
				 (calls->windowed && !calls->generation);
}

static bool misses_code(const struct watched *process)
{
	return !resources_has_probes(process->resources) || process->on_standby ||
	       process->tracker->sources[SOURCE_MAPPINGS].windowed;
}

void space_note_code(struct watched *process, s64 code_bytes)
{
	if (!misses_code(process))
		return;
	process->image->stale |= code_bytes != process->space.code_bytes;
	process->space.code_bytes = code_bytes;
	process->space.code_checked_ns = monotonic_ns();
}

void space_check_code(struct watched *process)
{
	struct proc_status status;

	if (misses_code(process) &&
	    monotonic_ns() >= process->space.code_checked_ns + CODE_CHECK_NS &&
	    !proc_read_status(process->pid, &status))
		space_note_code(process, status.code_bytes);
}
