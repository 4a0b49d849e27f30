/* The records, limits and counters that the BPF programs and user space share. */
#pragma once

#include "bpf/driver_abi.h"
#include "bpf/machine.h"
#include "bpf/python_abi.h"
#include "bpf/unwind_rule.h"

#define MAX_PROCESSES 4096
#define MAX_THREADS 65536
#define MAX_NATIVE_FRAMES 256
/* CPUs with a higher number share a cost counter with a lower one. */
#define BILLED_CPUS 256

/* Address space is divided into 64 KiB chunks. Faults are sampled on one page of each chunk. */
#define CHUNK_BITS 16
#define CHUNK_BYTES (1ULL << CHUNK_BITS)
/* The first fault in each region is recorded. With pages of 4 KiB, a region is one huge page. */
#define REGION_BITS 21
#define REGION_BYTES (1ULL << REGION_BITS)

static inline __u64 abi_mix(__u64 seed, __u64 value)
{
	__u64 mixed = (seed ^ value) * 0x9e3779b97f4a7c15ULL;

	return mixed ^ mixed >> 32;
}

/*
 * Returns the sampled page of the chunk that holds `address`. A chunk always has the same sampled
 * page, so a new record replaces the old one and none goes stale.
 */
static inline __u64 sampled_page(__u64 address)
{
	__u64 chunk = address >> CHUNK_BITS;
	__u64 index = abi_mix(1, abi_mix(0, chunk)) >> 32 >> (32 - (CHUNK_BITS - PAGE_BITS));

	return chunk << CHUNK_BITS | index << PAGE_BITS;
}

/*
 * Returns true with a probability of size_bytes / 2^shift. The test needs no state, and a block of
 * at least 2^shift bytes always passes.
 */
static inline int is_sampled(__u64 size_bytes, __u8 shift, __u32 random)
{
	return (random & ((1ULL << (shift & 31)) - 1)) < (size_bytes ? size_bytes : 1);
}

/*
 * On average one byte in 2^13 (8 KiB) is sampled. The total of a stack that holds 20 MiB is then
 * accurate to about 2%.
 */
#define SAMPLED_SHIFT 13

/* Sizes fall into 64 classes, two for each power of two from 512 bytes on. */
static inline __u32 size_class(__u64 size_bytes)
{
	__u64 rest = size_bytes >> 8;
	__u32 halvings = 0;

	for (__u32 step = 16; step; step /= 2)
		if (rest >> step >= 2) {
			rest >>= step;
			halvings += step;
		}
	return rest < 2 ? 0 : rest > 3 ? 63 : 2 * halvings + (rest & 1);
}

/*
 * The kinds of event that BPF traces ("sources"). Each one's cost is counted separately. When the
 * slowdown budget runs out, the heap and tensor sources are turned off in this order.
 */
enum source {
	SOURCE_HEAP,
	SOURCE_HOST_TENSORS,
	SOURCE_DEVICE_TENSORS,
	SOURCE_DRIVER,
	SOURCE_PAGES,
	SOURCE_MAPPINGS,
	SOURCE_COUNT,
};

#define BLOCK_SOURCE_COUNT SOURCE_DRIVER
#define UPROBE_SOURCE_COUNT SOURCE_PAGES
#define HOOK_SOURCE_COUNT (SOURCE_COUNT - UPROBE_SOURCE_COUNT)

enum hook_shape {
	SHAPE_ALLOC,          /* returns the block; the size is an argument */
	SHAPE_CALLOC,         /* (count, size) */
	SHAPE_REALLOC,        /* (block, size) */
	SHAPE_REALLOCARRAY,   /* (block, count, size) */
	SHAPE_POSIX_MEMALIGN, /* (&block, alignment, size), and 0 is success */
	SHAPE_FREE,           /* the block is an argument */
	SHAPE_ANNOUNCE,       /* (this, block, size), once the block exists */
	SHAPE_CACHE_USAGE,    /* (block, signed size, allocated, reserved, device) */
	SHAPE_CACHE_OOM,      /* (size, allocated, reserved, device); as a method, (this, size) */
	SHAPE_DRIVER,         /* see struct driver_call */
	SHAPE_RETURN_SITE,    /* a `ret` of a function that may not have a return probe */
	/* calloc()'s tail call of memset(block, 0, size), which returns the block. */
	SHAPE_CLEARING_EXIT,
};

enum hook_flag {
	/* The function calls no other hooked one, so an unsampled call needs no return probe. */
	HOOK_LEAF = 1,
	HOOK_STEPPED = 2,      /* the kernel single-steps the probed instruction */
	HOOK_RETURN_SITES = 4, /* SHAPE_RETURN_SITE probes see the function return */
	HOOK_METHOD = 8,       /* the first argument tells allocator instances apart */
	HOOK_TAKES_STACK = 16, /* SHAPE_DRIVER only */
	/* SHAPE_DRIVER only: when the budget is low, only sampled calls get a stack. */
	HOOK_THINNED = 32,
	HOOK_MESSAGE =
		64, /* SHAPE_CACHE_OOM only: (this, &std::string), an exception's constructor */
};

/* What a probe is for, carried in its attach cookie. */
union hook {
	__u64 cookie;
	struct {
		__u8 shape, source, flags;
		/* The index of the argument that holds the size, or the block to free. */
		__u8 argument;
		__u8 operation, outputs, structure; /* see struct driver_hook */
		__u8 unused;
	};
	struct {
		__u32 shared_fields; /* a return probe needs only `shape` to `argument` */
		__u32 owner_pid;     /* the process that the probe was attached for */
	};
};

struct source_state {
	/* Written by user space. */
	/*
	 * Identifies the current period of recording, so that blocks from an earlier period are
	 * told apart. It is 0 while probe hits are ignored.
	 */
	__u32 generation;
	__u8 interval_shift; /* a block is kept with a chance of size / 2^shift; 0 keeps all */
	/* Set in the second part of a tracing window, which records frees but no new block. */
	__u8 frees_only;
	__u8 muted; /* report no faults, and no mappings except those of code */
	__u8 unused;
	__u64 skipped_classes; /* a bit for each size_class() whose tensors are not recorded */
	/* Written by BPF: the CPU time that this source's traps and work have cost the process. */
	__u64 trap_ns, work_ns;
	__u64 requests; /* SOURCE_DEVICE_TENSORS: how many tensors were asked for */
};

/* One process's element of the `states` array, which user space maps. Its index is its "slot". */
struct process_state {
	struct source_state sources[SOURCE_COUNT];
	__u64 image;        /* changes whenever an address may refer to different code */
	__u64 threads_seen; /* a bit per hashed thread id: how many threads share the cost */
	__u64 unwinds, truncated_unwinds;

	__u64 last_python_thread;
	__u32 unmaps;
	__u32 slot;
	/*
	 * If set, a new child gets no process_state (NO_SLOT), and its fork does not wake user
	 * space.
	 */
	__u64 children_wait;
	struct cache_totals cache_totals[MAX_DEVICES];
	struct python_process python;
};

/*
 * The index into `states` of a process that has no state. BPF reports only its forks, execs and
 * exit.
 */
#define NO_SLOT MAX_PROCESSES

/*
 * The value type of the `watched` map, which is keyed by pid. `slot` is an index into `states`. A
 * new child borrows its parent's state until it has its own.
 */
struct watch {
	__u32 slot;
	__u32 borrowed;
};

/* The time that each kind of probe hit costs the target on this machine. */
struct prices {
	__u32 emulated_ns, stepped_ns, return_ns, fault_ns, syscall_ns, wide_hook_ns;
};

/*
 * All unwind tables are kept in one array of 32-bit words, the "store". A table has a directory and
 * then its rows. A row holds an offset within a page of code, and the number of the unwind rule
 * that applies from there on. Every page starts with a row. The directory has the index of each
 * page's first row, and then the index at which the rows end.
 */
#define STORE_PAGE_WORDS 1024
#define STORE_SHARD_PAGES 1024
#define STORE_SHARD_WORDS (STORE_PAGE_WORDS * STORE_SHARD_PAGES)
#define STORE_MAX_SHARDS 256
#define RULE_BITS 16
#define MAX_RULES (1 << RULE_BITS)
#define MAX_CODE_RANGES 2000

struct code_range {
	__u64 start; /* on a page boundary */
	__u32 pages;
	__u32 directory; /* index of the unwind table's directory word for the page at `start` */
};

struct code_ranges {
	__u64 count;
	struct code_range ranges[MAX_CODE_RANGES]; /* by address */
};

#define MAX_EXPECTED_FILES 128

/* A file that the command which we launch will map as it starts. */
struct expected_file {
	__u64 inode, size_bytes;
	/* The file offset of a program's first code, or of a loader's entry point. */
	__u64 anchor_offset;
	struct code_range range; /* as if the file were mapped at address 0 */
	/*
	 * Written by BPF: the address of file offset 0, computed from the code mapping; 0 until the
	 * file is mapped.
	 */
	__u64 base;
};

/* The command that we start. The program is the first file, and its loader the second. */
struct command_state {
	__u32 pid;
	__u32 slot;
	__u32 awaits_exec;
	__u32 file_count;
	struct expected_file files[MAX_EXPECTED_FILES];
};

struct block_key {
	__u64 address;
	__u64 generation;
};

struct block_value {
	__u64 size_bytes, stack_id, time_ns;
	/*
	 * The top byte is the `interval_shift` that the block was sampled with. The rest is a CUDA
	 * device ordinal or the address of an allocator instance.
	 */
	__u64 detail;
};

#define DETAIL_SHIFT_AT 56

enum drop {
	DROP_BULK,         /* the ring had no room for a block, stack, fault or mapping */
	DROP_CONTROL,      /* the ring had no room for a fork, exec, exit or kill */
	DROP_DRIVER,       /* the ring had no room for a driver call */
	DROP_BLOCK,        /* the map of live blocks could not store a block */
	DROP_THREAD,       /* no room for a thread's state */
	DROP_PROCESS,      /* no room for a new child */
	DROP_SCRATCH,      /* every unwind buffer was in use */
	DROP_RETURN,       /* a call interrupted another from a different stack */
	DROP_SKIPPED,      /* the kernel did not run a hook; counted there, not in `drops` */
	DROP_KERNEL_BLOCK, /* the map of kernel blocks could not store or delete one */
	DROP_COUNT,
};

enum event_type {
	EVENT_STACK,
	EVENT_ALLOC,
	EVENT_FREE,
	EVENT_FAULT,
	EVENT_MAPPING,
	EVENT_DRIVER,
	EVENT_CACHE_OOM,
	EVENT_STEP_TENSOR,
	EVENT_FORK,
	EVENT_EXEC,
	EVENT_EXIT,
	EVENT_OOM_KILL,
	EVENT_CANDIDATE, /* a process, watched or not, may have joined or left the target */
	EVENT_SIGHTING,
	EVENT_KERNEL_STACK,
};

enum event_flag {
	FLAG_MOVING = 1,    /* free: the block is being reallocated */
	FLAG_WRITE = 1,     /* fault */
	FLAG_PRESENT = 2,   /* fault: the page was there, but write-protected */
	FLAG_EXPECTED = 1,  /* exec: the launched command has started, with its state prepared */
	FLAG_TRUNCATED = 1, /* stack */
	FLAG_FAULTED = 4,   /* stack: it ends at a fault, not at a call */
	FLAG_INFERRED = 2,  /* stack: the Python frames are another thread's */
};

struct event {
	__u8 type, flags;
	__u8 source;
	__u8 unused;
	__u32 pid; /* in our own pid namespace */
};

struct native_frame {
	__u64 pc; /* inside the instruction: a return address less one */
	__u64 sp;
};

/* The native frames follow, and then the Python frames. */
struct stack_event {
	struct event event;
	__u64 stack_id;
	__u32 native_depth, python_depth;
	/* The thread's credentials; `capabilities` has the first 32 effective ones. */
	__u32 fsuid, fsgid, capabilities, padding;
};

/* The record of a free ends after `key`. */
struct block_event {
	struct event event;
	struct block_key key;
	struct block_value value;
};

/*
 * Sent after the EVENT_ALLOC of a PyTorch tensor. For a GPU tensor, it is sent only while tensors
 * of all sizes are recorded.
 */
struct step_tensor_event {
	struct event event;
	__u64 address;
	/* The bytes of all tensors on its GPU, this one included; 0 for a host tensor. */
	__u64 total_bytes;
	__u64 inner_module, outer_module; /* the addresses of Python objects; either may be 0 */
};

struct fault_event {
	struct event event;
	__u64 address, stack_id, time_ns;
};

enum mapping_call {
	CALL_MMAP,
	CALL_MUNMAP,
	CALL_MREMAP,
	CALL_BRK,      /* `address` is the new break */
	CALL_DISCARD,  /* madvise() dropped the pages */
	CALL_POPULATE, /* mlock() or madvise() brought pages in without traced faults */
	CALL_SHMAT,    /* the size is not known */
	CALL_SHMDT,
};

enum backing {
	BACKING_NONE, /* anonymous memory, or a device */
	BACKING_FILE,
	BACKING_SHARED_MEMORY,
};

struct mapping_event {
	struct event event;
	__u64 address, size_bytes;
	__u64 old_address, old_size_bytes;
	__u64 stack_id, time_ns; /* no stack if the call was not sampled */
	__u32 flags;
	__u8 protection, call, interval_shift;
	__u8 backing; /* enum backing */
};

struct driver_event {
	struct event event;
	__u64 stack_id;
	struct driver_call call;
};

/*
 * `place` is a CUDA device ordinal or an allocator's address. If the hook has HOOK_MESSAGE, `place`
 * is the thread's id instead, and `size_bytes` is 0.
 */
struct cache_oom_event {
	struct event event;
	__u64 stack_id, size_bytes, place;
	union {
		struct cache_totals totals; /* zero unless the framework gave them */
		char message_end[sizeof(struct cache_totals)];
	};
};

struct process_event {
	struct event event;
	__u64 time_ns;
	__u32 parent_pid; /* fork */
	__u32 unused;
};

#define SIGHTED_FOLDERS 6
#define SIGHTED_NAME_BYTES 64

/*
 * A sampled system call that started a process or, if `bytes` is not 0, wrote that many bytes to a
 * tmpfs file.
 */
struct sighting_event {
	struct event event;
	__u64 stack_id, bytes;
	__u32 device; /* as the kernel packs it: the minor number is the low 20 bits */
	__u32 depth;  /* how many folders lie between the file and the root of its file system */
	char folders[SIGHTED_FOLDERS][SIGHTED_NAME_BYTES]; /* the innermost first */
};

_Static_assert(sizeof(struct sighting_event) == 416, "shared with BPF");
_Static_assert(sizeof(union hook) == 8, "a cookie");
_Static_assert(sizeof(struct source_state) == 40, "shared with BPF");
_Static_assert(sizeof(struct process_state) == 680 + sizeof(struct python_process),
	       "shared with BPF");
_Static_assert(sizeof(struct code_range) == 16, "shared with BPF");
_Static_assert(sizeof(struct expected_file) == 48, "shared with BPF");
_Static_assert(sizeof(struct stack_event) == 40, "shared with BPF");
_Static_assert(sizeof(struct block_event) == 56, "shared with BPF");
_Static_assert(sizeof(struct step_tensor_event) == 40, "shared with BPF");
_Static_assert(sizeof(struct fault_event) == 32, "shared with BPF");
_Static_assert(sizeof(struct mapping_event) == 64, "shared with BPF");
_Static_assert(sizeof(struct driver_event) == 168, "shared with BPF");
_Static_assert(sizeof(struct cache_oom_event) == 56, "shared with BPF");
_Static_assert(sizeof(struct process_event) == 24, "shared with BPF");
