/* Demangles symbol names with libiberty, and limits the length of the result. */
#include "symbol/demangle.h"

#include <setjmp.h>

#include "base/base.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#define MAX_MANGLED_BYTES 8192
#define MAX_NAME_BYTES 4096

struct output {
	GString *text;
	jmp_buf full;
};

/*
 * A short mangled name can expand without limit. The demanglers keep all their state on the stack,
 * so it is safe to longjmp out of them.
 */
static void append(const char *piece, size_t size, void *context)
{
	struct output *output = context;

	g_string_append_len(output->text, piece, size);
	if (output->text->len > MAX_NAME_BYTES)
		longjmp(output->full, 1);
}

static void drop_suffixes(char *name)
{
	static const char *const suffixes[] = {
		".cold",      ".part.", ".isra.",      ".constprop.",
		".lto_priv.", ".llvm.", ".localalias", ".__uniq.",
	};

	name[strcspn(name, "@")] = '\0';
	for (u32 i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		char *at = strstr(name, suffixes[i]);

		if (at && at > name && !g_ascii_isalpha(at[strlen(suffixes[i])]))
			*at = '\0';
	}
}

static bool expand(const char *name, struct output *output)
{
	if (setjmp(output->full))
		return true;
	/* Rust's legacy names are also valid C++ names, so try Rust first. */
	if (rust_demangle_callback(name, 0, append, output))
		return true;
	g_string_truncate(output->text, 0);
	/* The built-in limit refuses names of over 1 KiB, which templates often have. */
	return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
					  append, output);
}

char *demangle(const char *symbol)
{
	g_autofree char *name = g_strndup(symbol, strnlen(symbol, MAX_MANGLED_BYTES));
	struct output output = {.text = g_string_new(NULL)};

	drop_suffixes(name);
	if (!expand(name, &output))
		g_string_assign(output.text, name);
	if (output.text->len > MAX_NAME_BYTES)
		g_string_append(g_string_truncate(output.text, MAX_NAME_BYTES), "...");
	return g_string_free(output.text, FALSE);
}
