/*
 * Builds text for a terminal or a pipe, one line at a time. On a terminal, lines are coloured and
 * fitted to the width. In a pipe, they are plain and of any length.
 */
#pragma once

#include "model/filter_and_sort.h"

enum style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_DIM,
	STYLE_ALARM,
	STYLE_CAUTION,
	STYLE_GOOD,
	STYLE_PLACE,
};

struct screen {
	GString *out;
	GString *line; /* the current line; text appended directly must be printable */
	const struct view_options *options;
	u32 line_count;
};

struct screen screen_of(GString *out, const struct view_options *options);
void screen_clear(struct screen *screen);

/* The style lasts until the next style or the end of the line. */
void screen_style(struct screen *screen, enum style style);
/* Returns the style for the finding's severity. */
enum style screen_style_of(const struct finding *finding);
/* Escapes unprintable characters, so the arguments may be untrusted text from a target. */
void screen_printf(struct screen *screen, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Like screen_printf(), but in the given style. The style is plain again afterwards. */
void screen_styled(struct screen *screen, enum style style, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
/* Adds spaces up to `column`. */
void screen_pad(struct screen *screen, u32 column);

/* Ends the line, cutting what does not fit. */
void screen_end(struct screen *screen);
/* Ends the line, carrying what does not fit over to lines that start at column `indent`. */
void screen_wrap(struct screen *screen, u32 indent);

/* Returns the width of printable text in terminal cells, not counting style escapes. */
u32 screen_width(const char *text);
/* Cuts printable text to `columns` cells, with an ellipsis. */
void screen_cut(GString *text, u32 columns);
