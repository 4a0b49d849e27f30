/* Reads the sampled pages of one process from pagemap, for the tracker. */
#pragma once

#include "collect/watched_process.h"
#include "target/pagemap.h"

/* False if the process has gone. Otherwise the caller frees `out->regions`. */
bool page_reader_scan(struct watched *process, const struct page_frames *frames, u64 now_ns,
		      struct process_scan *out);
