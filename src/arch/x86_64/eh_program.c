/* Runs call frame programs, following only the CFA, rbp, rbx and the return address. */
#include "binary/eh_frame.h"

#include <dwarf.h>
#include <sys/ucontext.h>

#define MAX_REMEMBERED 8

enum {
	DWARF_BX = 3,
	DWARF_BP = 6,
	DWARF_SP = 7,
	DWARF_IP = 16
};

enum place_kind {
	PLACE_SAME,
	PLACE_UNDEFINED,
	PLACE_AT_CFA,
	PLACE_AT_BP,
	PLACE_OTHER,
};

struct saved_register {
	enum place_kind kind;
	s64 offset;
};

enum {
	SLOT_BP,
	SLOT_BX,
	SLOT_RETURN,
	SLOT_IGNORED,
	SLOT_COUNT
};

struct frame_state {
	u64 cfa_register;
	s64 cfa_offset;
	bool cfa_is_expression;
	struct unwind_rule expression; /* its kind and CFA fields only */
	struct saved_register places[SLOT_COUNT];
};

struct cfi_machine {
	const struct eh_common *common;
	struct reader program;
	struct frame_state state, initial, remembered[MAX_REMEMBERED];
	u32 remembered_count;
};

static bool fits_short(s64 value)
{
	return value == (short)value;
}

static bool fits_int(s64 value)
{
	return value == (int)value;
}

static struct reader take_block(struct reader *program)
{
	u64 size = reader_uleb128(program);
	const u8 *start = reader_take(program, size);

	return reader_of(start, start ? size : 0);
}

/* rsp + 8 + ((rip & 15) >= N) * 8, which linkers write for the lazy PLT. */
static bool match_plt(struct reader block, struct unwind_rule *out)
{
	static const u8 head[] = {DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and};
	static const u8 tail[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};

	if (reader_left(&block) != sizeof(head) + 1 + sizeof(tail) ||
	    memcmp(block.at, head, sizeof(head)) != 0 ||
	    memcmp(block.end - sizeof(tail), tail, sizeof(tail)) != 0)
		return false;

	u8 literal = block.at[sizeof(head)];

	if (literal < DW_OP_lit0 || literal > DW_OP_lit15)
		return false;
	*out = (struct unwind_rule){.kind = UNWIND_PLT, .cfa_offset = literal - DW_OP_lit0};
	return true;
}

/*
 * Matches the PLT's expression, or *(rsp or rbp + N) + M, which realigned frames, hand-written code
 * and signal frames use.
 */
static struct unwind_rule match_cfa_expression(struct reader block, bool is_signal_frame)
{
	struct unwind_rule rule = {0};

	if (match_plt(block, &rule))
		return rule;

	u8 base = reader_uint(&block, 1);
	s64 offset = reader_sleb128(&block), addend = 0;
	bool matches = reader_uint(&block, 1) == DW_OP_deref;

	if (reader_left(&block)) {
		matches &= reader_uint(&block, 1) == DW_OP_plus_uconst;
		addend = reader_uleb128(&block);
	}
	if (!matches || block.failed || reader_left(&block) || !fits_int(offset) ||
	    !fits_short(addend) || (base != DW_OP_breg7 && base != DW_OP_breg6))
		return rule;
	if (is_signal_frame && base == DW_OP_breg7 &&
	    offset == offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]))
		return (struct unwind_rule){.kind = UNWIND_SIGNAL};
	rule.kind = base == DW_OP_breg7 ? UNWIND_DEREF_SP : UNWIND_DEREF_BP;
	rule.cfa_offset = offset;
	rule.cfa_addend = addend;
	return rule;
}

static struct saved_register match_place_expression(struct reader block)
{
	bool matches = reader_uint(&block, 1) == DW_OP_breg6;
	s64 offset = reader_sleb128(&block);

	matches &= !block.failed && !reader_left(&block);
	return (struct saved_register){matches ? PLACE_AT_BP : PLACE_OTHER, offset};
}

static u8 saved_of(const struct saved_register *place, short *offset)
{
	if (place->kind == PLACE_SAME)
		return SAVED_UNCHANGED;
	if ((place->kind != PLACE_AT_CFA && place->kind != PLACE_AT_BP) ||
	    !fits_short(place->offset))
		return SAVED_LOST;
	*offset = place->offset;
	return place->kind == PLACE_AT_CFA ? SAVED_AT_CFA : SAVED_AT_BP;
}

static u8 kind_of_register(u64 number)
{
	return number == DWARF_SP   ? UNWIND_SP
	       : number == DWARF_BP ? UNWIND_BP
	       : number == DWARF_BX ? UNWIND_BX
				    : UNWIND_NONE;
}

static struct unwind_rule rule_of(const struct frame_state *state)
{
	const struct saved_register *return_address = &state->places[SLOT_RETURN];
	struct unwind_rule rule = {0};

	if (return_address->kind == PLACE_UNDEFINED)
		return (struct unwind_rule){.kind = UNWIND_END};
	if (state->cfa_is_expression) {
		rule = state->expression;
	} else if (fits_int(state->cfa_offset)) {
		rule.kind = kind_of_register(state->cfa_register);
		rule.cfa_offset = state->cfa_offset;
	}
	if (rule.kind == UNWIND_SIGNAL)
		return rule;
	if (rule.kind == UNWIND_NONE || return_address->kind != PLACE_AT_CFA ||
	    return_address->offset != -8)
		return (struct unwind_rule){0};
	rule.bp_saved = saved_of(&state->places[SLOT_BP], &rule.bp_offset);
	rule.bx_saved = saved_of(&state->places[SLOT_BX], &rule.bx_offset);
	return rule;
}

static u32 slot_of(const struct cfi_machine *machine, u64 number)
{
	return number == machine->common->return_register ? SLOT_RETURN
	       : number == DWARF_BP                       ? SLOT_BP
	       : number == DWARF_BX                       ? SLOT_BX
							  : SLOT_IGNORED;
}

/* Unsigned, so that overflow is defined; a value that wrapped is merely a wrong one. */
static s64 read_factored(struct cfi_machine *machine, bool is_signed)
{
	return (s64)(reader_leb128(&machine->program, is_signed) *
		     (u64)machine->common->data_alignment);
}

/* An instruction that says where a register is. */
static void set_place(struct cfi_machine *machine, u8 opcode, u64 number)
{
	struct reader *program = &machine->program;
	u32 slot = slot_of(machine, number);
	struct saved_register place = {PLACE_OTHER, 0};

	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		place.kind = PLACE_AT_CFA;
		place.offset = read_factored(machine, opcode == DW_CFA_offset_extended_sf);
		break;
	case DW_CFA_restore_extended:
		place = machine->initial.places[slot];
		break;
	case DW_CFA_undefined:
		place.kind = PLACE_UNDEFINED;
		break;
	case DW_CFA_same_value:
		place.kind = PLACE_SAME;
		break;
	case DW_CFA_expression:
		place = match_place_expression(take_block(program));
		break;
	case DW_CFA_val_expression:
		take_block(program);
		break;
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
	case DW_CFA_GNU_negative_offset_extended:
		reader_uleb128(program);
		break;
	default:
		program->failed = true;
	}
	machine->state.places[slot] = place;
}

/* Runs one instruction, and returns by how many code units it moves on. */
static u64 step(struct cfi_machine *machine)
{
	struct reader *program = &machine->program;
	struct frame_state *state = &machine->state;
	u8 opcode = reader_uint(program, 1), operand = opcode & 0x3f;

	switch (opcode & 0xc0 ?: opcode) {
	case DW_CFA_advance_loc:
		return operand;
	case DW_CFA_advance_loc1:
		return reader_uint(program, 1);
	case DW_CFA_advance_loc2:
		return reader_uint(program, 2);
	case DW_CFA_advance_loc4:
		return reader_uint(program, 4);
	case DW_CFA_nop:
		break;
	case DW_CFA_GNU_args_size:
		reader_uleb128(program);
		break;
	case DW_CFA_offset:
		set_place(machine, DW_CFA_offset_extended, operand);
		break;
	case DW_CFA_restore:
		set_place(machine, DW_CFA_restore_extended, operand);
		break;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
		state->cfa_is_expression = false;
		state->cfa_register = reader_uleb128(program);
		if (opcode == DW_CFA_def_cfa)
			state->cfa_offset = reader_uleb128(program);
		else if (opcode == DW_CFA_def_cfa_sf)
			state->cfa_offset = read_factored(machine, true);
		break;
	case DW_CFA_def_cfa_offset:
		state->cfa_offset = reader_uleb128(program);
		break;
	case DW_CFA_def_cfa_offset_sf:
		state->cfa_offset = read_factored(machine, true);
		break;
	case DW_CFA_def_cfa_expression:
		state->cfa_is_expression = true;
		state->expression =
			match_cfa_expression(take_block(program), machine->common->is_signal_frame);
		break;
	case DW_CFA_remember_state:
		if (machine->remembered_count == MAX_REMEMBERED)
			program->failed = true;
		else
			machine->remembered[machine->remembered_count++] = *state;
		break;
	case DW_CFA_restore_state:
		if (machine->remembered_count)
			*state = machine->remembered[--machine->remembered_count];
		else
			program->failed = true;
		break;
	default:
		set_place(machine, opcode, reader_uleb128(program));
	}
	return 0;
}

void eh_run(const struct eh_common *common, const struct eh_function *function, eh_row_fn *emit,
	    void *context)
{
	struct cfi_machine machine; /* `remembered` is large, and is written before it is read */
	struct reader *program = &machine.program;
	struct unwind_rule rule;
	u64 offset = 0;

	machine.common = common;
	machine.remembered_count = 0;
	machine.state = machine.initial = (struct frame_state){.cfa_register = DWARF_IP};
	for (*program = common->program; reader_left(program) && !program->failed;)
		step(&machine);
	machine.initial = machine.state;
	if (!program->failed)
		*program = function->program;
	while (reader_left(program) && !program->failed) {
		u64 distance = step(&machine) * common->code_alignment;

		if (!distance)
			continue;
		if (distance >= function->size_bytes - offset)
			break;
		rule = rule_of(&machine.state);
		emit(offset, &rule, context);
		offset += distance;
	}
	rule = program->failed ? (struct unwind_rule){0} : rule_of(&machine.state);
	emit(offset, &rule, context);
}
