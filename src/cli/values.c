/* Parses counts, sizes and times. */
#include "cli/values.h"

#include <math.h>

#define DIGITS "0123456789"
#define LONGEST_DURATION_S 1e9

bool parse_count(const char *text, u64 most, u64 *out)
{
	guint64 value;

	if (!g_ascii_string_to_unsigned(text, 10, 0, most, &value, NULL))
		return false;
	*out = value;
	return true;
}

/* Returns what follows the number, or NULL. strtod alone would also take "nan" and "0x1p3". */
static const char *take_decimal(const char *text, double *out)
{
	size_t length = strspn(text, DIGITS), digits = length;

	if (text[length] == '.') {
		digits += strspn(text + length + 1, DIGITS);
		length = digits + 1;
	}
	g_autofree char *number = g_strndup(text, length);

	*out = g_ascii_strtod(number, NULL);
	return digits && isfinite(*out) ? text + length : NULL;
}

bool parse_decimal(const char *text, double *out)
{
	text = take_decimal(text, out);
	return text && !*text;
}

bool parse_size(const char *text, u64 *bytes)
{
	static const char prefixes[] = "kmgtp";
	double value;
	const char *unit = take_decimal(text, &value);

	if (!unit)
		return false;
	unit += *unit == ' ';

	const char *prefix = *unit ? strchr(prefixes, g_ascii_tolower(*unit)) : NULL;

	if (prefix) {
		value = ldexp(value, 10 * (int)(prefix - prefixes + 1));
		unit += g_ascii_tolower(unit[1]) == 'i' ? 2 : 1;
	}
	unit += g_ascii_tolower(*unit) == 'b';
	if (*unit || value >= 0x1p62 || (!prefix && value != floor(value)))
		return false;
	*bytes = llround(value);
	return true;
}

static const char *take_time_unit(const char *text, double *seconds)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = {{"ms", 0.001}, {"min", 60}, {"m", 60}, {"s", 1}, {"h", 3600}, {"d", 86400}};

	for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
		if (g_str_has_prefix(text, units[i].name)) {
			*seconds *= units[i].seconds;
			return text + strlen(units[i].name);
		}
	}
	return NULL;
}

bool parse_duration(const char *text, double *seconds)
{
	if (parse_decimal(text, seconds))
		return *seconds <= LONGEST_DURATION_S;
	*seconds = 0;
	do {
		double part;

		text = take_decimal(text, &part);
		if (!text || !(text = take_time_unit(text, &part)))
			return false;
		*seconds += part;
	} while (*text);
	return *seconds <= LONGEST_DURATION_S;
}

static bool parse_time_of_day(const char *text, double *seconds)
{
	g_auto(GStrv) parts = g_strsplit(text, ":", 3);
	u64 hour, minute, second = 0;

	if (g_strv_length(parts) < 2 || !parse_count(parts[0], 23, &hour) ||
	    !parse_count(parts[1], 59, &minute) ||
	    (parts[2] && !parse_count(parts[2], 59, &second)))
		return false;
	*seconds = (double)(hour * 3600 + minute * 60 + second);
	return true;
}

static bool parse_date(const char *text, double *seconds)
{
	g_autoptr(GTimeZone) local = g_time_zone_new_local();
	bool lacks_seconds = strlen(text) == strlen("2026-12-25T03:15");
	g_autofree char *whole = g_strconcat(text, lacks_seconds ? ":00" : "", NULL);
	g_autoptr(GDateTime) time =
		g_str_is_ascii(whole) ? g_date_time_new_from_iso8601(whole, local) : NULL;

	if (time)
		*seconds = (double)g_date_time_to_unix(time);
	return time;
}

bool parse_moment(const char *text, struct moment *out)
{
	*out = (struct moment){.kind = MOMENT_BEFORE_END, .text = text};
	if (g_str_equal(text, "last") || g_str_equal(text, "end"))
		return true;
	if (text[0] == '-')
		return parse_duration(text + 1, &out->seconds);
	out->kind = MOMENT_ELAPSED;
	if (g_str_equal(text, "first") || g_str_equal(text, "start") ||
	    parse_duration(text, &out->seconds))
		return true;
	out->kind = MOMENT_OF_DAY;
	if (parse_time_of_day(text, &out->seconds))
		return true;
	out->kind = MOMENT_UNIX;
	return parse_date(text, &out->seconds);
}

static bool has_shell_syntax(const char *command)
{
	char quote = 0;

	for (const char *at = command; *at; at++) {
		if (*at == '\\' && quote != '\'' && at[1])
			at++;
		else if (*at == quote)
			quote = 0;
		else if (!quote && strchr("'\"", *at))
			quote = *at;
		else if (strchr(!quote ? "|&;<>()$`*?[~#\n" : quote == '"' ? "$`" : "", *at))
			return true;
	}
	return false;
}

char **split_command(const char *command)
{
	static const char *const shell_words[] = {"exec", "cd", ".", "!", "eval", "command", NULL};
	const char *const through_shell[] = {"/bin/sh", "-c", command, NULL};
	char **words = NULL;

	if (!has_shell_syntax(command)) {
		if (!g_shell_parse_argv(command, NULL, &words, NULL))
			return NULL;

		bool assigns = words[0][strcspn(words[0], "=/")] == '=';

		if (!assigns && !g_strv_contains(shell_words, words[0]))
			return words;
		g_strfreev(words);
	}
	return g_strdupv((char **)through_shell);
}
