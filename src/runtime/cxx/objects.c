/* Recognises and reads C++ strings and containers in another process by their memory layout. */
#include "runtime/cxx/objects.h"

#include "bpf/abi.h"

#define MAX_CLASS_NAME_BYTES 128
#define INLINE_STRING_CAPACITY 15

/* The words of a std::set: its comparator, the header node, and the count. */
enum {
	SET_HEADER = 1,
	SET_ROOT,
	SET_LEFTMOST,
	SET_RIGHTMOST,
	SET_COUNT,
	SET_WORDS,
};

struct set_node {
	u64 colour, parent, left, right, item;
};

/*
 * The words of a flat hash table. The third packs a shift, a count of spare slots and a load
 * factor.
 */
enum {
	FLAT_ENTRIES,
	FLAT_LAST_SLOT,
	FLAT_POLICY,
	FLAT_COUNT,
	FLAT_WORDS,
};

#define FLAT_LOAD_FACTOR_BITS 0x3f000000 /* 0.5f */
#define FLAT_MAX_SLOTS (1U << 21)
#define FLAT_ENTRIES_PER_READ 1024

struct cxx_object cxx_object_read(const struct remote *from, u64 address, u32 size_bytes)
{
	struct cxx_object object = {address, g_malloc(size_bytes), 0};
	u64 done = 0;

	while (done < size_bytes && address % WORD_BYTES == 0) {
		u64 piece = MIN(SMALL_PAGE_BYTES - (address + done) % SMALL_PAGE_BYTES,
				size_bytes - done);

		if (!remote_read(from, address + done, (u8 *)object.words + done, piece))
			break;
		done += piece;
	}
	object.count = done / WORD_BYTES;
	return object;
}

void cxx_object_clear(struct cxx_object *object)
{
	g_clear_pointer(&object->words, g_free);
	object->count = 0;
}

static u64 read_word(const struct remote *from, u64 address)
{
	u64 word = 0;

	return remote_read(from, address, &word, sizeof(word)) ? word : 0;
}

/* The word before a vtable points to the type_info, whose second word points to the name. */
bool cxx_class_has(const struct remote *from, u64 address, const char *part)
{
	u64 type = read_word(from, read_word(from, address) - WORD_BYTES);
	char name[MAX_CLASS_NAME_BYTES + 1] = "";

	return remote_read(from, read_word(from, type + WORD_BYTES), name, MAX_CLASS_NAME_BYTES) &&
	       strstr(name, part);
}

static u64 address_of(const struct cxx_object *object, u32 at)
{
	return object->address + at * WORD_BYTES;
}

/*
 * A std::string is a pointer, a length and a capacity. Short text is stored in the capacity's
 * place.
 */
bool cxx_string_at(const struct remote *from, const struct cxx_object *object, u32 at, char *text,
		   size_t size)
{
	if (at + 3 > object->count)
		return false;
	u64 start = object->words[at], length = object->words[at + 1];
	u64 capacity = start == address_of(object, at + 2) ? INLINE_STRING_CAPACITY
							   : object->words[at + 2];

	if (!length || length >= size || capacity < length || capacity > 4 * size ||
	    !remote_read(from, start, text, length + 1))
		return false;
	for (u64 i = 0; i < length; i++)
		if (!g_ascii_isgraph(text[i]))
			return false;
	return !text[length];
}

u64 cxx_vector_bytes_at(const struct cxx_object *object, u32 at)
{
	if (at + 3 > object->count)
		return 0;
	u64 start = object->words[at], end = object->words[at + 1], limit = object->words[at + 2];

	if (start < SMALL_PAGE_BYTES || end < start || limit < end || limit > USER_ADDRESS_END ||
	    (start | end | limit) % WORD_BYTES)
		return 0;
	return end - start;
}

bool cxx_is_set_at(const struct remote *from, const struct cxx_object *object, u32 at)
{
	if (at + SET_WORDS > object->count)
		return false;
	const u64 *set = &object->words[at];
	u64 header = address_of(object, at + SET_HEADER);

	if (!set[SET_ROOT])
		return set[SET_LEFTMOST] == header && set[SET_RIGHTMOST] == header;
	return !(u32)set[SET_HEADER] && set[SET_LEFTMOST] && set[SET_RIGHTMOST] && set[SET_COUNT] &&
	       set[SET_COUNT] <= UINT32_MAX &&
	       read_word(from, set[SET_ROOT] + offsetof(struct set_node, parent)) == header;
}

/* A tree that is being rebalanced can have a cycle, so at most twice its count is visited. */
void cxx_set_items(const struct remote *from, const struct cxx_object *object, u32 at, u32 most,
		   GArray *items)
{
	g_autoptr(GArray) waiting = array_new(u64);
	const u64 *set = &object->words[at];

	g_array_append_val(waiting, set[SET_ROOT]);
	for (u64 visits = 0; waiting->len && visits < 2 * set[SET_COUNT] && items->len < most;) {
		u64 address = g_array_index(waiting, u64, waiting->len - 1);
		struct set_node node;

		g_array_set_size(waiting, waiting->len - 1);
		if (!address || !remote_read(from, address, &node, sizeof(node)))
			continue;
		visits++;
		g_array_append_val(items, node.item);
		g_array_append_val(waiting, node.left);
		g_array_append_val(waiting, node.right);
	}
}

/* An empty entry has a negative first byte. Entries may overflow into spare slots at the end. */
void cxx_flat_table_items(const struct remote *from, const struct cxx_object *object, u32 at,
			  u32 entry_words, u32 most, GArray *items)
{
	if (at + FLAT_WORDS > object->count)
		return;
	const u64 *table = &object->words[at];
	u64 slots = table[FLAT_LAST_SLOT] + 1, entry_bytes = entry_words * WORD_BYTES;

	if (table[FLAT_POLICY] >> 32 != FLAT_LOAD_FACTOR_BITS || slots > FLAT_MAX_SLOTS ||
	    slots & (slots - 1) || !table[FLAT_COUNT] || table[FLAT_COUNT] > slots)
		return;
	u64 entries = slots - 1 + (u8)(table[FLAT_POLICY] >> 8);
	g_autofree u64 *words = g_malloc(FLAT_ENTRIES_PER_READ * entry_bytes);

	for (u64 first = 0; first < entries && items->len < most; first += FLAT_ENTRIES_PER_READ) {
		u64 count = MIN(entries - first, FLAT_ENTRIES_PER_READ);

		if (!remote_read(from, table[FLAT_ENTRIES] + first * entry_bytes, words,
				 count * entry_bytes))
			return;
		for (u64 i = 0; i < count && items->len < most; i++)
			if (!(words[i * entry_words] & 0x80))
				g_array_append_val(items, words[(i + 1) * entry_words - 1]);
	}
}
