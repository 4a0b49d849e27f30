/* Reads a recording or saved JSON: detects the file type, lists its reports, and seeks to one. */
#include "record/recording.h"

#include "base/log.h"
#include "record/chunks.h"
#include "record/file_format_interface.h"
#include "record/input.h"

#define MOST_REPORTS (1 << 24)
#define SNIFF_BYTES 512

struct recording {
	const char *path;
	struct source_options options;
	const struct source_kind *kind;
	void *source;
	u32 stepped; /* how many reports of the file have been read or skipped */
	u32 skipped; /* pieces of text between reports that were not reports */
	GArray *stamps;
	const char *trouble;
};

static int refuse_foreign(const struct recording *recording)
{
	return log_error(-EINVAL,
			 "%s is neither a memleak-gpu recording nor saved --json output; "
			 "make one with --record FILE",
			 recording->path);
}

static int choose_kind(struct recording *recording)
{
	char start[SNIFF_BYTES];
	int count = gzread(recording->options.file, start, sizeof(start));
	u32 version;

	if (count <= 0)
		return log_error(-ENODATA, "%s is empty, so it has no report to show",
				 recording->path);
	if (memcmp(start, RECORDING_MAGIC, MIN(count, RECORDING_MAGIC_BYTES)) != 0) {
		recording->kind = &saved_json_source;
		return memchr(start, 0, count) ? refuse_foreign(recording) : 0;
	}
	recording->kind = &recorded_source;
	if (count < RECORDING_HEADER_BYTES)
		return 0;
	memcpy(&version, start + RECORDING_MAGIC_BYTES, sizeof(version));
	version = recording->options.version = GUINT32_FROM_LE(version);
	if (version > RECORDING_VERSION)
		return log_error(
			-EPROTONOSUPPORT,
			"%s is a recording of format version %u, and this memleak-gpu reads up "
			"to version %d; use a newer one",
			recording->path, version, RECORDING_VERSION);
	return version ? 0 : refuse_foreign(recording);
}

static void start_over(struct recording *recording)
{
	char header[RECORDING_HEADER_BYTES];

	if (recording->source)
		recording->kind->close(recording->source);
	gzrewind(recording->options.file);
	if (recording->kind == &recorded_source)
		gzread(recording->options.file, header, sizeof(header));
	recording->source = recording->kind->open(&recording->options);
	recording->stepped = 0;
}

static int step(struct recording *recording, struct stamp *stamp)
{
	int error;

	while ((error = recording->kind->next(recording->source, stamp)) == -EAGAIN)
		recording->skipped++;
	recording->stepped += !error;
	return error;
}

/*
 * Warns or fails if the file ended badly. `end` is the error that stopped the reading of reports.
 */
static int judge_end(struct recording *recording, int end)
{
	u32 count = recording->stamps->len;
	const char *trouble = end == -EBADMSG           ? "is damaged"
			      : end == -E2BIG           ? "is beyond this reader's limits"
			      : end == -EPROTONOSUPPORT ? "needs a newer version of memleak-gpu"
							: "is cut short";

	if (!count && end == -ENOENT && recording_is_json(recording))
		return refuse_foreign(recording);
	if (!count && end == -EPROTONOSUPPORT)
		return log_error(end, "%s %s: it uses a newer report schema", recording->path,
				 trouble);
	if (!count)
		return log_error(-EBADMSG,
				 "%s %s before the end of its first report, so there is "
				 "nothing to show",
				 recording->path, trouble);
	recording->trouble = end == -ENOENT ? NULL : trouble;
	if (end != -ENOENT)
		log_warning("%s %s after report %u; showing it up to there", recording->path,
			    trouble, count);
	if (recording->skipped)
		log_warning("%s: skipped %u piece%s of text that %s no whole report",
			    recording->path, recording->skipped, recording->skipped == 1 ? "" : "s",
			    recording->skipped == 1 ? "is" : "are");
	return 0;
}

int recording_open(const char *path, struct catalog *catalog, struct recording **out)
{
	g_autoptr(Recording) recording = g_new0(struct recording, 1);
	struct stamp stamp;

	*recording = (struct recording){path, .options.catalog = catalog,
					.stamps = array_new(struct stamp)};

	int error = input_open(path, &recording->options.file) ?: choose_kind(recording);

	if (error)
		return error;
	start_over(recording);
	while (!(error = recording->stepped < MOST_REPORTS ? step(recording, &stamp) : -E2BIG))
		g_array_append_val(recording->stamps, stamp);
	error = judge_end(recording, error);
	if (error)
		return error;
	start_over(recording);
	*out = g_steal_pointer(&recording);
	return 0;
}

void recording_close(struct recording *recording)
{
	if (!recording)
		return;
	if (recording->source)
		recording->kind->close(recording->source);
	if (recording->options.file)
		gzclose(recording->options.file);
	g_array_unref(recording->stamps);
	g_free(recording);
}

const GArray *recording_stamps(const struct recording *recording)
{
	return recording->stamps;
}

const char *recording_trouble(const struct recording *recording)
{
	return recording->trouble;
}

bool recording_is_json(const struct recording *recording)
{
	return recording->kind == &saved_json_source;
}

bool recording_has_samples(const struct recording *recording)
{
	return recording->options.version > 1;
}

void recording_follow_samples(struct recording *recording, struct sample_sink samples)
{
	recording->options.samples = samples;
	start_over(recording);
}

static struct snapshot *read_report(struct recording *recording, u32 index, bool is_outline)
{
	struct stamp stamp;
	int error = 0;

	if (recording->stepped > index + 1)
		start_over(recording);
	while (!error && recording->stepped <= index)
		error = step(recording, &stamp);

	struct snapshot *snapshot =
		error ? NULL : recording->kind->snapshot(recording->source, is_outline);

	if (!snapshot)
		log_warning("%s: report %u is damaged, and is left out", recording->path,
			    index + 1);
	return snapshot;
}

struct snapshot *recording_read(struct recording *recording, u32 index)
{
	return read_report(recording, index, false);
}

struct snapshot *recording_read_outline(struct recording *recording, u32 index)
{
	return read_report(recording, index, true);
}
