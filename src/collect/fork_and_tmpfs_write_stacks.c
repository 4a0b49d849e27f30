/*
 * Counts sampled forks and tmpfs writes ("sightings") by process, line and folder. Sampling runs in
 * short periods ("looks"), with a longer pause after each.
 */
#include "collect/fork_and_tmpfs_write_stacks.h"

#include <sys/sysmacros.h>

#include "base/clock.h"

/* The hook runs on every system call of the machine, so sampling periods are short and rare. */
#define LOOK_NS (12 * NS_PER_S)
#define FIRST_REST_NS (5 * NS_PER_S)
#define LONGEST_REST_NS (600 * NS_PER_S)
#define EVENTS_PER_LOOK 512
#define MAX_COUNTS 32
#define LEAST_LOOK_S 1.0
#define KERNEL_MINOR_BITS 20

struct sighting_count {
	enum sighting_kind kind;
	pid_t pid;
	const struct stack *stack; /* we hold a reference */
	u32 device;
	char *inner_path; /* within the file system */
	char *mount;      /* the file system's mount point as the process sees it; or NULL */
	double amount;
};

static void clear_count(void *data)
{
	struct sighting_count *count = data;

	stack_release(count->stack);
	g_free(count->inner_path);
	g_free(count->mount);
}

static GArray *counts_new(void)
{
	GArray *counts = array_new(struct sighting_count);

	g_array_set_clear_func(counts, clear_count);
	return counts;
}

void sightings_open(struct sightings *sightings)
{
	*sightings = (struct sightings){counts_new(), counts_new(), .rest_ns = FIRST_REST_NS};
}

void sightings_close(struct sightings *sightings)
{
	g_array_unref(sightings->counts);
	g_array_unref(sightings->known);
}

static double look_s(const struct sightings *sightings)
{
	u64 end_ns = sightings->event_count < EVENTS_PER_LOOK ? monotonic_ns() : sightings->last_ns;

	return MAX((double)(end_ns - sightings->began_ns) / NS_PER_S, LEAST_LOOK_S);
}

static void end_look(struct sightings *sightings, u64 now_ns)
{
	if (sightings->counts->len) {
		g_array_unref(sightings->known);
		sightings->known = sightings->counts;
		sightings->known_s = look_s(sightings);
		sightings->counts = counts_new();
	}
	sightings->began_ns = 0;
	sightings->due_ns = now_ns + sightings->rest_ns;
	sightings->rest_ns = MIN(sightings->rest_ns * 3, LONGEST_REST_NS);
}

void sightings_steer(struct sightings *sightings, struct kernel *kernel, bool is_wanted)
{
	u64 now_ns = monotonic_ns();

	if (sightings->began_ns) {
		if (now_ns < sightings->began_ns + LOOK_NS &&
		    sightings->event_count < EVENTS_PER_LOOK)
			return;
		kernel_allow_sightings(kernel, 0);
		end_look(sightings, now_ns);
	} else if (is_wanted && now_ns >= sightings->due_ns) {
		if (now_ns >= sightings->due_ns + LONGEST_REST_NS)
			sightings->rest_ns = FIRST_REST_NS;
		sightings->began_ns = now_ns;
		sightings->event_count = 0;
		kernel_allow_sightings(kernel, EVENTS_PER_LOOK);
	}
}

static char *inner_path_of(const struct sighting_event *event)
{
	GString *path = g_string_new(event->depth > SIGHTED_FOLDERS ? "/..." : "");

	for (u32 i = MIN(event->depth, SIGHTED_FOLDERS); i-- > 0;)
		g_string_append_printf(path, "/%.*s", SIGHTED_NAME_BYTES, event->folders[i]);
	return g_string_free(path, FALSE);
}

/*
 * Shortens `path` to the folder that it has in common with `other`. Jobs often make a folder for
 * each piece of work, and the common parent is the one to report.
 */
static void keep_common_folder(char *path, const char *other)
{
	size_t same = 0;

	while (path[same] && path[same] == other[same])
		same++;
	if (!path[same] && (!other[same] || other[same] == '/'))
		return;
	while (same && (path[same] != '/' || (other[same] && other[same] != '/')))
		same--;
	path[same] = '\0';
}

static bool is_same_place(const struct sighting_count *a, const struct sighting_count *b)
{
	return a->kind == b->kind && a->pid == b->pid && a->device == b->device &&
	       a->stack->lead == b->stack->lead;
}

void sightings_handle(struct sightings *sightings, const struct watched *process,
		      const struct sighting_event *event)
{
	g_autofree char *inner_path = inner_path_of(event);
	struct sighting_count fresh = {
		.kind = event->bytes ? SIGHTING_TMPFS_WRITE : SIGHTING_FORK,
		.pid = process->pid,
		.stack = trace_stack(image_trace(process->image, event->stack_id)),
		.device = event->device,
		.amount = (double)MAX(event->bytes, 1),
	};

	if (!sightings->began_ns)
		return;
	sightings->event_count++;
	sightings->last_ns = monotonic_ns();
	array_for_each(struct sighting_count, count, sightings->counts) {
		if (!is_same_place(count, &fresh))
			continue;
		count->amount += fresh.amount;
		keep_common_folder(count->inner_path, inner_path);
		return;
	}
	if (sightings->counts->len == MAX_COUNTS)
		return;
	if (event->bytes)
		fresh.mount = proc_find_mount(process->pid,
					      makedev(event->device >> KERNEL_MINOR_BITS,
						      event->device % (1U << KERNEL_MINOR_BITS)));
	fresh.inner_path = g_steal_pointer(&inner_path);
	stack_hold(fresh.stack);
	g_array_append_val(sightings->counts, fresh);
}

/*
 * The first sampling period is reported while it runs. A later one replaces the previous result
 * only once it has ended.
 */
void sightings_describe(const struct sightings *sightings, struct snapshot *sample)
{
	bool is_first = !sightings->known->len;

	array_for_each(const struct sighting_count, count,
		       is_first ? sightings->counts : sightings->known) {
		struct sighting sighting = {
			.kind = count->kind,
			.pid = count->pid,
			.stack = count->stack,
			.per_s =
				count->amount / (is_first ? look_s(sightings) : sightings->known_s),
		};

		if (count->mount)
			sighting.folder =
				snapshot_printf(sample, "%s%s", count->mount, count->inner_path);
		g_array_append_val(sample->sightings, sighting);
	}
}
