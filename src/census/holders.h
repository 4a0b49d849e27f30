/* Looking for the Python containers that grow along with a finding, on a thread of its own. */
#pragma once

#include "model/snapshot.h"
#include "runtime/cpython/binary.h"
#include "symbol/own_code.h"

struct holders;

struct holders *holders_open(void);
void holders_close(struct holders *holders);

/* A process runs a supported interpreter, which outlives `holders`. This starts no scan. */
void holders_add_process(struct holders *holders, pid_t pid, const struct cpython *python, u64 bias,
			 const struct own_code *own);
/* It has exited or exec'd. */
void holders_remove_process(struct holders *holders, pid_t pid);

/* Before a sample's diagnosis: adds the holders so far, or for how long the search was in vain. */
void holders_describe(struct holders *holders, struct snapshot *sample);
/* After it: starts or continues the search in processes that grow. Never waits for it. */
void holders_update(struct holders *holders, struct snapshot *snapshot);
