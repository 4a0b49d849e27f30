/* Writes stacks in the text report. */
#include "output/display_names.h"
#include "output/text_sections.h"

#define MOST_LIBRARIES 3
#define MOST_CALLERS 12
#define FUNCTION_COLUMNS 60
/* If a stack has no user frames, this many are shown, outward from its main frame (`lead`). */
#define LIBRARY_FRAMES 6

void text_source(struct screen *screen, const struct frame *frame, u32 indent)
{
	if (!frame || !frame->source)
		return;
	screen_pad(screen, indent);
	screen_styled(screen, STYLE_DIM, "| ");
	screen_printf(screen, "%s", frame->source);
	screen_end(screen);
}

void text_quote(struct text_report *report, const struct frame *frame, u32 indent)
{
	if (frame && (report->options->lines || report->options->folds)) {
		if (g_ptr_array_find(report->quoted, frame->source, NULL))
			return;
		g_ptr_array_add(report->quoted, (void *)frame->source);
	}
	text_source(&report->screen, frame, indent);
}

static u32 lead_index(const struct stack *stack)
{
	u32 index = 0;

	while (index < stack->depth && stack->frames[index] != stack->lead)
		index++;
	return index;
}

static bool is_worth_showing(const struct stack *stack, u32 index, u32 lead)
{
	const struct frame *frame = stack->frames[index];

	if (frame->origin == ORIGIN_USER || index == lead)
		return true;
	if (frame->kind == FRAME_KERNEL)
		return frame->origin != ORIGIN_RUNTIME && index < LIBRARY_FRAMES;
	return stack->lead->origin != ORIGIN_USER && frame->origin == stack->lead->origin &&
	       frame->kind == stack->lead->kind && index > lead && index < lead + LIBRARY_FRAMES;
}

static void write_frame(struct screen *screen, const struct frame *frame, u32 indent)
{
	screen_pad(screen, indent);
	screen_style(screen, frame->origin == ORIGIN_USER ? STYLE_PLAIN : STYLE_DIM);
	describe_frame(screen->line, frame, screen->options);
	screen_wrap(screen, indent + 4);
}

/*
 * Appends the innermost named library function, which often distinguishes two rows that have the
 * same source line.
 */
static void describe_innermost(GString *out, const struct stack *stack, u32 to)
{
	for (u32 i = 0; i < to; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->origin != ORIGIN_LIBRARY || !frame->function)
			continue;

		g_autoptr(GString) name = g_string_new(NULL);

		describe_function(name, frame);
		if (screen_width(name->str) > FUNCTION_COLUMNS)
			continue;
		g_string_append_printf(out, ", the innermost being %s", name->str);
		return;
	}
}

/*
 * Summarizes frames [from, to) in one line. Writes nothing if they are only the interpreter's own
 * frames or a thread's start-up code.
 */
static void write_fold(struct screen *screen, const struct stack *stack, u32 from, u32 to,
		       u32 indent)
{
	g_autoptr(GPtrArray) libraries = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GString) name = g_string_new(NULL);

	for (u32 i = from; i < to && libraries->len <= MOST_LIBRARIES; i++) {
		enum frame_origin origin = stack->frames[i]->origin;

		describe_library(g_string_truncate(name, 0), stack->frames[i]);
		if ((origin == ORIGIN_LIBRARY || (origin == ORIGIN_RUNTIME && !from)) &&
		    !g_ptr_array_find_with_equal_func(libraries, name->str, g_str_equal, NULL))
			g_ptr_array_add(libraries, g_strdup(name->str));
	}
	if (!libraries->len)
		return;
	if (to - from == 1) {
		write_frame(screen, stack->frames[from], indent);
		return;
	}
	screen_pad(screen, indent);
	screen_style(screen, STYLE_DIM);
	screen_printf(screen, "... %u frames in ", to - from);
	for (u32 i = 0; i < MIN(libraries->len, MOST_LIBRARIES); i++)
		g_string_append_printf(screen->line, "%s%s", i ? ", " : "",
				       (char *)libraries->pdata[i]);
	screen_printf(screen, "%s", libraries->len > MOST_LIBRARIES ? " and others" : "");
	if (!from)
		describe_innermost(screen->line, stack, to);
	screen_end(screen);
}

u32 text_frames(struct screen *screen, const struct stack *stack, u32 indent)
{
	u32 lead = lead_index(stack), hidden_from = 0, marks = 0;

	for (u32 i = 0; i <= stack->depth; i++) {
		if (i < stack->depth && !screen->options->verbose &&
		    !is_worth_showing(stack, i, lead)) {
			marks |= MARK_FOLDED_FRAMES;
			continue;
		}
		write_fold(screen, stack, hidden_from, i, indent);
		hidden_from = i + 1;
		if (i < stack->depth) {
			write_frame(screen, stack->frames[i], indent);
			marks |= stack->frames[i]->inferred ? MARK_INFERRED : 0;
		}
	}
	if (stack->truncated && stack->depth) {
		screen_pad(screen, indent);
		screen_styled(screen, STYLE_DIM, "... truncated: its outer frames are unknown");
		screen_end(screen);
	}
	return marks;
}

void text_callers(struct screen *screen, const struct stack *stack, u32 indent)
{
	u32 lead = lead_index(stack), callers = 0;

	for (u32 i = lead + 1; i < stack->depth && callers < MOST_CALLERS; i++) {
		if (!is_worth_showing(stack, i, lead))
			continue;
		screen_pad(screen, indent);
		screen_style(screen, STYLE_DIM);
		screen_printf(screen, callers++ ? " < " : "from ");
		describe_frame(screen->line, stack->frames[i], screen->options);
	}
	if (callers)
		screen_end(screen);
}
