/* A process's address space: from its calls while we see them, and from /proc when we do not. */
#pragma once

#include "collect/watched_process.h"

void space_handle(struct watched *process, struct mapping_event event);
/* Mapping calls are now seen all the time, or in a window, or not at all. */
void space_notice(struct watched *process, const struct notice *notice);
/* Tells the books where /proc differs from what they have. */
void space_read(struct watched *process);
/* Where no call would tell of new code, marks the image stale if there is some. */
void space_check_code(struct watched *process);
/* The same, given the size of its code. */
void space_note_code(struct watched *process, s64 code_bytes);
