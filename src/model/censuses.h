/* Looks up a snapshot's censuses, each of which divides a process's memory among its owners. */
#pragma once

#include "model/snapshot.h"

/* Returns NULL if the process has no census. */
const struct census *censuses_find(const struct snapshot *snapshot, pid_t pid);
/* Whether the census's process is still running. Its last census is kept after it exits. */
bool censuses_process_lives(const struct snapshot *snapshot, const struct census *census);
/* Sorts the censuses by size, largest first. */
void censuses_sort(struct snapshot *snapshot);

/* Converts a process's own GPU ordinal to the machine's number for that GPU. */
typedef s32 device_translator(void *context, pid_t pid, s32 ordinal);

void censuses_translate(struct snapshot *snapshot, device_translator *translate, void *context);
/* Copies censuses, owners, threads and notes. */
void censuses_copy(const struct snapshot *from, struct snapshot *to);

struct owner_listing {
	GPtrArray *owners;                   /* const struct census_owner *, the largest first */
	s64 other_bytes, other_device_bytes; /* totals of the owners that are not listed */
};

/*
 * Lists at most `top` of a census's owners, or all of them if `top` is 0. With `on_device`, lists
 * only owners that have GPU memory.
 */
struct owner_listing censuses_list(const struct snapshot *snapshot, const struct census *census,
				   u32 top, bool on_device);
void owner_listing_clear(struct owner_listing *listing);

typedef struct owner_listing OwnerListing;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OwnerListing, owner_listing_clear)

#define MAX_INCIDENT_OWNERS 5
/*
 * For an oom_kill or gpu_oom finding, lists the largest owners of the memory that ran out. The list
 * is empty for other findings.
 */
struct owner_listing censuses_list_for(const struct snapshot *snapshot,
				       const struct finding *finding);

static inline bool have_same_owner(const struct owner_line *a, const struct owner_line *b)
{
	return a->part == b->part && a->on_device == b->on_device &&
	       g_strcmp0(a->variable, b->variable) == 0;
}

/* Whether a brief census finds the owner as a complete one does. */
static inline bool owner_is_in_every_census(const struct census_owner *owner)
{
	return owner->is_user || (owner->kind == OWNER_ALLOCATOR && !owner->type);
}
