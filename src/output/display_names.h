/* Appends printable names for frames, processes and so on. Paths are shortened on a terminal. */
#pragma once

#include "model/filter_and_sort.h"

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
/* For a finding with `ended` set, says what happened to its process, such as "has ended". */
const char *describe_ending(const struct snapshot *snapshot, const struct finding *finding);
/* A cgroup's container name, such as "web (docker)", or else its path. */
void describe_cgroup(GString *out, const struct snapshot *snapshot, const char *path);
/* "GPU 0". */
void describe_device(GString *out, s32 device);
/* "0: 1.20 GiB, 1: 300 MiB". `own` is an array of struct gpu_account, which this sorts, or NULL. */
void describe_gpus(GString *out, GArray *own);
/* A row's attributes within its layer, each followed by a comma: "windowed, GPU 0, ". */
void describe_traits(GString *out, const struct row *row);
/* The group's process, cgroup or code location, depending on `options->by`. */
void describe_group(GString *out, const struct snapshot *snapshot, const struct view_group *group,
		    const struct view_options *options);
/* "2026-12-25 10:00:05", in local time. */
void describe_time(GString *out, s64 unix_time_ms);

/* NULL for MEMORY_PLAIN. */
extern const char *const memory_kind_phrases[MEMORY_KIND_COUNT];
