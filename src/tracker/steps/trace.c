/* The step trace: finds the whole steps in a log, takes their peak, and keeps the log short. */
#include "tracker/steps/trace.h"

#include "tracker/steps/peak.h"

/* Bounds the log's memory, which is 56 bytes for each tensor. */
#define MAX_LOGGED_TENSORS (1 << 16)
/*
 * With no backward pass to separate steps, wait for this many step lengths: one whole step and one
 * on either side.
 */
#define LOGGED_STEPS 3
/* Two peaks count as equal if they differ by at most 1 / SAME_PEAK_PARTS. */
#define SAME_PEAK_PARTS 64

void step_trace_open(struct step_trace *trace)
{
	*trace = (struct step_trace){0};
	step_log_open(&trace->log);
}

void step_trace_close(struct step_trace *trace)
{
	step_log_close(&trace->log);
	snapshot_unref(trace->traced);
	stack_release(trace->failed_stack);
}

s64 step_trace_bytes(const struct step_trace *trace)
{
	return trace->traced ? g_array_index(trace->traced->peaks, struct peak, 0).bytes : 0;
}

bool step_peak_is_below(s64 bytes, s64 other_bytes)
{
	return bytes < other_bytes - other_bytes / SAME_PEAK_PARTS;
}

static s64 highest_bytes(const struct step_log *log, struct step_span span)
{
	s64 bytes = 0;

	for (u32 i = span.from; i < span.to; i++)
		bytes = MAX(bytes, step_tensor_at(log, i)->total_bytes);
	return bytes;
}

/*
 * Whether memory falls to the floor within `span`. The tolerance is a fraction of what a step adds,
 * since a fraction of a large model's total could exceed the whole step.
 */
static bool touches_floor(const struct step_trace *trace, struct step_span span)
{
	s64 low_bytes =
		trace->floor_bytes + (trace->peak_bytes - trace->floor_bytes) / SAME_PEAK_PARTS;

	for (u32 i = span.from; i < span.to; i++) {
		const struct step_tensor *tensor = step_tensor_at(&trace->log, i);

		if (tensor->total_bytes - tensor->size_bytes <= low_bytes)
			return true;
	}
	return false;
}

/*
 * Whether the log itself shows a whole step: memory is at the floor before `middle`, at the peak
 * within it, and at the floor again after it. The counters are read too seldom to catch most brief
 * spikes, so `step_s` may be many real steps long.
 */
static bool shows_whole_step(const struct step_trace *trace, struct step_span middle)
{
	const struct step_log *log = &trace->log;

	return step_peak_is_below(trace->floor_bytes, trace->peak_bytes) &&
	       !step_peak_is_below(highest_bytes(log, middle), trace->peak_bytes) &&
	       touches_floor(trace, (struct step_span){log->first, middle.from}) &&
	       touches_floor(trace, (struct step_span){middle.to, log->tensors->len});
}

static void take_peak(struct step_trace *trace, struct step_span span, u64 now_ns)
{
	s64 bytes = highest_bytes(&trace->log, span);

	if (!bytes || step_peak_is_below(bytes, step_trace_bytes(trace)))
		return;
	snapshot_unref(trace->traced);
	trace->traced = step_peak_of(&trace->log, span);
	trace->traced_ns = now_ns;
}

static void cut_log(struct step_trace *trace, u32 moment)
{
	stack_replace(&trace->failed_stack, NULL);
	step_log_cut(&trace->log, moment);
}

/*
 * Takes the peak of the log's whole steps. A new log misses older tensors that are live in its
 * first step, so that step is used only if no later step will come.
 */
static void take_steps(struct step_trace *trace, bool is_last, u64 now_ns)
{
	struct step_log *log = &trace->log;
	const u32 *ends = (const void *)log->step_ends->data;
	u32 count = log->step_ends->len, third = (log->tensors->len - log->first) / LOGGED_STEPS;
	double logged_s = (double)(log->latest_ns - log->began_ns) / NS_PER_S;
	struct step_span middle = {log->first + third, log->first + 2 * third};

	if (count >= (log->first || is_last ? 2 : 3)) {
		take_peak(trace,
			  (struct step_span){ends[!log->first && count > 2], ends[count - 1]},
			  now_ns);
		cut_log(trace, ends[count - 1]);
	} else if (!step_log_has_backward(log) && log->phase == STEP_FORWARD && trace->step_s > 0 &&
		   third &&
		   (logged_s > LOGGED_STEPS * trace->step_s || shows_whole_step(trace, middle))) {
		take_peak(trace, middle, now_ns);
		cut_log(trace, log->tensors->len);
	}
}

static void forget_log(struct step_trace *trace)
{
	stack_replace(&trace->failed_stack, NULL);
	step_log_forget(&trace->log);
}

void step_trace_add(struct step_trace *trace, const struct step_tensor_fact *fact, s64 size_bytes,
		    const struct stack *stack, u64 time_ns)
{
	if (trace->log.tensors->len >= MAX_LOGGED_TENSORS) {
		take_steps(trace, true, time_ns);
		if (trace->log.tensors->len >= MAX_LOGGED_TENSORS / 2)
			forget_log(trace);
	}
	step_log_add(&trace->log, fact, size_bytes, stack, time_ns);
}

void step_trace_take(struct step_trace *trace, u64 now_ns)
{
	take_steps(trace, false, now_ns);
}

void step_trace_end(struct step_trace *trace, bool is_whole, u64 now_ns)
{
	if (is_whole)
		take_steps(trace, true, now_ns);
	forget_log(trace);
}
