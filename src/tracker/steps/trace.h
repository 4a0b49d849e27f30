/* A log of tensors, and the highest peak that its whole steps have shown. */
#pragma once

#include "tracker/steps/log.h"

struct step_trace {
	struct step_log log;
	struct snapshot *traced; /* has one peak; or NULL */
	u64 traced_ns;
	double step_s; /* if something else knows it; else 0, and only backward passes end steps */
	/* The last failure, while the log has gone on since. */
	const struct stack *failed_stack; /* held */
	u32 failed_at;
};

void step_trace_open(struct step_trace *trace);
void step_trace_close(struct step_trace *trace);

void step_trace_add(struct step_trace *trace, const struct step_tensor_fact *fact, s64 size_bytes,
		    const struct stack *stack, u64 time_ns);
/* Describes the whole steps that the log has, if any. */
void step_trace_take(struct step_trace *trace, u64 now_ns);
/* From now on tensors go unseen. `is_whole` says that none has done so until now. */
void step_trace_end(struct step_trace *trace, bool is_whole, u64 now_ns);
/* Of its peak; 0 if it has none. */
s64 step_trace_bytes(const struct step_trace *trace);
/* Whether one peak is lower than another by more than SAME_PEAK_PARTS allows. */
bool step_peak_is_below(s64 bytes, s64 other_bytes);
