/* The rules by which two explained causes become one. */
#include "diagnose/one_bug.h"

#include "diagnose/holders.h"

/* Whether the process gains too little for both to be true at once. */
static bool are_same_bytes(const struct cause *kept, const struct cause *other)
{
	const struct subject *subject = kept->subject;
	double whole_per_s = MAX(history_rate(&subject->unshared.history, kept->climb.from_s),
				 history_rate(&subject->resident.history, kept->climb.from_s));

	return !kept->on_device && !kept->untouched && !other->untouched &&
	       kept->layer != other->layer &&
	       whole_per_s < kept->own_bytes_per_s + other->own_bytes_per_s / MAJORITY_PARTS;
}

/* Two lines may each forget to free, but a process has one collector, compiler and start-up. */
static bool is_one_bug(const struct cause *kept, const struct cause *other)
{
	if (kept->why == other->why &&
	    (kept->why == CAUSE_UNCOLLECTED_CYCLES || kept->why == CAUSE_COMPILE_CACHE ||
	     kept->why == CAUSE_THREADS || kept->why == CAUSE_START_UP ||
	     kept->why == CAUSE_ALLOCATOR))
		return true;
	/* Whatever is kept leaves some holes. */
	if (kept->kind == FINDING_LEAK && other->kind == FINDING_FRAGMENTATION &&
	    other->own_bytes_per_s < kept->own_bytes_per_s / MINORITY_PARTS)
		return true;
	if (!kept->holder || kept->holder != other->holder)
		return false;
	if (kept->kind != other->kind)
		return kept->kind != FINDING_GROWTH && other->kind != FINDING_GROWTH;
	/* Pages beside a line of blocks are mostly the holes that those leave. */
	return (other->layer == LAYER_PAGES && kept->layer != LAYER_PAGES) ||
	       holder_rate(kept->holder, kept) >=
		       (kept->own_bytes_per_s + other->own_bytes_per_s) * AUTHORITY_FRACTION;
}

static bool merge_one_bug(struct cause *kept, const struct cause *other)
{
	if (kept->subject != other->subject || other->bytes_per_s <= 0 ||
	    kept->kind == FINDING_COPY_ON_WRITE || other->kind == FINDING_COPY_ON_WRITE ||
	    cause_is_unowned(kept) || cause_is_unowned(other))
		return false;
	if (kept->on_device != other->on_device || kept->device != other->device)
		return false;
	if (are_same_bytes(kept, other) && (!other->why || kept->why == other->why))
		return true;
	if (!is_one_bug(kept, other))
		return false;
	/* Address space and the pages in it do not add up. */
	if (kept->untouched != other->untouched) {
		*kept = kept->untouched ? *other : *kept;
		return true;
	}
	/* What a holder keeps is worse than the holes that it leaves, even if those are larger. */
	if (kept->kind != other->kind) {
		kept->hole_bytes = kept->kind == FINDING_FRAGMENTATION ? kept->bytes : other->bytes;
		kept->why = kept->kind == FINDING_LEAK ? kept->why : other->why;
		kept->kind = FINDING_LEAK;
	} else {
		kept->hole_bytes += other->hole_bytes;
	}
	if (!same_line(kept->stack, other->stack))
		kept->companion = kept->companion ?: other->stack;
	kept->bytes += other->bytes;
	kept->bytes_per_s += other->bytes_per_s;
	kept->own_bytes_per_s += other->own_bytes_per_s;
	kept->resident_bytes_per_s += other->resident_bytes_per_s;
	return true;
}

void causes_join_bugs(GArray *causes)
{
	causes_merge_pairs(causes, merge_one_bug);
}
