/* Tables of advice for the holders and owners that need their own. */
#include "diagnose/holder_advice.h"

#include "diagnose/phrases.h"

/* Each pattern may have wildcards, and NULL matches anything. The first row that matches is used.
 */
struct advice_row {
	const char *library, *name, *type;
	const char *advice;
};

#define RAY_KEEPS_OBJECTS                                                                          \
	"Ray keeps each object for as long as any process has its ObjectRef, and spills to disk "  \
	"once the store is full."

static const char queue_advice[] =
	"Work or results are added faster than they are consumed. Bound the queue or feed it in "
	"slices, and drop each result once it is used.";
static const char executor_advice[] =
	"Work is submitted faster than it is done, and an executor has no bound. Wait for earlier "
	"futures before you submit more.";
static const char copy_advice[] = "It is replaced by a longer copy each time. Write each part out "
				  "and drop it, or keep only the latest rows.";

static const struct advice_row known_holders[] = {
	{NULL, "*_hooks", NULL,
	 "Each is a hook that is never removed. Keep the handle that registering returns, and call "
	 "handle.remove()."},
	{NULL, NULL, "lru_cache", "Give this cache a maxsize that fits."},
	{NULL, "*.finalize._registry", NULL,
	 "A callback or an argument of weakref.finalize refers to the object, so the object is "
	 "never freed. Pass a plain function and the resource, and no bound method or self."},
	{NULL, "*.loggerDict", NULL,
	 "The logging module never frees a logger. Use one logger, and put what varies into the "
	 "message or a LoggerAdapter."},
	{NULL, "*._handlerList", NULL,
	 "The logging module keeps every handler. Create it once, or call removeHandler() and "
	 "close() on it."},
	{NULL, "*.handlers", NULL,
	 "A logger keeps every handler. Add it once, or call removeHandler() and close() on it."},
	{NULL, "*.Gcf.figs", NULL,
	 "pyplot keeps every figure until it is closed. Call plt.close(figure), or reuse one."},
	{NULL, "*._work_queue", NULL, executor_advice},
	{NULL, "*._pending_work_items", NULL, executor_advice},
	{"asyncio", "*._scheduled", NULL,
	 "The event loop keeps each timer and sleeping task until it is due. Cancel each one that "
	 "you no longer need."},
	{"asyncio", "*._waiters", NULL,
	 "Each task that waits here stays until it is woken. Cancel each one that you no longer "
	 "need, or wait with asyncio.wait_for()."},
	{NULL, "threading._active", NULL,
	 "Threads are started and never end. Let each one return, or use one pool of fixed size."},
	{NULL, "sys.modules", NULL,
	 "Each module stays loaded. Import it once, or remove it from sys.modules when you are "
	 "done with it."},
	{NULL, "linecache.cache", NULL,
	 "Python keeps the source of each file and generated function. Call linecache.clearcache() "
	 "now and then."},
	{NULL, "*.__warningregistry__", NULL,
	 "Python remembers the text of each warning, to show it once. Give the warning a fixed "
	 "text."},
	{"unittest", NULL, NULL,
	 "A mock keeps the arguments of every call. Call reset_mock(), or use a plain function."},
	{NULL, "__main__.Out", NULL,
	 "IPython keeps the value of every cell. End the cell with a semicolon, or run %reset -f "
	 "out."},
	{"torchmetrics", NULL, NULL,
	 "A metric keeps the data of every update. Call its reset() after each compute()."},
	{"prometheus_client", NULL, NULL,
	 "A metric keeps a series for each set of labels. Use labels with few values, or call its "
	 "remove()."},
	{"sqlalchemy", NULL, NULL,
	 "A session keeps what it has loaded or been given. Commit and close it after each batch."},
	{NULL, NULL, "DynamicCache",
	 "The KV cache grows with every token. Start a new one for each sequence, or crop() it."},
	{NULL, NULL, "Element",
	 "A parser keeps the whole tree. Call clear() on the root after each element that you have "
	 "read."},
	{NULL, NULL, "*IO",
	 "A stream in memory keeps all that is written to it. Write to a file, or call seek(0) and "
	 "truncate() after each read."},
	{NULL, "*queue*", NULL, queue_advice},
	{NULL, NULL, "*Queue", queue_advice},
	{NULL, NULL, "*Pool", queue_advice},
	{NULL, NULL, "*Executor", queue_advice},
	{"multiprocessing", NULL, NULL, queue_advice},
};

/* Advice for containers that the user's own code fills. The last row matches every type. */
static const struct advice_row own_holders[] = {
	{.type = "*dict",
	 .advice = "Delete each entry once it is used, or the oldest when there are too many, or "
		   "keep only the small part that you need."},
	{.type = "set",
	 .advice = "Discard each item once it is used, or keep them in a weakref.WeakSet."},
	{.type = "DataFrame", .advice = copy_advice},
	{.type = "Table", .advice = copy_advice},
	{.type = "ndarray", .advice = copy_advice},
	{.type = "Tensor", .advice = copy_advice},
	{.type = "list",
	 .advice = "Take items out once they are used, give it a bound such as deque(maxlen=N), or "
		   "keep only the small part that you need."},
	{.type = "deque", .advice = "Take items out once they are used, or give it a maxlen."},
	{.advice = "Remove the data that you no longer need, or make a new one for each batch of "
		   "work."},
};

static const struct advice_row known_owners[] = {
	{.name = RAY_STORE_NAME,
	 .advice = RAY_KEEPS_OBJECTS " Drop each reference that has been used; `ray memory` lists "
				     "them by line."},
	{.name = "*profiler::*",
	 .advice = "PyTorch's profiler keeps every event until it stops. Profile only a few steps, "
		   "with schedule=torch.profiler.schedule(wait=1, warmup=1, active=3, repeat=1) "
		   "and a call of its step() in each."},
	{.name = "torch::autograd::*",
	 .advice =
		 "Only autograd's graphs keep these tensors. Look for backward(create_graph=True), "
		 "retain_graph=True, or a hook that refers to its own tensor."},
	{.name = "parquet::*",
	 .advice = "A Parquet writer keeps the records of each row group until it is closed. Write "
		   "larger row groups, or start a new file now and then."},
	{.name = "zmq::*",
	 .advice = "A ZeroMQ socket queues what is not read or sent. Lower its high-water mark, "
		   "and close each socket that you no longer need."},
};

static bool matches(const char *pattern, const char *text)
{
	return !pattern || (text && g_pattern_match_simple(pattern, text));
}

static const char *find_advice(const struct advice_row *rows, size_t count,
			       const struct holder *holder)
{
	for (const struct advice_row *row = rows; row < rows + count; row++)
		if (matches(row->library, holder->library) && matches(row->name, holder->name) &&
		    matches(row->type, holder->type))
			return row->advice;
	return NULL;
}

bool holder_is_method_cache(const struct holder *holder)
{
	return holder->is_class_attribute && !g_strcmp0(holder->type, "lru_cache");
}

/* The user can change only how the library is called, and how long their own object lives. */
static void advise_on_library(GString *out, const struct holder *holder)
{
	const char *local = strstr(holder->name, ".<locals>.");
	const char *variable = local ? local + strlen(".<locals>.") : strchr(holder->name, '.');

	variable = !variable ? holder->name : variable + !local;
	add_sentence(out, "The code of %s fills it%s.", holder->library,
		     holder->kept_at.file ? ", when that line calls it" : "");
	if (holder->is_user)
		add_sentence(
			out,
			"It is a part of your `%.*s`: reset or close that object now and then, "
			"or make a new one for each batch of work.",
			(int)strcspn(variable, ".["), variable);
	else
		add_sentence(out,
			     "No object of yours owns it: make that call once and reuse its "
			     "result, or undo it with the cleanup function of %s.",
			     holder->library);
}

/* A bound would drop references whose results have not been read, so none is suggested. */
static void advise_on_ray_references(GString *out, const struct holder *holder)
{
	add_sentence(out, RAY_KEEPS_OBJECTS);
	if (holder->library)
		advise_on_library(out, holder);
	else if (!g_strcmp0(holder->type, "list") && !g_strcmp0(holder->item_types, "ObjectRef"))
		add_sentence(out,
			     "Take each one out once you have used its result. For a list `refs`, "
			     "`ready, refs = ray.wait(refs)` takes out one that is ready.");
	else
		add_sentence(out,
			     "Remove each item once you have used its result; ray.wait() tells "
			     "which are ready.");
}

void advise_on_holder(GString *out, const struct holder *holder)
{
	const char *known = find_advice(known_holders, G_N_ELEMENTS(known_holders), holder);

	if (holder_is_method_cache(holder))
		add_sentence(out,
			     "This cache is on a method, so its keys keep each object that it was "
			     "called on, even with a maxsize. Make the cache in __init__, for each "
			     "object, or put it on a function that does not take self.");
	else if (holder->keeps_ray_objects)
		advise_on_ray_references(out, holder);
	else if (known)
		add_sentence(out, "%s", known);
	else if (holder->items > 0 && holder->gained_items <= 0 && !holder->library)
		add_sentence(out,
			     "Its length stays the same, but the items in it get larger. Bound "
			     "what each of them collects, or replace each one now and then.");
	else if (holder->library)
		advise_on_library(out, holder);
	else
		add_sentence(out, "%s",
			     find_advice(own_holders, G_N_ELEMENTS(own_holders), holder));
}

const char *advice_for_owner(const struct census_owner *owner)
{
	const char *known = find_advice(known_owners, G_N_ELEMENTS(known_owners),
					&(struct holder){.name = owner->name});

	return known || owner->kind != OWNER_MAPPING
		       ? known
		       : "Growth ends when the mapping is full. Check that all of it fits, or make "
			 "it smaller.";
}
