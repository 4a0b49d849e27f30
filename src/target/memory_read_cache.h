/*
 * A running process's memory, read in large pieces into a cache of fixed size. It leaves that
 * memory as it is. It reads through /proc/PID/mem, because process_vm_readv() pins pages, which
 * makes the kernel copy each one that is still shared after a fork. It never reads a device's
 * mapping, because reading a GPU's managed memory moves it.
 */
#pragma once

#include "base/remote_memory.h"

struct page_cache;

/* NULL if the process has gone. */
struct page_cache *page_cache_open(pid_t pid, size_t size_bytes);
void page_cache_close(struct page_cache *cache);

/* While `is_on` is set, page_cache_resident() bypasses the cache. Each call empties the cache. */
void page_cache_keep_fresh(struct page_cache *cache, bool is_on);
/*
 * Returns a way to read through the cache. A read fails on a page that is not resident, and its
 * data may be as old as the cache.
 */
struct remote page_cache_resident(struct page_cache *cache);
/* Returns a way to read without the cache, which faults pages in. Use it for a few small reads. */
struct remote page_cache_direct(struct page_cache *cache);
