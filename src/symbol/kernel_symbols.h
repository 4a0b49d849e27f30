/* Turns kernel addresses into frames. A frame has a function and a module, but never an address. */
#pragma once

#include "model/stack.h"

struct kernel_symbols;

/* Returns NULL if the kernel hides its addresses from us. */
struct kernel_symbols *kernel_symbols_open(struct catalog *catalog);
void kernel_symbols_close(struct kernel_symbols *symbols);
/* Reads the symbols again if a module has been loaded or unloaded. */
void kernel_symbols_refresh(struct kernel_symbols *symbols);

/*
 * Returns the stack of an allocation, without the frames of the hook that captured it. `addresses`
 * ends at a 0, or after `most` of them.
 */
const struct stack *kernel_symbols_stack(struct kernel_symbols *symbols, const u64 *addresses,
					 u32 most);
/* Whether pages with this stack were taken by the slab allocator, to divide into objects. */
bool kernel_stack_fills_slab(const struct stack *stack);
