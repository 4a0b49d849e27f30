/* The value of --listen, and a client's Host header. No socket is opened. */
#include "serve/address.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
	struct address address, again;

	host_is_loopback(text);
	if (address_parse(text, &address))
		return 0;

	g_autofree char *formatted = address_format(&address);

	g_assert(address_parse(formatted, &again) == 0);
	g_assert(memcmp(&address.v6, &again.v6, sizeof(address.v6)) == 0);
	g_assert(address.any.sa_family == AF_UNIX ||
		 host_is_loopback(formatted) == address_is_loopback(&address));
	return 0;
}
