/* Reads or makes the token file, and compares its token with what a client sent. */
#include "serve/token.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/async_writer.h"
#include "base/log.h"
#include "base/safe_path.h"

#define RANDOM_BYTES 32
#define MIN_CHARACTERS 16
#define MAX_FILE_BYTES 4096
#define UTF8_BOM "\xef\xbb\xbf"
/* The characters that RFC 6750 allows in a token. It also allows '=' at the end. */
#define TOKEN_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-._~+/"

int token_make(char **out)
{
	u8 random[RANDOM_BYTES];

	if (getentropy(random, sizeof(random)))
		return -errno;
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < sizeof(random); i++)
		g_string_append_printf(text, "%02x", random[i]);
	*out = g_string_free(text, FALSE);
	return 0;
}

static int write_random_token(int fd)
{
	g_autofree char *token = NULL;
	int error = token_make(&token);
	g_autoptr(GString) text = g_string_new(token);

	return error ?: write_whole(fd, g_string_append_c(text, '\n'));
}

static int create_if_missing(const struct location *place, const char *path)
{
	auto_fd int fd = location_create(place, 0600);

	if (fd < 0)
		return fd == -EEXIST ? 0 : fd;

	int error = write_random_token(fd);

	if (error)
		unlinkat(place->folder_fd, place->name, 0);
	else
		log_info("made a new token in %s", path);
	return error;
}

/* Reads the token file, and stops once it has read more than MAX_FILE_BYTES. */
static int read_private_file(struct location *place, GString *text)
{
	auto_fd int fd = location_open(place, O_RDONLY);
	char chunk[KIB];
	struct stat status;
	ssize_t got = 0;

	if (fd < 0)
		return fd;
	/* Clear O_NONBLOCK, so that reading waits for a pipe such as <(command). */
	if (fstat(fd, &status) || fcntl(fd, F_SETFL, 0))
		return -errno;
	if (!S_ISDIR(status.st_mode) && status.st_mode & (S_IROTH | S_IWOTH)) {
		place->refusal = g_strdup("every user can read or change it; run chmod o-rw on it");
		return -EPERM;
	}
	while (text->len <= MAX_FILE_BYTES && (got = read(fd, chunk, sizeof(chunk))) > 0)
		g_string_append_len(text, chunk, got);
	return got < 0 ? -errno : 0;
}

/*
 * Trims `text->str` to the token. Returns NULL if the token is valid, or else a description of the
 * problem that does not quote the token.
 */
static const char *trim_and_check(GString *text)
{
	if (text->len > MAX_FILE_BYTES)
		return "it is larger than " G_STRINGIFY(MAX_FILE_BYTES) " bytes";
	if (strlen(text->str) != text->len)
		return "it is UTF-16 or binary; save it as UTF-8";
	if (g_str_has_prefix(text->str, UTF8_BOM))
		g_string_erase(text, 0, strlen(UTF8_BOM));

	const char *token = g_strstrip(text->str);
	size_t length = strspn(token, TOKEN_CHARACTERS);

	if (!*token)
		return "it is empty; remove it to have a token made";
	if (strpbrk(token, "\r\n"))
		return "it has several lines; keep only the token";
	if (token[length + strspn(token + length, "=")])
		return "it has a space, a quote or another character that a token cannot have; use "
		       "only letters, digits and -._~+/ with any = at the end";
	if (length < MIN_CHARACTERS)
		return "its token is easy to guess; use at least " G_STRINGIFY(
			MIN_CHARACTERS) " characters";
	return NULL;
}

int token_load(const char *path, char **out)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct location place;
	int error = location_find(path, &place) ?: create_if_missing(&place, path) ?: read_private_file(&place, text);
	const char *problem = error ? location_problem(&place, error) : trim_and_check(text);

	if (problem)
		error = log_error(error ?: -EINVAL, "cannot use the token file %s: %s%s", path,
				  problem,
				  error == -EACCES && (uid_t)setfsuid(-1) != geteuid()
					  ? "; it is opened as the user who called sudo"
					  : "");
	else
		*out = g_strdup(text->str);
	location_clear(&place);
	return error;
}

/* Compares SHA-256 digests, so that timing does not reveal how much of a guess was right. */
bool token_equal(const char *a, const char *b)
{
	g_autofree char *a_digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, a, -1);
	g_autofree char *b_digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, b, -1);

	return g_str_equal(a_digest, b_digest);
}

/*
 * Returns what follows the scheme's name in an Authorization header, as a new string; NULL for
 * another scheme.
 */
static char *credentials_of(const char *authorization, const char *scheme)
{
	if (!authorization || g_ascii_strncasecmp(authorization, scheme, strlen(scheme)) != 0)
		return NULL;
	return g_strstrip(g_strdup(authorization + strlen(scheme)));
}

bool token_is_in(const char *token, const char *authorization)
{
	g_autofree char *bearer = credentials_of(authorization, "Bearer ");
	g_autofree char *basic = credentials_of(authorization, "Basic ");
	gsize length = 0;

	if (!basic)
		return bearer && token_equal(token, bearer);

	g_autofree u8 *decoded = g_base64_decode(basic, &length);
	g_autofree char *user_and_password = g_strndup((const char *)decoded, length);
	const char *colon = strchr(user_and_password, ':');

	return colon && token_equal(token, colon + 1);
}
