/* The outer layer of a recording: a header, then checksummed chunks of one zlib stream. */
#pragma once

#include <zlib.h>

#include "base/base.h"

#define RECORDING_MAGIC "memleak-gpu rec\n"
#define RECORDING_MAGIC_BYTES 16
#define RECORDING_HEADER_BYTES (RECORDING_MAGIC_BYTES + 4)
#define RECORDING_VERSION 2
#define MOST_CHUNK_BYTES (256 * MIB)

struct chunk_writer;

struct chunk_writer *chunk_writer_open(void);
void chunk_writer_close(struct chunk_writer *writer);
/* Appends one chunk to `out`, after the file's header if it is the first. */
void chunk_write(struct chunk_writer *writer, const GString *payload, GString *out);

struct chunk_reader;

/* `file` must be positioned just after the header. */
struct chunk_reader *chunk_reader_open(gzFile file);
void chunk_reader_close(struct chunk_reader *reader);
/* Fills `payload`. -ENOENT at the end, -ENODATA if the file is cut, -EBADMSG if it is damaged. */
int chunk_read(struct chunk_reader *reader, GString *payload);
