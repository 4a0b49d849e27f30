/*
 * Reads CPython's structures, in BPF or in user space. Both compute the same identity for a code
 * object, so user space can check that it is reading the object that BPF saw.
 */
#pragma once

#include "bpf/python_abi.h"

/* These offsets hold in every supported version of CPython, once `object_extra` is added. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_OBJECT_SIZE 16
#define PYTHON_STRING_HASH 24
#define PYTHON_TYPE_NAME 24
#define PYTHON_COPIES_ITEMS 8
/* From 3.12, a frame with this owner or a later one marks a call of the eval loop. */
#define PYTHON_OWNER_ENTRY 3

#ifdef __bpf__
#define PYTHON_INLINE static __always_inline
#else
#include "base/remote_memory.h"
#define PYTHON_INLINE static inline
#endif

struct python_reader {
	const struct python_process *process;
	struct python_thread_cache *cache;
#ifndef __bpf__
	const struct remote *remote;
#endif
};

#ifdef __bpf__

PYTHON_INLINE bool python_read(const struct python_reader *reader __attribute__((unused)),
			       __u64 address, void *out, __u64 size)
{
	return !bpf_probe_read_user(out, size, (const void *)address);
}

PYTHON_INLINE void python_read_text(const struct python_reader *reader, __u64 address)
{
	bpf_probe_read_user_str(reader->cache->text, sizeof(reader->cache->text),
				(const void *)address);
}

#else

PYTHON_INLINE bool python_read(const struct python_reader *reader, __u64 address, void *out,
			       __u64 size)
{
	return remote_read(reader->remote, address, out, size);
}

PYTHON_INLINE void python_read_text(const struct python_reader *reader, __u64 address)
{
	char text[sizeof(reader->cache->text)] = "";
	size_t on_page = 4096 - address % 4096;

	if (python_read(reader, address, text, sizeof(text) - 1) ||
	    (on_page < sizeof(text) && python_read(reader, address, text, on_page)))
		memcpy(reader->cache->text, text, strlen(text));
}

#endif

/* Reads a word of the target's memory. Returns 0 if it cannot be read. */
PYTHON_INLINE __u64 python_read_word(const struct python_reader *reader, __u64 address)
{
	__u64 word = 0;

	return python_read(reader, address, &word, sizeof(word)) ? word : 0;
}

/* Copies the start of a structure into the cache's `piece` buffer, for python_field(). */
PYTHON_INLINE bool python_read_piece(const struct python_reader *reader, __u64 address, __u64 size)
{
	return python_read(reader, address, reader->cache->piece,
			   size & (sizeof(reader->cache->piece) - 1));
}

/* Returns an aligned field from the `piece` buffer. The caller casts it to the field's type. */
PYTHON_INLINE __u64 python_field(const struct python_reader *reader, __u64 offset)
{
	return reader->cache->piece[offset / 8 % PYTHON_PIECE_WORDS] >> (offset % 8 * 8);
}

PYTHON_INLINE __u64 python_mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

PYTHON_INLINE bool python_is_code_type(const struct python_reader *reader, __u64 type)
{
	__u64 known = reader->process->code_type_address;

	if (type == known)
		return true;
	/*
	 * A program that embeds libpython may have its own copy of PyCode_Type (a copy relocation).
	 */
	__u64 offset = PYTHON_TYPE_NAME + reader->process->layout.object_extra;
	__u64 name = python_read_word(reader, type + offset);

	return name && name == python_read_word(reader, known + offset);
}

/*
 * Hashes the start of a file name. Neighbouring frames often share a file, so the last result is
 * cached.
 */
PYTHON_INLINE __u64 python_file_hash(const struct python_reader *reader, __u64 file)
{
	struct python_thread_cache *cache = reader->cache;
	__u64 hash = 0;

	if (file == cache->file_address)
		return cache->file_hash;
	for (int i = 0; i < PYTHON_TEXT_WORDS; i++)
		cache->text[i] = 0;
	python_read_text(reader, file + reader->process->layout.ascii_text);
	for (int i = 0; i < PYTHON_TEXT_WORDS; i++)
		hash = python_mix(hash, cache->text[i]);
	cache->file_address = file;
	cache->file_hash = hash;
	return hash;
}

/*
 * Reads a code object into `piece`, and returns its identity, or zero if it is not a code object.
 */
PYTHON_INLINE __u32 python_read_code(const struct python_reader *reader, __u64 address)
{
	const struct python_layout *layout = &reader->process->layout;

	if (!python_read_piece(reader, address, reader->process->code_bytes) ||
	    !python_is_code_type(reader,
				 python_field(reader, PYTHON_OBJECT_TYPE + layout->object_extra)))
		return 0;
	__u64 name = python_field(reader, layout->code_name);
	__u64 file = python_field(reader, layout->code_file);
	__u64 hash = python_mix(python_mix(name, python_field(reader, layout->code_lines)), file);

	hash = python_mix(hash, (__u32)python_field(reader, layout->code_first_line));
	if (layout->code_version)
		return (__u32)python_mix(hash, (__u32)python_field(reader, layout->code_version)) |
		       1;
	/*
	 * Before 3.12, code objects have no serial number. When a new one reuses a freed one's
	 * address, its strings often reuse the old strings' addresses too, so only their contents
	 * tell the two apart.
	 */
	hash = python_mix(hash, python_field(reader, PYTHON_OBJECT_SIZE));
	hash = python_mix(hash, python_read_word(reader, name + PYTHON_STRING_HASH));
	return (__u32)python_mix(hash, python_file_hash(reader, file)) | 1;
}
