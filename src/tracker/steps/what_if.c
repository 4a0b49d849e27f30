/*
 * Estimates what a change to the job would save. Each change shrinks some tensors in the step log
 * or frees them sooner, and the highest remaining total is the new peak.
 */
#include "tracker/steps/what_if.h"

/* The number of pieces in which a loss is computed, for the estimate of its saving. */
#define LOSS_CHUNKS 8
/*
 * An autograd graph keeps more than 1 / GRAPH_PARTS of the tensors that a model allocates. A KV
 * cache keeps far fewer.
 */
#define GRAPH_PARTS 3
/* The allocator gives a tensor a block up to this much larger than it asked for. */
#define ROUNDING_BYTES (2 * MIB)

struct replay {
	const struct step_log *log;
	u32 moment;
	s64 *changes; /* by allocation number: the change in total bytes from there on */
	/* The tensor that shrinks most at the peak. Its stack shows which line to change. */
	const struct step_tensor *largest;
	s64 largest_bytes;
	u32 shortened_count; /* how many tensors the change affects */
};

static void take_out(struct replay *replay, u32 index, struct step_span span, s64 bytes)
{
	const struct step_tensor *tensor = step_tensor_at(replay->log, index);

	span.to = MIN(MIN(span.to, tensor->freed_at), replay->log->tensors->len);
	if (span.from >= span.to)
		return;
	replay->shortened_count++;
	replay->changes[span.from] -= bytes;
	replay->changes[span.to] += bytes;
	if (span.from <= replay->moment && replay->moment < span.to &&
	    bytes > replay->largest_bytes) {
		replay->largest = tensor;
		replay->largest_bytes = bytes;
	}
}

static void take_out_whole(struct replay *replay, u32 index, u32 from, u32 to)
{
	take_out(replay, index, (struct step_span){from, to},
		 step_tensor_at(replay->log, index)->size_bytes);
}

/*
 * The index just past the tensors allocated by one call of a repeated block, or else of a module.
 */
static u32 end_of_call(const struct step_log *log, u32 index)
{
	const struct step_tensor *first = step_tensor_at(log, index);

	while (index < log->tensors->len && step_tensor_at(log, index)->block == first->block &&
	       step_tensor_at(log, index)->call.phase == first->call.phase &&
	       (first->block || step_tensor_at(log, index)->module == first->module))
		index++;
	return index;
}

/*
 * Finds a call's output: the last of its tensors that outlives it. A library's workspace may be
 * allocated after the output.
 */
static u32 output_of(const struct step_log *log, u32 from, u32 to)
{
	u32 index = to - 1;

	while (index > from && step_tensor_at(log, index)->freed_at <= to)
		index--;
	return index;
}

/*
 * Simulates activation checkpointing: only each block's output is kept, and the rest is recomputed
 * when the backward pass reaches the block.
 */
static void checkpoint_blocks(struct replay *replay)
{
	const struct step_log *log = replay->log;

	array_for_each(const struct step_tensor, tensor, log->tensors)
		if (tensor->call.marks & IN_CHECKPOINT)
			return;
	for (u32 from = 0, to; from < log->tensors->len; from = to) {
		u32 needed_at = NEVER;

		to = end_of_call(log, from);
		if (!step_tensor_at(log, from)->block ||
		    step_tensor_at(log, from)->call.phase != STEP_FORWARD ||
		    (!step_log_has_backward(log) && replay->moment + 1 < log->tensors->len))
			continue;
		u32 output = output_of(log, from, to);

		for (u32 i = from; i < output; i++)
			if (step_tensor_at(log, i)->role == TENSORS_ACTIVATIONS)
				needed_at = MIN(needed_at, step_tensor_at(log, i)->freed_at - 1);
		for (u32 i = from; i < output; i++)
			if (step_tensor_at(log, i)->kept_at == NEVER)
				take_out_whole(replay, i, to, needed_at);
	}
}

/*
 * Simulates computing the loss in chunks. The logits, their copies and their gradients are
 * recognised by size: the same as the loss's largest tensor, or half of it.
 */
static void chunk_loss(struct replay *replay)
{
	const struct step_log *log = replay->log;
	const struct step_tensor *widest = NULL;

	/*
	 * Skip the backward pass: a log may start in one, and its tensors all have the line of
	 * backward().
	 */
	array_for_each(const struct step_tensor, tensor, log->tensors)
		if (tensor->call.marks & IN_LOSS && tensor->call.phase != STEP_BACKWARD &&
		    (!widest || tensor->size_bytes > widest->size_bytes + ROUNDING_BYTES))
			widest = tensor;
	if (!widest || widest->call.marks & IN_CHECKPOINT ||
	    widest->size_bytes < LOSS_CHUNKS * ROUNDING_BYTES)
		return;
	for (u32 i = 0; i < log->tensors->len; i++) {
		const struct step_tensor *tensor = step_tensor_at(log, i);

		if (tensor->role >= TENSORS_ACTIVATIONS && tensor->call.phase != STEP_OPTIMIZER &&
		    (ABS(tensor->size_bytes - widest->size_bytes) <= ROUNDING_BYTES ||
		     ABS(tensor->size_bytes - widest->size_bytes / 2) <= ROUNDING_BYTES))
			take_out(replay, i, (struct step_span){i, NEVER},
				 tensor->size_bytes - tensor->size_bytes / LOSS_CHUNKS);
	}
	replay->largest = widest;
}

static void fuse_optimizer(struct replay *replay)
{
	for (u32 i = 0; i < replay->log->tensors->len; i++) {
		const struct step_tensor *tensor = step_tensor_at(replay->log, i);

		if (tensor->role == TENSORS_TEMPORARIES && tensor->call.marks & IN_FOREACH)
			take_out_whole(replay, i, i, NEVER);
	}
}

/*
 * Simulates no_grad: a call's tensors are freed when it returns, and its output when the next call
 * returns.
 */
static void drop_graph(struct replay *replay)
{
	const struct step_log *log = replay->log;
	u32 made_count = 0;

	for (u32 from = 0, to; !step_log_has_backward(log) && from < log->tensors->len; from = to) {
		to = end_of_call(log, from);
		if (step_tensor_at(log, from)->call.phase != STEP_FORWARD ||
		    to == log->tensors->len)
			continue;
		u32 output = output_of(log, from, to);

		made_count += to - from;
		for (u32 i = from; i < output; i++)
			take_out_whole(replay, i, to, NEVER);
		if (step_tensor_at(log, to)->call.phase == STEP_FORWARD)
			take_out_whole(replay, output, end_of_call(log, to), NEVER);
	}
	if (replay->shortened_count <= made_count / GRAPH_PARTS)
		replay->largest = NULL;
}

static void release_last_step(struct replay *replay)
{
	for (u32 i = 0; i < replay->log->tensors->len; i++)
		take_out_whole(replay, i, step_tensor_at(replay->log, i)->kept_at, NEVER);
}

static s64 replayed_peak_bytes(const struct replay *replay, struct step_span span)
{
	s64 change_bytes = 0, peak_bytes = 0;

	for (u32 i = 0; i < span.to; i++) {
		change_bytes += replay->changes[i];
		if (i >= span.from)
			peak_bytes = MAX(peak_bytes, step_tensor_at(replay->log, i)->total_bytes +
							     change_bytes);
	}
	return peak_bytes;
}

/*
 * Names the repeated block that contains `module`. For "blocks.*.mlp.up" that is "blocks.*", and
 * `call_depth` is 3: the block is the third module call from the innermost.
 */
static void name_block(struct remedy *remedy, const char *module, struct snapshot *out)
{
	const char *index = module ? strchr(module, '*') : NULL;

	if (!index)
		return;
	remedy->owner = snapshot_printf(out, "%.*s", (int)(index - module + 1), module);
	remedy->call_depth = 1;
	for (; *index; index++)
		remedy->call_depth += *index == '.';
}

void step_replay_remedies(const struct step_log *log, struct step_span span, u32 moment,
			  struct snapshot *out)
{
	static void (*const changes[REMEDY_KIND_COUNT])(struct replay *) = {
		[REMEDY_CHECKPOINTING] = checkpoint_blocks, [REMEDY_CHUNKED_LOSS] = chunk_loss,
		[REMEDY_FUSED_OPTIMIZER] = fuse_optimizer,  [REMEDY_NO_GRAD] = drop_graph,
		[REMEDY_RELEASE] = release_last_step,
	};

	for (enum remedy_kind kind = 0; kind < REMEDY_KIND_COUNT; kind++) {
		g_autofree s64 *by_moment = g_new0(s64, log->tensors->len + 1);
		struct replay replay = {log, moment, by_moment, NULL, 0, 0};

		if (changes[kind])
			changes[kind](&replay);
		if (!replay.largest)
			continue;
		struct remedy remedy = {
			.name = kind,
			.saves_bytes = step_tensor_at(log, moment)->total_bytes -
				       replayed_peak_bytes(&replay, span),
			.stack = replay.largest->stack,
		};

		if (kind == REMEDY_CHECKPOINTING)
			name_block(&remedy, replay.largest->module, out);
		g_array_append_val(out->remedies, remedy);
	}
}
