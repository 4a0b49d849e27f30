/*
 * Captures the current stack. Each stack is sent through the ring once; later events carry only its
 * id.
 */
#pragma once

#include "bpf/native_unwind.h"
#include "bpf/python_unwind.h"

#define SENT_STACK_ENTRIES (1 << 18)
/*
 * A larger value would save calls, but the verifier checks each unrolled frame, which slows
 * loading.
 */
#define FRAMES_PER_TURN 8
#define LATER_TURNS (MAX_NATIVE_FRAMES / FRAMES_PER_TURN - 1)

LOOP_LIMIT(native_turns, LATER_TURNS);
LOOP_LIMIT(claiming_turns, 1024);

/* Where to start unwinding. */
struct origin {
	__u64 pc, sp, bp, bx;
	__u32 pid;
	__u8 flags; /* of the stack event */
};

struct scratch {
	__u64 busy;
	__u64 hash;
	struct native_cursor cursor;
	struct python_stack python;
	/* The record that is sent. The Python frames go right after the last native one. */
	struct stack_event event;
	struct native_frame frames[MAX_NATIVE_FRAMES];
	struct python_frame room[MAX_PYTHON_FRAMES];
};

/*
 * Buffers for unwinding. They are a pool and not per-CPU, since a uprobe's program can be
 * preempted.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct scratch);
} scratches SEC(".maps");

/*
 * The ids of the stacks that were sent. It is direct-mapped: a collision only means that a stack is
 * sent again.
 */
__u64 sent_stacks[SENT_STACK_ENTRIES] = {0};

static __always_inline struct scratch *scratch_at(__u32 index)
{
	return bpf_map_lookup_elem(&scratches, &index);
}

static __always_inline __u32 scratch_index(__u32 attempt)
{
	return (bpf_get_smp_processor_id() * 2 + attempt) % scratch_count;
}

static long try_claim(TURN_PARAMETERS, __u32 *claimed)
{
	__u32 index = scratch_index(TURN);
	struct scratch *scratch = scratch_at(index);

	if (!scratch || __sync_val_compare_and_swap(&scratch->busy, 0, 1))
		return 0;
	*claimed = index;
	return 1;
}

/* Takes a free unwind buffer from the pool. Returns NULL if all are in use. */
static __always_inline struct scratch *claim_scratch(void)
{
	struct scratch *scratch = scratch_at(scratch_index(0));

	if (scratch && !__sync_val_compare_and_swap(&scratch->busy, 0, 1))
		return scratch;
	__u32 claimed = scratch_count;

	run_loop(claiming_turns, scratch_count, try_claim, &claimed);
	return scratch_at(claimed);
}

struct walk {
	struct scratch *scratch;
};

/* Returns whether there is more to walk. */
GLOBAL_FUNCTION int walk_some_frames(struct scratch *scratch)
{
	for (int i = 0; i < FRAMES_PER_TURN && scratch; i++) {
		/*
		 * Without this barrier the compiler spills the fields' addresses to the BPF stack,
		 * which has no room on Linux 6.1.
		 */
		barrier_var(scratch);
		struct native_frame *frame =
			&scratch->frames[scratch->event.native_depth++ % MAX_NATIVE_FRAMES];
		enum step step = native_step(&scratch->cursor, frame);

		scratch->hash = abi_mix(scratch->hash, frame->pc);
		if (step == STEP_END)
			scratch->event.event.flags &= ~FLAG_TRUNCATED;
		if (step != STEP_MORE)
			return false;
	}
	return true;
}

static long walk_native(TURN_PARAMETERS, struct walk *walk)
{
	return !walk_some_frames(walk->scratch);
}

/* PyTorch names its autograd threads pt_autograd_N. */
#define AUTOGRAD_NAME_START 0x676f7475615f7470ULL /* "pt_autog" */

static __always_inline bool is_autograd_thread(void)
{
	__u64 name[2] = {0};

	bpf_get_current_comm(name, sizeof(name));
	return name[0] == AUTOGRAD_NAME_START;
}

static __always_inline void walk_python(struct process_state *state, struct scratch *scratch)
{
	struct thread_state *thread = state->python.runtime_address ? current_thread() : NULL;

	scratch->event.python_depth = 0;
	if (!thread)
		return;
	thread->python.runs_backward = is_autograd_thread();
	python_unwind(&state->python, &thread->python, thread_pointer(), &state->last_python_thread,
		      &scratch->python);
	scratch->event.python_depth = scratch->python.depth;
	if (scratch->python.truncated)
		scratch->event.event.flags |= FLAG_TRUNCATED;
	if (scratch->python.inferred)
		scratch->event.event.flags |= FLAG_INFERRED;
	scratch->hash = abi_mix(scratch->hash, scratch->python.hash + scratch->python.inferred);
}

/*
 * Records the thread's credentials. User space reads source files with them, possibly after the
 * process has exited.
 */
static __always_inline void note_rights(struct stack_event *event)
{
	const struct cred *cred = bpf_get_current_task_btf()->real_cred;

	event->fsuid = cred->fsuid.val;
	event->fsgid = cred->fsgid.val;
	bpf_core_read(&event->capabilities, sizeof(event->capabilities), &cred->cap_effective);
}

static __always_inline bool send_stack(struct scratch *scratch)
{
	__u64 natives = scratch->event.native_depth, pythons = scratch->event.python_depth;

	barrier_var(natives);
	barrier_var(pythons);
	if (natives > MAX_NATIVE_FRAMES || pythons > MAX_PYTHON_FRAMES)
		return false;
	__u64 python_bytes = pythons * sizeof(struct python_frame);

	bpf_probe_read_kernel(scratch->frames + natives, python_bytes, scratch->python.frames);
	note_rights(&scratch->event);
	/*
	 * A Python stack wakes user space at once, so that it reads the names before the code
	 * objects are freed.
	 */
	return send_bulk(&scratch->event,
			 sizeof(scratch->event) + natives * sizeof(struct native_frame) +
				 python_bytes,
			 pythons > 0);
}

/* Leaves the stack's id, or 0, in `stack_id`. */
GLOBAL_FUNCTION int capture_stack(struct process_state *state, const struct origin *origin,
				  __u64 *stack_id)
{
	if (!state || !origin || !stack_id)
		return 0;
	*stack_id = 0;
	struct walk walk = {claim_scratch()};
	struct scratch *scratch = walk.scratch;

	if (!scratch) {
		count_drop(DROP_SCRATCH);
		return 0;
	}
	scratch->cursor.pc = origin->pc;
	scratch->cursor.sp = origin->sp;
	scratch->cursor.bp = (struct lazy_register){origin->bp, 0};
	scratch->cursor.bx = (struct lazy_register){origin->bx, 0};
	scratch->cursor.image = state->image;
	scratch->cursor.slot = state->slot;
	scratch->cursor.excerpt_bytes = 0;
	scratch->cursor.is_sp_guessed = false;
	scratch->event.native_depth = 0;
	scratch->hash = abi_mix(state->image, origin->pid);
	scratch->event.event =
		(struct event){EVENT_STACK, FLAG_TRUNCATED | origin->flags, .pid = origin->pid};
	if (walk_some_frames(scratch))
		run_loop(native_turns, LATER_TURNS, walk_native, &walk);
	walk_python(state, scratch);

	__sync_fetch_and_add(&state->unwinds, 1);
	if (scratch->event.event.flags & FLAG_TRUNCATED)
		__sync_fetch_and_add(&state->truncated_unwinds, 1);

	__u64 id = abi_mix(scratch->hash, scratch->event.event.flags) | 1ULL << 63;
	__u64 *sent = &sent_stacks[id % SENT_STACK_ENTRIES];

	*stack_id = scratch->event.stack_id = id;
	if (*sent != id && send_stack(scratch))
		*sent = id;
	*(volatile __u64 *)&scratch->busy = 0;
	return 0;
}

/* The stack of the code that entered the kernel, by a fault or by a system call. */
static __always_inline void capture_user_stack(struct process_state *state, __u32 pid,
					       __u64 *stack_id)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
	bool faulted = SYSCALL_OF(regs) == -1;
	/* In a system call, ip is already past the instruction. */
	struct origin origin = {PC_OF(regs) - !faulted,    regs->sp, BP_OF(regs), BX_OF(regs), pid,
				faulted ? FLAG_FAULTED : 0};

	capture_stack(state, &origin, stack_id);
}
