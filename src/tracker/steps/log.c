/*
 * The step log: follows a training step's phases (forward, backward, optimizer) as tensors are
 * allocated, and assigns the tensors' roles at the end of each phase.
 */
#include "tracker/steps/log.h"

struct live_tensor {
	u64 address;
	u32 index;
};

struct known_call {
	u64 key;
	struct step_call call;
};

void step_log_open(struct step_log *log)
{
	*log = (struct step_log){array_new(struct step_tensor),
				 .live = TABLE_OF(struct live_tensor),
				 .calls = TABLE_OF(struct known_call), .step_ends = array_new(u32)};
}

void step_log_close(struct step_log *log)
{
	array_for_each(const struct step_tensor, tensor, log->tensors)
		stack_release(tensor->stack);
	g_array_unref(log->tensors);
	g_array_unref(log->step_ends);
	table_clear(&log->live);
	table_clear(&log->calls);
}

void step_log_forget(struct step_log *log)
{
	step_log_close(log);
	step_log_open(log);
}

static struct step_call call_of(struct step_log *log, const struct stack *stack, bool is_in_module)
{
	bool added;
	struct known_call *known = table_put(&log->calls, stack->serial + 1, &added);

	if (added)
		known->call = step_call_of(stack);
	struct step_call call = known->call;

	log->has_modules |= is_in_module;
	call.marks |= is_in_module ? IN_MODULE : 0;
	/*
	 * In code without nn.Module, the first call of no known phase after the backward pass
	 * starts the next forward pass.
	 */
	if (call.phase == STEP_PLAIN &&
	    (is_in_module || (!log->has_modules && log->phase >= STEP_BACKWARD)))
		call.phase = STEP_FORWARD;
	return call;
}

static enum tensor_role first_role(struct step_call call)
{
	if (call.phase == STEP_SETUP)
		return TENSORS_PARAMETERS;
	if (call.phase == STEP_OPTIMIZER && call.marks & IN_STATE_SETUP)
		return TENSORS_OPTIMIZER;
	/* Activation checkpointing recomputes activations during the backward pass. */
	return call.phase == STEP_BACKWARD && call.marks & IN_MODULE ? TENSORS_ACTIVATIONS
								     : TENSORS_TEMPORARIES;
}

static void settle_role(const struct step_log *log, struct step_tensor *tensor,
			enum step_phase next)
{
	/* The gradients may have been used and freed with no allocation in between. */
	if (tensor->call.phase == STEP_BACKWARD && tensor->freed_at >= log->backward_end)
		tensor->role = TENSORS_GRADIENTS;
	else if (tensor->freed_at != NEVER)
		return;
	else if (tensor->call.phase == STEP_OPTIMIZER)
		tensor->role = TENSORS_OPTIMIZER;
	else if (next == STEP_BACKWARD)
		tensor->role = TENSORS_ACTIVATIONS;
	else if (next == STEP_FORWARD)
		tensor->role = TENSORS_OTHER;
}

static void change_phase(struct step_log *log, enum step_phase next)
{
	u32 now = log->tensors->len;

	for (u32 i = log->phase_at; i < now; i++)
		if (step_tensor_at(log, i)->role == TENSORS_TEMPORARIES)
			settle_role(log, step_tensor_at(log, i), next);
	if (log->phase == STEP_BACKWARD) {
		g_array_append_val(log->step_ends, log->backward_end);
		for (u32 i = log->forward_at; i < log->phase_at; i++)
			if (step_tensor_at(log, i)->role == TENSORS_ACTIVATIONS &&
			    step_tensor_at(log, i)->freed_at == NEVER)
				step_tensor_at(log, i)->kept_at = log->backward_end;
		log->forward_at = now;
	}
	log->phase = next;
	log->phase_at = now;
}

void step_log_remove(struct step_log *log, u64 address)
{
	struct live_tensor *live = table_find(&log->live, address);

	if (!live)
		return;
	step_tensor_at(log, live->index)->freed_at = log->tensors->len;
	log->live_bytes -= step_tensor_at(log, live->index)->size_bytes;
	table_remove(&log->live, live);
}

void step_log_add(struct step_log *log, const struct step_tensor_fact *fact, s64 size_bytes,
		  const struct stack *stack, u64 time_ns)
{
	step_log_remove(log, fact->address);
	struct step_call call = call_of(log, stack, fact->is_in_module);
	/* The totals of two threads can arrive in the wrong order. */
	struct step_tensor tensor = {stack,
				     fact->module,
				     fact->block,
				     size_bytes,
				     MAX(fact->total_bytes, log->live_bytes + size_bytes),
				     NEVER,
				     NEVER,
				     call,
				     first_role(call)};

	if (call.phase >= STEP_FORWARD && call.phase != log->phase)
		change_phase(log, call.phase);
	if (log->tensors->len == log->first)
		log->began_ns = time_ns;
	log->latest_ns = MAX(time_ns, log->began_ns);
	stack_hold(stack);
	((struct live_tensor *)table_put(&log->live, fact->address, NULL))->index =
		log->tensors->len;
	g_array_append_val(log->tensors, tensor);
	log->live_bytes += size_bytes;
	if (call.phase == STEP_BACKWARD)
		log->backward_end = log->tensors->len;
}

void step_log_cut(struct step_log *log, u32 moment)
{
	u32 count = log->tensors->len, kept = 0;
	g_autofree u32 *moved = g_new(u32, count + 1);

	for (u32 i = 0; i < count; i++) {
		moved[i] = kept;
		if (step_tensor_at(log, i)->freed_at > moment)
			*step_tensor_at(log, kept++) = *step_tensor_at(log, i);
		else
			stack_release(step_tensor_at(log, i)->stack);
	}
	moved[count] = kept;
	g_array_set_size(log->tensors, kept);
	array_for_each(struct step_tensor, tensor, log->tensors) {
		tensor->freed_at = tensor->freed_at == NEVER ? NEVER : moved[tensor->freed_at];
		tensor->kept_at = tensor->kept_at == NEVER ? NEVER : moved[tensor->kept_at];
	}
	table_for_each(struct live_tensor, live, &log->live)
		live->index = moved[live->index];
	table_clear(&log->calls);
	log->first = moved[moment];
	log->phase_at = moved[log->phase_at];
	log->forward_at = moved[log->forward_at];
	log->backward_end = moved[log->backward_end];
	log->began_ns = log->latest_ns;
	bool ends_step = log->step_ends->len &&
			 g_array_index(log->step_ends, u32, log->step_ends->len - 1) == moment;

	g_array_set_size(log->step_ends, 0);
	if (ends_step)
		g_array_append_val(log->step_ends, log->first);
}
