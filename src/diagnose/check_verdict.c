/*
 * Computes the verdict of `check` from the minimum over time of all watched memory, and from when a
 * finding of growth was last seen.
 */
#include "diagnose/check_verdict.h"

#include "diagnose/trend_verdict.h"

struct judged_span {
	double from_s, to_s;
};

struct gate {
	double warm_up_s;
	/* The last period between two imports that was long enough for a verdict. */
	struct judged_span earlier;
	bool finds_warm_up, saw_kill;
	s64 tolerated_bytes;
	struct history total;
	/*
	 * The time of the last snapshot that had findings of growth, and their total size and rate.
	 */
	double found_s, found_bytes, found_bytes_per_s;
	double leaked_s; /* the time of the last snapshot that had a `leak` finding */
	s64 host_peak_bytes, gpu_peak_bytes;
};

struct gate *gate_open(double warm_up_s, s64 tolerated_bytes)
{
	struct gate *gate = g_new(struct gate, 1);

	*gate = (struct gate){MAX(warm_up_s, 0), .finds_warm_up = warm_up_s == UNKNOWN,
			      .tolerated_bytes = tolerated_bytes, .gpu_peak_bytes = UNKNOWN};
	return gate;
}

void gate_close(struct gate *gate)
{
	if (gate)
		history_clear(&gate->total);
	g_free(gate);
}

/* The host and GPU memory of all watched processes; 0 once every process has exited. */
static s64 total_bytes(const struct snapshot *judged)
{
	s64 bytes = 0;

	array_for_each(const struct process, process, judged->processes)
		if (!process->exited)
			bytes += process_host_bytes(process);
	array_for_each(const struct gpu_account, account, judged->gpu_accounts)
		if (bytes > 0)
			bytes += MAX(account->tensor_floor_bytes, 0) +
				 MAX(account->driver_floor_bytes, 0);
	return bytes;
}

/* By how many bytes a process's pages exceeded their current size since the previous snapshot. */
static s64 spike_bytes(const struct snapshot *judged, const struct process *process)
{
	s64 bytes = process->layers[LAYER_PAGES].high_bytes;

	array_for_each(const struct row, row, judged->rows)
		if (row->pid == process->pid && row->layer == LAYER_PAGES && !row->windowed)
			bytes -= row->bytes;
	return MAX(bytes, 0);
}

/*
 * The framework's own peak is exact, but for a job that started before attach it may be from before
 * the check.
 */
static void follow_peaks(struct gate *gate, const struct snapshot *judged)
{
	s64 host_bytes = 0, most_spike_bytes = 0;

	array_for_each(const struct process, process, judged->processes) {
		host_bytes += MAX(process_host_bytes(process), 0);
		most_spike_bytes = MAX(most_spike_bytes, spike_bytes(judged, process));
	}
	gate->host_peak_bytes = MAX(gate->host_peak_bytes, host_bytes + most_spike_bytes);
	array_for_each(const struct peak, peak, judged->peaks) {
		const struct process *process = snapshot_process(judged, peak->pid);
		bool is_new = process && process->age_when_seen_s != UNKNOWN &&
			      process->age_when_seen_s < LATEST_S;

		if (!peak->on_host)
			gate->gpu_peak_bytes =
				MAX(gate->gpu_peak_bytes,
				    MAX(peak->bytes, is_new ? peak->most_ever_bytes : 0));
	}
}

void gate_observe(struct gate *gate, const struct snapshot *judged)
{
	const GArray *lists[] = {judged->findings, judged->early_growths};
	double bytes = 0, bytes_per_s = 0, total = (double)total_bytes(judged);

	follow_peaks(gate, judged);
	if (gate->finds_warm_up && judged->start_up_s - gate->warm_up_s >= FIRST_VERDICT_S)
		gate->earlier = (struct judged_span){gate->warm_up_s, judged->start_up_s};
	if (gate->finds_warm_up)
		gate->warm_up_s = MAX(gate->warm_up_s, judged->start_up_s);
	if (total > 0)
		history_add(&gate->total, judged->elapsed_s, total, total);
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
		array_for_each(const struct finding, finding, lists[i]) {
			gate->saw_kill |= finding->kind == FINDING_OOM_KILL;
			if (!finding->message || finding->is_duplicate ||
			    finding->kind > FINDING_GROWTH || finding->growth_bytes_per_s <= 0 ||
			    finding->cause == CAUSE_START_UP || finding->cause == CAUSE_RECLAIMABLE)
				continue;
			/*
			 * Workers that restart for each epoch copy the same pages again, so such
			 * copies count only if the total rose too.
			 */
			if (finding->kind == FINDING_COPY_ON_WRITE &&
			    !rose_in_steps(&gate->total, gate->warm_up_s, LEAST_GATE_RISE_BYTES))
				continue;
			if (finding->kind == FINDING_LEAK && lists[i] == judged->findings)
				gate->leaked_s = judged->elapsed_s;
			bytes += (double)finding->bytes;
			bytes_per_s += finding->growth_bytes_per_s;
		}
	}
	if (bytes_per_s <= 0)
		return;
	gate->found_s = judged->elapsed_s;
	gate->found_bytes = bytes;
	gate->found_bytes_per_s = bytes_per_s;
}

/*
 * Measures growth that comes in steps too uneven for a finding. The last seconds are left out,
 * because an interpreter frees its objects as it exits.
 */
static double stepwise_rise_bytes(const struct gate *gate, double from_s, double span_s)
{
	struct history steady = gate->total;

	steady.count =
		history_index(&steady, from_s + span_s - MIN(TEARDOWN_S / 2, span_s / SLICES)) + 1;
	double end_s = history_end_s(&steady);
	struct thirds floors = history_thirds(&steady, from_s);
	double rise_bytes = floors.last_bytes - floors.first_bytes;
	double late_bytes =
		history_floor_since(&steady, end_s - (end_s - from_s) / SLICES) - floors.last_bytes;

	if (!rose_in_steps(&steady, from_s,
			   MAX(LEAST_GATE_RISE_BYTES, floors.first_bytes / GATE_RISE_PARTS)) ||
	    late_bytes < rise_bytes / MINOR_PARTS)
		return 0;
	return rise_bytes + late_bytes;
}

struct gate_verdict gate_decide(const struct gate *gate)
{
	struct judged_span span = {gate->warm_up_s, history_end_s(&gate->total)};
	bool leaks = gate->finds_warm_up && gate->leaked_s > 0 && gate->leaked_s >= span.to_s;

	/*
	 * The estimated end of start-up tends to be late. A leak has its own verdict, so it counts
	 * even if little time has passed since then.
	 */
	if (leaks)
		span.from_s = CLAMP(span.to_s - FIRST_VERDICT_S, 0, span.from_s);
	/* A job may import something as it ends, to save its results. */
	if (!leaks && span.to_s - span.from_s < FIRST_VERDICT_S && gate->earlier.to_s > 0)
		span = gate->earlier;
	double end_s = span.to_s, span_s = MAX(end_s - span.from_s, 0);
	struct gate_verdict verdict = {GATE_TOO_SHORT,
				       span.from_s,
				       span_s,
				       FIRST_VERDICT_S,
				       0,
				       gate->saw_kill,
				       gate->host_peak_bytes,
				       gate->gpu_peak_bytes};

	if (span_s < FIRST_VERDICT_S && !leaks)
		return verdict;
	double grown_bytes = stepwise_rise_bytes(gate, span.from_s, span_s);

	if (gate->found_s > end_s - span_s / 3)
		grown_bytes =
			MAX(grown_bytes, MIN(gate->found_bytes, gate->found_bytes_per_s * span_s));
	verdict.grown_bytes = (s64)grown_bytes;
	verdict.outcome = !verdict.grown_bytes                          ? GATE_LEVEL
			  : verdict.grown_bytes < gate->tolerated_bytes ? GATE_TOLERATED
									: GATE_GREW;
	return verdict;
}
