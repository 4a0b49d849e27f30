/*
 * The Python packages that are one process's own code, although they are installed like libraries:
 * those that --own names, and the one that the process was started with.
 */
#pragma once

#include "model/stack.h"

struct own_code;

/* `given` has the values of --own, or is NULL. Reference counted, and never changed. */
struct own_code *own_code_open(pid_t pid, const GPtrArray *given);
/* Each of these takes NULL too. */
struct own_code *own_code_ref(const struct own_code *own);
void own_code_unref(struct own_code *own);
/* As source_origin_of_python(), but for these packages and for the stub that started the process.
 */
enum frame_origin own_code_origin(const struct own_code *own, const char *file);
