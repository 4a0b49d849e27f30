/* The sizes of this architecture's pages. */
#pragma once

#define PAGE_BITS 12
#define PAGE_BYTES (1ULL << PAGE_BITS)
#define HUGE_PAGE_BITS 21
#define HUGE_PAGE_BYTES (1ULL << HUGE_PAGE_BITS)
