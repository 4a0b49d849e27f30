/* Compresses and checksums chunks, and reads them back. */
#include "record/chunks.h"

#define STEP_BYTES (64 * KIB)

/* Little-endian. */
struct chunk_head {
	u32 size_bytes, crc;
};

struct chunk_writer {
	z_stream stream;
};

struct chunk_reader {
	gzFile file;
	z_stream stream;
	GString *packed;
};

struct chunk_writer *chunk_writer_open(void)
{
	struct chunk_writer *writer = g_new0(struct chunk_writer, 1);

	if (deflateInit(&writer->stream, Z_DEFAULT_COMPRESSION) != Z_OK)
		g_error("out of memory");
	return writer;
}

void chunk_writer_close(struct chunk_writer *writer)
{
	deflateEnd(&writer->stream);
	g_free(writer);
}

/* Runs deflate() or inflate() over all of `in`, appending to `out`. */
static int pump(z_stream *stream, int (*run)(z_stream *, int), const GString *in, GString *out,
		size_t most_bytes)
{
	int status;

	stream->next_in = (u8 *)in->str;
	stream->avail_in = in->len;
	do {
		size_t start = out->len;

		g_string_set_size(out, start + STEP_BYTES);
		stream->next_out = (u8 *)out->str + start;
		stream->avail_out = STEP_BYTES;
		status = run(stream, Z_SYNC_FLUSH);
		g_string_truncate(out, out->len - stream->avail_out);
	} while (status == Z_OK && !stream->avail_out && out->len <= most_bytes);
	if ((status != Z_OK && status != Z_BUF_ERROR) || stream->avail_in || out->len > most_bytes)
		return -EBADMSG;
	return 0;
}

static u32 crc_of(const GString *data)
{
	return crc32_z(0, (const u8 *)data->str, data->len);
}

void chunk_write(struct chunk_writer *writer, const GString *payload, GString *out)
{
	g_autoptr(GString) packed = g_string_new(NULL);

	if (!writer->stream.total_out) {
		u32 version = GUINT32_TO_LE(RECORDING_VERSION);

		g_string_append(out, RECORDING_MAGIC);
		g_string_append_len(out, (const char *)&version, sizeof(version));
	}
	pump(&writer->stream, deflate, payload, packed, SIZE_MAX);

	struct chunk_head head = {GUINT32_TO_LE(packed->len), GUINT32_TO_LE(crc_of(packed))};

	g_string_append_len(out, (const char *)&head, sizeof(head));
	g_string_append_len(out, packed->str, (gssize)packed->len);
}

struct chunk_reader *chunk_reader_open(gzFile file)
{
	struct chunk_reader *reader = g_new0(struct chunk_reader, 1);

	reader->file = file;
	reader->packed = g_string_new(NULL);
	if (inflateInit(&reader->stream) != Z_OK)
		g_error("out of memory");
	return reader;
}

void chunk_reader_close(struct chunk_reader *reader)
{
	if (!reader)
		return;
	inflateEnd(&reader->stream);
	g_string_free(reader->packed, TRUE);
	g_free(reader);
}

int chunk_read(struct chunk_reader *reader, GString *payload)
{
	GString *packed = g_string_truncate(reader->packed, 0);
	struct chunk_head head;
	int count = gzread(reader->file, &head, sizeof(head));

	if (count != sizeof(head))
		return count == 0 ? -ENOENT : -ENODATA;

	u32 size_bytes = GUINT32_FROM_LE(head.size_bytes);

	if (!size_bytes || size_bytes > MOST_CHUNK_BYTES)
		return -EBADMSG;
	/* Read in steps, so that a false size in the header cannot cause a huge allocation. */
	while (packed->len < size_bytes) {
		size_t start = packed->len;
		int step = (int)MIN(size_bytes - start, STEP_BYTES);

		g_string_set_size(packed, start + step);
		if (gzread(reader->file, packed->str + start, step) != step)
			return -ENODATA;
	}
	if (crc_of(packed) != GUINT32_FROM_LE(head.crc))
		return -EBADMSG;
	return pump(&reader->stream, inflate, packed, g_string_truncate(payload, 0),
		    MOST_CHUNK_BYTES);
}
