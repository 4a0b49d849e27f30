/*
 * Finds every block of a device. Active ones are in a hash set. Free ones are in the std::set at
 * the start of a pool: two pools lie in the allocator itself, and two in each private pool. We try
 * every container that has the right shape, and keep the items that are blocks of this device.
 */
#include "runtime/torch/blocks.h"

#include "base/hash_table.h"
#include "runtime/cxx/objects.h"

/*
 * These sizes exceed those of the objects. The extra heap data that is read either fails the checks
 * or is a duplicate.
 */
#define DEVICE_ALLOCATOR_BYTES (6 * KIB)
#define PRIVATE_POOL_BYTES 1536
#define BLOCK_REST_BYTES 96
#define EXPANDABLE_SEGMENT_BYTES 128
#define MAX_EXPANDABLE_BYTES (4096 * GIB)
#define MAX_PRIVATE_POOLS 4096
/*
 * PyTorch's BlockPool starts with std::sets of this many words each. A flag for small blocks
 * follows, and then a pointer to its private pool or NULL.
 */
#define SET_WORDS 6
#define BLOCK_SET_ENTRY_WORDS 2
#define POOL_MAP_ENTRY_WORDS 4
#define BLOCK_ALIGNMENT 256

/*
 * The members of a Block, starting with its size. They are at word 6 in PyTorch 2.1, and at word 8
 * in 2.16.
 */
struct block_fields {
	u64 size_bytes, requested_bytes, pool, address;
	u8 allocated, mapped;
	u64 previous, next;
};

/* A Block starts with its device and its stream. */
#define STREAM_WORD 1
#define FIRST_FIELDS_WORD 5
#define LAST_FIELDS_WORD 16
#define FIELDS_WORDS (sizeof(struct block_fields) / WORD_BYTES)

struct pool {
	u64 address;
	bool is_private, is_kept;
};

struct listing_walk {
	const struct remote *from;
	u32 ordinal;
	struct table pools; /* struct pool */
	struct table seen;  /* addresses of the Block objects already added */
	GArray *blocks;
	u32 reads_left;
};

static bool are_block_fields(const struct block_fields *fields)
{
	return fields->size_bytes && fields->size_bytes <= MAX_CACHE_BYTES &&
	       fields->requested_bytes <= MAX_CACHE_BYTES && fields->pool && fields->address &&
	       fields->address <= UINT64_MAX - MAX_CACHE_BYTES &&
	       (fields->size_bytes | fields->address) % BLOCK_ALIGNMENT == 0 &&
	       fields->allocated <= 1 && fields->mapped == 1;
}

/* `free_in` is the pool whose set holds the block, or 0 for an active one. */
static bool add_block(struct listing_walk *walk, u64 object, u64 free_in)
{
	struct block_fields fields;

	if (!object || !walk->reads_left)
		return false;
	walk->reads_left--;
	g_auto(CxxObject) copy =
		cxx_object_read(walk->from, object, (LAST_FIELDS_WORD + FIELDS_WORDS) * WORD_BYTES);

	if (!copy.count || (u8)copy.words[0] != walk->ordinal)
		return false;
	for (u32 at = FIRST_FIELDS_WORD; at + FIELDS_WORDS <= copy.count; at++) {
		memcpy(&fields, &copy.words[at], sizeof(fields));
		const struct pool *pool =
			are_block_fields(&fields) ? table_find(&walk->pools, fields.pool) : NULL;
		bool added;

		if (!pool || (free_in && free_in != fields.pool))
			continue;
		struct torch_block block = {
			.object = object,
			.previous = fields.previous,
			.next = fields.next,
			.rest = object + (at + FIELDS_WORDS) * WORD_BYTES,
			.address = fields.address,
			.size_bytes = fields.size_bytes,
			.allocated = fields.allocated,
			.active = !free_in || fields.allocated,
			.pool = fields.pool,
			.stream = copy.words[STREAM_WORD],
		};

		table_put(&walk->seen, object, &added);
		if (added)
			g_array_append_val(walk->blocks, block);
		return true;
	}
	return false;
}

/*
 * A container is skipped if none of this many items is a block. Checking one item is not enough,
 * because it may just have been freed.
 */
#define TRIAL_ITEMS 4

static bool holds_blocks(struct listing_walk *walk, const GArray *items, u64 free_in)
{
	array_for_each(const u64, item, items)
		if (add_block(walk, *item, free_in))
			return true;
	return false;
}

static void add_free_blocks(struct listing_walk *walk, const struct cxx_object *object, u32 at)
{
	g_autoptr(GArray) items = array_new(u64);
	u64 pool = object->address + at * WORD_BYTES;

	cxx_set_items(walk->from, object, at, TRIAL_ITEMS, items);
	if (!holds_blocks(walk, items, pool))
		return;
	g_array_set_size(items, 0);
	cxx_set_items(walk->from, object, at, walk->reads_left, items);
	array_for_each(const u64, item, items)
		add_block(walk, *item, pool);
}

static void add_active_blocks(struct listing_walk *walk, const struct cxx_object *object, u32 at)
{
	g_autoptr(GArray) items = array_new(u64);

	cxx_flat_table_items(walk->from, object, at, BLOCK_SET_ENTRY_WORDS, TRIAL_ITEMS, items);
	if (!holds_blocks(walk, items, 0))
		return;
	g_array_set_size(items, 0);
	cxx_flat_table_items(walk->from, object, at, BLOCK_SET_ENTRY_WORDS, walk->reads_left,
			     items);
	array_for_each(const u64, item, items)
		add_block(walk, *item, 0);
}

/*
 * Adds the pools in `object` that belong to `owner`, a private pool or 0, with their free blocks.
 * Returns whether it found any pool.
 */
static bool add_pools(struct listing_walk *walk, const struct cxx_object *object, u64 owner)
{
	bool found = false;

	for (u32 at = 0; at < object->count; at++) {
		u32 flag = at;
		bool added;

		while (cxx_is_set_at(walk->from, object, flag))
			flag += SET_WORDS;
		if (flag == at || flag + 2 > object->count || (u8)object->words[flag] > 1 ||
		    object->words[flag + 1] != owner)
			continue;
		struct pool *pool =
			table_put(&walk->pools, object->address + at * WORD_BYTES, &added);

		pool->is_private = owner;
		/*
		 * A private pool that no graph uses any more is also in PyTorch's table of pools to
		 * free, so it is found twice.
		 */
		pool->is_kept = owner && added;
		if (added)
			add_free_blocks(walk, object, at);
		found = true;
		at = flag;
	}
	return found;
}

static void add_private_pools(struct listing_walk *walk, const struct cxx_object *allocator)
{
	for (u32 at = 0, pools_left = MAX_PRIVATE_POOLS; at < allocator->count && pools_left;
	     at++) {
		g_autoptr(GArray) items = array_new(u64);
		u32 misses = 0;

		cxx_flat_table_items(walk->from, allocator, at, POOL_MAP_ENTRY_WORDS, pools_left,
				     items);
		for (u32 i = 0; i < items->len && misses < TRIAL_ITEMS; i++, pools_left--) {
			u64 address = g_array_index(items, u64, i);
			g_auto(CxxObject) object =
				cxx_object_read(walk->from, address, PRIVATE_POOL_BYTES);

			misses += !address || !add_pools(walk, &object, address);
		}
	}
}

/*
 * An ExpandableSegment has its address and then its page size. PyTorch 2.1 has a count between
 * them.
 */
static u64 page_bytes_of(const struct cxx_object *segment, const struct torch_block *block)
{
	for (u32 at = 0; at + 2 < segment->count; at++) {
		const u64 *words = &segment->words[at];
		u64 page_bytes = words[1] % MIB ? words[2] : words[1];
		u64 offset = block->address - words[0];

		if (offset < MAX_EXPANDABLE_BYTES && page_bytes &&
		    page_bytes < MAX_EXPANDABLE_BYTES && page_bytes % MIB == 0 &&
		    offset % page_bytes == 0)
			return page_bytes;
	}
	return 0;
}

u64 torch_expandable_page_bytes(const struct remote *from, const struct torch_block *first)
{
	g_auto(CxxObject) block = cxx_object_read(from, first->rest, BLOCK_REST_BYTES);
	u64 page_bytes = 0;

	for (u32 at = 0; at < block.count && !page_bytes; at++) {
		g_auto(CxxObject) segment =
			cxx_object_read(from, block.words[at], EXPANDABLE_SEGMENT_BYTES);

		page_bytes = page_bytes_of(&segment, first);
	}
	return page_bytes;
}

GArray *torch_collect_blocks(const struct remote *from, const struct torch_device *device)
{
	g_auto(CxxObject) allocator =
		cxx_object_read(from, device->address, DEVICE_ALLOCATOR_BYTES);
	struct listing_walk walk = {
		.from = from,
		.ordinal = device->ordinal,
		.pools = TABLE_OF(struct pool),
		.seen = TABLE_OF(u64),
		.blocks = array_new(struct torch_block),
		.reads_left = MAX_CACHE_BLOCKS,
	};

	add_pools(&walk, &allocator, 0);
	add_private_pools(&walk, &allocator);
	for (u32 at = 0; at < allocator.count; at++)
		add_active_blocks(&walk, &allocator, at);
	array_for_each(struct torch_block, block, walk.blocks) {
		const struct pool *pool = table_find(&walk.pools, block->pool);

		block->is_private = pool->is_private;
		block->is_kept = pool->is_kept;
	}
	table_clear(&walk.pools);
	table_clear(&walk.seen);
	return walk.blocks;
}
