/* The target's Python source text, from a file that its user can read or from a notebook cell. */
#pragma once

#include "census/target_process.h"

struct source_text {
	char *name;   /* the file's name, or a cell's such as "In[12]" */
	char **lines; /* ends with NULL; empty if there is no text */
};

struct source_text source_text_read(const struct census_subject *subject, const char *file);
void source_text_clear(struct source_text *text);
/* Returns one line as a report shows it, as a new string; or NULL. Lines are numbered from 1. */
char *source_text_line(const struct source_text *text, u32 line);

typedef struct source_text SourceText;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SourceText, source_text_clear)
