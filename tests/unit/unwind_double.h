/*
 * A test double of bpf/unwind_maps.h: the unwinder reads a saved stack, and tables that the real
 * unwind store has written to plain memory.
 */
#pragma once

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "probe/unwind_store.h"

#define GLOBAL_FUNCTION static
#define barrier_var(value) (void)(value)
#define SHARD_BYTES (STORE_SHARD_WORDS * sizeof(u32))

/* A thread's registers, and its stack from `sp` upwards. */
struct saved_stack {
	u64 pc, sp, bp, bx;
	u64 size_bytes;
	u64 words[1 << 14];
	u64 hidden_at, hidden_address; /* as by a return probe */
};

static struct saved_stack stored;
static struct code_ranges code;
static struct command_state command;
static const u32 *shards[STORE_MAX_SHARDS];

static inline __u32 store_word(__u32 index)
{
	u32 shard = index / STORE_SHARD_WORDS;

	return shard < STORE_MAX_SHARDS && shards[shard] ? shards[shard][index % STORE_SHARD_WORDS]
							 : 0;
}

static inline struct code_ranges *code_of(__u32 slot G_GNUC_UNUSED)
{
	return &code;
}

static inline struct expected_file *expected_at(__u64 index)
{
	return &command.files[index];
}

static inline __u64 start_of_stack(void)
{
	return 0;
}

static inline __u64 hidden_return_address(__u64 stack_address)
{
	return stack_address == stored.hidden_at ? stored.hidden_address : 0;
}

/* As in the kernel, a read that fails gives zeros. */
static inline void bpf_probe_read_user(void *out, u64 size, const void *address)
{
	u64 offset = (uintptr_t)address - stored.sp;

	memset(out, 0, size);
	if (offset < stored.size_bytes)
		memcpy(out, (const u8 *)stored.words + offset,
		       MIN(size, stored.size_bytes - offset));
	else if (-offset < size)
		memcpy((u8 *)out - (s64)offset, stored.words,
		       MIN(size + offset, stored.size_bytes));
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "bpf/native_unwind.h"
#pragma GCC diagnostic pop

/* These four take the place of the real ones at link time. */

struct unwind_rule *kernel_rules(struct kernel *kernel G_GNUC_UNUSED)
{
	return rules;
}

int kernel_store_fd(const struct kernel *kernel G_GNUC_UNUSED)
{
	return -1;
}

int bpf_map_create(enum bpf_map_type map_type G_GNUC_UNUSED, const char *map_name,
		   __u32 key_size G_GNUC_UNUSED, __u32 value_size, __u32 max_entries,
		   const struct bpf_map_create_opts *opts G_GNUC_UNUSED)
{
	int fd = memfd_create(map_name, 0);

	return ftruncate(fd, (off_t)value_size * max_entries) ? -1 : fd;
}

int bpf_map_update_elem(int fd G_GNUC_UNUSED, const void *key, const void *value,
			__u64 flags G_GNUC_UNUSED)
{
	shards[*(const u32 *)key] =
		mmap(NULL, SHARD_BYTES, PROT_READ, MAP_SHARED, *(const int *)value, 0);
	return 0;
}
