/* Searches, on a background thread, for the Python containers that grow along with a finding. */
#pragma once

#include "model/snapshot.h"
#include "runtime/cpython/binary.h"
#include "symbol/user_packages.h"

struct holders;

struct holders *holders_open(void);
void holders_close(struct holders *holders);

/*
 * Registers a process with a supported interpreter. `python` must outlive `holders`. No scan starts
 * yet.
 */
void holders_add_process(struct holders *holders, pid_t pid, const struct cpython *python, u64 bias,
			 const struct own_code *own);
/* Call when the process has exited or called exec. */
void holders_remove_process(struct holders *holders, pid_t pid);

/*
 * Call before a sample is diagnosed. Adds the growing containers found so far or, if there are
 * none, how long the search has run.
 */
void holders_describe(struct holders *holders, struct snapshot *sample);
/* Call after the diagnosis. Starts or continues searches in growing processes, without waiting. */
void holders_update(struct holders *holders, struct snapshot *snapshot);
