/* The message and the evidence of each finding that comes from a cause. */
#include "diagnose/wording.h"

#include "base/text.h"
#include "diagnose/advice.h"
#include "diagnose/cause_evidence_text.h"
#include "diagnose/cause_words.h"
#include "diagnose/phrases.h"
#include "diagnose/ray_store.h"
#include "model/device.h"

static const char *memory_noun(const struct cause *cause)
{
	if (cause->why == CAUSE_KERNEL && cause->detail)
		return cause->detail;
	if (cause_words[cause->why].noun)
		return cause_words[cause->why].noun;
	if (cause_is_ray_store(cause))
		return RAY_STORE_NAME;
	switch (cause->layer) {
	case LAYER_TENSOR:
		return stack_is_in_framework(cause->stack, FRAMEWORK_ARROW) ? "Arrow buffers"
									    : "tensors";
	case LAYER_GPU:
		return "driver memory";
	case LAYER_PINNED:
		return "pinned host memory";
	case LAYER_HEAP:
		return "heap blocks";
	default:
		break;
	}
	switch (cause->memory) {
	case MEMORY_HEAP:
	case MEMORY_HEAP_FREED:
		return "heap memory";
	case MEMORY_PYTHON_ARENA:
		/* A free-threaded build, such as 3.14t, keeps objects of every size there. */
		return g_str_has_suffix(cause->subject->process.python ?: "", "t")
			       ? "Python objects"
			       : "small Python objects";
	case MEMORY_THREAD_STACK:
		return "thread stacks";
	case MEMORY_SHARED:
		return "shared memory";
	case MEMORY_OWN_MAPPING:
		return "mapped memory";
	default:
		return "memory";
	}
}

static void append_device(GString *out, const struct cause *cause)
{
	if (cause->on_device && cause->device != UNKNOWN)
		g_string_append_printf(out, " on %s", device_name(cause->device).text);
	else if (cause->on_device)
		g_string_append(out, " on a GPU");
}

static void append_origin(GString *out, const struct cause *cause)
{
	if (cause->is_unprobed || (!cause->stack && cause->holder)) {
		if (cause->holder && cause->holder->kept_at.file)
			append_statement(g_string_append(out, " kept at "),
					 &cause->holder->kept_at);
		return;
	}
	g_string_append(out, cause->spread ? " from many lines, the largest being " : " from ");
	append_line(out, cause->stack);
}

static bool is_still_sought(const struct cause *cause)
{
	return cause->bytes_per_s > 0 && cause->on_device && !cause->stack && !cause->is_unprobed &&
	       !cause->holder;
}

static s64 piling_block_bytes(const struct cause *cause)
{
	const struct device_state *device = subject_device(cause->subject, cause->device);

	return device && cause->on_device && cause->layer == LAYER_TENSOR
		       ? device->account.piling_block_bytes
		       : UNKNOWN;
}

/* Appends text such as "12.0 MiB of tensors on GPU 0 from train.py:7". */
static void append_holding(GString *out, const struct cause *cause)
{
	g_string_append_printf(out, "%s of %s", format_size(cause->bytes).text, memory_noun(cause));
	append_device(out, cause);
	if (cause->why == CAUSE_TMPFS_FILES && cause->detail)
		g_string_append_printf(out, " under %s", cause->detail);
	if (cause_is_unowned(cause) && !cause->stack)
		return;
	if (!is_still_sought(cause))
		append_origin(out, cause);
	else if (piling_block_bytes(cause) != UNKNOWN)
		g_string_append_printf(out, " in blocks of %s",
				       format_size(piling_block_bytes(cause)).text);
}

static double shown_rate(const struct cause *cause)
{
	return cause->bytes_per_s + cause->reserve_bytes_per_s;
}

static void write_message(GString *out, const struct groups *groups, const struct cause *cause)
{
	struct short_text size = format_size(cause->bytes);

	switch (cause->kind) {
	case FINDING_FRAGMENTATION:
		g_string_append_printf(out, "%s is freed but still resident%s", size.text,
				       cause->is_unprobed ? "" : ", left by blocks");
		if (!cause->is_unprobed)
			append_origin(out, cause);
		break;
	case FINDING_COPY_ON_WRITE:
		g_string_append_printf(out, "%s shared by a fork was copied on write", size.text);
		if (!cause->is_unprobed)
			append_line(g_string_append(out, " at "), cause->stack);
		break;
	case FINDING_GPU_CACHE:
		g_string_append_printf(out, "%s is reserved by the framework but unused",
				       size.text);
		append_device(out, cause);
		break;
	default:
		append_holding(out, cause);
	}
	if (cause->other_processes)
		g_string_append_printf(out,
				       cause->kind == FINDING_PEAK
					       ? " (in one of %u similar processes)"
					       : " in %u processes",
				       cause->other_processes + 1);
	if (shown_rate(cause) > 0)
		g_string_append_printf(out, ", growing by %s", format_rate(shown_rate(cause)).text);
	else if (cause->kind == FINDING_PLATEAU)
		g_string_append_printf(out, ", level for %s",
				       format_duration(groups->now_s - cause->since_s).text);
	else if (cause->kind == FINDING_PEAK)
		g_string_append(out, " came and went");
	if (cause->why == CAUSE_BOUNDED && cause->bound_bytes)
		g_string_append_printf(out, " up to about %s",
				       format_size(cause->bound_bytes).text);
	if (is_still_sought(cause))
		g_string_append(out, "; its line has not been found yet");
	g_string_append_c(out, '.');
}

static void describe_climb(GString *out, const struct cause *cause)
{
	const struct climb *climb = &cause->climb;

	/*
	 * These figures are for the whole total that grows, so all findings about that total share
	 * them.
	 */
	add_sentence(out, "%s rose by %s in %s%s.",
		     cause->on_device || cause->untouched || cause_is_unowned(cause)
			     ? "Not counting short peaks, usage"
			     : "Not counting short peaks, the process's memory",
		     format_size(climb->top_bytes - climb->base_bytes).text,
		     format_duration((climb->to_s - climb->from_s) * (SLICES - 1) / SLICES).text,
		     climb->noisy ? ", though short-lived allocations are larger than that rise"
				  : " and did not come back down");
}

/*
 * A report shows resident growth and the layers' sizes beside the finding, so explain it when they
 * are much smaller.
 */
static void reconcile(GString *out, const struct groups *groups, const struct cause *cause,
		      const struct account *account)
{
	const struct group *blocks = subject_total(groups, cause->subject, LAYER_HEAP, ROLE_LIVE);

	if (cause->layer == LAYER_PAGES && cause->memory == MEMORY_HEAP &&
	    groups->layers & LAYER_BIT(LAYER_HEAP) &&
	    (!blocks || blocks->bytes < cause->bytes / MAJORITY_PARTS))
		add_sentence(out, "This size is of resident pages. The heap layer shows less, %s.",
			     cause->subject->process.layers[LAYER_HEAP].mode == MODE_WINDOWED
				     ? "because it samples such a busy job only briefly"
				     : "because it counts only blocks that it saw allocated");
	else if (account->known && !cause->on_device && !cause->untouched &&
		 account->growth_bytes < cause->bytes / MAJORITY_PARTS)
		add_sentence(out, "Resident memory grew by less, because part of this is untouched "
				  "or replaced other memory.");
}

static void describe_leak(GString *out, const struct cause *cause)
{
	if (cause->hole_bytes_per_s > 0)
		add_sentence(out,
			     "About %s of this is freed memory that stays resident because live "
			     "blocks lie in between.",
			     format_size((double)cause->bytes * cause->hole_bytes_per_s /
					 cause->bytes_per_s)
				     .text);
	if (cause->untouched)
		add_sentence(out,
			     "Resident memory grew far less: most of this is untouched address "
			     "space, or reuses pages that were already resident.");
	else if (!cause->on_device && cause->layer != LAYER_PINNED && cause->stack)
		add_sentence(out, "The process's resident memory rose with it.");
	if (!is_still_sought(cause) && piling_block_bytes(cause) != UNKNOWN)
		add_sentence(out, "Blocks of %s pile up fastest.",
			     format_size(piling_block_bytes(cause)).text);
	if (cause->host_bytes_per_s > 0 && cause->on_device)
		add_sentence(out, "Host memory grows with it, by %s.",
			     format_rate(cause->host_bytes_per_s).text);
	if (cause->is_joined && cause->holder && !holder_is_unconfirmed(cause->holder))
		add_sentence(out,
			     "The blocks from this line were traced to `%s` by their addresses.",
			     cause->holder->name);
	else if (cause->from_windows)
		add_sentence(out, "The job allocates too often to count every block. In short "
				  "samples, this line left blocks unfreed at about that rate.");
	if (cause->first_touch)
		add_line_sentence(out,
				  "Fix the line above, which allocated the blocks; their pages "
				  "were first touched at",
				  cause->first_touch);
	else if (cause->preallocated && !cause->holder)
		add_sentence(out, "Nothing new is allocated: older blocks are being filled.");
	else if (cause->holder && cause->memory == MEMORY_OWN_MAPPING && cause->stack &&
		 !cause->bound_bytes && !cause->is_joined)
		add_sentence(out,
			     "This memory's allocator cannot be traced. The line shown only mapped "
			     "or first touched it, and may be unrelated, so trust the variable "
			     "more than the line.");
	else if (cause->is_first_touch && cause->stack)
		add_sentence(out, "This is the line that first touched the pages, estimated from "
				  "a sample.");
}

static void describe_fragmentation(GString *out, const struct cause *cause)
{
	s64 trimmable_bytes = cause->subject->process.trimmable_bytes;

	add_sentence(out, "The program freed these blocks; the allocator keeps their pages.");
	if (cause->owner)
		add_sentence(out, "A census found %s %s.",
			     format_size(cause->owner->host_bytes).text, cause->owner->name);
	else if (trimmable_bytes != UNKNOWN)
		add_sentence(out, "malloc_trim(0) would return %s.",
			     format_size(trimmable_bytes).text);
	if (cause->suspect && !same_line(cause->suspect, cause->stack))
		add_line_sentence(out, "The small live blocks between the freed ones come from",
				  cause->suspect);
}

static s64 recent_floor(const struct groups *groups, const struct cause *cause, enum role role)
{
	const struct group *total = subject_total(groups, cause->subject, LAYER_PAGES, role);

	return total && total->trend
		       ? history_floor_since(&total->trend->history, groups->now_s - SETTLED_S)
		       : 0;
}

static void describe_peak(GString *out, const struct groups *groups, const struct cause *cause)
{
	const struct process *process = &cause->subject->process;
	s64 live_bytes = recent_floor(groups, cause, ROLE_LIVE);
	s64 freed_bytes = recent_floor(groups, cause, ROLE_FREED);

	add_sentence(out, "The high-water mark came %s after attach.",
		     format_duration(cause->since_s).text);
	if (cause->on_device || !(groups->layers & LAYER_BIT(LAYER_PAGES)))
		return;
	add_sentence(out, "Between peaks, %s allocated since attach stays resident",
		     live_bytes + freed_bytes ? format_size(live_bytes + freed_bytes).text
					      : "nothing");
	if (freed_bytes >= LEAST_RISE_BYTES)
		g_string_append_printf(out, ", of which %s is freed and kept by %s for reuse",
				       format_size(freed_bytes).text,
				       process->allocator ?: "the allocator");
	g_string_append_c(out, '.');
	if (process->trimmable_bytes >= LEAST_RISE_BYTES)
		add_sentence(out, "malloc_trim(0) would now return %s.",
			     format_size(process->trimmable_bytes).text);
}

static void describe_gpu_cache(GString *out, const struct cause *cause)
{
	const struct device_state *device = subject_device(cause->subject, cause->device);
	const struct gpu_account *account = &device->account;

	add_sentence(out, "The framework has reserved %s for %s of live tensors.",
		     format_size(account->tensor_bytes + account->cached_bytes).text,
		     format_size(account->tensor_bytes).text);
	if (account->step_s != UNKNOWN && account->tensor_high_bytes > account->tensor_bytes)
		add_sentence(out, "They peak at no more than %s in each step.",
			     format_size(account->tensor_high_bytes).text);
	if (account->releasable_bytes != UNKNOWN && device->framework != FRAMEWORK_BFC)
		add_sentence(out, "%s lies in segments with no live tensor.",
			     format_size(account->releasable_bytes).text);
	if (cause->why == CAUSE_STREAM_CACHES)
		add_sentence(out,
			     "%" PRId64
			     " streams have cached blocks, which no other stream may use.",
			     account->stream_count);
	if (cause->reserve_bytes_per_s > 0 && device->framework == FRAMEWORK_PYTORCH &&
	    cause->why != CAUSE_SPLIT_SEGMENTS)
		add_sentence(out,
			     "PyTorch gives whole free segments back before it fails, but other "
			     "processes and libraries cannot make it do so.");
}

static void write_evidence(GString *out, const struct groups *groups, const struct cause *cause,
			   const struct account *account)
{
	if (cause->bytes_per_s > 0 && cause->kind != FINDING_COPY_ON_WRITE) {
		describe_reason(out, groups, cause);
		describe_climb(out, cause);
	}
	switch (cause->kind) {
	case FINDING_LEAK:
	case FINDING_GROWTH:
		if (cause_is_unowned(cause))
			break;
		describe_leak(out, cause);
		if (!cause->recalled_from_s)
			reconcile(out, groups, cause, account);
		break;
	case FINDING_FRAGMENTATION:
		describe_fragmentation(out, cause);
		break;
	case FINDING_COPY_ON_WRITE:
		add_sentence(
			out,
			"Nothing is allocated and no RSS grows, but each write to a shared page "
			"makes a private copy. At worst, each process ends up with a full copy.");
		break;
	case FINDING_PLATEAU:
		add_sentence(out, "It grew after attach, and has since stopped growing.");
		break;
	case FINDING_PEAK:
		describe_peak(out, groups, cause);
		break;
	default:
		describe_gpu_cache(out, cause);
	}
	if (cause->recalled_from_s)
		add_sentence(out,
			     "The line and the cause were found %s ago, before --standby took the "
			     "probes off. The size and the "
			     "rate are estimates from the process's total since then.",
			     format_duration(groups->now_s - cause->recalled_from_s).text);
	if (cause->stack && cause->stack->lead && cause->stack->lead->inferred)
		add_sentence(out, "The line is inferred: a worker thread allocated this while a "
				  "Python thread was at that line.");
}

/* Only a census can tell how much of CuPy's pool is free. */
static void describe_cupy_pools(GString *out, const struct cause *cause,
				const struct snapshot *snapshot)
{
	if (cause->holder || cause->layer != LAYER_GPU || !stack_fills_cupy_pool(cause->stack))
		return;
	array_for_each(const struct census_owner, owner, snapshot->owners)
		if (owner->pid == cause->pid && owner->kind == OWNER_ALLOCATOR &&
		    owner->device == cause->device && strstr(owner->name, "CuPy"))
			add_sentence(out, "The last census found %s %s.",
				     format_size(owner->device_bytes).text, owner->name);
}

struct finding finding_from_cause(const struct groups *groups, const struct cause *cause,
				  struct snapshot *snapshot)
{
	g_autoptr(GString) message = g_string_new(NULL);
	g_autoptr(GString) evidence = g_string_new(NULL);
	g_autoptr(GString) advice = g_string_new(NULL);

	write_message(message, groups, cause);
	write_evidence(evidence, groups, cause, &snapshot->account);
	describe_cupy_pools(evidence, cause, snapshot);
	write_advice(advice, cause);
	return (struct finding){
		.kind = cause->kind,
		.layer = cause->layer,
		.pid = cause->pid,
		.device = cause->device,
		.cgroup = snapshot_string(snapshot, cause->subject->process.cgroup),
		.stack = cause->stack,
		.bytes = cause->bytes,
		.growth_bytes_per_s = shown_rate(cause),
		.seconds_to_limit = UNKNOWN,
		.elapsed_s = cause->since_s,
		.message = snapshot_string(snapshot, message->str),
		.evidence = snapshot_string(snapshot, evidence->str),
		.advice = snapshot_string(snapshot, advice->str),
		.holder = cause->holder ? cause->holder->name : NULL,
		.kept_at = cause->holder ? cause->holder->kept_at : (struct statement){0},
		.cause = cause->kind == FINDING_FRAGMENTATION ? cause->why ?: CAUSE_ALLOCATOR
							      : cause->why,
		.bound_bytes = cause->bound_bytes ?: UNKNOWN,
	};
}
