/*
 * Unwinds one frame of a native stack, with the tables that user space built from .eh_frame.
 * Everything that it needs from the kernel is in unwind_maps.h, so tests can replace that header
 * and build this file as host code.
 */
#pragma once

#ifdef __bpf__
#include "bpf/unwind_maps.h"
#endif
#include "bpf/loop.h"

#define RULE_CACHE_ENTRIES (1 << 17)
#define NO_RULE (-1)
#define NO_PAGE (~0U)
/*
 * Each read from the target has a fixed cost above that of copying a page, so the stack is copied
 * up to a page at a time.
 */
#define EXCERPT_WORDS 512

struct unwind_rule rules[MAX_RULES] = {0};
/*
 * Caches the unwind rule of each pc. An entry is a hash of the process's `image` value and the pc,
 * with the rule number in its low bits. It is one word, so no CPU sees half an update.
 */
__u64 rule_cache[RULE_CACHE_ENTRIES] = {0};

/* A saved register is read only if a later frame needs it, which few do. */
struct lazy_register {
	__u64 value;
	__u64 saved_at; /* if not 0, the address from which to read the value */
};

struct native_cursor {
	__u64 pc, sp;
	struct lazy_register bp, bx;
	__u64 image;
	__u64 word; /* for reads from the target */
	__u32 slot;
	/*
	 * The binary searches keep their state here, where the verifier does not track its values.
	 */
	__u32 low, high, key;
	bool is_sp_guessed; /* on arm64, a frame without unwind data does not tell its size */
	/* A copy of the part of the stack that the walk has reached. */
	__u64 excerpt_start, excerpt_bytes;
	__u64 excerpt[EXCERPT_WORDS];
};

enum step {
	STEP_MORE,
	STEP_END,
	STEP_FAILED,
};

struct search {
	struct native_cursor *cursor;
	struct code_ranges *ranges;
};

#define HALVINGS 16
LOOP_LIMIT(halving_turns, HALVINGS);

static long narrow_ranges(TURN_PARAMETERS, struct search *search)
{
	struct native_cursor *cursor = search->cursor;
	__u64 middle = (cursor->low + cursor->high) / 2;

	barrier_var(middle);
	if (middle == cursor->low || middle >= MAX_CODE_RANGES)
		return 1;
	if (search->ranges->ranges[middle].start <= cursor->pc)
		cursor->low = middle;
	else
		cursor->high = middle;
	return 0;
}

static long narrow_rows(TURN_PARAMETERS, struct search *search)
{
	struct native_cursor *cursor = search->cursor;
	__u32 middle = (cursor->low + cursor->high) / 2;

	if (middle == cursor->low)
		return 1;
	if (store_word(middle) <= cursor->key)
		cursor->low = middle;
	else
		cursor->high = middle;
	return 0;
}

/*
 * Finds the unwind table of the code page that holds the pc, and sets `cursor->key` to the index of
 * that page's directory word (see abi.h). Returns false if the pc is not in known code.
 */
GLOBAL_FUNCTION int find_page(struct native_cursor *cursor)
{
	if (!cursor)
		return false;
	struct search search = {cursor, code_of(cursor->slot)};

	if (!search.ranges)
		return false;
	cursor->low = 0;
	cursor->high = search.ranges->count;
	run_loop(halving_turns, HALVINGS, narrow_ranges, &search);

	__u64 index = cursor->low;

	barrier_var(index);
	if (index >= MAX_CODE_RANGES)
		return false;
	const struct code_range *range = &search.ranges->ranges[index];
	__u64 page = (cursor->pc - range->start) >> SMALL_PAGE_BITS;

	cursor->key = range->directory + page;
	return page < range->pages;
}

static long search_expected(TURN_PARAMETERS, struct search *search)
{
	const struct expected_file *file = expected_at(TURN);
	__u64 page = (search->cursor->pc - file->base - file->range.start) >> SMALL_PAGE_BITS;

	if (!file->base || page >= file->range.pages)
		return 0;
	search->cursor->key = file->range.directory + page;
	return 1;
}

/*
 * Finds the unwind table for the pc as find_page() does, but among the files that were loaded in
 * advance for the command that we launch. This works before user space has read the command's
 * mappings.
 */
GLOBAL_FUNCTION int find_expected_page(struct native_cursor *cursor)
{
	struct search search = {.cursor = cursor};

	if (!cursor || cursor->slot != command.slot)
		return false;
	cursor->key = NO_PAGE;
	run_loop(expected_turns, command.file_count, search_expected, &search);
	return cursor->key != NO_PAGE;
}

/*
 * Returns the number of the unwind rule for the pc. `cursor->key` must be as find_page() sets it.
 */
GLOBAL_FUNCTION int search_page(struct native_cursor *cursor)
{
	struct search search = {.cursor = cursor};

	if (!cursor)
		return NO_RULE;
	cursor->low = store_word(cursor->key);
	cursor->high = store_word(cursor->key + 1);
	cursor->key = (cursor->pc % SMALL_PAGE_BYTES) << RULE_BITS | (MAX_RULES - 1);
	run_loop(halving_turns, HALVINGS, narrow_rows, &search);
	return store_word(cursor->low) % MAX_RULES;
}

/*
 * Returns NO_RULE if the pc is not in known code. The steps are separate functions, to keep each
 * BPF stack frame small.
 */
static __always_inline int search_rule(struct native_cursor *cursor)
{
	return find_page(cursor) || find_expected_page(cursor) ? search_page(cursor) : NO_RULE;
}

static __always_inline bool is_in_excerpt(const struct native_cursor *cursor, __u64 address)
{
	return address - cursor->excerpt_start < cursor->excerpt_bytes && !(address & 7);
}

/* Reads a word of the target's memory. Returns 0 if it cannot be read. */
static __always_inline __u64 read_word(struct native_cursor *cursor, __u64 address)
{
	if (is_in_excerpt(cursor, address))
		return cursor->excerpt[(address - cursor->excerpt_start) / 8 % EXCERPT_WORDS];
	bpf_probe_read_user(&cursor->word, sizeof(cursor->word), (void *)address);
	return cursor->word;
}

/*
 * Also copies the stack above `address`, which holds the next frames. The copy stops at the end of
 * the page, because the next page may not be mapped.
 */
static __always_inline __u64 read_return_address(struct native_cursor *cursor, __u64 address)
{
	if (!is_in_excerpt(cursor, address) && !(address & 7)) {
		/* Start 56 bytes lower, to include the registers that the function saved. */
		__u64 start = address % SMALL_PAGE_BYTES < 56 ? address : address - 56;
		__u64 bytes = SMALL_PAGE_BYTES - start % SMALL_PAGE_BYTES;

		barrier_var(bytes);
		if (bytes > sizeof(cursor->excerpt))
			bytes = sizeof(cursor->excerpt);
		cursor->excerpt_start = start;
		cursor->excerpt_bytes = bytes;
		bpf_probe_read_user(cursor->excerpt, bytes, (void *)start);
	}
	return read_word(cursor, address);
}

static __always_inline __u64 load_register(struct native_cursor *cursor, struct lazy_register *reg)
{
	if (reg->saved_at) {
		reg->value = read_word(cursor, reg->saved_at);
		reg->saved_at = 0;
	}
	return reg->value;
}

static __always_inline void restore_register(struct lazy_register *reg, __u8 saved, __s64 offset,
					     __u64 cfa, __u64 bp)
{
	if (saved == SAVED_UNCHANGED)
		return;
	reg->value = 0;
	reg->saved_at = saved == SAVED_AT_CFA  ? cfa + offset
			: saved == SAVED_AT_BP ? bp + offset
					       : 0;
}

/*
 * A pending return probe, ours or another tracer's, replaces a return address with a trampoline.
 * This puts the real address in the cursor, and returns false if there is none.
 */
GLOBAL_FUNCTION int undo_return_probe(struct native_cursor *cursor)
{
	if (!cursor)
		return false;
	__u64 address = hidden_return_address(cursor->sp - RETURN_ADDRESS_BYTES);

	if (!address)
		return false;
	cursor->pc = address - 1;
	return true;
}

static __always_inline __u64 rule_hash(const struct native_cursor *cursor)
{
	return abi_mix(cursor->image, cursor->pc);
}

/*
 * Finds and caches the rule for the pc. Outside known code it returns rule 0, which tells the
 * unwinder to guess.
 */
GLOBAL_FUNCTION int learn_rule(struct native_cursor *cursor)
{
	int rule = search_rule(cursor);

	if (rule < 0 && undo_return_probe(cursor))
		rule = search_rule(cursor);
	if (rule < 0 || !cursor)
		return 0;
	__u64 hash = rule_hash(cursor);

	rule_cache[hash % RULE_CACHE_ENTRIES] = (hash & ~(MAX_RULES - 1ULL)) | rule;
	return rule;
}

static __always_inline __u32 find_rule(struct native_cursor *cursor)
{
	__u64 hash = rule_hash(cursor);
	__u64 cached = *(volatile __u64 *)&rule_cache[hash % RULE_CACHE_ENTRIES];

	return (cached ^ hash) < MAX_RULES ? cached % MAX_RULES : learn_rule(cursor);
}

#define MAX_GUESSED_FRAME_BYTES (1 << 20)
#define START_FRAME_BYTES 256

/*
 * The loader's entry point and musl's start-up code have no unwind data. Their frames are
 * recognised by being next to the program's arguments on the stack.
 */
static __always_inline bool is_program_start(const struct native_cursor *cursor)
{
	return start_of_stack() - cursor->sp < START_FRAME_BYTES;
}

/* Moves to the code that a signal interrupted. The offsets locate its saved registers on the stack.
 */
static __always_inline enum step leave_signal_frame(struct native_cursor *cursor, int bp_offset,
						    int bx_offset, int sp_offset, int pc_offset)
{
	__u64 frame = cursor->sp;

	cursor->bp.saved_at = frame + bp_offset;
	cursor->bx.saved_at = frame + bx_offset;
	cursor->sp = read_word(cursor, frame + sp_offset);
	cursor->pc = read_word(cursor, frame + pc_offset);
	return cursor->pc ? STEP_MORE : STEP_FAILED;
}

/* The rest depends on the architecture: native_step() moves the cursor to the caller. */
#include ARCH_FILE(unwind_step.h)
