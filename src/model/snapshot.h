/*
 * A snapshot is everything known at one moment. The tracker and the collector produce it, and at
 * that stage it is called a *sample*. The diagnosis then adds growth rates and findings, and every
 * output is computed from the result. Strings belong to the catalog or to `snapshot.strings`.
 */
#pragma once

#include "model/peak.h"

/* For a size, rate, time or device that cannot be known. Never used where it could be a value. */
#define UNKNOWN (-1)

enum layer {
	LAYER_HEAP,
	LAYER_MMAP,
	LAYER_PAGES,
	LAYER_GPU,
	LAYER_PINNED,
	LAYER_TENSOR,
	LAYER_KERNEL,
	LAYER_COUNT,
};

#define LAYER_BIT(layer) (1U << (layer))
#define ALL_LAYERS (LAYER_BIT(LAYER_COUNT) - 1)

/* How closely a layer is tracked, from the most to the least precise. */
enum mode {
	MODE_EXACT,
	MODE_SAMPLED,
	MODE_WINDOWED,
	MODE_COUNT,
};

/* What sort of memory a row of the mmap or pages layer is. Other layers use MEMORY_PLAIN. */
enum memory_kind {
	MEMORY_PLAIN,
	MEMORY_HEAP,         /* the allocator's memory; in the pages layer, without free pages */
	MEMORY_HEAP_FREED,   /* pages inside the allocator's free blocks */
	MEMORY_PYTHON_ARENA, /* CPython's arenas of small objects */
	MEMORY_OWN_MAPPING,  /* anonymous memory that the program mapped itself */
	MEMORY_THREAD_STACK,
	MEMORY_COPY_ON_WRITE,
	MEMORY_SHARED, /* shared-memory files and shared anonymous memory */
	MEMORY_FILE,   /* reclaimable file cache */
	MEMORY_KIND_COUNT,
};

/* What one stack of one process holds in one layer. Each row has a unique key (see field_tables.c).
 */
struct row {
	enum layer layer;
	enum memory_kind kind;
	pid_t pid;                 /* 0 for kernel memory that belongs to no process */
	s32 device;                /* UNKNOWN for the host too; `on_device` tells them apart */
	const struct stack *stack; /* never NULL, but empty if it was lost */

	bool on_device;
	bool estimated;
	/*
	 * The blocks were live when a brief tracing window ended, and may have been freed since.
	 * The row's growth is extrapolated.
	 */
	bool windowed;
	/* In an older report: a sum of small stacks, so only its source line is accurate. */
	bool is_folded;
	s64 bytes, count;
	s64 young_bytes, young_count; /* the part younger than --older */
	s64 error_bytes;              /* one standard error of `bytes`; 0 if exact */
	s64 floor_bytes; /* the minimum of `bytes` since the diagnosis's previous snapshot */
	s64 peak_bytes, peak_count; /* at the high-water mark of this process and layer */
	double growth_bytes_per_s;
};

/* One live block, for --show-allocs. */
struct block {
	u32 row; /* index into `snapshot.rows` */
	u64 address;
	s64 size_bytes;
	double age_s;
};

/* Growth of resident host memory since attach. The parts may be negative. */
struct account {
	bool known;       /* false without the pages layer */
	s64 growth_bytes; /* of Pss_Anon + Pss_Shmem + SwapPss; the sum of the next 7 members */
	s64 live_heap_bytes;
	s64 freed_resident_bytes;
	s64 python_arena_bytes;
	s64 own_mapping_bytes; /* thread stacks too */
	s64 copy_on_write_bytes;
	s64 shared_bytes;
	s64 unexplained_bytes;
	s64 file_cache_bytes;    /* reclaimable, so not a part of `growth_bytes` */
	s64 before_attach_bytes; /* the same measure as `growth_bytes`, at attach */
	s64 committed_bytes;     /* private writable address space, now */
};

/* What the kernel says that a process holds. */
struct memory_usage {
	s64 resident_bytes;  /* Pss_Anon + Pss_Shmem + SwapPss */
	s64 shared_bytes;    /* Pss_Shmem + SwapPss */
	s64 anonymous_bytes; /* each anonymous page counted in full, even if shared */
	s64 file_bytes;      /* Pss_File */
};

/* One layer of one process. */
struct layer_state {
	enum mode mode;
	u32 generation;        /* changes whenever tracking of the layer restarts */
	s64 peak_bytes;        /* the high-water mark, updated on every event */
	double peak_elapsed_s; /* when that was */
	s64 high_bytes;        /* the maximum since the diagnosis's previous snapshot */
};

enum descriptor_kind {
	DESCRIPTOR_SOCKET,
	DESCRIPTOR_PIPE,
	DESCRIPTOR_FILE,
	DESCRIPTOR_DEVICE,
	DESCRIPTOR_EVENT, /* epoll, eventfd, timerfd, inotify and the like */
	DESCRIPTOR_KIND_COUNT,
};

struct process {
	pid_t pid, parent_pid;
	u32 serial; /* differs after an exec and when a pid is reused */
	const char *comm, *cgroup, *container, *user;
	const char *allocator; /* "glibc", "jemalloc"; NULL if none was found */
	const char *python;    /* "3.11"; NULL if it is not CPython */
	bool exited;           /* in the final report: its rows show what it held at exit */
	enum mode mode;
	double overhead_pct;
	double attach_gap_s; /* from its fork or exec until its allocator probes were live */
	s64 rss_bytes;
	s64 code_bytes;      /* the size of its mapped code, if there are no probes; else 0 */
	s64 resident_bytes;  /* Pss_Anon + Pss_Shmem + SwapPss, or UNKNOWN */
	s64 trimmable_bytes; /* what malloc_trim(0) would return, or UNKNOWN */
	/*
	 * For how long the search for growing Python containers has found none, or 0; and whether
	 * it found a growing container that holds little memory.
	 */
	double fruitless_search_s;
	bool saw_light_container;
	bool seeks_evidence;    /* a census may soon identify the holder of its growth */
	bool seeks_briefly;     /* the search for that holder leaves out the libraries' objects */
	double age_when_seen_s; /* for how long it had run when we first saw it; or UNKNOWN */
	u32 threads;
	/*
	 * The process has no probes now. Only its counters are read, so its stacks date from before
	 * that.
	 */
	bool on_standby;
	struct layer_state layers[LAYER_COUNT];
	bool needs_probes;     /* the diagnosis sets this for --standby; it is never recorded */
	s64 private_rss_bytes; /* RSS and swap, less file pages; 0 in older recordings */
	s64 pool_bytes[MEMORY_KIND_COUNT]; /* its share of each kind of page, at the last scan */
	u32 module_count;                  /* number of Python modules; 0 if unknown */
	u32 descriptor_count;              /* 0 if unknown */
	s64 descriptors[DESCRIPTOR_KIND_COUNT]; /* all 0 unless the kernel layer is on */

	/* Its place in a multi-process job. Each string may be NULL, and each number UNKNOWN. */
	const char *host;
	pid_t host_pid;    /* equals `pid`, unless merged recordings contain the same pid */
	const char *title; /* the process title that it set: "ray::Scorer" */
	const char *name;  /* a descriptive name for users: "loader worker 2 of rank 3" */
	const char *job;   /* the same for all ranks of one job, on every host */
	s32 rank, local_rank, world_size; /* a rank's children have them too */
	bool is_rank;                     /* it is the main process of a rank */
	bool has_lost_launcher;           /* it is a worker whose launcher has exited */
	pid_t launcher_pid;               /* 0 unless we have seen that launcher */
};

static inline const char *process_name(const struct process *process)
{
	return process->name ?: process->comm ?: "process";
}

/* Kinds of unreclaimable kernel memory in a cgroup. cgroup v1 reports only sockets separately. */
enum kernel_part {
	KERNEL_SOCKETS,
	KERNEL_PAGE_TABLES,
	KERNEL_STACKS,
	KERNEL_SLAB,
	KERNEL_PART_COUNT,
};

struct cgroup {
	const char *path;
	const char *container; /* its id, or NULL */
	const char *runtime;   /* "docker", "kubernetes", "slurm", "systemd"; or NULL */
	const char *name;      /* the name of the container, pod, job or unit; or NULL */
	const char *user;
	s64 usage_bytes;
	s64 unreclaimable_bytes; /* usage less the file cache that the kernel can drop */
	s64 limit_bytes;         /* the tightest of its own and its ancestors', or UNKNOWN */
	s64 headroom_bytes; /* under that limit, reclaimable cache counted as free; or UNKNOWN */
	double growth_bytes_per_s;
	double seconds_to_limit; /* or UNKNOWN */
	/* Each of these may be UNKNOWN. */
	s64 shmem_bytes; /* tmpfs and shared memory, mapped or not */
	/* Dentries and inodes; on cgroup v1, an estimate of their growth since attach. */
	s64 kernel_cache_bytes;
	s64 kernel_bytes; /* all other kernel memory */
	s64 kernel_part_bytes[KERNEL_PART_COUNT];
	/* How many levels above this one the cgroup with the least headroom is; 0 for itself. */
	u32 limit_levels;
	/* This tool's own memory under that limit, once the limit is half used; may be UNKNOWN. */
	s64 own_bytes;
};

static inline bool cgroup_has_limit(const struct cgroup *cgroup)
{
	return cgroup->limit_bytes > 0 && cgroup->headroom_bytes != UNKNOWN;
}

/* Returns the path of the cgroup whose limit this one will reach first. The caller frees it. */
char *cgroup_limiting_path(const struct cgroup *cgroup);

/* Each field may be UNKNOWN. */
struct machine {
	s64 total_bytes, available_bytes;
	s64 commit_limit_bytes; /* UNKNOWN unless the kernel enforces it */
	s64 committed_bytes;
	s64 kernel_bytes; /* unreclaimable slab, vmalloc, page tables and per-CPU memory */
};

/*
 * The memory of one process on one GPU: nvml = tensor + cached - unmapped + driver + rest. Each may
 * be UNKNOWN. Tensor memory rises and falls in each step; the *floor* is what stays between steps.
 */
struct gpu_account {
	pid_t pid;
	s32 device;
	s64 nvml_bytes;
	s64 tensor_bytes;     /* live, by the framework's own count */
	s64 cached_bytes;     /* reserved by the framework, and not in use */
	s64 driver_bytes;     /* from the driver since attach, outside the framework */
	s64 rest_bytes;       /* the context, or from before attach */
	s64 releasable_bytes; /* the part of `cached_bytes` that emptying the cache would return */
	bool expandable_segments;
	s64 device_total_bytes, device_used_bytes;
	s64 device_reserved_bytes; /* by the driver: neither used nor free */

	const char *allocator;  /* the framework's: "pytorch", "bfc", "cupy"; or NULL */
	s64 private_pool_bytes; /* the part of `cached_bytes` that CUDA graphs and pools keep */
	s64 unmapped_bytes; /* counted as reserved by the framework, but unmapped by other code */
	s64 tensor_floor_bytes; /* the minimum of `tensor_bytes` over the last step */
	/* An upper bound on `tensor_bytes` since the diagnosis's previous snapshot. */
	s64 tensor_high_bytes;
	double step_s; /* the length of one step, measured from its memory's rise and fall */
	/* While memory grows from step to step: the block size that gains most bytes. */
	s64 piling_block_bytes;
	s64 managed_bytes;      /* the part of `driver_bytes` that moves between host and GPU */
	s64 driver_floor_bytes; /* what stays of `driver_bytes` between two steps */
	s64 stream_count;       /* the number of streams that have cached blocks */
	s64 side_stream_bytes;  /* cached for all streams except the one that has reserved most */
	/* The stack that created its context on this GPU; or NULL. */
	const struct stack *context_stack;
	bool shares_host_memory; /* the GPU has no memory of its own, and takes the host's */
};

/* All that a process has on one GPU, as far as that is known. */
static inline s64 gpu_account_bytes(const struct gpu_account *account)
{
	if (account->nvml_bytes != UNKNOWN)
		return account->nvml_bytes;
	return MAX(account->tensor_bytes, 0) + MAX(account->cached_bytes, 0) +
	       MAX(account->driver_bytes, 0);
}

/* A GPU, or a MIG instance of one, that a watched process uses. Each size may be UNKNOWN. */
struct gpu {
	const char *host, *model;
	s32 device;
	s64 total_bytes, used_bytes;
	s64 unlisted_bytes; /* in use, but not by any process that NVML lists */
};

/* A process that NVML lists on a GPU, watched or not. Each string may be NULL. */
struct gpu_tenant {
	u32 gpu; /* an index into `snapshot.gpus` */
	pid_t pid, host_pid;
	const char *name, *user, *job;
	bool is_watched;
	s64 bytes, peak_bytes; /* by NVML: now, and the most since attach; or UNKNOWN */
};

/* What a framework took from the driver in one piece, as torch.cuda.memory_snapshot() lists it. */
struct gpu_segment {
	pid_t pid;
	s32 device;
	u64 address;
	s64 size_bytes;
	s64 allocated_bytes;
	s64 active_bytes; /* allocated, or freed while another stream still uses it */
	s64 block_count;
	bool expandable, private_pool;
};

/*
 * A part of a segment. A segment's blocks cover it without gaps, and are listed after the blocks of
 * the previous segment.
 */
struct segment_block {
	pid_t pid;
	u64 address;
	s64 size_bytes;
	bool allocated, active; /* as in a segment */
};

enum finding_kind {
	FINDING_LEAK,
	FINDING_FRAGMENTATION,
	FINDING_COPY_ON_WRITE,
	FINDING_GROWTH, /* it rises, but evidence says that it may stop */
	FINDING_PLATEAU,
	FINDING_PEAK,
	FINDING_GPU_CACHE,
	FINDING_NEAR_LIMIT,
	FINDING_IMBALANCE,
	FINDING_STRAY_CONTEXT,
	FINDING_ORPHAN,
	FINDING_OOM_FORECAST,
	FINDING_OOM_KILL,
	FINDING_GPU_OOM,
	FINDING_KIND_COUNT,
};

/* The cause of a finding, according to the evidence. docs/causes.md explains each. */
enum cause_kind {
	CAUSE_NONE,
	CAUSE_CONTAINER,
	CAUSE_VIEW,
	CAUSE_AUTOGRAD_GRAPH,
	CAUSE_EXCEPTION,
	CAUSE_UNCOLLECTED_CYCLES,
	CAUSE_UNREFERENCED,
	CAUSE_NATIVE_OWNER,
	CAUSE_COMPILE_CACHE,
	CAUSE_PROCESSES,
	CAUSE_THREADS,
	CAUSE_TMPFS_FILES,
	CAUSE_KERNEL,
	CAUSE_ALLOCATOR,
	/* The next four causes say why a finding is `growth`, and not `leak`. */
	CAUSE_START_UP,
	CAUSE_BOUNDED,
	CAUSE_EMPTIED_PERIODICALLY,
	CAUSE_RECLAIMABLE,
	/*
	 * The remaining causes say why a framework's GPU cache is large, or a GPU allocation
	 * failed.
	 */
	CAUSE_STREAM_CACHES,
	CAUSE_GROWING_SIZES,
	CAUSE_SPLIT_SEGMENTS,
	CAUSE_DOES_NOT_FIT,
	CAUSE_OTHER_PROCESSES,
	CAUSE_KIND_COUNT,
};

#define MAX_TOP_ROWS 5

/* A line of Python. `file` is NULL if there is none. */
struct statement {
	const char *file, *function, *source;
	u32 line;
};

struct finding {
	enum finding_kind kind;
	enum layer layer;
	pid_t pid; /* 0 if it is not about a single process */
	s32 device;
	const char *cgroup;
	const struct stack *stack; /* or NULL */
	s64 bytes;
	double growth_bytes_per_s;
	double seconds_to_limit; /* oom_forecast only, else UNKNOWN */
	double elapsed_s;        /* when it was first seen, or when it happened */
	const char *message;     /* what is happening, in one sentence */
	const char *evidence;    /* the evidence for the message; or NULL */
	const char *advice;      /* the next step; or NULL */
	const char *holder;      /* the name of one of the snapshot's holders; or NULL */
	/* For oom_kill and gpu_oom: the stacks that held the most memory at that instant. */
	u32 top_row_count;
	struct row top_rows[MAX_TOP_ROWS];
	struct statement kept_at; /* copied from its holder */
	enum cause_kind cause;
	s64 bound_bytes; /* the size at which growth will stop; or UNKNOWN */
	bool ended;      /* the process has exited, and this is the finding as it was just before */
	/* Except for `host`, these strings are NULL unless its process belongs to a rank. */
	const char *host, *job;
	const char *ranks;        /* the affected ranks, as in model/ranks.h: "0-3,7" */
	const char *rank_summary; /* a sentence about those ranks, to follow `message`; or NULL */
	/* Another rank's finding already covers this growth. It is never recorded. */
	bool is_duplicate;
};

/* A plateau, a peak and a cache that does not grow only describe a job that is healthy. */
static inline bool finding_needs_action(const struct finding *finding)
{
	return finding->kind != FINDING_PLATEAU && finding->kind != FINDING_PEAK &&
	       (finding->kind != FINDING_GPU_CACHE || finding->growth_bytes_per_s > 0);
}

static inline bool finding_wants_holder(const struct finding *finding)
{
	if (finding->ended || finding->cause == CAUSE_START_UP ||
	    finding->cause == CAUSE_PROCESSES || finding->cause == CAUSE_TMPFS_FILES ||
	    finding->cause == CAUSE_KERNEL || finding->cause == CAUSE_RECLAIMABLE)
		return false;
	return finding->kind == FINDING_LEAK || finding->kind == FINDING_FRAGMENTATION ||
	       finding->kind == FINDING_GROWTH;
}

enum sighting_kind {
	SIGHTING_FORK,
	SIGHTING_TMPFS_WRITE,
	SIGHTING_KIND_COUNT,
};

/*
 * A source line that was seen to start processes, or to write to tmpfs, while the number of
 * processes or the size of tmpfs was growing.
 */
struct sighting {
	enum sighting_kind kind;
	pid_t pid;
	const struct stack *stack; /* or NULL */
	const char *folder;        /* of the files; or NULL */
	double per_s;              /* processes per second, or bytes per second */
};

/*
 * An OOM kill or a failed GPU allocation, before its message is written. Each size may be UNKNOWN.
 */
struct incident {
	struct finding finding;  /* without its message, evidence and advice */
	const char *comm, *name; /* the process's last known names; `name` may be NULL */
	s64 allocated_bytes, reserved_bytes; /* by PyTorch's own count */
	s64 tensor_bytes, driver_bytes;      /* since attach */
	s64 device_total_bytes, others_bytes;
	bool expandable_segments;
	bool was_on_standby;
	/* This tool's own memory under the limit that caused the kill, if it shares that limit. */
	s64 own_bytes;
	s64 retried_bytes; /* live tensors that an earlier failed attempt allocated */
};

/* How a variable keeps most of its bytes alive. */
enum route {
	ROUTE_DIRECT,
	ROUTE_VIEW, /* it holds views that are much smaller than the buffers they keep alive */
	ROUTE_GRAPH,
	ROUTE_EXCEPTION,
	ROUTE_COUNT,
};

/* A Python variable that grows together with the memory of a finding. */
struct holder {
	pid_t pid;
	const char *name, *type;
	const char *item_types; /* of its newest items: "Sequential", "int, str"; or NULL */
	s64 items, gained_items;
	s64 gained_bytes; /* what the finding grew by over the same time */
	double growth_items_per_s;
	double correlation; /* of its length with the finding's bytes, -1 to 1 */
	s64 max_items;      /* a maxlen or a maxsize; or UNKNOWN */
	bool is_user;       /* the reference path to it starts in the user's own code */
	/* The rest is from a census, and UNKNOWN or empty until there has been one. */
	s64 retained_bytes, retained_device_bytes;            /* what emptying it would free */
	double growth_bytes_per_s, device_growth_bytes_per_s; /* of the retained bytes */
	s64 bound_bytes;   /* its size once it has `max_items`, or its buffers are full */
	bool is_tentative; /* it is supported by no more than two censuses */
	/* Its GPU memory is CuPy's, which a watch sees as the driver's blocks. */
	bool is_in_gpu_layer;
	enum route route;
	struct statement kept_at, cleared_at;
	u64 address;         /* of a container whose length is tracked, else 0; never recorded */
	const char *library; /* the package whose own code fills it; or NULL */
	bool is_class_attribute; /* for a cache: it belongs to a method */
	bool keeps_ray_objects;  /* it gains ObjectRefs, whose objects are not in its sizes */
};

/*
 * Whether the only evidence for the holder is that one census found recent blocks in it. The next
 * census will either confirm that it grows or withdraw it.
 */
static inline bool holder_is_unconfirmed(const struct holder *holder)
{
	return holder->is_tentative &&
	       holder->growth_bytes_per_s + holder->device_growth_bytes_per_s == 0;
}

enum owner_kind {
	OWNER_VARIABLE,
	OWNER_GARBAGE,
	OWNER_NATIVE,
	OWNER_ALLOCATOR,
	OWNER_MAPPING,
	OWNER_INTERPRETER,
	OWNER_KIND_COUNT,
};

/* A census's bytes by what keeps them, whether or not their owners are large enough to be listed.
 */
enum census_part {
	PART_VARIABLES, /* includes the interpreter's own memory */
	PART_GARBAGE,
	PART_UNREFERENCED,
	PART_NATIVE,
	PART_FREE,
	PART_DEVICE_GARBAGE,
	PART_COUNT,
};

/*
 * One process's memory, divided among owners. The owners' and the unexplained bytes sum to the
 * total.
 */
struct census {
	pid_t pid;
	double elapsed_s; /* when it ended */
	s64 host_bytes, unexplained_bytes;
	s64 device_bytes, unexplained_device_bytes; /* of what its framework has reserved */
	s64 objects;
	bool partial;  /* it stopped at a limit */
	bool is_brief; /* it read only what the user's variables and the running frames lead to */
	/* The process was already large at attach, so a live report shows its owners. */
	bool is_large;
	double still_s;             /* how long all of its threads made no progress; 0 if any did */
	s64 part_bytes[PART_COUNT]; /* UNKNOWN in older recordings */
};

/* Separates the items of a list that is stored as one string. */
#define LIST_SEPARATOR "\n"

#define RAY_STORE_NAME "Ray's object store"

struct census_owner {
	pid_t pid;
	enum owner_kind kind;
	const char *name;
	const char *type; /* or NULL */
	s64 items;        /* or UNKNOWN */
	s64 host_bytes, device_bytes;
	s32 device;                                /* UNKNOWN for none, and for several */
	const char *contents;                      /* "100 tensors, uint8[31457280]"; or NULL */
	const char *shared_with;                   /* a list of other variables; or NULL */
	s64 retained_bytes, retained_device_bytes; /* what deleting it would free; or UNKNOWN */
	enum route route;
	bool is_user;
	enum tensor_role role; /* of most of its bytes on a GPU */
	bool estimated;        /* its size is extrapolated from a sample of its items */
	s64 error_bytes;       /* one standard error of its bytes; 0 if exact */
	const char *paths;     /* a list of the reference paths that keep it alive; or NULL */
	const char *release;   /* a list of Python statements that would free it; or NULL */
	/* For a C++ class or shared memory that grows from each census to the next; else 0. */
	double growth_bytes_per_s;
	s64 bound_bytes; /* the size of its mappings, if that stays the same */
};

/* A live block that the probes saw allocated. A census can find its owner by its address. */
struct probed_block {
	u64 address, time_ns;
	s64 size_bytes;
	s64 weight_bytes; /* the bytes that it represents, allowing for sampling */
	enum layer layer;
	bool on_device;
	bool windowed; /* it was live when a brief tracing period ended; a later free is not seen */
	const struct stack *stack;
};

/*
 * The part of one owner's memory that one source line allocated recently, matched by the addresses
 * of the blocks.
 */
struct owner_line {
	pid_t pid;
	const char *variable; /* a holder's or an owner's name; NULL for any other part */
	enum census_part part;
	enum layer layer;
	bool on_device;
	const struct stack *stack; /* of the line's largest block */
	s64 bytes;
};

/* A thread of a process in which no thread made progress. */
struct census_thread {
	pid_t pid, tid;
	const char *name;
	const char *waits_in; /* the kernel's function; or NULL */
	const char *inside;   /* the innermost Python function, if `at` is further out; or NULL */
	struct statement at;
};

struct accuracy {
	enum mode mode;      /* the coarsest of any process */
	double overhead_pct; /* the estimated slowdown of the most affected process */
	/* The estimated slowdown of the process that is most affected by the machine-wide hooks. */
	double neighbour_overhead_pct;
	double own_cpu_pct; /* this tool's recent CPU use, in percent of one core */
	u64 lost_events;
	u64 stacks, truncated_stacks; /* of all unwinds since attach */
};

struct snapshot {
	s64 unix_time_ms;
	double elapsed_s;
	const char *host;    /* NULL if it is not known, or there are several */
	u32 merged_count;    /* of recordings, if it is made of several; else 0 */
	u32 layers;          /* LAYER_BIT of each one that is on */
	bool by_container;   /* the target is a cgroup, a container or the machine */
	bool still_watching; /* no verdict yet: too little history, or memory has begun to rise */
	bool is_census;      /* it is from the census command, so nothing was watched */
	bool no_probes;      /* no probes were attached, so nothing has a stack */
	u32 verdict_notes;   /* this many of the first notes come from the diagnosis */
	u32 detail_notes;    /* this many of the last notes are left out of a short report */
	struct accuracy accuracy;
	struct account account;
	struct machine machine;
	GArray *rows;           /* struct row: all that hold bytes now or did at the peak */
	GArray *blocks;         /* struct block */
	GArray *processes;      /* struct process */
	GArray *cgroups;        /* struct cgroup */
	GArray *gpu_accounts;   /* struct gpu_account */
	GArray *gpus;           /* struct gpu */
	GArray *gpu_tenants;    /* struct gpu_tenant; by GPU, the largest first */
	GArray *gpu_segments;   /* struct gpu_segment; listed only if some output shows them */
	GArray *segment_blocks; /* struct segment_block, of `gpu_segments` */
	GArray *incidents;      /* struct incident, the latest first */
	GArray *findings;       /* struct finding, most important first */
	GArray *holders;        /* struct holder, likeliest first */
	GArray *censuses;       /* struct census, the largest first */
	GArray *owners;         /* struct census_owner; each process's largest first */
	GArray *owner_lines;    /* struct owner_line; each process's largest first */
	GArray *threads;        /* struct census_thread */
	GArray *sightings;      /* struct sighting */
	GArray *peaks;          /* struct peak */
	GArray *peak_parts;     /* struct peak_part; of each peak and kind, the largest first */
	GArray *remedies;       /* struct remedy; in a report, each peak's largest saving first */
	GArray *peak_moments;   /* struct peak_moment, in the order of the step */
	GArray *census_roles;   /* struct census_roles */
	GPtrArray *notes;       /* const char *: what this report cannot see, and why */

	/*
	 * The diagnosis sets the next four members for the code that gathers evidence. They are
	 * never recorded.
	 */
	/*
	 * struct finding: verdicts that wait for their cause, and growth that is too recent for a
	 * verdict. The latter has no message.
	 */
	GArray *early_growths;
	bool wants_sightings, wants_kernel_layer;
	double start_up_s; /* when a process was last seen importing or loading; or 0 */

	GStringChunk *strings;
	GPtrArray *held_stacks;
};

/* Reference counted. Once a snapshot is shared, nothing changes it. */
struct snapshot *snapshot_new(void);
struct snapshot *snapshot_ref(const struct snapshot *snapshot);
void snapshot_unref(struct snapshot *snapshot);

typedef struct snapshot Snapshot;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, snapshot_unref)

/* Protects the snapshot's current stacks from catalog_sweep() until the snapshot is freed. */
void snapshot_hold_stacks(struct snapshot *snapshot);
void finding_for_each_stack(const struct finding *finding, void (*visit)(const struct stack *));

/* Strings that live as long as the snapshot. NULL gives NULL. */
const char *snapshot_string(struct snapshot *snapshot, const char *text);
const char *snapshot_printf(struct snapshot *snapshot, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds a note, unless the same one is there. */
void snapshot_note(struct snapshot *snapshot, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Like snapshot_note(), for a note on how the tracking works, which changes no conclusion. */
void snapshot_detail_note(struct snapshot *snapshot, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds a note from the diagnosis, ahead of other notes. The snapshot must own `text`. */
void snapshot_add_verdict_note(struct snapshot *snapshot, const char *text);

/* These three functions append a copy of the item, with its strings copied into `snapshot`. */
struct finding *snapshot_add_finding(struct snapshot *snapshot, const struct finding *finding);
struct holder *snapshot_add_holder(struct snapshot *snapshot, const struct holder *holder);
void snapshot_add_owner_line(struct snapshot *snapshot, const struct owner_line *line);

/* These two functions return NULL if there is no match. */
struct holder *snapshot_holder(const struct snapshot *snapshot, pid_t pid, const char *name);
const struct process *snapshot_process(const struct snapshot *snapshot, pid_t pid);

/* The process's proportional share of resident memory, or its RSS while that is unknown. */
static inline s64 process_host_bytes(const struct process *process)
{
	return process->resident_bytes == UNKNOWN ? process->rss_bytes : process->resident_bytes;
}
const struct cgroup *snapshot_cgroup(const struct snapshot *snapshot, const char *path);

/* The names used in options and output, indexed by enum value. */
extern const char *const layer_names[LAYER_COUNT];
extern const char *const mode_names[MODE_COUNT];
extern const char *const memory_kind_names[MEMORY_KIND_COUNT];
extern const char *const finding_kind_names[FINDING_KIND_COUNT];
extern const char *const cause_names[CAUSE_KIND_COUNT];
extern const char *const sighting_kind_names[SIGHTING_KIND_COUNT];
extern const char *const owner_kind_names[OWNER_KIND_COUNT];
extern const char *const census_part_names[PART_COUNT];
extern const char *const route_names[ROUTE_COUNT];

/* The index of `name` in a table of `count` names, or -1. */
int name_index(const char *const *names, int count, const char *name);

/* The standard error of a sum of two estimates. hypot() would need glibc 2.35. */
static inline double error_of_sum(double first, double second)
{
	return __builtin_sqrt(first * first + second * second);
}
