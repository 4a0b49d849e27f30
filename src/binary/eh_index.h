/* Finding the entries of .eh_frame, with or without the linker's index. For unwind_rows.c. */
#pragma once

#include "binary/eh_frame.h"
#include "binary/elf_file.h"

/* The sorted table of .eh_frame_hdr, in the one encoding that linkers write. */
struct index_entry {
	s32 function, record; /* addresses relative to the index's `base` */
};

struct frame_index {
	u64 base;
	u64 frames_address;
	u64 entries_address, count; /* the count is 0 if there is no table */
};

/* All of .eh_frame, and its functions in order of address. */
struct frames {
	struct eh_bytes bytes;
	struct frame_index index;
	struct index_entry *entries;
	u64 common_address; /* of `common`, which the next function probably shares */
	struct eh_common common;
};

/* Call frames_clear() on `out` even after a failure. */
int frames_load(struct elf_file *elf, struct frames *out);
void frames_clear(struct frames *frames);
/*
 * Reads the function at position `number` of the index. Its common entry (CIE) is left in
 * `frames->common`.
 */
bool frames_function(struct frames *frames, u64 number, struct eh_function *out);
