/* Runs call frame programs, and tracks only the registers that the unwinder follows. */
#include "binary/eh_state.h"

#include <dwarf.h>

#define MAX_REMEMBERED 8

struct cfi_machine {
	const struct eh_common *common;
	struct reader program;
	struct frame_state state, initial, remembered[MAX_REMEMBERED];
	u32 remembered_count;
};

static struct reader take_block(struct reader *program)
{
	u64 size = reader_uleb128(program);
	const u8 *start = reader_take(program, size);

	return reader_of(start, start ? size : 0);
}

static u32 slot_of(const struct cfi_machine *machine, u64 number)
{
	return number == machine->common->return_register ? SLOT_RETURN : eh_slot_of(number);
}

/* The product is unsigned, so that an overflow from damaged data is not undefined behaviour. */
static s64 read_factored(struct cfi_machine *machine, bool is_signed)
{
	return (s64)(reader_leb128(&machine->program, is_signed) *
		     (u64)machine->common->data_alignment);
}

/* Runs a call frame instruction that says where register `number` is saved. */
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
		place = eh_place_expression(take_block(program));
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

/*
 * Runs one instruction, and returns how far it advances the address, in units of `code_alignment`.
 */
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
	case DW_CFA_GNU_window_save: /* on arm64: the return address is signed from here on */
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
			eh_cfa_expression(take_block(program), machine->common->is_signal_frame);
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
	machine.state = machine.initial = (struct frame_state){.cfa_register = UINT64_MAX};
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
		rule = eh_rule_of(&machine.state);
		emit(offset, &rule, context);
		offset += distance;
	}
	rule = program->failed ? (struct unwind_rule){0} : eh_rule_of(&machine.state);
	emit(offset, &rule, context);
}
