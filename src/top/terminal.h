/* The terminal while `top` has it. It is put back as it was however we end, a SIGKILL included. */
#pragma once

#include "base/base.h"

#define KEY_NONE (-1)
#define KEY_ESCAPE 27
/* The terminal has gone. */
#define KEY_HANGUP (-2)

struct terminal;

/* Call before any thread starts. Messages for stderr wait until it closes. Logs why it fails. */
int terminal_open(struct terminal **out);
void terminal_close(struct terminal *terminal);
/* Around a stop by Ctrl-Z. */
void terminal_leave(void);
void terminal_return(void);

/* Takes on a new size, and returns whether there was one. */
bool terminal_follow_size(void);
/* A character, one of ncurses's KEY_ codes, or one of those above. Never waits. */
int terminal_read_key(void);

u32 terminal_rows(void);
u32 terminal_columns(void);
/* One line of printable text with the styles of output/screen.h, cut to the width. */
void terminal_put(u32 row, const char *text, bool is_chosen);
void terminal_clear(void);
void terminal_show(void);
