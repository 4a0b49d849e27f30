/*
 * Interns code locations (sites) and captured stacks (traces), and symbolises a site the first time
 * that a stack needs it.
 */
#include "symbol/captured_stacks.h"

#include "base/clock.h"
#include "symbol/native.h"

struct site {
	struct code *code;
	u64 file_offset;
	/*
	 * The root_key() of the root folder and credentials with which its source line is read. It
	 * is 0 in a library, whose source is not read, so all processes share that code location.
	 */
	u64 reader_key;
	const struct frame **frames; /* set once the location is symbolised */
	const char *caught_types;    /* set when trace_catches() first needs it */
	u32 frame_count;
	u32 number;
	bool faulted;
};

/*
 * A captured stack. It stores each code location (site) as a 32-bit number instead of a pointer,
 * which halves the size of deep stacks.
 */
struct capture {
	struct trace trace;
	struct traces *traces;
	u32 depth;
	bool truncated;
	u32 sites[];
};

struct traces {
	struct catalog *catalog;
	struct readers *readers;
	GPtrArray *sites;
	struct table sites_by_frame;
	GHashTable *all; /* struct capture */
	u32 max_depth;   /* or 0 */
	u64 merged;
	struct site *unknown;
	struct trace *empty;
};

struct site_entry {
	u64 key;
	struct site *site;
};

static guint trace_hash(const void *key)
{
	const struct capture *trace = key;
	u64 hash = trace->truncated;

	for (u32 i = 0; i < trace->depth; i++)
		hash = hash_mix(hash, trace->sites[i]);
	return hash;
}

static gboolean trace_equal(const void *left, const void *right)
{
	const struct capture *a = left, *b = right;

	return a->depth == b->depth && a->truncated == b->truncated &&
	       memcmp(a->sites, b->sites, a->depth * sizeof(a->sites[0])) == 0;
}

static size_t capture_bytes(u32 depth)
{
	return sizeof(struct capture) + depth * sizeof(u32);
}

static void free_capture(void *data)
{
	struct capture *capture = data;

	stack_release(capture->trace.stack);
	g_free(capture);
}

static void free_site(void *data)
{
	struct site *site = data;

	g_free(site->frames);
	g_free(site);
}

static struct site *find_site(struct traces *traces, struct table *table, u64 key)
{
	struct site_entry *entry = table_put(table, key, NULL);

	if (!entry->site) {
		entry->site = g_new0(struct site, 1);
		entry->site->number = traces->sites->len;
		g_ptr_array_add(traces->sites, entry->site);
	}
	return entry->site;
}

static void set_frames(struct site *site, const struct frame *const *frames, u32 count)
{
	site->frames = g_memdup2(frames, count * sizeof(frames[0]));
	site->frame_count = count;
}

struct traces *traces_open(struct catalog *catalog)
{
	struct traces *traces = g_new0(struct traces, 1);
	struct frame unknown = {.kind = FRAME_NATIVE, .origin = ORIGIN_RUNTIME};

	traces->catalog = catalog;
	traces->readers = readers_open();
	traces->sites = g_ptr_array_new_with_free_func(free_site);
	traces->sites_by_frame = TABLE_OF(struct site_entry);
	traces->all = g_hash_table_new_full(trace_hash, trace_equal, free_capture, NULL);
	traces->unknown = traces_frame_site(traces, catalog_frame(catalog, &unknown));
	traces->empty = traces_intern(traces, NULL, 0, true);
	return traces;
}

void traces_close(struct traces *traces)
{
	if (!traces)
		return;
	g_hash_table_unref(traces->all);
	table_clear(&traces->sites_by_frame);
	g_ptr_array_unref(traces->sites);
	readers_close(traces->readers);
	g_free(traces);
}

struct readers *traces_readers(const struct traces *traces)
{
	return traces->readers;
}

struct site *traces_native_site(struct traces *traces, struct code *code, u64 file_offset,
				bool faulted, const struct root *reader)
{
	if (!code)
		return traces->unknown;
	code->sites.entry_size = sizeof(struct site_entry);
	u64 reader_key = code->symbols && native_symbols_may_have_source(code->symbols)
				 ? root_key(reader)
				 : 0;
	struct site *site = find_site(traces, &code->sites,
				      (reader_key ^ (file_offset << 2 | faulted << 1)) | 1);

	site->reader_key = reader_key;
	site->code = code;
	site->file_offset = file_offset;
	site->faulted = faulted;
	return site;
}

struct site *traces_frame_site(struct traces *traces, const struct frame *frame)
{
	struct site *site = find_site(traces, &traces->sites_by_frame, (uintptr_t)frame);

	if (!site->frames)
		set_frames(site, &frame, 1);
	return site;
}

static void cut_short(struct capture *draft, struct site *const *sites, u32 max_depth)
{
	u32 depth = draft->depth;

	draft->depth = max_depth;
	draft->truncated = true;
	for (u32 i = 0; i < depth; i++) {
		const struct frame *frame = sites[i]->code ? NULL : sites[i]->frames[0];

		if (!frame || frame->kind != FRAME_PYTHON || frame->origin != ORIGIN_USER)
			continue;
		if (i >= max_depth)
			draft->sites[draft->depth++] = sites[i]->number;
		return;
	}
}

struct trace *traces_intern(struct traces *traces, struct site *const *sites, u32 depth,
			    bool truncated)
{
	g_autofree struct capture *draft = g_malloc(capture_bytes(depth));

	*draft = (struct capture){.traces = traces, .depth = depth, .truncated = truncated};
	for (u32 i = 0; i < depth; i++)
		draft->sites[i] = sites[i]->number;
	struct capture *known = g_hash_table_lookup(traces->all, draft);

	if (!known && traces->max_depth && depth > traces->max_depth) {
		traces->merged++;
		cut_short(draft, sites, traces->max_depth);
		known = g_hash_table_lookup(traces->all, draft);
	}
	if (!known) {
		known = g_memdup2(draft, capture_bytes(draft->depth));
		g_hash_table_add(traces->all, known);
	}
	return &known->trace;
}

void traces_limit_depth(struct traces *traces, u32 depth)
{
	traces->max_depth = depth;
}

u64 traces_merged(const struct traces *traces)
{
	return traces->merged;
}

static void count_if_held(void *key, void *value G_GNUC_UNUSED, void *context)
{
	const struct capture *capture = key;
	struct trace_count *held = context;

	held->count += capture->trace.is_held;
	held->bytes += capture->trace.is_held ? capture_bytes(capture->depth) : 0;
}

struct trace_count traces_count_held(const struct traces *traces)
{
	struct trace_count held = {0};

	g_hash_table_foreach(traces->all, count_if_held, &held);
	return held;
}

static gboolean is_unheld(void *key, void *value G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
	struct capture *capture = key;
	bool is_held = capture->trace.is_held;

	capture->trace.is_held = false;
	return !is_held;
}

void traces_sweep(struct traces *traces)
{
	trace_mark(traces->empty);
	g_hash_table_foreach_remove(traces->all, is_unheld, NULL);
}

struct trace *traces_empty(struct traces *traces)
{
	return traces->empty;
}

static struct site *site_of(const struct capture *capture, u32 index)
{
	return capture->traces->sites->pdata[capture->sites[index]];
}

static void symbolise(struct site *site, const struct traces *traces)
{
	struct catalog *catalog = traces->catalog;
	const struct frame *frames[MAX_INLINE_DEPTH];
	struct frame bare = {
		.origin = ORIGIN_LIBRARY, .module = site->code->name, .offset = site->file_offset};
	u32 count = 1;

	if (site->code->symbols)
		count = native_symbols_resolve(site->code->symbols, site->file_offset,
					       readers_find(traces->readers, site->reader_key),
					       frames);
	else
		frames[0] = catalog_frame(catalog, &bare);
	if (site->faulted && frames[0]->offset) {
		bare = *frames[0];
		bare.offset = 0;
		frames[0] = catalog_frame(catalog, &bare);
	}
	site->code->used_ns = monotonic_ns();
	set_frames(site, frames, count);
}

const struct stack *trace_stack(struct trace *trace)
{
	const struct capture *capture = (const struct capture *)trace;

	if (trace->stack)
		return trace->stack;
	g_autoptr(GArray) frames =
		g_array_sized_new(FALSE, FALSE, sizeof(struct frame *), 2 * capture->depth);

	for (u32 i = 0; i < capture->depth; i++) {
		struct site *site = site_of(capture, i);

		if (!site->frames)
			symbolise(site, capture->traces);
		g_array_append_vals(frames, site->frames, site->frame_count);
	}
	stack_replace(&trace->stack,
		      catalog_stack(capture->traces->catalog, (const void *)frames->data,
				    frames->len, capture->truncated));
	return trace->stack;
}

bool trace_passes_through(const struct trace *trace, const char *prefix)
{
	const struct capture *capture = (const struct capture *)trace;

	for (u32 i = 0; i < capture->depth; i++) {
		const struct code *code = site_of(capture, i)->code;

		if (code && g_str_has_prefix(code->name, prefix))
			return true;
	}
	return false;
}

bool trace_calls(struct trace *trace, const char *pattern)
{
	const struct stack *stack = trace_stack(trace);

	for (u32 i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind == FRAME_NATIVE && frame->function &&
		    g_pattern_match_simple(pattern, frame->function))
			return true;
	}
	return false;
}

bool trace_catches(struct trace *trace, const char *prefix, const char *type)
{
	const struct capture *capture = (const struct capture *)trace;
	g_autofree char *word = g_strconcat(" ", type, " ", NULL);

	for (u32 i = 0; i < capture->depth; i++) {
		struct site *site = site_of(capture, i);

		if (!site->code || !g_str_has_prefix(site->code->name, prefix))
			continue;
		if (!site->caught_types && site->code->symbols)
			site->caught_types =
				native_symbols_caught_types(site->code->symbols, site->file_offset);
		if (site->caught_types && strstr(site->caught_types, word))
			return true;
	}
	return false;
}
