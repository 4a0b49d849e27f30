/* Reads a line of source, and tells the user's code from a library's by its path. */
#include "symbol/source.h"

#include <fnmatch.h>

#define MAX_SOURCE_BYTES (16 * MIB)
#define MAX_LINE_BYTES 200
#define CHUNK_BYTES (16 * KIB)

/*
 * Appends the chunk's part of the wanted line, without indentation. True once the line is complete.
 */
static bool scan_chunk(const char *at, const char *end, u32 *lines_to_skip, GString *text)
{
	for (; *lines_to_skip; --*lines_to_skip, at++)
		if (!(at = memchr(at, '\n', end - at)))
			return false;
	for (; at < end; at++) {
		if (*at == '\n' || !*at || text->len > MAX_LINE_BYTES)
			return true;
		if (text->len || !g_ascii_isspace(*at))
			g_string_append_c(text, *at == '\t' ? ' ' : *at);
	}
	return false;
}

static char *finish_line(GString *text)
{
	if (text->len > MAX_LINE_BYTES) {
		size_t length = MAX_LINE_BYTES;

		/* Do not cut in the middle of a UTF-8 character. */
		while (length && (text->str[length] & 0xc0) == 0x80)
			length--;
		g_string_append(g_string_truncate(text, length), "...");
	}
	return text->len ? g_strdup(g_strchomp(text->str)) : NULL;
}

char *source_read_line(struct root *root, const char *path, u32 line)
{
	auto_fd int fd = line ? root_open_file(root, path, MAX_SOURCE_BYTES, true) : -1;

	if (fd < 0)
		return NULL;

	g_autoptr(GString) text = g_string_new(NULL);
	u32 lines_to_skip = line - 1;
	char chunk[CHUNK_BYTES];

	for (ssize_t total = 0, got; total < MAX_SOURCE_BYTES; total += got) {
		got = read(fd, chunk, sizeof(chunk));
		if (got <= 0 || scan_chunk(chunk, chunk + got, &lines_to_skip, text))
			break;
	}
	return finish_line(text);
}

char *source_line_of(const char *whole, u32 line)
{
	g_autoptr(GString) text = g_string_new(NULL);
	u32 lines_to_skip = line - 1;

	scan_chunk(whole, whole + strlen(whole), &lines_to_skip, text);
	return finish_line(text);
}

/* In these lists of patterns, a star also matches slashes. */
static bool matches(const char *text, const char *const *patterns)
{
	for (; text && *patterns; patterns++)
		if (fnmatch(*patterns, text, 0) == 0)
			return true;
	return false;
}

static const char *const python_packages[] = {
	"*/site-packages/*",
	"*/dist-packages/*",
	"*/lib/python[23].[0-9]*/*",
	"*/lib64/python[23].[0-9]*/*",
	"*/lib/python[23][0-9]*.zip/*",
	NULL,
};

/* TorchInductor names each generated file "c" plus a 51-letter hash, in any cache folder. */
#define TEN_LETTERS "??????????"
static const char *const generated_code[] = {
	"*/torchinductor_*/*",
	"*/[a-z2-7][a-z2-7]/c?" TEN_LETTERS TEN_LETTERS TEN_LETTERS TEN_LETTERS TEN_LETTERS ".*",
	"*/.triton/cache/*",
	NULL,
};

/* A file name in angle brackets means generated code, except for these, which a user typed. */
static const char *const python_typed[] = {
	"<string>", "<stdin>*", "<console>", "<python-input-*", "<ipython-input-*", NULL,
};

static const char *const runtime_modules[] = {
	"libc.so*",       "libc-[0-9]*",  "libc.musl-*",     "ld-linux*",      "ld-musl-*",
	"ld-[0-9]*.so",   "ld.so*",       "libpthread[.-]*", "libdl[.-]*",     "librt[.-]*",
	"libm.so*",       "libm-[0-9]*",  "libstdc++.so*",   "libc++.so*",     "libc++abi.so*",
	"libgcc_s[.-]*",  "libgomp[.-]*", "libomp[.-]*",     "libiomp5[.-]*",  "libjemalloc*",
	"libtcmalloc*",   "libmimalloc*", "libcuda.so*",     "libcudart[.-]*", "\\[vdso]",
	"linux-vdso.so*", NULL,
};

/* System headers, and the sources of the runtimes as their own debug information names them. */
static const char *const runtime_sources[] = {
	"/usr/include/*",         "/usr/lib/gcc/*",      "/usr/lib/llvm*",
	"*/include/c++/*",        "*/lib/clang/*",       "*/sysroot/usr/include/*",
	"*/libstdc++-v3/*",       "*/libgcc/*",          "*/sysdeps/*",
	"*/glibc-[0-9]*/*",       "*/musl-[0-9]*/*",     "*csu/libc-start.c",
	"*nptl/pthread_create.c", "malloc/malloc.c",     "/rustc/*",
	"*/rustlib/src/*",        "*/go*/src/runtime/*", NULL,
};

static const char *const library_sources[] = {
	"/usr/local/include/*", "/usr/local/cuda*/*", "*/.cargo/registry/*",
	"*/go/pkg/mod/*",       "/usr/*/go*/src/*",   NULL,
};

static const char *const library_modules[] = {
	"/lib/*",
	"/lib64/*",
	"/bin/*",
	"/sbin/*",
	"/usr/lib/*",
	"/usr/lib64/*",
	"/usr/libexec/*",
	"/usr/bin/*",
	"/usr/sbin/*",
	"/usr/local/lib/*",
	"/usr/local/lib64/*",
	"/usr/local/cuda*/*",
	"/usr/local/nvidia/*",
	"/opt/nvidia/*",
	"/opt/intel/*",
	"/opt/rocm*/*",
	"/nix/store/*",
	"*/envs/*/lib/*",
	"*conda/lib/*",
	"*conda[23]/lib/*",
	"*/miniforge3/lib/*",
	"*/mambaforge/lib/*",
	NULL,
};

static const char *const runtime_symbols[] = {
	"_start",         "_start_c",        "__libc_*",
	"libc_start_*",   "start_thread",    "clone",
	"clone3",         "__clone*",        "__restore_rt",
	"__cxa_*",        "malloc",          "calloc",
	"realloc",        "reallocarray",    "memalign",
	"posix_memalign", "aligned_alloc",   "valloc",
	"pvalloc",        "_Zn[wa]m*",       "_ZSt*",
	"_ZNS[tabsiod]*", "_ZNKS[tabsiod]*", "_ZN9__gnu_cxx*",
	"_ZN3std*17h*",   "_ZN4core*17h*",   "_ZN5alloc*17h*",
	"__rust_*",       "__rdl_*",         "runtime.*",
	"x_cgo_*",        "crosscall*",      NULL,
};

enum frame_origin source_origin_of_python(const char *file)
{
	if (!file)
		return ORIGIN_LIBRARY;
	if (file[0] == '<')
		return matches(file, python_typed) ? ORIGIN_USER : ORIGIN_LIBRARY;
	return matches(file, python_packages) || matches(file, generated_code) ? ORIGIN_LIBRARY
									       : ORIGIN_USER;
}

enum frame_origin source_origin_of_native(const char *module_path, const char *file)
{
	const char *slash = module_path ? strrchr(module_path, '/') : NULL;

	if (matches(slash ? slash + 1 : module_path, runtime_modules) ||
	    matches(file, runtime_sources))
		return ORIGIN_RUNTIME;
	if (matches(module_path, library_modules) || matches(module_path, python_packages) ||
	    matches(module_path, generated_code) || matches(file, library_sources) ||
	    matches(file, python_packages))
		return ORIGIN_LIBRARY;
	return ORIGIN_USER;
}

bool source_is_runtime_symbol(const char *name)
{
	return matches(name, runtime_symbols);
}
