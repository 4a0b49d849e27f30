/* A sentence or two for each kind of cause. */
#include "diagnose/reasons.h"

#include "base/text.h"
#include "diagnose/holders.h"
#include "diagnose/phrases.h"

/* The stack that a report shows is folded, so the frame that tells is named here. */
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
		[ROUTE_EXCEPTION] = ", in the frames of exceptions",
	};
	const struct holder *holder = cause->holder;

	if (cause->is_correlated)
		add_sentence(out,
			     "The items of `%s` keep memory that the census cannot weigh, and its "
			     "length follows this growth: a correlation, not proof.",
			     holder->name);
	else
		add_sentence(out, "By the census, what `%s` keeps rises by %s%s.", holder->name,
			     format_rate(holder_rate(holder, cause)).text, ways[holder->route]);
	if (cause->bound_bytes && holder->max_items == UNKNOWN)
		add_sentence(
			out,
			"Its buffers do not grow: their pages arrive as they are first written.");
	else if (cause->bound_bytes)
		add_sentence(out, "It has %" PRId64 " of at most %" PRId64 " items.", holder->items,
			     holder->max_items);
	if (cause->bound_bytes && cause->why != CAUSE_BOUNDED)
		add_sentence(out, "That bound is more than the machine's memory.");
	if (cause->why != CAUSE_EMPTIED_PERIODICALLY && !cause->outlived_excuse)
		return;
	add_sentence(out, "The code at ");
	append_statement(out, &holder->cleared_at);
	g_string_append(out, cause->outlived_excuse
				     ? " could empty it, but it has grown for too long, or too "
				       "far, to count on that."
				     : " can empty it, though we have not seen that happen yet.");
}

static void describe_no_cause(GString *out, const struct process *process)
{
	if (process->fruitless_search_s > 0)
		add_sentence(out,
			     "No Python container%s kept growing in %s of looking, and no census "
			     "has shown what keeps this.",
			     process->saw_light_container ? " with large enough items" : "",
			     format_duration(process->fruitless_search_s).text);
}

static void describe_unowned(GString *out, const struct cause *cause)
{
	if (cause->why == CAUSE_PROCESSES)
		add_sentence(
			out,
			"It has %.0f children, and gains %.1f a minute. No one of them need grow.",
			history_latest(&cause->subject->brood.count), cause->evidence_per_s * 60);
	else if (cause->why == CAUSE_TMPFS_FILES)
		add_sentence(out,
			     "The cgroup's shared memory rises while no process maps it, so it is "
			     "in no process's account.%s",
			     cause->stack ? " This line writes to tmpfs at about that rate." : "");
	else if (cause->why == CAUSE_KERNEL)
		add_sentence(
			out,
			"The kernel charges it to the cgroup, and it is in no process's account.");
	else
		add_sentence(
			out,
			"These are dentries and inodes, which the kernel drops before it runs out. "
			"On cgroup v1 that is an estimate, from the machine's own caches.");
}

static void describe_part(GString *out, const char *what, const struct cause *cause)
{
	add_sentence(out, "From census to census, %s by %s.", what,
		     format_rate(cause->evidence_per_s).text);
}

void describe_reason(GString *out, const struct groups *groups, const struct cause *cause)
{
	if (cause_is_unowned(cause))
		describe_unowned(out, cause);
	if (cause->holder && cause->why != CAUSE_ALLOCATOR)
		describe_holder(out, cause);
	switch (cause->why) {
	case CAUSE_NONE:
		describe_no_cause(out, &cause->subject->process);
		break;
	case CAUSE_UNCOLLECTED_CYCLES:
		describe_part(out, "what only unreachable cycles hold rises", cause);
		break;
	case CAUSE_UNREFERENCED:
		describe_part(out, "memory that nothing reachable points to rises", cause);
		break;
	case CAUSE_NATIVE_OWNER:
		describe_part(out, "memory that only native structures point to rises", cause);
		break;
	case CAUSE_ALLOCATOR:
		if (cause->evidence_per_s > 0)
			describe_part(out, "live bytes are level while free ones rise", cause);
		break;
	case CAUSE_THREADS:
		if (cause->evidence_per_s > 0)
			add_sentence(out, "It has %u threads, and gains %.1f a minute.",
				     cause->subject->process.threads, cause->evidence_per_s * 60);
		break;
	case CAUSE_COMPILE_CACHE:
		add_sentence(out, "Most of it is allocated while code is traced or compiled.");
		add_telling_frame(out, cause->stack);
		break;
	case CAUSE_START_UP:
		add_sentence(out,
			     "The process is %s old, and was importing, loading or compiling "
			     "during this rise.",
			     format_duration(subject_age_s(cause->subject, groups->now_s)).text);
		add_telling_frame(out, cause->stack);
		break;
	default:
		break;
	}
}
