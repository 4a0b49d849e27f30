/*
 * Finds the peak of host tensors, for a job that trains on the CPU. No allocator counter covers
 * them, so the peak includes only the tensors that were traced.
 */
#pragma once

#include "tracker/allocations.h"
#include "tracker/steps/trace.h"

/* The tensor must already be in the allocation table. */
void host_steps_add(struct step_trace *trace, const struct allocations *allocations,
		    const struct step_tensor_fact *fact);
void host_steps_update(struct step_trace *trace, u64 now_ns);
/*
 * Adds the peak of host tensors to `snapshot`, unless it is small or the process has tensors on a
 * GPU.
 */
void host_steps_describe(const struct step_trace *trace, pid_t pid, u64 start_ns,
			 struct snapshot *snapshot);
