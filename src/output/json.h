/* Writes JSON directly into a string, since a tree of objects is too slow for large reports. */
#pragma once

#include "model/field_tables.h"
#include "model/filter_and_sort.h"

/* Each function adds a comma before its output if needed. Pass a NULL key inside an array. */
void json_open(GString *out, const char *key, char bracket);
void json_text(GString *out, const char *key, const char *raw); /* NULL gives null */
void json_integer(GString *out, const char *key, s64 value);
void json_literal(GString *out, const char *key, const char *literal);
void json_time(GString *out, const char *key, s64 unix_time_ms);
/*
 * Writes "device". It also writes "ordinal" if the GPU is known only by the process's own CUDA
 * device number.
 */
void json_device(GString *out, s32 device);
void json_member(GString *out, const struct field *field, const void *item);
/* Writes the members of `item`, except for internal ones and stacks. */
void json_members(GString *out, const struct shape *shape, const void *item);
/* Like json_members(), but in braces, or null for a NULL `item`. */
void json_object_of(GString *out, const char *key, const struct shape *shape, const void *item);

/* Creates a cache of each frame's JSON text, since stacks share most of their frames. */
GHashTable *json_frame_cache_new(void);
/* A NULL frame gives null. */
void json_frame(GString *out, GHashTable *frame_cache, const char *key, const struct frame *frame);
/* Writes the members "truncated" and "frames". `stack` may be NULL. */
void json_stack(GString *out, GHashTable *frame_cache, const struct stack *stack);
