/* Each test has a server of its own, on a loopback port that the kernel picks. */
#include <arpa/inet.h>

#include "named_report.h"
#include "serve/address.h"
#include "serve/server.h"
#include "unit.h"

#define PATIENCE_S 120

static const struct view_options everything = {.layers = ALL_LAYERS};

struct fixture {
	struct catalog *catalog;
	struct server *server;
};

static int start(void **state)
{
	struct fixture *fixture = *state = g_new0(struct fixture, 1);

	fixture->catalog = catalog_open();
	return server_open("0", NULL, &everything, &fixture->server);
}

static int stop(void **state)
{
	struct fixture *fixture = *state;

	server_close(fixture->server);
	catalog_close(fixture->catalog);
	g_free(fixture);
	return 0;
}

static void publish(struct fixture *fixture, const char *name, s64 bytes)
{
	g_autoptr(Snapshot) report = named_report(fixture->catalog, name, bytes);
	g_autoptr(GPtrArray) series = series_new();

	series_add(series, report);
	server_publish(fixture->server, series, false);
}

static int send_request(const struct fixture *fixture, const char *request)
{
	struct sockaddr_in to = {.sin_family = AF_INET,
				 .sin_port = htons(server_port(fixture->server)),
				 .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct timeval patience = {.tv_sec = PATIENCE_S};
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	assert_int_equal(connect(fd, (struct sockaddr *)&to, sizeof(to)), 0);
	send(fd, request, strlen(request), MSG_NOSIGNAL);
	return fd;
}

static void assert_answer(const struct fixture *fixture, const char *request, const char *part)
{
	auto_fd int fd = send_request(fixture, request);
	g_autoptr(GString) answer = g_string_new(NULL);
	char buffer[4096];
	ssize_t size;

	while ((size = read(fd, buffer, sizeof(buffer))) > 0)
		g_string_append_len(answer, buffer, size);
	if (!strstr(answer->str, part))
		fail_msg("no '%s' in: %.300s", part, answer->str);
}

#define GET(path) "GET " path " HTTP/1.0\r\n\r\n"
#define GET_FROM(host) "GET /healthz HTTP/1.0\r\nHost: " host "\r\n\r\n"

TEST(routes_wait_for_a_report_and_then_follow_the_latest)
{
	assert_answer(*state, GET("/metrics"), " 503 ");
	assert_answer(*state, GET("/healthz"), " 503 ");
	publish(*state, "f", 100);
	assert_answer(*state, GET("/healthz"), " 200 ");
	assert_answer(*state, GET("/"), "<!doctype html>");
	assert_answer(*state, GET("/debug/pprof/heap?gc=1"), "\r\n\r\n\x1f\x8b");
	assert_answer(*state, GET("/metrics"), "{layer=\"heap\"} 100\n");
	publish(*state, "f", 300);
	assert_answer(*state, GET("/metrics"), "{layer=\"heap\"} 300\n");
}

TEST(other_requests_are_refused)
{
	g_autofree char *padding = g_strnfill(40 * KIB, 'x');
	g_autofree char *oversized = g_strdup_printf(GET_FROM("localhost\r\nX: %s"), padding);

	publish(*state, "f", 100);
	assert_answer(*state, GET("/missing"), " 404 ");
	assert_answer(*state, "POST / HTTP/1.0\r\nContent-Length: 99999999999\r\n\r\n", " 405 ");
	assert_answer(*state, oversized, " 431 ");
	assert_answer(*state, GET_FROM("other.test"), " 403 ");
	assert_answer(*state, GET_FROM("localhost.other.test:80"), " 403 ");
	assert_answer(*state, GET_FROM("127.0.0.1.other.test"), " 403 ");
	assert_answer(*state, GET_FROM("LocalHost:8080"), " 200 ");
	assert_answer(*state, GET_FROM("[::1]"), " 200 ");
}

TEST(idle_and_stalled_clients_keep_nobody_out)
{
	g_autofree char *large_name = g_strnfill(MIB, 'x');
	int fds[200];
	char byte;

	publish(*state, large_name, 100);
	for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
		fds[i] = send_request(*state, i % 20 == 19 ? GET("/") : "GET / HT");
	publish(*state, "f", 300);
	assert_answer(*state, GET("/metrics"), "{layer=\"heap\"} 300\n");
	/* The first of them was put out to make room. */
	assert_true(recv(fds[0], &byte, 1, 0) == 0 || errno == ECONNRESET);
	for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
		close(fds[i]);
}

TEST(a_port_in_use_is_an_error)
{
	const struct fixture *fixture = *state;
	g_autofree char *port = g_strdup_printf("%u", server_port(fixture->server));
	struct server *second = NULL;

	assert_int_equal(server_open(port, NULL, &everything, &second), -EADDRINUSE);
	assert_null(second);
}

TEST(addresses_are_read_as_people_write_them)
{
	static const char *const good[][2] = {
		{"9464", "127.0.0.1:9464"},      {":80", "127.0.0.1:80"},
		{"localhost:1", "127.0.0.1:1"},  {"0.0.0.0:65535", "0.0.0.0:65535"},
		{"[0:0::1]:9464", "[::1]:9464"},
	};
	static const char *const bad[] = {"",         "http",  "65536",  "-1",     "127.0.0.1",
					  "::1:9464", "[::1]", "[::1:1", "host:1", "1.2.3:80"};
	struct address address;

	for (size_t i = 0; i < G_N_ELEMENTS(good); i++) {
		assert_int_equal(address_parse(good[i][0], &address), 0);

		g_autofree char *text = address_format(&address);

		assert_string_equal(text, good[i][1]);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		assert_int_equal(address_parse(bad[i], &address), -EINVAL);
}

#define SERVED(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SERVED(routes_wait_for_a_report_and_then_follow_the_latest),
		SERVED(other_requests_are_refused),
		SERVED(idle_and_stalled_clients_keep_nobody_out),
		SERVED(a_port_in_use_is_an_error),
		cmocka_unit_test(addresses_are_read_as_people_write_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
