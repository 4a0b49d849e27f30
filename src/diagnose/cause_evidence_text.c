/* Writes one or two sentences of evidence for each kind of cause. */
#include "diagnose/cause_evidence_text.h"

#include "base/text.h"
#include "diagnose/cause_words.h"
#include "diagnose/holder_lookup.h"
#include "diagnose/kernel_growth.h"
#include "diagnose/library_buffers.h"
#include "diagnose/phrases.h"
#include "diagnose/ray_store.h"

/*
 * A report collapses the stack, so this names the frame that shows importing, loading or compiling.
 */
static void add_telling_frame(GString *out, const struct stack *stack)
{
	const struct frame *frame = NULL;

	if (stack_phase(stack, &frame) == PHASE_NONE || !frame->function)
		return;
	g_autofree char *file = g_path_get_basename(frame->file ?: frame->module ?: "?");

	add_sentence(out, "Its stack passes through %.80s (%s).", frame->function, file);
}

static void describe_holder(GString *out, const struct cause *cause)
{
	static const char *const ways[ROUTE_COUNT] = {
		[ROUTE_DIRECT] = "",
		[ROUTE_VIEW] = ", as small views of much larger buffers",
		[ROUTE_GRAPH] = ", in the autograd graph of its tensors",
		[ROUTE_EXCEPTION] = ", in the tracebacks of exceptions",
	};
	const struct holder *holder = cause->holder;

	if (cause->is_correlated)
		add_sentence(out,
			     "The items of `%s` hold memory that the census cannot measure, but "
			     "its length tracks this growth: a correlation, not proof.",
			     holder->name);
	else if (holder_is_unconfirmed(holder))
		add_sentence(out, "The census found this line's recent allocations held by `%s`%s.",
			     holder->name, ways[holder->route]);
	else
		add_sentence(out, "The memory that `%s` holds grows by %s%s.", holder->name,
			     format_rate(holder_rate(holder, cause->on_device)).text,
			     ways[holder->route]);
	if (cause->other_holder)
		add_sentence(out, "The same statement fills `%s`%s.", cause->other_holder->name,
			     cause->other_holders > 1 ? " and others" : "");
	if (cause->bound_bytes && holder->max_items == UNKNOWN)
		add_sentence(
			out,
			"Its buffers or caches have a fixed size, and are still being filled.");
	else if (cause->bound_bytes)
		add_sentence(out, "It has %" PRId64 " of at most %" PRId64 " items.", holder->items,
			     holder->max_items);
	if (cause->bound_bytes && cause->why != CAUSE_BOUNDED)
		add_sentence(out, "The job will run out of memory before it reaches that size.");
	if (cause->why != CAUSE_EMPTIED_PERIODICALLY && !cause->outlived_bound)
		return;
	add_sentence(out, "The code at ");
	append_statement(out, &holder->cleared_at);
	g_string_append(
		out,
		cause->outlived_bound
			? " could empty it, but it has grown too long or too large to rely on that."
			: " can empty it, but that has not been seen yet.");
}

static void describe_ray_references(GString *out, const struct cause *cause)
{
	const struct process *writer = &cause->subject->process;

	add_sentence(out,
		     "`%s` gains ObjectRefs while the store grows. The sizes of their objects "
		     "cannot be read, so this is a correlation, not proof.",
		     cause->holder->name);
	if (cause->other_holder)
		add_sentence(out, "`%s` in pid %d gains them too%s.", cause->other_holder->name,
			     cause->other_holder->pid,
			     cause->other_holders > 1 ? ", as do others" : "");
	if (writer->pid != cause->pid)
		add_sentence(out,
			     "The objects are written by %s (pid %d), whose memory they count as.",
			     process_name(writer), writer->pid);
}

static void describe_no_cause(GString *out, const struct cause *cause)
{
	const struct process *process = &cause->subject->process;

	if (cause->kind == FINDING_GROWTH)
		add_sentence(out,
			     "This may be a small cache that is filling. It will count as a leak "
			     "once a census finds its cause, or it reaches %s.",
			     format_size(LEAST_PLATEAU_BYTES).text);
	if (process->fruitless_search_s > 0)
		add_sentence(out,
			     "No Python container%s kept growing during a search of %s, and no "
			     "census has found what holds this memory.",
			     process->saw_light_container ? " with large enough items" : "",
			     format_duration(process->fruitless_search_s).text);
}

/* Adds the sentences that contain numbers, which the cause_words table cannot hold. */
static void add_figures(GString *out, const struct groups *groups, const struct cause *cause)
{
	if (!cause->why && !cause->owner)
		describe_no_cause(out, cause);
	else if (cause->why == CAUSE_PROCESSES)
		add_sentence(out,
			     "The process has %.0f children, and gains %.1f a minute. They add up "
			     "even if none of them grows.",
			     history_latest(&cause->subject->sibling_group.count.history),
			     cause->evidence_per_s * 60);
	else if (cause->why == CAUSE_THREADS && cause->evidence_per_s > 0)
		add_sentence(out, "The process has %u threads, and gains %.1f a minute.",
			     cause->subject->process.threads, cause->evidence_per_s * 60);
	else if (cause->why == CAUSE_KERNEL)
		kernel_growth_describe(out, cause);
	else if (cause->why == CAUSE_START_UP)
		add_sentence(out,
			     "The process is %s old, and was importing, loading or compiling "
			     "during this growth.",
			     format_duration(subject_age_s(cause->subject, groups->now_s)).text);
}

void describe_reason(GString *out, const struct groups *groups, const struct cause *cause)
{
	const struct cause_words *words = &cause_words[cause->why];

	if (cause->holder && cause_is_ray_store(cause))
		describe_ray_references(out, cause);
	else if (cause->holder && cause->why != CAUSE_ALLOCATOR)
		describe_holder(out, cause);
	if (cause->buffer)
		add_sentence(out, "%s", cause->buffer->evidence);
	else if (words->reason)
		add_sentence(out, "%s", words->reason);
	if (words->census_change && cause->evidence_per_s > 0)
		add_sentence(out, "Between censuses, %s by %s.", words->census_change,
			     format_rate(cause->evidence_per_s).text);
	else if (words->census_owner && cause->is_joined)
		add_sentence(out, "The census found this line's recent allocations %s.",
			     words->census_owner);
	if (cause->owner && cause->owner->kind == OWNER_NATIVE)
		add_sentence(out, "The memory held by objects of the C++ class %s grows by %s.",
			     cause->owner->name,
			     format_rate(cause->owner->growth_bytes_per_s).text);
	else if (cause->owner && cause->owner->kind == OWNER_MAPPING)
		add_sentence(out, "The growth is in %s, which is mapped at a fixed size of %s.",
			     cause->owner->name, format_size(cause->owner->bound_bytes).text);
	add_figures(out, groups, cause);
	if (cause->why == CAUSE_TMPFS_FILES && cause->stack)
		add_sentence(out, "This line writes to tmpfs at about that rate.");
	if (cause->why == CAUSE_COMPILE_CACHE || cause->why == CAUSE_START_UP)
		add_telling_frame(out, cause->stack);
}
