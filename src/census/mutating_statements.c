/*
 * Finds the statements that modify a variable. The live code objects show which files use its name,
 * and the source text of those files shows which lines change it. No line is found for a container
 * that is only modified under another name.
 */
#include "census/mutating_statements.h"

#include "census/find_enclosing_object.h"
#include "census/source_text.h"
#include "runtime/cpython/lookup_by_name.h"

#define MAX_FILES 48
#define MAX_FUNCTIONS 32
/*
 * The longest call chain from the function that the user calls to the one that fills a container.
 */
#define MAX_LIBRARY_CALLS 3
#define MAX_NAMES 4096
#define MAX_PATH_CHARACTERS 4096
#define MAX_LINE_BYTES 1024

/*
 * In the patterns below, %1$s is the variable's name with the prefix that it must have, and %2$s is
 * the bare name.
 */
#define ITEM "(?:\\[[^=]*\\]|\\.setdefault\\(.*\\))"
#define ITEMS ITEM "*"
#define KEEPS(inside)                                                                              \
	"%1$s" inside ITEMS                                                                        \
	"(?:\\.(?:append|appendleft|add|extend|insert|update|setdefault|put|put_nowait|write)\\("  \
	"|\\[[^=]*\\]\\s*=(?!=)|\\s*[-+*|]=|\\s*=(?!=).*\\b%2$s\\b)|heappush\\((?:\\w+\\.)*%2$"    \
	"s\\b"
#define CLEARS "%1$s" ITEMS "\\.(?:clear|cache_clear)\\(|\\bdel\\s.*\\b%2$s\\[[^]]*:"
#define TAKES_ONE                                                                                  \
	"%1$s" ITEMS "\\.(?:pop|popleft|popitem|remove|discard)\\(|\\bdel\\s.*\\b%2$s\\["          \
	"|heappop\\((?:\\w+\\.)*%2$s\\b"
#define REBINDS "%1$s\\s*=(?!=)(?!.*\\b%2$s\\b)|\\bdel\\s.*%1$s\\s*(?:,|$)"
#define CALLS "(?<!def )%1$s\\("

struct wanted_name {
	char *name;
	const char *before; /* a pattern for what precedes it */
	char *function;     /* the function in which it is a local; or NULL */
	bool is_attribute;
};

/* Restricts which of the matching source lines are accepted. */
enum line_filter {
	ANY_LINE,
	REPEATED_LINE,  /* not one that runs once, to set the variable up */
	REBINDING_LINE, /* like REPEATED_LINE, and it must assign to this same variable */
	LOOPED_LINE,
	GUARDED_LINE, /* under an `if` or a loop that tests the variable, as in `while queue:` */
};

struct found_statement {
	char *file, *function, *source;
	u32 line;
	double score;
};

struct name_match {
	u64 address;
	bool matches;
};

struct statement_search {
	struct survey *survey;
	const GArray *lines;
	const struct wanted_name *wanted;
	struct table matches;
	bool code_matches;
	/* If not NULL, collects the name by which each function with a match is called. */
	GPtrArray *functions;
	const char *library; /* if not NULL, the only library package to search */
};

static void match_name(void *context, const struct python_edge *edge)
{
	struct statement_search *search = context;
	bool added;
	struct name_match *match = table_put(&search->matches, edge->child, &added);

	if (added) {
		g_autofree char *name =
			python_heap_string(search->survey->subject->python, edge->child);

		match->matches = !g_strcmp0(name, search->wanted->name);
	}
	search->code_matches |= match->matches;
}

static bool code_has_name(struct statement_search *search, u64 code)
{
	struct python_heap *python = search->survey->subject->python;
	const struct cpython_layout *layout = python->layout;
	const u16 fields[] = {layout->code_names, layout->code_variable_names,
			      layout->code_cell_names, layout->code_free_names};
	struct python_object names;

	search->code_matches = false;
	for (size_t i = 0; i < G_N_ELEMENTS(fields) && fields[i]; i++)
		if (python_heap_object_of(python, python_heap_word(python, code + fields[i]),
					  OBJECT_TUPLE, &names))
			python_visit_items(
				python, &names,
				&(struct python_visitor){match_name, search, .oldest = MAX_NAMES});
	return search->code_matches;
}

static bool is_of_library(const struct statement_search *search, u64 path)
{
	const struct python_heap *python = search->survey->subject->python;
	g_autofree char *file =
		cpython_read_string(python->layout, &python->memory, path, MAX_PATH_CHARACTERS);
	g_autofree char *folder = g_strconcat("/", search->library, "/", NULL);
	g_autofree char *module = g_strconcat("/", search->library, ".py", NULL);

	return file && (!search->library || strstr(file, folder) || g_str_has_suffix(file, module));
}

/*
 * Returns a new array of the files whose live code uses the name: the user's files if `of_user`,
 * otherwise the libraries'.
 */
static GPtrArray *files_with_name(struct statement_search *search, bool of_user)
{
	const struct graph *graph = &search->survey->graph;
	struct python_heap *python = search->survey->subject->python;
	GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
	struct table origins = TABLE_OF(struct name_match);

	for (u32 i = 0; i < graph->nodes->len && files->len < MAX_FILES; i++) {
		if (graph_label(graph, i)->role != LABEL_CODE)
			continue;
		u64 code = node_address(graph_node(graph, i));
		u64 path = python_heap_word(python, code + python->layout->stack.code_file);
		bool added;
		struct name_match *origin = table_put(&origins, path | 1, &added);

		if (added)
			origin->matches = python_is_user_code(python, code) == of_user &&
					  (of_user || is_of_library(search, path));
		if (!origin->matches || !code_has_name(search, code))
			continue;
		g_autofree char *file = cpython_read_string(python->layout, &python->memory, path,
							    MAX_PATH_CHARACTERS);

		if (file && !g_ptr_array_find_with_equal_func(files, file, g_str_equal, NULL))
			g_ptr_array_add(files, g_steal_pointer(&file));
	}
	table_clear(&origins);
	return files;
}

static size_t indentation_of(const char *line)
{
	return strspn(line, " \t");
}

/*
 * Returns the name of the function that encloses a line, judged by indentation, as a new string.
 * Also reports whether the line is in a loop.
 */
static char *function_around(char **lines, u32 index, bool *in_loop)
{
	size_t depth = indentation_of(lines[index]);

	*in_loop = false;
	while (depth && index--) {
		const char *text = lines[index] + indentation_of(lines[index]);

		if (strchr("#)\r", *text) || indentation_of(lines[index]) >= depth)
			continue;
		depth = indentation_of(lines[index]);
		text += g_str_has_prefix(text, "async ") ? strlen("async ") : 0;
		*in_loop |= g_str_has_prefix(text, "for ") || g_str_has_prefix(text, "while ");
		if (g_str_has_prefix(text, "def "))
			return g_strndup(text + strlen("def "),
					 strcspn(text + strlen("def "), "([ "));
	}
	return g_strdup("<module>");
}

static bool is_guarded_by(char **lines, u32 index, const char *name)
{
	for (size_t depth = indentation_of(lines[index]) + 1; depth > 0; index--) {
		const char *text = lines[index] + indentation_of(lines[index]);

		if (!strchr("#)\r", *text) && indentation_of(lines[index]) < depth) {
			depth = indentation_of(lines[index]);
			if (strstr(text, name) &&
			    g_regex_match_simple("^(?:if|elif|while|for)\\b", text, G_REGEX_RAW, 0))
				return true;
		}
		if (!index)
			break;
	}
	return false;
}

/* The name by which the function around a line is called, to be freed. */
static char *called_name(char **lines, u32 index, const char *function)
{
	bool is_constructor = g_str_equal(function, "__init__") || g_str_equal(function, "__new__");

	for (size_t depth = indentation_of(lines[index]); is_constructor && index--;) {
		const char *text = lines[index] + indentation_of(lines[index]);

		if (strchr("#)\r", *text) || indentation_of(lines[index]) >= depth)
			continue;
		depth = indentation_of(lines[index]);
		if (g_str_has_prefix(text, "class "))
			return g_strndup(text + strlen("class "),
					 strcspn(text + strlen("class "), "([: "));
	}
	return g_strdup(function);
}

static void note_function(GPtrArray *functions, char *name)
{
	if (functions->len < MAX_FUNCTIONS && name[0] != '<' &&
	    !g_ptr_array_find_with_equal_func(functions, name, g_str_equal, NULL))
		g_ptr_array_add(functions, name);
	else
		g_free(name);
}

/*
 * A statement scores higher if its function also has a line whose allocations grow, and higher
 * still the more closely it follows that line.
 */
static double score_of(const struct statement_search *search, const struct found_statement *found,
		       bool in_loop)
{
	double best = 0;

	array_for_each(const struct growing_line, line, search->lines)
		if (g_str_equal(line->file, found->file) &&
		    g_str_equal(line->function, found->function))
			best = MAX(best,
				   2 + 1.0 / (1 + (found->line >= line->line
							   ? found->line - line->line
							   : 100 + line->line - found->line)));
	return 1 + best + (in_loop || !g_str_equal(found->function, "<module>"));
}

static void found_clear(struct found_statement *found)
{
	g_free(found->file);
	g_free(found->function);
	g_free(found->source);
	*found = (struct found_statement){0};
}

static bool declares(char **lines, const char *keyword, const char *name)
{
	for (; *lines; lines++)
		if (g_str_has_prefix(*lines + indentation_of(*lines), keyword) &&
		    strstr(*lines, name))
			return true;
	return false;
}

/*
 * Whether an assignment is to the wanted variable. Assigning to a bare name in a function makes a
 * local instead, unless the name is declared global or nonlocal.
 */
static bool binds_same_variable(const struct wanted_name *wanted, char **lines, const char *code,
				const char *function)
{
	g_autofree char *dotted = g_strconcat(".", wanted->name, NULL);

	if (wanted->function)
		return g_str_equal(function, wanted->function) ||
		       declares(lines, "nonlocal ", wanted->name);
	if (strstr(code, dotted))
		return true;
	return !wanted->is_attribute &&
	       (g_str_equal(function, "<module>") || declares(lines, "global ", wanted->name));
}

/*
 * Whether `code` assigns to the name itself. In a constructor, `self.x = x` only sets a container
 * up, while `self.x[key] = self` fills a shared one.
 */
static bool assigns_to_name(const char *code, const char *name)
{
	const char *rest = strstr(code, name) + strlen(name);

	return rest[strspn(rest, " ")] == '=';
}

static void search_text(const struct statement_search *search, const struct source_text *text,
			const GRegex *pattern, enum line_filter filter,
			struct found_statement *best)
{
	const struct wanted_name *wanted = search->wanted;

	for (u32 i = 0; text->lines[i]; i++) {
		if (!strstr(text->lines[i], wanted->name))
			continue;
		g_autofree char *code = g_strndup(
			text->lines[i], MIN(strcspn(text->lines[i], "#"), MAX_LINE_BYTES));
		bool in_loop;

		if (!strstr(code, wanted->name) || !g_regex_match(pattern, code, 0, NULL))
			continue;
		struct found_statement found = {g_strdup(text->name),
						function_around(text->lines, i, &in_loop),
						source_text_line(text, i + 1), i + 1, .score = 0};
		bool runs_once = !in_loop && (g_str_equal(found.function, "<module>") ||
					      g_str_equal(found.function, "__init__") ||
					      !g_strcmp0(found.function, wanted->function));

		found.score = score_of(search, &found, in_loop) +
			      !g_strcmp0(found.function, wanted->function);
		if (search->functions && (!runs_once || !assigns_to_name(code, wanted->name)))
			note_function(search->functions,
				      called_name(text->lines, i, found.function));
		bool counts = filter == LOOPED_LINE ? in_loop : filter == ANY_LINE || !runs_once;

		if (filter == GUARDED_LINE)
			counts = is_guarded_by(text->lines, i, wanted->name);
		if (filter == REBINDING_LINE)
			counts &= binds_same_variable(wanted, text->lines, code, found.function);
		if (found.score > best->score && counts) {
			found_clear(best);
			*best = found;
		} else {
			found_clear(&found);
		}
	}
}

static void search_files(const struct statement_search *search, const GPtrArray *files,
			 const char *format, enum line_filter filter, struct found_statement *best)
{
	g_autofree char *name = g_regex_escape_string(search->wanted->name, -1);
	g_autofree char *whole = g_strconcat(search->wanted->before, name, "\\b", NULL);
	g_autoptr(GString) text = g_string_new(format);

	g_string_replace(text, "%1$s", whole, 0);
	g_string_replace(text, "%2$s", name, 0);
	g_autoptr(GRegex) pattern = g_regex_new(text->str, G_REGEX_RAW, 0, NULL);

	pointers_for_each(char, file, files) {
		g_auto(SourceText) source = source_text_read(search->survey->subject, file);

		if (pattern)
			search_text(search, &source, pattern, filter, best);
	}
}

static void keep(struct found_statement *found, struct statement *out, struct snapshot *owner)
{
	if (found->file)
		*out = (struct statement){snapshot_string(owner, found->file),
					  snapshot_string(owner, found->function),
					  snapshot_string(owner, found->source), found->line};
	found_clear(found);
}

/* The last name in a path, and what kind of name it is. */
static struct wanted_name wanted_in(const char *path)
{
	g_autofree char *plain = g_strndup(path, strcspn(path, "["));
	const char *rest = strrchr(path, ']');

	if (rest && rest[1] == '.') {
		g_free(plain);
		plain = g_strconcat("a.b", rest + 1, NULL);
	}
	g_auto(GStrv) parts = g_strsplit(plain, ".", -1);
	u32 count = g_strv_length(parts);
	bool is_local = count > 2 && parts[count - 2][0] == '<' &&
			!g_str_has_prefix(parts[count - 2], "<attribute");

	return (struct wanted_name){
		.name = g_strdup(count ? parts[count - 1] : ""),
		.before = is_local    ? "(?<![\\w.])"
			  : count > 2 ? "(?<!\\w)"
				      : "(?<!\\w)(?<!self\\.)",
		.function = is_local ? g_strdup(parts[count - 3]) : NULL,
		.is_attribute = count > 2 && !is_local,
	};
}

/* Looks for the user's calls of a function. */
static void search_calls(const struct statement_search *search, char *name, enum line_filter filter,
			 struct found_statement *best)
{
	struct wanted_name function = {.before = "(?<!\\w)"};

	function.name = name;
	struct statement_search outer = {search->survey, search->lines, &function,
					 .matches = TABLE_OF(struct name_match)};
	g_autoptr(GPtrArray) files = files_with_name(&outer, true);

	search_files(&outer, files, CALLS, filter, best);
	table_clear(&outer.matches);
}

/* Adds to `functions` each function in the library's `files` that calls the function `name`. */
static void list_callers(const struct statement_search *search, const GPtrArray *files, char *name,
			 GPtrArray *functions)
{
	struct wanted_name function = {.before = "(?<!\\w)"};
	struct found_statement unused = {0};

	function.name = name;
	search_files(&(struct statement_search){search->survey, search->lines, &function,
						.functions = functions},
		     files, CALLS, ANY_LINE, &unused);
	found_clear(&unused);
}

/*
 * Finds the user's call that fills a library's container, directly or through other functions of
 * the library. Returns whether the library has a function that adds to the container.
 */
static bool search_through_library(struct statement_search *search, struct found_statement *best)
{
	g_autoptr(GPtrArray) files = files_with_name(search, false);
	g_autoptr(GPtrArray) functions = g_ptr_array_new_with_free_func(g_free);
	struct found_statement inner = {0};

	search->functions = functions;
	search_files(search, files, KEEPS(""), ANY_LINE, &inner);
	search->functions = NULL;
	found_clear(&inner);
	for (u32 calls = 0, first = 0; calls < MAX_LIBRARY_CALLS && !best->file; calls++) {
		u32 end = functions->len;

		for (u32 i = first; i < end; i++) {
			char *name = functions->pdata[i];

			/* Most constructors are called once, to set a job up. */
			if (name[0] != '_')
				search_calls(search, name,
					     g_ascii_isupper(name[0]) ? REPEATED_LINE : ANY_LINE,
					     best);
			list_callers(search, files, name, functions);
		}
		first = end;
	}
	return functions->len;
}

void census_find_statements(struct survey *survey, const GArray *lines, struct holder *holder,
			    u32 node, struct snapshot *owner)
{
	struct keeper keeper = census_find_keeper(survey, node);
	struct wanted_name wanted = wanted_in(holder->name);
	struct statement_search search = {survey, lines, &wanted,
					  .matches = TABLE_OF(struct name_match),
					  .library = keeper.library};
	g_autoptr(GPtrArray) files = files_with_name(&search, true);
	struct found_statement best = {0};
	/* The statements that set up a collection's items are not what makes those items grow. */
	bool keeps_length = holder->items > 0 && holder->gained_items <= 0;

	/* `x[key] = []` makes the item `x[key]`, and adds nothing to it. */
	search_files(&search, files,
		     !g_strcmp0(holder->type, "lru_cache") ? CALLS
		     : g_str_has_suffix(holder->name, "]") ? KEEPS(ITEM)
							   : KEEPS(""),
		     keeps_length ? REPEATED_LINE : ANY_LINE, &best);
	if (!best.file && (wanted.is_attribute || keeper.library) &&
	    (search_through_library(&search, &best) || !keeper.is_users))
		holder->library = snapshot_string(owner, keeper.library);
	holder->is_class_attribute = keeper.is_class;
	keep(&best, &holder->kept_at, owner);
	search_files(&search, files, CLEARS, ANY_LINE, &best);
	/*
	 * Removing one item counts as bounding or emptying a container only under a condition or
	 * loop that tests the container.
	 */
	search_files(&search, files, TAKES_ONE, GUARDED_LINE, &best);
	search_files(&search, files, REBINDS, REBINDING_LINE, &best);
	/* A local is released when its function returns, so look for a call of it in a loop. */
	if (!best.file && wanted.function && strstr(holder->name, ".<locals>."))
		search_calls(&search, wanted.function, LOOPED_LINE, &best);
	keep(&best, &holder->cleared_at, owner);
	table_clear(&search.matches);
	g_free(keeper.library);
	g_free(wanted.name);
	g_free(wanted.function);
}
