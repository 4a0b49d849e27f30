/*
 * arm64 needs no rules for code without unwind data. Its ABI has every function that calls another
 * keep a frame record, which the unwinder follows wherever the rule is UNWIND_NONE.
 */
#include "binary/infer_unwind_rules.h"

void unwind_code_infer(struct elf_file *elf G_GNUC_UNUSED,
		       const struct elf_symbol *code G_GNUC_UNUSED,
		       const GArray *entries G_GNUC_UNUSED, eh_row_fn *emit, void *context)
{
	emit(0, &(struct unwind_rule){.kind = UNWIND_NONE}, context);
}

GArray *unwind_code_entries(struct elf_file *elf G_GNUC_UNUSED)
{
	return array_new(u64);
}
