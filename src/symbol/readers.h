/*
 * A reader is a root folder together with the rights to files in it. Native frames get their source
 * text long after their capture, and a binary may be run by many users in many containers. So a
 * frame names its reader by a key, and the reader stays open while a process that used it is known.
 */
#pragma once

#include "target/root.h"

/* Every open reader. It must outlive the holds. */
struct readers;

struct readers *readers_open(void);
void readers_close(struct readers *readers);
/* By root_key(). NULL once nothing holds it. */
struct root *readers_find(const struct readers *readers, u64 key);

/* Keeps open the last few readers of one process. */
struct reader_hold;

/* Starts with those of `parent`, which may be NULL. */
struct reader_hold *reader_hold_open(struct readers *readers, const struct reader_hold *parent);
void reader_hold_add(struct reader_hold *hold, struct root *root);
void reader_hold_close(struct reader_hold *hold);
