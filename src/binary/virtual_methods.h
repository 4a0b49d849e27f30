/* Virtual methods of C++ classes in a library that has no symbols, found by the classes' names. */
#pragma once

#include "binary/elf_file.h"

/*
 * Identifies a class's implementation of a pure virtual method of its interface. Library releases
 * add other methods in between, so `number` counts only the pure virtual ones.
 */
struct virtual_method {
	const char *class_name, *interface_name; /* as typeid().name() gives them */
	u32 number;                              /* from 0 */
};

bool virtual_method_find(struct elf_file *elf, const struct virtual_method *method,
			 struct elf_symbol *out);
