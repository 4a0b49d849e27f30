/*
 * Finds where to probe a function: at its returns, and at an instruction near its entry that the
 * kernel need not single-step.
 */
#include "binary/probe_site.h"

#include "binary/elf_symbols.h"
#include "binary/instruction.h"
#include "binary/unwind_rows.h"

#define MAX_PIECES 64
#define MAX_LOOKUPS 256
#define PLT_ENTRY_BYTES 24
#define SHORTEST_PLT_ENTRY_BYTES 6

/* A function, or a part that the compiler split off one. */
struct piece {
	struct elf_symbol bounds;
	GArray *code;  /* struct instruction */
	bool is_sound; /* all of it decoded, and no jump lands inside an instruction */
};

/* All code that is reachable by jumps from one function. The function itself is the first piece. */
struct reach {
	struct elf_file *elf;
	struct piece pieces[MAX_PIECES];
	u32 count;
	u32 lookups;
};

static bool contains(const struct elf_symbol *bounds, u64 address)
{
	return address - bounds->address < bounds->size_bytes;
}

static bool is_direct_jump(const struct instruction *instruction)
{
	return instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;
}

static struct piece piece_decode(struct elf_file *elf, const struct elf_symbol *bounds)
{
	struct piece piece = {.bounds = *bounds, .code = array_new(struct instruction)};

	piece.is_sound = instructions_decode(elf, bounds, piece.code);
	array_for_each(struct instruction, at, piece.code)
		if (is_direct_jump(at) && contains(bounds, at->target) &&
		    !instructions_find(piece.code, at->target, NULL))
			piece.is_sound = false;
	return piece;
}

static void reach_start(struct reach *reach, struct elf_file *elf,
			const struct elf_symbol *function)
{
	struct elf_symbol bounds = *function, found;

	/* Hand-written functions often have no size. */
	if (!bounds.size_bytes && unwind_function_at(elf, bounds.address, &found))
		bounds.size_bytes = found.address + found.size_bytes - bounds.address;
	reach->elf = elf;
	reach->pieces[0] = piece_decode(elf, &bounds);
	reach->count = 1;
	reach->lookups = 0;
}

static void reach_clear(struct reach *reach)
{
	for (u32 i = 0; i < reach->count; i++)
		g_array_unref(reach->pieces[i].code);
}

#define auto_reach __attribute__((cleanup(reach_clear)))

static struct piece *reach_find(struct reach *reach, u64 address)
{
	for (u32 i = 0; i < reach->count; i++)
		if (contains(&reach->pieces[i].bounds, address))
			return &reach->pieces[i];
	return NULL;
}

static bool reach_may_look_up(struct reach *reach)
{
	return reach->count < MAX_PIECES && reach->lookups++ < MAX_LOOKUPS;
}

static struct piece *reach_add(struct reach *reach, const struct elf_symbol *bounds)
{
	reach->pieces[reach->count] = piece_decode(reach->elf, bounds);
	return &reach->pieces[reach->count++];
}

static bool jumps_into(const struct piece *piece, u64 after, u64 last)
{
	array_for_each(struct instruction, at, piece->code)
		if (is_direct_jump(at) && at->target > after && at->target <= last)
			return true;
	return false;
}

/* Whether the code at `address` only jumps through a stored pointer, as a PLT entry does. */
static bool is_stub(struct elf_file *elf, u64 address, u64 *slot_address)
{
	g_autoptr(GArray) code = array_new(struct instruction);

	/* The last PLT entry may be at the end of its segment, so try shorter reads too. */
	for (u64 size = PLT_ENTRY_BYTES; size >= SHORTEST_PLT_ENTRY_BYTES && !code->len; size -= 2)
		instructions_decode(elf, &(struct elf_symbol){address, size}, code);
	array_for_each(struct instruction, at, code) {
		if (at->is_padding)
			continue;
		*slot_address = at->target;
		return at->flow == FLOW_SLOT;
	}
	return false;
}

/*
 * A tail call goes to the start of a function, with only a return address on the stack, and does
 * not come back. Any other jump goes to a part of the same function.
 */
static void add_if_part(struct reach *reach, u64 target)
{
	const struct elf_symbol *function = &reach->pieces[0].bounds;
	struct elf_symbol bounds;
	u64 slot_address;

	if (reach_find(reach, target) || !reach_may_look_up(reach) ||
	    is_stub(reach->elf, target, &slot_address) ||
	    !unwind_function_at(reach->elf, target, &bounds))
		return;

	struct unwind_rule rule = unwind_rule_at(reach->elf, target);
	struct piece *piece = reach_add(reach, &bounds);

	if (target == bounds.address && rule.kind == UNWIND_SP &&
	    rule.cfa_offset == RETURN_ADDRESS_BYTES &&
	    !jumps_into(piece, function->address, function->address + function->size_bytes - 1)) {
		g_array_unref(piece->code);
		reach->count--;
	}
}

static void add_parts(struct reach *reach)
{
	for (u32 i = 0; i < reach->count; i++)
		array_for_each(struct instruction, at, reach->pieces[i].code)
			if (is_direct_jump(at))
				add_if_part(reach, at->target);
}

void probe_site_parts(struct elf_file *elf, const struct elf_symbol *function, GArray *parts)
{
	auto_reach struct reach reach;

	reach_start(&reach, elf, function);
	add_parts(&reach);
	for (u32 i = 0; i < reach.count; i++)
		g_array_append_val(parts, reach.pieces[i].bounds);
}

/*
 * Returns the first instruction that the kernel emulates, or NULL if a register in `must_keep` is
 * written before it. Every jump is emulated or ends the search, so each call reaches that
 * instruction without branching.
 */
static const struct instruction *first_emulated(const struct piece *function, u8 must_keep)
{
	array_for_each(struct instruction, at, function->code) {
		if (at->emulated)
			return at;
		if (at->flow != FLOW_NEXT || at->writes & (must_keep | WRITES_UNKNOWN))
			break;
	}
	return NULL;
}

static bool has_switch(const struct piece *piece)
{
	array_for_each(struct instruction, at, piece->code)
		if (at->flow == FLOW_TABLE)
			return true;
	return false;
}

static bool is_reached_once(struct reach *reach, const struct instruction *site)
{
	u64 entry = reach->pieces[0].bounds.address;

	if (site->address == entry)
		return true;
	add_parts(reach);
	for (u32 i = 0; i < reach->count; i++) {
		const struct piece *piece = &reach->pieces[i];

		/*
		 * A switch case could jump back to the probed instruction, unless that is a push:
		 * loops do not save registers.
		 */
		if (!piece->is_sound || jumps_into(piece, entry, site->address) ||
		    (has_switch(piece) && !site->is_push))
			return false;
	}
	return reach->count < MAX_PIECES && reach->lookups <= MAX_LOOKUPS;
}

/*
 * Returns the function's entry, but skips a long nop, which the kernel may turn into a system call.
 */
static u64 plain_site(const struct piece *function)
{
	array_for_each(struct instruction, at, function->code)
		if (!at->is_unsafe_to_probe)
			return jumps_into(function, function->bounds.address, at->address)
				       ? function->bounds.address
				       : at->address;
	return function->bounds.address;
}

int probe_site_entry(struct elf_file *elf, const struct elf_symbol *function, u32 argument_count,
		     bool keep_sp, struct probe_site *out)
{
	const Elf64_Phdr *segment = elf_file_segment_at(elf, function->address);

	if (!segment || !(segment->p_flags & PF_X))
		return -ENOEXEC;

	auto_reach struct reach reach;
	u8 must_keep = (1u << MIN(argument_count, MAX_REGISTER_ARGUMENTS)) - 1;

	/* Further arguments are found from the stack pointer. */
	if (keep_sp || argument_count > MAX_REGISTER_ARGUMENTS)
		must_keep |= WRITES_SP;
	reach_start(&reach, elf, function);

	const struct instruction *site = first_emulated(&reach.pieces[0], must_keep);

	out->emulated = site && is_reached_once(&reach, site);

	u64 address = out->emulated ? site->address : plain_site(&reach.pieces[0]);

	return elf_file_address_to_offset(elf, address, &out->file_offset) ? 0 : -ENOEXEC;
}

/*
 * Decodes the code that holds `target`, if that has not been done. Returns whether it decoded
 * cleanly, with an instruction that starts at `target`.
 */
static bool follow_address(struct reach *reach, u64 target, const struct elf_symbol *known_bounds)
{
	struct piece *piece = reach_find(reach, target);
	struct elf_symbol bounds;

	if (!piece) {
		if (!reach_may_look_up(reach))
			return false;
		if (known_bounds && known_bounds->size_bytes)
			bounds = *known_bounds;
		else if (!unwind_function_at(reach->elf, target, &bounds))
			return false;
		piece = reach_add(reach, &bounds);
	}
	if (!instructions_find(piece->code, target, NULL))
		piece->is_sound = false;
	return piece->is_sound;
}

static bool follow_slot(struct reach *reach, u64 slot_address)
{
	struct elf_symbol function;

	return reach_may_look_up(reach) &&
	       elf_symbols_slot_target(reach->elf, slot_address, &function) &&
	       follow_address(reach, function.address, &function);
}

static bool follow(struct reach *reach, const struct instruction *instruction)
{
	u64 target = instruction->target, slot_address;

	if (instruction->flow == FLOW_SLOT)
		return follow_slot(reach, target);
	if (!is_direct_jump(instruction))
		return instruction->flow != FLOW_ANYWHERE;
	if (!reach_find(reach, target) && reach_may_look_up(reach) &&
	    is_stub(reach->elf, target, &slot_address))
		return follow_slot(reach, slot_address);
	return follow_address(reach, target, NULL);
}

int probe_site_returns(struct elf_file *elf, const struct elf_symbol *function, GArray *offsets)
{
	auto_reach struct reach reach;
	bool is_complete = true;
	u64 offset;

	reach_start(&reach, elf, function);
	for (u32 i = 0; i < reach.count; i++)
		array_for_each(struct instruction, at, reach.pieces[i].code)
			if (reach.pieces[i].is_sound)
				is_complete &= follow(&reach, at);

	/*
	 * A probe inside an instruction would corrupt the target, so a piece that did not decode
	 * cleanly gets no probes.
	 */
	for (u32 i = 0; i < reach.count; i++) {
		is_complete &= reach.pieces[i].is_sound;
		array_for_each(struct instruction, at, reach.pieces[i].code)
			if (at->flow == FLOW_RETURN && reach.pieces[i].is_sound &&
			    reach_find(&reach, at->address) == &reach.pieces[i] &&
			    elf_file_address_to_offset(elf, at->address, &offset))
				g_array_append_val(offsets, offset);
	}
	return is_complete ? 0 : -ENOTSUP;
}

static bool jumps_out(struct reach *reach, const struct instruction *instruction)
{
	u64 slot_address;

	return (instruction->flow == FLOW_SLOT ||
		(instruction->flow == FLOW_JUMP && !reach_find(reach, instruction->target) &&
		 is_stub(reach->elf, instruction->target, &slot_address)));
}

void probe_site_exits(struct elf_file *elf, const struct elf_symbol *function, GArray *offsets)
{
	auto_reach struct reach reach;
	u64 offset;

	reach_start(&reach, elf, function);
	for (u32 i = 0; i < reach.count; i++)
		array_for_each(struct instruction, at, reach.pieces[i].code)
			if (reach.pieces[i].is_sound && !follow(&reach, at) &&
			    jumps_out(&reach, at) &&
			    elf_file_address_to_offset(elf, at->address, &offset))
				g_array_append_val(offsets, offset);
}
