/* A step trace: a log of tensors, and the highest peak of the whole steps in it. */
#pragma once

#include "tracker/steps/log.h"

struct step_trace {
	struct step_log log;
	struct snapshot *traced; /* has one peak; or NULL */
	u64 traced_ns;
	/* The step length, if known from elsewhere; if 0, only backward passes end steps. */
	double step_s;
	/* Allocated bytes between steps and at the peak, from the allocator's counters. */
	s64 floor_bytes, peak_bytes;
	/* The last failed allocation, unless the log has been cut or emptied since. */
	const struct stack *failed_stack; /* the step trace keeps this stack alive */
	u32 failed_at;
};

void step_trace_open(struct step_trace *trace);
void step_trace_close(struct step_trace *trace);

void step_trace_add(struct step_trace *trace, const struct step_tensor_fact *fact, s64 size_bytes,
		    const struct stack *stack, u64 time_ns);
/* Updates `traced` from the whole steps in the log, if there are any. */
void step_trace_take(struct step_trace *trace, u64 now_ns);
/* Call when tensors stop being recorded. `is_whole` means that none was missed before now. */
void step_trace_end(struct step_trace *trace, bool is_whole, u64 now_ns);
/* The size of the traced peak; 0 if there is none. */
s64 step_trace_bytes(const struct step_trace *trace);
/* Whether one peak is lower than another by more than 1 / SAME_PEAK_PARTS of that other. */
bool step_peak_is_below(s64 bytes, s64 other_bytes);
