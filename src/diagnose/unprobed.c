/* Divides a leak that has no stack between the holders that add up to it. */
#include "diagnose/unprobed.h"

#include "diagnose/holders.h"

void unprobed_mark(GArray *causes)
{
	array_for_each(struct cause, cause, causes) {
		cause->is_unprobed = true;
		cause->spread = false;
		cause->stack = cause->first_touch = cause->companion = cause->suspect = NULL;
	}
}

static bool is_named(const GArray *causes, const struct holder *holder)
{
	array_for_each(const struct cause, cause, causes)
		if (cause->holder == holder)
			return true;
	return false;
}

/* Two holders of the same bytes would come to more than the whole, and so do not fit. */
static const struct holder *holder_of_rest(const struct snapshot *sample, const GArray *causes,
					   const struct cause *cause)
{
	double rest_per_s = cause->own_bytes_per_s - holder_rate(cause->holder, cause);

	if (rest_per_s < cause->own_bytes_per_s / SECOND_HOLDER_PARTS)
		return NULL;
	array_for_each(const struct holder, holder, sample->holders) {
		double times = holder_rate(holder, cause) / rest_per_s;

		if (holder->pid == cause->pid && holder->kept_at.file && !holder->is_tentative &&
		    holder->route == ROUTE_DIRECT && times <= TENTATIVE_RATE_TIMES &&
		    times >= 1 / TENTATIVE_RATE_TIMES && !is_named(causes, holder))
			return holder;
	}
	return NULL;
}

static void scale(struct cause *cause, double fraction)
{
	cause->bytes = (s64)((double)cause->bytes * fraction);
	cause->bytes_per_s *= fraction;
	cause->own_bytes_per_s *= fraction;
	cause->resident_bytes_per_s *= fraction;
}

void unprobed_divide(const struct snapshot *sample, GArray *causes)
{
	for (u32 i = causes->len; i-- > 0;) {
		struct cause *cause = &g_array_index(causes, struct cause, i), second = *cause;

		if (cause->kind != FINDING_LEAK || cause->why != CAUSE_CONTAINER ||
		    !(second.holder = holder_of_rest(sample, causes, cause)))
			continue;
		double first_per_s = holder_rate(cause->holder, cause);
		double fraction = first_per_s / (first_per_s + holder_rate(second.holder, cause));

		scale(cause, fraction);
		scale(&second, 1 - fraction);
		g_array_insert_val(causes, i + 1, second);
	}
}
