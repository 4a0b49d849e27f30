/* Handles each URL: checks the client's access, and renders the document from the latest report. */
#include "serve/routes.h"

#include "base/clock.h"
#include "output/output.h"
#include "serve/address.h"
#include "serve/peer.h"
#include "serve/token.h"

/*
 * /healthz fails after this many report intervals without a report, or after STALE_MINIMUM_NS if
 * that is longer.
 */
#define STALE_INTERVALS 5
#define STALE_MINIMUM_NS (60 * NS_PER_S)
/* An open page asks for its data at least every 2 s, and takes some time to draw it. */
#define PAGE_PERIOD_NS (4 * NS_PER_S)

static const struct document {
	const char *path, *content_type;
	output_fn *output;
	bool is_public; /* the document contains no source code */
} documents[] = {
	{"/", "text/html; charset=utf-8", output_html, false},
	{"/page.json", "application/json", output_page_data, false},
	{"/metrics", "text/plain; version=0.0.4; charset=utf-8", output_metrics, true},
	{"/debug/pprof/heap", "application/octet-stream", output_pprof, false},
};

#define DOCUMENT_COUNT G_N_ELEMENTS(documents)

struct publication {
	GPtrArray *series; /* NULL until the first report */
	u64 number;
	u64 time_ns, interval_ns;
	bool is_last;
};

struct routes {
	struct view_options options;
	struct audience audience; /* the token is ours to free */

	GMutex lock; /* protects `latest` and `page_fetched_ns` */
	struct publication latest;
	u64 page_fetched_ns; /* when an open page last asked for its data; or 0 */

	struct {
		struct MHD_Response *response;
		u64 number;
	} cache[DOCUMENT_COUNT];
};

struct routes *routes_open(const struct view_options *options, const struct audience *audience)
{
	struct routes *routes = g_new0(struct routes, 1);

	routes->options = *options;
	routes->audience = *audience;
	routes->audience.token = g_strdup(audience->token);
	g_mutex_init(&routes->lock);
	return routes;
}

void routes_close(struct routes *routes)
{
	for (size_t i = 0; i < DOCUMENT_COUNT; i++)
		g_clear_pointer(&routes->cache[i].response, MHD_destroy_response);
	g_clear_pointer(&routes->latest.series, g_ptr_array_unref);
	g_mutex_clear(&routes->lock);
	g_free(routes->audience.token);
	g_free(routes);
}

void routes_publish(struct routes *routes, const GPtrArray *series, bool is_last)
{
	if (!series->len)
		return;

	struct publication next = {
		.series = series_copy(series), .time_ns = monotonic_ns(), .is_last = is_last};

	g_mutex_lock(&routes->lock);
	g_autoptr(GPtrArray) replaced = routes->latest.series;

	next.number = routes->latest.number + 1;
	next.interval_ns = replaced ? next.time_ns - routes->latest.time_ns : 0;
	routes->latest = next;
	g_mutex_unlock(&routes->lock);
}

u64 routes_linger_ns(struct routes *routes)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&routes->lock);
	u64 now_ns = monotonic_ns(), until_ns = routes->latest.time_ns + PAGE_PERIOD_NS;
	bool has_page = routes->page_fetched_ns &&
			routes->page_fetched_ns + 2 * PAGE_PERIOD_NS > routes->latest.time_ns;

	return has_page && routes->latest.is_last && until_ns > now_ns ? until_ns - now_ns : 0;
}

/* The caller owns a reference to the result's `series`. */
static struct publication take_latest(struct routes *routes, bool is_for_page)
{
	g_mutex_lock(&routes->lock);
	if (is_for_page)
		routes->page_fetched_ns = monotonic_ns();
	struct publication latest = routes->latest;

	if (latest.series)
		g_ptr_array_ref(latest.series);
	g_mutex_unlock(&routes->lock);
	return latest;
}

static struct MHD_Response *response_new(const char *body, size_t size_bytes, const char *type)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(size_bytes, (void *)body, MHD_RESPMEM_MUST_COPY);

	if (!response)
		return NULL;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
	MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Cross-Origin-Resource-Policy", "same-origin");
	return response;
}

/* `headers` has pairs of a name and a value, and then NULL. */
static enum MHD_Result answer_with_headers(struct MHD_Connection *connection, unsigned status,
					   const char *text, const char *const *headers)
{
	struct MHD_Response *response = response_new(text, strlen(text), "text/plain");

	if (!response)
		return MHD_NO;
	for (; *headers; headers += 2)
		MHD_add_response_header(response, headers[0], headers[1]);
	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result answer_text(struct MHD_Connection *connection, unsigned status,
				   const char *text)
{
	return answer_with_headers(connection, status, text, (const char *[]){NULL});
}

/*
 * Answers with status 401. The Basic challenge makes a browser ask for the token as a password. An
 * open page's data requests must not get it, since they would hang while that dialog is shown.
 */
static enum MHD_Result answer_unauthorized(struct MHD_Connection *connection, const char *text,
					   bool asks_for_password)
{
	return answer_with_headers(
		connection, MHD_HTTP_UNAUTHORIZED, text,
		(const char *[]){MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer realm=\"memleak-gpu\"",
				 asks_for_password ? MHD_HTTP_HEADER_WWW_AUTHENTICATE : NULL,
				 "Basic realm=\"memleak-gpu\"", NULL});
}

static enum MHD_Result answer_document(struct routes *routes, struct MHD_Connection *connection,
				       size_t index, const struct publication *latest)
{
	struct MHD_Response **response = &routes->cache[index].response;

	if (!*response || routes->cache[index].number != latest->number) {
		g_autoptr(GString) body = g_string_new(NULL);

		g_clear_pointer(response, MHD_destroy_response);
		routes->options.has_ended = latest->is_last;
		documents[index].output(body, latest->series, &routes->options);
		*response = response_new(body->str, body->len, documents[index].content_type);
		routes->cache[index].number = latest->number;
	}
	return *response ? MHD_queue_response(connection, MHD_HTTP_OK, *response) : MHD_NO;
}

static enum MHD_Result answer_health(struct MHD_Connection *connection,
				     const struct publication *latest)
{
	u64 patience_ns = MAX(STALE_INTERVALS * latest->interval_ns, (u64)STALE_MINIMUM_NS);

	if (latest->interval_ns && monotonic_ns() - latest->time_ns > patience_ns)
		return answer_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
				   "reports have stopped\n");
	return answer_text(connection, MHD_HTTP_OK, "ok\n");
}

static bool has_token(struct MHD_Connection *connection, const char *token)
{
	const char *in_link =
		MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token");

	return (in_link && token_equal(token, in_link)) ||
	       token_is_in(token, MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
							      MHD_HTTP_HEADER_AUTHORIZATION));
}

/* Why this client may not have the document, or NULL if it may. */
static const char *refusal_of(const struct audience *audience, struct MHD_Connection *connection,
			      const struct document *document)
{
	int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	uid_t user;

	if (document->is_public && !audience->token_covers_metrics)
		return NULL;
	if (audience->token)
		return has_token(connection, audience->token)
			       ? NULL
			       : "open the link that memleak-gpu printed, or send its token as "
				 "'Authorization: Bearer TOKEN' or as the password of any user\n";
	if (peer_user(fd, &user))
		return "the kernel does not say which user you are; start memleak-gpu with "
		       "--token-file FILE, or with --listen unix:PATH\n";
	if (user && user != audience->caller)
		return "only root and the user who started memleak-gpu can read this; to share it, "
		       "start memleak-gpu with --token-file FILE\n";
	return NULL;
}

enum MHD_Result routes_answer(struct routes *routes, struct MHD_Connection *connection,
			      const char *method, const char *path)
{
	const char *host =
		MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
	size_t index = 0;

	/*
	 * Block DNS rebinding: a site whose name resolves to 127.0.0.1 could read the source lines.
	 */
	if (routes->audience.is_local && host && !host_is_loopback(host))
		return answer_text(
			connection, MHD_HTTP_FORBIDDEN,
			"this server is local only; use localhost or 127.0.0.1 in the URL\n");
	if (!g_str_equal(method, MHD_HTTP_METHOD_GET) && !g_str_equal(method, MHD_HTTP_METHOD_HEAD))
		return answer_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED,
				   "only GET and HEAD are supported\n");
	while (index < DOCUMENT_COUNT && !g_str_equal(path, documents[index].path))
		index++;
	if (index == DOCUMENT_COUNT && !g_str_equal(path, "/healthz"))
		return answer_text(
			connection, MHD_HTTP_NOT_FOUND,
			"no such page; try /, /metrics, /debug/pprof/heap or /healthz\n");

	const char *refusal = index < DOCUMENT_COUNT
				      ? refusal_of(&routes->audience, connection, &documents[index])
				      : NULL;

	bool is_for_page = index < DOCUMENT_COUNT && documents[index].output == output_page_data;

	if (refusal && routes->audience.token)
		return answer_unauthorized(connection, refusal, !is_for_page);
	if (refusal)
		return answer_text(connection, MHD_HTTP_FORBIDDEN, refusal);

	struct publication latest = take_latest(routes, is_for_page);
	g_autoptr(GPtrArray) series = latest.series;

	if (!series)
		return answer_with_headers(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
					   "waiting for the first report\n",
					   (const char *[]){"Refresh", "1", NULL});
	if (index == DOCUMENT_COUNT)
		return answer_health(connection, &latest);
	return answer_document(routes, connection, index, &latest);
}
