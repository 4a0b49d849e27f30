/*
 * Keeps source readers open. A reader is a root folder together with the credentials to open files
 * in it. Native frames get their source text long after they are captured, and many users in many
 * containers may run the same binary. So a frame refers to its reader by a key, and the reader
 * stays open while any process that used it is still tracked.
 */
#pragma once

#include "target/root_filesystem.h"

/*
 * All open source readers: each is a root folder with the credentials to read source files in it.
 * The set must outlive every struct reader_hold.
 */
struct readers;

struct readers *readers_open(void);
void readers_close(struct readers *readers);
/*
 * Finds a root folder and its credentials by their root_key(). Returns NULL once no process keeps
 * them open.
 */
struct root *readers_find(const struct readers *readers, u64 key);

/*
 * Keeps open the last few root folders and credentials that one process's source files were read
 * with.
 */
struct reader_hold;

/* The new hold starts with the root folders and credentials of `parent`, which may be NULL. */
struct reader_hold *reader_hold_open(struct readers *readers, const struct reader_hold *parent);
void reader_hold_add(struct reader_hold *hold, struct root *root);
void reader_hold_close(struct reader_hold *hold);
