/*
 * Follows a process's address space: from its mapping calls while those are traced, and from /proc
 * while they are not.
 */
#pragma once

#include "collect/watched_process.h"

void space_handle(struct watched *process, struct mapping_event event);
/* Handles a change in how mapping calls are traced: always, for a brief period, or not at all. */
void space_notice(struct watched *process, const struct notice *notice);
/* Reads /proc/PID/maps, and tells the tracker where that differs from its own list. */
void space_read(struct watched *process);
/*
 * If some mmap() calls are not traced, checks whether the size of the process's code has changed.
 * If it has, the list of binaries is marked to be read again.
 */
void space_check_code(struct watched *process);
/* Like space_check_code(), for a caller that has already read the size of the code. */
void space_note_code(struct watched *process, s64 code_bytes);
