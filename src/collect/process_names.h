/* Gives each process of a snapshot its rank, its job, and a name such as "rank 3". */
#pragma once

#include "model/snapshot.h"

struct process_names;

/* Whether Python's multiprocessing started that process. */
typedef bool python_child_test(void *context, pid_t pid);

/* `is_python_child` may be NULL. */
struct process_names *process_names_open(python_child_test *is_python_child, void *context);
void process_names_close(struct process_names *names);
/* The snapshot must have its GPU accounts and its cgroups. */
void process_names_describe(struct process_names *names, struct snapshot *snapshot);
