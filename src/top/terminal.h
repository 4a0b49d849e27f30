/* The terminal of `top`. Its state is restored however we exit, even on SIGKILL. */
#pragma once

#include "base/base.h"

#define KEY_NONE (-1)
#define KEY_ESCAPE 27
/* The terminal was closed. */
#define KEY_HANGUP (-2)

struct terminal;

/*
 * Call before any thread starts. Output to stderr is held back until terminal_close(). Logs why it
 * fails.
 */
int terminal_open(struct terminal **out);
void terminal_close(struct terminal *terminal);
/* Call these before and after being suspended by Ctrl-Z. */
void terminal_leave(void);
void terminal_return(void);

/* Adapts to the terminal's current size. Returns whether the size had changed. */
bool terminal_follow_size(void);
/* Returns a character, an ncurses KEY_ code, or a KEY_ code defined above. Never blocks. */
int terminal_read_key(void);

u32 terminal_rows(void);
u32 terminal_columns(void);
/* Draws one line of printable text, with the styles of output/text_line_writer.h, cut to the width.
 */
void terminal_put(u32 row, const char *text, bool is_chosen);
void terminal_clear(void);
void terminal_show(void);
