/* Runs the stages of a census, and converts its per-owner sums (tallies) into reported owners. */
#include "census/census.h"

#include "census/bfc_pools.h"
#include "census/cupy_pools.h"
#include "census/estimate_from_sample.h"
#include "census/layer_autograd_graphs.h"
#include "census/non_variable_owners.h"
#include "census/paths.h"
#include "census/pointer_confidence.h"
#include "census/ray_references.h"
#include "census/sharing.h"
#include "census/slab_map.h"
#include "census/summarize_owner_contents.h"
#include "census/tensor_roles.h"
#include "census/variables.h"
#include "census/vllm_sleep.h"
#include "census/walk.h"
#include "runtime/cpython/frozen_objects.h"
#include "runtime/cpython/pools.h"

/*
 * An owner is listed by name if it has at least 1/LEAST_PARTS of the process's memory, and at least
 * LEAST_BYTES.
 */
#define LEAST_PARTS 4000
#define LEAST_BYTES (128 * KIB)
#define LARGE_BLOCK_BYTES (1.0 * MIB)
/*
 * The stages after the heap walk read little. They get a time limit of their own, in case the walk
 * used up the main one.
 */
#define NAMING_S 10

struct survey *census_take(struct census_subject *subject)
{
	struct survey *survey = g_new0(struct survey, 1);
	struct heap_sources sources = {
		&subject->memory,
		&subject->direct,
		&subject->maps,
		&subject->resident,
		subject->python ? python_pool_bytes(subject->layout.stack.minor) : 0,
		subject->limits.max_nodes,
		subject->python};
	struct heap_map heap;

	survey->subject = subject;
	/*
	 * Listing the heap gets only half of the time, so that a huge heap leaves time for
	 * variables.
	 */
	census_subject_allow(subject, subject->limits.max_s / 2);
	heap_map_read(&sources, slab_map_read(subject), &heap);
	heap.partial |= subject->is_late;
	census_subject_allow(subject, subject->limits.max_s / 2);
	graph_open(&survey->graph, heap, subject->limits.max_nodes);
	census_walk(subject, &survey->graph);
	if (subject->limits.cancelled && g_atomic_int_get(subject->limits.cancelled)) {
		graph_close(&survey->graph);
		census_subject_close(subject);
		g_free(survey);
		return NULL;
	}
	census_subject_allow(subject, NAMING_S);
	census_find_bfc_pools(subject, &survey->graph);
	census_find_cupy_pools(subject, &survey->graph);
	if (subject->leaves_out_unmapped)
		census_leave_out_unmapped(subject, &survey->graph);

	struct scales scales = census_weigh(subject, &survey->graph);

	survey->least_bytes = MAX(LEAST_BYTES, (subject->resident.total_bytes +
						census_subject_cached_bytes(subject, true)) /
						       LEAST_PARTS);
	census_grade_edges(&survey->graph);
	survey->tree = census_span(subject, &survey->graph);
	census_scale_samples(&survey->graph, &survey->tree);
	tree_weigh(&survey->tree, &survey->graph);
	survey->tallies = tallies_open(survey->graph.nodes->len);
	if (subject->python) {
		survey->has_frozen_objects = python_has_frozen_objects(subject->python);
		census_choose_variables(survey);
		census_name_module_graphs(survey);
	}
	census_sum_nodes(survey);
	census_estimate_errors(survey);
	census_sum_rest(survey, &scales);
	scales_clear(&scales);
	census_describe_contents(survey);
	return survey;
}

void census_close(struct survey *survey)
{
	tallies_close(&survey->tallies);
	tree_clear(&survey->tree);
	graph_close(&survey->graph);
	census_subject_close(survey->subject);
	g_free(survey);
}

static int by_size(const void *left, const void *right, void *tallies)
{
	return COMPARE(tally_bytes(tally_at(tallies, *(const u32 *)right)),
		       tally_bytes(tally_at(tallies, *(const u32 *)left)));
}

static struct census_owner owner_of(const struct tally *tally, pid_t pid, struct snapshot *out)
{
	return (struct census_owner){
		.pid = pid,
		.kind = tally->kind,
		.name = snapshot_string(out, tally->name),
		.type = snapshot_string(out, tally->type),
		.items = tally->items,
		.host_bytes = tally->host_bytes,
		.device_bytes = tally->device_bytes,
		.device = MAX(tally->ordinal, UNKNOWN),
		.contents = snapshot_string(out, tally->contents),
		.shared_with =
			snapshot_string(out, tally->shared_with ? tally->shared_with->str : NULL),
		.retained_bytes = tally->retained_bytes,
		.retained_device_bytes = tally->retained_device_bytes,
		.route = tally->route,
		.is_user = tally->is_user,
		.role = tally->role,
		.estimated = tally->variance > 0,
		.error_bytes = tally_error_bytes(tally),
		.paths = snapshot_string(out, tally->paths),
		.release = snapshot_string(out, tally->release),
	};
}

static void add_notes(const struct survey *survey, struct snapshot *out)
{
	const struct census_subject *subject = survey->subject;

	if (survey->graph.partial && survey->graph.lacked_memory)
		snapshot_note(out,
			      "the census of pid %d stopped after %u objects, to leave the job its "
			      "memory, so each owner may hold more than is shown, and the rest is "
			      "unexplained; for a full census, run memleak-gpu outside the job's "
			      "cgroup, or with more memory free",
			      subject->pid, survey->graph.nodes->len);
	else if (survey->graph.partial)
		snapshot_note(
			out,
			"the census of pid %d stopped at its limit of %u objects or %.0f s, so "
			"each owner may hold more than is shown, and the rest is unexplained",
			subject->pid, subject->limits.max_nodes, subject->limits.max_s);
	else if (survey->graph.scales)
		snapshot_note(
			out,
			"pid %d has too many objects to read them all, so its census estimates "
			"some sizes from samples, and cannot tell that a block is lost",
			subject->pid);
	if (*subject->unread_python)
		snapshot_note(
			out,
			"the census of pid %d names no variables, since it cannot read CPython %s",
			subject->pid, subject->unread_python);
}

/* Whether a large block was freed after the heap was listed, in which case it is not a leak. */
static bool has_been_freed(const struct survey *survey, u32 node)
{
	u64 start = graph_node(&survey->graph, node)->start;
	struct heap_block block;

	return survey->tree.weights[node] >= LARGE_BLOCK_BYTES &&
	       heap_map_find(&survey->graph.heap, start, &block) &&
	       heap_block_was_freed(&block, &survey->subject->direct);
}

/*
 * Subtracts from the native bytes the blocks to which no pointer was found, and whatever only those
 * blocks point to. They count as unreferenced only if the search for pointers was complete.
 */
static void split_unreferenced(const struct survey *survey, s64 part_bytes[PART_COUNT])
{
	array_for_each(const u32, node, survey->tree.order) {
		if (survey->tree.parents[*node] != PARENT_UNKNOWN)
			continue;
		s64 bytes = MIN((s64)survey->tree.weights[*node], part_bytes[PART_NATIVE]);

		part_bytes[PART_NATIVE] -= bytes;
		if (!survey->graph.has_unread && !has_been_freed(survey, *node))
			part_bytes[PART_UNREFERENCED] += bytes;
	}
}

static void sum_parts(const struct survey *survey, s64 part_bytes[PART_COUNT])
{
	static const enum census_part parts[OWNER_KIND_COUNT] = {
		[OWNER_VARIABLE] = PART_VARIABLES, [OWNER_INTERPRETER] = PART_VARIABLES,
		[OWNER_GARBAGE] = PART_GARBAGE,    [OWNER_NATIVE] = PART_NATIVE,
		[OWNER_ALLOCATOR] = PART_FREE,
	};

	array_for_each(const struct tally, tally, survey->tallies.all) {
		if (tally->kind != OWNER_MAPPING)
			part_bytes[parts[tally->kind]] += tally->host_bytes;
		if (tally->kind == OWNER_GARBAGE)
			part_bytes[PART_DEVICE_GARBAGE] += tally->device_bytes;
	}
	split_unreferenced(survey, part_bytes);
}

void census_report(struct survey *survey, u32 most_owners, struct snapshot *out)
{
	const struct census_subject *subject = survey->subject;
	g_autoptr(GArray) ranked = array_new(u32);
	struct census census = {
		.pid = subject->pid,
		.objects = survey->graph.nodes->len,
		.partial = survey->graph.partial,
		.is_brief = survey->graph.is_brief,
	};
	s64 host_bytes = 0, device_bytes = 0;

	for (u32 i = 0; i < survey->tallies.all->len; i++) {
		const struct tally *tally = tally_at(&survey->tallies, i);

		host_bytes += tally->host_bytes;
		device_bytes += tally->device_bytes;
		if (tally_bytes(tally) >= survey->least_bytes)
			g_array_append_val(ranked, i);
	}
	g_array_sort_with_data(ranked, by_size, &survey->tallies);
	g_array_set_size(ranked, MIN(ranked->len, most_owners));
	census_find_roles(survey, out);
	if (!survey->graph.partial)
		census_describe_sharing(survey, ranked);
	if (subject->python)
		census_find_paths(survey, ranked);
	/* A busy job's owners are read at different times, so their sum may exceed the total. */
	census.host_bytes = MAX(subject->resident.total_bytes, host_bytes);
	census.device_bytes = MAX(census_subject_cached_bytes(subject, false), device_bytes);
	census.unexplained_bytes = census.host_bytes - host_bytes;
	census.unexplained_device_bytes = census.device_bytes - device_bytes;
	array_for_each(const u32, index, ranked) {
		struct census_owner owner =
			owner_of(tally_at(&survey->tallies, *index), subject->pid, out);

		g_array_append_val(out->owners, owner);
	}
	sum_parts(survey, census.part_bytes);
	g_array_append_val(out->censuses, census);
	add_notes(survey, out);
	census_note_ray_references(survey, out);
}
