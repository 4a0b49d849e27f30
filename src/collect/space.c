/* A process's address space: from its calls while we see them, and from /proc when we do not. */
#include <sys/mman.h>

#include "base/clock.h"
#include "collect/watched.h"

#define CODE_CHECK_NS (5 * NS_PER_MS)

void space_handle(struct tracked *process, struct mapping_event event)
{
	struct trace *trace = sampled_trace(process, event.stack_id);

	if (event.protection & PROT_EXEC && event.backing != BACKING_NONE) {
		process->image->stale = true;
		process->space.code_mapped_ns = process->space.code_mapped_ns ?: event.time_ns;
	}
	if (!mappings_complete(process->mappings, process->pid, &event))
		return;
	process->residence.changed = true;
	/* Pages that move, and the ends of a range that is cut, are never gone. */
	bool moves = event.call == CALL_MREMAP;

	if (process->pages && !moves)
		pages_apply(process->pages, &event, trace);
	ledger_begin_batch(process->ledger);
	mappings_apply(process->mappings, &event, trace);
	if (process->pages && moves)
		pages_apply(process->pages, &event, trace);
	ledger_end_batch(process->ledger, event.time_ns);
}

void space_notice(struct tracked *process, const struct notice *notice)
{
	const struct source_status *status = &process->sources[SOURCE_MAPPINGS];
	struct space *space = &process->space;

	if (!status->windowed) {
		windows_keep_survivors(process, SOURCE_MAPPINGS, 0);
	} else if (status->generation) {
		/* As with blocks: what the first third made and the rest did not unmap. */
		u64 recorded_ns = MAX((notice->time_ns - space->window_ns) / 3, 1);

		mappings_disown(process->mappings, space->window_ns + recorded_ns);
		windows_keep_survivors(process, SOURCE_MAPPINGS, recorded_ns);
	}
	/* Another line may unmap a range in the gap, and map its own in that place. */
	mappings_disown(process->mappings, 0);
	mappings_set_windowed(process->mappings, notice->windowed);
	space->window_ns = notice->time_ns;
	space->has_gap = true;
	process->image->stale |= !notice->windowed;
	windows_note(process, notice);
}

void space_read(struct tracked *process)
{
	const struct source_status *status = &process->sources[SOURCE_MAPPINGS];
	struct kind_hints hints = {process->pid, &process->image->memory, process->image->python,
				   members_heap_is_opaque(process), NULL};

	mappings_synchronise(process->mappings, &hints, process->space.has_gap);
	process->space.has_gap = status->windowed && !status->generation;
}

void space_check_code(struct tracked *process)
{
	struct space *space = &process->space;
	struct proc_status status;

	if (!process->sources[SOURCE_MAPPINGS].windowed ||
	    monotonic_ns() < space->code_checked_ns + CODE_CHECK_NS ||
	    proc_read_status(process->pid, &status))
		return;
	process->image->stale |= status.code_bytes != space->code_bytes;
	space->code_bytes = status.code_bytes;
	space->code_checked_ns = monotonic_ns();
}
