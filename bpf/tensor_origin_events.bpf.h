/* Says which of a model's modules made a PyTorch tensor that has just been recorded. */
#pragma once

#include "bpf/blocks.bpf.h"
#include "bpf/current_torch_module.h"

GLOBAL_FUNCTION int note_step_tensor(struct process_state *state, const struct hit *hit,
				     __u64 address, __u64 total_bytes)
{
	if (!state || !hit)
		return 0;
	struct step_tensor_event event = {
		{EVENT_STEP_TENSOR, .source = hit->hook.source, .pid = hit->origin.pid},
		address,
		total_bytes,
		0,
		0};
	struct thread_state *thread = find_thread();
	__u64 began_ns = bpf_ktime_get_ns();

	if (thread) {
		python_find_modules(&state->python, &thread->python);
		event.inner_module = thread->python.inner_module;
		event.outer_module = thread->python.outer_module;
	}
	send_bulk(&event, sizeof(event), false);
	charge_work(source_of(state, hit->hook), began_ns);
	return 0;
}
