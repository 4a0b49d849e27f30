/*
 * Field tables that describe the members of the model's structs by name. JSON output, recordings
 * and copying all use these tables, so a new member needs only one more line in field_tables.c.
 */
#pragma once

#include "model/snapshot.h"

enum field_type {
	FIELD_BOOL,
	FIELD_S32,
	FIELD_U32,
	FIELD_S64,
	FIELD_U64,
	FIELD_DOUBLE,
	FIELD_ENUM,
	FIELD_STRING,
	FIELD_STACK,
};

struct field {
	const char *name;
	u32 offset;
	enum field_type type;
	bool optional; /* UNKNOWN in this field means that it has no value */
	bool zero_is_unknown;
	bool internal;    /* recorded, but left out of JSON */
	bool unjudged;    /* unused by the diagnosis, so recorded only in the rows of reports */
	bool is_list;     /* a string with LIST_SEPARATOR in it, and an array in JSON */
	bool is_rank_set; /* a string as in model/ranks.h, and an array of numbers in JSON */
	bool key;         /* a part of the item's identity */
	u8 decimals;      /* decimal places that a double keeps */
	const char *const *names; /* of an enum's values */
	u32 name_count;
};

struct shape {
	const char *name;
	size_t size;
	const struct field *fields;
	u32 field_count;
};

/* The head of a loop: `for (EACH_FIELD(field, shape))`. */
#define EACH_FIELD(field, shape)                                                                   \
	const struct field *field = (shape)->fields;                                               \
	field < (shape)->fields + (shape)->field_count;                                            \
	field++

/* `snapshot_shape` describes the snapshot's own scalars; `note_shape` is one `const char *`. */
extern const struct shape snapshot_shape, accuracy_shape, account_shape, machine_shape, row_shape,
	block_shape, process_shape, layer_state_shape, cgroup_shape, gpu_account_shape,
	gpu_segment_shape, segment_block_shape, finding_shape, incident_shape, holder_shape,
	statement_shape, census_shape, census_owner_shape, census_thread_shape, sighting_shape,
	owner_line_shape, peak_shape, peak_part_shape, remedy_shape, peak_moment_shape,
	census_roles_shape, gpu_shape, gpu_tenant_shape, note_shape, frame_shape;

/* Numbers read from a file are clamped to this, so sums over rows cannot overflow. */
#define FIELD_LIMIT (1LL << 47)

/*
 * Reads any field except a string or a stack. A double is multiplied by 10^`decimals` and rounded.
 */
s64 field_number(const struct field *field, const void *item);
/* The inverse of field_number(). A value that is out of range is brought into range. */
void field_set_number(const struct field *field, void *item, s64 number);
s64 field_scale(const struct field *field);
bool field_is_unknown(const struct field *field, const void *item);

/* Read and write a field that is a string or a stack. */
const void *field_pointer(const struct field *field, const void *item);
void field_set_pointer(const struct field *field, void *item, const void *pointer);

/* Returns NULL if the shape has no field of that name. */
const struct field *shape_field(const struct shape *shape, const char *name);
/* Resets an item: optional fields become UNKNOWN, and all others zero. */
void shape_reset(const struct shape *shape, void *item);
/* Rounds each double to the decimal places that a recording keeps. */
void shape_round(const struct shape *shape, void *item);
/* Gives an item copies of its strings that live as long as `owner`. */
void shape_copy_strings(const struct shape *shape, void *item, struct snapshot *owner);
