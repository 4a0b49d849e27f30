/* Names for the model's things, appended as printable text. Paths are short on a terminal. */
#pragma once

#include "model/view.h"

/* "train.py:20 in step", "malloc (libc.so.6)", "libfoo.so+0x1a2b". */
void describe_frame(GString *out, const struct frame *frame, const struct view_options *options);
/* The function alone, without a C++ argument list. */
void describe_function(GString *out, const struct frame *frame);
/* The library, or the installed Python package, that a frame belongs to. */
void describe_library(GString *out, const struct frame *frame);
/* "python (pid 812)", or "rank 3 (pid 812 on node2)". */
void describe_process(GString *out, const struct snapshot *snapshot, pid_t pid);
/* "rank 3", or "pid 812" where it has no name of its own. */
void describe_process_briefly(GString *out, const struct snapshot *snapshot, pid_t pid);
/* What became of the process of a finding that has `ended`: "has ended". */
const char *describe_ending(const struct snapshot *snapshot, const struct finding *finding);
/* What people call a cgroup: "web (docker)", or else its path. */
void describe_cgroup(GString *out, const struct snapshot *snapshot, const char *path);
/* "GPU 0". */
void describe_device(GString *out, s32 device);
/* "0: 1.20 GiB, 1: 300 MiB", of an array of struct gpu_account, which it sorts. That may be NULL.
 */
void describe_gpus(GString *out, GArray *own);
/* What sets a row apart within its layer, each with a comma after it: "windowed, GPU 0, ". */
void describe_traits(GString *out, const struct row *row);
/* What a group stands for under `options->by`. */
void describe_group(GString *out, const struct snapshot *snapshot, const struct view_group *group,
		    const struct view_options *options);
/* "2026-12-25 10:00:05", in local time. */
void describe_time(GString *out, s64 unix_time_ms);

/* NULL for MEMORY_PLAIN. */
extern const char *const memory_kind_phrases[MEMORY_KIND_COUNT];
