/*
 * Text for a terminal or a pipe, built a line at a time. On a terminal a line is coloured and
 * fitted to the width; in a pipe it is plain and as long as it likes.
 */
#pragma once

#include "model/view.h"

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
	GString *line; /* so far; whatever is appended directly must be printable */
	const struct view_options *options;
	u32 line_count;
};

struct screen screen_of(GString *out, const struct view_options *options);
void screen_clear(struct screen *screen);

/* Holds until the next style or the end of the line. */
void screen_style(struct screen *screen, enum style style);
/* By how grave it is. */
enum style screen_style_of(const struct finding *finding);
/* The arguments may come from a target. */
void screen_printf(struct screen *screen, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The same in one style, going back to plain. */
void screen_styled(struct screen *screen, enum style style, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
/* Adds spaces up to `column`. */
void screen_pad(struct screen *screen, u32 column);

/* Ends the line, cutting what does not fit. */
void screen_end(struct screen *screen);
/* Ends the line, carrying what does not fit over to lines that start at column `indent`. */
void screen_wrap(struct screen *screen, u32 indent);

/* The cells that printable text takes, styles aside. */
u32 screen_width(const char *text);
/* Cuts printable text to `columns` cells, with an ellipsis. */
void screen_cut(GString *text, u32 columns);
