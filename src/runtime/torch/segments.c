/* Joins a device's blocks into segments, as torch.cuda.memory_snapshot() does. */
#include "base/hash_table.h"
#include "model/snapshot.h"
#include "runtime/torch/blocks.h"

static int by_address(const void *left, const void *right)
{
	return COMPARE(((const struct torch_block *)left)->address,
		       ((const struct torch_block *)right)->address);
}

static bool follows(const struct torch_block *block, const struct torch_block *before)
{
	return block->previous == before->object && before->next == block->object &&
	       block->address == before->address + before->size_bytes;
}

/* How many bytes of a free block empty_cache() would release. */
static s64 releasable_bytes(const struct torch_block *block, const struct gpu_segment *segment,
			    u64 page_bytes)
{
	if (!segment->expandable)
		return block->previous || block->next ? 0 : (s64)block->size_bytes;
	if (!page_bytes)
		return 0;
	u64 start = block->address - segment->address;
	u64 first_page = (start + page_bytes - 1) / page_bytes;
	u64 end_page = (start + block->size_bytes) / page_bytes;

	return (s64)((MAX(end_page, first_page) - first_page) * page_bytes);
}

static void add_segment(const struct remote *from, struct cache_listing *listing,
			const struct torch_block *blocks, u32 count)
{
	/* A segment is expandable if its last mapped block is followed by an unmapped one. */
	struct gpu_segment segment = {
		.address = blocks[0].address,
		.block_count = count,
		.expandable = blocks[count - 1].next != 0,
		.private_pool = blocks[0].is_private,
	};
	u64 page_bytes = segment.expandable ? torch_expandable_page_bytes(from, blocks) : 0;

	for (const struct torch_block *block = blocks; block < blocks + count; block++) {
		s64 size_bytes = (s64)block->size_bytes;
		struct segment_block listed = {0, block->address, size_bytes, block->allocated,
					       block->active};

		g_array_append_val(listing->blocks, listed);
		segment.size_bytes += size_bytes;
		segment.active_bytes += block->active ? size_bytes : 0;
		if (block->allocated) {
			segment.allocated_bytes += size_bytes;
			g_array_append_val(listing->sizes, block->size_bytes);
		} else if (block->is_kept) {
			listing->private_idle_bytes += size_bytes;
		} else if (!block->active) {
			listing->releasable_bytes += releasable_bytes(block, &segment, page_bytes);
		}
	}
	listing->allocated_bytes += segment.allocated_bytes;
	listing->has_expandable_segments |= segment.expandable;
	g_array_append_val(listing->segments, segment);
}

struct stream_cache {
	u64 key;
	s64 reserved_bytes, cached_bytes;
};

/* A cached block can be reused only on the stream that it was allocated for. */
static void count_streams(const GArray *blocks, struct cache_listing *listing)
{
	struct table streams = TABLE_OF(struct stream_cache);
	struct stream_cache largest = {0};

	array_for_each(const struct torch_block, block, blocks) {
		struct stream_cache *stream = table_put(&streams, block->stream | 1ULL << 63, NULL);

		stream->reserved_bytes += (s64)block->size_bytes;
		stream->cached_bytes +=
			block->active || block->is_kept ? 0 : (s64)block->size_bytes;
	}
	table_for_each(const struct stream_cache, stream, &streams) {
		listing->stream_count += stream->cached_bytes > 0;
		listing->side_stream_bytes += stream->cached_bytes;
		if (stream->reserved_bytes > largest.reserved_bytes)
			largest = *stream;
	}
	listing->side_stream_bytes -= largest.cached_bytes;
	table_clear(&streams);
}

bool torch_list_blocks(const struct remote *from, const struct torch_device *device,
		       struct cache_listing *out)
{
	struct cache_counters before;
	s64 reserved_bytes = 0;

	if (!torch_read_counters(from, device, &before))
		return false;
	g_autoptr(GArray) array = torch_collect_blocks(from, device);

	if (!torch_read_counters(from, device, &out->counters))
		return false;
	g_array_sort(array, by_address);
	const struct torch_block *blocks = (const void *)array->data;

	for (u32 first = 0, end = 1; first < array->len; end++) {
		reserved_bytes += (s64)blocks[end - 1].size_bytes;
		if (reserved_bytes > MAX_CACHE_BYTES)
			return false;
		if (end < array->len && follows(&blocks[end], &blocks[end - 1]))
			continue;
		add_segment(from, out, blocks + first, end - first);
		first = end;
	}
	if (!cache_listing_adds_up(out, &before, reserved_bytes))
		return false;
	count_streams(array, out);
	/*
	 * Drop the segments unless the list is exact. A block that was missed, or split during the
	 * read, would make one segment look like two.
	 */
	if (!out->exact) {
		g_array_set_size(out->segments, 0);
		g_array_set_size(out->blocks, 0);
		out->has_expandable_segments = false;
	}
	return true;
}
