/* Searches one process for growing Python containers, and ranks them as likely holders. */
#include "census/holder_search.h"

#include "census/holder_trend.h"
#include "census/ray_references.h"
#include "runtime/cpython/newest_items.h"
#include "runtime/cpython/reference_path_text.h"

#define MAX_CANDIDATES 96
/* A scan adds at most this many candidates: those nearest to a root, and those that grew most. */
#define NEAREST_PER_SCAN 48
#define FASTEST_PER_SCAN 16
#define MAX_SIBLINGS 4
#define MAX_REMEMBERED_LENGTHS (380 << 10)
#define MAX_FAILED_POLLS 6
#define MAX_MISSED_SCANS 2
#define SCANS_TO_GIVE_UP 3
/*
 * If one of the user's containers may soon count as growing, a library's container is reported only
 * after its length has reached this many new highs.
 */
#define LIBRARY_RISES 5
#define SAMPLE_EVERY_POLLS 8
/*
 * For the first few readings of a list's length, the list is looked up again through its parent. A
 * scan takes time, so another list may have reused the address that the scan followed.
 */
#define DOUBTED_POINTS 5
/*
 * A container whose item size is known is reported only if its new items explain LEAST_SHARE of the
 * leak. It gets the full score for size if they explain FAIR_SHARE.
 */
#define LEAST_SHARE 0.005
#define FAIR_SHARE 0.2

struct holder_candidate {
	struct scan_node node, parent;
	enum object_kind kind;
	struct python_path path;
	char type[64];
	struct python_sample newest;
	struct holder_trend trend;
	s64 max_length; /* its maxlen or maxsize; or -1 */
	u32 failed_polls, missed_scans;
	bool has_new_types; /* one sample showed new item types; the next must confirm them */
	/* Its variable is rebound to new lists, whose addresses are soon reused. */
	bool is_replaced;
	bool keeps_ray_objects;
};

struct remembered {
	u64 key;
	s64 length;
};

struct holder_search {
	struct table lengths; /* struct remembered, from the last scan */
	GArray *candidates;
	struct search_moment first_scan, last_scan, latest;
	u32 scan_count; /* without the brief ones, which rule nothing out */
	bool partial;
};

struct grower {
	const struct scan_container *container;
	s64 gain;
};

static void clear_candidate(void *candidate)
{
	g_free(((struct holder_candidate *)candidate)->path.name);
}

struct holder_search *holder_search_open(void)
{
	struct holder_search *search = g_new0(struct holder_search, 1);

	search->lengths = TABLE_OF(struct remembered);
	search->candidates = array_new(struct holder_candidate);
	g_array_set_clear_func(search->candidates, clear_candidate);
	return search;
}

void holder_search_close(struct holder_search *search)
{
	if (!search)
		return;
	table_clear(&search->lengths);
	g_array_unref(search->candidates);
	g_free(search);
}

static struct scan_node parent_of(const struct python_scan *scan, const struct scan_node *node)
{
	return node->parent == NO_PARENT ? (struct scan_node){0}
					 : *python_scan_node(scan, node->parent);
}

/*
 * Keys that identify a container between scans. Any container matches by its address. A list also
 * matches by its variable, since `x = x + [item]` makes a new list each time.
 */
static u64 address_key(const struct scan_node *node, enum object_kind kind)
{
	return (u64)node->address << 8 | kind;
}

static u64 variable_key(const struct scan_node *parent, const struct scan_node *node)
{
	return hash_mix(hash_mix(0, parent->address), node->edge) | 0xff;
}

static void remember(struct table *lengths, u64 key, s64 length)
{
	((struct remembered *)table_put(lengths, key, NULL))->length = length;
}

/* Replaces the remembered lengths, and returns the containers that grew since the last scan. */
static GArray *find_growers(struct holder_search *search, const struct python_scan *scan)
{
	struct table lengths = TABLE_OF(struct remembered);
	GArray *growers = array_new(struct grower);

	search->partial = scan->partial;
	array_for_each(const struct scan_container, container, scan->containers) {
		const struct scan_node *node = python_scan_node(scan, container->node);
		struct scan_node parent = parent_of(scan, node);
		u64 key = address_key(node, container->kind);
		const struct remembered *before = table_find(&search->lengths, key);

		if (lengths.count >= MAX_REMEMBERED_LENGTHS) {
			search->partial = true;
			break;
		}
		remember(&lengths, key, container->length);
		if (container->kind == OBJECT_LIST) {
			key = variable_key(&parent, node);
			before = table_find(&search->lengths, key) ?: before;
			remember(&lengths, key, container->length);
		}
		if (before && container->length > before->length) {
			struct grower grower = {container, container->length - before->length};

			g_array_append_val(growers, grower);
		}
	}
	table_clear(&search->lengths);
	search->lengths = lengths;
	return growers;
}

static struct holder_candidate *find_candidate(const struct holder_search *search,
					       const struct python_scan *scan,
					       const struct scan_container *container)
{
	const struct scan_node *node = python_scan_node(scan, container->node);
	struct scan_node parent = parent_of(scan, node);
	struct holder_candidate *moved = NULL;

	array_for_each(struct holder_candidate, candidate, search->candidates) {
		if (candidate->kind != container->kind)
			continue;
		if (container->kind == OBJECT_LIST && candidate->node.edge == node->edge &&
		    candidate->parent.address == parent.address)
			return candidate;
		if (candidate->node.address == node->address && !candidate->is_replaced)
			moved = candidate;
	}
	return moved;
}

static bool is_taken(const struct holder_search *search, const char *name)
{
	array_for_each(const struct holder_candidate, candidate, search->candidates)
		if (!g_strcmp0(candidate->path.name, name))
			return true;
	return false;
}

/*
 * Makes a name unique. Holders are identified by name, and the items of one dict may all have the
 * same placeholder name.
 */
static char *distinct_name(const struct holder_search *search, const char *name)
{
	char *numbered = g_strdup(name);

	for (u32 number = 2; number <= MAX_CANDIDATES && is_taken(search, numbered); number++) {
		g_free(numbered);
		numbered = python_number_name(name, number);
	}
	return numbered;
}

/* Updates a candidate container with the path and the name that it has in this scan. */
static bool locate(const struct holder_search *search, struct holder_candidate *candidate,
		   struct python_heap *heap, const struct python_scan *scan,
		   const struct scan_container *container)
{
	struct python_path path;

	if (!python_scan_path(heap, scan, container->node, &path))
		return false;
	g_autofree char *name = path.name;

	g_clear_pointer(&candidate->path.name, g_free);
	path.name = distinct_name(search, name);
	candidate->path = path;
	candidate->node = *python_scan_node(scan, container->node);
	candidate->parent = parent_of(scan, &candidate->node);
	candidate->kind = container->kind;
	return true;
}

static bool is_alive(const struct holder_candidate *candidate)
{
	return holder_trend_is_growing(&candidate->trend) ||
	       holder_trend_is_promising(&candidate->trend);
}

/*
 * Candidates that stopped growing are kept while there is room, so that the drops of a container
 * that fills and empties repeatedly are remembered.
 */
static bool make_room(struct holder_search *search)
{
	for (u32 i = 0; i < search->candidates->len && search->candidates->len >= MAX_CANDIDATES;
	     i++)
		if (!is_alive(&g_array_index(search->candidates, struct holder_candidate, i)))
			g_array_remove_index(search->candidates, i);
	return search->candidates->len < MAX_CANDIDATES;
}

/* Limits the candidates under one container, so a dict of many lists cannot crowd out the rest. */
static bool has_enough_siblings(const struct holder_search *search, struct python_heap *heap,
				const struct scan_node *parent)
{
	struct python_object object;
	u32 count = 0;

	array_for_each(const struct holder_candidate, candidate, search->candidates)
		count += candidate->parent.address == parent->address && is_alive(candidate);
	return count >= MAX_SIBLINGS && parent->role == ROLE_OBJECT &&
	       python_heap_object(heap, parent->address, &object) &&
	       object.type->kind >= OBJECT_TUPLE;
}

static void add_point(struct holder_candidate *candidate, struct search_moment moment, s64 length)
{
	holder_trend_add(&candidate->trend,
			 (struct holder_point){moment.time_s, length, moment.bytes});
}

static void adopt(struct holder_search *search, struct python_heap *heap,
		  const struct python_scan *scan, const GArray *growers, u32 limit)
{
	array_for_each(const struct grower, grower, growers) {
		const struct scan_container *container = grower->container;
		struct scan_node parent = parent_of(scan, python_scan_node(scan, container->node));
		struct holder_candidate fresh = {.newest.item_bytes = -1};

		if (find_candidate(search, scan, container) ||
		    has_enough_siblings(search, heap, &parent))
			continue;
		if (!limit-- || !make_room(search))
			return;
		if (!locate(search, &fresh, heap, scan, container))
			continue;
		add_point(&fresh, search->last_scan, container->length - grower->gain);
		add_point(&fresh, search->latest, container->length);
		g_array_append_val(search->candidates, fresh);
	}
}

static void drop_lost(struct holder_search *search)
{
	for (u32 i = search->candidates->len; i--;) {
		const struct holder_candidate *candidate =
			&g_array_index(search->candidates, struct holder_candidate, i);

		if (candidate->failed_polls >= MAX_FAILED_POLLS ||
		    candidate->missed_scans >= MAX_MISSED_SCANS)
			g_array_remove_index(search->candidates, i);
	}
}

static void relocate(struct holder_search *search, struct python_heap *heap,
		     const struct python_scan *scan)
{
	/* A brief scan would miss a library's container, or find a longer path to it. */
	array_for_each(struct holder_candidate, candidate, search->candidates)
		candidate->missed_scans += !scan->is_brief || candidate->path.in_user_code;
	array_for_each(const struct scan_container, container, scan->containers) {
		struct holder_candidate *candidate = find_candidate(search, scan, container);

		if (candidate && candidate->missed_scans &&
		    locate(search, candidate, heap, scan, container))
			candidate->missed_scans = 0;
	}
	drop_lost(search);
}

static int by_gain(const void *left, const void *right)
{
	return COMPARE(((const struct grower *)right)->gain, ((const struct grower *)left)->gain);
}

void holder_search_compare(struct holder_search *search, struct python_heap *heap,
			   const struct python_scan *scan, struct search_moment now)
{
	if (!scan->containers->len) /* the process is ending */
		return;
	g_autoptr(GArray) growers = find_growers(search, scan);

	search->latest = now;
	relocate(search, heap, scan);
	adopt(search, heap, scan, growers, NEAREST_PER_SCAN);
	g_array_sort(growers, by_gain);
	adopt(search, heap, scan, growers, FASTEST_PER_SCAN);
	if (!scan->is_brief && !search->scan_count++)
		search->first_scan = now;
	search->last_scan = now;
}

/*
 * A slot read just before its item is stored holds a stale pointer, so a change in item types must
 * show in two samples.
 */
static void sample_newest(struct holder_candidate *candidate, struct python_heap *heap,
			  const struct python_object *object)
{
	struct python_sample newest = python_sample_newest(heap, object);

	if (!*newest.types)
		return;
	candidate->keeps_ray_objects |= ray_references_pile_up(heap, object);
	candidate->has_new_types =
		!candidate->has_new_types && !g_str_equal(newest.types, candidate->newest.types);
	if (!candidate->has_new_types || !*candidate->newest.types)
		candidate->newest = newest;
}

static void poll_candidate(struct holder_candidate *candidate, struct python_heap *heap,
			   struct search_moment now)
{
	struct python_object object;
	u64 address = candidate->node.address;
	s64 length = python_heap_object_of(heap, address, candidate->kind, &object)
			     ? python_length(heap, &object)
			     : -1;

	/* The container may have been replaced, and its address reused by another object. */
	bool has_shrunk =
		length < candidate->trend.last.length && (length < 0 || is_alive(candidate));
	bool is_doubted = candidate->kind == OBJECT_LIST &&
			  (candidate->is_replaced || candidate->trend.point_count < DOUBTED_POINTS);

	if (candidate->parent.address && (has_shrunk || is_doubted)) {
		length = python_scan_refetch(heap, &candidate->parent, candidate->node.edge,
					     candidate->kind, &address);
		candidate->is_replaced |= candidate->kind == OBJECT_LIST &&
					  (length < 0 || address != candidate->node.address);
		candidate->node.address = address;
	}
	candidate->failed_polls = length < 0 ? candidate->failed_polls + 1 : 0;
	if (length < 0)
		return;
	add_point(candidate, now, length);
	if (!python_heap_object_of(heap, address, candidate->kind, &object))
		return;
	g_strlcpy(candidate->type, python_type_label(object.type), sizeof(candidate->type));
	candidate->max_length = python_max_length(heap, &object);
	if (is_alive(candidate) && (!*candidate->newest.types || candidate->has_new_types ||
				    candidate->trend.point_count % SAMPLE_EVERY_POLLS == 0))
		sample_newest(candidate, heap, &object);
}

void holder_search_poll(struct holder_search *search, struct python_heap *heap,
			struct search_moment now)
{
	search->latest = now;
	array_for_each(struct holder_candidate, candidate, search->candidates)
		poll_candidate(candidate, heap, now);
	drop_lost(search);
}

/* Returns the largest fraction of the finding's growth that the new items can explain, up to 1. */
static double share_of(const struct holder_candidate *candidate)
{
	const struct holder_trend *trend = &candidate->trend;
	double items = (double)(trend->last.length - trend->first.length);
	double bytes = (double)(trend->last.bytes - trend->least_bytes);

	if (candidate->newest.item_bytes < 0 || bytes <= 0)
		return 1;
	return MIN(items * (double)candidate->newest.item_bytes / bytes, 1);
}

/*
 * Whatever grows once a step correlates about equally well with a leak. Among those, prefer items
 * that are large enough, the user's own variables, and short paths.
 */
static double score_of(const struct holder_candidate *candidate)
{
	return holder_trend_correlation(&candidate->trend) +
	       MIN(share_of(candidate) / FAIR_SHARE, 1) + 0.4 * candidate->path.in_user_code -
	       0.05 * MIN(candidate->path.steps, 6);
}

static int by_score(const void *left, const void *right)
{
	return COMPARE(score_of(*(struct holder_candidate *const *)right),
		       score_of(*(struct holder_candidate *const *)left));
}

static struct holder holder_of(const struct holder_candidate *candidate, GStringChunk *strings)
{
	const struct holder_trend *trend = &candidate->trend;
	const char *item_types = candidate->newest.types;
	s64 gained_items = trend->last.length - trend->first.length;

	return (struct holder){
		.name = g_string_chunk_insert(strings, candidate->path.name),
		.type = g_string_chunk_insert(strings, candidate->type),
		.item_types = *item_types ? g_string_chunk_insert(strings, item_types) : NULL,
		.items = trend->last.length,
		.gained_items = gained_items,
		.gained_bytes = trend->last.bytes - trend->least_bytes,
		.growth_items_per_s =
			(double)gained_items / MAX(trend->last.time_s - trend->first.time_s, 1e-3),
		.correlation = holder_trend_correlation(trend),
		.max_items = candidate->max_length >= trend->last.length ? candidate->max_length
									 : UNKNOWN,
		.is_user = candidate->path.in_user_code,
		.keeps_ray_objects = candidate->keeps_ray_objects,
		.address = candidate->node.address,
		.bound_bytes = UNKNOWN,
		.retained_bytes = UNKNOWN,
		.retained_device_bytes = UNKNOWN,
		.growth_bytes_per_s = UNKNOWN,
		.device_growth_bytes_per_s = UNKNOWN,
	};
}

static bool should_wait(const struct holder_search *search, const struct holder_candidate *leader)
{
	if (leader->path.in_user_code || leader->trend.rise_count >= LIBRARY_RISES)
		return false;
	array_for_each(const struct holder_candidate, candidate, search->candidates)
		if (candidate->path.in_user_code && holder_trend_is_promising(&candidate->trend))
			return true;
	return false;
}

/*
 * A global that is repeatedly rebound to new lists is found twice: in its module and from a frame.
 */
static bool is_listed(const struct holder_results *results,
		      const struct holder_candidate *candidate)
{
	for (u32 i = 0; i < results->count; i++)
		if (candidate->is_replaced &&
		    g_str_equal(results->holders[i].name, candidate->path.name))
			return true;
	return false;
}

struct holder_results *holder_search_results(const struct holder_search *search)
{
	struct holder_results *results = g_new0(struct holder_results, 1);
	g_autoptr(GPtrArray) ranked = g_ptr_array_new();
	bool undecided = search->scan_count < SCANS_TO_GIVE_UP;

	results->strings = g_string_chunk_new(256);
	results->partial = search->partial;
	array_for_each(struct holder_candidate, candidate, search->candidates) {
		bool is_light = search->latest.is_leak && share_of(candidate) < LEAST_SHARE;

		if (!holder_trend_is_growing(&candidate->trend) || !*candidate->type)
			undecided |= is_alive(candidate) && !is_light;
		else if (is_light)
			results->saw_light = true;
		else
			g_ptr_array_add(ranked, candidate);
	}
	g_ptr_array_sort(ranked, by_score);
	if (ranked->len && should_wait(search, ranked->pdata[0]))
		return results;
	for (u32 i = 0; i < ranked->len && results->count < MAX_HOLDERS_PER_PROCESS; i++)
		if (!is_listed(results, ranked->pdata[i]))
			results->holders[results->count++] =
				holder_of(ranked->pdata[i], results->strings);
	if (!results->count && !undecided)
		results->fruitless_s = search->latest.time_s - search->first_scan.time_s;
	return results;
}

void holder_results_free(struct holder_results *results)
{
	if (results)
		g_string_chunk_free(results->strings);
	g_free(results);
}
