/* Lists .eh_frame's entries from .eh_frame_hdr, or by walking the section. */
#include "binary/eh_index.h"

#include <dwarf.h>

#include "binary/unwind_rows.h"

/* About ten times what libtorch_cpu needs. */
#define MAX_FRAME_BYTES (160 * MIB)
#define MAX_FUNCTIONS (4 * 1000 * 1000)
#define MAX_RECORD_BYTES MIB

static bool read_index(struct elf_file *elf, struct frame_index *out)
{
	const Elf64_Phdr *segment = elf_file_segment(elf, PT_GNU_EH_FRAME);
	u8 head[20];

	*out = (struct frame_index){0};
	if (!segment)
		return false;

	struct eh_bytes bytes = {head, MIN(sizeof(head), segment->p_filesz), segment->p_vaddr};
	struct reader reader = reader_of(head, bytes.size);

	if (!elf_file_read(elf, bytes.address, head, bytes.size) || !reader_take(&reader, 4) ||
	    head[0] != 1)
		return false;
	out->base = bytes.address;
	out->frames_address = eh_read_pointer(&bytes, &reader, head[1]);
	if (reader.failed)
		return false;

	u64 count = eh_read_pointer(&bytes, &reader, head[2]);

	out->entries_address = bytes.address + (reader.at - head);
	if (!reader.failed && head[3] == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
	    count <= MAX_FUNCTIONS)
		out->count = count;
	return true;
}

static bool read_function(struct frames *frames, const struct eh_record *record,
			  struct eh_function *out)
{
	if (!record->common_address)
		return false;
	if (record->common_address != frames->common_address) {
		frames->common_address = 0;
		if (!eh_read_common(&frames->bytes, record->common_address, &frames->common))
			return false;
		frames->common_address = record->common_address;
	}
	return eh_read_function(&frames->bytes, record, &frames->common, out);
}

static int compare_entries(const void *left, const void *right)
{
	const struct index_entry *a = left, *b = right;

	return COMPARE(a->function, b->function);
}

/*
 * Static programs have no .eh_frame_hdr index, so this builds the one that the linker would write.
 */
static void build_index(struct frames *frames)
{
	GArray *entries = array_new(struct index_entry);
	u64 base = frames->bytes.address;
	struct eh_function function;
	struct eh_record record;

	for (u64 at = base; eh_read_record(&frames->bytes, at, &record); at = record.next_address) {
		if (!read_function(frames, &record, &function))
			continue;

		struct index_entry entry = {(s32)(function.address - base), (s32)(at - base)};

		g_array_append_val(entries, entry);
	}
	g_array_sort(entries, compare_entries);
	frames->index.base = base;
	frames->index.count = entries->len;
	frames->entries = (void *)g_array_free(entries, FALSE);
}

void frames_clear(struct frames *frames)
{
	g_free((void *)frames->bytes.data);
	g_free(frames->entries);
}

static int load_bytes(struct elf_file *elf, struct frames *out)
{
	struct eh_bytes *bytes = &out->bytes;
	Elf64_Shdr section;
	u64 offset;

	*out = (struct frames){0};
	bool has_index = read_index(elf, &out->index);
	bool has_section = elf_file_section(elf, ".eh_frame", &section) &&
			   (!has_index || section.sh_addr == out->index.frames_address);

	if (!has_index && !has_section)
		return -ENOENT;
	bytes->address = has_section ? section.sh_addr : out->index.frames_address;

	const Elf64_Phdr *segment = elf_file_segment_at(elf, bytes->address);

	if (!segment || !elf_file_address_to_offset(elf, bytes->address, &offset))
		return -ENOENT;

	/* Only a section header gives the size. Without one, read to the end of the segment. */
	u64 rest = segment->p_filesz - (bytes->address - segment->p_vaddr);

	bytes->size = has_section ? section.sh_size : MIN(rest, MAX_FRAME_BYTES);
	bytes->data = elf_file_load(elf, offset, bytes->size, MAX_FRAME_BYTES);
	if (!bytes->data)
		return bytes->size > MAX_FRAME_BYTES ? -E2BIG : -ENOENT;
	return 0;
}

int frames_load(struct elf_file *elf, struct frames *out)
{
	int error = load_bytes(elf, out);
	u64 offset;

	if (error)
		return error;
	if (out->index.count &&
	    elf_file_address_to_offset(elf, out->index.entries_address, &offset))
		out->entries = elf_file_load(elf, offset, out->index.count * sizeof(*out->entries),
					     MAX_FRAME_BYTES);
	if (!out->entries)
		build_index(out);
	return 0;
}

bool frames_function(struct frames *frames, u64 number, struct eh_function *out)
{
	const struct index_entry *entry = &frames->entries[number];
	struct eh_record record;

	return eh_read_record(&frames->bytes, frames->index.base + entry->record, &record) &&
	       read_function(frames, &record, out) &&
	       out->address == frames->index.base + entry->function;
}

/* What is known about one address. */
struct lookup {
	u64 address;
	struct elf_symbol function;
	u64 handlers_address;
	struct unwind_rule rule;
};

static void keep_row(u64 offset, const struct unwind_rule *rule, void *context)
{
	struct lookup *lookup = context;

	if (offset <= lookup->address - lookup->function.address)
		lookup->rule = *rule;
}

static bool look_in(const struct eh_common *common, const struct eh_function *function,
		    struct lookup *lookup)
{
	if (lookup->address - function->address >= function->size_bytes)
		return false;
	lookup->function = (struct elf_symbol){function->address, function->size_bytes};
	lookup->handlers_address = function->handlers_address;
	eh_run(common, function, keep_row, lookup);
	return true;
}

/* Reads one record into `out`, and returns its bytes, to be freed. */
static u8 *load_record(struct elf_file *elf, u64 address, struct eh_bytes *out)
{
	u8 *data = NULL;
	u32 length = 0;
	u64 offset;

	if (elf_file_read(elf, address, &length, sizeof(length)) &&
	    elf_file_address_to_offset(elf, address, &offset))
		data = elf_file_load(elf, offset, sizeof(length) + length, MAX_RECORD_BYTES);
	*out = (struct eh_bytes){data, data ? sizeof(length) + length : 0, address};
	return data;
}

static bool look_in_record(struct elf_file *elf, u64 address, struct lookup *lookup)
{
	struct eh_bytes bytes, common_bytes;
	struct eh_function function;
	struct eh_record record;
	struct eh_common common;
	g_autofree u8 *data = load_record(elf, address, &bytes);

	if (!data || !eh_read_record(&bytes, address, &record) || !record.common_address)
		return false;

	g_autofree u8 *common_data = load_record(elf, record.common_address, &common_bytes);

	return common_data && eh_read_common(&common_bytes, record.common_address, &common) &&
	       eh_read_function(&bytes, &record, &common, &function) &&
	       look_in(&common, &function, lookup);
}

/* Searches the index in place, without loading it, so that a huge library costs little. */
static bool look_with_index(struct elf_file *elf, const struct frame_index *index,
			    struct lookup *lookup)
{
	struct index_entry entry;
	u64 record_address = 0;

	for (u64 low = 0, high = index->count; low < high;) {
		u64 middle = (low + high) / 2;

		if (!elf_file_read(elf, index->entries_address + middle * sizeof(entry), &entry,
				   sizeof(entry)))
			return false;
		if (index->base + entry.function <= lookup->address) {
			record_address = index->base + entry.record;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return record_address && look_in_record(elf, record_address, lookup);
}

static bool look_without_index(struct elf_file *elf, struct lookup *lookup)
{
	__attribute__((cleanup(frames_clear))) struct frames frames;
	struct eh_function function;
	struct eh_record record;

	if (load_bytes(elf, &frames) < 0)
		return false;
	for (u64 at = frames.bytes.address; eh_read_record(&frames.bytes, at, &record);
	     at = record.next_address)
		if (read_function(&frames, &record, &function) &&
		    look_in(&frames.common, &function, lookup))
			return true;
	return false;
}

static bool look_up(struct elf_file *elf, struct lookup *lookup)
{
	struct frame_index index;

	return read_index(elf, &index) && index.count ? look_with_index(elf, &index, lookup)
						      : look_without_index(elf, lookup);
}

bool unwind_function_at(struct elf_file *elf, u64 address, struct elf_symbol *out)
{
	struct lookup lookup = {.address = address};

	if (!look_up(elf, &lookup))
		return false;
	*out = lookup.function;
	return true;
}

u64 unwind_handlers_at(struct elf_file *elf, u64 address, u64 *function_address)
{
	struct lookup lookup = {.address = address};

	look_up(elf, &lookup);
	*function_address = lookup.function.address;
	return lookup.handlers_address;
}

struct unwind_rule unwind_rule_at(struct elf_file *elf, u64 address)
{
	struct lookup lookup = {.address = address};

	look_up(elf, &lookup);
	return lookup.rule;
}
