/* Parses and prints the addresses of --listen, and listens on those that are TCP. */
#include "serve/address.h"

#include <arpa/inet.h>

#include "base/log.h"

#define UNIX_PREFIX "unix:"

static bool parse_host(const char *text, size_t length, struct address *address)
{
	memset(address, 0, sizeof(*address));
	if (length >= 2 && text[0] == '[' && text[length - 1] == ']') {
		g_autofree char *inner = g_strndup(text + 1, length - 2);

		address->v6.sin6_family = AF_INET6;
		return inet_pton(AF_INET6, inner, &address->v6.sin6_addr) == 1;
	}

	g_autofree char *host = g_strndup(text, length);
	bool local = !length || g_ascii_strcasecmp(host, "localhost") == 0;

	address->v4.sin_family = AF_INET;
	return inet_pton(AF_INET, local ? "127.0.0.1" : host, &address->v4.sin_addr) == 1;
}

/* The colon before the port, or NULL. */
static const char *port_separator(const char *text)
{
	const char *colon = strrchr(text, ':');

	return colon && !strchr(colon, ']') ? colon : NULL;
}

static int parse_path(const char *text, const char *path, struct address *address)
{
	*address = (struct address){.local.sun_family = AF_UNIX};
	if (*path && g_strlcpy(address->local.sun_path, path, sizeof(address->local.sun_path)) <
			     sizeof(address->local.sun_path))
		return 0;
	return log_error(-EINVAL,
			 "--listen '%s' needs a path of 1 to %zu bytes; "
			 "write it like unix:/run/memleak-gpu.sock",
			 text, sizeof(address->local.sun_path) - 1);
}

int address_parse(const char *text, struct address *address)
{
	if (g_str_has_prefix(text, UNIX_PREFIX))
		return parse_path(text, text + strlen(UNIX_PREFIX), address);
	if (text[0] == '/')
		return parse_path(text, text, address);

	const char *colon = port_separator(text);
	guint64 port;

	if (!g_ascii_string_to_unsigned(colon ? colon + 1 : text, 10, 0, UINT16_MAX, &port, NULL))
		return log_error(-EINVAL,
				 "--listen '%s' does not end with a port up to 65535; "
				 "write it like 9464, 0.0.0.0:9464 or unix:PATH",
				 text);
	if (!parse_host(text, colon ? colon - text : 0, address))
		return log_error(-EINVAL,
				 "--listen '%s' does not begin with an IP address; "
				 "write it like 127.0.0.1:9464, or [::1]:9464 for IPv6",
				 text);
	if (address->any.sa_family == AF_INET6)
		address->v6.sin6_port = htons(port);
	else
		address->v4.sin_port = htons(port);
	return 0;
}

char *address_format(const struct address *address)
{
	char host[INET6_ADDRSTRLEN];

	if (address->any.sa_family == AF_UNIX)
		return g_strconcat(UNIX_PREFIX, address->local.sun_path, NULL);
	if (address->any.sa_family == AF_INET6) {
		inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host));
		return g_strdup_printf("[%s]:%u", host, ntohs(address->v6.sin6_port));
	}
	inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host));
	return g_strdup_printf("%s:%u", host, ntohs(address->v4.sin_port));
}

bool address_is_loopback(const struct address *address)
{
	const struct in6_addr *v6 = &address->v6.sin6_addr;

	if (address->any.sa_family == AF_INET)
		return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (address->any.sa_family == AF_UNIX)
		return false;
	return IN6_IS_ADDR_LOOPBACK(v6) ||
	       (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

bool host_is_loopback(const char *host)
{
	const char *colon = port_separator(host);
	size_t length = colon ? (size_t)(colon - host) : strlen(host);
	struct address address;

	return length && parse_host(host, length, &address) && address_is_loopback(&address);
}

static int explain_failure(const struct address *address, int error)
{
	g_autofree char *text = address_format(address);
	const char *reason = g_strerror(error);

	if (error == EADDRINUSE)
		reason =
			"the port is already in use; give --listen another, or see who has it with "
			"`ss -ltnp`";
	else if (error == EADDRNOTAVAIL || error == EAFNOSUPPORT)
		reason = "this machine has no such address; `ip address` lists those that it has";
	else if (error == EACCES)
		reason = "a port below 1024 needs CAP_NET_BIND_SERVICE; give --listen a higher one";
	return log_error(-error, "cannot listen on %s: %s", text, reason);
}

int address_listen(struct address *address)
{
	int family = address->any.sa_family, on = 1;
	socklen_t size = family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4);
	auto_fd int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(fd, &address->any, size) || listen(fd, SOMAXCONN) ||
	    getsockname(fd, &address->any, &size))
		return explain_failure(address, errno);
	return g_steal_fd(&fd);
}
