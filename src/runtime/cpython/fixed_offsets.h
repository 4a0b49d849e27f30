/*
 * Byte offsets and flags that are the same in every supported CPython that has them. A
 * free-threaded build has a longer object header, so the offset of a field of an object must go
 * through cpython_offset(). The keys and values of a dict are not objects.
 */
#pragma once

#define CPYTHON_HEADER_BYTES 16
#define CPYTHON_STRING_STATE 32
#define CPYTHON_STRING_INTERNED 3 /* the mask of the `interned` bits in a str's state */
#define CPYTHON_BYTES_DATA 32
#define CPYTHON_INTEGER_DIGITS 24
#define CPYTHON_CELL_VALUE 16
#define CPYTHON_LIST_ITEMS 24
#define CPYTHON_LIST_CAPACITY 32
#define CPYTHON_SET_USED 24
#define CPYTHON_SET_MASK 32
#define CPYTHON_SET_TABLE 40
#define CPYTHON_SET_SMALL_TABLE 64
#define CPYTHON_SET_SMALL_TABLE_END 192
#define CPYTHON_BYTEARRAY_CAPACITY 24
#define CPYTHON_BYTEARRAY_DATA 32
#define CPYTHON_DICT_USED 16
#define CPYTHON_DICT_KEYS 32
#define CPYTHON_DICT_VALUES 40

#define CPYTHON_TYPE_BASIC_SIZE 32
#define CPYTHON_TYPE_ITEM_SIZE 40
#define CPYTHON_TYPE_FLAGS 168
#define CPYTHON_TYPE_WEAK_LIST_OFFSET 208
#define CPYTHON_TYPE_MEMBERS 240
#define CPYTHON_TYPE_BASE 256
#define CPYTHON_TYPE_DICT 264
#define CPYTHON_TYPE_DICT_OFFSET 288

#define CPYTHON_MEMBER_OBJECT 6
#define CPYTHON_MEMBER_OBJECT_EX 16

#define CPYTHON_FLAG_INLINE_VALUES (1ULL << 2)     /* from 3.13 */
#define CPYTHON_FLAG_MANAGED_WEAK_LIST (1ULL << 3) /* from 3.12 */
#define CPYTHON_FLAG_MANAGED_DICT (1ULL << 4)      /* from 3.11 */
#define CPYTHON_FLAG_HEAP_TYPE (1ULL << 9)
#define CPYTHON_FLAG_COLLECTED (1ULL << 14)
#define CPYTHON_FLAG_INTEGER (1ULL << 24)
#define CPYTHON_FLAG_LIST (1ULL << 25)
#define CPYTHON_FLAG_TUPLE (1ULL << 26)
#define CPYTHON_FLAG_BYTES (1ULL << 27)
#define CPYTHON_FLAG_STRING (1ULL << 28)
#define CPYTHON_FLAG_DICT (1ULL << 29)
#define CPYTHON_FLAG_EXCEPTION (1ULL << 30)
#define CPYTHON_FLAG_TYPE (1ULL << 31)

/* CPython installs no header for the offsets below, so tests check them on running interpreters. */
#define CPYTHON_OLD_KEYS_SIZE 8 /* until 3.10 */
#define CPYTHON_OLD_KEYS_COUNT 32
#define CPYTHON_OLD_KEYS_INDICES 40
#define CPYTHON_DEQUE_LEFT_BLOCK 24
#define CPYTHON_DEQUE_RIGHT_BLOCK 32
#define CPYTHON_DEQUE_LEFT_INDEX 40
#define CPYTHON_DEQUE_RIGHT_INDEX 48
#define CPYTHON_DEQUE_MAX_LENGTH 64
#define CPYTHON_DEQUE_BLOCK_ITEMS 64
#define CPYTHON_ARRAY_DATA 24
#define CPYTHON_ARRAY_CAPACITY 32
#define CPYTHON_ARRAY_DESCRIPTOR 40
#define CPYTHON_MMAP_DATA 16
#define CPYTHON_MMAP_SIZE 24
#define CPYTHON_OLD_FRAME_VALUES 64 /* until 3.10 */
#define CPYTHON_LRU_CACHE_DICT 72
#define CPYTHON_LRU_CACHE_MAX_SIZE 96
#define CPYTHON_LRU_LINK_RESULT 48
/* An lru_cache and each of its links start with list pointers, which are not counted references. */
#define CPYTHON_LRU_NEIGHBOURS_END 32
#define CPYTHON_LOCAL_DICTS 40
#define CPYTHON_OLD_LOCAL_DICTS 48

/* From 3.11, CPython installs headers that define the offsets below. */
#define CPYTHON_KEYS_LOG2_INDEX_BYTES 9
#define CPYTHON_KEYS_KIND 10
#define CPYTHON_KEYS_COUNT 24
#define CPYTHON_KEYS_INDICES 32
#define CPYTHON_MANAGED_VALUES (-32) /* 3.11 only */
#define CPYTHON_FRAME_DATA 24
#define CPYTHON_VALUES_EMBEDDED 2 /* from 3.13 */
#define CPYTHON_VALUES_VALID 3    /* from 3.13 */

/* The two reference counts in the header of a free-threaded build, and their special values. */
#define CPYTHON_LOCAL_COUNT 12
#define CPYTHON_SHARED_COUNT 16
#define CPYTHON_SHARED_FLAG_BITS 2
#define CPYTHON_LOCAL_IMMORTAL UINT32_MAX
#define CPYTHON_IMMORTAL_COUNT (3U << 30)
#define CPYTHON_DEFERRED_COUNT (INT64_MAX / 8)
#define CPYTHON_DICT_TAG 24
#define CPYTHON_DICT_ID_SHIFT 32

/* The mimalloc of a free-threaded build. CPython installs headers for all but its arenas. */
#define CPYTHON_SEGMENT_BYTES (32ULL << 20)
#define CPYTHON_SLICE_BYTES (64ULL << 10)
#define CPYTHON_MEDIUM_BLOCK_BYTES (128 << 10) /* a larger block has a page to itself */
#define CPYTHON_HUGE_BLOCK_BYTES (2U << 30)    /* a larger size is stored as this one */
#define CPYTHON_SEGMENT_ORIGIN 20
#define CPYTHON_ORIGIN_ARENA 6
#define CPYTHON_SEGMENT_SIZE 32
#define CPYTHON_SEGMENT_USED 208
#define CPYTHON_SEGMENT_COOKIE 216
#define CPYTHON_SEGMENT_SLICE_COUNT 224
#define CPYTHON_SEGMENT_SLICES 264
#define CPYTHON_PAGE_SLICE_COUNT 0
#define CPYTHON_PAGE_CAPACITY 10
#define CPYTHON_PAGE_FREE 16
#define CPYTHON_PAGE_USED 24
#define CPYTHON_PAGE_BLOCK_BYTES 28
#define CPYTHON_PAGE_LOCAL_FREE 32
#define CPYTHON_PAGE_THREAD_FREE 40
#define CPYTHON_PAGE_HAS_DELAYED 2 /* a value of the lowest two bits of that field */
#define CPYTHON_PAGE_HEAP 48
#define CPYTHON_PAGE_ENTRY_BYTES 96
#define CPYTHON_HEAP_DELAYED_FREE 2840
#define CPYTHON_ARENA_START 32
#define CPYTHON_ARENA_SEGMENT_COUNT 40
#define CPYTHON_ARENA_FIELD_COUNT 48
