/* The HTTP server's thread, and the limits on the connections, memory and CPU that clients use. */
#include "serve/server.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/fsuid.h>

#include "base/clock.h"
#include "base/log.h"
#include "serve/address.h"
#include "serve/routes.h"
#include "serve/socket_file.h"
#include "serve/token.h"

/*
 * Beyond this many, the client that has waited longest is dropped, so idle ones cannot block
 * others.
 */
#define MAX_CLIENTS 32
#define CLIENT_MEMORY_BYTES (32 * KIB)
/* The time limit for one request and its response, even if bytes keep arriving slowly. */
#define EXCHANGE_LIMIT_NS (60 * NS_PER_S)
/* After a burst of CPU_BURST_NS, the thread sleeps enough to use at most 1/CPU_SHARE of a core. */
#define CPU_SHARE 10
#define CPU_BURST_NS NS_PER_S
#define MAX_WAIT_MS 1000

struct client {
	GList link;
	int fd;
	u64 deadline_ns;
	bool queued;
};

struct server {
	struct address address;
	struct socket_file *socket_file; /* NULL for TCP */
	struct routes *routes;
	struct MHD_Daemon *daemon;
	GThread *thread;
	int stop_fd;
	GQueue clients; /* by deadline; only the serving thread touches it */
};

static void client_forget(struct server *server, struct client *client)
{
	if (client->queued)
		g_queue_unlink(&server->clients, &client->link);
	client->queued = false;
}

static void client_renew(struct server *server, struct client *client)
{
	client_forget(server, client);
	client->deadline_ns = monotonic_ns() + EXCHANGE_LIMIT_NS;
	client->queued = true;
	g_queue_push_tail_link(&server->clients, &client->link);
}

/* Shuts down the sockets of excess and overdue clients. libmicrohttpd then closes them. */
static void evict_clients(struct server *server)
{
	struct client *oldest;

	while ((oldest = g_queue_peek_head(&server->clients)) &&
	       (server->clients.length > MAX_CLIENTS || oldest->deadline_ns < monotonic_ns())) {
		shutdown(oldest->fd, SHUT_RDWR);
		client_forget(server, oldest);
	}
}

static void on_connection(void *data, struct MHD_Connection *connection, void **context,
			  enum MHD_ConnectionNotificationCode code)
{
	struct client *client = *context;

	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		client_forget(data, client);
		g_free(client);
		return;
	}
	client = *context = g_new0(struct client, 1);
	client->link.data = client;
	client->fd =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	client_renew(data, client);
}

/*
 * libmicrohttpd's request handler. It answers as soon as the headers have arrived, so any request
 * body stays unread and the connection is closed after the response.
 */
static enum MHD_Result on_request(void *data, struct MHD_Connection *connection, const char *path,
				  const char *method, const char *version G_GNUC_UNUSED,
				  const char *body G_GNUC_UNUSED, size_t *body_size G_GNUC_UNUSED,
				  void **context G_GNUC_UNUSED)
{
	struct server *server = data;

	client_renew(server, MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
				     ->socket_context);
	return routes_answer(server->routes, connection, method, path);
}

/* Waits for `fd`, which may be -1. False once the server is to stop. */
static bool wait_for(const struct server *server, int fd, u64 timeout_ms)
{
	struct pollfd fds[] = {{server->stop_fd, POLLIN, 0}, {fd, POLLIN, 0}};

	poll(fds, G_N_ELEMENTS(fds), MIN(timeout_ms, (u64)INT_MAX));
	return !fds[0].revents;
}

static void *serve(void *data)
{
	struct server *server = data;
	int epoll_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	u64 cpu_ns = 0, paid_until_ns = 0;

	for (;;) {
		MHD_UNSIGNED_LONG_LONG timeout_ms = MAX_WAIT_MS;

		MHD_get_timeout(server->daemon, &timeout_ms);
		if (!wait_for(server, epoll_fd, MIN(timeout_ms, MAX_WAIT_MS)))
			return NULL;
		MHD_run(server->daemon);
		evict_clients(server);

		u64 now_ns = monotonic_ns(), spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
		u64 credit_until_ns = now_ns + CPU_BURST_NS * CPU_SHARE;

		cpu_ns += spent_ns;
		paid_until_ns = MAX(paid_until_ns, now_ns) + spent_ns * CPU_SHARE;
		if (paid_until_ns > credit_until_ns &&
		    !wait_for(server, -1, (paid_until_ns - credit_until_ns) / NS_PER_MS + 1))
			return NULL;
	}
}

/* The thread blocks all signals: the main loop handles them, and a client's SIGPIPE is ignored. */
static void start_thread(struct server *server)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	server->thread = g_thread_new("http", serve, server);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int start(struct server *server)
{
	auto_fd int fd =
		server->address.any.sa_family == AF_UNIX
			? socket_file_listen(server->address.local.sun_path, &server->socket_file)
			: address_listen(&server->address);

	if (fd < 0)
		return fd;
	server->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (server->stop_fd >= 0)
		server->daemon = MHD_start_daemon(
			MHD_USE_EPOLL, 0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET,
			fd, MHD_OPTION_CONNECTION_LIMIT, 2U * MAX_CLIENTS,
			MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CLIENT_MEMORY_BYTES,
			MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_END);
	if (!server->daemon)
		return log_error(-EIO, "cannot start the HTTP server: %s", g_strerror(errno));
	g_steal_fd(&fd);
	start_thread(server);
	return 0;
}

static bool is_wildcard(const struct address *address)
{
	return address->any.sa_family == AF_INET6 ? IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)
						  : address->v4.sin_addr.s_addr == INADDR_ANY;
}

/* A token from a file is never printed. */
static void announce(const struct server *server, const char *given_token, const char *made_token)
{
	g_autofree char *where = address_format(&server->address);

	if (server->address.any.sa_family == AF_UNIX)
		log_info("serving on %s", where);
	else if (given_token)
		log_info("serving on http://%s/ to clients that have the token", where);
	else if (made_token)
		log_info("serving on http://%s/?token=%s", where, made_token);
	else
		log_info("serving on http://%s/ to you and root; /metrics is open to every local "
			 "user",
			 where);
	if (made_token && is_wildcard(&server->address))
		log_info("from another machine, open http://%s:%u/?token=%s", g_get_host_name(),
			 server_port(server), made_token);
}

int server_open(const char *listen, const char *token, const struct view_options *options,
		struct server **out)
{
	struct address address;
	int error = address_parse(listen, &address);

	if (error)
		return error;

	/* A Unix socket counts as local: it is often the far end of an SSH tunnel from loopback. */
	bool is_local = address.any.sa_family == AF_UNIX || address_is_loopback(&address);
	g_autofree char *made_token = NULL;

	if (!token && !is_local && (error = token_make(&made_token)))
		return log_error(error, "cannot make a token: %s; give one with --token-file",
				 g_strerror(-error));

	struct server *server = g_new0(struct server, 1);
	struct audience audience = {
		.is_local = is_local,
		.caller = (uid_t)setfsuid(-1),
		.token = (char *)token ?: made_token,
		.token_covers_metrics = token,
	};

	server->address = address;
	server->stop_fd = -1;
	server->routes = routes_open(options, &audience);
	if ((error = start(server))) {
		server_close(server);
		return error;
	}
	announce(server, token, made_token);
	*out = server;
	return 0;
}

void server_publish(struct server *server, const GPtrArray *series, bool is_last)
{
	routes_publish(server->routes, series, is_last);
}

u16 server_port(const struct server *server)
{
	const struct address *address = &server->address;

	return ntohs(address->any.sa_family == AF_INET6 ? address->v6.sin6_port
							: address->v4.sin_port);
}

void server_close(struct server *server)
{
	if (!server)
		return;
	if (server->thread) {
		g_usleep(routes_linger_ns(server->routes) / 1000);
		eventfd_write(server->stop_fd, 1);
		g_thread_join(server->thread);
	}
	if (server->daemon)
		MHD_stop_daemon(server->daemon);
	socket_file_remove(server->socket_file);
	close_fd(&server->stop_fd);
	routes_close(server->routes);
	g_free(server);
}
