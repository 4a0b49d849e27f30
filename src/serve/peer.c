/*
 * Finds the user at the other end of a connection. A Unix socket carries its peer's credentials.
 * For TCP, we ask the kernel who owns the peer's socket.
 */
#include "serve/peer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#include "serve/address.h"

static void set_end(const struct address *address, __be16 *port, __be32 host[4])
{
	if (address->any.sa_family == AF_INET6) {
		*port = address->v6.sin6_port;
		memcpy(host, &address->v6.sin6_addr, sizeof(address->v6.sin6_addr));
	} else {
		*port = address->v4.sin_port;
		host[0] = address->v4.sin_addr.s_addr;
	}
}

static int tcp_socket_owner(const struct address *from, const struct address *to, uid_t *out)
{
	auto_fd int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 query;
	} request = {
		{sizeof(request), SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
		{from->any.sa_family, IPPROTO_TCP,
		 .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
	};
	struct {
		struct nlmsghdr header;
		union {
			struct nlmsgerr failure;
			struct inet_diag_msg found;
		};
	} answer = {0};

	set_end(from, &request.query.id.idiag_sport, request.query.id.idiag_src);
	set_end(to, &request.query.id.idiag_dport, request.query.id.idiag_dst);
	/* The kernel has answered by the time that send() returns. */
	if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0 ||
	    recv(fd, &answer, sizeof(answer), MSG_DONTWAIT) < 0)
		return -errno;
	if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return answer.failure.error ?: -EPROTO;
	/*
	 * The kernel reports a closed socket as owned by root. If the socket is gone, it reports a
	 * listener on the same port instead. Neither identifies the peer.
	 */
	if (!answer.found.idiag_inode || answer.found.idiag_state == TCP_LISTEN)
		return -ENOENT;
	*out = answer.found.idiag_uid;
	return 0;
}

int peer_user(int fd, uid_t *out)
{
	struct address ours = {0}, theirs = {0};
	struct ucred credentials;
	socklen_t our_size = sizeof(ours), their_size = sizeof(theirs), size = sizeof(credentials);

	if (getsockname(fd, &ours.any, &our_size) || getpeername(fd, &theirs.any, &their_size))
		return -errno;
	if (ours.any.sa_family != AF_UNIX)
		return tcp_socket_owner(&theirs, &ours, out);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size))
		return -errno;
	*out = credentials.uid;
	return 0;
}
