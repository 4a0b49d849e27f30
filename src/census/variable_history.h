/* Keeps the sizes of one process's variables from census to census, by their names. */
#pragma once

#include "model/snapshot.h"

struct variable_size {
	double time_s;
	s64 host_bytes, device_bytes, items;
	s64 untouched_bytes;
	s64 cached_bytes, full_cache_bytes; /* of its bounded caches: at present, and when full */
	s64 value_count; /* how many values have this name, as a local in many threads does */
};

struct variable_record {
	struct variable_size first, last; /* its first and latest size since it last shrank */
	u32 rises;
	u32 count; /* the number of consecutive censuses that found it */
};

struct variable_history {
	GHashTable *owners, *containers; /* struct variable_record by name */
	bool is_of_brief_census;
};

struct variable_history *variable_history_open(void);
void variable_history_close(struct variable_history *history);
/* Forgets the variables that the census at `now_s` has not recorded. */
void variable_history_prune(struct variable_history *history, double now_s);

/* Adds a size to one of a history's tables. A gain of `least_bytes` counts as a rise. */
const struct variable_record *variable_record_add(GHashTable *records, const char *name,
						  struct variable_size now, s64 least_bytes);
/* Sets the holder's rates in bytes. Returns false if the record shows no growth yet. */
bool variable_record_rates(const struct variable_record *known, struct holder *holder);
/*
 * Whether most of the variable's gain is because its values got larger, and not because there are
 * more of them.
 */
bool variable_record_has_larger_values(const struct variable_record *known);

static inline s64 variable_bytes(const struct variable_size *size)
{
	return size->host_bytes + size->device_bytes;
}

static inline s64 variable_record_gain(const struct variable_record *known)
{
	return variable_bytes(&known->last) - variable_bytes(&known->first);
}
