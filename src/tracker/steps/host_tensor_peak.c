/* Traces the steps of host tensors. The tensors that it receives may be only a sample. */
#include "tracker/steps/host_tensor_peak.h"

/* A smaller peak is not reported, because PyTorch itself uses far more memory. */
#define LEAST_HOST_PEAK_BYTES (16 * MIB)
/* After this long, the recorded peak may be replaced by a lower one. */
#define PEAK_MEMORY_NS (30 * NS_PER_S)

void host_steps_add(struct step_trace *trace, const struct allocations *allocations,
		    const struct step_tensor_fact *fact)
{
	const struct live_block *block =
		table_find(allocations_blocks(allocations, POOL_HOST_TENSORS), fact->address);
	const struct owner *owner = block ? allocations_owner(allocations, block->holding) : NULL;

	/* A sampled small tensor also represents the tensors that were not sampled. */
	if (owner && owner->trace->stack && block->size_bytes <= MAX_CACHE_BYTES)
		step_trace_add(trace, fact, (s64)MAX(block->size_bytes, block->interval_bytes),
			       owner->trace->stack, block->time_ns);
}

void host_steps_update(struct step_trace *trace, u64 now_ns)
{
	struct snapshot *old =
		now_ns > trace->traced_ns + PEAK_MEMORY_NS ? g_steal_pointer(&trace->traced) : NULL;

	step_trace_take(trace, now_ns);
	if (trace->traced)
		snapshot_unref(old);
	else
		trace->traced = old;
}

void host_steps_describe(const struct step_trace *trace, pid_t pid, u64 start_ns,
			 struct snapshot *snapshot)
{
	if (step_trace_bytes(trace) < LEAST_HOST_PEAK_BYTES)
		return;
	array_for_each(const struct gpu_account, account, snapshot->gpu_accounts)
		if (account->pid == pid && account->tensor_bytes > 0)
			return;
	u32 index = peaks_copy(trace->traced, snapshot);
	struct peak *peak = &g_array_index(snapshot->peaks, struct peak, index);

	peak->pid = pid;
	peak->on_host = true;
	peak->elapsed_s = MAX((double)trace->traced_ns - (double)start_ns, 0) / NS_PER_S;
}
