/*
 * Follows a JAX array through XLA's layers to its data:
 *
 *   ArrayImpl -> ifrt::PjRtArray -> for each shard, [PjRtCApiBuffer -> PJRT_Buffer ->]
 *   CommonPjRtBuffer -> tracked buffer -> raw buffer -> AsyncValue -> address and size
 *
 * The two steps in brackets lead into a plugin, such as the one for CUDA. Older releases have no
 * raw buffer, and on a GPU no AsyncValue.
 */
#include "runtime/jax/array.h"

#define MAX_WRAPPER_BYTES 256
/* Each member that we need lies within this many bytes of its object's start. */
#define OBJECT_BYTES 176
#define MAX_SHARDS 1024
#define SHARED_PTR_WORDS 2
/* PjRtCApiBuffer has a vtable, its client and a std::function before its PJRT_Buffer. */
#define PLUGIN_BUFFER_OFFSET 48
/* A tracked buffer may have a vtable and one other member before its memory. */
#define TRACKED_WORDS 3
/* tsl::AsyncValue::kDataOffset */
#define ASYNC_VALUE_OFFSET 64

/* `address` is that of two words: the data's start and its size. */
static struct address_range range_at(const struct cxx_reader *reader, u64 address)
{
	u64 start = cxx_word_at(reader, address);

	return (struct address_range){start, start + cxx_word_at(reader, address + WORD_BYTES)};
}

/* `address` is that of an AsyncValue, or of a GPU's memory that has its own reference count. */
static struct address_range data_of_memory(const struct cxx_reader *reader, u64 address)
{
	u64 memory = address + ASYNC_VALUE_OFFSET;

	if (cxx_class_ends_in(reader, address, "RawSEDeviceMemory"))
		return range_at(reader, address + 2 * WORD_BYTES);
	if (!cxx_class_contains(reader, memory, "DeviceMemory"))
		return (struct address_range){0};
	/* Some releases keep the memory that they allocate on the host in a further object. */
	if (cxx_class_ends_in(reader, memory, "CpuDeviceMemoryOwned") &&
	    cxx_class_ends_in(reader, cxx_word_at(reader, memory + WORD_BYTES), "Memory"))
		memory = cxx_word_at(reader, memory + WORD_BYTES);
	return range_at(reader, memory + WORD_BYTES);
}

/* A raw buffer's memory follows its memory space and, on a GPU, its device's state. */
static struct address_range data_of_raw_buffer(const struct cxx_reader *reader, u64 address)
{
	g_auto(CxxObject) raw = cxx_object_read(reader->memory, address, OBJECT_BYTES);
	u32 at = cxx_find_member(reader, &raw, 1, "MemorySpace") + 1;

	at += cxx_class_ends_in(reader, cxx_member(&raw, at), "LocalDeviceState");
	return data_of_memory(reader, cxx_member(&raw, at));
}

static struct address_range data_of_tracked_buffer(const struct cxx_reader *reader, u64 address)
{
	struct address_range data = {0};

	for (u32 at = 0; at < TRACKED_WORDS && !data.start; at++) {
		u64 member = cxx_word_at(reader, address + at * WORD_BYTES);

		if (cxx_class_ends_in(reader, member, "RawBuffer"))
			return data_of_raw_buffer(reader, member);
		data = data_of_memory(reader, member);
	}
	return data;
}

/* A buffer's tracked buffer follows its memory space. It is null once the array is donated. */
static struct address_range data_of_buffer(const struct cxx_reader *reader, u64 address)
{
	if (cxx_class_ends_in(reader, address, "PjRtCApiBuffer"))
		address = cxx_word_at(reader, cxx_word_at(reader, address + PLUGIN_BUFFER_OFFSET));
	if (!cxx_class_contains(reader, address, "Buffer"))
		return (struct address_range){0};
	g_auto(CxxObject) buffer = cxx_object_read(reader->memory, address, OBJECT_BYTES);

	return data_of_tracked_buffer(
		reader,
		cxx_member(&buffer, cxx_find_member(reader, &buffer, 1, "MemorySpace") + 1));
}

/*
 * Reads an absl::InlinedVector of shared_ptr. Its first word is twice its length, plus one if the
 * next word points to its items. Returns false if it has no buffer that we can read.
 */
static bool list_shards(const struct cxx_reader *reader, u64 vector, GArray *buffers)
{
	u64 head = cxx_word_at(reader, vector), count = head / 2;
	u64 items = head % 2 ? cxx_word_at(reader, vector + WORD_BYTES) : vector + WORD_BYTES;
	u32 old_count = buffers->len;

	if (count > (head % 2 ? MAX_SHARDS : 1))
		return false;
	for (u64 i = 0; i < count; i++) {
		struct address_range data = data_of_buffer(
			reader, cxx_word_at(reader, items + i * SHARED_PTR_WORDS * WORD_BYTES));

		if (data.start && data.start < data.end)
			g_array_append_val(buffers, data);
	}
	return buffers->len > old_count;
}

/* Python zeroes the object, so it has no stale words. A PjRtArray's shards follow its sharding. */
void jax_list_buffers(const struct cxx_reader *reader, struct address_range array, GArray *buffers)
{
	g_auto(CxxObject) wrapper = cxx_object_read(
		reader->memory, array.start, MIN(array.end - array.start, MAX_WRAPPER_BYTES));
	u64 address = cxx_member(&wrapper, cxx_find_member(reader, &wrapper, 0, "::PjRtArray"));

	if (!address)
		return;
	g_auto(CxxObject) inner = cxx_object_read(reader->memory, address, OBJECT_BYTES);

	for (u32 at = 0; (at = cxx_find_member(reader, &inner, at + 1, "Sharding")) < inner.count;)
		if (list_shards(reader, address + (at + SHARED_PTR_WORDS) * WORD_BYTES, buffers))
			return;
}
