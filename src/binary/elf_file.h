/* An x86-64 ELF file: its symbols and segments. Its contents are untrusted. */
#pragma once

#include "base/base.h"

struct elf_file;

struct elf_symbol {
	u64 address; /* as linked */
	u64 size_bytes;
};

/* Takes `fd` over, also on failure. -ENOEXEC if it is not a 64-bit x86 executable or library. */
int elf_file_open(int fd, struct elf_file **out);
void elf_file_close(struct elf_file *elf);
int elf_file_fd(const struct elf_file *elf);
/* In hex, or NULL. */
const char *elf_file_build_id(const struct elf_file *elf);
/* An executable that names no loader. */
bool elf_file_is_static(const struct elf_file *elf);
/* Built by the Go toolchain, whose runtime moves stacks. */
bool elf_file_is_go(const struct elf_file *elf);

/* A defined symbol, in its default version. Uses the hash table of .dynsym, so a miss is cheap. */
bool elf_file_find_export(struct elf_file *elf, const char *name, struct elf_symbol *out);
/* The same, then .symtab, which costs a pass over that table. */
bool elf_file_find(struct elf_file *elf, const char *name, struct elf_symbol *out);

bool elf_file_address_to_offset(const struct elf_file *elf, u64 address, u64 *offset);
/* For an offset in an executable segment, or in the page at which one starts. */
bool elf_file_offset_to_address(const struct elf_file *elf, u64 offset, u64 *address);
/* Copies bytes as they would be loaded at `address`. */
bool elf_file_read(struct elf_file *elf, u64 address, void *out, size_t size);
/* Gives back the memory that reading the file has brought in. Everything still works after. */
void elf_file_trim(struct elf_file *elf);
