/* Implements --listen: loads the token and starts the server, as the user who ran sudo. */
#include "cli/listen.h"

#include "cli/sudo_user.h"
#include "serve/token.h"

int listen_open(const struct options *options, struct server **out)
{
	G_GNUC_UNUSED g_autoptr(CallerRights) rights = caller_rights_take();
	g_autofree char *token = NULL;
	int error = options->token_path ? token_load(options->token_path, &token) : 0;
	struct view_options view = options->view;

	view.refresh_s = options->interval_s;
	return error ?: server_open(options->listen, token, &view, out);
}
