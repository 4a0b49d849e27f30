/* The recorder's dictionary: numbers strings, frames and stacks, and evicts unused entries. */
#include "record/dictionary.h"

/* Once this many stacks have been used since the last eviction, all other stacks are evicted. */
#define GENERATION_STACKS 200000

struct entries {
	GHashTable *numbers; /* from 1; 0 stands for NULL */
	GString *fresh;
	u32 count, fresh_count;
};

struct dictionary {
	struct entries strings, frames; /* keyed by their addresses in the catalog */
	struct entries stacks;          /* by their serials, since an address can be used again */
	GHashTable *older_stacks;
	/* A message differs in each report, so only the last two reports' texts are remembered. */
	GHashTable *texts, *older_texts;
};

static struct entries entries_new(void)
{
	return (struct entries){.numbers = g_hash_table_new(NULL, NULL),
				.fresh = g_string_new(NULL)};
}

static void entries_clear(struct entries *entries)
{
	g_hash_table_unref(entries->numbers);
	g_string_free(entries->fresh, TRUE);
}

static u32 entries_find(const struct entries *entries, const void *key)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(entries->numbers, key));
}

static u32 entries_add(struct entries *entries, const void *key)
{
	entries->fresh_count++;
	entries->count++;
	if (key)
		g_hash_table_insert(entries->numbers, (void *)key,
				    GUINT_TO_POINTER(entries->count));
	return entries->count;
}

static void entries_flush(struct entries *entries, GString *out)
{
	put_uleb128(out, entries->fresh_count);
	g_string_append_len(out, entries->fresh->str, (gssize)entries->fresh->len);
	g_string_truncate(entries->fresh, 0);
	entries->fresh_count = 0;
}

struct dictionary *dictionary_open(void)
{
	struct dictionary *dictionary = g_new0(struct dictionary, 1);

	dictionary->strings = entries_new();
	dictionary->frames = entries_new();
	dictionary->stacks = entries_new();
	dictionary->older_stacks = g_hash_table_new(NULL, NULL);
	dictionary->texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	dictionary->older_texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return dictionary;
}

void dictionary_close(struct dictionary *dictionary)
{
	entries_clear(&dictionary->strings);
	entries_clear(&dictionary->frames);
	entries_clear(&dictionary->stacks);
	g_hash_table_unref(dictionary->older_stacks);
	g_hash_table_unref(dictionary->texts);
	g_hash_table_unref(dictionary->older_texts);
	g_free(dictionary);
}

static u32 name_number(struct dictionary *dictionary, const char *name)
{
	u32 number = entries_find(&dictionary->strings, name);

	if (number || !name)
		return number;
	put_text(dictionary->strings.fresh, name);
	return entries_add(&dictionary->strings, name);
}

static u32 text_number(struct dictionary *dictionary, const char *text)
{
	u32 number = text ? GPOINTER_TO_UINT(g_hash_table_lookup(dictionary->texts, text)) : 0;

	if (number || !text)
		return number;
	number = GPOINTER_TO_UINT(g_hash_table_lookup(dictionary->older_texts, text));
	if (!number) {
		put_text(dictionary->strings.fresh, text);
		number = entries_add(&dictionary->strings, NULL);
	}
	g_hash_table_insert(dictionary->texts, g_strdup(text), GUINT_TO_POINTER(number));
	return number;
}

static u32 frame_number(struct dictionary *dictionary, const struct frame *frame)
{
	u32 number = entries_find(&dictionary->frames, frame);

	if (number)
		return number;
	for (EACH_FIELD(field, &frame_shape))
		put_uleb128(dictionary->frames.fresh,
			    field->type == FIELD_STRING
				    ? name_number(dictionary, field_pointer(field, frame))
				    : field_number(field, frame));
	return entries_add(&dictionary->frames, frame);
}

static u32 stack_number(struct dictionary *dictionary, const struct stack *stack)
{
	if (!stack)
		return 0;
	void *key = GSIZE_TO_POINTER(stack->serial + 1);
	void *older = g_hash_table_lookup(dictionary->older_stacks, key);

	if (older)
		g_hash_table_insert(dictionary->stacks.numbers, key, older);
	u32 number = entries_find(&dictionary->stacks, key);

	if (number)
		return number;

	u32 depth = MIN(stack->depth, MOST_STACK_DEPTH);

	put_uleb128(dictionary->stacks.fresh,
		    depth << 1 | (stack->truncated || depth < stack->depth));
	for (u32 i = 0; i < depth; i++)
		put_uleb128(dictionary->stacks.fresh, frame_number(dictionary, stack->frames[i]));
	return entries_add(&dictionary->stacks, key);
}

u64 dictionary_cell(struct dictionary *dictionary, const struct field *field, const void *item)
{
	switch (field->type) {
	case FIELD_STRING:
		return text_number(dictionary, field_pointer(field, item));
	case FIELD_STACK:
		return stack_number(dictionary, field_pointer(field, item));
	default:
		return field_number(field, item);
	}
}

static void start_generation(GHashTable **current, GHashTable **older)
{
	GHashTable *oldest = *older;

	g_hash_table_remove_all(oldest);
	*older = *current;
	*current = oldest;
}

void dictionary_flush(struct dictionary *dictionary, bool ends_report, GString *out)
{
	entries_flush(&dictionary->strings, out);
	entries_flush(&dictionary->frames, out);
	entries_flush(&dictionary->stacks, out);
	if (ends_report)
		start_generation(&dictionary->texts, &dictionary->older_texts);
	if (g_hash_table_size(dictionary->stacks.numbers) > GENERATION_STACKS)
		start_generation(&dictionary->stacks.numbers, &dictionary->older_stacks);
}
