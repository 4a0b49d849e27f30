/*
 * The expected libraries: the files that a command will map at startup, which we load before its
 * exec. BPF records where each is mapped, so stacks are complete from the first instruction, even
 * if the command exits before we read its mappings.
 */
#pragma once

#include "collect/mapped_code.h"

struct expected {
	struct command_state *command;
	GPtrArray *modules; /* one for each of the command's files; the program is the first */
};

/*
 * `image` belongs to the command's process, which waits before its exec. `paths` come from
 * program_files().
 */
struct expected *expected_libraries_open(const struct image *image, const GPtrArray *paths);
void expected_libraries_close(struct expected *expected);

/*
 * Appends a struct mapped_code for each file that has been mapped, and takes a reference to its
 * module.
 */
void expected_libraries_list(const struct expected *expected, GArray *code);
