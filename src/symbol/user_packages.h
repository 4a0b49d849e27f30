/*
 * The Python packages that are one process's own code, although they are installed like libraries:
 * those that --own names, and the one that the process was started with.
 */
#pragma once

#include "model/stack.h"

struct own_code;

/* `given` has the values of --own, or is NULL. The result is reference counted and immutable. */
struct own_code *own_code_open(pid_t pid, const GPtrArray *given);
/* Both functions accept NULL. */
struct own_code *own_code_ref(const struct own_code *own);
void own_code_unref(struct own_code *own);
/*
 * Like source_origin_of_python(), except that these packages count as the user's code, and the
 * launcher script that started the process counts as a library.
 */
enum frame_origin own_code_origin(const struct own_code *own, const char *file);
