/* Handles the address of --listen, and checks whether a Host header names loopback. */
#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include "base/base.h"

struct address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
		struct sockaddr_un local;
	};
};

/*
 * Reads [ADDR:]PORT, where ADDR is IPv4, IPv6 in brackets or "localhost"; or unix:PATH, where an
 * absolute PATH may stand alone. Logs why it fails.
 */
int address_parse(const char *text, struct address *address);
/* Formats the address as a new string, in the form that address_parse() accepts. */
char *address_format(const struct address *address);
bool address_is_loopback(const struct address *address);
/* Returns a listening TCP socket, and fills in the port if it was 0. Logs why it fails. */
int address_listen(struct address *address);

/* Whether the value of a Host header names this machine's loopback. */
bool host_is_loopback(const char *host);
