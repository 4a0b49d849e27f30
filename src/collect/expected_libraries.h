/*
 * The code that a command will map as it starts, loaded before its exec. BPF notes where each file
 * is mapped, so stacks are whole from the first instruction, even if the command ends before we
 * look.
 */
#pragma once

#include "collect/mapped_code.h"

struct expected {
	struct command_state *command;
	GPtrArray *modules; /* one for each of the command's files; the program is the first */
};

/* For the image of a child that waits before its exec. `paths` come from program_files(). */
struct expected *expected_libraries_open(const struct image *image, const GPtrArray *paths);
void expected_libraries_close(struct expected *expected);

/* Appends a struct mapped_code, with a use of its module, for each file that has been mapped. */
void expected_libraries_list(const struct expected *expected, GArray *code);
