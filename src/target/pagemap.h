/* Reads from pagemap which pages of a process are populated, and their physical frame numbers. */
#pragma once

#include "base/base.h"

#define PAGEMAP_PRESENT (1ULL << 63)
#define PAGEMAP_SWAPPED (1ULL << 62)
#define PAGEMAP_NOT_ANONYMOUS (1ULL << 61)
#define PAGEMAP_GUARD (1ULL << 58)
#define PAGEMAP_EXCLUSIVE (1ULL << 56)

/* Returns the page frame number; 0 if the page is not present, or if we may not see the number. */
static inline u64 pagemap_frame(u64 entry)
{
	return entry & PAGEMAP_PRESENT ? entry & ((1ULL << 55) - 1) : 0;
}

/*
 * Whether the kernel may be moving the page to another frame. It shows that as a swap entry whose
 * type is one of the highest of 32, above those of any swap files. Only root sees the type.
 */
static inline bool pagemap_is_moving(u64 entry)
{
	return (entry & (PAGEMAP_SWAPPED | PAGEMAP_GUARD)) == PAGEMAP_SWAPPED && entry % 32 >= 16 &&
	       entry % 32 < 31;
}

/* The frame numbers of the zero pages, and /proc/kpagecount, which counts each frame's mappings. */
struct page_frames {
	u64 zero_frame, huge_zero_frame;
	int counts_fd;
};

void frames_open(struct page_frames *frames);
void frames_close(struct page_frames *frames);
/* Whether the entry stands for memory: present or swapped, and not the shared page of zeros. */
bool frames_is_memory(const struct page_frames *frames, u64 entry);
/* How many mappings share the page: at least 1. */
u32 frames_sharers(const struct page_frames *frames, u64 entry);

/* Opens /proc/PID/pagemap, and returns its descriptor. */
int pagemap_open(pid_t pid);
/* Reads the pagemap entries of `pages` pages. Returns false once the address space has gone. */
bool pagemap_read(int fd, u64 address, u64 *entries, u32 pages);

typedef void range_visitor(u64 start, u64 end, void *context);

/* Visits ranges that cover every present or swapped page. They may include absent pages too. */
void pagemap_each_populated(int fd, u64 start, u64 end, range_visitor *visit, void *context);
