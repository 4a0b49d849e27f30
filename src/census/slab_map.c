/* Finds the binary that replaces malloc, stores its slabs, and looks up blocks in them. */
#include "census/slab_map.h"

#include "base/memory_quota.h"
#include "binary/elf_file.h"
#include "runtime/mallocs/recognise.h"
#include "target/read_as_job_user.h"

#define MAX_NUMBERS (1U << 30)
/* Zero-initialised globals may share a mapping with other memory, so only this much is searched. */
#define MAX_GLOBALS_BYTES (64 * MIB)
#define SLABS_PER_MEMORY_CHECK 4096
/* The graph needs about this many times the map's memory, which must stay free in our quota. */
#define GRAPH_TIMES 3

struct stored_slab {
	struct address_range range;
	u64 block_bytes;
	u32 lead_bytes; /* before the first block */
	u32 block_count;
	u32 first_number;
	u32 first_word; /* an index into `free_bits`, plus one; 0 if no block is free */
};

struct slab_storing {
	struct slab_map *map;
	const struct census_subject *subject;
};

static bool has_room(const struct slab_storing *storing)
{
	struct slab_map *map = storing->map;
	size_t bytes =
		map->slabs->len * sizeof(struct stored_slab) + map->free_bits->len * sizeof(u64);

	if (map->slabs->len % SLABS_PER_MEMORY_CHECK == 0)
		map->lacked_memory = !quota_permits((s64)bytes * GRAPH_TIMES, OMITTED_CENSUS);
	return !map->lacked_memory && map->slabs->len < storing->subject->limits.max_nodes &&
	       map->number_count < MAX_NUMBERS;
}

static u32 count_bits(const u64 *words, u32 bit_count)
{
	u32 count = 0;

	for (u32 i = 0; i < bit_count; i += 64)
		count += __builtin_popcountll(words[i / 64] << (64 - MIN(bit_count - i, 64)));
	return count;
}

static void store_record(struct slab_map *map, struct address_range record)
{
	for (u64 page = record.start / SMALL_PAGE_BYTES; page * SMALL_PAGE_BYTES < record.end;
	     page++)
		table_put(&map->record_pages, page + 1, NULL);
}

/* Slabs come in order of address. One that overlaps the last was read while it changed. */
static bool store_slab(void *context, const struct slab *slab, const u64 *free_bits,
		       struct address_range record)
{
	const struct slab_storing *storing = context;
	struct slab_map *map = storing->map;
	u32 count = map->slabs->len, free_count = count_bits(free_bits, slab->block_count);
	struct stored_slab stored = {slab->range,
				     slab->block_bytes,
				     slab->first_block - slab->range.start,
				     free_count < slab->block_count ? slab->block_count : 0,
				     map->number_count,
				     0};

	/* Once the time is up, every read fails, and what a reader then reports has no evidence. */
	map->partial = storing->subject->is_late || !has_room(storing);
	if (map->partial)
		return false;
	store_record(map, record);
	if (count &&
	    slab->range.start < g_array_index(map->slabs, struct stored_slab, count - 1).range.end)
		return true;
	if (free_count && stored.block_count) {
		stored.first_word = map->free_bits->len + 1;
		g_array_append_vals(map->free_bits, free_bits, (slab->block_count + 63) / 64);
	}
	map->number_count += stored.block_count;
	map->used_count += slab->block_count - free_count;
	g_array_append_val(map->slabs, stored);
	return true;
}

static struct slab_map *read_slabs(const struct census_subject *subject,
				   struct address_range globals, struct elf_file *elf)
{
	struct slab_storing storing = {NULL, subject};
	struct malloc_reading reading = {&subject->memory, &subject->maps, &subject->resident,
					 globals,          store_slab,     .context = &storing};
	struct elf_symbol symbol;
	u32 layout;
	const struct malloc_reader *reader = malloc_recognise(&reading, &layout);

	if (!reader)
		return NULL;
	struct slab_map *map = storing.map = g_new(struct slab_map, 1);

	*map = (struct slab_map){reader->facts->name, .slabs = array_new(struct stored_slab),
				 .free_bits = array_new(u64), .record_pages = TABLE_OF(u64)};
	if (elf_file_find_export(elf, reader->facts->symbol, &symbol))
		map->release = reader->facts->release;
	reader->read(&reading, layout);
	map->has_gaps = reading.misfit_count > 0;
	return map;
}

/* A binary's globals are its writable mappings, and the anonymous one that follows them. */
static struct address_range globals_of(const struct proc_maps *maps,
				       const struct proc_mapping *code)
{
	const struct proc_mapping *end =
		&g_array_index(maps->mappings, struct proc_mapping, maps->mappings->len);
	const struct proc_mapping *at = code;
	struct address_range globals = {0};

	for (; at < end && at->inode == code->inode && at->device == code->device; at++)
		if (at->writable)
			globals = (struct address_range){globals.start ?: at->start, at->end};
	if (at < end && at->start == globals.end && at->writable && !at->inode)
		globals.end = MIN(at->end, at->start + MAX_GLOBALS_BYTES);
	return globals;
}

static struct slab_map *read_binary(const struct census_subject *subject,
				    const struct proc_mapping *code)
{
	int fd = guarded_file_open(subject->thread, code);
	struct elf_symbol symbol;
	struct elf_file *elf;

	if (fd < 0 || elf_file_open(fd, &elf))
		return NULL;
	struct slab_map *map = elf_file_find_export(elf, "malloc", &symbol)
				       ? read_slabs(subject, globals_of(&subject->maps, code), elf)
				       : NULL;

	elf_file_close(elf);
	return map;
}

/*
 * Opening a binary may mean copying it, so this tries only the program, which is mapped first, and
 * libraries that are named after malloc. If several define malloc(), the one that the process calls
 * has the most blocks.
 */
struct slab_map *slab_map_read(const struct census_subject *subject)
{
	struct slab_map *best = NULL;
	bool is_program = true;

	array_for_each(const struct proc_mapping, mapping, subject->maps.mappings) {
		if (!mapping->executable || !mapping->inode)
			continue;
		struct slab_map *map =
			is_program || strstr(strrchr(mapping->path, '/') ?: "", "malloc")
				? read_binary(subject, mapping)
				: NULL;

		is_program = false;
		if (map && (!best || map->used_count > best->used_count)) {
			slab_map_free(best);
			best = map;
		} else {
			slab_map_free(map);
		}
	}
	return best;
}

void slab_map_free(struct slab_map *map)
{
	if (!map)
		return;
	g_array_unref(map->slabs);
	g_array_unref(map->free_bits);
	table_clear(&map->record_pages);
	g_free(map);
}

/* The first slab that ends after `address`, or NULL. */
static const struct stored_slab *slab_from(const struct slab_map *map, u64 address)
{
	if (!map)
		return NULL;
	const struct stored_slab *all = (const void *)map->slabs->data;
	u32 first = 0;

	for (u32 last = map->slabs->len; first < last;) {
		u32 middle = first + (last - first) / 2;

		if (all[middle].range.end <= address)
			first = middle + 1;
		else
			last = middle;
	}
	return first < map->slabs->len ? &all[first] : NULL;
}

static bool uses_block(const struct slab_map *map, const struct stored_slab *slab, u64 index)
{
	if (index >= slab->block_count || !slab->first_word)
		return index < slab->block_count;
	u64 word = g_array_index(map->free_bits, u64, slab->first_word - 1 + index / 64);

	return !(word >> index % 64 & 1);
}

static u64 block_start(const struct stored_slab *slab, u64 index)
{
	return slab->range.start + slab->lead_bytes + index * slab->block_bytes;
}

static struct heap_block block_of(u64 start, u64 end, enum block_state state)
{
	return (struct heap_block){{start, end}, state, .arena = UINT32_MAX, .is_in_slab = true};
}

bool slab_map_find(const struct slab_map *map, u64 address, struct heap_block *out)
{
	const struct stored_slab *slab = slab_from(map, address);

	if (!slab || !slab->block_count || address < block_start(slab, 0))
		return false;
	u64 index = (address - block_start(slab, 0)) / slab->block_bytes;

	*out = block_of(block_start(slab, index), block_start(slab, index + 1), BLOCK_IN_HEAP);
	out->number = slab->first_number + index;
	return uses_block(map, slab, index);
}

static void visit_slab(const struct slab_map *map, const struct stored_slab *slab,
		       heap_block_visitor *visit, void *context)
{
	struct heap_block gap = block_of(slab->range.start, 0, BLOCK_FREE_IN_HEAP);

	gap.is_whole_slab = !slab->block_count;
	for (u32 first = 0, end; first < slab->block_count; first = end + 1) {
		for (end = slab->first_word ? first : slab->block_count;
		     uses_block(map, slab, end);)
			end++;
		if (end == first)
			continue;
		struct heap_block used =
			block_of(block_start(slab, first), block_start(slab, end), BLOCK_IN_HEAP);

		gap.range.end = used.range.start;
		if (gap.range.start < gap.range.end)
			visit(context, &gap);
		visit(context, &used);
		gap.range.start = used.range.end;
	}
	gap.range.end = slab->range.end;
	if (gap.range.start < gap.range.end)
		visit(context, &gap);
}

void slab_map_visit_runs(const struct slab_map *map, heap_block_visitor *visit, void *context)
{
	if (map)
		array_for_each(const struct stored_slab, slab, map->slabs)
			visit_slab(map, slab, visit, context);
}

bool slab_map_has_records(const struct slab_map *map, u64 address)
{
	return map && table_find(&map->record_pages, address / SMALL_PAGE_BYTES + 1);
}

bool slab_map_take_gap(const struct slab_map *map, struct address_range *left,
		       struct address_range *gap)
{
	const struct stored_slab *slab;

	while ((slab = slab_from(map, left->start)) && slab->range.start <= left->start &&
	       left->start < left->end)
		left->start = slab->range.end;
	*gap = (struct address_range){left->start,
				      slab ? MIN(slab->range.start, left->end) : left->end};
	left->start = MAX(left->start, gap->end);
	return gap->start < gap->end;
}
