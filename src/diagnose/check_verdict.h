/* Decides for the `check` command whether memory kept growing over a whole run. */
#pragma once

#include "model/snapshot.h"

struct gate;

/* With UNKNOWN for `warm_up_s`, warm-up ends when the last import or load does. */
struct gate *gate_open(double warm_up_s, s64 tolerated_bytes);
void gate_close(struct gate *gate);
/* Call it with each sample, after its diagnosis. */
void gate_observe(struct gate *gate, const struct snapshot *judged);

enum gate_outcome {
	GATE_LEVEL,
	GATE_TOLERATED,
	GATE_GREW,
	GATE_TOO_SHORT,
};

struct gate_verdict {
	enum gate_outcome outcome;
	double warm_up_s;
	/* The time that was observed after warm-up, and the time that is needed. */
	double judged_s, least_s;
	s64 grown_bytes;
	bool saw_kill; /* the kernel's OOM killer ended a process */
	/*
	 * The peak resident memory of all processes together, and the peak of tensors on any one
	 * GPU.
	 */
	s64 host_peak_bytes, gpu_peak_bytes; /* `gpu_peak_bytes` is UNKNOWN if no tensor was seen */
};

struct gate_verdict gate_decide(const struct gate *gate);
