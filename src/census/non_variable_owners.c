/*
 * Sums the owners that are not variables: native blocks (grouped by class or size), garbage,
 * allocators' free memory, and mappings.
 */
#include "census/non_variable_owners.h"

#include "base/text.h"
#include "census/bfc_pools.h"
#include "census/cupy_pools.h"
#include "census/library_pools.h"
#include "census/pinned_host_memory.h"
#include "census/slab_map.h"
#include "model/mallocs.h"
#include "runtime/cpython/code_names.h"
#include "runtime/glibc/chunks.h"
#include "runtime/range_kind.h"

#define LEAST_BUCKET_BITS 7
#define BUCKET_KEY (1ULL << 32)
#define UNREAD_OWNER_NAME "libraries' objects and other blocks that were not read"
#define MEMFD_PREFIX "/memfd:"
#define SHARED_FOLDER "/dev/shm/"

struct keyed_tally {
	u64 key; /* a type's label index, or BUCKET_KEY and a size bucket */
	u32 tally;
};

struct summing {
	struct survey *survey;
	struct table natives;
	u32 garbage, first_native;
	GArray *labels; /* u32: the type's label index, for each tally from `first_native` on */
};

static u32 bucket_of(u64 bytes)
{
	return MAX(g_bit_storage(bytes), LEAST_BUCKET_BITS);
}

static char *name_native(const struct label *label, u32 bucket)
{
	if (label->type)
		return g_strdup_printf("Python's %s objects that were traced to no variable",
				       label->name);
	if (label->name)
		return g_strdup(label->name);
	if (bucket == LEAST_BUCKET_BITS)
		return g_strdup_printf("blocks of under %s", format_size(1LL << bucket).text);
	return g_strdup_printf("blocks of %s to %s", format_size(1LL << (bucket - 1)).text,
			       format_size(1LL << bucket).text);
}

static u32 native_tally(struct summing *summing, u32 node)
{
	struct survey *survey = summing->survey;
	const struct node *read = graph_node(&survey->graph, node);
	u32 bucket = bucket_of(read->bytes);
	bool added;
	struct keyed_tally *entry =
		table_put(&summing->natives, read->label ?: BUCKET_KEY | bucket, &added);

	if (added) {
		const struct label *label = graph_label(&survey->graph, node);

		entry->tally =
			tallies_add(&survey->tallies, OWNER_NATIVE, name_native(label, bucket));
		tally_at(&survey->tallies, entry->tally)->items = 0;
		tally_at(&survey->tallies, entry->tally)->type = label->name;
		g_array_append_val(summing->labels, read->label);
	}
	tally_at(&survey->tallies, entry->tally)->items += graph_count(&survey->graph, node);
	return entry->tally;
}

/* A C++ object is counted under its own class, together with the untyped blocks below it. */
static u32 tally_below_native(struct summing *summing, u32 node, u32 parent)
{
	const struct survey *survey = summing->survey;
	const struct label *label = graph_label(&survey->graph, node);
	u32 above = survey->tallies.of_node[parent];
	const struct label *first = graph_label_at(
		&survey->graph, g_array_index(summing->labels, u32, above - summing->first_native));
	bool is_own_class = label->name && !label->type && label->torch <= TORCH_TENSOR;

	return !first->name || (is_own_class && !first->type) ? native_tally(summing, node) : above;
}

static bool is_of_interpreter(const struct survey *survey, u32 root)
{
	const struct python_heap *python = survey->subject->python;
	const struct proc_maps *maps = &survey->subject->maps;
	u64 start = graph_node(&survey->graph, root)->start;
	const struct proc_mapping *mapping = proc_maps_find(maps, start);
	const struct proc_mapping *runtime =
		python ? proc_maps_find(maps, python->runtime_address) : NULL;

	return mapping && runtime && ABS(mapping - runtime) <= 1;
}

static u32 tally_for(struct summing *summing, u32 node)
{
	const struct survey *survey = summing->survey;
	u32 parent = survey->tree.parents[node];

	if (parent == PARENT_GARBAGE)
		return summing->garbage;
	if (parent == PARENT_ROOT)
		return graph_node(&survey->graph, node)->kind == NODE_NATIVE
			       ? native_tally(summing, node)
			       : survey->tallies.interpreter;
	if (parent == PARENT_UNKNOWN)
		return native_tally(summing, node);
	if (graph_node(&survey->graph, parent)->kind >= NODE_GLOBALS &&
	    !is_of_interpreter(survey, parent))
		return native_tally(summing, node);
	u32 above = survey->tallies.of_node[parent];

	/*
	 * A tensor or a large native subtree is not counted as the interpreter's, even if an object
	 * of the interpreter leads to it.
	 */
	if (above == survey->tallies.interpreter &&
	    graph_node(&survey->graph, node)->kind == NODE_NATIVE &&
	    (survey->tree.weights[node] >= (double)survey->least_bytes ||
	     graph_label(&survey->graph, node)->torch))
		return native_tally(summing, node);
	if (above == survey->tallies.interpreter &&
	    (cupy_keeps_allocation(graph_label(&survey->graph, node)->cupy) ||
	     graph_label(&survey->graph, node)->xla))
		return native_tally(summing, node);
	return above >= summing->first_native ? tally_below_native(summing, node, parent) : above;
}

void census_sum_nodes(struct survey *survey)
{
	struct tallies *tallies = &survey->tallies;
	g_autoptr(GArray) labels = array_new(u32);
	struct summing summing = {survey, TABLE_OF(struct keyed_tally), .labels = labels};

	summing.garbage =
		tallies_add(tallies, OWNER_GARBAGE, g_strdup("cycles that wait for the collector"));
	tally_at(tallies, summing.garbage)->release = g_strdup(collect_statement(survey));
	summing.first_native = tallies->all->len;
	array_for_each(const u32, node, survey->tree.order) {
		const struct node *read = graph_node(&survey->graph, *node);
		u32 parent = survey->tree.parents[*node];

		if (tallies->of_node[*node] == NO_TALLY)
			tallies->of_node[*node] = tally_for(&summing, *node);
		else if (tree_is_node(parent))
			tally_at(tallies, tallies->of_node[*node])->parent =
				tallies->of_node[parent];
		struct tally *tally = tally_at(tallies, tallies->of_node[*node]);

		if (read->kind == NODE_DEVICE)
			tally_add_device_bytes(tally, read->lead_bytes,
					       graph_bytes(&survey->graph, *node));
		else
			tally->host_bytes += graph_bytes(&survey->graph, *node);
	}
	table_clear(&summing.natives);
}

struct rest {
	struct tallies *tallies;
	const struct scales *scales;
	const struct proc_maps *maps;
	u32 free_in_heap, free_in_pools, free_slabs, free_in_slabs;
	s64 used_bytes, used_in_slabs_bytes;
	s64 *block_bytes; /* for each mapping, the bytes already counted */
};

static u32 add_allocator(struct survey *survey, const char *name, const char *release)
{
	u32 index = tallies_add(&survey->tallies, OWNER_ALLOCATOR, g_strdup(name));

	tally_at(&survey->tallies, index)->release =
		survey->subject->python ? g_strdup(release) : NULL;
	return index;
}

static void take_from_mapping(const struct rest *rest, u64 start, s64 bytes)
{
	const struct proc_mapping *mapping = proc_maps_find(rest->maps, start);

	if (mapping)
		rest->block_bytes[mapping - (const struct proc_mapping *)(void *)
						    rest->maps->mappings->data] += bytes;
}

/* A slab may lie in several mappings, since madvise() and mprotect() split them. */
static s64 take_range(const struct rest *rest, u64 start, u64 end)
{
	s64 all_bytes = 0;

	for (u64 next; start < end; start = next) {
		const struct proc_mapping *mapping = proc_maps_find(rest->maps, start);

		next = mapping ? MIN(mapping->end, end) : end;
		s64 bytes = scales_bytes(rest->scales, start, next);

		take_from_mapping(rest, start, bytes);
		all_bytes += bytes;
	}
	return all_bytes;
}

static u32 tally_of_free(const struct rest *rest, const struct heap_block *block)
{
	if (block->is_in_slab)
		return block->is_whole_slab ? rest->free_slabs : rest->free_in_slabs;
	return block->state == BLOCK_FREE_IN_HEAP ? rest->free_in_heap : rest->free_in_pools;
}

static void sum_block(void *context, const struct heap_block *block)
{
	struct rest *rest = context;
	u64 start = block->range.start - (heap_block_has_header(block) ? GLIBC_HEADER_BYTES : 0);
	s64 bytes = take_range(rest, start, block->range.end);

	if (heap_block_is_used(block))
		rest->used_bytes += bytes;
	else
		tally_at(rest->tallies, tally_of_free(rest, block))->host_bytes += bytes;
	if (block->is_in_slab && heap_block_is_used(block))
		rest->used_in_slabs_bytes +=
			resident_map_bytes(rest->scales->resident, start, block->range.end);
}

/*
 * A malloc other than glibc's gets two owners, because its call returns only the slabs that have no
 * block in use.
 */
static void sum_heap(struct survey *survey, struct rest *rest)
{
	const struct slab_map *slabs = survey->graph.heap.slabs;

	rest->free_in_heap = add_allocator(survey, "free in glibc's heaps",
					   "import ctypes; ctypes.CDLL(None).malloc_trim(0)");
	rest->free_in_pools = add_allocator(survey, "free in CPython's pools", NULL);
	if (slabs) {
		g_autofree char *pages = g_strdup_printf("free in %s's unused pages", slabs->name);
		g_autofree char *holes =
			g_strdup_printf(FREE_BETWEEN_PREFIX "%s's blocks", slabs->name);

		rest->free_slabs = add_allocator(survey, pages, slabs->release);
		rest->free_in_slabs = add_allocator(survey, holes, NULL);
	}
	heap_map_visit_runs(&survey->graph.heap, sum_block, rest);
	for (u32 i = rest->free_slabs; slabs && i <= rest->free_in_slabs; i++) {
		tally_at(rest->tallies, i)->type = slabs->name;
		tally_at(rest->tallies, i)->contents = g_strdup_printf(
			"its blocks in use hold %s", format_size(rest->used_in_slabs_bytes).text);
	}
}

/* Sums the heap's blocks that a brief census has neither read nor estimated. */
static void sum_unread(struct survey *survey, const struct rest *rest)
{
	const struct graph *graph = &survey->graph;
	struct tally *tally = tally_at(rest->tallies, tallies_add(rest->tallies, OWNER_NATIVE,
								  g_strdup(UNREAD_OWNER_NAME)));
	s64 bytes = rest->used_bytes;

	for (u32 i = 0; i < graph->nodes->len; i++)
		bytes -= graph_node(graph, i)->is_block ? graph_bytes(graph, i) : 0;
	tally->host_bytes = MAX(bytes, 0);
	tally->contents = g_strdup("`memleak-gpu census --verbose` reads them too");
}

/*
 * Sums PyTorch's pinned host blocks. A block's tensor is already counted under its variable, so the
 * rest of that block is lost to rounding.
 */
static void sum_pinned(struct survey *survey, const struct rest *rest)
{
	g_autoptr(GArray) blocks = census_find_pinned(survey->subject, &survey->graph);
	u32 cached = tallies_add(rest->tallies, OWNER_MAPPING,
				 g_strdup("free in PyTorch's pinned cache"));
	u32 rounding = tallies_add(rest->tallies, OWNER_MAPPING,
				   g_strdup("lost to rounding in PyTorch's pinned blocks"));

	array_for_each(const struct pinned_block, block, blocks) {
		s64 bytes = scales_bytes(rest->scales, block->range.start, block->range.end);

		tally_at(rest->tallies, block->has_tensor ? rounding : cached)->host_bytes += bytes;
		take_from_mapping(rest, block->range.start, bytes);
	}
}

/* The buffers in a library's pool are already counted with their owners, so the rest is free. */
static void sum_library_pools(struct survey *survey, const struct rest *rest)
{
	const struct proc_mapping *all = (const void *)rest->maps->mappings->data;

	for (const struct library_pool *pool = library_pools; pool->library; pool++) {
		g_autoptr(GArray) mappings = census_find_pool(survey->subject, pool);
		struct tally *tally =
			tally_at(rest->tallies, add_allocator(survey, pool->name, pool->release));
		s64 live_bytes = 0;

		array_for_each(const u32, index, mappings) {
			if (rest->block_bytes[*index])
				continue;
			s64 bytes = scales_bytes(rest->scales, all[*index].start, all[*index].end);

			tally->host_bytes += rest->block_bytes[*index] = bytes;
			live_bytes += resident_map_bytes(rest->scales->resident, all[*index].start,
							 all[*index].end) -
				      bytes;
		}
		tally->type = pool->package;
		tally->contents = g_strdup_printf("buffers in use in the same pool hold %s",
						  format_size(live_bytes).text);
	}
}

static bool has_code(const struct proc_maps *maps, const struct proc_mapping *file)
{
	array_for_each(const struct proc_mapping, mapping, maps->mappings)
		if (mapping->executable && mapping->inode == file->inode &&
		    mapping->device == file->device)
			return true;
	return false;
}

/*
 * A job may put its data in the name of a file or shared segment. So the result gives only the kind
 * of mapping, and the name only if it appears in the job's code.
 */
static char *name_file(const struct census_subject *subject, const struct proc_mapping *mapping)
{
	bool is_memfd = g_str_has_prefix(mapping->path, MEMFD_PREFIX);
	g_autofree char *base =
		g_path_get_basename(mapping->path + (is_memfd ? strlen(MEMFD_PREFIX) : 0));
	const char *name =
		subject->python && python_code_has_name(subject->python, base) ? base : "<name>";

	if (g_str_has_prefix(mapping->path, SHARED_FOLDER "plasma"))
		return g_strdup(RAY_STORE_NAME);
	if (is_memfd)
		return g_strconcat(MEMFD_PREFIX, name, NULL);
	if (g_str_has_prefix(mapping->path, SHARED_FOLDER))
		return g_strconcat(SHARED_FOLDER, name, NULL);
	return g_strdup(g_str_has_prefix(mapping->path, "/SYSV") ? "System V shared memory"
								 : "mapped files");
}

/* Returns NULL for anonymous memory, about which nothing is known. */
static char *name_mapping(const struct survey *survey, const struct proc_mapping *mapping,
			  const struct proc_mapping *before)
{
	const struct census_subject *subject = survey->subject;
	enum mapping_use use = mapping_use_of(&subject->memory, mapping, before);

	if (use == USE_STACK)
		return g_strdup("threads' stacks");
	if (mapping->shared)
		return g_str_equal(mapping->path, "/dev/zero") || mapping->path[0] == '['
			       ? g_strdup("anonymous shared memory")
			       : name_file(subject, mapping);
	if (use == USE_GLOBALS || mapping->inode) {
		const struct proc_mapping *file = mapping->inode || !before ? mapping : before;
		g_autofree char *name = has_code(&subject->maps, file)
						? g_path_get_basename(file->path)
						: name_file(subject, file);

		return g_strconcat("private pages of ", name, NULL);
	}
	return g_str_has_prefix(mapping->path, "[anon") ? g_strdup("[anon:<name>]") : NULL;
}

static void sum_mappings(struct survey *survey, const struct rest *rest)
{
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
	const struct proc_mapping *before = NULL;
	u32 index = 0;

	array_for_each(const struct proc_mapping, mapping, rest->maps->mappings) {
		s64 bytes = scales_bytes(rest->scales, mapping->start, mapping->end) -
			    rest->block_bytes[index++];
		g_autofree char *name = bytes > 0 ? name_mapping(survey, mapping, before) : NULL;

		before = mapping;
		if (!name)
			continue;
		u32 tally = GPOINTER_TO_UINT(g_hash_table_lookup(by_name, name));

		if (!tally) {
			tally = tallies_add(rest->tallies, OWNER_MAPPING, g_strdup(name));
			g_hash_table_insert(by_name, tally_at(rest->tallies, tally)->name,
					    GUINT_TO_POINTER(tally));
		}
		tally_at(rest->tallies, tally)->host_bytes += bytes;
		if (mapping->shared)
			tally_at(rest->tallies, tally)->untouched_bytes +=
				(s64)(mapping->end - mapping->start) - bytes;
	}
}

void census_sum_rest(struct survey *survey, const struct scales *scales)
{
	const struct census_subject *subject = survey->subject;
	struct tallies *tallies = &survey->tallies;
	g_autofree s64 *block_bytes = g_new0(s64, subject->maps.mappings->len + 1);
	struct rest rest = {tallies, scales, &subject->maps, .block_bytes = block_bytes};

	array_for_each(const struct untouched_part, part, scales->untouched)
		if (tallies->of_node[part->node] != NO_TALLY)
			tally_at(tallies, tallies->of_node[part->node])->untouched_bytes +=
				part->bytes;
	sum_heap(survey, &rest);
	if (survey->graph.is_brief)
		sum_unread(survey, &rest);
	else
		sum_pinned(survey, &rest);
	/* Unless all objects were read, an unread buffer would be counted as free. */
	if (!survey->graph.partial && !survey->graph.scales && !survey->graph.is_brief)
		sum_library_pools(survey, &rest);
	sum_mappings(survey, &rest);
	if (!subject->caches)
		return;
	array_for_each(const struct census_cache, cache, subject->caches) {
		if (cache->framework == FRAMEWORK_CUPY) {
			census_sum_cupy_pool(tallies, cache);
			continue;
		}
		if (cache->framework == FRAMEWORK_BFC) {
			census_sum_bfc_pool(survey, cache);
			continue;
		}
		u32 index = add_allocator(survey, "free in PyTorch's cache", EMPTY_CACHE_STATEMENT);

		tally_add_device_bytes(tally_at(tallies, index), (s32)cache->ordinal,
				       cache->counters.reserved_bytes -
					       cache->counters.allocated_bytes);
	}
}
