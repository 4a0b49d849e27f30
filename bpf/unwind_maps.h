/* What the native unwinder needs of the kernel: its tables, and a few facts about the thread. */
#pragma once

#include "bpf/launched_command.h"

struct store_page {
	__u32 words[STORE_PAGE_WORDS];
};

struct store_shard {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, STORE_SHARD_PAGES);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct store_page));
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, STORE_MAX_SHARDS);
	__type(key, __u32);
	__array(values, struct store_shard);
} store SEC(".maps");

/* The code ranges of each process, keyed by its index in `states`. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_PROCESSES);
	__type(key, __u32);
	__type(value, struct code_ranges);
} code SEC(".maps");

static __always_inline __u32 store_word(__u32 index)
{
	__u32 shard_number = index / STORE_SHARD_WORDS;
	__u32 page_number = index / STORE_PAGE_WORDS % STORE_SHARD_PAGES;
	void *shard = bpf_map_lookup_elem(&store, &shard_number);
	struct store_page *page = shard ? bpf_map_lookup_elem(shard, &page_number) : NULL;

	return page ? page->words[index % STORE_PAGE_WORDS] : 0;
}

static __always_inline struct code_ranges *code_of(__u32 slot)
{
	return bpf_map_lookup_elem(&code, &slot);
}

/* Returns the address of the program's arguments on the main thread's stack. */
static __always_inline __u64 start_of_stack(void)
{
	return bpf_get_current_task_btf()->mm->start_stack;
}

/* Returns the return address that a pending return probe replaced at `stack_address`, or 0. */
static __always_inline __u64 hidden_return_address(__u64 stack_address)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct return_instance *instance = BPF_CORE_READ(task, utask, return_instances);

	for (int i = 0; i < 8 && instance; i++) {
		if (BPF_CORE_READ(instance, stack) == stack_address)
			return BPF_CORE_READ(instance, orig_ret_vaddr);
		instance = BPF_CORE_READ(instance, next);
	}
	return 0;
}
