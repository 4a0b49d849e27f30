/*
 * The *peak* of a process on a GPU or the host: the most that its tensors held in recent steps, or
 * what they held when an allocation failed. The structs peak_part, remedy and peak_moment refer to
 * their peak by its index in `snapshot.peaks`.
 */
#pragma once

#include "model/stack.h"

enum tensor_role {
	TENSORS_OTHER, /* held only by some other variable, or of unknown role */
	TENSORS_PARAMETERS,
	TENSORS_GRADIENTS,
	TENSORS_OPTIMIZER,
	TENSORS_ACTIVATIONS,
	TENSORS_TEMPORARIES,
	TENSORS_KV_CACHE,
	TENSOR_ROLE_COUNT,
};

/*
 * The tracker fills in what the allocator's counters and a traced step show. The diagnosis adds
 * what a census knows about older tensors, and the members from `room_bytes` on.
 */
struct peak {
	pid_t pid;
	s32 device;
	/* A host peak is an estimate, and omits older tensors until there is a census. */
	bool on_host;
	bool is_failure;
	bool is_traced; /* the tensors of a whole step, or those before the failure, were seen */
	bool uses_autocast; /* autocast was seen in the traced step */
	double elapsed_s;   /* when the traced step ended; or UNKNOWN */
	s64 bytes;
	s64 role_bytes[TENSOR_ROLE_COUNT]; /* they sum to `bytes` */
	s64 older_bytes;                   /* the part of TENSORS_OTHER not allocated by a step */
	s64 missed_bytes; /* the part of TENSORS_OTHER that the counters show but tracing missed */
	s64 made_gradient_bytes; /* the largest total of gradients allocated in the traced steps */
	/* Each of these may be UNKNOWN. */
	s64 floor_bytes, reserved_bytes;
	/* The framework's own peak counter, which covers all time unless the program reset it. */
	s64 most_ever_bytes;
	s64 capacity_bytes; /* of the whole device */
	s64 usable_bytes; /* the capacity, less what contexts, libraries and other processes use */
	s64 room_bytes;
	s64 unknown_bytes;  /* the part of TENSORS_OTHER whose role is not known */
	double batch_times; /* how many times the current batch would fit; a low estimate */
};

enum peak_part_kind {
	PEAK_MODULE,
	PEAK_TENSORS, /* of one module and role, from one stack */
	PEAK_PART_KIND_COUNT,
};

struct peak_part {
	u32 peak;
	enum peak_part_kind kind;
	const char *name; /* of the module, with * for each index; or NULL */
	s64 bytes, count;
	/* The members below are set only for PEAK_TENSORS. */
	enum tensor_role role;
	const char *operation; /* the node of the autograd graph that made them; or NULL */
	const struct stack *stack;
};

enum remedy_kind {
	REMEDY_BATCH,
	REMEDY_CHECKPOINTING,
	REMEDY_BF16,
	REMEDY_CHUNKED_LOSS,
	REMEDY_FUSED_OPTIMIZER,
	REMEDY_OPTIMIZER_STATE,
	REMEDY_NO_GRAD,
	REMEDY_RELEASE,
	REMEDY_EXPANDABLE_SEGMENTS,
	REMEDY_KIND_COUNT,
};

struct remedy {
	u32 peak;
	enum remedy_kind name;
	const char *owner;         /* the variable or the module that it is about; or NULL */
	s64 saves_bytes;           /* an estimate */
	const struct stack *stack; /* of the line to change; or NULL */
	const char *text;          /* NULL until the diagnosis has written it */
	/*
	 * Which of the nested module calls in `stack` to change: 1 is the innermost, 2 its caller,
	 * and so on. The special value 0 selects the outermost call, that of the whole model.
	 */
	u32 call_depth;
};

/*
 * Tensor bytes at the highest point of one slice of the traced step. The step is cut into slices
 * with equally many allocations.
 */
struct peak_moment {
	u32 peak;
	s64 role_bytes[TENSOR_ROLE_COUNT];
	s64 batch_bytes; /* the part of `role_bytes` that grows with the batch size */
};

/*
 * The tensor bytes by role that a census found on one GPU or on the host. Here, activations are the
 * tensors that an autograd graph keeps.
 */
struct census_roles {
	pid_t pid;
	s32 device;
	s64 role_bytes[TENSOR_ROLE_COUNT];
	s64 float32_bytes; /* of the parameters */
	bool on_host;
};

struct snapshot;
struct finding;

/*
 * Appends copies of all peaks of `from`, with their peak_part, remedy and peak_moment items.
 * Returns the index of the first copy.
 */
u32 peaks_copy(const struct snapshot *from, struct snapshot *to);
void peaks_drop(struct snapshot *snapshot);
/* Finds a peak on a GPU, never the host's. NULL if there is none. */
const struct peak *peaks_find(const struct snapshot *snapshot, pid_t pid, s32 device,
			      bool is_failure);
/* The peak that a gpu_oom or near_limit finding is about; else NULL. */
const struct peak *peak_of_finding(const struct snapshot *snapshot, const struct finding *finding);
u32 peak_index(const struct snapshot *snapshot, const struct peak *peak);
s64 roles_sum(const s64 role_bytes[TENSOR_ROLE_COUNT]);
/*
 * Returns the innermost frame in the model's code: Python code of the user or of any library except
 * PyTorch. Returns the stack's lead frame if there is none, and NULL if `stack` is NULL.
 */
const struct frame *model_line(const struct stack *stack);
/* The source line that the remedy would change; or NULL. */
const struct frame *remedy_line(const struct remedy *remedy);

extern const char *const tensor_role_names[TENSOR_ROLE_COUNT];
extern const char *const peak_part_kind_names[PEAK_PART_KIND_COUNT];
extern const char *const remedy_names[REMEDY_KIND_COUNT];
