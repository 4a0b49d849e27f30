/*
 * Aligns the clocks of a job's recordings. The ranks of a job start and end together, so a
 * recording that is shifted against the others has a wrong clock.
 */
#include "cli/align_machine_clocks.h"

/* The machines of a job are assumed to start, and to end, within this time of each other. */
#define SLACK_MS 30000
#define MOST_STAMPS 100000
#define LEAST_STEP_MS 1000

static const struct stamp *stamps_of(const struct job_part *part, u32 *count)
{
	const GArray *stamps = recording_stamps(part->recording);

	*count = stamps->len;
	return (const void *)stamps->data;
}

static s64 elapsed_ms(const struct stamp *stamp)
{
	return (s64)(MAX(stamp->elapsed_s, 0) * 1000);
}

static int by_time(const void *left, const void *right)
{
	return COMPARE(*(const s64 *)left, *(const s64 *)right);
}

/*
 * Returns the median of the time at `offset` in each struct job_part. With an even count,
 * `takes_later` picks the later of the two middle values.
 */
static s64 median_ms(const GArray *parts, size_t offset, bool takes_later)
{
	g_autoptr(GArray) times = array_new(s64);

	array_for_each(const struct job_part, part, parts)
		g_array_append_vals(times, G_STRUCT_MEMBER_P(part, offset), 1);
	g_array_sort(times, by_time);
	return g_array_index(times, s64, (times->len - !takes_later) / 2);
}

/*
 * A watch that began late or ended early differs from the others only at its start or its end. A
 * wrong clock shifts both.
 */
static void correct_clocks(GArray *parts)
{
	s64 start_ms = median_ms(parts, offsetof(struct job_part, start_ms), false);
	s64 end_ms = median_ms(parts, offsetof(struct job_part, end_ms), false);

	array_for_each(struct job_part, part, parts) {
		s64 start_error_ms = part->start_ms - start_ms;
		bool is_shifted = ABS(part->end_ms - end_ms - start_error_ms) < SLACK_MS / 2;

		if (ABS(start_error_ms) < SLACK_MS ||
		    (!is_shifted && part->start_ms < end_ms && part->end_ms > start_ms))
			continue;
		part->clock_error_ms = start_error_ms;
		part->start_ms -= start_error_ms;
		part->end_ms -= start_error_ms;
	}
}

GArray *job_clock_align(GArray *parts)
{
	GArray *job_stamps = array_new(struct stamp);
	s64 first_ms = INT64_MAX, last_ms = INT64_MIN;
	u32 count;

	array_for_each(struct job_part, part, parts) {
		const struct stamp *stamps = stamps_of(part, &count);

		part->start_ms = stamps->unix_time_ms - elapsed_ms(stamps);
		part->end_ms = part->start_ms + elapsed_ms(&stamps[count - 1]);
	}
	correct_clocks(parts);
	s64 usual_end_ms = median_ms(parts, offsetof(struct job_part, end_ms), true);

	array_for_each(struct job_part, part, parts) {
		first_ms = MIN(first_ms, part->start_ms);
		last_ms = MAX(last_ms, part->end_ms);
		if (usual_end_ms - part->end_ms > SLACK_MS)
			part->early_ms = usual_end_ms - part->end_ms;
	}
	s64 step_ms = MAX((last_ms - first_ms) / MOST_STAMPS, LEAST_STEP_MS);

	for (s64 time_ms = first_ms + (last_ms - first_ms) % step_ms; time_ms <= last_ms;
	     time_ms += step_ms)
		g_array_append_val(job_stamps,
				   ((struct stamp){time_ms, (double)(time_ms - first_ms) / 1000}));
	return job_stamps;
}

s64 job_clock_index(const struct job_part *part, s64 unix_time_ms)
{
	u32 count;
	const struct stamp *stamps = stamps_of(part, &count);

	while (count && part->start_ms + elapsed_ms(&stamps[count - 1]) > unix_time_ms)
		count--;
	return (s64)count - 1;
}
