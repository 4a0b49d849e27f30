/* Describes a snapshot as tables of fields (sections), which is how a recording stores it. */
#pragma once

#include "model/field_tables.h"

/* The recorder truncates longer strings and deeper stacks, and the decoder rejects them. */
#define MOST_STRING_BYTES (64 * KIB)
#define MOST_STACK_DEPTH 4096

enum section_place {
	PLACE_SNAPSHOT, /* one struct inside the snapshot */
	PLACE_ARRAY,    /* the elements of one of its arrays */
	PLACE_PART,     /* a struct inside each element of an earlier section's array */
	PLACE_NOTES,
};

enum {
	ONLY_REPORTS = 1,
	ONLY_SAMPLES
};

struct section {
	const char *name;
	const struct shape *shape;
	enum section_place place;
	size_t array_offset, item_offset;
	u32 most_items;
	bool keyed; /* items are matched by their key fields, and their order is not kept */
	u8 only_in; /* ONLY_REPORTS or ONLY_SAMPLES; 0 if it is in both */
};

enum {
	SECTION_SNAPSHOT,
	SECTION_ROWS,
	SECTION_BLOCKS,
	SECTION_COUNT = 49,
};

extern const struct section sections[SECTION_COUNT];

u32 section_length(const struct section *section, const struct snapshot *snapshot);
void *section_item(const struct section *section, const struct snapshot *snapshot, u32 index);
/* Makes room for `length` blank items, as far as the section can. Returns how many there are. */
u32 section_resize(const struct section *section, struct snapshot *snapshot, u32 length);

/* Repairs a snapshot that was read from a file, so that it meets the invariants in snapshot.h. */
void snapshot_mend(struct snapshot *snapshot, struct catalog *catalog);
