/* The reader of each allocator. `layout` is a number below that allocator's count of layouts. */
#pragma once

#include "runtime/mallocs/reading.h"

#define JEMALLOC_LAYOUTS 2
#define TCMALLOC_LAYOUTS 1
#define MIMALLOC_2_LAYOUTS 3
#define MIMALLOC_3_LAYOUTS 2

void jemalloc_read(struct malloc_reading *reading, u32 layout);
void tcmalloc_read(struct malloc_reading *reading, u32 layout);
void mimalloc_2_read(struct malloc_reading *reading, u32 layout);
void mimalloc_3_read(struct malloc_reading *reading, u32 layout);
