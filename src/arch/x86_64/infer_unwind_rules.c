/*
 * Infers unwind rules by following the stack pointer from each function's entry, along every jump.
 */
#include "binary/infer_unwind_rules.h"

#include "binary/elf_symbols.h"
#include "binary/instruction.h"

#define MAX_RESTARTS 32
#define MAX_FRAME_BYTES (16 * MIB)
#define WORD_BYTES 8

/* Distances in bytes below the canonical frame address (CFA), or 0 where unknown. */
struct frame_shape {
	s32 sp_depth, bp_depth;
	s32 saved_bp_depth;
	bool is_outermost;
};

struct step {
	struct frame_shape shape; /* before the instruction */
	bool is_reached, is_entry, never_returns;
};

struct inference {
	GArray *code; /* struct instruction */
	struct step *steps;
	GArray *pending; /* u32 */
};

static const struct frame_shape at_entry = {.sp_depth = WORD_BYTES};

static const struct instruction *instruction_at(const struct inference *inference, u32 index)
{
	return &g_array_index(inference->code, struct instruction, index);
}

static s32 moved(s32 depth, s32 amount)
{
	s64 result = (s64)depth - amount;

	return depth && result >= WORD_BYTES && result <= MAX_FRAME_BYTES ? result : 0;
}

static struct frame_shape shape_after(struct frame_shape shape, const struct instruction *at)
{
	switch (at->effect) {
	case EFFECT_MOVE_SP:
	case EFFECT_PUSH_BP:
		shape.sp_depth = moved(shape.sp_depth, at->amount);
		if (at->effect == EFFECT_PUSH_BP && !shape.saved_bp_depth)
			shape.saved_bp_depth = shape.sp_depth;
		break;
	case EFFECT_SET_BP:
		shape.bp_depth = shape.sp_depth ?: shape.bp_depth;
		break;
	case EFFECT_SP_FROM_BP:
		shape.sp_depth = moved(shape.bp_depth, at->amount);
		break;
	case EFFECT_LOSE_SP:
		shape.sp_depth = 0;
		break;
	case EFFECT_CLEAR_BP:
		/*
		 * Clearing rbp without saving it first is how the ABI marks a thread's outermost
		 * frame.
		 */
		shape.is_outermost |= !shape.saved_bp_depth;
		break;
	default:
		break;
	}
	if (shape.sp_depth && shape.sp_depth < shape.saved_bp_depth)
		shape.saved_bp_depth = shape.bp_depth = 0;
	return shape;
}

/*
 * The first path to reach an instruction sets its frame shape, because compilers give all paths the
 * same stack depth where they meet.
 */
static void reach(struct inference *inference, struct step *step, struct frame_shape shape)
{
	u32 index = step - inference->steps;

	if (step->is_reached)
		return;
	step->is_reached = true;
	step->shape = shape;
	g_array_append_val(inference->pending, index);
}

static bool find_callee(const struct inference *inference, const struct instruction *at, u32 *index)
{
	return at->effect == EFFECT_CALL && instructions_find(inference->code, at->target, index);
}

static void follow_pending(struct inference *inference)
{
	for (u32 i = 0; i < inference->pending->len; i++) {
		u32 index = g_array_index(inference->pending, u32, i);
		const struct instruction *at = instruction_at(inference, index);
		struct frame_shape shape = shape_after(inference->steps[index].shape, at);
		u32 target;
		bool stops = at->effect == EFFECT_TRAP || (find_callee(inference, at, &target) &&
							   inference->steps[target].never_returns);

		if ((at->flow == FLOW_JUMP || at->flow == FLOW_BRANCH) &&
		    instructions_find(inference->code, at->target, &target))
			reach(inference, &inference->steps[target], shape);
		if ((at->flow == FLOW_NEXT || at->flow == FLOW_BRANCH) && !stops &&
		    index + 1 < inference->code->len)
			reach(inference, &inference->steps[index + 1], shape);
	}
	g_array_set_size(inference->pending, 0);
}

static void mark_entry(struct inference *inference, u64 address)
{
	u32 index;

	if (!instructions_find(inference->code, address, &index))
		return;
	inference->steps[index].is_entry = true;
	reach(inference, &inference->steps[index], at_entry);
}

static void mark_entries(struct inference *inference, const GArray *entries)
{
	bool follows_call = false;
	u32 callee = 0;

	array_for_each(const u64, address, entries)
		mark_entry(inference, *address);
	array_for_each(const struct instruction, at, inference->code)
		if (at->effect == EFFECT_CALL || at->effect == EFFECT_TAKE_ADDRESS)
			mark_entry(inference, at->target);

	/* A call that ends a function is to one that never returns, such as __stack_chk_fail. */
	for (u32 i = 0; i < inference->code->len; i++) {
		if (follows_call && inference->steps[i].is_entry)
			inference->steps[callee].never_returns = true;
		if (!instruction_at(inference, i)->is_padding || inference->steps[i].is_entry)
			follows_call =
				find_callee(inference, instruction_at(inference, i), &callee);
	}
}

/*
 * Code that no direct jump or call reaches is assumed to be a case of the preceding switch, or else
 * a function.
 */
static void follow_the_rest(struct inference *inference)
{
	struct frame_shape assumed = at_entry;

	for (u32 i = 0; i < inference->code->len; i++) {
		const struct instruction *at = instruction_at(inference, i);
		struct step *step = &inference->steps[i];

		if (step->is_entry || (!step->is_reached && at->is_push))
			assumed = at_entry;
		if (!step->is_reached && !at->is_padding) {
			reach(inference, step, assumed);
			follow_pending(inference);
		}
		if (at->flow == FLOW_TABLE ||
		    (at->flow == FLOW_ANYWHERE && step->shape.sp_depth != WORD_BYTES))
			assumed = step->shape;
	}
}

/*
 * Whether the instruction is part of the call of rt_sigreturn. The instruction before that call
 * counts too, because the unwinder looks up a return address minus one.
 */
static bool is_signal_trampoline(const struct inference *inference, u32 index)
{
	for (u32 i = index ? index - 1 : 0; i <= index + 1 && i + 1 < inference->code->len; i++)
		if (instruction_at(inference, i)->effect == EFFECT_NAME_SIGRETURN &&
		    instruction_at(inference, i + 1)->effect == EFFECT_SYSCALL)
			return true;
	return false;
}

static struct unwind_rule rule_at(const struct inference *inference, u32 index)
{
	const struct frame_shape *shape = &inference->steps[index].shape;

	if (is_signal_trampoline(inference, index))
		return (struct unwind_rule){.kind = UNWIND_SIGNAL};
	if (shape->is_outermost)
		return (struct unwind_rule){.kind = UNWIND_END};
	if ((!shape->sp_depth && !shape->bp_depth) || shape->saved_bp_depth > INT16_MAX)
		return (struct unwind_rule){0};
	return (struct unwind_rule){
		.kind = shape->sp_depth ? UNWIND_SP : UNWIND_BP,
		.cfa_offset = shape->sp_depth ?: shape->bp_depth,
		.bp_saved = shape->saved_bp_depth ? SAVED_AT_CFA : SAVED_UNCHANGED,
		.bp_offset = -shape->saved_bp_depth,
		.bx_saved = SAVED_LOST,
	};
}

/*
 * Skips bytes that do not decode. x86 decoding finds the true instruction boundaries again within a
 * few instructions.
 */
static void decode_all(struct elf_file *elf, struct elf_symbol rest, GArray *code)
{
	u64 end = rest.address + rest.size_bytes;

	for (u32 i = 0; i < MAX_RESTARTS && !instructions_decode(elf, &rest, code); i++) {
		if (code->len) {
			const struct instruction *last =
				&g_array_index(code, struct instruction, code->len - 1);

			rest.address = MAX(rest.address, last->address + last->size_bytes);
		}
		if (++rest.address >= end)
			break;
		rest.size_bytes = end - rest.address;
	}
}

void unwind_code_infer(struct elf_file *elf, const struct elf_symbol *code, const GArray *entries,
		       eh_row_fn *emit, void *context)
{
	g_autoptr(GArray) instructions = array_new(struct instruction);
	g_autoptr(GArray) pending = array_new(u32);

	decode_all(elf, *code, instructions);
	if (!instructions->len)
		return;

	g_autofree struct step *steps = g_new0(struct step, instructions->len);
	struct inference inference = {instructions, steps, pending};

	mark_entries(&inference, entries);
	follow_pending(&inference);
	follow_the_rest(&inference);
	for (u32 i = 0; i < instructions->len; i++) {
		struct unwind_rule rule = rule_at(&inference, i);

		emit(instruction_at(&inference, i)->address - code->address, &rule, context);
	}
}

static void add_entry(const Elf64_Sym *symbol, void *entries)
{
	/*
	 * A local symbol may be a function's .cold part, which is entered with a frame already on
	 * the stack.
	 */
	if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
	    ELF64_ST_BIND(symbol->st_info) != STB_LOCAL)
		g_array_append_val(entries, symbol->st_value);
}

GArray *unwind_code_entries(struct elf_file *elf)
{
	GArray *entries = array_new(u64);
	struct elf_symbol_table table;

	if (elf_symbols_full(elf, &table) || elf_symbols_dynamic(elf, &table))
		elf_symbols_visit(elf, &table, add_entry, entries);
	return entries;
}
