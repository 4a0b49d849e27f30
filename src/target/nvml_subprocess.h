/*
 * A second copy of this program, which calls NVML for us. A thread would not do: one that hangs in
 * the driver keeps its process from exiting, and only an exit closes all of NVML's device files.
 */
#pragma once

#include "target/gpu_readings.h"

struct gpu_helper {
	pid_t pid;   /* 0 if there is none, or it has been reaped */
	int channel; /* the socket to the helper; -1 once it has been told to end */
	GByteArray *received;
	s64 counted_bytes; /* the helper's memory, as counted against our memory quota */
};

struct survey_request {
	u64 idle_ns;  /* the helper ends by itself if the next request takes longer than this */
	bool rescans; /* list the devices again, as MIG instances may have changed */
};

#define NO_GPU_HELPER ((struct gpu_helper){.channel = -1})

/* main() calls these first: if gpu_helper_is_called(), it returns gpu_helper_serve()'s result. */
bool gpu_helper_is_called(char **argv);
int gpu_helper_serve(const char *library);

/* Returns -EBUSY until the previous helper has exited, as when it is stuck in the driver. */
int gpu_helper_start(struct gpu_helper *helper);
/* Kills the helper, and waits at most `patience_ns` for it to exit. It may be called again. */
void gpu_helper_stop(struct gpu_helper *helper, u64 patience_ns);

int gpu_helper_ask(struct gpu_helper *helper, const struct survey_request *request);
/*
 * Replaces `survey` with the answer, and sets `cost_ns` to the time that NVML took. Returns
 * -ETIMEDOUT if the answer is incomplete by the deadline, after which this may be called again;
 * -EPIPE if the helper has ended.
 */
int gpu_helper_receive(struct gpu_helper *helper, u64 deadline_ns, struct gpu_survey *survey,
		       u64 *cost_ns);
