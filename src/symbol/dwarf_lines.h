/* What DWARF says about an address: its line, and the calls that were inlined there. */
#pragma once

#include <elfutils/libdw.h>

#include "base/base.h"

struct dwarf_lines;

/* Strings may be NULL. The caller frees them. */
struct code_place {
	char *function, *file;
	u32 line;
};

struct dwarf_lines *dwarf_lines_open(Dwarf *dwarf);
void dwarf_lines_close(struct dwarf_lines *lines);

/*
 * Fills `places`, innermost first. The last is the function that the others were inlined into.
 * Returns their count, or 0 if DWARF does not cover the address. If there are more than `capacity`,
 * the outermost are kept.
 */
u32 dwarf_lines_find(struct dwarf_lines *lines, u64 address, struct code_place *places,
		     u32 capacity);
