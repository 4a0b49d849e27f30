/* Parses the text of files in /proc. It reads none itself. */
#include <signal.h>
#include <sys/sysmacros.h>

#include "target/proc.h"
#include "target/read_text_file.h"

#define PF_EXITING 0x00000004
#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000

/* Columns of /proc/PID/stat, numbered as in proc(5). */
enum stat_column {
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_THREADS = 20,
	STAT_START_TIME = 22,
	STAT_START_STACK = 28,
};

static s64 number_of(const char *text, const char *key)
{
	return textfile_number(textfile_field(text, key), 0);
}

static s64 bytes_of(const char *text, const char *key, s64 fallback)
{
	s64 kib = textfile_number(textfile_field(text, key), UNKNOWN);

	return kib == UNKNOWN ? fallback : MIN(kib, TEXTFILE_MAX_NUMBER / KIB) * KIB;
}

/* The kernel escapes newlines and backslashes in a name, and nothing else. */
static void copy_name(const char *from, char *to, size_t size)
{
	for (size_t used = 0; *from && *from != '\n' && used + 1 < size; from++) {
		bool escaped = from[0] == '\\' && (from[1] == 'n' || from[1] == '\\');

		from += escaped;
		to[used++] = escaped && *from == 'n' ? '\n' : *from;
	}
}

int proc_parse_status(const char *text, struct proc_status *out)
{
	const char *state = textfile_field(text, "State:");
	const char *pending = textfile_field(text, "ShdPnd:") ?: "";

	if (!state || !g_str_has_prefix(text, "Name:\t"))
		return -EINVAL;
	*out = (struct proc_status){
		.state = *state,
		.tgid = number_of(text, "Tgid:"),
		.parent_pid = number_of(text, "PPid:"),
		.uid = number_of(text, "Uid:"),
		.gid = number_of(text, "Gid:"),
		.threads = number_of(text, "Threads:"),
		.seccomp_mode = number_of(text, "Seccomp:"),
		.is_killed = g_ascii_strtoull(pending, NULL, 16) >> (SIGKILL - 1) & 1,
		.rss_bytes = bytes_of(text, "VmRSS:", 0),
		.committed_bytes = bytes_of(text, "VmData:", 0) + bytes_of(text, "VmStk:", 0),
		.hugetlb_bytes = bytes_of(text, "HugetlbPages:", 0),
		.code_bytes = bytes_of(text, "VmExe:", 0) + bytes_of(text, "VmLib:", 0),
	};
	out->undivided = (struct memory_usage){
		.shared_bytes = bytes_of(text, "RssShmem:", 0) + bytes_of(text, "VmSwap:", 0),
		.anonymous_bytes = bytes_of(text, "RssAnon:", 0) + out->hugetlb_bytes,
		.file_bytes = bytes_of(text, "RssFile:", 0),
	};
	out->private_rss_bytes = out->undivided.resident_bytes =
		out->undivided.anonymous_bytes + out->undivided.shared_bytes;
	copy_name(text + strlen("Name:\t"), out->comm, sizeof(out->comm));
	return 0;
}

int proc_parse_identity(const char *text, struct proc_identity *out)
{
	const char *columns[STAT_START_STACK + 1] = {0};
	/* The name may hold blanks and brackets of its own. */
	const char *at = strrchr(text, ')');

	for (int column = STAT_STATE; column <= STAT_START_STACK && at && (at = strchr(at, ' '));
	     column++)
		columns[column] = ++at;
	if (!columns[STAT_START_TIME])
		return -EINVAL;
	bool exited = *columns[STAT_STATE] == 'Z' || *columns[STAT_STATE] == 'X';

	*out = (struct proc_identity){
		.parent_pid = textfile_number(columns[STAT_PARENT], 0),
		.start_ticks = textfile_number(columns[STAT_START_TIME], 0),
		.stack_address = textfile_number(columns[STAT_START_STACK], 0),
		.kernel_thread = textfile_number(columns[STAT_FLAGS], 0) & PF_KTHREAD,
		.has_only_forked = textfile_number(columns[STAT_FLAGS], 0) & PF_FORKNOEXEC,
		.exiting = textfile_number(columns[STAT_FLAGS], 0) & PF_EXITING,
		.main_thread_exited = exited,
		.zombie = exited && textfile_number(columns[STAT_THREADS], 0) <= 1,
	};
	return 0;
}

int proc_parse_usage(const char *text, struct memory_usage *out)
{
	s64 anonymous_bytes = bytes_of(text, "Pss_Anon:", UNKNOWN);

	if (anonymous_bytes == UNKNOWN)
		return -EINVAL;
	out->shared_bytes = bytes_of(text, "Pss_Shmem:", 0) + bytes_of(text, "SwapPss:", 0);
	out->resident_bytes = anonymous_bytes + out->shared_bytes;
	out->anonymous_bytes = bytes_of(text, "Anonymous:", anonymous_bytes);
	out->file_bytes = bytes_of(text, "Pss_File:", 0);
	return 0;
}

void proc_parse_machine(const char *meminfo, bool commit_is_enforced, struct machine *out)
{
	*out = (struct machine){
		.total_bytes = bytes_of(meminfo, "MemTotal:", UNKNOWN),
		.available_bytes = bytes_of(meminfo, "MemAvailable:", UNKNOWN),
		.commit_limit_bytes =
			commit_is_enforced ? bytes_of(meminfo, "CommitLimit:", UNKNOWN) : UNKNOWN,
		.committed_bytes = bytes_of(meminfo, "Committed_AS:", UNKNOWN),
		.kernel_bytes =
			bytes_of(meminfo, "SUnreclaim:", 0) + bytes_of(meminfo, "VmallocUsed:", 0) +
			bytes_of(meminfo, "PageTables:", 0) + bytes_of(meminfo, "Percpu:", 0),
	};
}

/* Reads a number and the separator after it; a blank may also be the end of the line. */
static bool take_number(char **at, int base, char separator, u64 *out)
{
	char *start = *at;

	*out = g_ascii_strtoull(start, at, base);
	if (*at == start)
		return false;
	if (!**at)
		return separator == ' ';
	return *(*at)++ == separator;
}

static bool parse_mapping(char *at, struct proc_mapping *out)
{
	u64 major, minor;

	if (!take_number(&at, 16, '-', &out->start) || !take_number(&at, 16, ' ', &out->end) ||
	    strnlen(at, 5) < 5)
		return false;
	out->readable = at[0] == 'r';
	out->writable = at[1] == 'w';
	out->executable = at[2] == 'x';
	out->shared = at[3] == 's';
	at += 5;
	if (!take_number(&at, 16, ' ', &out->offset) || !take_number(&at, 16, ':', &major) ||
	    !take_number(&at, 16, ' ', &minor) || !take_number(&at, 10, ' ', &out->inode))
		return false;
	out->device = makedev(major, minor);
	at += strspn(at, " ");
	out->path = at;
	out->deleted = g_str_has_suffix(at, " (deleted)");
	if (out->deleted)
		at[strlen(at) - strlen(" (deleted)")] = '\0';
	return out->start < out->end;
}

void proc_parse_maps(char *text, struct proc_maps *out)
{
	u64 last_end = 0;

	*out = (struct proc_maps){.mappings = array_new(struct proc_mapping), .text = text};
	for (char *line; (line = strsep(&text, "\n"));) {
		struct proc_mapping mapping;

		if (!parse_mapping(line, &mapping) || mapping.end <= last_end)
			continue;
		/*
		 * A mapping that grew or merged between two reads is listed twice. Keep the later
		 * entry.
		 */
		while (out->mappings->len &&
		       g_array_index(out->mappings, struct proc_mapping, out->mappings->len - 1)
				       .end > mapping.start)
			g_array_set_size(out->mappings, out->mappings->len - 1);
		g_array_append_val(out->mappings, mapping);
		last_end = mapping.end;
	}
}
