/* The unwind tables in the kernel, one per binary however many processes map it. */
#pragma once

#include "binary/elf_file.h"
#include "probe/bpf_object.h"

struct unwind_store;

struct unwind_table {
	u32 first_page, pages; /* the pages of the file that it covers */
	u32 directory;         /* its first word in the store */
};

struct unwind_store *unwind_store_open(struct kernel *kernel);
void unwind_store_close(struct unwind_store *store);

/* NULL if the file has no unwind data or the store is full. Copies of one build share a table. */
const struct unwind_table *unwind_store_get(struct unwind_store *store, struct elf_file *elf);
/* Whether there is memory to spare for building the file's table. */
bool unwind_store_can_afford(struct elf_file *elf);
void unwind_store_put(struct unwind_store *store, const struct unwind_table *table);

/* The part of a mapping of the file that the table covers. False if there is none. */
bool unwind_table_range(const struct unwind_table *table, u64 start, u64 end, u64 file_offset,
			struct code_range *out);
