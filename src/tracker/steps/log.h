/*
 * The tensors that were made on one GPU or the host, in order, with their roles. Time is counted in
 * allocations: *moment* i is just after tensor i was made. A role follows from the phase that made
 * a tensor, and from the phases that it lives to see:
 *
 *     made in        and still live when        is
 *     forward        backward starts            an activation, until backward ends
 *     backward       backward ends              a gradient
 *     the optimizer  that returns               its state
 *     between steps  forward starts             another variable's
 *
 * All else is a temporary.
 */
#pragma once

#include "base/hash_table.h"
#include "model/observation.h"
#include "tracker/steps/step_phase.h"

#define NEVER UINT32_MAX

struct step_tensor {
	const struct stack *stack; /* the log holds a reference to it */
	const char *module;
	u64 block;
	s64 size_bytes, total_bytes;
	u32 freed_at; /* the number of the first allocation at which it is no longer live */
	/* The number of the allocation from which only a variable keeps this activation alive. */
	u32 kept_at;
	struct step_call call;
	u8 role; /* enum tensor_role */
};

struct step_log {
	GArray *tensors;
	/*
	 * The log starts at this index. Earlier entries are older tensors that were still live when
	 * step_log_cut() ran.
	 */
	u32 first;
	struct table live, calls;
	s64 live_bytes;
	u64 began_ns, latest_ns; /* the times of the log's first and latest allocation */

	enum step_phase phase;
	bool has_modules;
	/* The allocation numbers at which the current phase and the last forward pass began. */
	u32 phase_at, forward_at;
	u32 backward_end;  /* 1 + the index of the latest tensor of a backward pass; or 0 */
	GArray *step_ends; /* u32: the `backward_end` of each backward pass known to be over */
};

/* The allocations of a log from number `from` up to, but not including, number `to`. */
struct step_span {
	u32 from, to;
};

void step_log_open(struct step_log *log);
void step_log_close(struct step_log *log);
/* Empties the log. Call it when allocations or frees of tensors have been missed. */
void step_log_forget(struct step_log *log);

void step_log_add(struct step_log *log, const struct step_tensor_fact *fact, s64 size_bytes,
		  const struct stack *stack, u64 time_ns);
void step_log_remove(struct step_log *log, u64 address);
/*
 * Drops the tensors that were freed before allocation number `moment`, from which the log then
 * starts.
 */
void step_log_cut(struct step_log *log, u32 moment);

static inline struct step_tensor *step_tensor_at(const struct step_log *log, u32 index)
{
	return &g_array_index(log->tensors, struct step_tensor, index);
}

static inline bool step_tensor_is_live(const struct step_log *log, u32 index, u32 moment)
{
	return index <= moment && step_tensor_at(log, index)->freed_at > moment;
}

static inline bool step_log_has_backward(const struct step_log *log)
{
	return log->backward_end > log->first;
}
