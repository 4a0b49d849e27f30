/*
 * Reads the symbols and segments of an ELF file for this architecture. The contents are untrusted,
 * and the file may be truncated at any time, so it is read and never mapped. One thread at a time
 * may use an object.
 */
#pragma once

#include <elf.h>

#include "base/base.h"

struct elf_file;

struct elf_symbol {
	u64 address; /* as linked */
	u64 size_bytes;
};

/*
 * Takes ownership of `fd`, even on failure. Returns -ENOEXEC unless it is an executable or library
 * for this architecture.
 */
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
/* Like elf_file_find_export(), but falls back to .symtab, which costs a pass over that table. */
bool elf_file_find(struct elf_file *elf, const char *name, struct elf_symbol *out);
/* Whether the file imports that symbol. This costs a pass over the names of .dynsym. */
bool elf_file_imports(struct elf_file *elf, const char *name);

bool elf_file_address_to_offset(const struct elf_file *elf, u64 address, u64 *offset);
/* `offset` must be in an executable segment, or in the page at which one starts. */
bool elf_file_offset_to_address(const struct elf_file *elf, u64 offset, u64 *address);
/* Copies bytes as they would be loaded at `address`. */
bool elf_file_read(struct elf_file *elf, u64 address, void *out, size_t size);
/* Frees the cached section headers and names. They are read again when needed. */
void elf_file_trim(struct elf_file *elf);

/* The rest is for code that parses a part of the file itself. */

bool elf_file_read_offset(const struct elf_file *elf, u64 offset, void *out, size_t size);
/* A copy of that range with a zero byte after it, to be freed; NULL if it is not all there. */
void *elf_file_load(const struct elf_file *elf, u64 offset, u64 size, u64 max_bytes);
/* The address at which a program starts. */
u64 elf_file_entry(const struct elf_file *elf);
/* The first segment of that type, or NULL. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *elf, u32 type);
/* The loaded segment whose bytes in the file include `address`, or NULL. */
const Elf64_Phdr *elf_file_segment_at(const struct elf_file *elf, u64 address);
/* A section that has bytes in the file. Section headers are optional, so it may well be absent. */
bool elf_file_section(struct elf_file *elf, const char *name, Elf64_Shdr *out);
bool elf_file_section_at(struct elf_file *elf, u32 index, Elf64_Shdr *out);
/* The value of a DT_ tag, or 0. */
u64 elf_file_dynamic(const struct elf_file *elf, s64 tag);
/* As elf_file_open(), for a file of debug information, which need not be loadable. */
int elf_file_open_debug(int fd, struct elf_file **out);
/* Formats bytes as lowercase hex, like a build id. The caller frees the string. */
char *elf_hex(const u8 *bytes, size_t size);
