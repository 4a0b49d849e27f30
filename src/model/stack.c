/*
 * Implements the catalog, which stores each frame and stack once, and picks the frame that reports
 * show first for each stack (its lead).
 */
#include "model/stack.h"

struct catalog {
	GMutex lock;
	GStringChunk *strings;
	GHashTable *frames, *stacks;
	u64 serials;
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

static u64 mix_name(u64 digest, const char *name)
{
	for (; name && *name; name++)
		digest = hash_mix(digest, (u8)*name);
	return hash_mix(digest, 1);
}

static u64 digest_of(const struct frame *frame)
{
	u64 digest = hash_mix(frame->offset, (u64)frame->line << 8 | frame->kind << 4 |
						     frame->origin << 2 | frame->inlined << 1 |
						     frame->inferred);

	digest = mix_name(mix_name(digest, frame->function), frame->module);
	return mix_name(mix_name(digest, frame->file), frame->source);
}

static guint stack_hash(const void *key)
{
	return ((const struct stack *)key)->digest;
}

static gboolean stack_equal(const void *left, const void *right)
{
	const struct stack *a = left, *b = right;

	return a->depth == b->depth && a->truncated == b->truncated &&
	       memcmp(a->frames, b->frames, a->depth * sizeof(a->frames[0])) == 0;
}

static void free_stack(void *data)
{
	struct stack *stack = data;

	if (g_atomic_int_dec_and_test(&stack->references))
		g_free(stack);
}

/*
 * An empty stack needs no reference count: catalog_sweep() never frees it, and it may belong to no
 * catalog.
 */
void stack_hold(const struct stack *stack)
{
	if (stack && stack->depth)
		g_atomic_int_inc(&((struct stack *)stack)->references);
}

void stack_release(const struct stack *stack)
{
	if (stack && stack->depth)
		free_stack((struct stack *)stack);
}

void stack_replace(const struct stack **held, const struct stack *stack)
{
	if (*held == stack)
		return;
	stack_hold(stack);
	stack_release(*held);
	*held = stack;
}

/* The catalog interns strings, so their addresses can be compared. */
const void *frame_site(const struct frame *frame)
{
	if (frame->line && frame->file)
		return frame->file;
	return frame->function ? (const void *)frame->function : frame;
}

bool same_line(const struct stack *a, const struct stack *b)
{
	return a && b && a->lead && b->lead && a->lead->line == b->lead->line &&
	       frame_site(a->lead) == frame_site(b->lead);
}

bool frame_has_mark(const struct frame *frame, const char *const *marks)
{
	for (; *marks; marks++)
		if ((frame->function && strstr(frame->function, *marks)) ||
		    (frame->module && strstr(frame->module, *marks)) ||
		    (frame->file && strstr(frame->file, *marks)))
			return true;
	return false;
}

bool stack_has_mark(const struct stack *stack, const char *const *marks)
{
	for (u32 i = 0; stack && i < stack->depth; i++)
		if (frame_has_mark(stack->frames[i], marks))
			return true;
	return false;
}

struct catalog *catalog_open(void)
{
	struct catalog *catalog = g_new0(struct catalog, 1);

	g_mutex_init(&catalog->lock);
	catalog->strings = g_string_chunk_new(64 * KIB);
	catalog->frames = g_hash_table_new_full(frame_hash, frame_equal, g_free, NULL);
	catalog->stacks = g_hash_table_new_full(stack_hash, stack_equal, free_stack, NULL);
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
		key.digest = digest_of(&key);
		frame = g_memdup2(&key, sizeof(key));
		g_hash_table_add(catalog->frames, frame);
	}
	g_mutex_unlock(&catalog->lock);
	return frame;
}

/*
 * The order of preference for the frame that reports show first: the user's own line, then any line
 * that can be opened.
 */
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
	draft->digest = truncated;
	for (u32 i = 0; i < depth; i++) {
		draft->frames[i] = frames[i];
		draft->digest = hash_mix(draft->digest, frames[i]->digest);
	}

	g_mutex_lock(&catalog->lock);
	struct stack *stack = g_hash_table_lookup(catalog->stacks, draft);

	if (stack) {
		g_free(draft);
	} else {
		stack = draft;
		stack->serial = ++catalog->serials;
		stack->references = 1;
		stack->lead = choose_lead(stack);
		g_hash_table_add(catalog->stacks, stack);
	}
	g_mutex_unlock(&catalog->lock);
	return stack;
}

static gboolean is_unheld(void *key, void *value G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
	struct stack *stack = key;

	return stack->depth && g_atomic_int_get(&stack->references) == 1;
}

void catalog_sweep(struct catalog *catalog)
{
	g_mutex_lock(&catalog->lock);
	g_hash_table_foreach_remove(catalog->stacks, is_unheld, NULL);
	g_mutex_unlock(&catalog->lock);
}
