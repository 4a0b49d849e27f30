/* Finds which Python packages are a process's own code, from its command line and from --own. */
#include "symbol/user_packages.h"

#include "symbol/source.h"
#include "target/proc.h"

/* The launcher script (stub) that an installer writes to bin/ fits within this many lines. */
#define STUB_LINES 12
#define MAX_ANCESTORS 3
#define PACKAGES_FOLDER "-packages/"

struct own_code {
	GPtrArray *packages; /* each as a path below site-packages, without ".py" */
	GPtrArray *folders;  /* absolute */
	char *stub;          /* or NULL */
};

/* These packages only launch or serve other code, so they do not count as the user's own. */
static const char *const launchers[] = {
	"IPython",
	"accelerate",
	"cProfile",
	"celery",
	"coverage",
	"daphne",
	"dask",
	"debugpy",
	"deepspeed",
	"distributed",
	"fastapi",
	"fastapi_cli",
	"flask",
	"granian",
	"gunicorn",
	"horovod",
	"hypercorn",
	"ipykernel",
	"ipykernel_launcher",
	"jupyter_core",
	"jupyter_server",
	"jupyterlab",
	"lightning",
	"mpi4py",
	"notebook",
	"papermill",
	"pytest",
	"_pytest",
	"ray",
	"streamlit",
	"submitit",
	"torch",
	"uvicorn",
	"waitress",
	NULL,
};

/* Adds the top-level package of a module's name or path. Returns false if it is a launcher. */
static bool add_top_package(struct own_code *own, const char *name)
{
	g_autofree char *top = g_strndup(name, strcspn(name, "./: "));

	if (!*top || g_strv_contains(launchers, top))
		return false;
	g_ptr_array_add(own->packages, g_steal_pointer(&top));
	return true;
}

/* The module that an installer's stub in bin/ calls into, to be freed; or NULL. */
static char *module_of_stub(pid_t pid, const char *path)
{
	struct root *root = strstr(path, "bin/") ? root_open(pid) : NULL;
	g_autofree char *module = NULL;
	bool exits = false, has_more = false;

	for (u32 number = 1; root && number <= STUB_LINES; number++) {
		g_autofree char *line = source_read_line(root, path, number);

		if (line && g_str_has_prefix(line, "from ") && !module)
			module = g_strdup(line + strlen("from "));
		has_more |= line && exits;
		exits |= line && g_str_has_prefix(line, "sys.exit(") &&
			 g_str_has_suffix(line, "())");
	}
	g_clear_pointer(&root, root_unref);
	return exits && !has_more ? g_steal_pointer(&module) : NULL;
}

/* Returns false if the script only launches what the later arguments name. */
static bool add_script(struct own_code *own, pid_t pid, const char *path)
{
	const char *installed = strstr(path, PACKAGES_FOLDER);
	g_autofree char *module = own->stub ? NULL : module_of_stub(pid, path);

	if (module)
		own->stub = g_strdup(path);
	if (module || installed)
		return add_top_package(own, module ?: installed + strlen(PACKAGES_FOLDER));
	return true;
}

/* Adds what a launcher runs: `package.module:app`, a module after -m or the like, or a script. */
static void add_launched(struct own_code *own, char **arguments)
{
	for (; *arguments; arguments++) {
		const char *installed = strstr(*arguments, PACKAGES_FOLDER);
		bool names_module = g_strv_contains(
			(const char *[]){"-m", "--module", "-A", "--app", NULL}, *arguments);

		if (names_module && arguments[1])
			add_top_package(own, arguments[1]);
		else if (installed && g_str_has_suffix(installed, ".py"))
			add_top_package(own, installed + strlen(PACKAGES_FOLDER));
		else if (g_regex_match_simple("^[A-Za-z_][\\w.]*:[A-Za-z_]", *arguments,
					      G_REGEX_RAW, 0))
			add_top_package(own, *arguments);
	}
}

/* Treats `-c "import x"` like `-m x`. Returns false for a worker that multiprocessing spawned. */
static bool add_program_text(struct own_code *own, const char *text)
{
	if (g_regex_match_simple("^import [\\w.]+$", text, G_REGEX_RAW, 0))
		add_top_package(own, text + strlen("import "));
	return !strstr(text, "multiprocessing");
}

/* Returns false if the arguments name no entry point, as for a spawned or renamed worker. */
static bool add_entry_point(struct own_code *own, pid_t pid)
{
	g_auto(GStrv) arguments = proc_read_arguments(pid);

	for (char **at = arguments + !!*arguments; *at && **at; at++) {
		bool is_option = **at == '-' && (*at)[1] != '-';

		if (is_option && g_str_has_suffix(*at, "c"))
			return add_program_text(own, at[1] ?: "");
		if (g_str_equal(*at, "-W") || g_str_equal(*at, "-X")) {
			at += !!at[1];
		} else if (is_option && g_str_has_suffix(*at, "m") && at[1]) {
			if (!add_top_package(own, at[1]))
				add_launched(own, at + 2);
			return true;
		} else if (**at != '-') {
			if (!add_script(own, pid, *at))
				add_launched(own, at + 1);
			return true;
		}
	}
	return false;
}

struct own_code *own_code_open(pid_t pid, const GPtrArray *given)
{
	struct own_code *own = g_atomic_rc_box_new0(struct own_code);
	struct proc_identity identity = {.parent_pid = pid};

	own->packages = g_ptr_array_new_with_free_func(g_free);
	own->folders = g_ptr_array_new_with_free_func(g_free);
	for (u32 i = 0; given && i < given->len; i++) {
		const char *name = given->pdata[i];

		if (strchr(name, '/') || name[0] == '.')
			g_ptr_array_add(own->folders, g_canonicalize_filename(name, NULL));
		else
			g_ptr_array_add(
				own->packages,
				g_strdelimit(g_strdelimit(g_strdup(name), ".", '/'), "-", '_'));
	}
	for (int ancestor = 0; ancestor <= MAX_ANCESTORS; ancestor++)
		if (add_entry_point(own, identity.parent_pid) ||
		    proc_read_identity(identity.parent_pid, &identity))
			break;
	return own;
}

struct own_code *own_code_ref(const struct own_code *own)
{
	return own ? g_atomic_rc_box_acquire((struct own_code *)own) : NULL;
}

static void clear_own_code(void *data)
{
	struct own_code *own = data;

	g_ptr_array_unref(own->packages);
	g_ptr_array_unref(own->folders);
	g_free(own->stub);
}

void own_code_unref(struct own_code *own)
{
	if (own)
		g_atomic_rc_box_release_full(own, clear_own_code);
}

static bool is_in_any(const char *file, const GPtrArray *places)
{
	pointers_for_each(const char, place, places) {
		const char *rest = g_str_has_prefix(file, place) ? file + strlen(place) : NULL;

		if (rest && (*rest == '/' || !*rest || g_str_equal(rest, ".py")))
			return true;
	}
	return false;
}

enum frame_origin own_code_origin(const struct own_code *own, const char *file)
{
	if (!own || !file)
		return source_origin_of_python(file);
	const char *installed = strstr(file, PACKAGES_FOLDER);

	if (own->stub && g_str_has_suffix(file, own->stub))
		return ORIGIN_LIBRARY;
	if (installed && is_in_any(installed + strlen(PACKAGES_FOLDER), own->packages))
		return ORIGIN_USER;
	return is_in_any(file, own->folders) ? ORIGIN_USER : source_origin_of_python(file);
}
