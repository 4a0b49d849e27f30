#include "model/stack.h"

struct catalog {
	GMutex lock;
	GStringChunk *strings;
	GHashTable *frames, *stacks;
};

static guint frame_hash(const void *key)
{
	const struct frame *frame = key;
	u64 hash = hash_mix((uintptr_t)frame->function, frame->line);

	return hash_mix(hash_mix(hash, (uintptr_t)frame->file), frame->offset);
}

static gboolean frame_equal(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;

	return a->function == b->function && a->module == b->module && a->file == b->file &&
	       a->source == b->source && a->line == b->line && a->offset == b->offset &&
	       a->kind == b->kind && a->origin == b->origin && a->inlined == b->inlined &&
	       a->inferred == b->inferred;
}

static guint stack_hash(const void *key)
{
	const struct stack *stack = key;
	u64 hash = stack->truncated;

	for (u32 i = 0; i < stack->depth; i++)
		hash = hash_mix(hash, (uintptr_t)stack->frames[i]);
	return hash;
}

static gboolean stack_equal(const void *left, const void *right)
{
	const struct stack *a = left, *b = right;

	return a->depth == b->depth && a->truncated == b->truncated &&
	       memcmp(a->frames, b->frames, a->depth * sizeof(a->frames[0])) == 0;
}

struct catalog *catalog_open(void)
{
	struct catalog *catalog = g_new0(struct catalog, 1);

	g_mutex_init(&catalog->lock);
	catalog->strings = g_string_chunk_new(64 * KIB);
	catalog->frames = g_hash_table_new_full(frame_hash, frame_equal, g_free, NULL);
	catalog->stacks = g_hash_table_new_full(stack_hash, stack_equal, g_free, NULL);
	return catalog;
}

void catalog_close(struct catalog *catalog)
{
	if (!catalog)
		return;
	g_hash_table_unref(catalog->stacks);
	g_hash_table_unref(catalog->frames);
	g_string_chunk_free(catalog->strings);
	g_mutex_clear(&catalog->lock);
	g_free(catalog);
}

const char *catalog_string(struct catalog *catalog, const char *text)
{
	if (!text)
		return NULL;
	g_mutex_lock(&catalog->lock);
	text = g_string_chunk_insert_const(catalog->strings, text);
	g_mutex_unlock(&catalog->lock);
	return text;
}

const struct frame *catalog_frame(struct catalog *catalog, const struct frame *draft)
{
	struct frame key = *draft;

	key.function = catalog_string(catalog, key.function);
	key.module = catalog_string(catalog, key.module);
	key.file = catalog_string(catalog, key.file);
	key.source = catalog_string(catalog, key.source);

	g_mutex_lock(&catalog->lock);
	struct frame *frame = g_hash_table_lookup(catalog->frames, &key);

	if (!frame) {
		key.id = g_hash_table_size(catalog->frames);
		frame = g_memdup2(&key, sizeof(key));
		g_hash_table_add(catalog->frames, frame);
	}
	g_mutex_unlock(&catalog->lock);
	return frame;
}

/* From the best to the worst: the user's own line, then any line that a person could open. */
enum lead_rank {
	RANK_OWN_LINE,
	RANK_OWN_STRING, /* given to `python -c` or exec(), so there is no file to open */
	RANK_LIBRARY_LINE,
	RANK_OWN_FUNCTION,
	RANK_LIBRARY_FUNCTION,
	RANK_PLUMBING,
};

/* multiprocessing starts a spawned worker with a `python -c` of its own. */
static bool starts_worker(const struct stack *stack, u32 index)
{
	while (index-- > 0)
		if (stack->frames[index]->kind == FRAME_PYTHON)
			return strstr(stack->frames[index]->file ?: "", "/multiprocessing/");
	return false;
}

static enum lead_rank lead_rank(const struct stack *stack, u32 index)
{
	const struct frame *frame = stack->frames[index];

	if (frame->origin == ORIGIN_LIBRARY)
		return frame->kind == FRAME_PYTHON ? RANK_LIBRARY_LINE : RANK_LIBRARY_FUNCTION;
	if (frame->origin != ORIGIN_USER)
		return RANK_PLUMBING;
	if (g_strcmp0(frame->file, "<string>") == 0)
		return starts_worker(stack, index) ? RANK_PLUMBING : RANK_OWN_STRING;
	return frame->line ? RANK_OWN_LINE : RANK_OWN_FUNCTION;
}

static const struct frame *choose_lead(const struct stack *stack)
{
	u32 best = 0;

	for (u32 i = 1; i < stack->depth; i++)
		if (lead_rank(stack, i) < lead_rank(stack, best))
			best = i;
	return stack->depth ? stack->frames[best] : NULL;
}

const struct stack *catalog_stack(struct catalog *catalog, const struct frame *const *frames,
				  u32 depth, bool truncated)
{
	struct stack *draft = g_malloc0(sizeof(*draft) + depth * sizeof(frames[0]));

	draft->depth = depth;
	draft->truncated = truncated;
	if (depth)
		memcpy(draft->frames, frames, depth * sizeof(frames[0]));

	g_mutex_lock(&catalog->lock);
	struct stack *stack = g_hash_table_lookup(catalog->stacks, draft);

	if (stack) {
		g_free(draft);
	} else {
		stack = draft;
		stack->id = g_hash_table_size(catalog->stacks);
		stack->lead = choose_lead(stack);
		g_hash_table_add(catalog->stacks, stack);
	}
	g_mutex_unlock(&catalog->lock);
	return stack;
}
